"""One one-core worker against two, and what a pass sends."""

import time

import psutil
from documents import raw_texts
from harness import OURS, heading, row, run
from servers import texts_of_size, write_texts

import fewlabel

_PASSES = 40


def _pass_costs(raw, workers, min_count):
    """Seconds and bytes on loopback, between the tenth pass and the last."""
    marks = []

    def mark(progress):
        marks.append(
            (
                progress.passes,
                time.perf_counter(),
                psutil.net_io_counters(pernic=True)["lo"].bytes_sent,
            )
        )

    options = {
        "min_count": min_count,
        "max_passes": _PASSES,
        "scheduler": (workers and f"local:{workers}") or None,
        "threads": 0 if workers else 1,
    }
    started = time.perf_counter()
    model = fewlabel.train(
        rules="vi-legal", unlabelled=raw, method="ge", raw_limit=10**9, watch=mark, **options
    )
    first, last = next(each for each in marks if each[0] >= 10), marks[-1]
    passes, seconds, sent = (b - a for a, b in zip(first, last, strict=True))
    return time.perf_counter() - started, seconds / passes, sent / passes, model.report


def cluster(data, _patience):
    heading("Extraction from vi-legal-text, 40 times over", "Workers", "Time", "Lead over one")
    model, files = data.scratch / "model", data.scratch / "archive"
    fewlabel.train(data.folder / "vi-legal-ner" / "train.jsonl.gz").save(model)
    files.mkdir()
    for copy in range(40):
        write_texts(files / f"{copy}.jsonl", raw_texts(data))
    runs = [
        run(
            OURS / "fewlabel",
            "extract",
            model,
            files,
            "-o",
            data.scratch / "out.jsonl",
            "--scheduler",
            f"local:{n}",
        )
        for n in (1, 2)
    ]
    for workers, each in enumerate(runs, 1):
        row(workers, each, f"{runs[0].seconds / each.seconds:.2f}x")


def cluster_training(data, _patience):
    heading(
        f"{_PASSES} passes of GE over 2M tokens",
        "`--min-count`",
        "Workers",
        "Time",
        "A pass",
        "Sent a pass",
        "Lead over one",
    )
    raw = write_texts(data.scratch / "raw.jsonl", texts_of_size(data, 2_000_000))
    for min_count in (1, 5):
        found = {workers: _pass_costs(raw, workers, min_count) for workers in (0, 1, 2)}
        for workers, (whole, seconds, sent, _) in found.items():
            lead = f"{found[1][0] / whole:.2f}x; a pass, {found[1][1] / seconds:.2f}x"
            row(
                min_count,
                workers or "None, one thread",
                f"{whole:.1f} s",
                f"{seconds:.2f} s",
                f"{sent / 1e6:.0f} MB",
                lead,
            )
