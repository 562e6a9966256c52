from typing import NamedTuple

import numpy as np

from pepbayes.core.jit import compiled, kernel


class Inner(NamedTuple):
    flag: bool
    values: np.ndarray


class Outer(NamedTuple):
    scale: float
    inner: Inner
    absent: None
    out: np.ndarray


@compiled()
def total(inner):
    value = 0.0
    for each in inner.values:
        value += each
    return value if inner.flag else -1.0


@kernel
def fill(outer):
    outer.out[0] = outer.scale * total(outer.inner)
    outer.out[1] = total(Inner(True, outer.inner.values[1:]))


def test_kernels_read_nested_fields_of_any_type():
    for dtype in (np.float64, np.int32):
        for flag, first in ((True, 12), (False, -2)):
            outer = Outer(2.0, Inner(flag, np.array([1, 2, 3], dtype)), None, np.zeros(2))
            fill(outer)
            assert outer.out.tolist() == [first, 5]
    assert len({str(signature) for signature in fill.signatures}) == 2  # as their symbols are
