"""Matched sets of one case and its controls: a partial likelihood with one time for each set."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from pepbayes.core.arrays import Floats, Ints
from pepbayes.errors import DataError, FormulaError
from pepbayes.families.base import LARGEST_LOG_RATE, TAILS, USE_FREQUENCIES, Family, Response
from pepbayes.families.binomial import fit_binary
from pepbayes.families.partial import Partial, Slots
from pepbayes.formula.factors import Factor
from pepbayes.formula.parsing import Formula
from pepbayes.io.table import Level, Rows


class PartialFamily(Family):
    """What conditional logistic and Cox models share. eta is 0 at the columns' means."""

    instead_of_weights = USE_FREQUENCIES
    has_intercept, has_strata, has_event, least_g = False, True, True, 5.0
    has_row_scores = False

    def working_response(self, response: Response) -> Floats:
        """Martingale residuals of the null model."""
        slots, risk = Slots.of(response), np.exp(response.offset - response.offset.max())
        risk, ends = risk * (slots.first <= slots.last), slots.total + 1
        first, after = np.minimum(slots.first, slots.total), slots.last + 1
        at_risk = (np.bincount(first, risk, ends) - np.bincount(after, risk, ends)).cumsum()[:-1]
        hazard = np.bincount(slots.last[slots.events]) / np.maximum(at_risk, 1e-12)
        cumulative = np.append(0, hazard.cumsum())
        return response.y - risk * (cumulative[after] - cumulative[first])

    def compared_within(self, response: Response) -> Ints:
        slots = Slots.of(response)
        return np.where(slots.first <= slots.last, slots.opening, -1)

    def likelihood(self, x: Floats, response: Response) -> Partial:
        partial = Partial.of(x, response)
        own = response.offset[partial.event_row] - partial.log_risk_sums(response.offset)
        return partial._replace(null_value=own.sum())

    def rate(self, eta: Floats, response: Response) -> Floats:
        return np.exp(np.minimum(eta + response.offset, LARGEST_LOG_RATE))

    def log_density(self, eta: Floats, response: Response) -> Floats:
        raise DataError(f"A {self.name} model has no density for a single row.")

    def observation_interval(
        self, rate: Floats, response: Response, level: float, draws: Mapping[str, Floats]
    ) -> Floats:
        raise DataError(f"A {self.name} model has no interval for a new observation.")


class ConditionalLogistic(PartialFamily):
    """The rate is a row's odds of being the case, relative to those of an average row."""

    name, title, ratio, unit = "conditional-logistic", "Conditional logistic", "odds", "set"
    assumptions = (
        "independent matched sets, and within each log odds that are linear in the columns"
    )
    extremes, relative = "cases", True
    imputable = False

    def fit_response(self, formula: Formula, event: Any, rows: Rows) -> tuple[Factor, ...]:
        self.check_form(formula, None)
        if not formula.strata:
            raise FormulaError("Name the matched sets, as in 'case ~ x + strata(set)'.")
        return (fit_binary(formula.response[0], event, rows),)

    def accepts(self, parts: tuple[Factor, ...]) -> bool:
        return [len(part.levels or ()) for part in parts] == [2]

    def check(self, response: Response, rows: Rows) -> None:
        member, cases, _ = _sets(response)
        if (several := (cases[member] > 1) & (response.y > 0)).any():
            raise DataError(
                f"The set of {rows.first(several)} has {cases[member[several.argmax()]]:g} cases. "
                "Each set may have only one. For larger groups, use family='binomial' and keep "
                "the group as a factor."
            )

    def constant(self, response: Response) -> str | None:
        return None if self.sample_size(response) else "has no set with a case and a control"

    def remarks(self, parts: tuple[Factor, ...], response: Response) -> list[str]:
        sets, used = len(_sets(response)[1]), int(self.sample_size(response))
        lost = f"{sets - used:,} of the {sets:,} sets lack a case or a control, and add nothing."
        return [lost] * (used < sets)

    def sample_size(self, response: Response) -> float:
        _, cases, size = _sets(response)
        return float(((cases > 0) & (cases < size)).sum())

    def expected(self, rate: Floats, response: Response) -> Floats:
        """Each row's chance of being its set's case."""
        member, cases, _ = _sets(response)
        return rate * (cases / np.bincount(member, rate).clip(1e-300))[member]

    def variance(self, rate: Floats, response: Response) -> Floats:
        return rate * (1 - rate)

    def mean_interval(self, mean: Floats, weight: Floats, squares: Floats, rows: Ints) -> Floats:
        return special.betaincinv(mean * weight + 0.5, (1 - mean) * weight + 0.5, TAILS)

    def outcome(self, response: str, event: Level | None) -> str:
        return f"the odds of {response} = {event} within a set"

    def quantity(self, response: str, weighted: bool) -> str:
        return "chance of being the case"


def _sets(response: Response) -> tuple[Ints, Floats, Ints]:
    """Each row's set, and each set's cases and size."""
    member = np.unique(response.stratum, return_inverse=True)[1]
    return member, np.bincount(member, response.y).astype(float), np.bincount(member)
