"""A table and a formula, checked and turned into numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import pandas as pd

from pepbayes.core.arrays import Floats, Ints
from pepbayes.space.terms import Term

if TYPE_CHECKING:
    from pepbayes.design.encoder import Encoder

Family = Literal["gaussian", "binomial", "poisson"]


@dataclass(frozen=True)
class Design:
    """The complete rows of the data as arrays. Every model is fitted to these same rows."""

    family: Family
    x: Floats  # (n, columns), column-major, on the data's own scale, without the intercept
    y: Floats  # the response: measurements, successes or counts
    weights: Floats  # precision weights, trials or exposures; ones where there are none
    offset: Floats  # of a linear model; zeros otherwise (a Poisson offset is log(weights))
    rows: Ints  # where each row stands in the table
    index: pd.Index  # and its label there
    terms: tuple[Term, ...]
    columns: tuple[str, ...]  # a name for each column of x
    encoder: Encoder  # turns new rows into the same columns
    notes: tuple[str, ...]  # what the user should know: dropped rows, the event's label
