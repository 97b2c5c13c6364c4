"""The on-disk cache of a kernel's compiled code."""

import hashlib
import pickle
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_CHECKSUM_BYTES = 4


@dataclass(frozen=True)
class KernelFiles:
    """The cache files of one kernel: one for each key (its argument types and the CPU model).

    A file holds a checksum and a pickle. The checksum also covers `stamp`, so a stale, damaged or
    half-written file counts as missing and its machine code never runs. There is no index file,
    which processes that compile at the same time could corrupt.
    """

    prefix: Path
    stamp: bytes
    dumps: Callable[[Any], bytes]

    def _path(self, key: Any) -> Path:
        name = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return Path(f"{self.prefix}.{name}.nbc")

    def _checksum(self, body: bytes) -> bytes:
        return zlib.crc32(body, zlib.crc32(self.stamp)).to_bytes(_CHECKSUM_BYTES)

    def load(self, key: Any) -> Any:
        """Return what was saved for `key`, or None."""
        try:
            content = self._path(key).read_bytes()
            body = content[_CHECKSUM_BYTES:]
            if content[:_CHECKSUM_BYTES] != self._checksum(body):
                return None
            saved_key, data = pickle.loads(body)
        except OSError, AttributeError, ImportError:  # An argument's class may have moved.
            return None
        return data if saved_key == key else None

    def save(self, key: Any, data: Any) -> None:
        body = self.dumps((key, data))
        self._path(key).write_bytes(self._checksum(body) + body)
