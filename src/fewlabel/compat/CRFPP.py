"""A drop-in replacement for CRF++'s Python module, `CRFPP`.

As in CRF++, `i` is a position in the sentence, and `j` and `k` are label numbers.
"""

import functools
import math

import numpy as np

from fewlabel.compat.crfpp_options import VERSION, tag_options
from fewlabel.compat.crfpp_tagging import grid_tagger, open_model, scaled
from fewlabel.crf.parameters import Parameters
from fewlabel.formats.pieces import first_sequence
from fewlabel.formats.tokens.columns import FORMATS
from fewlabel.formats.tokens.grid import cut_grid
from fewlabel.lattice.cpu.lattice import CpuLattice
from fewlabel.lattice.layout import free_masks, weight_count
from fewlabel.lattice.types import Masks, Paths
from fewlabel.runtime.arrays import F32, F64
from fewlabel.runtime.errors import InputError
from fewlabel.text.strings import decode, encode
from fewlabel.text.tokens import Row, tokens_from_rows

__all__ = ["VERSION", "Model", "Tagger"]


class Model:
    """A loaded model. `arguments` are those of crf_test, such as "-m model -v 1"."""

    def __init__(self, arguments: str) -> None:
        try:
            self._options = tag_options(arguments.split())
            self._parameters = open_model(self._options.model, "cpu")
        except InputError as error:
            raise RuntimeError(str(error)) from None

    def createTagger(self) -> Tagger:
        return Tagger(self)

    def getTemplate(self) -> str:
        return "".join(line.text + "\n" for line in self._parameters.template.lines)

    def what(self) -> str:
        return ""


class _Sentence:
    """One parsed sentence. Each quantity is computed when it is first asked for."""

    def __init__(
        self, model: Parameters, rows: list[Row], penalties: dict[tuple[int, int], float]
    ) -> None:
        tokens = tokens_from_rows(rows, np.array([0, len(rows)]), model.width)
        self.lattice = CpuLattice(model.batch(tokens), model.layout)
        self.lattice.load(model.weights)
        self.length, self._masks = len(rows), None
        self.scores = self.lattice.token_scores()
        if penalties:  # A mask is added to a token's scores, so it can hold any number.
            sets = free_masks(len(model.labels)).sets
            extra = np.tile(sets[-1], (len(rows), 1))
            for place, penalty in penalties.items():
                extra[place] = penalty
            ids = np.arange(len(rows), dtype=np.int32) + len(sets)
            self._masks = Masks(ids, np.vstack((sets, extra)))
            self.scores = self.scores + extra[:, : len(model.labels)]
        self.paths: Paths = self.lattice.best_paths(self._masks, 1)

    def has_path(self, rank: int) -> bool:
        if rank >= len(self.paths.scores):
            self.paths = self.lattice.best_paths(self._masks, 4 * rank)
        return bool(self.paths.scores[rank, 0] > -np.inf)

    @functools.cached_property
    def posterior(self) -> tuple[F32, F64]:
        return self.lattice.marginals(self._masks)

    def _sweep(self, combine: np.ufunc, backward: bool) -> F64:
        """Return a table of unscaled log scores, as CRF++ shows; the kernels keep theirs scaled."""
        table = self.scores.astype(np.float64)
        for t in range(self.length - 1, 0, -1) if backward else range(1, self.length):
            pairs = self.lattice.pair_scores(t)
            if backward:
                table[t - 1] += combine.reduce(pairs + table[t], axis=1)
            else:
                table[t] += combine.reduce(pairs.T + table[t - 1], axis=1)
        return table

    @functools.cached_property
    def sweeps(self) -> tuple[F64, F64, F64]:
        """The forward scores (alpha), the backward scores (beta) and the Viterbi scores."""
        alpha = self._sweep(np.logaddexp, backward=False)
        beta = self._sweep(np.logaddexp, backward=True)
        return alpha, beta, self._sweep(np.maximum, backward=False)


class Tagger:
    """A tagger for one sentence at a time: `add` its rows, `parse` them, then read the results.

    Each thread needs its own tagger. `Model.createTagger` makes one cheaply.
    """

    def __init__(self, arguments: str | Model) -> None:
        self._what = ""
        self.set_model(arguments if isinstance(arguments, Model) else Model(arguments))

    def set_model(self, model: Model) -> bool:
        self._unscaled, options = model._parameters, model._options
        self._vlevel: int = options.verbose
        self._nbest: int = options.nbest
        self.set_cost_factor(options.cost_factor)
        return self.clear()

    def vlevel(self) -> int:
        return self._vlevel

    def set_vlevel(self, level: int) -> None:
        self._vlevel = level

    def nbest(self) -> int:
        return self._nbest

    def set_nbest(self, count: int) -> None:
        self._nbest = count

    def cost_factor(self) -> float:
        return self._cost_factor

    def set_cost_factor(self, factor: float) -> None:
        if factor > 0:
            self._cost_factor, self._model = factor, scaled(self._unscaled, factor)

    def what(self) -> str:
        return self._what

    def clear(self) -> bool:
        self._rows: list[Row] = []
        self._penalties: dict[tuple[int, int], float] = {}
        self._parsed: _Sentence | None = None
        self._rank = self._steps = 0
        return True

    def add(self, line: str) -> bool:
        cells = [cell for cell in line.rstrip("\r\n").replace("\t", " ").split(" ") if cell]
        if len(cells) < self._model.width:
            self._what = (
                f"found {len(cells)} columns in {line!r}, but the model reads {self._model.width}"
            )
            return False
        self._rows.append(cells)
        return True

    def parse(self, text: str | None = None) -> bool | str | None:
        """Decode the rows added so far; or the first sentence of `text`, as crf_test prints it."""
        if text is None:
            self._parsed = _Sentence(self._model, self._rows, self._penalties)
            self._rank = self._steps = 0
            return True
        self.clear()
        sentence = first_sequence(encode(text.replace("\r\n", "\n")))
        if not all(self.add(line) for line in decode(sentence).split("\n") if line.strip(" \t")):
            return None
        self.parse()
        grid = cut_grid(sentence, *FORMATS["crfpp"], "the text")
        return decode(grid_tagger(self._model, self._vlevel, self._nbest)(grid, "crfpp"))

    @property
    def _sentence(self) -> _Sentence:
        if self._parsed is None:
            raise RuntimeError("nothing is parsed; call parse() first")
        return self._parsed

    def next(self) -> bool:
        """Move to the next best path, starting with the best. Return False if none is left."""
        if not self._sentence.has_path(self._steps):
            return False
        self._rank, self._steps = self._steps, self._steps + 1
        return True

    def size(self) -> int:
        return len(self._rows)

    def empty(self) -> bool:
        return not self._rows

    def xsize(self) -> int:
        return self._model.width

    def ysize(self) -> int:
        return len(self._model.labels)

    def dsize(self) -> int:
        """Return the number of weights, as CRF++ counts them."""
        layout = self._model.layout
        absent = 0 if self._model.template.plain_transitions else self.ysize() ** 2
        return weight_count(layout.nodes) + weight_count(layout.edges) - absent

    def x(self, i: int, column: int) -> str:
        return self._rows[i][column]  # type: ignore[index]

    def yname(self, j: int) -> str:
        return self._model.labels[j]

    def y(self, i: int) -> int:
        return int(self._sentence.paths.labels[self._rank, i])

    result = y

    def y2(self, i: int) -> str:
        return self.yname(self.y(i))

    def answer(self, i: int) -> int:
        return 0

    def Z(self) -> float:
        """Return the logarithm of the partition function, as CRF++ does."""
        return float(self._sentence.posterior[1][0])

    def prob(self, i: int | None = None, j: int | None = None) -> float:
        """Return the current path's probability, or the marginal at i of its label or label j."""
        if i is None:
            return math.exp(min(0, self._sentence.paths.scores[self._rank, 0] - self.Z()))
        return float(self._sentence.posterior[0][i, : self.ysize()][self.y(i) if j is None else j])

    def alpha(self, i: int, j: int) -> float:
        return float(self._sentence.sweeps[0][i, j])

    def beta(self, i: int, j: int) -> float:
        return float(self._sentence.sweeps[1][i, j])

    def best_cost(self, i: int, j: int) -> float:
        return float(self._sentence.sweeps[2][i, j])

    def emission_cost(self, i: int, j: int) -> float:
        return float(self._sentence.scores[i, j])

    def prev_transition_cost(self, i: int, j: int, k: int) -> float:
        if not 0 < i < self._sentence.length:
            raise IndexError(f"no transition leads into position {i}")
        return float(self._sentence.lattice.pair_scores(i)[k, j])

    def next_transition_cost(self, i: int, j: int, k: int) -> float:
        return self.prev_transition_cost(i + 1, k, j)

    def set_penalty(self, i: int, j: int, penalty: float) -> None:
        if not (0 <= i < self.size() and 0 <= j < self.ysize()):
            raise IndexError(f"there is no label {j} at position {i}")
        self._penalties[i, j] = min(max(penalty, -1e30), 1e30)

    def penalty(self, i: int, j: int) -> float:
        return self._penalties.get((i, j), 0.0)
