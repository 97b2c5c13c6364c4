"""With a tiny encoder that is built here, and whose embeddings know each word's class."""

import contextlib
import pickle
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from samples import as_lines, words_of
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import fewlabel
from fewlabel import InputError
from fewlabel.features import encoder
from fewlabel.project import exporting
from fewlabel.project.opening import open_project
from fewlabel.project.options import SessionOptions
from fewlabel.project.session import Session

WORDS = [f"w{''.join(random.Random(k).choices('abcdefgh', k=6))}" for k in range(200)]
LABELS = dict(zip(WORDS, ["O", "O", "B-X", "B-Y"] * 50, strict=True))


def sentences(count, seed):
    rng = random.Random(seed)
    return [[(word, LABELS[word]) for word in rng.choices(WORDS, k=6)] for _ in range(count)]


def build(folder, seed=0):
    torch.manual_seed(seed)
    vocabulary = {
        word: k for k, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "##s", *WORDS])
    }
    pieces = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    pieces.pre_tokenizer = pre_tokenizers.Whitespace()
    pieces.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces, pad_token="[PAD]"
    ).save_pretrained(folder)
    sizes = {
        "hidden_size": 16,
        "num_attention_heads": 2,
        "intermediate_size": 16,
        "max_position_embeddings": 24,
    }
    model = transformers.BertModel(
        transformers.BertConfig(vocab_size=len(vocabulary), num_hidden_layers=2, **sizes)
    )
    with torch.no_grad():
        for word, label in LABELS.items():
            model.embeddings.word_embeddings.weight[vocabulary[word], "OXY".index(label[-1])] += 1
    model.save_pretrained(folder)
    return folder


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / "cache"))
    return build(tmp_path / "encoder")


def test_its_features_reach_unseen_words_and_survive_the_file(folder, tmp_path):
    few, test = sentences(10, 0), sentences(50, 1)
    fewlabel.train(few, encoder=folder).save(tmp_path / "m")
    model = fewlabel.load(tmp_path / "m")
    assert fewlabel.evaluate(model, test).f1 > fewlabel.evaluate(fewlabel.train(few), test).f1 + 0.2

    fewlabel.train(sentences(20, 0), encoder=folder).save(tmp_path / "m")
    model = fewlabel.load(tmp_path / "m")
    assert fewlabel.evaluate(model, test).f1 > 0.95
    assert [span.label for span in model.extract(" ".join(WORDS[:4]))] == ["X", "Y"]


def test_text_of_any_length_gets_each_words_own_vector(folder):
    words = [word + "s" * (k % 3) for k, word in enumerate(WORDS * 2)]
    long, empty = encoder.Transformer(str(folder), False).encode([words, []])
    assert long[:, :3].argmax(axis=1).tolist() == [
        "OXY".index(LABELS[word][-1]) for word in WORDS * 2
    ]
    assert empty.shape == (0, 16)


def test_vectors_are_cached_for_the_user_alone(folder, tmp_path, monkeypatch):
    first = fewlabel.train(sentences(10, 0), encoder=folder)
    monkeypatch.setattr(encoder.Transformer, "encode", None)
    again = fewlabel.train(sentences(10, 0), encoder=folder)
    np.testing.assert_array_equal(again.parameters.weights, first.parameters.weights)
    assert [path.stat().st_mode & 0o077 for path in (tmp_path / "cache").iterdir()] == [0]


def test_init_starts_from_the_earlier_weights(folder, caplog):
    few = sentences(20, 0)
    earlier = fewlabel.train(few, encoder=folder)
    again = fewlabel.train(few, encoder=folder, init=earlier, max_passes=0)
    assert again.report["objective"] == pytest.approx(earlier.report["objective"], rel=1e-3)
    sparse = fewlabel.train(few)
    warm = fewlabel.train(few, encoder=folder, init=sparse, max_passes=0)
    assert warm.report["objective"] == pytest.approx(sparse.report["objective"], rel=1e-3)
    fewlabel.train(few, init=earlier)
    assert "has an encoder, which is left out" in caplog.text


def test_soft_rules_and_unmatched_firm_ones_act_beside_it(folder):
    word, raw = WORDS[0], [[word for word, _ in rows] for rows in sentences(200, 3)]
    few = [rows for rows in sentences(20, 0) if (word, "O") not in rows]
    rules = f"Z: [zebra]\nY 80% x20: {word}\n"
    model = fewlabel.train(few, rules=rules, unlabelled=raw, encoder=folder, max_passes=40)
    model = pickle.loads(pickle.dumps(model))
    assert model.tag([[WORDS[1], word, WORDS[4], "zebra"]]) == [["O", "B-Y", "O", "B-Z"]]


def add_slow_tokenizer(folder):
    """Put PhoBERT's tokenizer in place of the fast one. It cuts each word into its letters."""
    for path in folder.glob("tokenizer*"):
        path.unlink()
    pieces = [letter + ending for letter in "abcdefghw" for ending in ("@@", "")]
    (folder / "vocab.txt").write_text("".join(f"{piece} 1\n" for piece in pieces))
    (folder / "bpe.codes").write_text("")
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PhobertTokenizer"}')
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert not tokenizer.is_fast
    return tokenizer


def test_a_slow_tokenizer_gives_each_word_its_first_pieces_vector(folder):
    tokenizer = add_slow_tokenizer(folder)
    (vectors,) = encoder.Transformer(str(folder), False).encode([["abc", " ", "d e", "fg"]])
    model = transformers.AutoModel.from_pretrained(folder, num_hidden_layers=1)
    (states,) = model(**tokenizer("abc d e fg", return_tensors="pt")).last_hidden_state.detach()
    np.testing.assert_allclose(vectors[[0, 2, 3]], states[[1, 4, 6]], atol=2e-3)
    assert not vectors[1].any()


def test_a_slow_tokenizer_trains_taggers_and_classifiers(folder):
    add_slow_tokenizer(folder)
    few = sentences(10, 0)
    assert fewlabel.evaluate(fewlabel.train(few, encoder=folder), few).f1 > 0.9
    texts, classes = WORDS[:24], [LABELS[word] for word in WORDS[:24]]
    assert list(fewlabel.train_classifier(texts, classes, encoder=folder).predict(texts)) == classes


def replace_model(config):
    return lambda folder: transformers.AutoModel.from_config(config).save_pretrained(folder)


BROKEN = {
    "damaged weights": lambda folder: (folder / "model.safetensors").write_bytes(b"no"),
    "damaged tokenizer": lambda folder: (folder / "tokenizer.json").write_text("{}"),
    "no tokenizer": lambda folder: [path.unlink() for path in folder.glob("tokenizer*")],
    "another model's tokenizer": replace_model(
        transformers.BertConfig(vocab_size=5, hidden_size=12, intermediate_size=4)
    ),
    "needs a decoder's input": replace_model(
        transformers.T5Config(vocab_size=300, d_model=8, d_kv=2, d_ff=8, num_layers=1)
    ),
    "reads pictures": replace_model(transformers.ResNetConfig(hidden_sizes=[4], depths=[1])),
}


@pytest.mark.parametrize("case", BROKEN)
def test_an_unusable_encoder_gets_one_line(folder, case):
    BROKEN[case](folder)
    with pytest.raises(InputError, match=r"\Acannot .*/encoder \(.+\); .+\Z"):
        fewlabel.train(sentences(3, 0), encoder=folder)


def test_a_distilled_model_keeps_the_gain_and_needs_no_pytorch(folder, tmp_path):
    few, test = sentences(10, 0), sentences(50, 1)
    model = fewlabel.train(few, unlabelled=words_of(sentences(300, 2)), encoder=folder, distil=True)
    assert fewlabel.evaluate(model, test).f1 > fewlabel.evaluate(fewlabel.train(few), test).f1 + 0.2
    model.save(tmp_path / "m")
    shutil.rmtree(folder)
    code = "import sys, fewlabel; fewlabel.load(sys.argv[1]).extract('a'); "
    code += "print('torch' in sys.modules)"
    assert (
        subprocess.check_output([sys.executable, "-c", code, tmp_path / "m"], text=True)
        == "False\n"
    )


def test_rules_teach_its_features(folder):
    rules = f"X: [{', '.join(WORDS[2:80:4])}]\nY: [{', '.join(WORDS[3:80:4])}]\n"
    model = fewlabel.train(rules=rules, unlabelled=words_of(sentences(100, 2)), encoder=folder)
    assert [span.label for span in model.extract(" ".join(WORDS[:4]))] == ["X", "Y"]


def test_a_missing_or_changed_encoder_is_named(folder):
    model = fewlabel.train(sentences(10, 0), encoder=folder)
    build(folder, seed=1)
    encoder._open.cache_clear()
    with pytest.raises(InputError, match="not the one that this model was trained with"):
        model.extract("a")
    shutil.rmtree(folder)
    encoder._open.cache_clear()
    with pytest.raises(InputError, match="cannot open the encoder"):
        model.extract("a")


def test_a_classifier_reaches_unseen_words(folder, tmp_path):
    def accuracy(model):
        return np.mean([a == LABELS[b] for a, b in zip(model.predict(WORDS), WORDS, strict=True)])

    few = WORDS[:24], [LABELS[word] for word in WORDS[:24]]
    fewlabel.train_classifier(*few, encoder=folder).save(tmp_path / "m")
    model = fewlabel.load(tmp_path / "m")
    assert accuracy(model) > 0.9 > 0.7 > accuracy(fewlabel.train_classifier(*few))
    assert len(model.predict(["", " ".join(WORDS)])) == 2


def test_questions_use_its_features(folder):
    pool, test = sentences(200, 0), sentences(50, 1)
    plain, helped = (
        fewlabel.simulate(pool, test, rounds=2, encoder=own)["rounds"][-1]["f1"]
        for own in (None, folder)
    )
    assert helped > plain + 0.2


@pytest.mark.parametrize("classify", [False, True])
def test_a_project_exports_a_model_that_uses_it(folder, tmp_path, classify):
    records = [{"text": word} for word in WORDS]
    for record in records[:24]:
        kind, size = LABELS[record["text"]][-1], len(record["text"])
        record |= {"label": kind} if classify else {"spans": [[0, size, kind]] * (kind != "O")}
    (tmp_path / "a.jsonl").write_text(as_lines(records))
    store = open_project(tmp_path / "p", [tmp_path / "a.jsonl"], classify=classify)
    with contextlib.closing(Session(store, SessionOptions(encoder=folder))) as session:
        with session.lock:
            assert session.ask("a")
        exporting.export(session, tmp_path / "project.model")
        assert session.retrainer.failure is None
    model, unseen = fewlabel.load(tmp_path / "project.model"), WORDS[102:104]
    found = model.predict(unseen) if classify else [model.extract(w)[0].label for w in unseen]
    assert found == ["X", "Y"]
