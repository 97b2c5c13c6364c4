"""A disk cache of an encoder's vectors, so that training again on the same text is quick.

Each file holds one batch of sentences: a hash of each, its length, and the vectors of its words.
"""

import contextlib
import hashlib
import itertools
import json
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from fewlabel.runtime.arrays import F32
from fewlabel.runtime.errors import InputError, log
from fewlabel.runtime.files import write_atomically

_SENTENCES_PER_FILE = 500


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


@contextlib.contextmanager
def _reporting_failures(folder: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(
            f"{folder}: cannot use the encoder's cache ({error}); set FEWLABEL_CACHE to another "
            "folder"
        ) from None


def _read(path: Path, wanted: Collection[str]) -> dict[str, np.ndarray]:
    """Return the vectors that one file has of the wanted keys. A damaged file has none."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as saved:
            keys = saved["keys"].tolist()
            if not any(key in wanted for key in keys):
                return {}
            vectors = np.split(saved["vectors"], saved["lengths"].cumsum()[:-1])
    except Exception:  # Damage shows as a wrong checksum, or as any error of zipfile or NumPy.
        return {}
    return {key: each for key, each in zip(keys, vectors, strict=True) if key in wanted}


def cached_vectors(
    identity: str,
    encode: Callable[[Sequence[Sequence[str]]], list[np.ndarray]],
    sentences: Sequence[Sequence[str]],
) -> F32:
    """Return a vector for each word, encoding only the sentences that the cache lacks.

    `identity` tells one encoder from another. Vectors can reveal the text, so only the user may
    read the files.
    """
    folder = Path(os.environ.get("FEWLABEL_CACHE") or Path.home() / ".cache" / "fewlabel")
    with _reporting_failures(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    prefix, keys = f"vectors-{_digest(identity)}", list(map(_digest, sentences))
    wanted = dict(zip(keys, sentences, strict=True))
    by_key: dict[str, np.ndarray] = {}
    for path in sorted(folder.glob(f"{prefix}-*.npz")):
        by_key |= _read(path, wanted)
    missing = [key for key in wanted if key not in by_key]
    for number, batch in enumerate(itertools.batched(missing, _SENTENCES_PER_FILE, strict=False)):
        log.info(f"Encoding sequence {number * _SENTENCES_PER_FILE + 1:,} of {len(missing):,}")
        vectors = encode([wanted[key] for key in batch])
        by_key |= zip(batch, vectors, strict=True)
        path = folder / f"{prefix}-{_digest(batch)}.npz"
        with _reporting_failures(folder), write_atomically(path) as file:
            lengths = list(map(len, vectors))
            np.savez(file, keys=batch, lengths=lengths, vectors=np.concatenate(vectors))
    return np.concatenate([by_key[key] for key in keys], dtype=np.float32)
