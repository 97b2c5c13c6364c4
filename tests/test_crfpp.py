"""The drop-ins for CRF++: crf_learn, crf_test, the CRFPP module and its model files."""

import json
import math
import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from outputs import GOLDEN, assert_same_output, last_objective

import fewlabel
from fewlabel import InputError
from fewlabel.compat import CRFPP
from fewlabel.crf.loading import read_parameters
from fewlabel.formats.models import double_array
from fewlabel.text.strings import as_array, encode, pack

HERE = GOLDEN / "crfpp"
TRAIN, TEST, PLAIN = HERE / "train.data", HERE / "test.data", HERE / "plain.model"
TEST_FLAGS = {
    "default": [],
    "v1": ["-v1"],
    "v2": ["--verbose=2"],
    "n3": ["-n", "3"],
    "n3v2": ["--nbest", "3", "-v", "2"],
    "c2": ["-c2"],
    "c2v2": ["--cost-factor", "2", "-v2"],
}
LEARN_FLAGS = {
    "plain": [],
    "rich": [],
    "plain-f2": ["-f", "2"],
    "rich-f2": ["--freq=2"],
    "plain-c4": ["-c4"],
    "plain-l1": ["-a", "crf-l1"],
}


@pytest.mark.parametrize("name", sorted(path.name for path in HERE.glob("*.out")))
def test_crf_test_matches(run, name):
    model, kind, _ = name.split(".")
    done = run(TEST, *TEST_FLAGS[kind], "-m", HERE / f"{model}.model", program="crf_test")
    assert_same_output(done.stdout, (HERE / name).read_text())


@pytest.mark.parametrize("name", LEARN_FLAGS)
def test_crf_learn_reaches_the_same_model(run, tmp_path, name):
    template = HERE / f"{name.split('-')[0]}.template"
    flags = ["-t", "-p", "1", "-e", "1e-9", *LEARN_FLAGS[name]]
    log = run(*flags, template, TRAIN, "m", program="crf_learn").stdout
    their_log = (HERE / f"{name}.log").read_text()
    assert last_objective(log) == pytest.approx(last_objective(their_log), abs=2e-4)

    def outline(text):
        text = re.sub(
            r"(iter=\d+ terr=0\.\d{5} serr=[01]\.\d{5} act=\d+ obj=\d+\.\d{5} diff=\d\.\d{5}\n)+",
            "ITER\n",
            text,
        )
        return re.sub(r"Done!\d+\.\d\d s", "Done", text).split("\n")[2:]

    assert outline(log) == outline(their_log)
    ours, theirs = (
        path.read_text().split("\n\n") for path in (tmp_path / "m.txt", HERE / f"{name}.model.txt")
    )
    assert ours[:4] == theirs[:4]
    assert all(re.fullmatch(r"-?\d+\.\d{16}", line) for line in ours[4].split())
    if "l1" not in name:
        np.testing.assert_allclose(
            *(np.array(each[4].split(), float) for each in (ours, theirs)), atol=3e-3
        )
    run("-C", "m.txt", "again", program="crf_learn")
    tagged = [run("-v2", "-m", model, TEST, program="crf_test").stdout for model in ("m", "again")]
    assert tagged[0] == tagged[1]


def test_mira(run):
    log = run(
        "-a", "MIRA", "-H", "5", HERE / "rich.template", TRAIN, "m", program="crf_learn"
    ).stdout
    assert re.search(r"terr=0.00000 serr=0.00000 act=60 uact=0 obj=\S+ kkt=0.00000\n\nDone", log)
    rows = [
        line.split()
        for line in run("-m", "m", TRAIN, program="crf_test").stdout.split("\n")
        if line
    ]
    assert all(row[-1] == row[-2] for row in rows)


def test_the_textbook_mira_step(run, write, tmp_path):
    """b is wrong by one token at a margin of 0, and |D|^2 is 2: the step is 1/2, or C if less."""
    for cost, step in (("1", 0.5), ("0.25", 0.25)):
        run(
            "-t",
            "-aMIRA",
            "-m1",
            "-c",
            cost,
            write("t", "U%x[0,0]\n"),
            write("d", "a P\n\nb Q\n"),
            "m",
            program="crf_learn",
        )
        weights = (tmp_path / "m.txt").read_text().split("\n\n")[4].split()
        assert list(map(float, weights)) == [0, 0, -step, step]


def test_maxiter_counts_passes(run):
    for passes in (2, 0):
        log = run(
            "-m", str(passes), HERE / "plain.template", TRAIN, "m", program="crf_learn"
        ).stdout
        assert log.count("iter=") == passes
    assert "/0.200000" in run("-v1", "-m", "m", TEST, program="crf_test").stdout


@pytest.mark.parametrize("encoding", ["euc-jp", "gbk"])
def test_models_in_other_encodings(run, write, encoding):
    data = write("d", ("山田 B-人名\n行 O\n\n" * 3).encode(encoding))
    run(write("t", "U:%x[0,0]\nB\n"), data, "m", program="crf_learn")
    printed = run("-m", "m", stdin="山田\n".encode(encoding), program="crf_test").stdout
    assert encode(printed).decode(encoding) == "山田\tB-人名\n\n"
    done = run("tag", "m", "--encoding", encoding, stdin="山田\n".encode(encoding))
    assert done.stdout == "山田\tB-人名\n"
    assert "--encoding" in run("inspect", "m", ok=False).stderr


def test_everyday_files_that_crfpp_mishandles(run, write, tmp_path):
    def from_windows(path):
        text = path.read_text().replace("\nMinh", "\n Minh").replace("\n", "\r\n")
        return write(path.name, text.encode("utf-8-sig"))

    template = write("t", "U0:%x[0,0]\nU1:%x[0,1]\nB\n")
    run(template, TRAIN, "clean", program="crf_learn")
    run(from_windows(template), from_windows(TRAIN), "m", program="crf_learn")
    assert (tmp_path / "m").read_bytes() == (tmp_path / "clean").read_bytes()
    run("-m", PLAIN, from_windows(TEST), "-o", "out", program="crf_test")
    assert (tmp_path / "out").read_text() == (HERE / "plain.default.out").read_text()


@pytest.mark.parametrize(
    ("program", "arguments", "message"),
    [
        ("crf_learn", ["-f", "2.5", "t", "d", "m"], "-f"),
        ("crf_learn", ["-c", "0", "t", "d", "m"], "-c"),
        ("crf_learn", ["--fre", "2", "t", "d", "m"], "--fre"),
        ("crf_learn", ["t", "d"], "found 2 file names"),
        ("crf_learn", ["t", "d", "nowhere/m"], "does not exist"),
        ("crf_learn", ["t", "d", "m"], "d:2: found 1 column"),
        ("crf_learn", ["wide", TRAIN, "m"], "wide:1: CRF++'s model file cannot hold"),
        ("crf_learn", ["-C", PLAIN, "m"], "not a text model"),
        ("crf_test", ["-m", PLAIN, "d"], "d:2: found 1 column"),
        ("crf_test", ["d"], "--model"),
    ],
)
def test_failures(run, write, tmp_path, program, arguments, message):
    write("t", "U:%x[0,0]\n"), write("d", "a O\nb\nc O\n"), write("wide", "U:%x[0,0|lower]\n")
    done = run(*arguments, program=program, ok=False)
    assert (done.returncode, (tmp_path / "m").exists()) == (255, False)
    assert message in done.stderr


def test_version(run):
    assert run("-v", program="crf_learn").stdout == "CRF++ of 0.59\n"
    assert run("--version", program="crf_test", ok=False).stdout == "CRF++ of 0.59\n"


@pytest.mark.parametrize("name", ["rich.model", "rich.model.txt"])
def test_fewlabel_commands_open_their_models(run, name):
    labels = [run("tag", HERE / name, TEST).stdout, (HERE / "rich.default.out").read_text()]
    assert labels[0].split() == labels[1].split()
    assert json.loads(run("eval", HERE / name, TRAIN, "--json").stdout)["f1"] > 0.95
    assert "U00:" in run("inspect", HERE / name).stdout
    report = json.loads(
        run("train", TRAIN, "--init", HERE / name, "-o", "m", "--max-passes", "0", "--json").stdout
    )
    assert report["objective"] == pytest.approx(32.74681, abs=1e-3)


@given(st.lists(st.text("ab\x01ÿ北", min_size=1, max_size=6), min_size=1, max_size=80, unique=True))
def test_trie_round_trip(keys):
    cells, order = double_array.build(pack(keys), 3 * np.arange(len(keys)))
    found, ids = double_array.read_keys(cells)
    assert (found.to_list(), ids.tolist()) == (keys, list(range(0, 3 * len(keys), 3)))
    assert [keys[k] for k in order] == sorted(keys, key=encode)


@pytest.mark.parametrize(
    "name", ["crfpp/rich.model", "crfpp/rich.model.txt", "crfsuite/l2.crfsuite"]
)
def test_damaged_models(name):
    whole, rng, refused = (GOLDEN / name).read_bytes(), random.Random(0), 0
    for cut in (0, 7, 40, len(whole) // 2, len(whole) - 1):
        with pytest.raises(InputError, match=r"m: this (model is damaged|is not a model)"):
            read_parameters(as_array(whole[:cut]), "m")
    for _ in range(400):
        data = as_array(whole)
        for _ in range(rng.choice([1, 4])):
            data[rng.randrange(rng.choice([100, len(data)]))] = rng.choice(b"\0\1\xff\x7f9")
        try:
            model = fewlabel.Model(*read_parameters(data, "m"))
            assert len(model.tag([[("a", "b")] * 3])[0]) == 3
        except InputError:
            refused += 1
    assert refused > 50


def parsed(options, sentence=0):
    tagger = CRFPP.Model(f"-m {HERE / 'rich.model'} {options}").createTagger()
    text = TEST.read_text().split("\n\n")[sentence]
    assert all(map(tagger.add, text.split("\n"))) and tagger.parse()
    return tagger, text


def test_the_module_prints_and_steps_as_crf_test_does():
    tagger, text = parsed("-v 3 -n3")
    blocks = (HERE / "rich.n3v2.out").read_text().split("\n\n")[:3]
    for rank, block in enumerate(blocks):
        assert tagger.next()
        lines = [f"# {rank} {tagger.prob():f}"]
        for i, row in enumerate(text.split("\n")):
            every = [f"{tagger.yname(j)}/{tagger.prob(i, j):f}" for j in range(tagger.ysize())]
            lines.append("\t".join([row, f"{tagger.y2(i)}/{tagger.prob(i):f}", *every]))
        assert_same_output("\n".join(lines), block)
    assert_same_output(tagger.parse(TEST.read_text()), "\n\n".join([*blocks, ""]))
    assert (tagger.xsize(), tagger.dsize(), tagger.x(0, 1)) == (2, 2975, text.split()[1])


def test_the_modules_costs_and_penalties():
    tagger, _ = parsed("-v1")
    for i, j in ((0, 1), (2, 3)):
        through = tagger.alpha(i, j) + tagger.beta(i, j) - tagger.emission_cost(i, j)
        assert math.exp(through - tagger.Z()) == pytest.approx(tagger.prob(i, j), rel=1e-4)
    path = [tagger.y(i) for i in range(tagger.size())]
    score = sum(tagger.emission_cost(i, j) for i, j in enumerate(path))
    score += sum(tagger.next_transition_cost(i, j, path[i + 1]) for i, j in enumerate(path[:-1]))
    assert score == pytest.approx(tagger.best_cost(len(path) - 1, path[-1]))
    tagger.set_penalty(0, path[0], -100)
    assert tagger.parse() and tagger.y(0) != path[0]
    assert tagger.clear() and tagger.empty() and tagger.penalty(0, path[0]) == 0
    assert not tagger.add("one") and "1 columns" in tagger.what()
    assert tagger.add("a N") and tagger.parse()
    assert sum(iter(tagger.next, False)) == tagger.ysize()
    with pytest.raises(RuntimeError, match="absent"):
        CRFPP.Tagger("-m absent")
