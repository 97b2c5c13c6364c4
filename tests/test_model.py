"""A trained model's Python methods, and saving and loading its file."""

import copy
import gzip
import itertools
import math
import multiprocessing
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors
from samples import TEMPLATE, labels_of, make_sentences, respell, spans_of, words_of

import fewlabel
from fewlabel import InputError
from fewlabel.api.loading import any_model_of
from fewlabel.crf.loading import read_parameters
from fewlabel.runtime.files import write_atomically
from fewlabel.text.strings import as_array

WORDS = ["ông", "Hà", "Nam", "Sơn"]


def every_labelling(model, words=WORDS):
    return {tuple(each.labels): each.probability for each in model.nbest([words], 10_000)[0]}


def test_probabilities_agree_with_one_another(model):
    paths = every_labelling(model)
    assert len(paths) == 5**4
    assert sum(paths.values()) == pytest.approx(1, abs=1e-5)
    assert model.tag([WORDS]) == [list(next(iter(paths)))]
    assert model.probability([WORDS] * len(paths), paths) == pytest.approx(
        list(paths.values()), abs=1e-6
    )
    expected = [
        [sum(p for path, p in paths.items() if path[t] == j) for j in model.labels]
        for t in range(4)
    ]
    np.testing.assert_allclose(model.marginals([WORDS])[0], expected, atol=1e-5)


def test_fixed_and_excluded_labels(model):
    given = {
        "fixed": [[None, "B-LOC|B-PER", "?", "!O"]],
        "excluded": [["O", ["B-PER"], None, None]],
    }
    paths = {
        path: p
        for path, p in every_labelling(model).items()
        if path[0] != "O" and path[1] == "B-LOC" and path[3] != "O"
    }
    best, mass = next(iter(paths)), sum(paths.values())
    assert model.tag([WORDS], **given) == [list(best)]
    assert model.nbest([WORDS], 1, **given)[0][0].probability == pytest.approx(
        paths[best] / mass, rel=1e-4
    )
    assert model.probability([WORDS], [["!O", "B-LOC", None, "!O"]]) == pytest.approx(
        [mass], rel=1e-4
    )
    assert model.marginals([WORDS], **given)[0][1].tolist() == pytest.approx([1, 0, 0, 0, 0])


def lenient_spans(labels):
    """Return the spans of labels in any scheme, as conlleval reads them."""
    closed = ["O", *labels]
    return spans_of(
        [
            "O" if x == "O" else "IB"[x[0] in "BSU" or before[0] in "ELSU"] + x[1:]
            for before, x in itertools.pairwise(closed)
        ]
    )


@pytest.mark.parametrize("constrained", [False, True])
@pytest.mark.parametrize("scheme", ["iob1", "iob2", "bioes"])
def test_span_probabilities_by_enumeration(sentences, scheme, constrained):
    labels = [respell(each, scheme) for each in labels_of(sentences)]
    named = scheme if constrained else "auto"
    model = fewlabel.train(words_of(sentences), labels, template=TEMPLATE, c=0.05, scheme=named)
    expected = dict.fromkeys(
        [(*ends, kind) for ends in itertools.combinations(range(5), 2) for kind in ("LOC", "PER")],
        0,
    )
    for path, probability in every_labelling(model).items():
        for span in lenient_spans(path):
            expected[span] += probability
    for span, probability in expected.items():
        assert model.span_probability(WORDS, *span) == pytest.approx(probability, abs=1e-5)
    empty, found = model.spans([[], WORDS])
    assert (empty, [span[:3] for span in found]) == ([], lenient_spans(model.tag([WORDS])[0]))
    assert [span.score for span in found] == pytest.approx(
        [expected[s[:3]] for s in found], abs=1e-5
    )


def test_a_large_batch_gives_each_sequence_its_own_answer(model):
    words = words_of(make_sentences(100, seed=7))
    fixed = [["O"] + [None] * (len(each) - 1) for each in words]
    assert model.spans(words * 120, fixed * 120) == model.spans(words, fixed) * 120
    assert model.probability(words * 120, fixed * 120) == model.probability(words, fixed) * 120


def test_nothing_to_tag(model):
    assert (model.tag([]), model.tag([[]]), model.spans([[]])) == ([], [[]], [[]])
    assert model.marginals([[]])[0].shape == (0, 5)


def test_a_long_sequence_is_finite(model):
    words = WORDS * 25_000
    np.testing.assert_allclose(model.marginals([words])[0].sum(axis=1), 1, atol=1e-5)
    assert -math.inf < model.nbest([words], 2)[0][1].log_probability < 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.tag(WORDS), "expected a list of sequences"),
        (lambda m: m.tag([["a", None]]), "sequence 0, token 1"),
        (lambda m: m.tag([["a"]], [["B-CAT"]]), "'B-CAT' is not among the model's labels"),
        (lambda m: m.tag([["a"], ["b"]], [[None], ["O"]], [[None], ["O"]]), "sequence 1.*no legal"),
        (lambda m: m.tag([["a"]], [[None, None]]), "1 token but 2 labels"),
        (lambda m: m.nbest([["a"]], 0), "from 1 to"),
        (lambda m: m.span_probability(["a"], 0, 2, "PER"), "within the 1 tokens"),
    ],
)
def test_bad_calls(model, call, message):
    with pytest.raises(InputError, match=message):
        call(model)


def test_threads_share_a_model_while_another_trains(model, sentences):
    batches = [words_of(make_sentences(40, seed)) for seed in range(32)]
    fresh = pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(9) as pool:
        training = pool.submit(fewlabel.train, sentences * 10)
        assert list(pool.map(fresh.spans, batches)) == [model.spans(batch) for batch in batches]
        assert training.result().labels == model.labels


def test_copies_and_other_processes(model):
    assert copy.deepcopy(model).spans([WORDS]) == model.spans([WORDS])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(model.spans, ([WORDS],)) == model.spans([WORDS])


@pytest.mark.parametrize("options", [{}, {"l1": 0.3}, {"weights": "observed"}])
def test_the_file_is_self_contained(write, tmp_path, options):
    data = [[("張", "B-人名"), ("Nam", "B-BỊ_CÁO"), ("đi", "O")]] * 5
    words = write("list.txt", "Nam\nLan\n")
    template = write("t", "U:%x[0,0|in:list.txt]\nU1:%x[0,0]\nB:%x[0,0]\nB\n")
    model = fewlabel.train(data, template=template, **options)
    model.save(tmp_path / "m")
    words.unlink()
    zipped = write("m.gz", gzip.compress((tmp_path / "m").read_bytes()))
    for path in (tmp_path / "m", zipped):
        assert fewlabel.load(path).nbest([["張", "Lan"]], 5) == model.nbest([["張", "Lan"]], 5)
    assert fewlabel.load(zipped).tag(words_of(data[:1])) == labels_of(data[:1])
    with safetensors.safe_open(tmp_path / "m", "numpy") as file:
        assert file.get_tensor("weights").tolist() == model.parameters.weights.tolist()


def test_cut_foreign_and_future_files(model, write, tmp_path):
    model.save(tmp_path / "m")
    whole = (tmp_path / "m").read_bytes()
    for content, message in [
        (b"", "not a model"),
        (pickle.dumps({"weights": [1]}), "not a model"),
        (whole[:100], "damaged"),
        (whole[: len(whole) // 2], "damaged"),
        (whole[:-1], "damaged"),
        (whole + b"\0", "damaged"),
        (whole.replace(b'version\\": 2', b'version\\": 9'), "version 9.*upgrade"),
    ]:
        with pytest.raises(InputError, match=f"bad: .*{message}"):
            fewlabel.load(write("bad", content))


def without_checksum(whole):
    """Return the same model in version 1 of the format, which has no checksum."""
    start, end = whole.index(b'version\\": 2'), whole.index(b'\\"kind')
    return whole[:start] + b'version\\": 1,'.ljust(end - start) + whole[end:]


def test_version_1_has_no_checksum(model, write, tmp_path):
    model.save(tmp_path / "m")
    old = without_checksum((tmp_path / "m").read_bytes())
    assert fewlabel.load(write("old", old)).tag([WORDS]) == model.tag([WORDS])


@pytest.mark.parametrize("kind", ["tagger", "classifier"])
def test_any_changed_byte_is_refused(model, tmp_path, kind):
    texts = [{"text": f"{word} {k}", "label": word} for word in ("xe", "nhà") for k in range(99)]
    (model if kind == "tagger" else fewlabel.train_classifier(texts)).save(tmp_path / "m")
    whole, rng = (tmp_path / "m").read_bytes(), random.Random(0)
    assert len(whole) > 2 * 4096  # So that it has a block between its first and its last.
    changes = [(at, 1 << bit) for at in range(100) for bit in range(8)]
    changes += [(at, rng.randrange(1, 256)) for at in range(len(whole) - 1, 100, -13)]
    for at, bits in changes:
        data = as_array(whole)
        data[at] ^= bits
        with pytest.raises(InputError, match=r"damaged|not a model"):
            any_model_of(data, "m", "cpu", None)
    older = whole.replace(b'version\\": 2', b'version\\": 1')
    for content in (older, older.replace(b"checksum", b"checksun")):
        with pytest.raises(InputError, match="checksum is"):
            any_model_of(as_array(content), "m", "cpu", None)


def test_a_changed_byte_never_crashes(sentences, tmp_path):
    fewlabel.train(sentences, template=TEMPLATE + "B:%x[0,0]\n", l1=2).save(tmp_path / "m")
    whole, rng, refused = without_checksum((tmp_path / "m").read_bytes()), random.Random(0), 0
    for _ in range(1500):
        data = as_array(whole)
        data[rng.randrange(len(data))] = rng.choice(b"\0\xff\x7f19")
        try:
            assert len(fewlabel.Model(*read_parameters(data, "m")).tag([WORDS])[0]) == len(WORDS)
        except InputError:
            refused += 1
    assert refused > 100


def test_a_failed_write_leaves_the_old_file(write, tmp_path):
    path = write("m", "old")
    with pytest.raises(OSError, match="disk full"), write_atomically(path) as file:
        file.write(b"new")
        raise OSError("disk full")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
