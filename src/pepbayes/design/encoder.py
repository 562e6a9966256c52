"""New rows, turned into the columns of a fitted design."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pepbayes.core.arrays import Bools, Floats
from pepbayes.design.response import Response, check_weights, exposure, unexposed
from pepbayes.errors import DataError, listing, suggestion
from pepbayes.formula.blocks import Block, fill_blocks
from pepbayes.formula.factors import Factor
from pepbayes.formula.parsing import variables_of
from pepbayes.io.table import Level, Rows, Table


@dataclass(frozen=True)
class NewRows:
    """Arrays as in `Design`, one row per input row. An unusable row holds zeros, and weight 1."""

    x: Floats
    weights: Floats  # NaN where a precision weight, or a row's number of trials, is not known
    offset: Floats
    y: Floats | None
    index: pd.Index
    usable: Bools  # False where a needed value is missing


@dataclass(frozen=True)
class Encoder:
    """All that a design learnt from its data: levels, knots, centres and the event."""

    formula: str
    outcome: Response
    blocks: tuple[Block, ...]
    offsets: tuple[Factor, ...]
    weights: Factor | None  # the column of precision weights
    array_weights: bool  # weights came as an array, which new rows cannot supply
    array_offset: bool

    @property
    def response(self) -> str:
        return self.outcome.name

    @property
    def event(self) -> Level | None:
        return self.outcome.event

    @property
    def variables(self) -> list[str]:
        """The data columns that the predictors and the offset need."""
        return _variables([*(f for block in self.blocks for f in block.factors), *self.offsets])

    def encode(
        self,
        new: Any,
        *,
        response: bool = False,
        terms: Sequence[int] | None = None,
        rate: bool = False,
    ) -> NewRows:
        """Encode new rows. With `terms`, only those need data, and other columns are zero.

        With `rate`, a Poisson row has one unit of exposure, and so needs no offset.
        """
        poisson = self.outcome.family == "poisson"
        offsets = () if rate and poisson else self.offsets
        if self.array_offset and not (rate and poisson):
            raise DataError(
                "The offset was given as an array, so new rows have none. Put it in a column "
                "and fit again with that column's name."
            )
        table = Table(new)
        blocks = self.blocks if terms is None else [self.blocks[at] for at in terms]
        needed = [*(factor for block in blocks for factor in block.factors), *offsets]
        rows = _complete_rows(table, _variables([*needed, *self.outcome.parts * response]))
        if poisson and (empty := unexposed(offsets, rows)).any():
            if response:  # events without exposure stay, to be refused
                empty &= self.outcome.values(rows)[0] == 0
            rows = Rows(table, rows.positions[~empty])
        offset = sum((factor.values(rows) for factor in offsets), np.zeros(len(rows)))
        if poisson:
            weights, offset = exposure(offset, rows), np.zeros(len(rows))
        else:
            weights = self._weights(table)[rows.positions]
        return NewRows(
            x=_spread(fill_blocks(self.blocks, rows, terms), rows, 0.0),
            weights=_spread(weights, rows, 1.0),
            offset=_spread(offset, rows, 0.0),
            y=_spread(self.outcome.values(rows)[0], rows, 0.0) if response else None,
            index=table.index,
            usable=_spread(np.ones(len(rows), bool), rows, False),
        )

    def _weights(self, table: Table) -> Floats:
        """Trials or precision weights, as far as the new rows give them."""
        grouped = len(self.outcome.parts) == 2
        names = _variables(self.outcome.parts if grouped else filter(None, [self.weights]))
        if grouped and (by_total := self._trials_without_successes(table)) is not None:
            table = by_total
        if not names or not all(name in table for name in names):
            return np.full(len(table), np.nan if self.weights or self.array_weights else 1.0)
        rows = _complete_rows(table, names)
        if self.weights is None:
            return _spread(self.outcome.values(rows)[1], rows, np.nan)
        weights = self.weights.values(rows)
        check_weights(f"The weights {names[0]!r}", weights, rows)
        return _spread(weights, rows, np.nan)

    def _trials_without_successes(self, table: Table) -> Table | None:
        """Under cbind(s, n - s), rows yet to be observed have an n but no s: any s gives that n."""
        successes, failures = (part.expression for part in self.outcome.parts)
        match failures.tree:
            case ast.BinOp(ast.Name(), ast.Sub(), ast.Name()) if successes.tree is None:
                total, *subtracted = failures.variables
                if subtracted == [successes.name] and total in table:
                    return Table(
                        {total: table.numbers(total), successes.name: np.zeros(len(table))}
                    )
        return None

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON, from which `from_dict` rebuilds an encoder that gives the same numbers."""
        from pepbayes.design.saved import encoder_to_dict

        return encoder_to_dict(self)

    @staticmethod
    def from_dict(saved: Any) -> Encoder:
        """Rebuild an encoder. Nothing in `saved` is run; a malformed one raises `DataError`."""
        from pepbayes.design.saved import encoder_fields

        return Encoder(**encoder_fields(saved))


def _variables(factors: Iterable[Factor]) -> list[str]:
    return variables_of(factor.expression for factor in factors)


def _complete_rows(table: Table, names: list[str]) -> Rows:
    if absent := [name for name in names if name not in table]:
        unused = set(table.names).difference(names)
        raise DataError(
            f"The new rows lack the column{'s' * (len(absent) > 1)} "
            f"{listing([repr(name) for name in absent])}.{suggestion(absent[0], sorted(unused))}"
        )
    missing = np.zeros(len(table), bool)
    for name in names:
        missing |= table.missing(name)
    return Rows(table, np.flatnonzero(~missing))


def _spread(values: Any, rows: Rows, filler: float) -> Any:
    """Values for some rows, put in their places among all the table's."""
    if len(rows) == len(rows.table):
        return values
    spread = np.full((len(rows.table), *values.shape[1:]), filler, values.dtype, order="F")
    spread[rows.positions] = values
    return spread
