"""A header decides what each of the token columns is for."""

import logging

import pytest
from samples import TEMPLATE, as_columns, make_sentences, words_of
from test_columns import read

import fewlabel
from fewlabel import InputError
from fewlabel.api.data_report import describe_data
from fewlabel.crf.tagging import GridTagger, tag_files
from fewlabel.distributed.slicing import cut_file
from fewlabel.formats.reading import Reading
from fewlabel.formats.tokens.columns import ColumnFile
from fewlabel.formats.tokens.tagged import Style

SENTENCES = make_sentences(40, seed=5)
# A header, the form of its rows, and what stands between sentences.
LAYOUTS = {
    "reversed.tsv": ("label\ttoken", "{label}\t{token}", "\n"),
    "spaces.txt": ("tag word", "{label} {token}", "\n"),
    "aligned.txt": ("label\t\ttoken", "{label}{tabs}{token}", "\n"),
    "remarks.csv": ("token,label,Remarks", "{token},{label},{remark}", ",,\n"),
    "remarks.tsv": ("token\tlabel\tRemarks", "{token}\t{label}\t{remark}", "\n"),
    "remarks.txt": ("token label notes", "{token} {label} {remark}", "\n"),
    "between.tsv": ("Token\tComment\tNER", "{token}\t{remark}\t{label}", "\n"),
    "unfamiliar.tsv": ("Token\tLabel\tAsk Lan", "{token}\t{label}\t{remark}", "\n"),
    "one-name.tsv": ("Kind of thing\tWord", "{label}\t{token}", "\n"),
    "counted.tsv": ("id\ttoken\tlabel", "{t}\t{token}\t{label}", ""),
    "numbered.tsv": ("id\ttoken\tlabel", "{s}\t{token}\t{label}", ""),
    "sentences.csv": ("sentence_id;words;labels", "s{s};{token};{label}", ""),
    "first-row.csv": ("Sentence #,Word,Tag", "{opening},{token},{label}", ""),
    "index.csv": (",token,label", "{s}{t:02},{token},{label}", "\n"),
    "vi.csv": ("STT,Nhãn,Từ,Ghi chú", "{t},{label},{token},{remark}", "\n"),
    "zh.tsv": ("句子编号\t标签\t字\t备注", "{s}\t{label}\t{token}\t{remark}", ""),
    "predicted.tsv": ("token\tpredicted\tgold", "{token}\tO\t{label}", "\n"),
    "title.tsv": ("Cases, March\n\nlabel\ttoken", "{label}\t{token}", "\n"),
    "repeated.tsv": ("label\ttoken", "{label}\t{token}", "label\ttoken\n"),
}


@pytest.fixture(params=LAYOUTS)
def path(request, write):
    header, form, between = LAYOUTS[request.param]
    text = between.join(
        "".join(
            form.format(
                token='","' if token == "," and "," in form else token,
                label=label,
                s=s,
                t=t,
                remark="ask again" if t == 3 else "",
                opening=f"Sentence: {s}" if t == 1 else "",
                tabs="\t" * (1 + (label == "O")),
            ).rstrip()
            + "\n"
            for t, (token, label) in enumerate(rows, 1)
        )
        for s, rows in enumerate(SENTENCES, 1)
    )
    return write(request.param, f"{header}\n{text}")


def test_the_header_decides(path):
    assert read(path) == SENTENCES


def test_every_command_reads_it_alike(path, write, model):
    plain = write("plain.tsv", as_columns(SENTENCES))
    assert fewlabel.evaluate(model, path) == fewlabel.evaluate(model, plain)
    assert describe_data(path, Reading())["labels"] == describe_data(plain, Reading())["labels"]
    fewlabel.convert(path, converted := plain.with_name("converted.tsv"))
    assert converted.read_text() == plain.read_text()


@pytest.mark.parametrize("fixed", [False, True])
def test_tagged_rows_can_be_scored(path, write, model, fixed):
    tagger = GridTagger(model.parameters, Style(0, False, True), fixed=fixed)
    tagged = b"".join(map(bytes, tag_files(tagger, [path], Reading(), 1)))
    grid = ColumnFile(write("tagged.tsv", tagged), Reading()).read()
    gold = [label for rows in SENTENCES for _, label in rows]
    guessed = [label for labels in model.tag(words_of(SENTENCES)) for label in labels]
    assert grid.column(-2).cells() == gold
    assert grid.column(-1).cells() == (gold if fixed else guessed)
    assert tagged.count(b"ask again") == path.read_bytes().count(b"ask again")


def test_later_slices_follow_the_header(path):
    slices = list(cut_file(path, Reading(), columns=True, size=300))
    assert len(slices) > 3 or LAYOUTS[path.name][2] != "\n"
    assert [rows for part in slices for rows in read(part)] == SENTENCES


def test_training_learns_the_labels(write):
    rows = [[(label, token) for token, label in rows] for rows in SENTENCES]
    model = fewlabel.train(write("a.tsv", "label\ttoken\n" + as_columns(rows)), template=TEMPLATE)
    assert model.types == ["LOC", "PER"]


@pytest.mark.parametrize(
    ("header", "wanted", "row"),
    [
        ("word pos ner", None, ("Nam", "Np", "B-PER")),
        ("word pos ner", "POS", ("Nam", "Np")),
        ("word pos ner", "1", ("Nam", "Np")),
        ("word pos mine", None, ("Nam", "Np", "B-PER")),
        ("word first second", "First", ("Nam", "Np")),
    ],
)
def test_features_and_the_label_column(write, header, wanted, row):
    path = write("a.txt", f"{header}\nNam Np B-PER\nđi V O\n")
    assert read(path, label_column=wanted)[0][0] == row


def test_one_line_says_what_is_left_out(write, caplog):
    caplog.set_level(logging.INFO, "fewlabel")
    read(write("a.csv", "token,label,Remarks\nNam,B-PER,sure\n"))
    (message,) = caplog.messages
    assert message.endswith("(token 'token'; label 'label'; left out 'Remarks')")


@pytest.mark.parametrize(
    ("text", "wanted", "message"),
    [
        ("label\ttoken\nO\ta\nO\t\n", None, "a.tsv:3: the cell under 'token' is empty"),
        ("label\ttoken\nO\ta\n\tb\nO\tc\n", None, "a.tsv:3: found 1 column"),
        ("label\ttoken\nO\ta\nO\tb\tc\n", None, "a.tsv:3: found 3 columns"),
        ("token,label,note\na,O,\n,,O\n", None, "a.tsv:3: the cell under 'token' is empty"),
        ("token\tlabel\na\tN\tsure\n", None, "a.tsv:2: found 3 columns"),
        ("id\ttoken\n1\ta\n", None, "a.tsv:1: found no column of labels"),
        ("token\tlabel\na\tO\n", "ner", "a.tsv:1: 'ner' is not a column of labels"),
    ],
)
def test_bad_rows_name_their_line(write, text, wanted, message):
    with pytest.raises(InputError, match=message):
        read(write("a.tsv", text), label_column=wanted)


@pytest.mark.parametrize(
    "text", ["label\tO\nNam\tB-PER\n", "word\tNN\n", "từ\tE\nnhãn\tN\n", "a\tDT\ntag\tNN\n"]
)
def test_words_that_could_name_a_column_are_tokens(write, text):
    assert read(write("a.tsv", text)) == [[tuple(line.split()) for line in text.splitlines()]]


def test_features_after_a_leading_label(write):
    path = write("a.txt", "label word pos\nB-PER Nam Np\nO đi V\n")
    assert read(path) == [[("Nam", "Np", "B-PER"), ("đi", "V", "O")]]
