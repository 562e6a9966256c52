"""Pairs of nearly equal columns, which may matter only through their difference.

Comparing all pairs would cost too much. Columns that are alike have mostly the same signs in random
directions (Charikar 2002), so sorting by those signs brings them together.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints

_SORTS = 10
_SIGNS = 32
_LEAST_CORRELATION = 0.85
_PAIRS_A_BLOCK = 2**14


class Neighbours(NamedTuple):
    """Pairs of columns, with estimates of their correlations."""

    first: Ints
    second: Ints
    correlation: Floats

    @staticmethod
    def of(sketch: Floats) -> Neighbours:
        """From `Survey.sketch`. Columns that lie side by side are always compared."""
        p, random = len(sketch), np.random.default_rng(0)
        signs, orders = np.ascontiguousarray(sketch.T > 0), [np.arange(p)]
        for _ in range(_SORTS):
            first, *others = random.permutation(len(signs))[: 1 + _SIGNS]
            key = np.zeros(p, np.uint64)
            for direction in others:  # relative to the first, so that x and -x are alike
                key += key + (signs[direction] ^ signs[first])
            orders.append(
                (np.sort(key << _SIGNS | orders[0].astype(np.uint64)) % 2**_SIGNS).astype(int)
            )
        codes = [np.minimum(o[1:], o[:-1]) * p + np.maximum(o[1:], o[:-1]) for o in orders]
        code = np.sort(np.concatenate(codes))
        code, found = code[np.diff(code, prepend=-1) > 0], []
        for block in np.array_split(code, 1 + len(code) // _PAIRS_A_BLOCK):
            one, other = (each.astype(np.int32) for each in np.divmod(block, p))
            r = np.einsum("ij,ij->i", sketch.take(one, axis=0), sketch.take(other, axis=0))
            near = np.abs(r) >= _LEAST_CORRELATION
            found.append((one[near], other[near], r[near]))
        return Neighbours(*map(np.concatenate, zip(*found, strict=True)))

    def strongest(self, with_residual: Floats, count: int) -> Ints:
        """The columns of the pairs whose differences are most correlated with a residual."""
        difference = (
            with_residual[self.first] - np.sign(self.correlation) * with_residual[self.second]
        )
        best = largest(difference**2 / np.maximum(1 - np.abs(self.correlation), 1e-6), count)
        return np.union1d(self.first[best], self.second[best])


def largest(values: Floats, count: int) -> Ints:
    """The positions of the largest values, in no order."""
    return (
        np.argpartition(-values, count)[:count] if count < len(values) else np.arange(len(values))
    )
