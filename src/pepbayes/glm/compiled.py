"""Ways to compile the fit and its callers that keep the first call short.

Numba optimises a function again inside every compiled function above it, and inlines all that a
force-inlined function calls. So the large routines are never inlined, and thin wrappers around
them are pasted into their callers before compiling.
"""

from collections.abc import Callable
from typing import Any

from numba import njit

from pepbayes.jit import F

_FLAGS = {
    "error_model": "numpy",
    "_nrt": False,
    "forceinline": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def _compiler(**options: Any) -> Callable[[F], F]:
    return njit(**_FLAGS, **options)


routine = _compiler(fastmath={"contract"})
pasted = _compiler(fastmath={"contract"}, inline="always")
# A sum runs in several vector lanes only if its terms may be reordered.
summing = _compiler(fastmath={"contract", "reassoc", "nsz"})
