import itertools
import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewlabel import InputError
from fewlabel.features.expansion import Expander
from fewlabel.features.template import parse_template, preset_names, preset_template, read_template
from fewlabel.features.vocabulary import Vocabulary, learn_vocabulary
from fewlabel.text.tokens import flatten, tokens_from_rows


def listed(vocabulary, features):
    names = vocabulary.names.to_list()
    items = [names[row] for row in features.rows]
    if len(features.values):
        items = list(zip(items, features.values.tolist(), strict=True))
    return [items[a:b] for a, b in itertools.pairwise(features.starts)]


def expand(template, sequences, side=0, min_count=1):
    template = parse_template(template, "t") if isinstance(template, str) else template
    tokens = tokens_from_rows(*flatten(sequences, "tokens"), None)
    template.require_columns(len(tokens.columns))
    expansion = Expander(template).expand(tokens)[side]
    vocabulary, features, _ = learn_vocabulary(expansion, min_count, 1)
    assert len(set(vocabulary.names.to_list())) == len(vocabulary)
    by_name = Vocabulary.of(vocabulary.names)
    assert listed(by_name, by_name.features(expansion)) == listed(vocabulary, features)
    return listed(vocabulary, features)


def expand_by_strings(line, rows, t):
    def cell(match):
        at = t + int(match[1])
        return (
            f"_B{at}"
            if at < 0
            else f"_B+{at - len(rows) + 1}"
            if at >= len(rows)
            else rows[at][int(match[2])]
        )

    return re.sub(r"%x\[(-?\d+),(\d+)\]", cell, line)


MACRO = st.builds("%x[{},{}]".format, st.integers(-8, 8), st.integers(0, 1))
LINE = st.lists(MACRO | st.sampled_from(["/", "a", "0:"]), min_size=1, max_size=4).map("".join)
CELL = st.sampled_from(["a", "/", "a/", "/a", "_B-1", "%x[0,0]", "Huế", "北", "", "a\0b", "a\nb"])


@given(
    st.lists(LINE, min_size=1, max_size=4),
    st.lists(st.lists(st.tuples(CELL, CELL), max_size=4), min_size=1, max_size=3).filter(any),
)
def test_features_are_the_expanded_strings(bodies, sequences):
    lines = [f"U{body}" for body in bodies], [f"B{body}%x[0,0]" for body in bodies]
    for side in (0, 1):
        assert expand("\n".join(lines[0] + lines[1]), sequences, side) == [
            [expand_by_strings(line, rows, t) for line in lines[side] if t >= side]
            for rows in sequences
            for t in range(len(rows))
        ]


def test_the_vocabulary_grows_across_chunks():
    words = [str(k % 90_000) for k in range(200_000)]
    found = expand("U:%x[0,0]", [words], min_count=3)
    assert found == [[f"U:{word}"] if int(word) < 20_000 else [] for word in words]


@pytest.mark.parametrize(
    ("transforms", "word", "expected"),
    [
        ("lower", "HUẾ", "huế"),
        ("fold", unicodedata.normalize("NFD", "Huế") + "Ａ１", "HuếA1"),
        ("digits", "12/2020/HS", "00/0000/HS"),
        ("pattern", "Huế-12", "Xxx-99"),
        ("shape", "Đường12..", "Xx9."),
        ("shape", "北京三ひカ", "cNhk"),
        ("lower|prefix:2", "Nguyễn", "ng"),
        ("suffix:2", "Nguyễn", "ễn"),
        ("length:4", "Nguyễn", "4"),
    ],
)
def test_transforms(transforms, word, expected):
    assert expand(f"U:%x[0,0|{transforms}]", [[word]]) == [[f"U:{expected}"]]


def test_position():
    found = expand("U%x[0,0|position:2]", [["a"] * 4, ["a"]])
    assert found == [["U0"], ["U0"], ["U1"], ["U1"], ["U0"]]


def test_word_lists_match_the_longest_phrase_within_a_sequence(write):
    write("places.txt", "\ufeffHà Nội\r\nHà\r\n\r\n北京\r\n")
    template = read_template(write("t", "U%x[0,0|lower|in:places.txt]\n"))
    found = expand(template, [["HÀ", "nội", "nội", "北", "京", "hà"], ["nội", "hà nội"]])
    assert "".join(names[0][1] for names in found) == "BIOBIBOB"


def test_numbers_and_vectors():
    rows = [("2.5", "1,0"), (-1, np.array([0.5, 3]))]
    assert expand("Un%x[1,0|number]\nUv%x[0,1|vector:2]", [rows]) == [
        [("Un#0", -1), ("Uv#0", 1)],
        [("Uv#0", 0.5), ("Uv#1", 3)],
    ]


@pytest.mark.parametrize("cell", [float("nan"), "inf", "1,5", "many", 1e30, None])
def test_bad_numbers_are_placed(cell):
    with pytest.raises(InputError, match=r"sequence 1, token 0: .* give a number"):
        expand("U%x[0,0|number]", [[(1,)], [(cell,)]])


def test_the_column_number_counts():
    assert expand("U0:%x[0,1]", [[("Huế", "Np")]]) == [["U0:Np"]]
    with pytest.raises(InputError, match=r"t:2: .* reads column 2, but the data has 2"):
        expand("B\nU0:%x[0,2]", [[("Huế", "Np")]])


def test_a_template_from_windows(write):
    template = read_template(write("t", "\ufeffU0:%x[0,0] \r\n\r\n  # note\r\n B\r\n"))
    assert [line.text for line in template.lines] == ["U0:%x[0,0]", "B"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u0:%x[0,0]", "capital U or B"),
        ("U0:%x[0, 0]", "no spaces"),
        ("U0:50%", "write a macro"),
        ("U0:%x[99,0]", "too far"),
        ("U0:%x[0,0|upper]", "no transform"),
        ("U0:%x[0,0|prefix]", "needs a number"),
        ("U0:%x[0,0|in:absent.txt]", "word list .*absent.txt"),
        ("U0:%x[0,0|lower|number]", "stand alone"),
        ("U0:%x[0,0|number]%x[1,0|number]", "one value"),
    ],
)
def test_bad_templates_name_the_line(text, message):
    with pytest.raises(InputError, match=f"t:2: .*{message}"):
        parse_template(f"# first\n{text}", "t")


@given(st.lists(st.sampled_from([*"UB%x[],|:-01\n", "%x[0,0", "lower", "prefix:", "position:1"])))
def test_any_template_works_or_is_refused(parts):
    try:
        found = expand("".join(parts), [["a", "b"]])
    except InputError as error:
        assert str(error).startswith("t:")
    else:
        assert all(name.startswith("U") for names in found for name in names)


@pytest.mark.parametrize("name", preset_names())
def test_presets_do_not_see_how_accents_are_composed(name):
    rows = [("Nguyễn", "Np"), ("ở", "E"), ("Huế", "Np")]
    decomposed = [(unicodedata.normalize("NFD", word), tag) for word, tag in rows]
    assert expand(preset_template(name), [rows]) == expand(preset_template(name), [decomposed])
