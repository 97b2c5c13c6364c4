"""What `runtime/numba_internals.py` assumes of Numba. If one of these fails, change that file."""

import inspect
import pkgutil
import re
from pathlib import Path

import numba
import pytest

import fewlabel
from fewlabel.runtime import numba_internals

PARAMETERS = {
    "base.BaseContext.cast": "self builder val fromty toty",
    "base.BaseContext.get_dummy_value": "self",
    "base.BaseContext.make_array": "self typ",
    "caching.FunctionCache": "py_func",
    "caching.FunctionCache._load_overload": "self sig target_context",
    "caching.FunctionCache.save_overload": "self sig data",
    "caching.IndexDataCacheFile.load": "self key",
    "caching.IndexDataCacheFile.save": "self key data",
    "caching.NullCache.load_overload": "self sig target_context",
    "caching.NullCache.save_overload": "self sig cres",
    "event.install_listener": "kind listener",
    "event.trigger_event": "kind data",
    "serialize.dumps": "obj",
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_private_function_takes_the_same_parameters(name):
    function = pkgutil.resolve_name(f"numba.core.{name}")
    assert list(inspect.signature(function).parameters) == PARAMETERS[name].split()


def add_one(x):
    return x + 1


def test_a_dispatcher_keeps_its_cache_in_the_same_attributes():
    cache = numba.njit(cache=True)(add_one)._cache
    assert type(cache).__name__ == "FunctionCache"
    assert type(cache._cache_file).__name__ == "IndexDataCacheFile"
    assert "add_one" in cache._impl.filename_base


@pytest.mark.parametrize("for_python", [False, True])
def test_the_private_options_still_act(for_python):
    dispatcher = numba_internals.compile_lazily(add_one, for_python)
    dispatcher.compile("int64(int64)")
    compiled = dispatcher.overloads[numba.int64,]
    code = compiled.library.get_llvm_str()
    assert not compiled.target_context.enable_nrt
    assert (compiled.fndesc.llvm_cpython_wrapper_name in code) == for_python
    assert compiled.fndesc.llvm_cfunc_wrapper_name not in code


def test_compiling_is_timed():
    with numba_internals.time_compiling() as seconds:
        assert seconds() == 0
        numba.njit(add_one)(1)
        assert seconds() > 0


def test_no_other_file_imports_from_numbas_core():
    users = [
        path.name
        for path in Path(fewlabel.__file__).parent.rglob("*.py")
        if re.search(r"\bnumba\.(core|np|cpython|_)", path.read_text())
    ]
    assert users == ["numba_internals.py"]
