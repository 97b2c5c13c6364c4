"""A fast path that tags one short sequence of CRFsuite items in a single kernel call.

For such input, nearly all the time of the general path is Python overhead.
"""

from collections.abc import Callable

import numpy as np

from fewlabel.crf.parameters import Parameters
from fewlabel.features.vocabulary import keep_known
from fewlabel.formats.tokens import items
from fewlabel.formats.tokens.items import Parsed, parse
from fewlabel.lattice.cpu.chain import Chain, make_matrices, start_chain
from fewlabel.lattice.cpu.tables import score_tokens
from fewlabel.lattice.cpu.viterbi import fill_trellis, walk_back
from fewlabel.lattice.layout import free_masks
from fewlabel.lattice.types import NO_FEATURES, Features, Masks, Table
from fewlabel.runtime.arrays import F32, I32, U8, U64, aligned_zeros, padded
from fewlabel.runtime.jit import NO, float32, int64, kernel
from fewlabel.text.hash_table import find_rows
from fewlabel.text.strings import key_of

_MAX_TOKENS, _MAX_ATTRIBUTES = 256, 1 << 14


@kernel
def _prepare(chain: Chain) -> None:
    start_chain(chain, float32(0), NO)


@kernel
def _tag(
    encoded: U8,
    parsed: Parsed,
    slots: U64,
    keys: U64,
    rows: I32,
    nodes: Table,
    chain: Chain,
    free: Masks,
    cells: F32,
    path: I32,
) -> int:
    """Parse, score and decode into `path`. Return the token count, or -1 if parsing fails."""
    status, length = parse(encoded, parsed)
    if status:
        return -1
    count = parsed.starts[length]
    for k in range(count):
        keys[k] = key_of(parsed.names, k)
    find_rows(slots, keys[:count], rows)
    features = Features(parsed.starts[: length + 1], rows, parsed.values)
    keep_known(features, rows[:0])
    score_tokens(chain.weights, nodes, features, int64(0), float32(0), cells[0][:length])
    fill_trellis(chain, cells[0][:length], free, int64(0), cells[1])
    walk_back(chain, int64(0), length, path[:length], cells[1])
    return length


def quick_tagger(model: Parameters) -> Callable[[bytes], list[str] | None]:
    """Return a function from encoded items to labels, for use by one thread only.

    The function returns None for input that is too long or invalid, which needs the general path.
    """
    layout, labels = model.layout, model.labels
    chain = Chain(
        model.weights, layout.edges, NO_FEATURES, layout.moves, make_matrices(len(labels))
    )
    _prepare(chain)
    path = np.empty(_MAX_TOKENS, np.int32)
    arguments = (
        items.make_room(_MAX_TOKENS, _MAX_ATTRIBUTES, 32 * _MAX_ATTRIBUTES),
        model.nodes.slots,
        np.empty(_MAX_ATTRIBUTES, np.uint64),
        np.empty(_MAX_ATTRIBUTES, np.int32),
        layout.nodes,
        chain,
        free_masks(len(labels)),
        aligned_zeros(2, _MAX_TOKENS + 1, padded(len(labels))),
        path,
    )

    def tag(encoded: bytes) -> list[str] | None:
        length = _tag(encoded, *arguments)  # type: ignore[arg-type]
        return None if length < 0 else [labels[j] for j in path[:length].tolist()]

    return tag
