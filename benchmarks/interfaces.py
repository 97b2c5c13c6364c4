"""Every feature through every interface, on a tiny job, a usual one and ten times that."""

import contextlib
import itertools
import logging
import time

from harness import OURS, WORDS, duration, heading, row, run
from servers import answer_to, server, timed_post
from workloads import SIZES, Workload

import fewlabel
from fewlabel.compat import CRFPP, pycrfsuite

COMMANDS = (
    "fewlabel train gold.tsv -o out",
    "fewlabel train gold.jsonl -o out",
    "fewlabel train few.jsonl --unlabelled raw.jsonl -o out",
    "fewlabel train --rules spans.rules --unlabelled raw.jsonl -o out",
    "fewlabel tag spans.model gold.tsv",
    "fewlabel tag spans.model gold.tsv --marginals",
    "fewlabel extract spans.model raw.jsonl",
    "fewlabel extract spans.model raw.jsonl -o out.html",
    "fewlabel extract spans.model word -o out.xlsx",
    "fewlabel extract spans.model classes.xlsx -o out.csv",
    "fewlabel eval spans.model gold.tsv",
    "fewlabel eval spans.model gold.jsonl",
    "fewlabel convert gold.jsonl out.tsv",
    "fewlabel convert gold.tsv out.jsonl",
    "fewlabel inspect spans.model",
    "fewlabel inspect gold.tsv",
    "fewlabel rules check spans.rules raw.jsonl --model spans.model",
    "fewlabel rules suggest gold.jsonl",
    "fewlabel simulate gold.tsv few.jsonl --rounds 2 --step 0.01",
    "fewlabel classify train classes.jsonl -o out",
    "fewlabel classify train classes.jsonl --rules classes.rules -o out",
    "fewlabel classify train classes.jsonl --method tri -o out",
    "fewlabel classify predict classes.model raw.jsonl",
    "fewlabel classify predict classes.model classes.xlsx -o out.xlsx",
    "fewlabel classify eval classes.model classes.jsonl",
    "crf_learn template gold.tsv crfpp.model",
    "crf_test -m crfpp.model gold.tsv",
)


def _table(title, data, measure, cell=duration):
    """`measure` yields names and results, for one workload."""
    logging.disable(logging.WARNING)
    columns = []
    for size in SIZES:
        work = Workload(data, size)
        with contextlib.chdir(work.folder):
            columns.append(dict(measure(work)))
    heading(title, "Job", *SIZES)
    for name in columns[0]:
        row(name, *(cell(column[name]) for column in columns))


def _seconds(job):
    """Of a second run, if the first was short enough to have been mostly loading."""
    for _ in range(2):
        started = time.perf_counter()
        job()
        if (seconds := time.perf_counter() - started) > 3:
            break
    return seconds


def commands(data, _patience):
    def measure(work):
        (work.folder / "template").write_text(WORDS.read_text())
        for command in COMMANDS:
            program, *arguments = command.split()
            result = run(OURS / program, *arguments, discard=True)
            if result.seconds <= 3 or len(work.texts) == SIZES["Tiny"]:  # It may have compiled.
                result = run(OURS / program, *arguments, discard=True)
            cell = duration(result.seconds)
            if len(work.texts) == SIZES["Ten times"]:
                cell += f", {result.megabytes:,.0f} MB"
            yield f"`{command.removeprefix('fewlabel ').removesuffix(' -o out')}`", cell

    _table("Commands", data, measure, str)


def _through_crfpp(tagger, sentences):
    for words in sentences:
        tagger.clear()
        for word in words:
            tagger.add(word)
        tagger.parse()
        yield [tagger.y2(t) for t in range(len(words))]


def _through_pycrfsuite(X, y):
    trainer = pycrfsuite.Trainer(verbose=False)
    for items, labels in zip(X, y, strict=True):
        trainer.append(items, labels)
    trainer.train("model.crfsuite")


def calls(data, _patience):
    def measure(work):
        model, classifier = fewlabel.load("spans.model"), fewlabel.load("classes.model")
        X = [
            [{"w": w.lower(), "end": w[-3:], "title": w.istitle(), "before": b} for b, w in pairs]
            for pairs in (itertools.pairwise(["", *words]) for words in work.words)
        ]
        y = [[label for _, label in rows] for rows in work.sentences]
        run(OURS / "crf_learn", WORDS, "gold.tsv", "crfpp.model")
        crf, tagger = fewlabel.CRF(c1=0.1, c2=0.1), CRFPP.Tagger("-m crfpp.model")
        jobs = {
            "`train`": lambda: fewlabel.train(work.sentences),
            "`load`": lambda: fewlabel.load("spans.model"),
            "`tag`": lambda: model.tag(work.words),
            "`marginals`": lambda: model.marginals(work.words),
            "`nbest`, 5": lambda: model.nbest(work.words, 5),
            "`extract_all`": lambda: model.extract_all(work.texts),
            "`extract`, a text a call": lambda: list(map(model.extract, work.texts)),
            "`train_classifier`": lambda: fewlabel.train_classifier(work.texts, work.classes),
            "`classify`": lambda: classifier.classify(work.texts),
            "`classify`, a text a call": lambda: [classifier.classify([t]) for t in work.texts],
            "`CRF.fit`": lambda: crf.fit(X, y),
            "`CRF.predict`": lambda: crf.predict(X),
            "`CRF.predict_marginals`": lambda: crf.predict_marginals(X),
            "`metrics.flat_f1_score`": lambda: fewlabel.metrics.flat_f1_score(
                y, y, average="macro"
            ),
            "`pycrfsuite.Trainer`": lambda: _through_pycrfsuite(X, y),
            "`pycrfsuite.Tagger.tag`": lambda: list(map(crf.tagger_.tag, X)),
            "`CRFPP.Tagger`": lambda: list(_through_crfpp(tagger, work.words)),
        }
        return ((name, _seconds(job)) for name, job in jobs.items())

    _table("Python and the drop-ins", data, measure)


def _service(work):
    for model, path, key, items in (
        ("spans.model", "/extract", "texts", work.texts),
        ("spans.model", "/tag", "sequences", work.words),
        ("classes.model", "/classify", "texts", work.texts),
    ):
        bodies = [{key: items[at : at + 10_000]} for at in range(0, len(items), 10_000)]
        with server("serve", model) as (client, _):
            yield f"`{path}`", sum(timed_post(client, path, **body)[1] for body in bodies)


def _page(work):
    # A project keeps one of each text.
    truth = list({each.text: each.spans for each in fewlabel.read("gold.jsonl")}.values())
    started = time.perf_counter()
    types = ",".join({span.label for spans in truth for span in spans})
    with server("annotate", f"project-{started}", "raw.jsonl", "--labels", types) as (client, _):
        yield "Page: a new project", time.perf_counter() - started
        waits = []
        for _ in range(30):
            view, asking = timed_post(client, "/api/ask", who="a")
            waits.append(asking + timed_post(client, "/api/answer", **answer_to(view, truth))[1])
        yield "Page: the slowest of 30 questions", max(waits)
        for name, route, body in (
            ("progress", "progress", {}),
            ("searching the documents", "documents", {"query": "the"}),
            ("a rule's hits", "hits", {"text": "location: in [<Capital>+]"}),
            ("adding that rule", "add_rule", {"text": "location: in [<Capital>+]"}),
            ("adding a type", "add_type", {"text": "date"}),
            ("exporting the model", "export", {"text": "project.model"}),
            ("exporting the entities", "export", {"text": "entities.xlsx"}),
        ):
            started = time.perf_counter()
            client.post(f"/api/{route}", json=body).raise_for_status()
            yield f"Page: {name}", time.perf_counter() - started


def requests(data, _patience):
    _table("HTTP and the page", data, lambda work: [*_service(work), *_page(work)])
