"""Learning curves as a picture."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

lazy from matplotlib.figure import Figure

from fewlabel.formats.detect import ending_of
from fewlabel.formats.own_outputs import marking_output
from fewlabel.runtime.errors import require_choice
from fewlabel.runtime.files import PathLike, require_writable, write_all

_AXES = {"labelled": "Tokens labelled", "shown": "Tokens shown"}


def require_picture(path: PathLike) -> None:
    require_choice("the plot's ending", ending_of(path), (".png", ".svg", ".pdf"))
    require_writable(path)


def plot_curves(curves: Mapping[str, Sequence[Mapping[str, Any]]], path: PathLike) -> None:
    """Each curve is a simulation's rounds."""

    figure = Figure((10, 4), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(1, 2, sharey=True), _AXES.items(), strict=True):
        for (name, rounds), marker in zip(curves.items(), "osv^DPX*" * len(curves), strict=False):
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
