"""The annotation page's waits, and the service under load. The second needs `wrk` on the path."""

import contextlib
import json
import re
import subprocess
import time
import timeit

import httpx
import numpy as np
import psutil
from documents import raw_texts
from harness import OURS, heading, row

import fewlabel

_PACE_SECONDS = 0.1
_LOAD = """bodies, k = {}, 0
for line in io.lines(%s) do bodies[#bodies + 1] = line end
request = function() k = k %% #bodies + 1; return wrk.format("POST", nil, nil, bodies[k]) end"""


@contextlib.contextmanager
def server(*arguments):
    """A client of it, and its process."""
    command = [OURS / "fewlabel", *arguments, "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as child:
        try:
            root, _, token = child.stdout.readline().split()[-1].partition("#token=")
            headers = {"Authorization": f"Bearer {token or 'none'}"}
            with httpx.Client(
                base_url=root, headers=headers, timeout=120, trust_env=False
            ) as client:
                yield client, psutil.Process(child.pid)
        finally:
            child.kill()


def timed_post(client, path, **body):
    started = time.perf_counter()
    response = client.post(path, json=body)
    assert response.is_success, response.text
    return response.json(), time.perf_counter() - started


def answer_to(view, truth):
    """The body that a person would send who agreed with `truth`."""
    part = view["parts"][0]
    start, end = asked = part["tokens"][part["first"]][0], part["tokens"][part["end"] - 1][1]
    body = {
        "who": "a",
        "key": str(view["revision"]),
        "seen": view["revision"],
        "kind": view["kind"],
        "document": part["document"],
        "asked": asked,
    }
    spans = [span[:3] for span in truth[part["document"]] if span.start < end and start < span.end]
    if view["kind"] == "word":
        return body | {"word": view["word"], "label": spans[0][2] if spans else "O"}
    stretch = min([start, *(span[0] for span in spans)]), max([end, *(span[1] for span in spans)])
    return body | {"stretches": [stretch], "spans": spans}


def texts_of_size(data, tokens):
    """Distinct texts of `vi-legal-text`, with about so many tokens in all."""
    for text in dict.fromkeys(filter(str.strip, raw_texts(data))):
        yield text
        if (tokens := tokens - len(re.findall(r"\w+|\S", text))) <= 0:
            return


def write_texts(path, texts):
    path.write_text(
        "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
    )
    return path


def page(data, _patience):
    """The answers are those of a model that learned all of `vi-legal-ner`."""
    heading(
        "The annotation page",
        "Tokens",
        "Answers",
        "Start",
        "Next question",
        "Saving",
        "An answer is learned",
        "Memory",
    )
    model = fewlabel.train(data.folder / "vi-legal-ner" / "train.jsonl.gz")
    for tokens, answers in ((10_000, 200), (1_000_000, 2000)):
        texts = list(texts_of_size(data, tokens))
        truth = model.extract_all(texts)
        pool = write_texts(data.scratch / "pool.jsonl", texts)
        started = time.perf_counter()
        with server(
            "annotate", data.scratch / f"project-{tokens}", pool, "--labels", ",".join(model.types)
        ) as (client, process):
            ready, waits, delays = time.perf_counter() - started, [], []

            def answer_one(client=client, truth=truth):
                view, asking = timed_post(client, "/api/ask", who="a")
                return asking, timed_post(client, "/api/answer", **answer_to(view, truth))[1]

            for _ in range(answers - 150):
                answer_one()
            for _ in range(150):  # Ten a second, so that it is always training.
                time.sleep(_PACE_SECONDS)
                waits.append(answer_one())
            for _ in range(10):  # The worst case: the second answer just misses a retraining.
                answer_one(), answer_one()
                started = time.perf_counter()
                while (progress := timed_post(client, "/api/progress")[0])["learning"]:
                    time.sleep(0.02)
                delays.append(time.perf_counter() - started)
            percentiles = (f"{1000 * each:.0f} ms" for each in np.quantile(waits, 0.95, axis=0))
            row(
                f"{progress['tokens']:,}",
                f"{progress['answers']:,}",
                f"{ready:.1f} s",
                *percentiles,
                f"{max(delays):.2f} s",
                f"{process.memory_info().rss / 1e6:,.0f} MB",
            )


def _load(client, script, connections, seconds):
    command = [
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{seconds}s",
        "--latency",
        "-s",
        script,
        f"{client.base_url}extract",
    ]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    failed = sum(
        int(each)
        for line in re.findall(r"(?:Socket errors|Non-2xx or 3xx).*", report)
        for each in re.findall(r"\b\d+\b", line)
    )
    requests, rate, slow = (
        re.search(each, report)[1]
        for each in (r"(\d+) requests in", r"Requests/sec: *(\S+)", r"99% +(\S+)")
    )
    return f"{int(requests):,}", f"{float(rate):,.0f}", slow, failed


def service(data, _patience):
    model = fewlabel.train(data.folder / "vi-legal-ner" / "train.jsonl.gz")
    path = data.scratch / "model"
    model.save(path)
    sentences = [
        each.text for each in fewlabel.read(data.folder / "vi-legal-ner" / "test.jsonl.gz")
    ]
    script = data.scratch / "load.lua"
    script.write_text(_LOAD % json.dumps(str(write_texts(data.scratch / "bodies", sentences))))
    with server("serve", path) as (client, process):
        heading(
            "One sentence a request",
            "Connections",
            "Requests",
            "A second",
            "99th percentile",
            "Errors",
            "Memory before",
            "After",
        )
        for connections, seconds in ((1, 5), (32, 5), (32, 40)):
            before, found = process.memory_info().rss, _load(client, script, connections, seconds)
            row(
                connections,
                *found,
                *(f"{size / 1e6:.0f} MB" for size in (before, process.memory_info().rss)),
            )
        heading("Batches", "Sentences", "`extract_all`", "Over HTTP", "Ratio")
        for size in (10, 1000, 10_000):
            texts = (sentences * 20)[:size]
            body = json.dumps({"texts": texts}, ensure_ascii=False).encode()
            calls = (
                (lambda texts=texts: model.extract_all(texts)),
                (lambda body=body: client.post("/extract", content=body).raise_for_status()),
            )
            here, there = (np.median(timeit.repeat(call, number=1, repeat=9)) for call in calls)
            row(
                f"{size:,}",
                f"{1000 * here:.1f} ms",
                f"{1000 * there:.1f} ms",
                f"{there / here:.2f}",
            )
