"""Learning curves with few labels, and generalized expectation beside Mallet."""

import gzip
import logging
import random
import re
import shutil
import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from documents import raw_texts
from harness import HERE, heading, ours, ratio, row, run

import fewlabel

SIZES = (0, 10, 25, 100, "all")
SEEDS = 5
CORPORA = ("vi-legal-ner", "cora", "lener-br")
METHODS = {
    "supervised": ("supervised", False),
    "entropy": ("entropy", False),
    "GE": ("ge", True),
    "auto, raw text": ("auto", False),
    "auto, rules": ("auto", True),
}
RAW_LIMIT = 30_000
ENCODER = "FacebookAI/xlm-roberta-base"


def _sentences(path):
    return [
        [tuple(line.split("\t")) for line in block.split("\n")]
        for block in path.read_text().strip().split("\n\n")
    ]


def _score(train, test, size, seed, options, more=()):
    """Some sentences keep their labels, and the rest are the raw text."""
    logging.disable(logging.WARNING)
    pool = _sentences(train)
    random.Random(seed).shuffle(pool)
    cut = len(pool) if size == "all" else size
    raw = [[word for word, _ in rows] for rows in pool[cut:] or pool]
    model = fewlabel.train(
        pool[:cut], unlabelled=[*more, *raw], seed=seed, raw_limit=RAW_LIMIT, **options
    )
    return 100 * fewlabel.evaluate(model, test).f1


def _rules(data, corpus):
    """The pack; or rules suggested from all the training labels, which flatters them."""
    if corpus == "vi-legal-ner":
        return {"rules": "vi-legal"}
    rules = "".join(each.rule + "\n" for each in fewlabel.suggest_rules(data.file(corpus)))
    return {"rules": rules, "preset": "fields" if corpus == "cora" else None}


def _seeds(size):
    return range(1 if size in (0, "all") else SEEDS)  # There, every seed has the same sentences.


def curves(data, _patience):
    results = {}
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for corpus in CORPORA:
            heading(f"Few labels, on {corpus}", "Method", *SIZES)
            files, rules = (data.file(corpus), data.file(corpus, "test")), _rules(data, corpus)
            more = [data.folder / "vi-legal-text" / "news.jsonl.gz"] * (corpus == "vi-legal-ner")
            for name, (method, ruled) in METHODS.items():
                options = {"method": method, "threads": 1, **(rules if ruled else {})}
                jobs = {
                    size: [
                        pool.submit(_score, *files, size, seed, options, more)
                        for seed in _seeds(size)
                    ]
                    for size in SIZES[not ruled :]
                }
                own = results[corpus, name] = {
                    size: [job.result() for job in each] for size, each in jobs.items()
                }
                row(
                    name,
                    *(f"{statistics.mean(own[size]):.1f}" if size in own else "" for size in SIZES),
                )
    _plot(results, HERE.parent / "docs" / "learning-curves.png")


def _plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure((11, 3.9), layout="constrained")
    for axes, corpus in zip(figure.subplots(1, len(CORPORA), sharey=True), CORPORA, strict=True):
        for name, marker in zip(METHODS, "osv^D", strict=True):
            own = results[corpus, name]
            places = [SIZES.index(size) for size in own]
            (line,) = axes.plot(
                places, [*map(statistics.mean, own.values())], marker=marker, label=name
            )
            ends = ([*map(end, own.values())] for end in (min, max))
            axes.fill_between(places, *ends, color=line.get_color(), alpha=0.12, linewidth=0)
        axes.set(title=corpus, xlabel="Labelled sentences", ylim=(0, 100))
        axes.set_xticks(range(len(SIZES)), map(str, SIZES))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Test F1 (mean, and range over seeds)")
    figure.axes[0].legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=100)


def encode_each_once(transformer):
    """Tagging caches nothing, and here the test set is tagged again and again."""
    encode, known = transformer.encode, {}

    def encode_once(self, sentences):
        new = [words for words in sentences if tuple(words) not in known]
        known.update(zip(map(tuple, new), encode(self, new), strict=True))
        return [known[tuple(words)] for words in sentences]

    transformer.encode = encode_once


def encoder(data, _patience):
    """It needs the extra `encoder`."""
    from fewlabel.features.encoder import Transformer

    encode_each_once(Transformer)
    sizes = (0, 25, 100, "all")
    heading(f"With {ENCODER}, on vi-legal-ner", "Options", *sizes)
    files = data.file("vi-legal-ner"), data.file("vi-legal-ner", "test")
    for name, options, own in (
        ("`--rules vi-legal --encoder`", {"rules": "vi-legal"}, sizes),
        ("Neither", {"encoder": None, "method": "supervised"}, (100,)),
        ("`--encoder`", {"method": "supervised"}, (100,)),
        ("`--encoder --distil`", {"distil": True, "method": "supervised"}, (100,)),
    ):
        means = {
            size: statistics.mean(
                _score(*files, size, seed, {"encoder": ENCODER, **options}) for seed in _seeds(size)
            )
            for size in own
        }
        row(name, *(f"{means[size]:.1f}" if size in means else "" for size in sizes))


def raw_text(data, _patience):
    heading("`--rules vi-legal` and raw text", "Tokens", "Time", "Memory", "Test F1")
    file = data.scratch / "raw.txt"
    model = data.scratch / "model"
    text = "\n\n".join(raw_texts(data))
    end = list(zip(range(1_000_000), re.finditer(r"\w+|\S", text), strict=False))[-1][1].end()
    file.write_text(text[:end])
    mine = ours("train", "--rules", "vi-legal", "--unlabelled", file, "-o", model, repeats=1)
    scores = ours("eval", model, data.file("vi-legal-ner", "test"), "--json", repeats=1).report
    row("1,000,000", mine, f"{mine.megabytes:,.0f} MB", f"{100 * scores['f1']:.1f}")


def mallet(data, _patience):
    """It needs `mallet` on the path, as from conda-forge."""
    heading("GE from constraints alone, on cora", "Program", "Token accuracy", "Time", "Lead")
    folder, model = data.folder / "cora" / "mallet", data.scratch / "model"
    train = data.scratch / "train.txt"
    test = data.scratch / "test.txt"
    constraints = folder / "constraints.txt"
    for path in (train, test):
        path.write_bytes(gzip.decompress((folder / f"{path.name}.gz").read_bytes()))
    mine = ours(
        "train", "--unlabelled", train, "--format", "mallet", "--rules", constraints, "-o", model
    )
    accuracy = ours("eval", model, test, "--format", "mallet", "--json", repeats=1).report[
        "accuracy"
    ]
    if not shutil.which("mallet"):
        row("fewlabel", f"{100 * accuracy:.1f}", mine, "Mallet is not installed")
        return
    tagger = ("mallet", "run", "cc.mallet.fst.semi_supervised.tui.SimpleTaggerWithConstraints")
    options = (
        "--train",
        "true",
        "--test",
        "lab",
        "--penalty",
        "kl",
        "--orders",
        "0,1",
        "--threads",
        2,
    )
    peer = run("sh", "-c", '"$@" 2>&1', "sh", *tagger, *options, train, test, constraints)
    row("fewlabel", f"{100 * accuracy:.1f}", mine, ratio(peer, mine))
    row(
        "Mallet", f"{100 * float(re.findall(r'accuracy=([0-9.]+)', peer.output)[-1]):.1f}", peer, ""
    )
