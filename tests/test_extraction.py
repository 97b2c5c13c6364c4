"""Extracting spans from raw text: offsets, constraints and evaluation on documents."""

import itertools
import pickle
import random
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import labels_of, make_sentences, respell, spans_of, words_of

import fewlabel
from fewlabel import Document, InputError


def record(marked):
    """Convert marked-up text such as `Ông [Nam|PER]` to an annotated record."""
    text, spans = "", []
    for plain, _, rest in (part.partition("[") for part in marked.split("]")):
        inside, _, label = rest.partition("|")
        text += plain + inside
        spans += [{"start": len(text) - len(inside), "end": len(text), "label": label}] * bool(
            label
        )
    return {"text": text, "spans": spans}


@pytest.fixture(scope="module")
def tagger():
    marked = [
        "Ông [Nam|PER] ở [Huế|LOC]",
        "[Nguyễn|PER] ở [Hà Nội|LOC].",
        "Bị cáo: [Lê Văn An|PER]",
    ]
    marked += [
        "[张三|PER]在[北京|LOC]。",
        "😀 [𠮷田|PER]在[北京|LOC]",
        "Bị cáo:",
        "[Lê Văn An|PER]",
    ]
    return fewlabel.train(list(map(record, marked)) * 3)


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ("😀 Ông Nam ở Huế", (12, 15, "LOC")),
        ("𠮷田在北京", (3, 5, "LOC")),
        ("Bị cáo:\r\nLê Văn An", (9, 18, "PER")),
        ("Nguyễn ở Hà  Nội", (9, 16, "LOC")),
        (unicodedata.normalize("NFD", "Nguyễn ở Huế"), (13, 18, "LOC")),
    ],
)
def test_offsets_are_into_the_callers_string(tagger, text, span):
    found = tagger.extract(text)[-1]
    assert (found[:3], found.text) == (span, text[span[0] : span[1]])
    assert 0.5 < found.score <= 1


@given(
    st.lists(st.text(max_size=5) | st.sampled_from(["Ông Nam", " ở Huế", "\r\n", "北京", "\udc80"]))
)
def test_spans_are_slices_of_any_text(tagger, parts):
    text, at = "".join(parts), 0
    for span in tagger.extract(text):
        assert at <= span.start < span.end
        assert text[span.start : span.end] == span.text == span.text.strip()
        at = span.end


def test_many_texts_and_one_huge_text(tagger):
    texts = ["Ông Nam ở Huế.\n\n", "", "张三在北京。\n\n"]
    single = [tagger.extract(text) for text in texts]
    assert tagger.extract_all(texts * 5000) == single * 5000
    assert [span[2:] for span in tagger.extract(texts[0] * 30_000)] == [
        span[2:] for span in single[0]
    ] * 30_000


def test_a_model_carries_its_tokeniser():
    rows = [[("Mr.", "O"), ("Lee", "B-PER"), ("ở", "O"), ("Hà Nội", "B-LOC")]] * 3
    model = pickle.loads(pickle.dumps(fewlabel.train(rows, template="U:%x[0,0]\nB\n")))
    text = unicodedata.normalize("NFD", "Mr. Lee ở Hà\nNội")
    assert [span.text for span in model.extract(text)] == ["Lee", text[-9:]]


def test_fields_are_not_cut_at_full_stops():
    marked = "[Ann Lee, Bo Tan.|author] [On cutting text.|title] [Text Press, 1999.|venue]"
    model = fewlabel.train([record(marked)] * 3)
    assert (model.report["preset"], model.report["sequences"]) == ("fields", 3)
    found = model.extract("\n".join([record(marked)["text"]] * 2))
    assert [span.label for span in found] == ["author", "title", "venue"] * 2


def report_page(rng):
    def words(count):
        return " ".join("".join(rng.choices("abcdefgh", k=rng.randint(2, 7))) for _ in range(count))

    blocks = []
    for _ in range(4):
        rows = (
            f"{words(1):10}{rng.randrange(999):6}{rng.randrange(99):6}"
            for _ in range(rng.randint(2, 4))
        )
        table, prose = "\n   ".join(rows), "\n".join(words(12) for _ in range(rng.randint(1, 3)))
        blocks += rng.sample([f"[{words(2).upper()}|HEADING]", f"   [{table}|TABLE]", prose], 3)
    return record("\n\n".join(blocks))


def test_whole_lines_find_tables_and_headings():
    rng = random.Random(0)
    model = fewlabel.train([report_page(rng) for _ in range(5)], preset="lines")
    scores = fewlabel.evaluate(model, [report_page(rng) for _ in range(10)])
    assert (list(scores.types), scores.f1 > 0.95) == (["HEADING", "TABLE"], True)


@pytest.fixture(scope="module", params=["iob1", "iob2", "bioes"])
def uncertain_model(request):
    sentences = make_sentences(150, seed=0)
    labels = [respell(each, request.param) for each in labels_of(sentences)]
    return fewlabel.train(words_of(sentences), labels, c=0.1)


def ranked_spans(model, sentences):
    """Return the joined text and every labelling of it, best first, as character spans."""
    text, options, origin = "\n\n".join(map(" ".join, sentences)), [], 0
    for words, labellings in zip(sentences, model.nbest(sentences, 10_000), strict=True):
        starts = list(itertools.accumulate((len(word) + 1 for word in words), initial=origin))
        origin = starts[-1] + 1
        as_iob2 = [
            [x.replace("S-", "B-").replace("E-", "I-") for x in labelling.labels]
            for labelling in labellings
        ]
        spans = [
            [(starts[a], starts[b] - 1, kind) for a, b, kind in spans_of(each)] for each in as_iob2
        ]
        options.append(
            zip((labelling.log_probability for labelling in labellings), spans, strict=True)
        )
    labellings = sorted(
        itertools.product(*options), key=lambda labelling: -sum(log for log, _ in labelling)
    )
    return text, [[span for _, spans in labelling for span in spans] for labelling in labellings]


@pytest.mark.parametrize(
    "sentences",
    [
        [["Lan", "và", "Chi", "ở", "Huế"]],
        [["Huế", "Lan", "ở", "Tây"], ["ông", "An"]],
        [["An"], ["Chi"], ["Tây"]],
    ],
)
def test_constraints_give_the_best_labelling_that_obeys_them(uncertain_model, sentences):
    text, ranked = ranked_spans(uncertain_model, sentences)

    def found(**constraints):
        return [span[:3] for span in uncertain_model.extract(text, **constraints)]

    def best(obeys):
        return next(spans for spans in ranked if obeys(spans))

    def is_once(spans, kinds):
        return all([span[2] for span in spans].count(kind) <= 1 for kind in kinds)

    assert found() == ranked[0]
    assert found(once=["PER"]) == best(lambda spans: is_once(spans, ["PER"]))
    assert found(once="all") == best(lambda spans: is_once(spans, ["PER", "LOC"]))
    for span in {span for spans in ranked[:30] for span in spans}:

        def has_it(spans, span=span):
            # Under IOB1, a fixed span may not directly follow a free span of the same type.
            touched = (span[0] - 1, span[2]) in [each[1:] for each in spans]
            return span in spans and not (touched and uncertain_model.scheme == "iob1")

        assert found(fixed=[span]) == best(has_it)
        assert found(fixed=[span], once="all") == best(
            lambda s: has_it(s) and is_once(s, ["PER", "LOC"])
        )
        assert found(rejected=[span]) == best(
            lambda s, span=span: (
                not any(a < span[1] and span[0] < b and kind == span[2] for a, b, kind in s)
            )
        )


def test_a_fixed_span_comes_back_as_it_was_given(tagger):
    text = "Ông Nam. Ở Huế"
    found = tagger.extract(text, fixed=[(5, 10, "LOC"), (11, 14, "O")])
    assert [(span.text, span.label, round(span.score, 4)) for span in found][-1] == (
        "am. Ở",
        "LOC",
        1,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"once": ["CAT"]}, "use one of LOC, PER"),
        ({"fixed": [(0, 99, "PER")]}, "within the 13"),
        ({"fixed": [(0, 7, "PER"), (4, 7, "LOC")]}, "share no token"),
        ({"fixed": [(4, 7, "PER")], "rejected": [(4, 7, "PER")]}, "no legal labelling"),
        ({"fixed": [(0, 3, "PER"), (10, 13, "PER")], "once": ["PER"]}, "at most once"),
    ],
)
def test_impossible_requests(tagger, options, message):
    with pytest.raises(InputError, match=message):
        tagger.extract("Ông Nam ở Huế", **options)


def test_a_model_of_several_columns_refuses_raw_text():
    with pytest.raises(InputError, match="reads 2 columns"):
        fewlabel.train([[("a", "N", "O")]], preset="tagged").extract("a")


def test_notebooks_show_text_as_text(tagger):
    html = tagger.extract("<b>Ông Nam ở Huế")._repr_html_()
    assert ("&lt;b&gt;" in html, "<b>" in html, ">Huế</mark>" in html) == (True, False, True)


def test_unjudged_stretches_are_neither_learned_nor_scored(tagger):
    half = {"text": "Ông Nam ở Huế", "spans": [[4, 7, "PER"]], "unknown": [[10, 13]]}
    assert fewlabel.evaluate(tagger, [half]).f1 == 1
    assert fewlabel.evaluate(tagger, [{**half, "unknown": []}]).precision == 0.5
    model = fewlabel.train([half] * 9 + [record("ở [Huế|LOC]"), Document("Huế Huế")])
    assert [span.label for span in model.extract(half["text"])] == ["PER", "LOC"]


def test_eval_counts_only_exact_offsets(tagger):
    scores = fewlabel.evaluate(tagger, [record("Ông [Na|PER]m ở [Huế |LOC]")])
    assert (scores.types["PER"].f1, scores.types["LOC"].f1) == (0, 1)
