"""Splitting text into tokens and sentences, folding spellings, and inferring a tokeniser."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewlabel.text.conventions import tokeniser_of_columns
from fewlabel.text.folding import fold
from fewlabel.text.tokeniser import SPLITS, UNITS, Tokeniser
from fewlabel.text.tokens import Column, split


def cut(text, tokeniser=Tokeniser()):  # noqa: B008
    segments = tokeniser.segment([text])
    places = zip(segments.starts.tolist(), segments.ends.tolist(), strict=True)
    return split([text[start:end] for start, end in places], segments.bounds)


def shown(text, **options):
    return " | ".join(" ".join(tokens) for tokens in cut(text, Tokeniser(**options)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ông Trần, 40 tuổi. An khai", "Ông Trần , 40 tuổi . | An khai"),
        ("bị cáo\nhồ_sơ", "bị cáo hồ_sơ"),
        ("ở TP.HCM và TP. Huế. Hết", "ở TP . HCM và TP . Huế . | Hết"),
        ("Nguyễn Văn H. Sinh ngày 2.5.1990", "Nguyễn Văn H . Sinh ngày 2 . 5 . 1990"),
        ("số 13/2017/DS-ST", "số 13 / 2017 / DS - ST"),
        ('Mrs. Lee left... "Why?" He said', 'Mrs . Lee left . . . | " Why ? " | He said'),
        ("Gồm:\n1. Ông An\n2. Bà Lan", "Gồm : | 1 . Ông An | 2 . Bà Lan"),
        ("张三在北京。iPhone15卖3000元！", "张 三 在 北 京 。 | iPhone15 卖 3000 元 ！"),
        ("東京タワーへ。「はい。」と", "東 京 タ ワ ー へ 。 | 「 は い 。 」 | と"),
        ("a👨‍👩‍👧👍🏽🇻🇳🇨🇳b", "a 👨‍👩‍👧 👍🏽 🇻🇳 🇨🇳 b"),
        ("Tiêu đề\nĐoạn một\n\nđoạn hai", "Tiêu đề | Đoạn một | đoạn hai"),
        (
            "Hội đồng xét xử gồm có bà Vũ Thị\nMai Lan và hai hội thẩm nhân dân.\nHết",
            "Hội đồng xét xử gồm có bà Vũ Thị Mai Lan và hai hội thẩm nhân dân . | Hết",
        ),
        (" \n\u200b", ""),
    ],
)
def test_tokens_and_sentences(text, expected):
    assert shown(text) == expected
    other = unicodedata.normalize("NFD", text).replace("\n", "\r\n")
    assert shown(other) == unicodedata.normalize("NFD", expected)


def test_other_splits_and_units():
    text = "A b. C\nd\n\n  E1"
    assert shown(text, split="lines") == "A b . C | d | E1"
    assert shown(text, split="paragraphs") == "A b . C d | E1"
    assert shown(text, split="documents", unit="characters") == "A b . C d E 1"
    lines = Tokeniser("lines", "documents")
    assert cut(text, lines) == [["A b. C", "d", "E1"]]
    assert lines.segment([text, "", " x"]).column().cells() == ["A b. C", "\nd", "\n\n  E1", " x"]


TEXT = st.text(
    st.sampled_from(list("aB1.,。北 \n\r\u0301\u200d😀\ud800\0_")) | st.characters(), max_size=30
)


@given(
    st.lists(TEXT, max_size=3), st.sampled_from(UNITS), st.sampled_from(list(SPLITS)), st.booleans()
)
def test_tokens_are_slices_that_leave_out_only_space(texts, unit, how, joins):
    words = ["a B", "a.", "北北"] if joins and unit == "words" else []
    segments = Tokeniser(unit, how, ["0,0", "a.a"] * joins, words).segment(texts)
    assert set(segments.documents.tolist()) <= set(segments.bounds.tolist())
    assert len(segments.column().cells()) == len(segments)
    places = split(list(zip(segments.starts, segments.ends, strict=True)), segments.documents)
    for text, token_places in zip(texts, places, strict=True):
        at, between = 0, ""
        for start, end in token_places:
            assert at <= start < end <= len(text)
            between, at = between + text[at:start], end
        assert all(
            unicodedata.category(c)[0] in "ZCM" or not c.isalnum() for c in between + text[at:]
        )
        assert not any(unicodedata.category(c)[0] in "PN" for c in between + text[at:])


@pytest.mark.parametrize(
    "spellings",
    [
        ("Huế", "Huê\u0301", "Hue\u0302\u0301"),
        ("hòa", "hoà", "hoa\u0300"),
        ("THỦY", "THUỶ"),
        ("Đường", "Ðƣờng"),
        ("AB12,", "ＡＢ１２，", "A\xadB12,"),
        ("quý",),
        ("hoàn",),
    ],
)
def test_folding(spellings):
    assert set(map(fold, spellings)) == {spellings[0]}


@pytest.mark.parametrize(
    ("columns", "text", "expected"),
    [
        (
            "1,000|2,500|3,750|Mr.|U.S.|and|,",
            "Mr. Lee, U.S. 9,999",
            ["Mr.", "Lee", ",", "U.S.", "9,999"],
        ),
        ("Hà Nội|công_an|đi", "công an Hà\nNội đi", ["công_an", "Hà Nội", "đi"]),
        ("北京|在|张三", "张三在北京", ["张三", "在", "北京"]),
        ("1|9|年|A", "1998年AB", list("1998年AB")),
        ("22|.|5|năm", "22.5", ["22", ".", "5"]),
    ],
)
def test_a_tokeniser_follows_the_columns_it_came_from(columns, text, expected):
    segments = tokeniser_of_columns(Column.of(columns.split("|"))).segment([text])
    assert split(segments.column().cells(), segments.bounds) == [expected]
