"""Rows with missing predictors, kept for imputation.

Each missing cell gets a stand-in, an observed value of its column, so that terms are encoded as
usual. The imputation starts from the stand-ins, and replaces every column that was made from one.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pepbayes.core.arrays import Bools
from pepbayes.errors import DataError, listing
from pepbayes.io.table import Labels, Rows, Table

_NOTABLE_LOSS = 0.1


def with_stand_ins(
    rows: Rows, names: Sequence[str], notes: list[str]
) -> tuple[Rows, dict[str, Bools]]:
    """The rows in a table without gaps, and for each incomplete column, which of them lack it."""
    table, filled, missing = rows.table, {}, {}
    for name in names:
        if not (absent := table.missing(name)[rows.positions]).any():
            continue
        if absent.all():
            raise DataError(f"{name!r} is wholly missing. Leave it out of the formula.")
        source, random = np.arange(len(table)), np.random.default_rng(list(name.encode()))
        source[rows.positions[absent]] = random.choice(rows.positions[~absent], absent.sum())
        column, missing[name] = table.column(name), absent
        filled[name] = (
            replace(column, codes=column.codes[source])
            if isinstance(column, Labels)
            else column[source]
        )
    if missing:
        count = np.any([*missing.values()], axis=0).sum()
        notes.append(
            f"Imputed the missing values of {count:,} of {len(rows):,} rows, in "
            f"{_by_count(missing)}. This assumes that whether a value is missing does not depend "
            "on that value, given the response and the other columns."
        )
    return Rows(table.with_columns(filled), rows.positions), missing


def advice(table: Table, required: Sequence[str], predictors: Sequence[str], kept: int) -> str:
    """A sentence that names the option, if missing predictors alone cost many rows."""
    if kept >= (1 - _NOTABLE_LOSS) * len(table):
        return ""
    usable = ~np.any([table.missing(name) for name in required], axis=0)
    if usable.sum() - kept <= _NOTABLE_LOSS * len(table):
        return ""
    missing = {name: absent for name in predictors if (absent := table.missing(name) & usable).any()}
    blamed = sorted(missing, key=lambda name: -missing[name].sum())
    return (
        f" To keep {usable.sum() - kept:,} of them, use missing='impute' (--incomplete impute), or "
        f"leave out {listing(blamed)}."
    )


def _by_count(missing: dict[str, Bools]) -> str:
    ranked = sorted((-absent.sum(), name) for name, absent in missing.items())
    return listing([f"{name} ({-count:,})" for count, name in ranked])
