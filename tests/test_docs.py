import inspect
import re
import shlex
import shutil
from pathlib import Path

import openpyxl
import pytest
import typer
from samples import as_columns, as_documents, as_lines, make_questions, make_sentences

import fewlabel
from fewlabel.cli.commands import make_app
from fewlabel.formats.reading import Reading
from fewlabel.runtime.options import declared_options
from fewlabel.training.options import TrainOptions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a card, a download or another computer.
ELSEWHERE = re.compile("cuda|--encoder|tcp://")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [
        shlex.split(line.partition(" > ")[0])[1:]
        for line in lines
        if line.startswith("fewlabel ") and not ELSEWHERE.search(line)
    ]


EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{number}")
    for page in PAGES
    for number, code in enumerate(blocks(page, "python"))
    if not ELSEWHERE.search(code)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_examples_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {})


@pytest.fixture
def readers_files(tmp_path, write, model):
    """Create the files that the commands in the docs read."""
    for name in ("files", "folder"):
        shutil.copytree(Path(fewlabel.__file__).parent / "demo" / "raw", tmp_path / name)
    sentences = make_sentences(60, seed=5)
    questions = make_questions(60, seed=5)
    book = openpyxl.Workbook()
    for name in ("train.tsv", "test.tsv", "new.tsv"):
        write(name, as_columns(sentences))
    for name in ("annotations.jsonl", "few-labels.jsonl", "export.json"):
        write(name, as_lines(as_documents(sentences)))
    write("my.rules", "ORG: [ngân hàng <Capital>+]\n")
    write("gold.jsonl", as_lines({"text": text, "label": label} for text, label in questions))
    for row in [("问题", "类别"), *questions[:30], *(pair[:1] for pair in questions[30:])]:
        book.active.append(row)
    book.save(tmp_path / "questions.xlsx")
    model.save(tmp_path / "my.model")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page)], ids=lambda page: page.name
)
def test_commands_run(page, readers_files, run, start):
    for command in commands(page):
        if command[0] not in ("annotate", "serve"):
            run(*command)
            continue
        server = start(*command)
        assert server.client.get("/").status_code == 200
        if command[0] == "annotate":
            (part,) = server.api("ask", who="a")["parts"]
            token = part["tokens"][part["first"]][:2]
            where = {
                "document": part["document"],
                "asked": token,
                "stretches": [token],
                "spans": [[*token, "PER"]],
            }
            server.api("answer", who="a", key="k", seen=0, kind="question", **where)
        server.kill()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


@pytest.mark.parametrize(
    ("command", "function"),
    [
        ("train", "train"),
        ("extract", "extract"),
        ("eval", "evaluate"),
        ("convert", "convert"),
        ("simulate", "simulate"),
        ("classify train", "train_classifier"),
        ("classify eval", "evaluate_classifier"),
    ],
)
def test_options_have_the_same_names_and_defaults_in_python(command, function):
    found = typer.main.get_command(make_app())
    for word in command.split():
        found = found.commands[word]
    keywords = (
        inspect.signature(Reading).parameters
        | inspect.signature(getattr(fewlabel, function)).parameters
    )
    skipped = {"output", "as_json", "plot"}
    if command != "train":
        skipped.add("device")  # In Python, `load` takes it.
    for option in found.params:
        if option.param_type_name == "option" and option.name not in skipped:
            assert (keywords[option.name].default or None) == (option.default or None), option.name


def flags_and_default(declared):
    """Return the first two cells of an option's row in the docs."""
    default = declared.default
    if declared.option.default_help or default is None:
        shown = declared.option.default_help or "none"
    elif declared.kind is bool:
        shown = "on" if default else "off"
    else:
        shown = f"`{default}`" if declared.kind is str else f"{default:g}"
    return ", ".join(f"`{flag}`" for flag in declared.flags), shown


def test_the_table_of_training_options_has_each_option_and_its_default():
    page = (ROOT / "docs" / "tagging.md").read_text()
    section = page.partition("\n## train\n")[2].partition("\n## ")[0]
    documented = re.findall(r"(?m)^\| (`-.*?) \| (.*?) \|", section)
    declared = {flags_and_default(each): each for each in declared_options(TrainOptions).values()}
    missing = [
        "| " + " | ".join([*cells, option.help.replace("|", r"\|")]) + " |"
        for cells, option in declared.items()
        if cells not in documented
    ]
    assert not missing, "docs/tagging.md needs these rows:\n" + "\n".join(missing)
    assert sorted(documented) == sorted(declared)
