"""The page saves only what the person saw and chose, into the project that showed it."""

import httpx
import pytest
from gestures import click, open_document, press, saved_spans, token
from playwright.sync_api import expect
from samples import as_documents, as_lines, make_sentences

import fewlabel

TOKEN = {"FEWLABEL_TOKEN": "the-same-token-each-time"}
RAW = as_lines({"text": each["text"]} for each in as_documents(make_sentences(200, seed=1)))


def named(page, name):
    return page.get_by_role("button", name=name, exact=True)


def marks(page):
    return page.locator(".passage mark[data-label]")


def upload(page, path):
    with page.expect_response("**/api/upload"):
        page.set_input_files("input[type=file]", path)
    expect(page.locator("body[aria-busy]")).to_have_count(0)


def texts(folder):
    return [each.text for each in fewlabel.read(folder)]


@pytest.fixture
def asking(start, visit, write):
    server = start("annotate", "p", write("a.jsonl", RAW), "--labels", "PER,LOC")
    page = visit(server)
    expect(page.locator("#question")).to_be_visible()
    return server, page


def test_the_saved_spans_are_those_on_the_screen(start, visit, write, tmp_path):
    text = "gặp Lê Văn An Bình ở nhà"
    guess = {"start": 4, "end": 18, "label": "PER", "score": 0.9}
    path = write("a.jsonl", as_lines([{"text": text, "spans": [guess]}]))
    page = visit(server := start("annotate", "p", path, "--context", "1"))
    expect(marks(page)).to_have_text(["Lê Văn An Bình"])
    press(page, "ArrowUp", "ArrowRight")
    expect(marks(page)).to_have_text(["Lê Văn An Bình"])
    press(page, "0")
    expect(marks(page)).to_have_count(0)
    press(page, "Enter")
    assert saved_spans(tmp_path / "p") == [[]]

    # A guess that grows while marks are unsaved adds no words to them.
    def import_guess(start, end):
        spans = [guess | {"start": start, "end": end}]
        other = visit(server)
        click(other, "[data-tab=files]")
        upload(other, write("b.jsonl", as_lines([{"text": "bắt Vũ Thị Mai về", "spans": spans}])))
        other.close()

    server.api("undo", id=server.api("history")["rows"][0]["id"], who="a")
    server.api("undo_import")
    import_guess(0, 3)
    page.reload()
    expect(page.locator("#question")).to_be_visible()
    press(page, "1", "ArrowDown")
    passage = page.inner_html(".passage")
    import_guess(0, 17)
    page.reload()
    expect(page.locator("#question")).to_be_visible()
    assert page.inner_html(".passage") == passage


def test_a_tab_writes_only_into_the_project_that_it_shows(start, visit, write, tmp_path):
    first = start("annotate", "p", write("a.txt", "gặp Nam ở Huế"), "--labels", "PER", env=TOKEN)
    page, port = visit(first), httpx.URL(first.root).port
    expect(page.locator("#question")).to_be_visible()
    uploading = visit(first)
    click(uploading, "[data-tab=files]")
    first.kill()
    other = start(
        "annotate", "q", write("b.txt", "bắt Lan ở Vinh"), "--labels", "PER", env=TOKEN, port=port
    )
    press(page, "1", "Enter")
    upload(uploading, write("c.txt", "một bí mật"))
    assert (saved_spans(tmp_path / "q"), texts(tmp_path / "q")) == ([[]], ["bắt Lan ở Vinh"])
    for each in (page, uploading):
        expect(named(each, "Reload")).to_be_visible()
    for name in ("undo", "add_rule", "remove_rule", "add_type", "undo_import", "export"):
        response = other.client.post(f"/api/{name}", json={}, headers={"Fewlabel-Project": "p"})
        assert response.status_code == 412
    other.kill()
    start("annotate", "p", env=TOKEN, port=port)
    press(page, "Enter")
    assert [len(own) for own in saved_spans(tmp_path / "p")] == [1]


def test_a_second_click_or_a_held_key_does_nothing(asking):
    server, page = asking

    def double_click(target):
        """Double-click slowly enough for the next screen to appear between the clicks."""
        target.hover()
        for count in (1, 2):
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
            expect(page.locator("body[aria-busy]")).to_have_count(0)
        return len(server.api("history")["rows"])

    assert double_click(page.locator("#accept")) == 1
    for _ in range(3):  # The second and third are repeats.
        page.keyboard.down("Enter")
        expect(page.locator("body[aria-busy]")).to_have_count(0)
    page.keyboard.up("Enter")
    assert double_click(page.locator(".controls button").nth(1)) == 3
    assert double_click(page.locator(".controls button").nth(2)) == 2
    click(page, "[data-tab=history]")
    assert double_click(named(page, "Remove").first) == 2
    named(page, "Remove").focus()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Tab")
    for _ in range(3):
        page.keyboard.down("Enter")
        expect(page.locator("body[aria-busy]")).to_have_count(0)
    page.keyboard.up("Enter")
    assert len(server.api("history")["rows"]) == 2

    # A key that is struck twice: the second stroke comes as soon as the next question does.
    click(page, "[data-tab=ask]")
    page.evaluate(
        """() => new MutationObserver((_, observer) => {
          observer.disconnect();
          setTimeout(() => dispatchEvent(new KeyboardEvent("keydown", { code: "Enter" })));
        }).observe(document.querySelector("main"), { childList: true })"""
    )
    press(page, "Enter")
    assert len(server.api("history")["rows"]) == 3

    # Two quick clicks that the browser counts apart, as it does if the pointer moves.
    page.evaluate(
        """async () => {
          const click = () => document.querySelectorAll(".controls button")[1]
            .dispatchEvent(new MouseEvent("click", { detail: 1 }));
          const second = new Promise((resolve) => setTimeout(() => resolve(click()), 450));
          click();
          await second;
        }"""
    )
    expect(page.locator("body[aria-busy]")).to_have_count(0)
    assert len(server.api("history")["rows"]) == 4


def test_marks_stay_and_an_undo_shows_what_it_took_back(asking, tmp_path):
    server, page = asking
    press(page, "1", "Enter")
    click(page, "#check-now")
    page.locator(".passage .covered").first.click()
    press(page, "1", "ArrowDown", "2")
    marked = marks(page).all_text_contents()
    assert len(marked) == 2
    for keys in (["ArrowUp", "ArrowRight"], ["d", "Escape"], ["Backspace"]):
        press(page, *keys)
        expect(marks(page)).to_have_text(marked)
    assert server.api("progress")["answers"] == 1

    (row,) = server.api("history")["rows"]
    click(page, named(page, "Undo the last answer"))
    expect(page.locator("#notice mark")).to_have_text([text for text, kind in row["runs"] if kind])
    press(page, "Space")
    expect(marks(page)).to_have_text(marked)
    page.reload()
    expect(marks(page)).to_have_text(marked)
    press(page, "Enter")
    spans = [span for each in fewlabel.read(tmp_path / "p") for span in each.spans or ()]
    assert [(span.text, span.label) for span in spans] == [(marked[0], "PER"), (marked[1], "LOC")]
    press(page, "Backspace")
    expect(marks(page)).to_have_text(marked)

    open_document(page)
    token(page, 0).click()
    press(page, "2", "Backspace")
    mark = page.locator(".passage mark:not(.guess)[data-label=LOC]")
    expect(mark).to_have_count(1)
    page.reload()
    expect(page.locator("#document")).to_be_visible()
    expect(mark).to_have_count(1)
    press(page, "Backspace")
    click(page, named(page, "Clear the marks"))
    expect(mark).to_have_count(0)
    assert server.api("progress")["answers"] == 0


def test_only_the_named_import_is_undone(start, visit, write, tmp_path):
    server = start("annotate", "p", write("a.txt", "gặp Nam"), "--labels", "PER")
    page, other = visit(server), visit(server)
    for each in (page, other):
        click(each, "[data-tab=files]")
    upload(page, write("b.txt", "gặp Lan"))
    upload(page, tmp_path / "a.txt")
    click(page, named(page, "Undo the last import"))
    expect(page.locator("#notice")).to_contain_text("the import of b.txt?")
    upload(other, write("c.txt", "gặp Sơn"))
    click(page, named(page, "Undo this import"))
    expect(page.locator("#notice")).to_contain_text("nothing was undone")
    assert len(texts(tmp_path / "p")) == 3

    click(other, "[data-tab=documents]")
    click(other, named(other, "Open").last)
    click(page, named(page, "Undo the last import"))
    click(page, named(page, "Undo this import"))
    assert texts(tmp_path / "p") == ["gặp Nam", "gặp Lan"]

    # The other tab still shows the document that has gone, whose number a new one now takes.
    upload(page, write("d.txt", "bắt Chi"))
    press(other, "1", "Enter")
    expect(named(other, "Reload")).to_be_visible()
    assert saved_spans(tmp_path / "p") == [[], [], []]


def test_a_slow_rule_is_refused(start, visit, write):
    server = start("annotate", "p", write("a.txt", f"gặp {'a' * 50}b ở Huế"))
    page = visit(server)
    click(page, "[data-tab=rules]")
    page.fill("#rule", "X: [/(a+)+$/]")
    press(page, "Enter")
    for part in ("#hits", "#notice"):
        expect(page.locator(part)).to_contain_text("'/(a+)+$/' takes too long")
    assert server.api("rules")["rows"] == []
