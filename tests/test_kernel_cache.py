"""No state of the kernel cache, or of its disk, stops a run or changes a result."""

import errno
import runpy
from pathlib import Path

import numba
import pytest

from fewlabel.runtime import jit, numba_internals

SOURCE = """
from fewlabel.runtime.jit import kernel

@kernel
def scale(x):
    return 3 * x
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    numba_internals._warn_of_unsaved_kernels.cache_clear()
    return tmp_path / "cache"


@pytest.fixture
def start_anew(cache, write):
    """Define the kernel as a new process would, and return its result and whether it compiled."""
    path = write("kernels.py", SOURCE)

    def call(x=2):
        jit._checksum.cache_clear()
        scale = runpy.run_path(str(path))["scale"]
        return scale(x), "compiled" if scale.stats.cache_misses else "loaded"

    return call


def test_each_type_of_argument_is_compiled_once(start_anew):
    assert [start_anew(x) for x in (2, 0.5, 2, 0.5)] == [
        (6, "compiled"),
        (1.5, "compiled"),
        (6, "loaded"),
        (1.5, "loaded"),
    ]


def test_an_edited_kernel_is_compiled_again(start_anew, write):
    start_anew()
    write("kernels.py", SOURCE.replace("3", "4"))
    assert start_anew() == (8, "compiled")


def flip_a_bit(content):
    at = len(content) // 4
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


DAMAGE = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "garbage": lambda content: content[::-1],
    "one bit": flip_a_bit,
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_cache_is_rebuilt_without_a_warning(start_anew, cache, caplog, kind):
    start_anew()
    (path,) = cache.rglob("*.nb?")
    path.write_bytes(DAMAGE[kind](path.read_bytes()))
    assert [start_anew(), start_anew()] == [(6, "compiled"), (6, "loaded")]
    assert "WARNING" not in caplog.text


def test_code_for_other_argument_types_is_never_run(start_anew, cache):
    start_anew(2), start_anew(0.5)
    first, second = cache.rglob("*.nbc")
    second.write_bytes(first.read_bytes())
    assert [start_anew(x)[0] for x in (2, 0.5)] == [6, 1.5]


def test_a_full_disk_costs_one_warning(start_anew, monkeypatch, caplog):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail)
    assert [start_anew(), start_anew()] == [(6, "compiled")] * 2
    assert caplog.text.count("set NUMBA_CACHE_DIR") == 1


def test_kernels_run_with_no_writable_folder(start_anew, write, monkeypatch, caplog):
    write("cache", "")
    monkeypatch.setenv("HOME", str(write("__pycache__", "")))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert start_anew() == (6, "compiled")
    assert "set NUMBA_CACHE_DIR" in caplog.text
