"""Draws the learning curves of `fewlabel simulate --plot`. It needs the extra `plot`."""

import importlib.util
import io
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

lazy from matplotlib.figure import Figure

from fewlabel.formats.own_outputs import marking_output
from fewlabel.formats.source import ending_of
from fewlabel.runtime.errors import InputError, require_choice
from fewlabel.runtime.files import PathLike, require_writable, write_all

_X_AXES = {"labelled": "Tokens labelled", "shown": "Tokens shown"}
_MARKERS = "osv^DPX*"


def require_plottable(path: PathLike) -> None:
    """Raise an InputError unless a plot can be written to `path`. Call it before simulating."""
    require_choice("the plot's ending", ending_of(path), (".png", ".svg", ".pdf"))
    if importlib.util.find_spec("matplotlib") is None:
        raise InputError(
            "--plot needs Matplotlib, which comes with the extra plot; in fewlabel's folder, run "
            'pip install ".[plot]", or leave out --plot'
        )
    require_writable(path)


def plot_curves(curves: Mapping[str, Sequence[Mapping[str, Any]]], path: PathLike) -> None:
    """Plot F1 against tokens labelled and tokens shown. `curves` has each strategy's rounds."""
    figure = Figure((10, 4), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(1, 2, sharey=True), _X_AXES.items(), strict=True):
        for (name, rounds), marker in zip(curves.items(), itertools.cycle(_MARKERS)):
            points = ([100 * each[field] for each in rounds] for field in (key, "f1"))
            axes.plot(*points, marker=marker, markersize=4, label=name)
        axes.set(xlabel=f"{title} (% of the pool)", xlim=(0, None))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Test F1")
    figure.axes[0].legend(loc="lower right", frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format=ending_of(path)[1:], dpi=100)
    with marking_output(path):
        write_all([picture.getvalue()], path)
