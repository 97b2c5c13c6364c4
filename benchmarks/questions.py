"""How few labels the question loop needs."""

import logging
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from harness import HERE, heading, row

import fewlabel
from fewlabel.active.plot import plot_curves

SEEDS = 5
PUBLISHED = ("random", "tte", "lc", "lc2", "ssal")


def _rounds(files, seed, options):
    logging.disable(logging.WARNING)
    return fewlabel.simulate(*files, seed=seed, threads=1, **options)["rounds"]


def _mean_curve(pool, files, **options):
    """Over seeds, as far as every one of them had questions left."""
    runs = pool.map(_rounds, [files] * SEEDS, range(SEEDS), [options] * SEEDS)
    return [
        {key: np.mean([each[key] for each in same]) for key in same[0]}
        for same in zip(*runs, strict=False)
    ]


def _reaching(curve, f1):
    """The shares labelled and shown where the curve first gets there, between two rounds."""
    for before, after in zip([curve[0], *curve], curve, strict=False):
        if after["f1"] >= f1:
            way = (f1 - before["f1"]) / (after["f1"] - before["f1"]) if before is not after else 1
            return [before[key] + way * (after[key] - before[key]) for key in ("labelled", "shown")]
    return None


def _report(names, curve, f1, baseline):
    found, last = _reaching(curve, f1), curve[-1]
    cells = [f"over {last['labelled']:.0%}", "", ""]
    if found:
        cells = [f"{found[0]:.1%}", f"{found[1]:.0%}", f"{baseline / found[0]:.1f}x"]
    row(*names, *cells, f"{100 * last['f1']:.1f} at {last['labelled']:.0%}")


def questions(data, _patience):
    heading("To 98% of full F1", "Corpus", "Strategy", "Labelled", "Shown", "Lead", "Last F1")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for corpus in ("vi-legal-ner", "lener-br", "zh-resume-ner"):
            files = data.file(corpus), data.file(corpus, "test")
            full = fewlabel.evaluate(fewlabel.train(files[0]), files[1]).f1
            curves = {
                "`random`": {"strategy": "random", "step": 0.1},
                "`auto`": {"step": 0.01, "rounds": 6},
                "`auto --whole-spans`": {"step": 0.02, "rounds": 6, "whole_spans": True},
            }
            if corpus == "vi-legal-ner":
                curves["`auto --rules vi-legal`"] = {
                    "step": 0.005,
                    "rounds": 6,
                    "rules": "vi-legal",
                }
            baseline = None
            for name, options in curves.items():
                curve = _mean_curve(pool, files, **options)
                baseline = baseline or _reaching(curve, 0.98 * full)[0]
                _report([f"`{corpus}`, {100 * full:.1f}", name], curve, 0.98 * full, baseline)


def protocol(data, _patience):
    """Jiang and Ji's: 2% of random sentences to start, and 2% more a round."""
    heading("To what `random` reaches at 48%", "Strategy", "Labelled", "Shown", "Lead", "Last F1")
    files = data.file("zh-complex-np"), data.file("zh-complex-np", "test")
    settings = {name: {"strategy": name, "rounds": 24} for name in PUBLISHED}
    settings["auto"] = {"rounds": 8}
    settings["auto, plain features"] = {"rounds": 8, "preset": "chinese", "clusters": False}
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        curves = {
            name: _mean_curve(pool, files, start=0.02, once_a_round=True, **options)
            for name, options in settings.items()
        }
    for name, curve in curves.items():
        _report([name], curve, curves["random"][-1]["f1"], curves["random"][-1]["labelled"])
    plot_curves(curves, HERE.parent / "docs" / "strategies.png")
