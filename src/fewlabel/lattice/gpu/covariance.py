"""The gradient for generalized expectation and entropy regularisation, on the GPU.

See `lattice.cpu.covariance` for the recurrences.

It always uses the log-space posterior from `exact`.
"""

import torch
import triton.language as tl

from fewlabel.lattice.gpu import card
from fewlabel.lattice.gpu.chain import Chain, Edges
from fewlabel.lattice.gpu.exact import (
    Logs,
    Tangent,
    onward_values,
    pair_changes,
    step_values,
    steps_into,
)
from fewlabel.lattice.gpu.launch import Kernel
from fewlabel.lattice.gpu.tables import Sizes
from fewlabel.lattice.types import Direction


@Kernel
def _covary(
    chain: Chain,
    edges: Edges,
    sizes: Sizes,
    logs: Logs,
    tangent: Tangent,
    out: tl.tensor,
    means: tl.tensor,
) -> None:
    """Run the backward pass and then the forward pass, with one program for each sequence."""
    s = tl.program_id(0)
    first, end = tl.load(chain.bounds + s), tl.load(chain.bounds + s + 1)
    lanes = tl.arange(0, sizes.tile)
    length = tl.where(tl.load(logs.totals + first, first < end, 0.0) > 0, end - first, 0)
    for back in range(1, length):
        t = end - back
        for row in range(0, sizes.width, sizes.tile):
            i = row + lanes
            future = tl.full((sizes.tile,), 0, tl.float64)
            for column in range(0, sizes.width, sizes.tile):
                steps = steps_into(chain, edges, sizes, logs, t, i, column + lanes)
                future += tl.sum(
                    steps * step_values(chain, edges, sizes, tangent, t, i, column + lanes), 1
                )
            tl.store(tangent.future + (t - 1) * sizes.width + i, future, i < sizes.width)
        tl.debug_barrier()

    mean = tl.full((), 0, tl.float64)
    for k in range(length):
        t = first + k
        for column in range(0, tl.where(k == 0, sizes.width, 0), sizes.tile):
            cells, inside = t * sizes.width + column + lanes, column + lanes < sizes.width
            masses = tl.load(logs.masses + cells, inside, 0.0) / tl.load(logs.totals + t)
            mean += tl.sum(masses * onward_values(chain, sizes, tangent, t, column + lanes))
        for column in range(0, sizes.width, sizes.tile):
            j = column + lanes
            cells, inside = t * sizes.width + j, j < sizes.width
            changes = tl.full((sizes.tile,), 0, tl.float64)
            if k == 0:
                masses = tl.load(logs.masses + cells, inside, 0.0) / tl.load(logs.totals + t)
                changes = masses * (onward_values(chain, sizes, tangent, t, j) - mean)
            else:
                for row in range(0, sizes.width, sizes.tile):
                    changes += tl.sum(
                        pair_changes(chain, edges, sizes, logs, tangent, t, row + lanes, j), 0
                    )
            tl.store(tangent.changes + cells, changes, inside)
            tl.store(
                out + cells, tl.load(out + cells, inside, 0.0) + changes.to(tl.float32), inside
            )
        tl.debug_barrier()
    tl.store(means + s, mean)


def add_changes(
    chain: Chain, edges: Edges, sizes: Sizes, logs: Logs, direction: Direction, out: torch.Tensor
) -> tuple[Tangent, torch.Tensor]:
    """Add the marginals' derivatives along `direction` to `out`.

    Returns the state that `exact.add_pairs` needs, and each sequence's expected value of
    `direction`.
    """
    nodes = chain.scores * float(direction.score_weight)
    if len(direction.nodes):
        nodes += card.upload(direction.nodes)
    future, changes = (card.zeros(*out.shape, dtype=torch.float64) for _ in range(2))
    score_weight = card.zeros(1) + float(direction.score_weight)
    tangent = Tangent(
        nodes,
        score_weight,
        card.upload_any(direction.pair_ids),
        card.upload_any(direction.pairs),
        future,
        changes,
    )
    means = card.zeros(len(chain.bounds) - 1, dtype=torch.float64)
    _covary((len(means),), chain, edges, sizes, logs, tangent, out, means)
    return tangent, means
