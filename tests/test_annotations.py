import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import as_columns, labels_of, make_sentences, respell, words_of

import fewlabel
from fewlabel import Document, InputError, Span

TEXT = "Ông Nam ở Huế"
NAM = Span(4, 7, "PER", "Nam")


def studio(*annotations, text=TEXT, **task):
    return {"id": 1, "data": {"body": text}, "annotations": list(annotations), **task}


def region(start, end, text, label="PER", **annotation):
    value = {"start": start, "end": end, "text": text, "labels": [label]}
    return {"result": [{"type": "labels", "to_name": "t", "value": value}], **annotation}


@pytest.fixture
def read(write):
    def read_records(*records, **options):
        lines = "\r\n\r\n".join(json.dumps(each, ensure_ascii=False) for each in records)
        return list(fewlabel.read(write("a.jsonl", lines.encode("utf-8-sig")), **options))

    return read_records


@pytest.mark.parametrize(
    "record",
    [
        {"text": TEXT, "spans": [{"start": 4, "end": 7, "label": "PER"}]},
        {"id": 1, "text": TEXT, "label": [[4, 7, "PER"]]},
        {"id": 1, "data": TEXT, "labels": [[4, 7, "PER"]]},
        {
            "text": TEXT,
            "entities": [{"id": 5, "label": "PER", "start_offset": 4, "end_offset": 7}],
            "relations": [],
        },
        {
            "text": TEXT,
            "annotations": [{"label": 2, "start_offset": 4, "end_offset": 7, "user": 1}],
        },
        {"doc_id": 1, "text": TEXT, "entities": [[4, 7, "PER"]], "username": "u"},
        {
            "text": TEXT,
            "spans": [{"start": 4, "end": 7, "token_end": 1, "label": "PER"}],
            "answer": "accept",
        },
        {"Text": TEXT, "label": [{"start": 4, "end": 7, "text": "Nam", "labels": ["PER"]}]},
        [studio(region(4, 7, "Nam"), region(0, 3, "Ông", was_cancelled=True))],
        [
            studio(
                region(4, 7, "Nam", ground_truth=True),
                region(0, 3, "Ông"),
                predictions=[region(0, 3, "Ông")],
            )
        ],
        [{"data": {"text": TEXT}, "completions": [region(4, 7, "Nam")]}],
    ],
)
def test_every_dialect_gives_the_same_span(read, write, record):
    (document,) = read(record, label_map=write("map", '[{"id": 2, "text": "PER"}]'))
    assert (document.text, document.spans) == (TEXT, [NAM])


@pytest.mark.parametrize(
    ("record", "options", "text"),
    [
        ({"text": "😀 Ông Nam ở", "label": [[7, 10, "X"]]}, {}, "Nam"),
        ({"text": "😀 Ông Nam ở", "label": [[6, 9, "X"]]}, {}, "Nam"),
        ({"text": "𠮷田在北京。", "label": [[4, 6, "X"]]}, {"offsets": "utf16"}, "北京"),
        ({"text": "𠮷田在北京。", "spans": [[3, 5, "X"]]}, {}, "北京"),
        ({"text": "e\u0301 Nam", "label": [[2, 5, "X"]]}, {"offsets": "graphemes"}, "Nam"),
        ([studio(region(4, 6, "北京"), text="𠮷田在北京。")], {}, "北京"),
        ([studio(region(8, 17, "Lê Văn An"), text="Bị cáo:\r\nLê Văn An")], {}, "Lê Văn An"),
        ([studio(region(0, 7, "Hà Nội"), text="Hà  Nội")], {}, "Hà  Nội"),
    ],
)
def test_offsets_that_count_something_else(read, record, options, text):
    (document,) = read(record, **options)
    (span,) = document.spans
    assert document.text[span.start : span.end] == span.text == text


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": "𠮷田在北京。", "label": [[4, 6, "X"]]}, "two ways.*--offsets"),
        ({"text": TEXT, "label": [[4, 7, 2]]}, "--label-map"),
        ({"text": TEXT, "spans": [[4, 70, "X"]]}, "of 13 characters"),
        (
            {"text": TEXT, "spans": [{"start": 0, "end": 3, "label": "X", "text": "Nam"}]},
            "says 'Nam'",
        ),
        ({"text": TEXT, "spans": [{"start": "/p[1]"}]}, "needs a whole start"),
        ({"a": "b", "c": "d"}, "--text-column"),
        (7, "write"),
    ],
)
def test_bad_records_name_their_line(read, record, message):
    with pytest.raises(InputError, match=f"a.jsonl:3: .*{message}"):
        read({"text": "fine"}, record)


KEY = st.sampled_from(
    [
        "text",
        "spans",
        "data",
        "annotations",
        "result",
        "value",
        "start",
        "end",
        "label",
        "unknown",
        "answer",
    ]
)
JSON = st.recursive(
    st.none() | st.integers(-1, 5) | st.sampled_from(["abc", "accept"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEY, inner),
)


@given(st.dictionaries(KEY, JSON), st.booleans())
def test_any_record_is_read_or_refused(tmp_path_factory, record, has_text):
    path = tmp_path_factory.getbasetemp() / "fuzz.jsonl"
    path.write_text(json.dumps(record | {"text": "abc"} if has_text else record))
    try:
        for document in fewlabel.read(path):
            assert all(
                document.text[span.start : span.end] == span.text for span in document.spans or ()
            )
    except InputError as error:
        assert "fuzz.jsonl:1" in str(error)


def test_a_stated_encoding(write):
    path = write("a.jsonl", '{"text": "张三在北京", "label": [[3, 5, "LOC"]]}'.encode("gb18030"))
    assert next(fewlabel.read(path, encoding="gb18030")).spans[0].text == "北京"


def test_prodigys_answers(read):
    def task(start, end, answer, **more):
        return {
            "text": TEXT,
            "spans": [{"start": start, "end": end, "label": "PER"}],
            "answer": answer,
            **more,
        }

    binary = {"_is_binary": True, "_input_hash": 1}
    ignored, merged = read(
        task(4, 7, "accept", **binary), task(0, 3, "ignore"), task(10, 13, "reject", **binary)
    )
    assert ignored.spans is None
    assert (merged.spans, merged.unknown, [span.text for span in merged.rejected]) == (
        [NAM],
        [(0, 13)],
        ["Huế"],
    )


def test_predictions_are_not_trained_on(write):
    path = write("a.json", json.dumps([studio(predictions=[region(4, 7, "Nam")])], indent=2))
    with pytest.raises(InputError, match="no labelled document"):
        fewlabel.train(path)


def test_brat(write, tmp_path, caplog):
    write("a.txt", TEXT), write("b.txt", "unlabelled")
    write("a.ann", "T1\tPER 4 7\tNam\r\nT2\tX 0 3;10 13\tÔng Huế\r\nR1\tat Arg1:T1 Arg2:T2\r\n")
    labelled, unlabelled = fewlabel.read(tmp_path)
    assert ([span.text for span in labelled.spans], unlabelled.spans) == (
        ["Nam", "Ông", "Huế"],
        None,
    )
    assert "left out: 1 (first at" in caplog.text
    for path in (tmp_path, tmp_path / "a.ann", tmp_path / "a.txt"):
        assert fewlabel.train(path).types == ["PER", "X"]
    write("a.ann", "T1\tPER four 7\tNam\n")
    with pytest.raises(InputError, match=r"a.ann:1: "):
        fewlabel.train(tmp_path)


@st.composite
def documents(draw):
    text = draw(st.text(st.sampled_from('ab 北😀\r\n\u0301\u2028\t"'), min_size=1, max_size=12))
    ends = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted)
    spans = [
        Span(a, b, draw(st.sampled_from(["PER", "人名"])), text[a:b])
        for a, b in draw(st.lists(ends, max_size=3))
    ]
    unknown = [tuple(each) for each in draw(st.lists(ends, max_size=1))] or ()
    return Document(
        text, "d", draw(st.sampled_from([spans, None])), unknown, extra={"meta": {"k": 1}}
    )


@given(documents(), st.sampled_from(["jsonl", "doccano", "prodigy", "label-studio"]))
def test_json_round_trips(tmp_path_factory, document, to):
    path = tmp_path_factory.getbasetemp() / "trip.json.gz"
    fewlabel.write([document], path, to)
    assert list(fewlabel.read(path, offsets="codepoints")) == [document]


@given(documents())
def test_brat_round_trips(tmp_path_factory, document):
    spans = document.spans and [span for span in document.spans if span.text == span.text.strip()]
    folder = tmp_path_factory.mktemp("brat")
    fewlabel.write([replace(document, id="../d", spans=spans)], folder, "brat")
    assert [(each.text, each.spans) for each in fewlabel.read(folder)] == [(document.text, spans)]


@pytest.mark.parametrize("scheme", ["iob1", "iob2", "bilou", "bmes"])
@pytest.mark.parametrize("to", ["jsonl", "prodigy", "label-studio"])
def test_columns_round_trip(write, tmp_path, scheme, to):
    sentences = [*make_sentences(20, seed=1), [("Hà Nội", "B-LOC"), ("U.S.", "O")]]

    def spelled(name):
        pairs = zip(words_of(sentences), labels_of(sentences), strict=True)
        rows = [
            list(zip(words, map(str.lower, words), respell(labels, name), strict=True))
            for words, labels in pairs
        ]
        return as_columns([*rows, [("北", "n", "O"), ("京", "n", "?")]])

    fewlabel.convert(write("a.tsv", spelled(scheme)), tmp_path / "b.json", to)
    fewlabel.convert(tmp_path / "b.json", tmp_path / "c.tsv")
    assert (tmp_path / "c.tsv").read_text() == spelled(scheme)
    fewlabel.convert(tmp_path / "a.tsv", tmp_path / "d.tsv", scheme="bioes")
    assert (tmp_path / "d.tsv").read_text() == spelled("bioes")


@pytest.mark.parametrize(
    ("text", "spans", "labels", "reported"),
    [
        ("张三在北京。", [[0, 2, "PER"], [3, 5, "LOC"]], "B-PER I-PER O B-LOC I-LOC O", ""),
        ("gặp  Nam (1988)", [[4, 8, "PER"], [10, 14, "DATE"]], "O B-PER O B-DATE O", "trimmed: 1"),
        ("gặp Nam1988", [[4, 7, "PER"]], "O B-PER", "widened: 1"),
        (
            "Công an Hà Nội bắt Nam",
            [[8, 14, "LOC"], [0, 14, "ORG"], [19, 22, "PER"]],
            "B-ORG I-ORG I-ORG I-ORG O B-PER",
            "dropped: 1 (first at a.jsonl:1 LOC 'Hà Nội')",
        ),
    ],
)
def test_spans_that_columns_cannot_hold_are_reported(run, write, text, spans, labels, reported):
    write("a.jsonl", json.dumps({"text": text, "label": spans}))
    done = run("convert", "a.jsonl", "-", "--to", "columns")
    assert done.stdout.split()[1::2] == labels.split()
    assert reported in done.stderr
    assert bool(reported) == ("warning" in done.stderr)


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({"entities": [[10, 13, "LOC"]]}, "spans under 'entities', which are not read: 1"),
        ({"ents": [{"start": 10, "end": 13, "label": "LOC"}]}, "spans under 'ents'"),
        ({"relations": [{"from_id": 1, "to_id": 2}]}, "relations, which are not read: 1"),
        ({"relations": [], "entities": [[4, 7, "PER"]], "tags": ["a"], "tokens": [[0, 3]]}, ""),
    ],
)
def test_annotations_that_are_not_read_are_mentioned(read, caplog, more, said):
    (document,) = read({"text": TEXT, "spans": [[4, 7, "PER"]], **more})
    assert document.spans == [NAM]
    assert said in caplog.text and len(caplog.messages) == bool(said)
