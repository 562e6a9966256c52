"""How kernels are compiled, and the little that Numba lacks: methods and a portable generator."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import njit, typeof
from numba.extending import overload, register_jitable
from numpy.typing import NDArray

from pepbayes.core.kernel_cache import cache_for
from pepbayes.core.linking import CalleePipeline, KernelPipeline
from pepbayes.core.references import by_reference

F = TypeVar("F", bound=Callable[..., Any])

# Fused multiply-adds only: full fast-math would break infinities. Kernels take their work space
# as arguments, and without Numba's runtime they pass arrays around free of reference counting.
# Numba miscompiles `:=`, so kernels do without it.
_FLAGS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_CALLEE_FLAGS = _FLAGS | {"pipeline_class": CalleePipeline, "no_cpython_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function that Python calls: cached on disk, without the GIL, never allocating."""
    dispatcher = njit(nogil=True, pipeline_class=KernelPipeline, **_FLAGS)(function)
    dispatcher._cache = cache_for(function)
    dispatcher.typeof_pyval = lambda value: by_reference(typeof(value))
    return dispatcher


def compiled(inline: bool = False, reassociate: bool = False) -> Callable[[F], F]:
    """Mark a function that kernels call.

    Args:
        inline: Copy it into its callers, whatever the optimiser thinks. This is for inner loops.
        reassociate: Let sums be reordered, so that they run in vector lanes.
    """
    flags = _CALLEE_FLAGS | ({"fastmath": {"contract", "reassoc", "nsz"}} if reassociate else {})
    return register_jitable(**flags, forceinline=inline)


def implements(method: Callable[..., Any], owner: type, inline: bool = True) -> Callable[[F], F]:
    """Use a function for `method` whenever a kernel calls that on an `owner` named tuple.

    This lets one loop serve several likelihoods or scorers. Passing compiled functions as
    arguments would too, but such calls miss the cache.
    """

    def register(function: F) -> F:
        def choose(first: Any, *rest: Any) -> Any:
            return function if getattr(first, "instance_class", None) is owner else None

        overload(method, jit_options={"forceinline": inline, **_CALLEE_FLAGS}, strict=False)(choose)
        setattr(owner, method.__name__, function)  # so that the loop also runs uncompiled
        return compiled(inline=True)(function)

    return register


@compiled(reassociate=True)
def dot(a: NDArray[np.float64], b: NDArray[np.float64], length: int) -> float:
    """The inner product of the first `length` entries, summed in whichever order is fastest."""
    total = 0.0
    for i in range(length):
        total += a[i] * b[i]
    return total


def random_state(*key: int) -> NDArray[np.uint64]:
    """The state for `uniform` of the stream that a seed and further whole numbers name."""
    return np.random.SeedSequence(key).generate_state(1, np.uint64).astype(np.uint64)


@compiled(inline=True)
def uniform(state: NDArray[np.uint64]) -> float:
    """The next draw from [0, 1) of the SplitMix64 generator."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = state[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
