"""Rows with missing predictors, kept for imputation.

Each missing cell gets a stand-in, an observed value of its column, so that terms are encoded as
usual. The imputation starts from the stand-ins, and replaces every column that was made from one.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pepbayes.core.arrays import Bools
from pepbayes.core.text import Remark
from pepbayes.errors import DataError, listing
from pepbayes.io.table import Labels, Rows, Table

_NOTABLE_LOSS = 0.1


def with_stand_ins(
    rows: Rows, names: Sequence[str], notes: list[str]
) -> tuple[Rows, dict[str, Bools]]:
    """The rows in a table without gaps, and for each incomplete column, which of them lack it."""
    table, missing = rows.table, _gaps(rows, names)
    for name, absent in missing.items():
        if absent.all():
            raise DataError(f"{name!r} is wholly missing. Leave it out of the formula.")
        column, observed = table.column(name), rows.positions[~absent]
        values: np.ndarray = column.codes if isinstance(column, Labels) else column
        # Evenly spaced quantiles leave the column's centre and knots nearly as they are.
        ordered, count = np.sort(values[observed]), absent.sum()
        quantiles = (np.random.default_rng(list(name.encode())).permutation(count) + 0.5) / count
        filled = np.array(values)
        filled[rows.positions[absent]] = ordered[(quantiles * len(ordered)).astype(int)]
        table = table.with_column(
            name, replace(column, codes=filled) if isinstance(column, Labels) else filled
        )
    notes.append(
        f"Imputed the missing values of {np.any([*missing.values()], axis=0).sum():,} of "
        f"{len(rows):,} rows, in {_by_count(missing)}. This assumes that whether a value is "
        "missing does not depend on that value, given the response and the other columns."
        if missing
        else Remark("No predictor is missing, so nothing was imputed.")
    )
    return Rows(table, rows.positions), missing


def advice(table: Table, required: Sequence[str], predictors: Sequence[str], kept: int) -> str:
    """A sentence that names the option, if missing predictors alone cost many rows."""
    usable = np.flatnonzero(~np.any([table.missing(name) for name in required], axis=0))
    if len(usable) - kept <= _NOTABLE_LOSS * len(table):
        return ""
    missing = _gaps(Rows(table, usable), predictors)
    alone = np.sum([*missing.values()], axis=0) == 1
    worst = max(missing, key=lambda name: (missing[name] & alone).sum(), default=None)
    if worst is None:
        return ""
    gain = (missing[worst] & alone).sum()
    return (
        f" With missing='impute' (--incomplete impute), {len(usable) - kept:,} of them would stay"
        + (f"; without {worst}, {gain:,} would." if 4 * gain >= len(usable) - kept else ".")
    )


def _gaps(rows: Rows, names: Sequence[str]) -> dict[str, Bools]:
    each = ((name, rows.table.missing(name)[rows.positions]) for name in names)
    return {name: absent for name, absent in each if absent.any()}


def _by_count(missing: dict[str, Bools]) -> str:
    ranked = sorted((-absent.sum(), name) for name, absent in missing.items())
    return listing([f"{name} ({-count:,})" for count, name in ranked])
