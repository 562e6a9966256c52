"""Designs whose terms are the columns of a matrix, which stays in the type that it came in."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pepbayes.core.arrays import Ints
from pepbayes.core.lazy import LazyList
from pepbayes.core.matrix import Matrix
from pepbayes.design.design import Design
from pepbayes.design.encoder import Encoder, NewRows
from pepbayes.errors import DataError, OptionError, listing
from pepbayes.families.base import Family
from pepbayes.formula.blocks import Block
from pepbayes.formula.expressions import Expression
from pepbayes.formula.factors import Factor
from pepbayes.formula.limits import check_design_size
from pepbayes.formula.parsing import variables_of
from pepbayes.space.terms import Columns

MANY_COLUMNS = 2000  # beyond this, a table's plain numbers are not taken one column at a time
_CELLS_COPIED = 2**20  # so few are not worth keeping in their own type
_PARTS: dict[str | None, dict[int, list[str]]] = {
    "cbind": {2: ["successes", "failures"]},
    "Surv": {2: ["time", "status"], 3: ["start", "stop", "status"]},
}


@dataclass(frozen=True)
class Named:
    """A checked array or sparse matrix, with a name for each column."""

    values: Any
    names: tuple[str, ...]
    index: pd.Index
    labelled: bool = False  # whether the index is a frame's own

    @staticmethod
    def of(X: Any, names: Sequence[str] | None = None) -> Named:
        """A frame has its own names; those of other columns are by default x0, x1, ..."""
        index = X.index if isinstance(X, pd.DataFrame) else None
        if names is None:  # pyarrow's columns are the values themselves
            names = getattr(X, "column_names", getattr(X, "columns", None))
        values = _numbers(X)
        if values.ndim != 2:
            raise DataError(f"X must have rows and columns, but has the shape {values.shape}.")
        count = values.shape[1]
        own = tuple(f"x{j}" for j in range(count)) if names is None else tuple(map(str, names))
        if len(own) != count:
            raise DataError(f"X has {count:,} columns, where {len(own):,} are needed.")
        if names is not None and len(set(own)) < count:
            repeated = Counter(own).most_common(1)[0][0]
            raise DataError(f"More than one column is called {repeated!r}. Rename all but one.")
        if index is None:
            return Named(values, own, pd.RangeIndex(values.shape[0]))
        return Named(values, own, index, labelled=True)

    def split(self, apart: Sequence[str]) -> tuple[Named, pd.DataFrame]:
        """The other columns, and a frame of those that are named."""
        if not (apart := [name for name in dict.fromkeys(apart) if name in self.names]):
            return self, pd.DataFrame(index=self.index)
        places = [self.names.index(name) for name in apart]
        frame = pd.DataFrame(Matrix(self.values)[:, places], self.index, apart)
        rest = np.delete(np.arange(len(self.names)), places)
        names = tuple(self.names[j] for j in rest)
        return replace(self, values=self.values[:, rest], names=names), frame

    def rows(self, positions: Ints | None = None) -> Any:
        """A `Matrix` of finite values, or a plain array if it is small."""
        whole = positions is None or np.array_equal(positions, np.arange(len(self.index)))
        x = Matrix(self.values, None if whole else positions)
        if cell := x.first_not_finite():
            row = cell[0] if positions is None else positions[cell[0]]
            raise DataError(
                f"{self.names[cell[1]]!r} is {x[:, cell[1]][cell[0]]:g} in row {row + 1}. X must "
                "hold finite numbers: drop such rows, or fill them in."
            )
        return x if np.prod(x.shape) > _CELLS_COPIED else np.asarray(x)


def _numbers(X: Any) -> Any:
    if sparse.issparse(X):
        values = X if X.format in ("csr", "csc") or X.ndim != 2 else X.tocsc()
    elif isinstance(X, pd.DataFrame):
        values = _frame_numbers(X)
    elif np.ma.is_masked(X):
        raise DataError("X has masked values. Drop their rows, or fill them in.")
    else:
        values = np.asarray(X)
    if values.dtype.kind not in "biuf":
        raise DataError(
            f"X must hold real numbers, not values of the type {values.dtype}. For factors, use "
            "select with a formula."
        )
    return values


def _frame_numbers(frame: pd.DataFrame) -> Any:
    kinds = set(frame.dtypes)
    if odd := [kind for kind in kinds if getattr(kind, "kind", "O") not in "biuf"]:
        names = listing([repr(name) for name, kind in frame.dtypes.items() if kind in odd])
        raise DataError(f"X must hold numbers, unlike {names}. For factors, use select.")
    if kinds and all(isinstance(kind, pd.SparseDtype) and kind.fill_value == 0 for kind in kinds):
        return frame.sparse.to_coo().tocsc()
    if kinds and all(isinstance(kind, np.dtype) for kind in kinds):
        return frame.to_numpy(np.result_type(*kinds))
    return frame.to_numpy(float, na_value=np.nan)


def plain_numbers(data: Any, names: Sequence[str]) -> Named | None:
    """Many columns of a pandas frame, unless one needs a closer look than a matrix gets."""
    if len(names) <= MANY_COLUMNS or not isinstance(data, pd.DataFrame):
        return None
    places = data.columns.get_indexer(pd.Index(names)) if data.columns.is_unique else [-1]
    if np.min(places) < 0:
        return None
    if not all(isinstance(t, np.dtype) and t.kind in "iuf" for t in set(data.dtypes.iloc[places])):
        return None
    first, last = places[0], places[-1]
    in_a_row = np.array_equal(places, np.arange(first, last + 1))  # which needs no copy
    found = Named.of(data.iloc[:, slice(first, last + 1) if in_a_row else places])
    return None if Matrix(found.values).first_not_finite() else found


@dataclass(frozen=True, kw_only=True)
class MatrixEncoder(Encoder):
    """New rows may be a table, or a matrix with the columns of the first one."""

    names: tuple[str, ...]  # of the terms
    given: tuple[str, ...]  # of the matrix's columns, which may also hold an offset or weights

    @staticmethod
    def of(encoder: Encoder, names: tuple[str, ...], given: tuple[str, ...]) -> MatrixEncoder:
        """From the encoder of a formula without terms."""
        own = vars(replace(encoder, blocks=LazyList(len(names), partial(_block, names))))
        return MatrixEncoder(**own, names=names, given=given)

    @property
    def without_terms(self) -> Encoder:
        own = {field.name: getattr(self, field.name) for field in fields(Encoder)}
        return replace(Encoder(**own), blocks=())

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys([*self.names, *self.without_terms.variables]))

    def term_names(self, given: Any) -> Any:
        """A whole number is a column's position."""
        own = np.ravel(np.array(super().term_names(given), object)).tolist()
        places = [each for each in own if np.issubdtype(type(each), np.integer)]
        if outside := [each for each in places if not 0 <= each < len(self.given)]:
            raise OptionError(
                f"Positions go from 0 to {len(self.given) - 1:,}, unlike {outside[0]}."
            )
        return [self.given[each] if np.issubdtype(type(each), np.integer) else each for each in own]

    def encode(
        self,
        new: Any,
        *,
        response: bool = False,
        terms: Sequence[int] | None = None,
        rate: bool = False,
    ) -> NewRows:
        if sparse.issparse(new) or isinstance(new, np.ndarray | list):
            if response:
                raise DataError(
                    "A matrix has no response. Pass a table with the columns of X and "
                    f"{listing(variables_of(part.expression for part in self.response.parts))}."
                )
            apart = set(self.given).difference(self.names) if self.given is not self.names else ()
            found, rest = Named.of(new, self.given).split(sorted(apart))
        elif plain := plain_numbers(new, self.names):
            found, rest = plain, new
        else:
            return super().encode(new, response=response, terms=terms, rate=rate)
        rows = self.without_terms.encode(rest, response=response, rate=rate)
        return replace(rows, x=np.asarray(found.rows()) if self.structure.names else found.rows())

    def to_dict(self) -> dict[str, Any]:
        given = None if self.given == self.names else list(self.given)
        return self.without_terms.to_dict() | {
            "matrix": {"terms": list(self.names), "given": given}
        }


def _block(names: tuple[str, ...], at: int) -> Block:
    return Block((Factor(Expression.of_column(names[at])),), (False,), [(0,)])


def with_matrix(design: Design, x: Named, given: tuple[str, ...] | None = None) -> Design:
    """A design without terms, with a term for each column of x."""
    encoder = MatrixEncoder.of(design.encoder, x.names, given or x.names)
    terms = Columns(x.names)
    values = x.rows(design.rows)
    if encoder.structure.names:  # groups and robust errors work on all the columns at once
        check_design_size(*values.shape)
        values = np.asarray(values)
    return replace(design, x=values, terms=terms, columns=x.names, encoder=encoder)


def response_table(
    y: Any, strata: Any, family: Family, x: Named
) -> tuple[str, str, dict[str, Any]]:
    """The formula's left side and its strata, and the columns that they name."""
    if y is None or isinstance(y, str) or sparse.issparse(y) or not np.ndim(y):
        raise DataError("y must hold the response's values, one for each row of X.")
    if np.ndim(y) == 1:
        label = y.name if isinstance(y, pd.Series) and isinstance(y.name, str) else "y"
        parts = {label: y}
    else:
        frame = y if isinstance(y, pd.DataFrame) else pd.DataFrame(np.asarray(y))
        labels = {1: ["y"], **_PARTS.get(family.response_form, {})}.get(frame.shape[1])
        if labels is None:
            raise DataError(
                f"y has {frame.shape[1]:,} columns: see select_matrix for what it can hold."
            )
        own = (column if frame is y else column.to_numpy() for _, column in frame.items())
        parts = dict(zip(labels, own, strict=True))
    if len(parts) == 1 and family.response_form == "Surv":
        raise DataError("y must have the columns time and status, or start, stop and status.")
    columns: dict[str, Any] = {}
    for name, values in (*parts.items(), *[("strata", strata)] * (strata is not None)):
        what = "strata" if values is strata else "y"
        if np.ndim(values) != 1 or len(values) != len(x.index):
            raise DataError(
                f"X has {len(x.index):,} rows, but {what} has the shape {np.shape(values)}."
            )
        if isinstance(values, pd.Series):
            if x.labelled and not values.index.equals(x.index):
                raise DataError(
                    f"X and {what} have different indexes. Put their rows in one order."
                )
            values = values.array
        while name in columns or name in x.names:
            name += "_"
        columns[name] = values
    texts = [Expression.of_column(name).text for name in columns]
    left = (
        f"{family.response_form}({', '.join(texts[: len(parts)])})" if len(parts) > 1 else texts[0]
    )
    return left, "" if strata is None else f" + strata({texts[-1]})", columns
