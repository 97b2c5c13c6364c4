"""`save` never replaces the data that a model was trained on."""

import pytest
from samples import as_documents, as_lines, make_questions, make_sentences

import fewlabel

TRAINERS = {
    "path": lambda path: fewlabel.train(path),
    "documents": lambda path: fewlabel.train(list(fewlabel.read(path))),
    "classifier": lambda path: fewlabel.train_classifier(path),
}


@pytest.mark.parametrize("name", TRAINERS)
def test_the_data_survives_and_an_earlier_model_is_replaced(name, write, tmp_path):
    records = as_documents(make_sentences(10, seed=0))
    if name == "classifier":
        records = [{"text": text, "label": label} for text, label in make_questions(12, seed=0)]
    path = write("data.jsonl", as_lines(records))
    model = TRAINERS[name](path)
    (tmp_path / "link").symlink_to(path)
    for target in (path, tmp_path / "link"):
        with pytest.raises(fewlabel.InputError, match="also an input"):
            model.save(target)
    assert path.read_text() == as_lines(records)

    model.save(tmp_path / "m")
    before = (tmp_path / "m").stat().st_ino
    fewlabel.load(tmp_path / "m").save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_ino != before
