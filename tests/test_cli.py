import json
import os
import resource
import signal
import subprocess
import sys

import pytest
from samples import TEMPLATE, as_columns, make_sentences, words_of

import fewlabel

COMMAND = [sys.executable, "-m", "fewlabel"]


@pytest.fixture
def model_file(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def test_train_tag_eval_and_score_agree(run, write, train_file):
    test = write("test.txt", as_columns(make_sentences(40, seed=1), " "))
    report = json.loads(run("train", "-o", "m", "--json", stdin=train_file.read_bytes()).stdout)
    assert report["stopped"].startswith("converged")
    assert report["method"] == "supervised"
    assert 0 < report["seconds"] < 60
    scores = json.loads(run("eval", "m", test, "--json").stdout)
    assert 0.6 < scores["f1"] < 1
    assert list(scores["types"]) == ["LOC", "PER"]
    tagged = run("tag", "m", test).stdout
    assert json.loads(run("score", "-", "--json", stdin=tagged).stdout) == scores
    table = run("score", stdin=tagged).stdout
    assert f"{100 * scores['f1']:.2f}" in table
    assert "conlleval mode" in table


def test_several_files_train_as_one(run, write, sentences, model):
    parts = [write(f"{k}.tsv", as_columns(sentences[k : k + 75]).strip()) for k in (0, 75)]
    done = run("train", *parts, "--template", write("t", TEMPLATE), "-o", "m", "--json")
    assert json.loads(done.stdout)["objective"] == model.report["objective"]


def test_tag_echoes_its_input(run, write, model_file):
    first = write("a", "-DOCSTART- O\r\n\r\nông  old\r\nLan\told \r\n\r\n\r\nđi")
    done = run("tag", model_file, first, "-", stdin="ở\nHuế\n")
    assert (
        done.stdout
        == "-DOCSTART- O\n\nông  old O\nLan\told\tB-PER\n\n\nđi\tO\n\nở\tO\nHuế\tB-LOC\n"
    )


def test_tag_obeys_the_last_column_only_with_fixed(run, model_file):
    text = "ông\t?\nLan\tB-LOC\n\nđi\t!O\n"
    assert run("tag", model_file, stdin=text).stdout.split()[2::3] == ["O", "B-PER", "O"]
    labels = run("tag", model_file, "--fixed", stdin=text).stdout.split()[2::3]
    assert labels[1] == "B-LOC"
    assert labels[2] != "O"
    assert (
        "input:1: 'X' is not among"
        in run("tag", model_file, "--fixed", stdin="a X", ok=False).stderr
    )


def test_tag_prints_probabilities(run, model, model_file):
    words = ["ông", "Hà"]
    blocks = run("tag", model_file, "-n", "2", "--marginals", stdin="ông\nHà\n").stdout.split(
        "\n\n"
    )
    for rank, best in enumerate(model.nbest([words], 2)[0]):
        lines = [f"# {rank} {best.probability:.6f}"]
        for word, label, row in zip(words, best.labels, model.marginals([words])[0], strict=True):
            cells = {name: f"{name}/{p:.6f}" for name, p in zip(model.labels, row, strict=True)}
            lines.append("\t".join([word, cells[label], *cells.values()]))
        assert blocks[rank].split("\n") == lines


def test_tag_keeps_a_large_file_in_order(run, write, model, model_file, tmp_path):
    words = words_of(make_sentences(30_000, seed=2))
    run("tag", model_file, write("big", "\n\n".join(map("\n".join, words)) + "\n\n"), "-o", "out")
    expected = [list(zip(*pair, strict=True)) for pair in zip(words, model.tag(words), strict=True)]
    assert (tmp_path / "out").read_text() == as_columns(expected)


def test_tag_answers_before_its_input_ends(model_file):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([*COMMAND, "tag", model_file], **pipes) as child:
        for _ in range(2):
            print("đi\n", file=child.stdin, flush=True)
            assert [child.stdout.readline(), child.stdout.readline()] == ["đi\tO\n", "\n"]


def test_running_text_gets_a_warning(run, model_file):
    done = run("tag", model_file, stdin="Ông Nam ở Huế\n")
    assert "warning: standard input:1: 'Ông Nam ở Huế' looks like running text" in done.stderr


def test_tokens_with_spaces_need_no_tabs_to_be_tagged(run, tmp_path):
    fewlabel.train([[("Hà Nội", "B-LOC"), ("Hà", "O")]] * 3).save(tmp_path / "m")
    done = run("tag", "m", stdin="Hà Nội\nHà\n")
    assert (done.stdout, done.stderr) == ("Hà Nội\tB-LOC\nHà\tO\n", "")


def test_inspect(run, write, model_file):
    found = json.loads(run("inspect", model_file, "--json").stdout)
    assert found["strongest_features"]["B-PER"][0]["feature"] == "U1:ông"
    assert ("O", "I-PER") in [(each["from"], each["to"]) for each in found["unlikely_transitions"]]
    assert "U1:ông" in run("inspect", model_file).stdout
    data = write("d", "a B-X\nb I-X\n\na B-X\nb O\n\nc I-X\n")
    found = json.loads(run("inspect", data, "--json").stdout)
    assert (found["sequences"], found["tokens"], found["spans"]) == (3, 5, {"X": 3})
    shown = run("inspect", data).stdout
    for problem in (
        "d:7: 'I-X' is not legal",
        "d:4: this sequence has other labels",
        "only 1 time",
    ):
        assert problem in shown
    assert "d:2: found 1 column" in run("inspect", write("d", "a O\nb\nc O\n")).stdout


def test_demo_and_presets(run, tmp_path):
    assert "[Lương Văn Sảng]PER vay [75 triệu đồng]MONEY" in run("demo").stdout
    assert "Công an huyện Vĩnh Mộc</mark>" in (tmp_path / "fewlabel-demo.html").read_text()
    assert "chinese" in run("presets").stdout
    assert "%x[0,0|fold|shape]" in run("presets", "default").stdout


@pytest.mark.parametrize("command", [[], ["train"]])
def test_help_imports_nothing_slow(run, command):
    done = run(*command, "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and "Usage:" in done.stdout
    assert not imported & {"numpy", "numba", "rich"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "bad.tsv", "-o", "old"], "bad.tsv:2: found 1 column"),
        (["train", "absent.tsv", "-o", "old"], "absent.tsv: No such file"),
        (["train", "train.tsv", "-o", "nowhere/m"], "does not exist"),
        (["train", "train.tsv", "-o", "train.tsv"], "also an input"),
        (["train", "train.tsv", "--dev", "bad.tsv", "-o", "old"], "bad.tsv:2"),
        (["tag", "train.tsv"], "not a model"),
        (["tag", "model", "train.tsv", "absent.tsv", "-o", "old"], "absent.tsv"),
        (["eval", "model", "bad.tsv"], "bad.tsv:2"),
    ],
)
def test_errors_are_one_line_and_lose_nothing(
    run, write, train_file, model_file, arguments, message
):
    write("bad.tsv", "a\tO\nb\nc\tO\n")
    old = write("old", "an older model")
    done = run(*arguments, ok=False)
    assert message in done.stderr
    assert (done.stderr.count("\n"), done.stdout, old.read_text()) == (1, "", "an older model")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_low_memory_limit_leaves_the_old_model(run, write):
    rows = [
        [(f"w{k}", f"T{k % 500}") for k in range(first, first + 20)]
        for first in range(0, 200_000, 20)
    ]
    old, limit = write("old", "an older model"), (3 << 30, 3 << 30)
    arguments = [write("d", as_columns(rows)), "--template", write("t", TEMPLATE), "-o", old]
    done = run(
        "train",
        *arguments,
        ok=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limit),
    )
    assert "of memory" in done.stderr
    assert old.read_text() == "an older model"


def test_the_first_ctrl_c_saves_a_usable_model(write, tmp_path):
    data = make_sentences(20_000, seed=1)
    arguments = [write("d", as_columns(data)), "-o", tmp_path / "m", "--tolerance", "0", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "train", *arguments], **pipes) as child:
        assert any(line.startswith("pass 1,") for line in child.stderr)
        child.send_signal(signal.SIGINT)
        assert json.load(child.stdout)["stopped"] == "interrupted"
    assert fewlabel.evaluate(fewlabel.load(tmp_path / "m"), data[:200]).accuracy > 0.7
