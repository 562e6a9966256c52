"""A table and a formula, checked and turned into numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.design.encoder import Encoder
from pepbayes.families.base import Family, Response
from pepbayes.io.table import Column
from pepbayes.space.terms import Term


@dataclass(frozen=True)
class Design:
    """The usable rows of the data as arrays. Every model is fitted to these same rows."""

    family: Family
    # (n, columns), column-major, on the data's own scale, without the intercept; or a `Matrix`
    x: Floats
    response: Response
    rows: Ints  # where each row stands in the table
    index: pd.Index  # and its label there
    terms: Sequence[Term]
    columns: tuple[str, ...]  # a name for each column of x
    encoder: Encoder  # turns new rows into the same columns
    notes: tuple[str, ...]  # what the user should know: dropped rows, the event's label
    codes: Mapping[str, Ints] = field(default_factory=dict)  # each factor's level in each row
    inputs: Mapping[str, Column] | None = None  # the variables that are not columns of x
    clusters: Ints | None = None  # each row's
    missing: Mapping[str, Bools] = field(default_factory=dict)  # by variable: the rows that lack it
    stands_for: int | None = None  # n, if the rows were made up to have the moments of so many

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.stands_for or len(self.x)

    @property
    def complete(self) -> Bools:
        """Whether each row is as observed, with no imputed value in x."""
        return ~np.any([np.zeros(len(self.x), np.bool_), *self.missing.values()], axis=0)
