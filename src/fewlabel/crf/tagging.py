"""Tags column files as a stream, one piece at a time."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel.crf.constraints import masks_of_choices
from fewlabel.crf.decoding import Decoding, require_path_count
from fewlabel.crf.parameters import Parameters
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import require_readable
from fewlabel.formats.tokens import attribute_rows
from fewlabel.formats.tokens.columns import ColumnFile, grid_tokens, require_width
from fewlabel.formats.tokens.grid import Grid
from fewlabel.formats.tokens.tagged import Answers, Style, most_bytes, write_tagged
from fewlabel.runtime.arrays import U8
from fewlabel.runtime.errors import TooBigError, count, log, quote
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.memory import describe_bytes, fits
from fewlabel.runtime.threads import stream_map, thread_count
from fewlabel.text.strings import Strings, pack
from fewlabel.text.tokens import Column, Tokens

_NO_MARGINALS = np.empty((0, 0), np.float32)


@dataclass(frozen=True)
class GridTagger:
    """Tags one piece of a column file, and formats the output."""

    model: Parameters
    style: Style
    paths: int = 1
    fixed: bool = False  # Whether the input's label column constrains the result.

    def __post_init__(self) -> None:
        require_path_count(self.paths)

    @functools.cached_property
    def _names(self) -> Strings:
        return pack(self.model.labels)

    def _read(self, grid: Grid, format: str, label: int) -> tuple[Tokens, Column | None]:
        model = self.model
        if format in attribute_rows.FORMATS:
            tokens = attribute_rows.attribute_tokens(grid, format, labelled=self.fixed)
            return tokens, attribute_rows.attribute_labels(grid, format) if self.fixed else None
        needs = f"the model reads {model.width}" + (" and --fixed one more" if self.fixed else "")
        require_width(grid, max(model.width, label if self.fixed else 0) + self.fixed, needs)
        return grid_tokens(grid, model.width), grid.column(label) if self.fixed else None

    def __call__(self, grid: Grid, format: str, label: int = -1) -> U8:
        """Return the rows with their predicted labels. `label` is the column used by `fixed`."""
        model, style, rows = self.model, self.style, grid.whole_rows or grid.cells
        if not len(grid):
            return rows.data[: len(rows.data) * style.verbatim]
        if not fits(size := most_bytes(rows, self._names, self.paths, style)):
            raise TooBigError(
                f"{grid.place(0)}: {count(self.paths, 'path')} from here on would take "
                f"{describe_bytes(size)} at once; ask for fewer, or for less detail"
            )
        tokens, choices = self._read(grid, format, label)
        masks = masks_of_choices(choices, model.label_numbers, grid.place) if choices else None
        decoding = Decoding(model, model.batch(tokens), grid.place, masks)
        paths = decoding.best_paths(self.paths)
        probabilities = np.zeros_like(paths.scores)
        if not style.verbatim and (style.ranked or style.detail):
            probabilities = np.exp(decoding.log_probabilities(paths.scores))
            probabilities[paths.scores == -np.inf] = -1
        marginals = decoding.marginals() if style.detail else _NO_MARGINALS
        answers = Answers(self._names, paths.labels, probabilities, marginals)
        return write_tagged(rows, answers, style)


def _running_text(grid: Grid, model: Parameters) -> str | None:
    """Return a warning if a row looks like a sentence rather than a token, or else None."""
    widths = grid.widths
    if not len(widths) or widths.max() <= model.width + 1:
        return None
    row = int(np.argmax(widths > model.width + 1))
    if widths.min() == widths.max() and (
        len(widths) > 2 or model.data_traits.get("columns", 0) >= widths[0] - 1
    ):
        return None
    return (
        f"{grid.place(row)}: {quote(' '.join(grid.row(row)))} looks like running text, of which "
        f"only the first {count(model.width, 'word')} will be read; put each token on a line of "
        "its own"
    )


def _tag_file(tagger: GridTagger, path: PathLike, reading: Reading, threads: int) -> Iterator[U8]:
    file, model = ColumnFile(path, reading), tagger.model
    if reading.format == "auto" and model.width == 1 and model.data_traits.get("spaced_tokens"):
        file.take_lines_as_tokens()

    file.require_named(label=tagger.fixed)
    label = len(file.header.inputs) if file.header else -1
    may_be_prose = reading.format == "auto" and not file.header

    def tag_piece(cut: Callable[[], Grid]) -> tuple[U8, str | None]:
        grid = cut()
        return tagger(grid, file.format, label), _running_text(
            grid, model
        ) if may_be_prose else None

    warned = False
    for text, warning in stream_map(tag_piece, file.pieces(), threads):
        if warning and not warned:
            log.warning(warning)
            warned = True
        yield text


def tag_files(
    tagger: GridTagger, paths: Sequence[PathLike], reading: Reading, threads: int | None
) -> Iterator[U8 | bytes]:
    """Return the files' rows with their predicted labels, as a stream of pieces."""
    for path in paths:
        require_readable(path)
    return joined_files(_tag_file(tagger, path, reading, thread_count(threads)) for path in paths)


def joined_files(files: Iterable[Iterable[U8 | bytes]]) -> Iterator[U8 | bytes]:
    """Concatenate the output for several files, with a blank line between files."""
    ending = b"\n\n"
    for pieces in files:
        if ending != b"\n\n":  # Keep the last sequence of a file apart from the first of the next.
            yield b"\n"
        for text in pieces:
            ending = (ending + bytes(text[-2:]))[-2:]
            yield text
