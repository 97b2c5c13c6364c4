"""Timing whole processes, and printing the results as tables."""

import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
OURS = Path(sys.executable).parent
PEERS = HERE.parent / ".peers" / "bin"
WORDS = HERE / "words.template"
_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@dataclass
class Run:
    seconds: float
    command: tuple
    output: str
    finished: bool  # False if it was cut off, or ended short of its goal.

    @property
    def megabytes(self):
        """Peak memory, in a further run from a small parent: a child's peak starts at that."""
        return (
            int(
                subprocess.check_output(
                    [sys.executable, "-S", "-c", _PEAK, *map(str, self.command)]
                )
            )
            / 1024
        )

    @property
    def report(self):
        return json.loads(self.output)

    def __str__(self):
        return f"{self.seconds:.2f} s" if self.finished else f"over {self.seconds:.0f} s"


def run(*command, limit=None, goal=None, discard=False):
    """Time a process. It is stopped after `limit` seconds, or when `goal` holds of a line."""
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        child = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.DEVNULL if discard else subprocess.PIPE,
            stderr=errors,
            text=True,
        )
        timer = threading.Timer(limit or 86_400, os.kill, (child.pid, 9))
        timer.start()
        lines, reached = [], False
        for line in child.stdout or ():
            lines.append(line)
            if reached := bool(goal and goal(line)):
                os.kill(child.pid, 9)
                break
        _, status = os.waitpid(child.pid, 0)
        seconds = time.perf_counter() - started
        timer.cancel()
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode and not reached and not (limit and seconds >= limit):
            errors.seek(0)
            sys.exit(f"{command} failed:\n{errors.read().decode()}")
    finished = reached if goal else child.returncode == 0
    return Run(seconds, command, "".join(lines), finished)


def ours(*arguments, program="fewlabel", repeats=3, **options):
    """The median run. A run before them has the kernels compiled."""
    runs = [run(OURS / program, *arguments, **options) for _ in range(repeats + 1)][1:]
    middle = statistics.median_low(each.seconds for each in runs)
    return next(each for each in runs if each.seconds == middle)


def duration(seconds):
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}"


def ratio(peer, mine):
    return f"{'' if peer.finished else 'over '}{peer.seconds / mine.seconds:.1f}x"


def heading(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


class Corpora:
    """The data folder's files, unzipped, since the peers read no gzip."""

    def __init__(self, folder, scratch):
        self.folder, self.scratch = Path(folder).resolve(), Path(scratch)

    def file(self, corpus, part="train"):
        path = self.scratch / f"{corpus}.{part}"
        if not path.exists():
            found = (self.folder / corpus).glob(f"{part}.*")
            source = min(each for each in found if ".jsonl" not in each.name)
            data = source.read_bytes()
            path.write_bytes(gzip.decompress(data) if source.suffix == ".gz" else data)
        return path

    def template(self, corpus):
        own = self.folder / corpus / "template"
        return own if own.exists() else WORDS

    def repeated(self, corpus, tokens):
        """The training file, over and over, to about so many tokens."""
        text, path = self.file(corpus).read_text().strip() + "\n\n", self.scratch / f"{tokens}.rows"
        copies = tokens / (text.count("\n") - text.count("\n\n"))
        rest = text[: text.index("\n\n", int(len(text) * (copies % 1))) + 2]
        with open(path, "w") as file:
            file.writelines([*[text] * int(copies), rest])
        return path
