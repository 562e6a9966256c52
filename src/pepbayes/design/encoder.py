"""New rows, turned into the columns of a fitted design."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pepbayes.core.arrays import Bools, Floats
from pepbayes.design.response import ResponseEncoder, complete_rows, unexposed
from pepbayes.design.structure import RowStructure
from pepbayes.errors import DataError, listing, suggestion
from pepbayes.families.base import Response
from pepbayes.formula.blocks import Block, fill_blocks
from pepbayes.formula.factors import Factor
from pepbayes.formula.parsing import variables_of
from pepbayes.io.table import Rows, Table


@dataclass(frozen=True)
class NewRows:
    """Arrays as in `Design`, one row per input row. An unusable row holds zeros and ones."""

    x: Floats
    response: Response
    index: pd.Index
    usable: Bools  # False where a needed value is missing


@dataclass(frozen=True)
class Encoder:
    """All that a design learnt from its data: levels, knots, centres and the event."""

    formula: str
    response: ResponseEncoder
    blocks: tuple[Block, ...]
    structure: RowStructure = field(default_factory=RowStructure)

    @property
    def variables(self) -> list[str]:
        """The data columns that the predictors and the offset need."""
        factors = (factor for block in self.blocks for factor in block.factors)
        return self._and_group(_variables([*factors, *self.response.for_predictions]))

    def _and_group(self, names: list[str]) -> list[str]:
        group = self.structure.group
        return names if group is None or group in names else [*names, group]

    def encode(
        self,
        new: Any,
        *,
        response: bool = False,
        terms: Sequence[int] | None = None,
        rate: bool = False,
    ) -> NewRows:
        """Encode new rows. With `terms`, only those need data, and other columns are zero.

        With `rate`, a row has one unit of any exposure, and so needs no offset for it.
        """
        left, family = self.response, self.response.family
        if rate and family.has_exposure:
            left = replace(left, offsets=(), array_offset=False)
        if left.array_offset:
            raise DataError(
                "The offset was given as an array, so new rows have none. Put it in a column "
                "and fit again with that column's name."
            )
        table = Table(new)
        blocks = self.blocks if terms is None else [self.blocks[at] for at in terms]
        needed = [*(factor for block in blocks for factor in block.factors), *left.for_predictions]
        needed += (*left.parts, *left.strata) * response
        rows = _complete_rows(table, self._and_group(_variables(needed)))
        if family.has_exposure and (empty := unexposed(left.offsets, rows)).any():
            if response:  # events without exposure stay, to be refused
                empty &= family.read(left.parts, rows).y == 0
            rows = Rows(table, rows.positions[~empty])
        seen = (
            family.read(left.parts, rows) if response else Response.of(np.full(len(rows), np.nan))
        )
        given = {"offset": left.offset(rows, {}), "start": seen.start, "stop": seen.stop}
        if response or any(factor.levels for factor in left.strata):
            given["stratum"] = left.stratum(rows)
        if self.structure.group:
            given["stratum"] = self.structure.groups_of(rows).astype(float)
        known = {name: _spread(values, rows, 0.0) for name, values in given.items()}
        for name, values in (("weights", self._weights(table)), ("trials", self._trials(table))):
            known[name] = _spread(values[rows.positions], rows, 1.0)
        return NewRows(
            _spread(fill_blocks(self.blocks, rows, terms), rows, 0.0),
            Response.of(_spread(seen.y, rows, 0.0), **known),
            table.index,
            _spread(np.ones(len(rows), bool), rows, False),
        )

    def _weights(self, table: Table) -> Floats:
        """Precision weights, as far as the new rows give them."""
        left = self.response
        if left.weights is None or not all(name in table for name in _variables([left.weights])):
            return np.full(len(table), np.nan if left.weights or left.array_weights else 1.0)
        rows = _complete_rows(table, _variables([left.weights]))
        return _spread(left.precision(rows, {}), rows, np.nan)

    def _trials(self, table: Table) -> Floats:
        """Those that the columns in cbind give, and 1 if the new rows lack the columns."""
        left, names = self.response, _variables(self.response.parts)
        if len(left.parts) > 1 and left.family.has_trials:
            table = self._trials_without_successes(table) or table
            if all(name in table for name in names):
                rows = _complete_rows(table, names)
                return _spread(left.family.read(left.parts, rows).trials, rows, np.nan)
        return np.ones(len(table))

    def _trials_without_successes(self, table: Table) -> Table | None:
        """Under cbind(s, n - s), rows yet to be observed have an n but no s: any s gives that n."""
        successes, failures = (part.expression for part in self.response.parts)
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
    return complete_rows(table, map(table.missing, names))


def _spread(values: Any, rows: Rows, filler: float) -> Any:
    """Values for some rows, put in their places among all the table's."""
    if len(rows) == len(rows.table):
        return values
    spread = np.full((len(rows.table), *values.shape[1:]), filler, values.dtype, order="F")
    spread[rows.positions] = values
    return spread
