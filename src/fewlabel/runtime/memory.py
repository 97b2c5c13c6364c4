"""Checks of how much memory is still available to this process."""

import contextlib
from pathlib import Path

import psutil

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# Allocations smaller than this are assumed to fit, which saves the system calls.
_NEGLIGIBLE = 32 << 20


def available_bytes() -> int:
    """Return the bytes that free memory, the container's limit and `ulimit -v` all still allow."""
    process = psutil.Process()
    used = process.memory_info()
    headroom = [psutil.virtual_memory().available]
    for limit in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            headroom.append(int(Path(limit).read_text()) - used.rss)
    if hasattr(process, "rlimit") and (address_limit := process.rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        headroom.append(address_limit - used.vms)
    return max(0, int(min(headroom)))


def fits(size: int) -> bool:
    return size < _NEGLIGIBLE or size <= available_bytes()


def describe_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"
