"""How kernels are compiled."""

import numba

from fewlabel.runtime.jit import helper, inline


def test_a_helper_is_not_inlined_because_its_first_caller_is():
    @helper
    def double(x):
        return 2 * x

    @inline
    def quadruple(x):
        return double(double(x))

    assert numba.njit(lambda x: quadruple(x))(3) == 12
    inlined = [
        "alwaysinline" in str(each.overloads[numba.int64,].library.get_llvm_str())
        for each in (quadruple, double)
    ]
    assert inlined == [True, False]
