"""Models that may be modes of the posterior, from stepwise searches in a linear model.

Forward steps miss a set of terms only if its columns are nearly dependent (Das and Kempe 2011).
Backward steps find it where there are rows enough, and `dependent_sets` looks for it among the
columns. What is found here is only a place to look: the evidence itself judges it, so any family
can use its working response.

A model here is an array of columns.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.search import dependent_sets
from pepbayes.space.model_space import ModelSpace

MOST_COLUMNS = 2000

_RIDGE = 1e-10
_SETS_A_BASE = 3
_BASES = 5
_MOST_BANS = 8
_NONE = np.empty(0, np.int64)


class Stepwise:
    """`columns` are those of `legs.Sampler`, and no model has more than `largest` of them."""

    def __init__(self, columns: Floats, space: ModelSpace, largest: int) -> None:
        unit = columns / np.maximum(np.linalg.norm(columns, axis=0), np.finfo(float).tiny)
        term = np.repeat(np.arange(space.n_free), space.rules.width)
        ranked = np.lexsort((-np.abs(unit[:, -1] @ unit[:, :-1]), space.rules.order[term]))
        searched = np.sort(ranked[:MOST_COLUMNS])
        unit, self._term = unit[:, np.append(searched, -1)], term[searched]
        self._gram = unit.T @ unit + _RIDGE * np.eye(unit.shape[1])  # y is last
        self._space, self._largest = space, min(largest, len(searched))
        self._n = max(space.most_columns - space.reference_width, 1) + 1
        self._charge = np.log(self._n * space.whole.n_free) / 2  # roughly, for a column

    def ranking(self) -> Ints:
        """Terms, from the last that backward steps drop to the first."""
        terms = self._term[self._full_order]
        return terms[np.sort(np.unique(terms, return_index=True)[1])]

    def rivals(self, model: Ints) -> list[list[int]]:
        """Lists of terms that may do better than those of a model, or as well without them."""
        everything = np.arange(len(self._term))
        own = self._backward(everything[np.isin(self._term, model)])
        bans = [own, *own[:_MOST_BANS, None]] if len(own) else []
        orders = [self._full_order, self._extended(own, _NONE, len(own))]
        orders += [self._extended(np.setdiff1d(own, ban), ban, len(own)) for ban in bans]
        if len(everything) < self._n:
            affordable = 1 + int(3e7 / len(everything) ** 3)
            orders += [self._backward(np.setdiff1d(everything, ban)) for ban in bans[:affordable]]
        for size in np.unique(np.linspace(0, len(own), _BASES).round().astype(int)):
            for found in self._together(own[:size]):
                orders.append(self._extended(np.union1d(own[:size], found), _NONE, len(own)))
                ban = np.setdiff1d(own[:1], found)  # so that it can stand in the model's place
                orders.append(self._extended(np.unique(found), ban, len(own)))
        return [terms for order in orders for terms in self._best_prefixes(order)]

    @cached_property
    def _full_order(self) -> Ints:
        return self._backward(np.arange(len(self._term)))

    def _backward(self, model: Ints) -> Ints:
        """The columns, from the last to be dropped to the first. Many go at once while it is large.

        With more columns than rows, the ridge makes this the fit of least norm.
        """
        dropped = [_NONE]
        while len(model) > 1:
            inverse = np.linalg.inv(self._gram[np.ix_(model, model)])
            strength = (inverse @ self._gram[-1, model]) ** 2 / np.abs(np.diag(inverse))
            model = model[np.argsort(-strength, kind="stable")]
            count = len(model) * (3 if len(model) > 300 else 1) // 6 if len(model) > 24 else 1
            dropped.append(model[-count:])
            model = model[:-count]
        return np.concatenate([model, *dropped[::-1]])

    def _forward(self, model: Ints, banned: Ints, steps: int) -> tuple[Ints, Floats]:
        """The model with more columns, and their rows of the Cholesky factor of all columns."""
        gram, count = self._gram, min(len(model) + steps, len(self._term) - len(banned))
        order, factor = np.zeros(count, np.int64), np.zeros((count, len(gram)))
        left, with_y, offered = np.diag(gram).copy(), gram[-1].copy(), np.ones(len(gram), np.bool_)
        offered[banned] = offered[-1] = False
        for i in range(count):
            left = np.maximum(left, _RIDGE)
            j = model[i] if i < len(model) else np.where(offered, with_y**2 / left, -1).argmax()
            factor[i] = row = (gram[j] - factor[:i, j] @ factor[:i]) / np.sqrt(left[j])
            order[i], offered[j] = j, False
            left -= row**2
            with_y -= row * row[-1]
        return order, factor

    def _extended(self, model: Ints, banned: Ints, size: int) -> Ints:
        """Forward steps to a little beyond a size, and then backward ones."""
        steps = max(size - len(model), 0) + 4
        return self._backward(self._forward(model, banned, steps)[0])

    def _best_prefixes(self, order: Ints) -> Iterator[list[int]]:
        """The terms of the two best local maxima along a path, under Zellner's prior."""
        order, space, n = order[: self._largest], self._space, self._n
        falls = self._forward(order, _NONE, 0)[1][:, -1] ** 2
        rho, k = np.maximum(1 - np.append(0, falls.cumsum()), 0), np.arange(len(order) + 1)
        rules, size = space.rules, np.minimum(k, space.n_free)
        value = (n - k) / 2 * np.log1p(n) - n / 2 * np.log1p(n * rho)
        value += rules.log_urn[0, size] + rules.log_urn[1, space.n_free - size]
        value[1:] += (rules.log_in - rules.log_out)[self._term[order]].cumsum()
        around = np.pad(value, 1, constant_values=-np.inf)
        peaks = k[(value >= around[:-2]) & (value >= around[2:])]
        for peak in peaks[np.argsort(-value[peaks], kind="stable")[:2]]:
            terms = self._term[order[:peak]].tolist()
            yield sorted({i for j in terms for i in (j, *space.parents[j])})

    @cached_property
    def _dependent_sets(self) -> Ints:
        gram = self._gram.astype(np.float32)
        sets = dependent_sets.by_regression(gram[:-1, :-1])
        if 2 * len(self._term) < self._n:  # backward steps are sure enough
            return sets
        return np.vstack([sets, dependent_sets.by_beam(gram)])

    def _together(self, base: Ints) -> Iterator[Ints]:
        """The dependent sets that add to a model far more than the sum of their parts does."""
        if len(self._term) < 2:
            return
        sets, factor = self._dependent_sets, self._forward(base, _NONE, 0)[1]
        with_y = np.column_stack([sets, np.full(len(sets), -1)])
        along = factor.T[with_y]
        cross = self._gram[with_y[:, :, None], with_y[:, None]] - along @ along.transpose(0, 2, 1)
        own = np.maximum(np.diagonal(cross, axis1=1, axis2=2), 10 * _RIDGE)
        alone = 1 - cross[:, :-1, -1] ** 2 / own[:, :-1] / own[:, -1:]
        joint = np.empty(sets.shape)
        for i in range(sets.shape[1]):
            pivot = np.where(cross[:, 0, 0] > 10 * _RIDGE, cross[:, 0, 0], np.inf)[:, None, None]
            cross = cross[:, 1:, 1:] - cross[:, 1:, :1] * cross[:, :1, 1:] / pivot
            joint[:, i] = cross[:, -1, -1] / own[:, -1]
        excess = np.log(alone.clip(_RIDGE)).cumsum(axis=1) - np.log(joint.clip(_RIDGE))
        value = (self._n - len(base)) / 2 * excess - self._charge / 2 * np.arange(sets.shape[1])
        for _ in range(_SETS_A_BASE):
            best, last = np.unravel_index(value.argmax(), value.shape)
            if not value[best, last] > 1:
                return
            yield (found := sets[best, : last + 1])
            # Other sets with its last or its strongest column are mostly the same, found again.
            strongest = self._backward(np.setdiff1d(found, base))[:1]
            value[np.isin(sets, [found[-1], *strongest]).any(axis=1)] = 0
