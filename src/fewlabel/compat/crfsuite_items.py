"""python-crfsuite's `ItemSequence`, which holds the features of a sequence's tokens."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from fewlabel.formats.tokens.items import encode_items, parse_items
from fewlabel.formats.tokens.objects import tokens_from_items
from fewlabel.runtime.arrays import offsets
from fewlabel.text.tokens import Tokens


class ItemSequence:
    """The features of one sequence, encoded once so that they can be used many times."""

    def __init__(self, pyseq: Iterable[Any]) -> None:
        if isinstance(pyseq, ItemSequence):
            self.encoded: bytes = pyseq.encoded
        else:
            self.encoded = encode_items(pyseq)

    def __len__(self) -> int:
        # A MessagePack array has its length in its first byte, or in the next two or four.
        code = self.encoded[0]
        return (
            code & 15 if code < 0xA0 else int.from_bytes(self.encoded[1 : 3 if code == 0xDC else 5])
        )

    def items(self) -> list[dict[str, float]]:
        parsed = parse_items(self.encoded, "token {}".format)
        pairs = list(zip(parsed.names.to_list(), parsed.values.tolist(), strict=True))
        return [dict(pairs[a:b]) for a, b in itertools.pairwise(parsed.starts.tolist())]

    def __repr__(self) -> str:
        return f"<ItemSequence of size {len(self)}>"


def item_tokens(sequences: Sequence[ItemSequence], first: int = 0) -> Tokens:
    """Return the sequences as one batch of tokens. Error messages number them from `first`."""
    bounds = offsets(list(map(len, sequences)))
    return tokens_from_items(b"".join(each.encoded for each in sequences), bounds, first)
