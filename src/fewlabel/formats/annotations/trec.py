"""The TREC question format: a class, a finer class and a text on each line, as in `NUM:date …`."""

import re
from collections.abc import Sequence

LINE = re.compile(r"([A-Z]+):([a-z]+)\s+(.*)", re.DOTALL)


def is_trec(lines: Sequence[str]) -> bool:
    """Return whether most of these lines start with TREC's classes."""
    return 2 * sum(bool(LINE.match(line)) for line in lines) > len(lines)
