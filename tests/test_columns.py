"""Reading column files, in every form that people save them."""

import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import as_columns, make_sentences

from fewlabel import InputError, TooBigError
from fewlabel.formats import source
from fewlabel.formats.reading import Reading
from fewlabel.formats.tokens.columns import ColumnFile, grid_corpus, read_corpus
from fewlabel.text.tokens import join_corpora, split

SENTENCES = [*make_sentences(12, seed=3), [('"', "O"), (";", "O"), ("Huế", "B-LOC")]]
CLEAN = as_columns(SENTENCES)


def rows_of(corpus):
    cells = [column.cells() for column in (*corpus.tokens.columns, corpus.labels)]
    return split(list(zip(*cells, strict=True)), corpus.tokens.bounds)


def read(path, **options):
    return rows_of(read_corpus(path, Reading(**options)))


def as_csv(delimiter, head=(), **options):
    out = io.StringIO()
    rows = [row for rows in SENTENCES for row in (*rows, ("", ""))]
    csv.writer(out, delimiter=delimiter, **options).writerows([*head, *rows])
    return out.getvalue()


SAVED_AS = {
    "crlf.tsv": CLEAN.replace("\n", "\r\n"),
    "cr.tsv": CLEAN.replace("\n", "\r"),
    "bom.tsv": CLEAN.encode("utf-8-sig"),
    "utf16.tsv": CLEAN.encode("utf-16"),
    "zipped.tsv": gzip.compress(CLEAN.encode()),
    "spaces.txt": CLEAN.replace("\t", " "),
    "aligned.txt": CLEAN.replace("\t", "   \t\t "),
    "some-spaces.txt": CLEAN.replace("\t", " ", 5),
    "indented.txt": CLEAN.replace("\t", " ").replace("\n", "\n "),
    "trailing.tsv": CLEAN.replace("\n", "\t \n"),
    "more-empty-lines.tsv": "\n\n" + CLEAN.replace("\n\n", "\n\n\n\n"),
    "no-last-newline.tsv": CLEAN.rstrip(),
    "documents.tsv": "-DOCSTART- -X- -X- O\n\n" + CLEAN.replace("\n\n", "\n-DOCSTART-\n", 1),
    "header.tsv": "Token\tLabel\n" + CLEAN,
    "title.tsv": "Case files, March\n\ntoken\tNER tag\n" + CLEAN,
    "commas.csv": as_csv(","),
    "commas.txt": as_csv(","),
    "semicolons.csv": as_csv(";", [("Case files", ""), ("", ""), ("word", "tag")]),
    "all-quoted.tsv": as_csv("\t", quoting=csv.QUOTE_ALL),
    "quoted.tsv": as_csv("\t"),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_files_as_people_save_them(write, name):
    assert read(write(name, SAVED_AS[name])) == SENTENCES


CELL = st.text(
    st.characters(exclude_categories=["Cs"], exclude_characters="\0\t\n\r\ufeff"), min_size=1
)
ROW = st.tuples(*[CELL.filter(lambda cell: cell == cell.strip(" "))] * 3)


@given(st.lists(st.lists(ROW, min_size=1, max_size=4), min_size=1, max_size=4))
def test_round_trip(tmp_path_factory, sentences):
    path = tmp_path_factory.getbasetemp() / "round-trip.tsv"
    path.write_bytes(as_columns(sentences).encode())
    assert read(path, format="tabs") == sentences


@given(st.lists(st.sampled_from([*'a,;" \t\n\r#-1.', "-DOCSTART-", "\n\n", "token\tlabel\n"])))
def test_any_text_is_read_or_refused(tmp_path_factory, parts):
    path = tmp_path_factory.getbasetemp() / "fuzz.txt"
    path.write_bytes("".join(parts).encode())
    for name in ("auto", "csv", "conllu", "spaces"):
        try:
            assert all(all(row) for rows in read(path, format=name) for row in rows)
        except InputError as error:
            assert "fuzz.txt" in str(error)


@pytest.mark.parametrize("block", [1, 7, 64])
def test_pieces_are_the_whole(write, monkeypatch, block):
    monkeypatch.setattr(source, "BLOCK_BYTES", block)
    file = ColumnFile(
        write("a.tsv", CLEAN.replace("\n\n", "\n \t\n").replace("\n", "\r\n")), Reading()
    )
    grids = [cut() for cut in file.pieces()]
    corpus = join_corpora([grid_corpus(file, grid) for grid in grids if len(grid)])
    assert len(grids) > 3
    assert rows_of(corpus) == SENTENCES
    assert corpus.tokens.place(len(corpus.tokens) - 1).endswith(f":{CLEAN.count(chr(10)) - 1}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A\tw=a\r\n\r\nB\tw=b\r\n", [[("A", "w=a")], [("B", "w=b")]]),
        ("#\tO\n#HàNội\tB-LOC\n", [[("#", "O"), ("#HàNội", "B-LOC")]]),
        ("Hà Nội\tNp\tB-LOC\nđẹp\tA\tO\n", [[("Hà Nội", "Np", "B-LOC"), ("đẹp", "A", "O")]]),
        ("北\tO\n \tO\n\u3000\tO\n", [[("北", "O"), (" ", "O"), ("\u3000", "O")]]),
        ("word\tPOS\n's\tPOS\n", [[("word", "POS"), ("'s", "POS")]]),
        ("1,5 O\n2,5 O\n3,5 O\n", [[("1,5", "O"), ("2,5", "O"), ("3,5", "O")]]),
        ("x" * 9000 + " O\nb O\n", [[("x" * 9000, "O"), ("b", "O")]]),
    ],
)
def test_odd_tokens(write, text, expected):
    assert read(write("a.txt", text)) == expected


def test_conllu(write):
    rest = "\t_\t0\troot\t_\t_\n"
    text = (
        f"# text = Hà Nội #\n1-2\tboth\t_\t_\t_{rest}1\tHà Nội\thà nội\tPROPN\tNp{rest}"
        f"1.1\tunsaid\t_\tX\tX{rest}2\t#\t#\tSYM\tCH{rest}\n"
    )
    path = write("a.txt", text)
    assert read(path) == [[("Hà Nội", "hà nội", "PROPN"), ("#", "#", "SYM")]]
    assert [row[-1] for row in read(path, label_column="XPOS")[0]] == ["Np", "CH"]


def test_a_stated_encoding(write):
    path = write("a.tsv", "a\tO\n北\tB\n".encode("gbk"))
    assert read(path, encoding="gbk") == [[("a", "O"), ("北", "B")]]
    with pytest.raises(InputError, match=r"a.tsv:2: .*--encoding"):
        read(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a O\nb\nc O\n", r"a.txt:2: found 1 column in 'b'"),
        ("A title\nfor this\tfile\tO\nb\tO\nc\tO\n", r"a.txt:2: found 3 columns"),
        ("a\nb\n", r"a.txt:1: .*a token and a label"),
        ("\n\n", r"a.txt: found no tokens"),
        ("B-X a\nO b\n", "put the token first"),
        ("a B-X sure\nb O check\n", "--label-column 1 or 2"),
        ("a N\tO\n" * 30, r"--format spaces"),
        ("a\tO\n".encode("utf-16le"), r"a.txt:1: found a NUL"),
        (gzip.compress(CLEAN.encode())[:-20], r"gzip file is damaged"),
    ],
)
def test_bad_files_name_line_and_cause(write, content, message):
    with pytest.raises(InputError, match=message):
        read(write("a.txt", content))


def test_the_size_limit_holds_after_unzipping(write, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 500_000)
    with pytest.raises(TooBigError, match="split it"):
        read(write("a.gz", gzip.compress(b"a O\n" * 500_000)))
