"""Logistic regression: y successes in m trials, with l = y eta - m log(1 + e^eta).

Under a dispersion alpha a row counts as y / f in m / f trials, with f = 1 + alpha (m - 1), and a
new count is beta-binomial.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from pepbayes.core import vectorised
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, implements
from pepbayes.errors import DataError, FormulaError, listing
from pepbayes.families.base import TAILS, Family, Response, read_counts, thinness_of
from pepbayes.families.events import find_event
from pepbayes.families.likelihood import RowSum, Work, canonical_terms, row_terms
from pepbayes.formula.expressions import Expression
from pepbayes.formula.factors import Factor, refuse_lookalikes
from pepbayes.formula.parsing import Formula
from pepbayes.formula.transforms import State
from pepbayes.io.table import Level, Rows, as_labels


class Binomial(Family):
    """A binary response is a factor whose levels are (other, event)."""

    name, title, unit = "binomial", "Logistic", "trial"
    ratio: ClassVar[str | None] = "odds"
    assumptions = "independent trials, and log odds that are linear in the columns"
    instead_of_weights = "cbind(successes, failures)"
    published_prior = "dr-pep"
    compared_priors: ClassVar[tuple[str, ...]] = (
        "dr-pep",
        "cr-pep",
        "dr-pep-hyper-delta",
        "dr-pep-hyper-delta-n",
        "bic",
    )
    canonical = has_trials = has_event = True
    link, response_form = "logit", "cbind"
    inverse_link: ClassVar[str | None] = "expit"
    most_dispersion = 1.0

    def fit_response(self, formula: Formula, event: Any, rows: Rows) -> tuple[Factor, ...]:
        if not formula.response_form:
            return (fit_binary(formula.response[0], event, rows),)
        return super().fit_response(formula, event, rows)

    def accepts(self, parts: tuple[Factor, ...]) -> bool:
        return [len(part.levels or ()) for part in parts] in ([2], [0, 0])

    def fitted_to(self, parts: tuple[Factor, ...], has_offset: bool) -> Family:
        from pepbayes.families.links import OffsetLogit

        return OffsetLogit() if has_offset and self.canonical else self

    def read(self, parts: tuple[Factor, ...], rows: Rows) -> Response:
        if len(parts) == 1:
            return super().read(parts, rows)
        successes, failures = (read_counts(part, rows) for part in parts)
        return Response.of(successes, trials=successes + failures)

    def constant(self, response: Response) -> str | None:
        y, trials = response.y, response.trials
        same = not y.any() or np.array_equal(y, trials)
        return "is constant: all trials end alike" if same else None

    def likelihood(self, x: Floats, response: Response) -> RowSum:
        y, m = response.y, response.trials
        events, others = max(y.sum(), 1e-9), max(m.sum() - y.sum(), 1e-9)
        intercept = np.log(events / others)
        null_value = y.sum() * intercept - m.sum() * np.logaddexp(0, intercept)
        return RowSum(Logit(y, m, np.empty(0)), x, m, (y == 0) | (y == m), intercept, null_value)

    def discounted(self, response: Response) -> Response:
        f = self.inflation(response.y, response)
        return replace(response, y=response.y / f, trials=response.trials / f)

    def excess_weights(self, response: Response) -> Floats:
        return 1 - 1 / response.trials

    def thinness(self, eta: Floats, response: Response, level: Ints) -> float:
        trials, rate = self.discounted(response).trials, self.rate(eta, response)
        events, others = (np.bincount(level, trials * share) for share in (rate, 1 - rate))
        return thinness_of(np.minimum(events, others))

    def most_columns(self, response: Response) -> int:
        """A column for each trial always separates."""
        return min(len(response.y), int(response.trials.sum()) - 1)

    def rate(self, eta: Floats, response: Response) -> Floats:
        return special.expit(eta + response.offset)

    def inflation(self, rate: Floats, response: Response) -> Floats:
        return 1 + self.dispersion * (response.trials - 1)

    def variance(self, rate: Floats, response: Response) -> Floats:
        return rate * (1 - rate) * self.inflation(rate, response)

    def log_chances(self, eta: Floats) -> tuple[Floats, Floats]:
        """Of a success and of a failure. Here eta includes the offset."""
        return special.log_expit(eta), special.log_expit(-eta)

    def _beta_law(self, rate: Floats) -> tuple[Floats, Floats]:
        """Of a row's own probability, under the dispersion."""
        total, rate = max(1 / self.dispersion - 1, 1e-6), rate.clip(1e-12, 1 - 1e-12)
        return total * rate, total * (1 - rate)

    def log_density(self, eta: Floats, response: Response) -> Floats:
        y, m = response.y, response.trials
        log_choose = -np.log1p(m) - special.betaln(y + 1, m - y + 1)
        if self.dispersion:
            a, b = self._beta_law(self.rate(eta, response))
            return log_choose + special.betaln(a + y, b + m - y) - special.betaln(a, b)
        success, failure = self.log_chances(eta + response.offset)
        return log_choose + y * success + (m - y) * failure

    def cdf(self, count: Floats, rate: Floats, response: Response) -> Floats:
        rest = response.trials - count
        return np.where(rest > 0, special.betainc(np.maximum(rest, 1), count + 1, 1 - rate), 1)

    def observation_interval(
        self, rate: Floats, response: Response, level: float, draws: Mapping[str, Floats]
    ) -> Floats:
        if self.dispersion:
            rate = special.betaincinv(*self._beta_law(rate), draws["uniform"])
        return super().observation_interval(rate, response, level, draws)

    def mean_interval(self, mean: Floats, weight: Floats, squares: Floats, rows: Ints) -> Floats:
        """Jeffreys's, unless the rows are dispersed."""
        if self.dispersion:
            return super().mean_interval(mean, weight, squares, rows).clip(0, 1)
        return special.betaincinv(mean * weight + 0.5, (1 - mean) * weight + 0.5, TAILS)

    def outcome(self, response: str, event: Level | None) -> str:
        what = f"success in {response}" if event is None else f"{response} = {event}"
        return f"the chance of {what}"

    def quantity(self, response: str, weighted: bool) -> str:
        return "probability"


class Logit(NamedTuple):
    """l = y eta - trials log(1 + e^(eta + offset))."""

    y: Floats
    trials: Floats
    offset: Floats  # empty if there is none


@compiled()
def cumulants(eta: Floats, w: Floats, b: Floats, mean: Floats, v: Floats) -> None:
    """Fill b, mean and v with w b(eta), w b'(eta) and w b''(eta), for b(eta) = log(1 + e^eta)."""
    for i in range(len(eta)):  # apart, since the processor overlaps few passes of a long loop
        v[i] = vectorised.exp(-abs(eta[i]))
    for i in range(len(eta)):
        at, weight, e = eta[i], w[i], v[i]
        log1p, larger = vectorised.log1p_parts(e)
        b[i] = weight * ((at if at > 0 else 0.0) + log1p)
        mean[i] = weight * (larger if at > 0 else e * larger)
        v[i] = weight * e * larger * larger


@implements(row_terms, Logit)
def _row_terms(law: Logit, work: Work) -> tuple[float, float]:
    eta, shifted = work.eta, work.spare[2]
    for i in range(len(law.offset)):
        shifted[i] = eta[i] + law.offset[i]
    cumulants(shifted if len(law.offset) else eta, law.trials, work.spare[0], work.spare[1], work.v)
    return canonical_terms(law.y, work.spare[0], work.spare[1], work)


def fit_binary(expression: Expression, event: Any, rows: Rows) -> Factor:
    """A response with two labels, as the levels (other, event)."""
    states: list[State] = []
    name, column = expression.name, expression.evaluate(rows, states)
    if isinstance(column, np.ndarray) and column.ndim > 1:
        raise FormulaError(f"The response {name!r} must be one column.")
    if expression.factor_call and (
        expression.factor_call.args[1:] or expression.factor_call.keywords
    ):
        raise FormulaError(f"The response {name!r} takes no options. Choose its event with event=.")
    labels = as_labels(column)
    levels = labels.levels
    refuse_lookalikes(expression, levels[:100])
    if len(levels) == 1:
        raise DataError(f"The response {name!r} is constant: every value is {levels[0]!r}.")
    if len(levels) > 2:
        rarest = int(np.argmin(np.bincount(labels.codes)))
        raise DataError(
            f"A binomial response has two labels, but {name!r} has {len(levels):,}: "
            f"{listing([repr(level) for level in levels])}. {levels[rarest]!r} is in "
            f"{rows.first(labels.codes == rarest)}. For counts or proportions, write "
            "cbind(successes, failures)."
        )
    if any(isinstance(level, float) for level in levels) and event is None:
        raise DataError(
            f"The response {name!r} holds the fractions {listing(levels)}. For proportions, write "
            "cbind(successes, failures); if these are labels, choose one with event=."
        )
    position = find_event(expression, levels, event, rows)
    return Factor(expression, states, levels=[levels[1 - position], levels[position]])
