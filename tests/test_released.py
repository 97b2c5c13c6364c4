"""What a released version saved, and the programs in its docs, work in every later version.

Each folder in `released/` is named for its commit. Nothing in one is ever edited.
"""

import json
import shutil
from pathlib import Path

import pytest
from device_fixtures import needs_extra, open_for_tests

import fewlabel

RELEASES = sorted(each for each in (Path(__file__).parent / "released").iterdir() if each.is_dir())
EXAMPLES = [example for each in RELEASES for example in sorted(each.glob("examples/*.txt"))]


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path):
    """A copy, since opening a project may migrate it."""
    return shutil.copytree(request.param, tmp_path / "release")


@pytest.fixture
def expected(release):
    return json.loads((release / "expected.json").read_text())


@pytest.mark.parametrize("name", ["plain.model", "rules.model"])
def test_taggers_give_the_same_labels(release, expected, name):
    model = fewlabel.load(release / name)
    assert model.tag(expected["tokens"]) == expected[name]
    model.save(release / "saved-again.model")
    assert fewlabel.load(release / "saved-again.model").tag(expected["tokens"]) == expected[name]


def test_the_classifier_gives_the_same_classes(release, expected):
    model = fewlabel.load(release / "classifier.model")
    assert model.predict(expected["texts"]) == expected["classifier.model"]


def test_the_project_gives_the_same_documents_before_and_after_the_page_opens_it(
    release, expected, start
):
    def exported():
        fewlabel.convert(release / "project", release / "answers.jsonl")
        return list(map(json.loads, (release / "answers.jsonl").read_text().splitlines()))

    assert exported() == expected["project"]
    server = start("annotate", str(release / "project"))
    assert server.client.get("/").status_code == 200
    server.kill()
    assert exported() == expected["project"]


def test_the_project_trains_a_model(release, expected):
    types = {span["label"] for each in expected["project"] for span in each.get("spans", ())}
    assert types and types <= set(fewlabel.train(release / "project").types)


def examples(on_gpu):
    return pytest.mark.parametrize(
        "path",
        [path for path in EXAMPLES if path.stem.startswith("gpu") == on_gpu],
        ids=lambda path: f"{path.parts[-3]}-{path.stem}",
    )


@examples(on_gpu=False)
def test_the_examples_in_its_docs_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(path.read_text(), {})


@pytest.mark.gpu
@needs_extra
@examples(on_gpu=True)
def test_the_gpu_examples_in_its_docs_run(path, tmp_path, monkeypatch, write):
    open_for_tests("cuda")
    monkeypatch.chdir(tmp_path)
    fewlabel.train(write("train.tsv", "Nam\tB-PER\nđi\tO\n\n")).save("model")
    names = {"fewlabel": fewlabel}
    exec(path.read_text(), names)
    assert names["model"].tag([["Nam", "đi"]]) == [["B-PER", "O"]]
