"""These run a real scheduler and real worker processes, on loopback."""

import gzip
import os
import signal
import socket

import distributed
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import TEMPLATE, as_columns, as_documents, as_lines, make_sentences, words_of

import fewlabel
from fewlabel.cli.extract import extract
from fewlabel.cli.tag import tag
from fewlabel.distributed import extraction as archive
from fewlabel.distributed.connection import connect
from fewlabel.distributed.slicing import cut_file
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import read_bytes

SENTENCES = make_sentences(900, seed=3)
RULES = "PER: ông [<Capital>+]\nLOC 70%: Huế, Giang\nPER then O 60%: đã\nCAR: [xe]\n"


@pytest.fixture(scope="module")
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
    }
    with distributed.LocalCluster(**options) as own:
        yield own


@pytest.fixture
def address(cluster):
    cluster.wait_for_workers(2)
    return cluster.scheduler_address


def kill_a_worker(cluster):
    os.kill(next(iter(cluster.workers.values())).pid, signal.SIGKILL)


@pytest.fixture
def files(write, tmp_path):
    (tmp_path / "raw").mkdir()
    records = as_documents(SENTENCES[300:])
    write("raw/a.jsonl", as_lines({"text": each["text"]} for each in records[:90]))
    for k, each in enumerate(records[90:]):
        write(f"raw/{k:02}.txt", each["text"] + f"Xe Nhà{k % 2} và nhà{k % 3} xe")
    write("raw/bad.docx", "no zip")
    rare = [[("Luật", "B-LAW")]]
    return {
        "data": write("a.tsv", as_columns(SENTENCES[:300] + rare)),
        "unlabelled": tmp_path / "raw",
    }


@pytest.mark.parametrize(
    "options",
    [
        {"method": "supervised", "min_count": 2},
        {"method": "supervised", "template": TEMPLATE + "B1:%x[0,0]\n", "min_count": 3, "l1": 0.1},
        {"method": "ge", "rules": RULES},
        {"method": "ge", "rules": RULES, "data": None, "min_count": 2},
        {
            "method": "ge",
            "rules": "An B-PER:0.9 O:0.1\nHuế B-LOC:0.8,1\nLuật B-LAW:1\n",
            "data": None,
        },
        {"method": "entropy"},
        {"method": "self", "pseudo_labels": "soft"},
    ],
)
def test_the_objective_is_one_machines(address, files, options):
    options = files | options
    start = fewlabel.train(**options, max_passes=6)
    here, there = (
        fewlabel.train(**options, init=start, max_passes=0, scheduler=each)
        for each in (None, address)
    )
    assert there.report["objective"] == pytest.approx(here.report["objective"], rel=1e-4)
    assert there.labels == here.labels and there.report["features"] == here.report["features"]
    assert there.report["tokens"] == here.report["tokens"]
    # The same few steps show that the gradient is the same too.
    here, there = (
        fewlabel.train(**options, init=start, max_passes=4, optimiser="lbfgs", scheduler=each)
        for each in (None, address)
    )
    assert there.report["objective"] == pytest.approx(here.report["objective"], rel=1e-3)


@pytest.mark.parametrize("rules", [RULES, None])
def test_auto_is_as_good(address, files, rules, caplog):
    test = make_sentences(1000, seed=4)
    here, there = (fewlabel.train(**files, rules=rules, scheduler=each) for each in (None, address))
    assert fewlabel.evaluate(there, test).f1 == pytest.approx(
        fewlabel.evaluate(here, test).f1, abs=0.02
    )
    assert caplog.text.count("bad.docx") == 2


def test_killing_a_worker_changes_no_weight(cluster, address, files, caplog):
    def watch(progress):
        if progress.passes > 3 and not killed:
            killed.append(kill_a_worker(cluster))

    killed = []
    options = files | {
        "data": None,
        "method": "ge",
        "rules": RULES,
        "scheduler": address,
        "max_passes": 10,
    }
    calm, upset = fewlabel.train(**options), fewlabel.train(**options, watch=watch)
    assert "has gone" in caplog.text and np.array_equal(
        calm.parameters.weights, upset.parameters.weights
    )


def test_errors_give_the_files_own_line(address, write):
    text = as_columns(SENTENCES)
    path = write("a.tsv", f"{text}one\n\n{text[:200]}")
    with pytest.raises(
        fewlabel.InputError, match=f"a.tsv:{text.count(chr(10)) + 1}: found 1 column"
    ):
        fewlabel.train(path, scheduler=address)
    with pytest.raises(fewlabel.InputError, match="give paths"):
        fewlabel.train(SENTENCES, scheduler=address)


@settings(max_examples=40)
@given(
    st.integers(1, 60),
    st.integers(1, 400),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
    st.booleans(),
)
def test_slices_make_up_the_file(tmp_path_factory, count, size, ending, zipped, columns):
    text = (
        (as_columns(SENTENCES[:count]) if columns else as_lines(as_documents(SENTENCES[:count], 1)))
        .replace("\n", ending)
        .encode()
    )
    path = (
        tmp_path_factory.getbasetemp() / f"slices.{'tsv' if columns else 'jsonl'}{'.gz' * zipped}"
    )
    path.write_bytes(gzip.compress(text) if zipped else text)
    before = b""
    for own in cut_file(path, Reading(), columns, size):
        assert own.line == before.count(b"\n") + 1 and (
            not before or before.endswith(ending.encode() * (1 + columns))
        )
        before += b"".join(read_bytes(own))
    assert before == text


@pytest.fixture
def small_parts(monkeypatch, model, tmp_path, files):
    monkeypatch.setattr(archive, "SLICE_BYTES", 1000)
    monkeypatch.chdir(tmp_path)
    model.save("m")
    os.remove("raw/bad.docx")


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_extraction_is_whole_and_ordered_after_a_kill(
    cluster, address, small_parts, monkeypatch, tmp_path, name
):
    results, result = [], archive._result

    def kill_midway(client, task):
        results.append(
            kill_a_worker(cluster) if len(results) == 5 and name == "out.jsonl" else None
        )
        return result(client, task)

    monkeypatch.setattr(archive, "_result", kill_midway)
    extract("m", ["raw"], f"one-{name}")
    extract("m", ["raw"], name, scheduler=address)
    assert (
        len(results) > 15
        and (tmp_path / name).read_bytes() == (tmp_path / f"one-{name}").read_bytes()
    )


def test_tagging_goes_on_from_where_it_stopped(address, small_parts, monkeypatch, tmp_path, write):
    words = as_columns([[[word] for word in own] for own in words_of(SENTENCES)])
    inputs = [str(write("a.txt", words.rstrip())), str(write("b.txt", words))]
    fetched = []
    result = archive._result

    def count_and_stop(client, task):
        fetched.append(task)
        if len(fetched) == 10:
            raise KeyboardInterrupt
        return result(client, task)

    monkeypatch.setattr(archive, "_result", count_and_stop)
    tag("m", inputs, "one.tsv", confidence=True)
    with pytest.raises(KeyboardInterrupt):
        tag("m", inputs, "out.tsv", confidence=True, scheduler=address)
    assert (
        not (tmp_path / "out.tsv").exists()
        and len(list((tmp_path / ".out.tsv.parts").iterdir())) == 9
    )
    tag("m", inputs, "out.tsv", confidence=True, scheduler=address)
    parts = sum(len(list(cut_file(each, Reading(), True, 1000))) for each in inputs)
    assert len(fetched) == parts + 1 and not (tmp_path / ".out.tsv.parts").exists()
    assert (tmp_path / "out.tsv").read_bytes() == (tmp_path / "one.tsv").read_bytes()


def test_local_workers_listen_on_loopback_and_want_a_key():
    def listening():
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return {
            each.laddr
            for own in processes
            if own.status() != "zombie"
            for each in own.net_connections()
            if each.status == "LISTEN"
        }

    before = listening()
    with connect("local:1") as client:
        assert {each.ip for each in listening() - before} == {"127.0.0.1"}
        assert client.scheduler.address.startswith("tls://")


def test_an_unreachable_scheduler(run, train_file):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        port = closed.getsockname()[1]
    assert (
        "cannot reach a Dask scheduler"
        in run(
            "train", train_file, "-o", "m", "--scheduler", f"127.0.0.1:{port}", ok=False, timeout=60
        ).stderr
    )
    assert (
        "local:N" in run("train", train_file, "-o", "m", "--scheduler", "local:0", ok=False).stderr
    )
