"""A term's block of columns: the products of its factors' columns."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pepbayes.core.arrays import Bools, Floats
from pepbayes.core.rank import independent_columns
from pepbayes.errors import DataError
from pepbayes.formula.expressions import Expression
from pepbayes.formula.factors import Factor, fit_factor
from pepbayes.formula.limits import check_design_size, check_sizes, check_term_width
from pepbayes.formula.parsing import Product
from pepbayes.io.table import Rows


@dataclass(frozen=True)
class Block:
    """How to make a term's columns."""

    factors: tuple[Factor, ...]
    every_level: tuple[bool, ...]  # whether a factor has a column per level, not contrasts
    columns: Sequence[tuple[int, ...]]  # for each column, which of each factor's it multiplies
    cells: list[list[int]] | None = None  # the combinations of levels in the fit, if not all
    centres: Sequence[Sequence[float]] = ()  # for each factor, what is taken from its columns

    @property
    def name(self) -> str:
        return ":".join([factor.expression.name for factor in self.factors])

    @property
    def column_names(self) -> list[str]:
        names = [
            [factor.expression.name + label for label in factor.labels(every)]
            for factor, every in zip(self.factors, self.every_level, strict=True)
        ]
        return [":".join([names[i][j] for i, j in enumerate(picks)]) for picks in self.columns]

    def fill(self, rows: Rows, out: Floats) -> None:
        """Write the columns for these rows into `out`."""
        values = [factor.values(rows) for factor in self.factors]
        if self.cells is not None:
            self._refuse_empty_cells(rows, values)
        with np.errstate(over="ignore", invalid="ignore"):
            self.multiply(values, out)
        if len(values) > 1 and not np.isfinite(out).all():
            overflow = np.asarray(~np.isfinite(out).all(axis=1))
            raise DataError(f"{self.name!r} overflows in {rows.first(overflow)}.")

    def multiply(self, values: Sequence[Any], out: Floats) -> None:
        """The same, from each factor's values."""
        for at, picks in enumerate(self.columns):
            for i, j in enumerate(picks):
                column = self.factors[i].column(values[i], j, self.every_level[i])
                if self.centres and self.centres[i]:
                    column = column - self.centres[i][j]
                out[:, at] = out[:, at] * column if i else column

    def in_empty_cells(self, values: Sequence[Any]) -> Bools:
        """The rows whose combination of levels the fit has not seen, given that it has `cells`."""
        codes = [codes for factor, codes in zip(self.factors, values, strict=True) if factor.levels]
        seen = np.zeros([len(factor.levels) for factor in self.factors if factor.levels], bool)
        seen[tuple(np.array(self.cells).T)] = True
        return ~seen[tuple(codes)]

    def _refuse_empty_cells(self, rows: Rows, values: list[Any]) -> None:
        levels = [factor.levels for factor in self.factors if factor.levels]
        codes = [codes for factor, codes in zip(self.factors, values, strict=True) if factor.levels]
        if (empty := self.in_empty_cells(values)).any():
            row = np.argmax(empty)
            cell = " with ".join(
                repr(each[at[row]]) for each, at in zip(levels, codes, strict=True)
            )
            raise DataError(
                f"{self.name!r} has no value in {rows.first(empty)}: the fit has not seen {cell}."
            )


def fit_blocks(
    terms: Sequence[Product], rows: Rows, notes: list[str], groups: Collection[object]
) -> list[Block]:
    """Decide each term's columns, lower orders first. `groups` may have a level for each row."""
    check_design_size(len(rows), len(terms))
    expressions = dict.fromkeys(itertools.chain.from_iterable(terms))
    fitted = {each: fit_factor(each, rows, each in groups) for each in expressions}
    check_sizes(terms, {each: len(f.labels(False)) for each, f in fitted.items()}, len(rows))
    blocks = []
    alike: dict[frozenset[Expression], list[Block]] = {}  # by the numeric factors that they have
    for term in terms:
        factors = tuple([fitted[expression] for expression in term])
        numeric = frozenset([factor.expression for factor in factors if not factor.levels])
        earlier = alike.setdefault(numeric, [])
        # As in R, contrasts code a factor only when the rest of the term is already spanned.
        every_level = tuple(
            [bool(f.levels) and not _spanned(set(term) - {f.expression}, earlier) for f in factors]
        )
        widths = [len(f.labels(every)) for f, every in zip(factors, every_level, strict=True)]
        check_term_width(term, math.prod(widths))
        columns = [picks[::-1] for picks in itertools.product(*map(range, widths[::-1]))]
        block = Block(factors, every_level, columns)
        if len(factors) - len(numeric) > 1:
            block = _without_redundant_columns(block, earlier, rows, notes)
        earlier.append(block)
        blocks.append(block)
    return blocks


def fill_blocks(blocks: Sequence[Block], rows: Rows, wanted: Sequence[int] | None = None) -> Floats:
    """The design matrix, with zeros for the terms that are not wanted."""
    starts = [0, *itertools.accumulate(len(block.columns) for block in blocks)]
    x = np.zeros((len(rows), starts[-1]), order="F")
    for at in range(len(blocks)) if wanted is None else wanted:
        blocks[at].fill(rows, x[:, starts[at] : starts[at + 1]])
    return x


def _expressions(block: Block) -> set[Expression]:
    return {factor.expression for factor in block.factors}


def _spanned(rest: set[Expression], earlier: list[Block]) -> bool:
    return not rest or any(rest <= _expressions(block) for block in earlier)


def _without_redundant_columns(
    block: Block, earlier: list[Block], rows: Rows, notes: list[str]
) -> Block:
    """Drop the columns that, on the cells with data, repeat the term's others or its parents'."""
    categorical = [factor for factor in block.factors if factor.levels]
    shape = [len(factor.levels or ()) for factor in categorical]
    flat = np.ravel_multi_index([factor.values(rows) for factor in categorical], shape)
    cells = np.unravel_index(np.unique(flat), shape)
    codes = {factor.expression: at for factor, at in zip(categorical, cells, strict=True)}
    filled, empty = len(cells[0]), math.prod(shape) - len(cells[0])
    if not empty and not any(block.every_level):
        return block

    def level_picks(of: Block, picks: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
        return tuple((i, j) for i, j in enumerate(picks) if of.factors[i].levels)

    def on_cells(of: Block) -> dict[tuple[tuple[int, int], ...], Floats]:
        columns = {level_picks(of, picks): np.ones(filled) for picks in of.columns}
        for picks, column in columns.items():
            for i, j in picks:
                factor = of.factors[i]
                column *= factor.column(codes[factor.expression], j, of.every_level[i])
        return columns

    parents = [each for each in earlier if _expressions(each) < _expressions(block)]
    before = [column for parent in parents for column in on_cells(parent).values()]
    own = on_cells(block)
    matrix = np.column_stack([*before, *own.values()])
    added = set(independent_columns(matrix, centre=len(categorical) == len(block.factors)))
    kept = {picks for at, picks in enumerate(own, len(before)) if at in added}
    columns = [picks for picks in block.columns if level_picks(block, picks) in kept]
    if not columns:
        raise DataError(
            f"{block.name!r} cannot be estimated: too few combinations of its levels have data. "
            f"Leave it out of the formula ('- {block.name}')."
        )
    if not empty:
        return replace(block, columns=columns)
    notes.append(
        f"{block.name} has no data for {empty:,} of its {filled + empty:,} combinations of levels, "
        f"so it keeps {len(columns):,} of its {len(block.columns):,} columns and cannot predict "
        "for those combinations."
    )
    return replace(block, columns=columns, cells=np.transpose(cells).tolist())
