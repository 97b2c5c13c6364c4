import json
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fewlabel
from fewlabel import InputError
from fewlabel.rules import files, safe_regex
from fewlabel.rules.files import load_rules
from fewlabel.rules.matching import Matcher
from fewlabel.text.tokeniser import Tokeniser
from fewlabel.text.tokens import Column, flatten


def found(rules, text):
    """Each match as TYPE:words. `text` is raw, or a list of sequences."""
    loaded = load_rules(rules + "\n" if re.search("[:：]", str(rules)) else rules).rules
    if isinstance(text, str):
        segments = Tokeniser().segment([text])
        words, bounds = segments.column().cells(), segments.bounds
    else:
        words, bounds = flatten(text, "tokens")
    matches = Matcher(loaded).find(Column.of(words), bounds)
    listed = sorted(
        zip(*(each.tolist() for each in (matches.firsts, matches.ends, matches.rules)), strict=True)
    )
    return [f"{loaded[rule].label}:{' '.join(words[first:end])}" for first, end, rule in listed]


@pytest.mark.parametrize(
    ("rules", "text", "expected"),
    [
        ("PER: bị cáo [<Capital>+]", "Bị cáo Lê An và bị cáo khai", ["PER:Lê An"]),
        ("LOC: Hà Nội, Huế", "hà nội, HÀ NỘI, Huế", ["LOC:HÀ NỘI", "LOC:Huế"]),
        ("LOC: hòa bình", unicodedata.normalize("NFD", "Hoà Bình"), ["LOC:Hoà Bình"]),
        ("LOC: Hà Nội", [["ở", "Hà_Nội"], ["Hà Nội", "Hà"], ["Nội"]], ["LOC:Hà_Nội", "LOC:Hà Nội"]),
        ("LOC：在[北京]", "张三在北京", ["LOC:北 京"]),
        ("LOC: TP.HCM", "ở TP. HCM", ["LOC:TP . HCM"]),
        ('@t = ông, bà\nPER: @t ":"? [<Capital>{1,2}]', "Bà: Lê Thị Hoa", ["PER:Lê Thị"]),
        ("X: [/\\d{4}/] !năm", "12 1999 năm 2000", ["X:2000"]),
        ("X: <start> [<any>], [<word>] <end>", [["a", "b", "c"]], ["X:a", "X:c"]),
        ("X: [(!(Công an) <Capital>)+]", "Lê An Công an Huế", ["X:Lê An", "X:Huế"]),
        ("not an entity: Ông\nPER: [<Capital>]", "Ông Nam", ["O:Ông", "PER:Nam"]),
        (
            "ORG: [Công an Huế]\nLOC: Huế\nLOC 60%: Huế",
            "Công an Huế",
            ["ORG:Công an Huế", "LOC:Huế"],
        ),
        ("X: [<CAPS> <number> <punct> <lower>]", "Ab 1 - c AB 1 - c", ["X:AB 1 - c"]),
    ],
)
def test_patterns(rules, text, expected):
    assert found(rules, text) == expected


ATOM = st.sampled_from([("a", "a"), ("b", "b"), ("<any>", "."), ("/a|b/", "[ab]")])


def _grow(inner):
    def pair(form, expression):
        return st.tuples(inner, inner).map(
            lambda p: (form.format(p[0][0], p[1][0]), expression.format(p[0][1], p[1][1]))
        )

    forms = [
        ("({} {})", "(?:{}{})"),
        ("({}? {})", "(?:(?:{})?{})"),
        ("({}{{1,3}} {})", "(?:(?:{}){{1,3}}{})"),
    ]
    forms += [("(!{} {})", "(?:(?!{}){})"), ("({} /./, {} /./)", "(?:{}.|{}.)")]
    return st.one_of([pair(*each) for each in forms])


@given(st.recursive(ATOM, _grow, max_leaves=6), st.text("abc", min_size=1, max_size=9))
def test_matching_agrees_with_regular_expressions(pattern, text):
    expected = [f"X:{' '.join(match[0])}" for match in re.finditer(pattern[1], text)]
    assert found(f"X: {pattern[0]}", [list(text)]) == expected


@given(
    st.lists(st.sampled_from([*'X:[](),!?+"/ \n@=', "a", "<any>", "{2}", "80%", " then ", "@n"]))
)
def test_any_file_is_read_or_refused(parts):
    try:
        assert all(match.split(":")[0] for match in found("X: b\n" + "".join(parts), "a a b"))
    except InputError as error:
        assert re.match(r"the rules:\d+: ", str(error))


def test_hostile_patterns_end_quickly():
    assert found("X: ((<any>?){12}){12} z", [["a"] * 500]) == []
    with pytest.raises(InputError, match="too intricate"):
        found("X: ((((((<any>+)+)+)+)+)+)+", "a")
    with pytest.raises(InputError, match="nested at most"):
        found("X: " + "(" * 500, "a")


def test_strengths():
    rules = load_rules("A 80%: a\nA 10-30% x2.5: a\nA =50% l2: a\nA then not 60 %: a\n").rules
    assert [rule[5:] for rule in rules] == [
        (0.8, 1, 1, None),
        (0.1, 0.3, 2.5, None),
        (0.5, 0.5, 1, "l2"),
        (0.6, 1, 1, None),
    ]
    assert rules[3][2:4] == ("O", "A")


def test_a_file_from_windows_with_a_list(write):
    write("places.txt", "\ufeffHà Nội\r\n\r\nHuế\r\n")
    path = write(
        "r.txt",
        "\ufeff# places\r\n@Place = file:places.txt\r\n\r\nLOC: “ở” [@place],\r\n  đến "
        "[@place]\r\n",
    )
    assert found(path, "ở Huế đến Hà Nội") == ["LOC:Huế", "LOC:Hà Nội"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("PER Nam", "a type, a colon"),
        ("PER: [Nam", "no ]"),
        ("PER: @names", "not defined"),
        ("PER: <upper>", "no shape"),
        ("PER: /(/", "not a regular expression"),
        ("PER strong: Nam", "no strength"),
        ("PER 150%: Nam", "from 0% to 100%"),
        ("PER:", "nothing to match"),
    ],
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(InputError, match=f"the rules:3: .*{re.escape(message)}"):
        load_rules(f"# one\nLOC: Huế\n{line}\n")


def test_mallets_constraints():
    loaded = load_rules("w=: A:0.9 B:.1\nw=a A:0.1,1e0\n\nw=a B:0.3,0.6 A:0.1\n")
    assert [(each.feature, each.is_distribution, each.targets) for each in loaded.constraints] == [
        ("w=:", True, [("A", 0.9, 0.9), ("B", 0.1, 0.1)]),
        ("w=a", False, [("B", 0.3, 0.6), ("A", 0.1, 0.1)]),
    ]
    with pytest.raises(InputError, match="the rules:2: found 'A:2'"):
        load_rules("w=a A:1\nw=b A:2\n")


def test_the_packs_combine():
    text = (
        "Ngày 2/5/2031, Công an huyện Vĩnh Mộc bắt ông Nguyễn Anh Tuất, trú tại xã Cẩm Thạnh, vì 5 "
        "triệu đồng, theo khoản 1 Điều 173 Bộ luật Hình sự và bản án 12/2031/HS-ST."
    )
    assert [match for match in found("vi-legal,vi-legal-fields", text) if match[:2] != "O:"] == [
        "DATE:2 / 5 / 2031",
        "ORG:Công an huyện Vĩnh Mộc",
        "PER:Nguyễn Anh Tuất",
        "LOC:xã Cẩm Thạnh",
        "MONEY:5 triệu đồng",
        "ARTICLE:khoản 1 Điều 173",
        "MISC:Bộ luật Hình sự",
        "CASE:12 / 2031 / HS - ST",
    ]


def test_check_shows_hits_and_what_the_model_does(run, write, train_file, model, tmp_path):
    model.save(tmp_path / "m")
    rules = write("r", "PER: ông [<Capital>+]\nLOC: Paris\nLOC 50%: xe\n")
    right, idle, wrong = json.loads(
        run("rules", "check", rules, train_file, "--model", "m", "--json").stdout
    )
    assert (right["model"] > 0.7, idle["hits"], wrong["model"] < 0.1) == (True, 0, True)
    assert all("ông [" in example for example in right["examples"])
    shown = run("rules", "check", rules, train_file).stdout
    assert "r:2  LOC: Paris\n  matches nothing" in shown
    assert "target at least 50%" in shown


def test_suggestions_are_rules_that_work(run, write, train_file, sentences, model):
    printed = run("rules", "suggest", train_file, "-n", "4").stdout
    assert "PER: ông [<Capital>+]" in printed
    learned = fewlabel.train(rules=write("r", printed), unlabelled=train_file)
    assert fewlabel.evaluate(learned, sentences).f1 > 0.6
    doubts = fewlabel.suggest_rules(unlabelled=train_file, model=model, count=3)
    assert {each.rule.split()[-1] for each in doubts} <= {"hà", "nam", "sơn"}
    assert not any(each.decided for each in doubts)


@pytest.mark.parametrize(
    "pattern",
    [
        "(a+)+$",
        "(a|aa)*",
        "(?:a*)*",
        r"(\w{1,9}){1,30}c",
        "a?" * 40 + "a{40}",
        ".*" * 14 + "c",
        r"(?=(a+?)+c)\w+",
        r"(a)(\1+)+",
        "(|){40}c",
    ],
)
def test_a_slow_regular_expression_is_refused_by_name(pattern, monkeypatch):
    monkeypatch.setattr(safe_regex, "_SECONDS", 0.05)
    with pytest.raises(InputError, match=r"the rules:2: the regular expression .* too long"):
        found(f"LOC: Huế\nX: /{pattern}/", "ở " + "a" * 60 + "b")


@pytest.mark.parametrize("pattern", ["(a+)+$", r"ID-(\d+)+x", r"\d{4}(?:[ぁ-ん]+\s?)*!"])
def test_training_refuses_a_slow_regular_expression_that_no_word_makes_slow(
    pattern, sentences, monkeypatch
):
    monkeypatch.setattr(safe_regex, "_SECONDS", 0.05)
    rules = f"@odd = /{pattern}/\nPER: ông [@odd]\n"
    with pytest.raises(InputError, match=r"the rules:2: the regular expression .* too long"):
        fewlabel.train(sentences, rules=rules)
    with pytest.raises(InputError, match=r"the rules:2: the regular expression .* too long"):
        fewlabel.train_classifier([("ông Nam", "PER"), ("Huế", "LOC")], rules=rules)


def test_a_saved_model_with_a_slow_regular_expression_opens_and_refuses_slow_words(
    sentences, tmp_path, monkeypatch
):
    monkeypatch.setattr(safe_regex, "_SECONDS", 0.05)
    with monkeypatch.context() as unchecked:
        unchecked.setattr(files, "require_quick_regexes", lambda _rules: None)
        rules = "PER: ông [<Capital>+]\nPER: [/(N+)+am/]\n"
        fewlabel.train(sentences, rules=rules).save(tmp_path / "m")
    model = fewlabel.load(tmp_path / "m")
    with pytest.raises(InputError, match=re.escape("/(N+)+am/")):
        model.extract("gặp " + "N" * 60)
    assert [span.text for span in model.extract("gặp ông Nam")] == ["Nam"]


def test_long_words_match_as_short_ones_do():
    words = ["ab-" * n + end for n in (1, 40) for end in ("c", "कि", "-", "½")]
    pattern = r"(\w+-)+\w+"
    assert len(words[0]) < safe_regex.safe_length(pattern) < len(words[-1])
    assert found(f"X: [/{pattern}/]", [words[:3], words[4:7]]) == [f"X:{words[0]}", f"X:{words[4]}"]


def test_ordinary_regular_expressions_need_no_child_process(monkeypatch):
    monkeypatch.setattr(safe_regex, "match_with_time_limit", None)
    assert load_rules("vi-legal,vi-legal-fields").rules
    for pattern in (r".*\d\D.*", r"[A-Z]\w*[bB]ank", r"\d+(đ|đồng|VND)", r"\d{1,3}(\.\d{3})*"):
        assert safe_regex.safe_length(pattern) > 900
