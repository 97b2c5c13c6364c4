"""How much memory a job may still take."""

import contextlib
from pathlib import Path

import psutil

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# Jobs below this are not worth the time it takes to ask.
_NEGLIGIBLE = 32 << 20


def available_bytes() -> int:
    """The least of free memory, the container's limit and `ulimit -v`."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    for limit in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            room.append(int(Path(limit).read_text()) - used.rss)
    if hasattr(process, "rlimit") and (space := process.rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        room.append(space - used.vms)
    return max(0, int(min(room)))


def fits(size: int) -> bool:
    return size < _NEGLIGIBLE or size <= available_bytes()


def describe_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"
