"""How the rows depart from independent, complete and alike: the options, and what they may join."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pepbayes.core.arrays import Ints
from pepbayes.errors import DataError, FormulaError, OptionError
from pepbayes.families.base import Family
from pepbayes.formula.expressions import Expression
from pepbayes.formula.levels import code_levels
from pepbayes.formula.parsing import Formula
from pepbayes.io.settings import option
from pepbayes.io.table import Level, Rows, as_labels, match_levels
from pepbayes.options import Model

_FEWEST_GROUPS = 3


@dataclass(frozen=True)
class RowStructure:
    """The first three fields name columns of the data."""

    absorb: str | None = None
    random_intercept: str | None = None
    cluster: str | None = None
    robust: bool = False  # also set under clusters
    impute: bool = False
    levels: Sequence[Level] = ()  # of the `group` column

    @staticmethod
    def of(model: Model, formulas: Sequence[Formula], family: Family) -> RowStructure:
        """Refuses what is not derived."""
        group, *others = {formula.group for formula in formulas}
        if others:
            raise FormulaError(
                "Write the same random intercept in both models. A Bayes factor for the random "
                "intercept itself is not supported."
            )
        robust = model.errors == "robust" or model.cluster is not None
        found = RowStructure(model.absorb, group, model.cluster, robust, model.missing == "impute")
        if len(names := found.names) > 1 and not (len(names) == 2 and found.absorb and found.cluster):
            raise OptionError(
                f"{names[0]} cannot be combined with {names[-1]}. Of the options for grouped, "
                "unruly and incomplete rows, only absorb and cluster go together."
            )
        if found.group is not None and not family.least_squares:
            instead = f" Use {option('cluster', found.group)}." * family.has_row_scores
            raise OptionError(f"{names[0]} is for linear models, not {family.name} ones.{instead}")
        if names and not family.has_row_scores:
            raise OptionError(f"{names[0]} is not supported in a {family.name} model.")
        if found.impute and (model.weights is not None or len(formulas[0].response) > 1):
            raise OptionError(
                f"{names[0]} cannot be combined with precision weights or grouped trials: the "
                "imputation takes all rows to be alike."
            )
        return found

    @property
    def names(self) -> list[str]:
        """The options in use, as a call spells them."""
        used = {
            f"absorb={self.absorb!r}": self.absorb,
            f"(1 | {self.random_intercept})": self.random_intercept,
            f"cluster={self.cluster!r}" if self.cluster else "errors='robust'": self.robust,
            "missing='impute'": self.impute,
        }
        return [name for name, given in used.items() if given]

    @property
    def group(self) -> str | None:
        """The column whose levels each have an effect."""
        return self.absorb or self.random_intercept

    @property
    def columns(self) -> list[Expression]:
        """Those that `.` leaves out."""
        return [Expression.of_column(name) for name in (self.group, self.cluster) if name]

    @property
    def absorbed(self) -> int:
        """The rank that absorbed groups add to the intercept."""
        return len(self.levels) - 1 if self.absorb else 0

    def fitted(self, rows: Rows) -> tuple[RowStructure, Ints | None, Ints | None]:
        """With the groups' levels; and each row's group and cluster, where there are any."""
        clusters = as_labels(rows.column(self.cluster)).codes if self.cluster else None
        if self.group is None:
            return self, None, clusters
        labels = as_labels(rows.column(self.group))
        if len(labels.levels) == len(rows):
            raise DataError(
                f"Every row has its own {self.group!r}, so {self.names[0]} leaves nothing to "
                "compare within groups."
            )
        if self.random_intercept and len(labels.levels) < _FEWEST_GROUPS:
            raise DataError(
                f"{self.names[0]} needs at least {_FEWEST_GROUPS} groups, not "
                f"{len(labels.levels)}. Use {option('absorb', self.group)}."
            )
        if clusters is not None:
            of_group = np.empty(len(labels.levels), clusters.dtype)
            of_group[labels.codes] = clusters
            if (split := of_group[labels.codes] != clusters).any():
                raise DataError(
                    f"Each absorbed {self.absorb!r} must lie within one {self.cluster!r}, but that "
                    f"of {rows.first(split)} lies in several."
                )
        return replace(self, levels=labels.levels), labels.codes, clusters

    def groups_of(self, rows: Rows) -> Ints | None:
        """For each row of a new table, its group; -1 for one that the fit has not seen."""
        if self.group is None:
            return None
        labels, codes = as_labels(rows.column(self.group)), np.full(len(rows.table), -1)
        codes[rows.positions] = (
            code_levels(self.group, labels, list(self.levels), rows)
            if self.absorb
            else match_levels(labels.levels, list(self.levels))[labels.codes]
        )
        return codes

    def assumptions(self, family: Family) -> str:
        """What follows "It assumes"."""
        if self.cluster:
            said = f"that rows are independent unless they share a {self.cluster}"
        elif self.robust:
            said = "independent rows, whose variances may differ in any way"
        elif self.random_intercept:
            said = (
                f"a normal effect for each {self.group}, unrelated to the terms, whose standard "
                f"deviation over the errors' is half-Cauchy; and given those, {family.assumptions}"
            )
        elif self.impute:
            said = (
                f"{family.assumptions}; and that values are missing at random, given the response "
                "and the observed columns"
            )
        else:
            said = family.assumptions
        return said + f", after a fixed effect for each {self.absorb}" * bool(self.absorb)
