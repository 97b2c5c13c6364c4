"""The options that commands share: their help, their ranges, and when they are refused."""

import re
import sys

import pytest
import typer
from samples import as_columns, as_documents, as_lines, make_sentences

from fewlabel import InputError
from fewlabel.cli.commands import make_app
from fewlabel.cli.train import summarise
from fewlabel.optimize.control import Stopped
from fewlabel.project.opening import open_project
from fewlabel.runtime.options import declared_options
from fewlabel.text.schemes import SCHEMES
from fewlabel.text.tokeniser import SPLITS
from fewlabel.training.options import TrainOptions
from fewlabel.web import listening


def commands_of(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_of(command, f"{name} ")
        else:
            yield prefix + name, {each.name: each for each in command.params}


COMMANDS = dict(commands_of(typer.main.get_command(make_app())))


def listed(command, option):
    return re.search(r"One of (.*?)\.", COMMANDS[command][option].help)[1].split(", ")


@pytest.fixture
def call(tmp_path, monkeypatch, write, model, sentences):
    """Run a command in this process, in a folder that has a few files."""
    monkeypatch.chdir(tmp_path)
    model.save("model")
    write("a.tsv", as_columns(sentences[:20]))
    write("a.jsonl", as_lines(as_documents(make_sentences(5, seed=1))))
    write("a.csv", "text,kind\ngood,A\nbad,B\n")
    return lambda line: make_app()(line.split(), standalone_mode=False)


def test_a_shared_option_has_one_default_in_every_command():
    declared = declared_options(TrainOptions)
    for command, options in COMMANDS.items():
        for name in options.keys() & declared.keys():
            if options[name].param_type_name == "option":
                assert options[name].default == declared[name].default, (command, name)
                assert options[name].opts == list(declared[name].flags), (command, name)


def test_every_argument_and_option_has_help():
    for command, options in COMMANDS.items():
        assert [name for name, each in options.items() if not each.help] == [], command


def test_help_lists_every_scheme_and_split():
    assert {*listed("train", "scheme")} == {*listed("convert", "scheme")} == {"auto", *SCHEMES}
    assert set(listed("train", "split")) == set(SPLITS)


@pytest.mark.parametrize("line", ["tag model a.tsv", "score a.tsv", "extract model a.jsonl"])
def test_help_lists_the_formats_that_the_command_takes(call, line):
    with pytest.raises(InputError, match="use one of") as refusal:
        call(f"{line} --format unknown")
    accepted = str(refusal.value).partition("use one of ")[2].split(", ")
    assert set(listed(line.split()[0], "format")) == {"auto", *accepted}


@pytest.mark.parametrize("line", ["tag model a.tsv", "eval model a.tsv", "extract model a.jsonl"])
def test_threads_may_be_zero_but_not_negative(call, capfd, line):
    call(line)
    by_default = capfd.readouterr().out
    call(f"{line} --threads 0")
    assert capfd.readouterr().out == by_default != ""
    with pytest.raises(InputError, match="threads is -1"):
        call(f"{line} --threads -1")


class Listening(Exception):
    """`annotate` has accepted its options."""


@pytest.fixture
def annotate(call, monkeypatch):
    def listen(*_):
        raise Listening

    monkeypatch.setattr(listening, "listen", listen)
    open_project("classes", classify=True).close()
    return lambda line: call(f"annotate {line}")


@pytest.mark.parametrize(
    "line",
    [
        "new a.tsv --offsets utf16",
        "new a.tsv --label-map a.jsonl",
        "new a.jsonl --label-column 1",
        "new --text-column body",
        "new --format csv",
        "new --encoding gb18030",
        "new a.jsonl --classify --offsets utf16",
        "classes a.jsonl --label-map a.jsonl",
        "classes a.tsv --format lines --text-column body",
    ],
)
def test_annotate_refuses_a_reading_option_that_does_nothing(annotate, tmp_path, line):
    with pytest.raises(InputError, match=line.split()[-2]):
        annotate(line)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    "line",
    [
        "new a.jsonl --offsets utf16",
        "new a.jsonl --test a.tsv --label-column 1",
        "new a.csv --text-column text",
        "new --rules vi-legal --encoding utf-8",
        "new a.jsonl --classify --label-column kind",
        "classes a.jsonl --label-column kind",
    ],
)
def test_annotate_takes_a_reading_option_that_acts(annotate, line):
    with pytest.raises(Listening):
        annotate(line)


def test_a_plot_without_matplotlib_is_refused_before_any_round(call, monkeypatch, capfd):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(InputError, match=re.escape('pip install ".[plot]"')):
        call("simulate a.tsv a.tsv --plot curves.png")
    assert "labelled" not in capfd.readouterr().err


def test_the_summary_suggests_more_passes_only_if_that_limit_ended_training(call, capfd, model):
    call("train a.tsv -o new --max-passes 2")
    assert "a higher --max-passes" in capfd.readouterr().out
    for reason in Stopped:
        report = model.report | {"stopped": str(reason), "passes": 200}
        assert "--max-passes" not in summarise(report, max_passes=2000)
