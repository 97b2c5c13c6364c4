"""sklearn-crfsuite's `utils` module, whose one function joins a list of lists."""

import itertools
from collections.abc import Iterable
from typing import Any


def flatten(y: Iterable[Iterable[Any]]) -> list[Any]:
    return list(itertools.chain.from_iterable(y))
