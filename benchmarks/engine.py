"""Training and tagging, beside CRFsuite and CRF++."""

import random
import re
import zlib

from harness import HERE, OURS, PEERS, heading, ours, ratio, row, run

CRFSUITE = (PEERS / "python", HERE / "peers" / "crfsuite_train.py")


def train(data, corpus, *options, file=None, **repeats):
    file, template = file or data.file(corpus), data.template(corpus)
    model = data.scratch / "model"
    return ours("train", file, "--template", template, "-o", model, "--json", *options, **repeats)


def reaches(objective):
    return lambda line: (found := re.search(r"obj=(\S+)", line)) and float(found[1]) <= objective


def race(data, corpus, c, objective, limit):
    """Each peer's time to the objective. One that falls behind the best so far is stopped."""
    files, goal, runs = (data.template(corpus), data.file(corpus)), reaches(objective), []
    for command in (
        (*CRFSUITE, *files, "lbfgs", 0, 0.5 / c),
        (*CRFSUITE, *files, "l2sgd", 0, 0.5 / c),
        (PEERS / "crf_learn", "-c", c, "-e", "1e-9", *files, data.scratch / "peer"),
    ):
        runs.append(run(*command, limit=limit, goal=goal))
        if runs[-1].finished:
            limit = runs[-1].seconds
        elif runs[-1].seconds < limit:  # It gave up by itself, and so never gets there.
            runs[-1].seconds = limit
    return runs


def training(data, patience):
    peers = ("CRFsuite L-BFGS", "CRFsuite SGD", "CRF++")
    heading("Training", "Corpus", "C", "Objective", "Test F1", "fewlabel", "Memory", *peers, "Lead")
    others = ("zh-resume-ner", "lener-br", "en-ewt-pos")
    for corpus, c in [("conll2000", 1), *((name, c) for name in others for c in (1, 10))]:
        mine = train(data, corpus, "-c", c)
        scores = ours(
            "eval", data.scratch / "model", data.file(corpus, "test"), "--json", repeats=1
        )
        objective = mine.report["objective"]
        # The peers need only come within 0.08% of our result, which is about 0.1% of the optimum.
        limit = None if corpus == "conll2000" else patience * mine.seconds
        runs = race(data, corpus, c, objective * 1.0008, limit or 3600)
        best = min(runs, key=lambda each: (not each.finished, each.seconds))
        facts = f"{objective:,.1f}", f"{100 * scores.report['f1']:.2f}"
        row(corpus, c, *facts, mine, f"{mine.megabytes:.0f} MB", *runs, ratio(best, mine))


def variants(data, patience):
    heading("L1, on CoNLL-2000", "Objective", "fewlabel", "CRFsuite", "Lead")
    mine = train(data, "conll2000", "-c", "inf", "--l1", 1)
    objective = mine.report["objective"]
    files = (data.template("conll2000"), data.file("conll2000"))
    goal = reaches(objective * 1.0008)
    peer = run(*CRFSUITE, *files, "lbfgs", 1, 0, limit=patience * mine.seconds, goal=goal)
    row(f"{objective:,.1f}", mine, peer, ratio(peer, mine))

    heading("Partial labels, on CoNLL-2000", "Optimiser", "A pass, all labels", "Half as ?", "Cost")
    rng, partial = random.Random(0), data.scratch / "partial"
    hide = lambda label: "?" if rng.random() < 0.5 else label[0]  # noqa: E731
    partial.write_text(re.sub(r"(?m)\S+$", hide, data.file("conll2000").read_text()))
    for optimiser in ("auto", "lbfgs"):
        options = ("--optimiser", optimiser, "--max-passes", 10)
        reports = [train(data, "conll2000", *options, file=each).report for each in (None, partial)]
        full, half = (1000 * report["seconds"] / report["passes"] for report in reports)
        row(optimiser, f"{full:.0f} ms", f"{half:.0f} ms", f"{half / full:.2f}x")


def tagging(data, _patience):
    heading(
        "Tagging, with the CoNLL-2000 model", "Tokens", "fewlabel", "Memory", "crf_test", "Lead"
    )
    theirs = data.scratch / "crfpp.model"
    ours(data.template("conll2000"), data.file("conll2000"), theirs, program="crf_learn", repeats=1)
    train(data, "conll2000", repeats=1)
    for tokens in (1_000_000, 10_000_000):
        file = data.repeated("conll2000", tokens)
        mine = ours("tag", data.scratch / "model", file, discard=True)
        peer = run(PEERS / "crf_test", "-m", theirs, file, discard=True)
        row(f"{tokens:,}", mine, f"{mine.megabytes:.0f} MB", peer, ratio(peer, mine))


def scaling(data, _patience):
    heading("Growth", "Job", "Tokens", "Labels", "Weights", "Passes", "Time", "Memory")
    text = data.file("conll2000").read_text()
    bigger = data.scratch / "x10"
    finer = data.scratch / "300"
    # Each copy has words of its own, so that the vocabulary grows with the corpus.
    bigger.write_text("".join(re.sub(r"(?m)^(?=\S)", f"{k}~", text) for k in range(10)))
    split = lambda m: f"{m[1]} {m[2]} T{zlib.crc32((m[1][-2:] + m[3]).encode()) % 300}"  # noqa: E731
    finer.write_text(re.sub(r"(\S+) (\S+) (\S+)", split, text))
    for job, file, options in (
        ("CoNLL-2000", None, ()),
        ("Ten times that", bigger, ()),
        ("300 labels", finer, ()),
        ("300 labels, observed weights", finer, ("--weights", "observed")),
    ):
        mine = train(data, "conll2000", *options, file=file, repeats=1)
        facts = (f"{mine.report[key]:,}" for key in ("tokens", "labels", "weights", "passes"))
        row(job, *facts, mine, f"{mine.megabytes:,.0f} MB")


def startup(data, _patience):
    heading("Start-up", "Command", "Time")
    sentence = data.scratch / "sentence"
    sentence.write_text(data.file("conll2000").read_text().split("\n\n")[0])
    train(data, "conll2000", repeats=1)
    row("`--help`", ours("--help"))
    row("`tag`, one sentence", ours("tag", data.scratch / "model", sentence))
    cold = ("env", f"NUMBA_CACHE_DIR={data.scratch / 'empty-cache'}", OURS / "fewlabel", "demo")
    row("`demo`, with nothing compiled", run(*cold))


def accuracy(data, _patience):
    heading("No options", "Corpus", "Preset", "Test F1", "Training")
    model = data.scratch / "model"
    for corpus in (
        "vi-legal-ner",
        "cora",
        "lener-br",
        "zh-resume-ner",
        "zh-complex-np",
        "en-ewt-pos",
    ):
        mine = ours("train", data.file(corpus), "-o", model, "--json", repeats=1)
        scores = ours("eval", model, data.file(corpus, "test"), "--json", repeats=1).report
        row(corpus, mine.report["preset"], f"{100 * scores['f1']:.2f}", mine)
