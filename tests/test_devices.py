"""Selecting a device, and training and tagging on the GPU through the public interface."""

import gzip
import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from device_fixtures import cuda_fixture, needs_extra
from samples import TEMPLATE, as_columns, make_sentences, words_of

import fewlabel
from fewlabel.runtime.errors import InputError, TooBigError

cuda = cuda_fixture()

FEW = make_sentences(4, seed=3)
PARTLY = [[(word, "?" if t == 1 else tag) for t, (word, tag) in enumerate(rows)] for rows in FEW]


def on_gpu(test):
    return pytest.mark.gpu(needs_extra(test))


def python(*arguments, **environment):
    settings = {name: value for name, value in (os.environ | environment).items() if value}
    command = [sys.executable, *map(os.fspath, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=settings)


def refusal(done):
    assert done.returncode
    assert "Traceback" not in done.stderr
    return " ".join(done.stderr.split())


def test_an_unknown_device_is_refused():
    with pytest.raises(InputError, match="'tpu'; use one of cpu, cuda"):
        fewlabel.train(FEW, device="tpu")


def test_cuda_without_the_extra_says_how_to_install_it(train_file, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from fewlabel.cli.main import main; main()"
    done = python("-c", code, "train", train_file, "-o", tmp_path / "model", "--device", "cuda")
    assert 'pip install ".[gpu]"' in refusal(done)
    assert not (tmp_path / "model").exists()


@on_gpu
def test_cuda_without_a_card_says_so(train_file, tmp_path):
    arguments = "train", train_file, "-o", tmp_path / "model", "--device", "cuda"
    done = python("-m", "fewlabel", *arguments, TRITON_INTERPRET="", CUDA_VISIBLE_DEVICES="-1")
    assert "no NVIDIA GPU was found" in refusal(done) or "built without CUDA" in refusal(done)
    assert not (tmp_path / "model").exists()


@on_gpu
def test_the_cpu_imports_no_pytorch(train_file):
    code = (
        "import sys, fewlabel; fewlabel.train(sys.argv[1], max_passes=2).tag([['An']]);"
        "print(sorted({'torch', 'triton'} & set(sys.modules)))"
    )
    assert python("-c", code, train_file).stdout == "[]\n"


@on_gpu
def test_a_job_too_big_is_refused_before_anything_is_allocated(cuda, monkeypatch):
    card = importlib.import_module("fewlabel.lattice.gpu.card")
    monkeypatch.setattr(card, "free_bytes", lambda: 5_000_000)
    for name in ("empty", "upload"):
        monkeypatch.setattr(card, name, lambda *_, **__: pytest.fail("it allocated"))
    rows = [[(f"word{k}", f"label{k}")] for k in range(500)]
    with pytest.raises(TooBigError, match=r"too big for the GPU: it needs \d+ MB there and 5 MB"):
        fewlabel.train(rows, template=TEMPLATE, device="cuda")


@on_gpu
@pytest.mark.parametrize("allowed", [0, 1, 3, 6, 12, 24])
def test_running_out_of_memory_is_the_same_error(cuda, monkeypatch, allowed):
    card = importlib.import_module("fewlabel.lattice.gpu.card")
    empty, left = card.empty, iter(range(allowed))

    def scarce(*shape, **options):
        if next(left, None) is None:
            raise importlib.import_module("torch").OutOfMemoryError("CUDA out of memory.")
        return empty(*shape, **options)

    monkeypatch.setattr(card, "empty", scarce)
    with pytest.raises(TooBigError, match=r"too big for the GPU.*--device cpu"):
        fewlabel.train(FEW, template=TEMPLATE, device="cuda")


@on_gpu
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (FEW, {"template": TEMPLATE, "max_passes": 100}),
        (FEW, {"template": TEMPLATE, "l1": 0.1, "weights": "observed", "max_passes": 6}),
        (PARTLY, {"preset": "default", "max_passes": 4}),
        (FEW[:2], {"template": TEMPLATE + "B1:%x[0,0]\n", "max_passes": 3}),
        (FEW, {"template": "U0:%x[0,0]\n", "dev": FEW[:2], "max_passes": 3}),
        (FEW, {"template": TEMPLATE, "max_passes": 0}),
    ],
    ids=["converged", "l1", "partial", "edges", "dev", "untrained"],
)
def test_both_devices_train_the_same_model(cuda, data, options):
    gpu = fewlabel.train(data, device="cuda", **options)
    cpu = fewlabel.train(data, optimiser="lbfgs", **options)
    assert gpu.report["objective"] == pytest.approx(cpu.report["objective"], rel=1e-5)
    for key in ("passes", "stopped"):
        assert gpu.report[key] == cpu.report[key]
    assert isinstance(gpu.parameters.weights, np.ndarray)
    np.testing.assert_allclose(gpu.parameters.weights, cpu.parameters.weights, atol=1e-4)


@on_gpu
def test_the_same_options_give_the_same_model_and_it_opens_on_the_cpu(cuda, tmp_path):
    start = fewlabel.train(FEW, template=TEMPLATE, max_passes=2)
    one, other = (fewlabel.train(FEW, init=start, device="cuda", max_passes=3) for _ in range(2))
    assert one.report["objective"] < start.report["objective"]
    assert one.parameters.weights.tobytes() == other.parameters.weights.tobytes()
    one.save(tmp_path / "model")
    assert fewlabel.load(tmp_path / "model").tag(words_of(FEW)) == one.tag(words_of(FEW))


@on_gpu
def test_a_cpu_model_predicts_the_same_on_the_gpu(cuda, model, tmp_path):
    model.save(tmp_path / "model")
    gpu, words = fewlabel.load(tmp_path / "model", "cuda"), [*words_of(FEW[:2]), [], ["unseen"]]
    fixed = [["O" if t == 1 else None for t in range(len(row))] for row in words]
    assert gpu.tag(words, fixed) == model.tag(words, fixed)
    marginals = (np.concatenate(each.marginals(words, fixed)) for each in (gpu, model))
    np.testing.assert_allclose(*marginals, atol=1e-5)
    for ask in (lambda each: each.spans(words), lambda each: each.nbest(words, 3)):
        actual, expected = ([item for row in ask(each) for item in row] for each in (gpu, model))
        assert expected
        assert [item[:-1] for item in actual] == [item[:-1] for item in expected]
        assert [item[-1] for item in actual] == pytest.approx([e[-1] for e in expected], abs=1e-4)


@on_gpu
def test_the_benchmark_runs_and_finds_agreement(cuda, tmp_path):
    (folder := tmp_path / "conll2000").mkdir()
    rows = [[(word, word[0], label) for word, label in rows[:3]] for rows in FEW[:2]]
    (folder / "train.txt.gz").write_bytes(gzip.compress(as_columns(rows, " ").encode()))
    (folder / "template").write_text(TEMPLATE)
    script = Path(__file__).parents[1] / "benchmarks" / "gpu.py"
    done = python(script, tmp_path, "--copies=2", "--max-passes=2", "--repeats=1", "--cold")
    agreements = [line for line in done.stdout.splitlines() if "objectives differ" in line]
    assert len(agreements) == 3, done.stderr
    assert all(line.endswith("| yes |") for line in agreements)
    assert ("not timed" in done.stdout) == ("interpreter" in done.stdout)
