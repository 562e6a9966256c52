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
        names = found.names
        if len(names) > 1 + bool(found.absorb and found.cluster):
            raise OptionError(
                f"{names[0]} cannot be combined with {names[-1]}. Of the options for grouped, "
                "unruly and incomplete rows, only absorb and cluster go together."
            )
        if found.group and not family.least_squares:
            instead = f" Use {option('cluster', found.group)}." * family.has_row_scores
            instead += f" Use strata({found.group})." * family.has_strata
            raise OptionError(f"{names[0]} is for linear models, not {family.name} ones.{instead}")
        if found.robust and not family.has_row_scores:
            raise OptionError(f"{names[0]} is not supported for {family.described}.")
        if found.impute and (obstacle := obstacle_to_imputation(model, formulas[0], family)):
            raise OptionError(f"{names[0]} is not supported for {obstacle}.")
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
    def summarised(self) -> bool:
        """Whether models are scored from the full model's estimate and its covariance."""
        return self.robust or self.impute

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

    def groups_of(self, rows: Rows) -> Ints:
        """Each new row's group. An unseen one is -1, or is refused if the groups are absorbed."""
        assert self.group
        labels, known = as_labels(rows.column(self.group)), list(self.levels)
        if self.absorb:
            return code_levels(self.group, labels, known, rows)
        return match_levels(labels.levels, known)[labels.codes]

    def assumptions(self, family: Family) -> str:
        """What follows "It assumes"."""
        said = family.assumptions
        if self.robust:
            said = "a mean that is right, in which the terms add up on the scale of the link; and "
            said += (
                f"rows that are independent unless they share their {self.cluster}"
                if self.cluster
                else "independent rows, whose variances may differ in any way"
            )
        if self.random_intercept:
            said = (
                f"a normal effect for each {self.group}, unrelated to the terms, whose standard "
                f"deviation over the errors' is half-Cauchy; and given those, {said}"
            )
        if self.impute:
            said += "; and values that are missing at random, given the response and the rest"
        return f"a fixed effect for each {self.absorb}; {said}" if self.absorb else said


def obstacle_to_imputation(model: Model, formula: Formula, family: Family) -> str | None:
    """The imputation takes the rows to be independent and alike."""
    obstacles = {
        family.described: not family.imputable,
        "rows with precision weights": model.weights is not None,
        "grouped trials, in cbind()": formula.response_form == "cbind",
        "strata()": formula.strata,
        "delayed entry, in Surv(start, stop, status)": len(formula.response) > 2,
    }
    return next((name for name, present in obstacles.items() if present), None)
