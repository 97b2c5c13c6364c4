"""Every writer keeps its inputs, and its output is private, whole and not read back."""

import errno
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
from samples import TEMPLATE

import fewlabel
from fewlabel import Document, InputError, Span
from fewlabel.cli import crf_learn, crf_test
from fewlabel.cli.commands import make_app
from fewlabel.compat import pycrfsuite
from fewlabel.formats.tables import excel_writer
from fewlabel.runtime import files

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's file features")
GOLD = {"text": "ông Lan ở Huế", "spans": [[4, 7, "PER"]]}
CLASSES = "text,label\n" + "xe máy,a\nnhà đất,b\n" * 3
DOCUMENTS = [Document("ông Lan", "a", [Span(4, 7, "PER", "Lan")])]


def command(line):
    """Run a command in this process."""
    program, *arguments = line.split()
    if program not in ("crf_learn", "crf_test"):
        return make_app()(line.split(), standalone_mode=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [program, *arguments])
        return crf_learn._learn() if program == "crf_learn" else crf_test._test()


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def ids_in(*paths):
    return [document.id for document in fewlabel.read(paths)]


@pytest.fixture(scope="module")
def classifier():
    return fewlabel.train_classifier([{"text": t, "label": t} for t in ("xe", "nhà")] * 3)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch, model, classifier, train_file):
    monkeypatch.chdir(tmp_path)
    model.save("m")
    classifier.save("c")
    Path("in").mkdir()
    for name, text in {
        "in/a.txt": "ông Lan ở Huế",
        "in/b.csv": "text\nông Chi\n",
        "in/c.jsonl": json.dumps(GOLD),
        "in/d.conll": "Lan\tB-PER\n",
        "brat.txt": "ông Lan",
        "brat.ann": "T1\tPER 4 7\tLan\n",
        "classes.csv": CLASSES,
        "map.json": '{"1": "PER"}',
        "t": TEMPLATE,
        "listing": "U:%x[0,0|in:names.txt]\nB\n",
        "names.txt": "Lan\n",
        "r.rules": "",
    }.items():
        Path(name).write_text(text)
    shutil.copy(Path(__file__).parent / "released/ed351cf/project/project.sqlite", "copy.db")
    Path("p").mkdir()
    shutil.copy("copy.db", "p/project.sqlite")
    os.symlink("in/b.csv", "soft.csv")
    os.link("in/b.csv", "hard.csv")
    os.link("train.tsv", "hard.png")
    os.symlink("in", "linked")


@pytest.mark.parametrize(
    "line",
    [
        "extract m in -o in/b.csv",
        "extract m in -o soft.csv",
        "extract m in -o hard.csv",
        "extract m linked -o in/c.jsonl",
        "extract m in -o in/d.conll",
        "extract m in -o m --to csv",
        "extract m brat.txt -o brat.ann --to csv",
        "extract m brat.ann -o brat.txt",
        "convert in in/c.jsonl",
        "convert in/c.jsonl map.json --label-map map.json",
        "tag m train.tsv -o train.tsv",
        "tag m train.tsv -o hard.png",
        "tag m train.tsv -o m",
        "train in -o in/c.jsonl",
        "train brat.txt -o brat.ann",
        "train train.tsv --init m -o m",
        "train train.tsv --template listing -o names.txt",
        "train train.tsv --rules vi-legal,r.rules -o r.rules",
        "train train.tsv --unlabelled in -o in/a.txt",
        "train in/c.jsonl --label-map map.json -o map.json",
        "classify train classes.csv --unlabelled in -o in/a.txt",
        "classify predict c in -o in/b.csv",
        "simulate train.tsv train.tsv --plot hard.png",
        "crf_learn t train.tsv hard.png",
        "crf_test -m m -o train.tsv train.tsv",
    ],
)
def test_no_command_writes_over_an_input(line):
    before = contents()
    with pytest.raises(InputError, match="is also an input"):
        command(line)
    assert contents() == before


@pytest.mark.parametrize(
    "output", ["p/project.sqlite", "p/project.sqlite-wal", "p/lock", "copy.db"]
)
def test_no_output_replaces_a_project(model, output):
    before = contents()
    with pytest.raises(InputError, match="belongs to a project"):
        command(f"train p -o {output}")
    with pytest.raises(InputError, match="belongs to a project"):
        model.save(output)
    assert contents() == before


@pytest.mark.parametrize("line", ["tag m -o train.tsv", "crf_test -m m -o train.tsv"])
def test_redirected_input_is_an_input(monkeypatch, line):
    with open("train.tsv") as file, pytest.raises(InputError, match="is also an input"):
        monkeypatch.setattr(sys, "stdin", file)
        command(line)


def test_redirected_output(monkeypatch):
    with open("in/a.txt", "a") as file, pytest.raises(InputError, match="is also an input"):
        monkeypatch.setattr(sys, "stdout", file)
        command("extract m in")
    with open("in/z.jsonl", "w") as file:
        monkeypatch.setattr(sys, "stdout", file)
        command("extract m in")
    assert ids_in("in/z.jsonl") == ids_in("in") == ["a.txt", "b.csv:2", "c.jsonl:1"]


def test_python_functions_keep_their_inputs(model):
    trainer = pycrfsuite.Trainer(verbose=False)
    trainer.append([["a"], ["b"]], ["A", "B"])
    trainer.train("suite")
    before = contents()
    for call in (
        lambda: fewlabel.extract(fewlabel.load("m"), "in", "m", to="csv"),
        lambda: fewlabel.write(model.extract_files("in"), "in/b.csv"),
        lambda: fewlabel.write(list(model.extract_files("in")), "in/c.jsonl"),
        lambda: fewlabel.write(list(fewlabel.read("in")), "hard.csv"),
        lambda: fewlabel.write(fewlabel.read("in"), "in/c.jsonl"),
        lambda: pycrfsuite.Tagger().open("suite").dump("suite"),
    ):
        with pytest.raises(InputError, match="would be lost"):
            call()
    assert contents() == before


def test_what_was_loaded_can_be_saved_back():
    fewlabel.load("m").save("m")
    fewlabel.write(list(fewlabel.read("in/c.jsonl")), "in/c.jsonl")
    assert json.loads(Path("in/c.jsonl").read_text())["spans"][0]["text"] == "Lan"
    for _ in range(2):
        command("classify train classes.csv --unlabelled in -o in/classifier")


BY_CONTENT = [
    *(f"extract m in -o in/out.{end}" for end in ("csv", "xlsx", "jsonl", "json", "jsonl.gz")),
    *(f"extract m in -o in/out.{end} --per document" for end in ("csv", "xlsx")),
    *(f"extract m in -o in/out.json --to {to}" for to in ("prodigy", "label-studio")),
    *(f"classify predict c in -o in/out.{end}" for end in ("csv", "xlsx", "jsonl")),
]
BY_MARK = [
    *(f"extract m in -o in/out.{end}" for end in ("txt", "tsv")),
    "extract m in -o in/out.jsonl --to doccano",
    "extract m in -o in/out.txt --to terminal",
    "tag m train.tsv -o in/out.txt",
    "crf_test -m m -o in/out.txt train.tsv",
    "convert in in/out.tsv",
]


@pytest.mark.parametrize("line", BY_CONTENT + [pytest.param(e, marks=linux_only) for e in BY_MARK])
def test_outputs_are_not_read_back(caplog, line):
    expected = ids_in("in")
    for _ in range(2):
        command(line)
    (output,) = Path("in").glob("out.*")
    if line in BY_CONTENT:  # A copy has no mark.
        shutil.copyfile(output, "copy")
        os.replace("copy", output)
    caplog.clear()
    assert ids_in("in") == expected
    (message,) = caplog.messages
    assert f"1 output of fewlabel's own, such as {output}" in message


@linux_only
def test_a_brat_folder_of_results_is_read_once_named_or_corrected():
    expected = ids_in("in")
    command("extract m in -o in/out --to brat")
    assert ids_in("in") == expected
    assert len(ids_in("in/out")) == 3
    Path("in/out/a.ann").write_text("")
    assert len(ids_in("in")) == 6


def test_named_outputs_and_labelled_files_are_read():
    command("extract m in/a.txt -o out.jsonl")
    assert ids_in("out.jsonl") == ["a.txt"]
    Path("mine").mkdir()
    record = json.loads(Path("out.jsonl").read_text())
    record["spans"].append({"start": 0, "end": 3, "label": "X", "text": "ông"})
    Path("mine/corrected.jsonl").write_text(json.dumps(record))
    command("convert in/c.jsonl mine/gold.jsonl")
    Path("mine/sheet.csv").write_text("\ufeffid,text,label,score,given\nx,xe,a,0.9,\ny,nhà,b,,\n")
    assert ids_in("mine") == ["a.txt", "c.jsonl:1", "x", "y"]


def test_links_are_followed_once_and_the_rest_is_counted(caplog):
    Path("other/deep").mkdir(parents=True)
    Path("other/deep/x.txt").write_text("xe")
    for link, target in {
        "in/0.txt": "a.txt",
        "in/loop": ".",
        "in/one": "../other",
        "in/two": "../other",
        "in/gone": "nowhere",
        "in/self.txt": "self.txt",
        "other/back": "../in",
    }.items():
        os.symlink(target, link)
    Path("in/.hidden.txt").write_text("xe")
    os.mkfifo("in/pipe.txt")
    assert ids_in("in") == ["a.txt", "b.csv:2", "c.jsonl:1", "one/deep/x.txt"]
    (message,) = caplog.messages
    for part in ("1 hidden item", "2 broken links", "2 files of other", "4 items reached twice"):
        assert part in message
    assert ids_in("in", "linked", "other") == ids_in("in")


@pytest.mark.parametrize("unnamed", [True, False])
def test_outputs_are_private_unless_they_replace_a_file(model, monkeypatch, unnamed):
    if not unnamed:
        monkeypatch.setattr(files, "_open_unnamed", lambda folder: None)
    before = set(contents())
    model.save("new")
    fewlabel.write(DOCUMENTS, "new.xlsx")
    fewlabel.write(DOCUMENTS, "folder", to="brat")
    Path("empty").mkdir(0o750)
    fewlabel.write(DOCUMENTS, "empty", to="brat")
    assert [mode_of(each) for each in set(contents()) - before] == [0o600] * 6
    assert (mode_of("folder"), mode_of("empty")) == (0o700, 0o750)
    os.chmod("new", 0o640)
    model.save("new")
    assert mode_of("new") == 0o640


KILLED = """
import os, signal, sys
from fewlabel import Document, Span, write
from fewlabel.formats.outputs import Output
from fewlabel.text.documents import Repairs

def documents():
    yield from [Document("ông Lan " * 99, "a", [Span(4, 7, "PER", "Lan")])] * 500
    os.kill(os.getpid(), signal.SIGKILL)

if sys.argv[1] == "unpacking":
    os.rename = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    write([Document("Lan", "a")], "out", "brat")
Output(*sys.argv[1:]).write(documents(), ["PER"], Repairs())
"""


@linux_only
@pytest.mark.parametrize("output", ["hard.csv", "out.xlsx", "out brat", "unpacking"])
def test_a_kill_leaves_nothing(tmp_path, output):
    before = contents(), set(os.listdir())
    done = subprocess.run(  # It returns when every process that holds its pipes has ended.
        [sys.executable, "-c", KILLED, *output.split()],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        capture_output=True,
    )
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert (contents(), set(os.listdir())) == before


@linux_only
@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("convert train.tsv hard.csv", "hard.csv"),
        ("convert train.tsv out.xlsx", "out.xlsx"),
        ("convert train.tsv out.jsonl.gz", "out.jsonl.gz"),
        ("convert train.tsv out --to brat", "out"),
        ("classify train classes.csv -o c", "c"),
        ("crf_learn -t t train.tsv m", "m"),
    ],
)
def test_a_full_disk_names_the_file_and_keeps_the_old_one(capsys, line, name):
    resource, before = pytest.importorskip("resource"), contents()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    try:
        with pytest.raises(OSError, match="too large") as caught:
            command(line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, name)
    assert contents() == before


@linux_only
@pytest.mark.parametrize("line", ["rules pack", "convert train.tsv -"])
def test_a_full_standard_output(line):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "fewlabel", *line.split()], stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 1
    assert done.stderr.decode().splitlines() == [
        "error: standard output: No space left on device; free some space, or write elsewhere"
    ]


def test_rows_go_on_to_another_sheet(monkeypatch):
    monkeypatch.setattr(excel_writer, "MAX_ROWS", 3)
    for rows, sizes in ((0, [1]), (4, [3, 3]), (5, [3, 3, 2])):
        fewlabel.write(DOCUMENTS * rows, "out.xlsx")
        assert [sheet.max_row for sheet in openpyxl.load_workbook("out.xlsx")] == sizes


@pytest.mark.parametrize("middle", ["", "\n", "\0", "/", "ở Huế/" * 2000, "x" * 300])
def test_a_message_holds_only_an_excerpt_of_a_missing_path(model, middle):
    text = f"Bị cáo khai nhận{middle} {'hành vi ' * 9}SECRET"
    for call in (
        lambda: fewlabel.load(text),
        lambda: ids_in(text),
        lambda: ids_in(f"in/{text}.txt"),
        lambda: fewlabel.extract(model, text),
        lambda: fewlabel.convert(f"{text}.txt", "out.jsonl"),
        lambda: fewlabel.write(DOCUMENTS, text),
        lambda: fewlabel.write(DOCUMENTS, f"{text}/out", to="brat"),
        lambda: model.save(f"{text}/m"),
    ):
        with pytest.raises(InputError, match="Bị cáo") as caught:
            call()
        message = str(caught.value)
        assert "SECRET" not in message and message.isprintable() and len(message) < 300


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("convert in/c.jsonl out.jsonl --scheme bioes", "--scheme"),
        ("convert train.tsv out.jsonl --offsets utf16", "--offsets"),
        ("convert train.tsv out.jsonl --label-map map.json", "--label-map"),
        ("convert in/c.jsonl out.tsv --label-column 1", "--label-column"),
        ("extract m in/a.txt --text-column body", "--text-column"),
        ("extract m in --per document", "--per"),
        ("extract m in --scheduler local:1 --threads 2", "--threads"),
        ("tag m train.tsv --scheduler local:1 --threads 2", "--threads"),
        ("eval m train.tsv --offsets lf", "--offsets"),
        ("rules check vi-legal in/a.txt --text-column body", "--text-column"),
        ("simulate train.tsv train.tsv --strategy lc --once-a-round", "--once-a-round"),
        ("inspect train.tsv --top 3", "--top"),
        ("inspect m --format csv", "--format"),
        ("inspect m --encoding big5", "--encoding"),
        ("serve c --device cuda", "--device"),
        ("classify train classes.csv -o c --method supervised --vote first", "--vote"),
        ("classify predict c in/a.txt --format lines --text-column body", "--text-column"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(line, option):
    with pytest.raises(InputError, match=f"^{option} "):
        command(line)
