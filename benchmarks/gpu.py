"""Check and time the GPU against the CPU of the same machine.

    python benchmarks/gpu.py DATA

DATA holds conll2000/train.txt.gz and conll2000/template; the larger corpora are made from them.
It prints a Markdown table, and exits with 1 if a target is missed. In Triton's interpreter it
judges agreement alone and prints no time.
"""

import argparse
import collections
import gzip
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fewlabel
from fewlabel.crf.devices import CPU, Device, open_device
from fewlabel.crf.likelihood import Dataset, loss_and_gradient
from fewlabel.crf.solve import objective_at
from fewlabel.formats.tokens.columns import Reading, read_corpus
from fewlabel.lattice.layout import make_masks
from fewlabel.optimize.control import Penalty
from fewlabel.runtime.threads import thread_count

Sentences = list[list[list[str]]]

GOAL = 7713  # Within 0.1% of CoNLL-2000's optimum at C = 1.
MANY_LABELS = 300
COMMON_WORD = 20  # A word seen less often is respelled in each copy of the corpus.
RULES = "NP: the, a, an, <Capital>\nVP: is, was, has, said\nPP: of, in, for\nnot: <punct>\n"


class Row(NamedTuple):
    work: str
    found: str
    target: str = ""
    met: bool | None = None
    timed: bool = True


def read_sentences(path: Path) -> Sentences:
    blocks = gzip.decompress(path.read_bytes()).decode().strip().split("\n\n")
    return [[line.split() for line in block.splitlines()] for block in blocks]


def write_sentences(path: Path, sentences: Sentences) -> Path:
    lines = (" ".join(row) for rows in sentences for row in (*rows, []))
    path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return path


def grown(sentences: Sentences, copies: int) -> Sentences:
    """Copies whose rare words are new, so that the vocabulary grows with the corpus."""
    seen = collections.Counter(row[0] for rows in sentences for row in rows)
    return [
        [[word if seen[word] >= COMMON_WORD else f"{word}~{copy}", *rest] for word, *rest in rows]
        for copy in range(copies)
        for rows in sentences
    ]


def with_many_labels(sentences: Sentences) -> Sentences:
    """Each label joins a part of speech and a chunk tag; the rarest pairs share one."""
    seen = collections.Counter((tag, chunk) for rows in sentences for _, tag, chunk in rows)
    names = {pair: f"c{k}" for k, (pair, _) in enumerate(seen.most_common(MANY_LABELS - 1))}
    return [
        [[word, tag, names.get((tag, chunk), "rare")] for word, tag, chunk in rows]
        for rows in sentences
    ]


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder, self.cuda = options, folder, open_device("cuda")
        self.template = options.data / "conll2000" / "template"
        self.sentences = read_sentences(options.data / "conll2000" / "train.txt.gz")
        self.plain = write_sentences(folder / "plain.txt", self.sentences)

    def median_seconds(self, job: Callable[[], object]) -> float:
        """Of a job that ends by waiting for the card. Its first run loads kernels."""
        seconds = []
        for _ in range(1 + 4 * self.options.repeats):
            started = time.perf_counter()
            job()
            seconds.append(time.perf_counter() - started)
        return statistics.median(seconds[1:])

    def train_to_goal(self, device: str) -> tuple[fewlabel.Model, float]:
        seconds = []
        for _ in range(self.options.repeats):
            model = fewlabel.train(
                self.plain,
                template=self.template,
                device=device,
                tolerance=1e-5,
                max_passes=self.options.max_passes,
                watch=lambda progress: progress.objective <= GOAL,
            )
            seconds.append(model.report["seconds"])
        return model, statistics.median(seconds)

    def dataset(self, model: fewlabel.Model, path: Path) -> Dataset:
        corpus, known = read_corpus(path, Reading()), model.parameters
        numbers = np.int32([known.label_numbers[label] for label in corpus.labels.values])
        gold = make_masks(numbers[corpus.labels.ids], len(known.labels))
        return Dataset(known.batch(corpus.tokens), gold, known.layout)

    def pass_seconds(self, device: Device, data: Dataset, weights: np.ndarray) -> float:
        lattice = device.lattice(data.batch, data.layout, thread_count(None), learns=True)
        placed, gradient = device.place(weights), device.place(np.zeros_like(weights))

        def one_pass() -> None:
            loss_and_gradient(lattice, data.gold, placed, gradient)
            device.fetch(gradient[:1])

        return self.median_seconds(one_pass)

    def agreement(self, work: str, model: fewlabel.Model, path: Path) -> Row:
        job = self.dataset(model, path), Penalty(0, 1), model.parameters.weights, thread_count(None)
        error = abs(objective_at(*job, self.cuda) / objective_at(*job, CPU) - 1)
        return Row(f"{work}: objectives differ by", f"{error:.1e}", "1e-4", error <= 1e-4, False)

    def conll(self) -> Iterator[Row]:
        (model, gpu), (_, cpu) = map(self.train_to_goal, ("cuda", "cpu"))
        objective, passes = model.report["objective"], model.report["passes"]
        found = f"{gpu:.3f} s for {objective:.1f} in {passes} passes (CPU {cpu:.3f} s)"
        yield Row(f"CoNLL-2000 to {GOAL}", found, "0.15 s", gpu <= 0.15 and objective <= GOAL)
        job = self.dataset(model, self.plain), model.parameters.weights
        gpu, cpu = (1e3 * self.pass_seconds(device, *job) for device in (self.cuda, CPU))
        yield Row("CoNLL-2000: a pass", f"{gpu:.2f} ms (CPU {cpu:.2f} ms)", "0.5 ms", gpu <= 0.5)
        yield self.agreement("CoNLL-2000", model, self.plain)
        yield from self.decoding(model)

    def decoding(self, model: fewlabel.Model) -> Iterator[Row]:
        path = write_sentences(self.folder / "decode.txt", self.sentences * self.options.copies[-1])
        batch = self.dataset(model, path).batch
        lattice: Any = self.cuda.lattice(batch, model.parameters.layout)
        weights = self.cuda.place(model.parameters.weights)
        jobs = {
            "Viterbi": (lambda: lattice.best_path_on_card(None)[1][0].item(), 200),
            "Marginals": (lambda: lattice.marginals_on_card(None)[0][0, 0].item(), 200),
            "Viterbi, copied to the host": (lambda: lattice.best_paths(None, 1), None),
            "Marginals, copied to the host": (lambda: lattice.marginals(None), None),
        }
        for work, (job, target) in jobs.items():
            seconds = self.median_seconds(lambda job=job: (lattice.load(weights), job()))
            rate = batch.bounds[-1] / seconds / 1e6
            judged = (f"{target}M", bool(rate >= target)) if target else ()
            yield Row(work, f"{rate:,.0f}M tokens a second", *judged)

    def train_in_a_process(self, data: list, device: str, max_passes: int) -> dict[str, Any]:
        command = [sys.executable, "-m", "fewlabel", "train", *data, "--json", "--device", device]
        command += ["--template", self.template, "--max-passes", str(max_passes)]
        started = time.perf_counter()
        done = subprocess.run(
            [*command, "-o", self.folder / device], capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stderr)
        return json.loads(done.stdout) | {"whole": time.perf_counter() - started}

    def race(
        self, name: str, sentences: Sentences, judged: bool, ge: bool = False
    ) -> Iterator[Row]:
        """Each device trains to the default tolerance with its own best optimiser."""
        path, reports = write_sentences(self.folder / "race.txt", sentences), []
        data, rules = [path], self.folder / "rules"
        if ge:
            rules.write_text(RULES)
            data = ["--unlabelled", path, "--rules", rules, "--method", "ge"]
        for device in ("cuda", "cpu"):
            if not self.options.cold:
                self.train_in_a_process(data, device, max_passes=2)
            reports.append(self.train_in_a_process(data, device, self.options.max_passes))
        gpu, cpu = reports
        work = f"{name} ({sum(map(len, sentences)):,} tokens, {gpu['labels']} labels)"
        # A device that stopped early has not done the same work.
        level = math.isclose(gpu["objective"], cpu["objective"], rel_tol=2e-3)
        reached = f"{gpu['objective']:.1f} (CPU {cpu['objective']:.1f})"
        yield Row(f"{work}: objective reached", reached, timed=False)
        for part, key, target in (("optimisation", "seconds", 8), ("whole process", "whole", 2)):
            ratio = cpu[key] / gpu[key]
            found = f"{ratio:.1f}x: {gpu[key]:.2f} s (CPU {cpu[key]:.2f} s)"
            verdict = (f"{target}x", level and ratio >= target) if judged else ()
            yield Row(f"{work}: {part}", found, *verdict)
        if judged and not ge:
            yield self.agreement(work, fewlabel.load(self.folder / "cuda"), path)

    def rows(self) -> Iterator[Row]:
        yield from self.conll()
        for copies in self.options.copies:
            largest = copies == self.options.copies[-1]
            yield from self.race("Growing vocabulary", grown(self.sentences, copies), largest)
        yield from self.race("Many labels", with_many_labels(self.sentences), judged=True)
        yield from self.race(
            "GE", grown(self.sentences, min(5, self.options.copies[-1])), True, ge=True
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--copies",
        type=int,
        nargs="+",
        default=[1, 2, 5, 10, 19],
        help="sizes of the growing corpus; the last is judged, and the rest show where a GPU pays",
    )
    parser.add_argument("--max-passes", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--cold", action="store_true", help="do not fill the kernel caches first")
    return parser.parse_args()


def main() -> int:
    options, missed = parse_options(), False
    with tempfile.TemporaryDirectory() as folder:
        try:
            bench = Bench(options, Path(folder))
        except (fewlabel.InputError, OSError) as error:
            sys.exit(str(error))
        import torch

        from fewlabel.lattice.gpu.card import INTERPRETED

        card = "Triton's interpreter" if INTERPRETED else torch.cuda.get_device_name()
        print(f"{card}, against {thread_count(None)} CPU threads\n")
        print("| Work | Found | Target | Met |\n|---|---|---|---|")
        for row in bench.rows():
            if INTERPRETED and row.timed:
                row = row._replace(found="not timed", met=None)
            verdict = {True: "yes", False: "NO", None: ""}[row.met]
            print(f"| {row.work} | {row.found} | {row.target} | {verdict} |", flush=True)
            missed |= verdict == "NO"
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
