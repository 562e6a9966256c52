"""Interactions of centred parts, so that a main effect means the same in every model.

With `a * b` uncentred, the coefficient of `a` is its whole effect in one model and its effect at
b = 0 in another. Centred, it is the effect at the mean of `b` in both. A part is centred wherever
that leaves the span of every allowed model as it was, so no probability or prediction changes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, combinations

import numpy as np
from scipy import sparse

from pepbayes.core.arrays import Floats
from pepbayes.formula.blocks import Block
from pepbayes.io.table import Rows


def _names(block: Block) -> frozenset[str]:
    return frozenset(factor.expression.name for factor in block.factors)


def centred(
    blocks: Sequence[Block], rows: Rows, cases: Floats, always_there: Callable[[int], bool]
) -> tuple[Block, ...]:
    """Means weigh rows by their cases. `always_there` says if a parent is in with its children."""
    parents = {_names(block) for j, block in enumerate(blocks) if always_there(j)}
    factors = {factor.expression.name: factor for block in blocks for factor in block.factors}

    @cache
    def means(name: str, every_level: bool) -> list[float]:
        factor, values = factors[name], factors[name].values(rows)
        columns = range(len(factor.labels(every_level)))
        return [
            float(np.average(factor.column(values, j, every_level), weights=cases)) for j in columns
        ]

    def with_centres(block: Block) -> Block:
        whole = _names(block)
        chosen: list[str] = []
        for factor in sorted(block.factors, key=lambda f: (bool(f.levels), f.expression.name)):
            name = factor.expression.name
            sets = (some for size in range(len(chosen) + 1) for some in combinations(chosen, size))
            if all(not (rest := whole - {name, *some}) or rest in parents for some in sets):
                chosen.append(name)
        each = zip(block.factors, block.every_level, strict=True)
        centres = [
            means(f.expression.name, every) if f.expression.name in chosen else []
            for f, every in each
        ]
        return replace(block, centres=centres) if chosen else block

    return tuple(with_centres(block) if len(block.factors) > 1 else block for block in blocks)


def to_raw_products(blocks: Sequence[Block]) -> sparse.csr_array:
    """The matrix that takes coefficients, intercept first, to those of uncentred products.

    A centred product is the raw one plus a combination of its parents' raw columns. That is found
    on made-up rows, in which each combination of levels meets enough random numbers.
    """
    starts = list(accumulate((len(block.columns) for block in blocks), initial=1))
    change = sparse.lil_array(sparse.eye_array(starts[-1]))
    position = {_names(block): j for j, block in enumerate(blocks)}
    for j, block in enumerate(blocks):
        if not block.centres:
            continue
        values, names = _made_up_values(block), _names(block)
        subsets = (
            frozenset(some) for size in range(1, len(names)) for some in combinations(names, size)
        )
        parents = sorted(position[some] for some in subsets if some in position)
        raw = [_product(replace(blocks[i], centres=()), values) for i in (*parents, j)]
        below = np.column_stack([np.ones(len(raw[0])), *raw[:-1]])
        shares = np.linalg.lstsq(below, (extra := _product(block, values) - raw[-1]))[0]
        shares[np.abs(shares) < 1e-14 * np.abs(extra).max(axis=0)] = 0
        targets = [0, *(column for i in parents for column in range(starts[i], starts[i + 1]))]
        change[np.ix_(targets, range(starts[j], starts[j + 1]))] = shares
    return sparse.csr_array(change)


def _made_up_values(block: Block) -> dict[str, np.ndarray]:
    shape = [len(factor.levels) for factor in block.factors if factor.levels]
    cells = np.array(block.cells, int) if block.cells else np.array([*np.ndindex(*shape)], int)
    repeats = 2 * int(np.prod([max(f.basis, 1) + 1 for f in block.factors if not f.levels]))
    codes, count = iter(cells.repeat(repeats, axis=0).T), len(cells) * repeats
    random = np.random.default_rng(0)
    return {
        f.expression.name: next(codes)
        if f.levels
        else random.standard_normal((count, f.basis) if f.basis else count)
        for f in block.factors
    }


def _product(block: Block, values: dict[str, np.ndarray]) -> Floats:
    own = [values[factor.expression.name] for factor in block.factors]
    out = np.empty((len(own[0]), len(block.columns)))
    block.multiply(own, out)
    return out
