import json
import unicodedata

import pytest
from gestures import (
    add_type,
    click,
    download,
    drag,
    hurry,
    open_document,
    press,
    saved_spans,
    token,
)
from playwright.sync_api import expect
from samples import as_documents, as_lines, make_questions, make_sentences

import fewlabel


def answer_truthfully(page, view, records):
    """Clear what was guessed, then mark each true span that the question touches, by keyboard."""
    (part,) = view["parts"]
    tokens, truth = part["tokens"], records[part["document"]]["spans"]
    if view["kind"] == "check":
        asked = range(part["first"], part["end"])
    else:
        guess = next(
            (each for each in part["spans"] if each["first"] <= part["first"] < each["end"]), part
        )
        asked = range(guess["first"], guess["end"])
        press(page, "0")
    for span in truth:
        own = [
            k
            for k, (start, end, *_) in enumerate(tokens)
            if span["start"] <= start and end <= span["end"]
        ]
        if set(own) & set(asked) and own[0] >= part["low"]:
            token(page, own[0]).click()
            press(
                page,
                "0",
                *["ArrowLeft"] * 3,
                *["ArrowRight"] * (len(own) - 1),
                "12"[span["label"] == "LOC"],
            )


def test_from_an_empty_project_to_a_model(start, visit, write, tmp_path):
    records = as_documents(make_sentences(200, seed=1))
    page = visit(start("annotate", "cases"))
    expect(page.locator(".drop")).to_be_visible()
    assert "token" not in page.url
    with page.expect_response("**/api/ask") as asked:
        page.set_input_files(
            "input[type=file]",
            write("raw.jsonl", as_lines({"text": each["text"]} for each in records)),
        )
    add_type(page, "PER")
    add_type(page, "LOC")
    hurry(page)
    for _ in range(45):
        view = asked.value.json()
        if view["kind"] != "word":
            answer_truthfully(page, view, records)
        with page.expect_response("**/api/ask") as asked:
            press(page, "Space" if view["kind"] == "word" else "Enter")
            if page.locator("#notice").is_visible() and "Nothing is marked" in page.inner_text(
                "#notice"
            ):
                press(page, "Enter")
    expect(page.locator(".curve")).to_be_visible(timeout=20_000)
    expect(page.locator("aside")).to_contain_text("random checks")

    marked = {(k, *span) for k, own in enumerate(saved_spans(tmp_path / "cases")) for span in own}
    true = {(k, *span.values()) for k, each in enumerate(records) for span in each["spans"]}
    assert len(marked) > 25 and marked <= true
    model = fewlabel.load(download(page, "project.model"))
    assert [(span.text, span.label) for span in model.extract("gặp ông Dũng và đi ở Huế")] == [
        ("Dũng", "PER"),
        ("Huế", "LOC"),
    ]
    exported = map(json.loads, download(page, "annotations.jsonl").read_text().splitlines())
    assert sum(len(each.get("spans", ())) for each in exported) == len(marked)


@pytest.mark.parametrize(
    ("text", "first", "last", "span"),
    [
        ("😀 Ông Nam ở Huế", 4, 4, (12, 15)),
        ("𠮷田在北京", 3, 4, (3, 5)),
        ("Bị cáo:\r\nLê Văn An", 3, 5, (9, 18)),
        ("Hà  Nội", 0, 1, (0, 7)),
        (unicodedata.normalize("NFD", "Nguyễn ở Huế"), 2, 2, (13, 18)),
        ("👨‍👩‍👧 🇻🇳 Huế", 0, 1, (0, 8)),
    ],
)
def test_offsets_count_code_points(start, visit, write, tmp_path, text, first, last, span):
    page = visit(start("annotate", "p", write("a.txt", text), "--labels", "X"))
    open_document(page)
    drag(page, first, last)
    press(page, "1", "Enter")
    assert saved_spans(tmp_path / "p") == [[(*span, "X")]]


def test_overlapping_imports_show_the_text_once(start, visit, write, tmp_path):
    text = "Công an Hà Nội bắt Nam"
    server = start(
        "annotate",
        "p",
        write("a.jsonl", as_lines([{"text": text, "label": [[0, 14, "ORG"], [8, 14, "LOC"]]}])),
        "--labels",
        "PER",
    )
    page = visit(server)
    open_document(page)
    expect(page.locator(".passage")).to_have_text(text)
    token(page, 5).click()
    press(page, "1", "Escape")
    assert saved_spans(tmp_path / "p") == [[(0, 14, "ORG"), (19, 22, "PER")]]
    assert "LOC 'Hà Nội'" in server.log()


def test_keys_under_other_layouts_and_input_methods(start, visit, write):
    server = start(
        "annotate",
        "p",
        write("a.txt", "Ông Nam ở Huế.\nBà Lan ở Vinh.\nAnh Sơn đi Pháp."),
        "--labels",
        "PER",
    )
    page = visit(server)
    expect(page.locator("#question")).to_be_visible()

    def key(**event):
        page.evaluate(
            "event => document.body.dispatchEvent(new KeyboardEvent('keydown', event))",
            {"bubbles": True, **event},
        )
        expect(page.locator("body[aria-busy]")).to_have_count(0)

    key(code="Enter", key="Enter", isComposing=True)
    key(code="KeyA", key="Process", keyCode=229)
    assert server.api("progress")["answers"] == 0
    key(code="KeyA", key="ф")
    assert server.api("progress")["answers"] == 1

    page.click("#add-type")
    session = page.context.new_cdp_session(page)
    session.send(
        "Input.imeSetComposition", {"text": "di ming", "selectionStart": 7, "selectionEnd": 7}
    )
    page.locator(".types input").dispatch_event(
        "keydown", {"key": "Enter", "code": "Enter", "isComposing": True}
    )
    session.send("Input.insertText", {"text": "地名"})
    press(page, "Enter")
    assert [each["name"] for each in server.api("progress")["types"]] == ["PER", "地名"]


def test_undo_change_and_remove(start, visit, write, tmp_path):
    page = visit(
        start(
            "annotate", "p", write("a.txt", "gặp Nam hôm qua ở nhà rồi về"), "--labels", "PER,LOC"
        )
    )
    expect(page.locator(".chosen")).to_have_text("Nam")
    press(page, "1", "ArrowRight", "Enter")
    assert saved_spans(tmp_path / "p") == [[(4, 11, "PER")]]
    press(page, "Backspace")
    assert saved_spans(tmp_path / "p") == [[]]
    expect(page.locator(".chosen")).to_have_text("Nam")
    press(page, "1", "Shift+ArrowLeft", "Enter")
    assert saved_spans(tmp_path / "p") == [[(0, 7, "PER")]]

    click(page, "[data-tab=history]")
    click(page, page.get_by_role("button", name="Change"))
    press(page, "Shift+ArrowRight", "2", "Enter")
    assert saved_spans(tmp_path / "p") == [[(4, 7, "LOC")]]
    click(page, page.get_by_role("button", name="Remove"))
    click(page, page.get_by_role("button", name="Really remove?"))
    assert saved_spans(tmp_path / "p") == [[]]


def test_rules_show_their_hits_and_then_guess(start, visit, write, tmp_path):
    text = "gặp ông Lê Nam và ông Sơn ở Huế"
    page = visit(start("annotate", "p", write("a.txt", text)))
    click(page, "[data-tab=rules]")
    page.fill("#rule", "PER: ông [<Capital>+")
    expect(page.locator("#hits")).to_contain_text("with no ]")
    page.fill("#rule", "PER: ông [<Capital>+]")
    expect(page.locator("#hits mark")).to_have_text(["Lê Nam", "Sơn"])
    press(page, "Enter")
    expect(page.locator("#rules")).to_contain_text("PER: ông")
    open_document(page)
    # The guesses are those of `train`, whose model generalises beyond the rule's matches.
    trained = [span.text for span in fewlabel.train(tmp_path / "p").extract(text)]
    assert trained[:2] == ["Lê Nam", "Sơn"]
    expect(page.locator("mark.guess")).to_have_text(trained)


def test_two_tabs_that_disagree_are_told(start, visit, write, tmp_path):
    server = start("annotate", "p", write("a.txt", "gặp Nam ở Huế"), "--labels", "PER,LOC")
    pages = visit(server), visit(server)
    for page, key in zip(pages, "12", strict=True):
        open_document(page)
        token(page, 1).click()
        press(page, key)
    for page in pages:
        press(page, "Enter")
    expect(pages[1].locator("#notice")).to_contain_text("differently")
    assert saved_spans(tmp_path / "p") == [[(4, 7, "PER")]]
    click(pages[1], pages[1].get_by_role("button", name="Use mine"))
    assert saved_spans(tmp_path / "p") == [[(4, 7, "LOC")]]


def test_text_stays_text_in_every_language(start, visit, write):
    markup = "<img src=x onerror=alert(1)> <b>Nam</b>"
    page = visit(
        start(
            "annotate",
            "p",
            write("a.jsonl", as_lines([{"id": markup, "text": markup}])),
            "--labels",
            "<i>X</i>",
        )
    )
    expect(page.locator("#question")).to_contain_text(markup)
    press(page, "1", "Enter")
    for code, word in (("vi", "Tài liệu"), ("zh", "文档"), ("en", "Documents")):
        page.select_option("header select", code)
        expect(page.locator("[data-tab=documents]")).to_have_text(word)
        for tab in ("history", "documents", "rules", "files", "ask"):
            click(page, f"[data-tab={tab}]")
            expect(page.locator("main img, main b, main i, aside i, #notice.danger")).to_have_count(
                0
            )


def test_no_token_shows_nothing_and_a_stopped_server_is_reported(start, visit, write):
    server = start("annotate", "p", write("a.txt", "gặp Nam ở Huế"), "--labels", "PER")
    page = visit(server, server.root)
    expect(page.locator("#notice")).to_contain_text("address changes each time")
    assert "Nam" not in page.content()
    page.goto(server.address)
    expect(page.locator("#question")).to_be_visible()
    server.kill()
    press(page, "1", "Enter")
    expect(page.locator("#notice")).to_contain_text("not saved")
    expect(page.locator("mark.chosen")).to_have_attribute("data-label", "PER")


def test_classes(start, visit, write, tmp_path):
    truth, names = dict(make_questions(300, seed=0)), ["LOC", "HUM", "NUM"]
    page = visit(
        start(
            "annotate",
            "p",
            write("q.txt", "\n".join(truth)),
            "--classify",
            "--labels",
            ",".join(names),
        )
    )
    hurry(page)
    for _ in range(24):
        press(page, str(1 + names.index(truth[page.locator(".passage").text_content()])))
    expect(page.locator("#answers")).to_have_text("24")
    model = fewlabel.load(download(page, "project.model"))
    assert fewlabel.evaluate_classifier(model, make_questions(100, seed=1)).accuracy > 0.9

    text = next(each.text for each in fewlabel.read(tmp_path / "p") if "label" in each.extra)
    path = write("b.jsonl", as_lines([{"text": text, "label": "DESK"}]))
    page.set_input_files("input[type=file]", path)
    expect(page.locator("#notice:not(.danger)")).to_contain_text("corrected: 1. New classes: DESK.")
