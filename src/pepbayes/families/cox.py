"""Times to an event, perhaps censored, with the hazard of a row its stratum's baseline times e^eta.

The likelihood is in `partial`, and the baseline in `baseline`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pepbayes.core.arrays import Floats, Ints
from pepbayes.errors import DataError, FormulaError, OptionError, listing
from pepbayes.families import baseline, likelihood
from pepbayes.families.base import TAILS, Family, Response, fit_numbers
from pepbayes.families.binomial import fit_binary
from pepbayes.families.conditional import PartialFamily
from pepbayes.families.partial import Partial
from pepbayes.formula.expressions import Expression
from pepbayes.formula.factors import Factor
from pepbayes.formula.parsing import Formula
from pepbayes.formula.transforms import State
from pepbayes.io.settings import option
from pepbayes.io.table import Level, Rows, as_labels

_CLEAR = 0.01  # the p-value, over all terms, that counts as clear evidence
_EVENTS_A_PERIOD, _MOST_PERIODS = 25, 8


class Cox(PartialFamily):
    """The parts of the response are the status, the stop and any start.

    The rate is a row's expected events, or its survival to the time `at`.
    """

    name, title, ratio, unit = "cox", "Cox", "hazard", "event"
    assumptions = (
        "independent subjects, censoring that says nothing of the outcome, and log hazards that "
        "differ by the same linear function of the columns at all times"
    )
    separation, extremes = "monotone likelihood", "orders of events"
    response_form, outcome_name, most_strata = "Surv", "time", baseline.MOST_STRATA
    censored, residual_name = True, "Martingale residual"

    def fit_response(self, formula: Formula, event: Any, rows: Rows) -> tuple[Factor, ...]:
        if formula.response_form != "Surv":
            raise FormulaError(
                "A Cox model's response is Surv(time, status) or Surv(start, stop, status), not "
                f"{formula.response_name!r}."
            )
        stop, status, *start = formula.response
        times = (fit_numbers(time, rows) for time in (stop, *start))
        return _fit_status(status, event, rows), *times

    def accepts(self, parts: tuple[Factor, ...]) -> bool:
        return [len(part.levels or ()) for part in parts] in ([0, 0], [2, 0], [0, 0, 0], [2, 0, 0])

    def read(self, parts: tuple[Factor, ...], rows: Rows) -> Response:
        status, stop, *start = (np.array(part.values(rows), float) for part in parts)
        if (bad := (status != 0) & (status != 1)).any():
            raise _bad_status(parts[0].expression, f"{status[bad.argmax()]:g} in {rows.first(bad)}")
        for part, time in zip(parts[1:], (stop, *start), strict=True):
            if (bad := time < 0).any():
                raise DataError(
                    f"A time cannot be negative, but {part.expression.name!r} is "
                    f"{time[bad.argmax()]:g} in {rows.first(bad)}."
                )
        times = dict(zip(("stop", "start"), map(_rounded, (stop, *start)), strict=False))
        if start and (bad := times["stop"] <= times["start"]).any():
            raise DataError(
                f"A stop must come after its start, but {rows.first(bad)} starts at "
                f"{start[0][bad.argmax()]:g} and stops at {stop[bad.argmax()]:g}."
            )
        return Response.of(status, **times)

    def constant(self, response: Response) -> str | None:
        return None if response.y.any() else "has no events: every row is censored"

    def sample_size(self, response: Response) -> float:
        return float(response.y.sum())

    def imputation_columns(self, response: Response) -> list[Floats]:
        """The status, and the Nelson-Aalen estimate of the cumulative hazard at the row's time."""
        _, time, count = np.unique(response.stop, return_inverse=True, return_counts=True)
        hazard = np.cumsum(np.bincount(time, response.y) / count[::-1].cumsum()[::-1])
        return [response.y, hazard[time], response.offset]

    def baseline(
        self, response: Response, etas: Iterable[Floats], random: np.random.Generator
    ) -> dict[str, Floats]:
        return baseline.draw(response, etas, random)

    def review(
        self, partial: Partial, response: Response, beta: Floats, terms: Mapping[str, Ints]
    ) -> list[str]:
        p_values = proportionality(partial, response, beta, terms)
        doubted = {name: p for name, p in p_values.items() if p * len(terms) < _CLEAR}
        names = listing([f"{name} (p = {p:.1g})" for name, p in doubted.items()])
        note = (
            f"The hazards are clearly not proportional for {names}. Such a hazard ratio is an "
            "average over time. Put a factor in strata(), or split the follow-up into periods."
        )
        return [note] * bool(doubted)

    def slopes_by_period(self, x: Floats, response: Response, beta: Floats) -> tuple[Floats, ...]:
        """One Newton step from beta for each column alone, on the events of each period."""
        partial, columns = self.likelihood(x, response), np.arange(len(x))
        time = response.stop[partial.event_row]
        count = min(max(len(time) // _EVENTS_A_PERIOD, 2), _MOST_PERIODS)
        period = np.quantile(time, np.arange(1, count) / count).searchsorted(time)
        found = []
        for own in (period == each for each in np.unique(period)):
            u, h = likelihood.derivatives(partial._replace(weight=1.0 * own), columns, beta)
            information = np.where(h.diagonal() > 1e-9, h.diagonal(), np.nan)
            found.append(
                (time[own].min(), time[own].max(), beta + u / information, information**-0.5)
            )
        return tuple(map(np.array, zip(*found, strict=True)))

    def _baseline(self) -> Mapping[str, Floats]:
        if not self.nuisance:
            raise DataError(
                f"Survival is predicted for at most {baseline.MOST_STRATA} strata. Hazard ratios "
                "and scale='link' need no baseline."
            )
        return self.nuisance

    def outcomes(self, times: ArrayLike | None) -> dict[Any, Family]:
        if times is None or (isinstance(times, str) and times == "all"):
            times = self._baseline()["quartiles" if times is None else "last"]
        try:
            chosen = np.unique(np.array(times, float))
        except (TypeError, ValueError):
            chosen = np.empty(0)
        if not (len(chosen) and np.isfinite(chosen).all() and chosen[0] >= 0):
            raise OptionError(f"times must be 'all' or numbers from 0 up, not {times!r}.")
        return {time: replace(self, at=time) for time in chosen.tolist()}

    def rate(self, eta: Floats, response: Response) -> Floats:
        hazard, stratum = partial(baseline.hazard, self._baseline()), response.stratum[:, 0]
        eta = eta + response.offset
        if self.at is None:
            stop, start = response.stop[:, 0], response.start[:, 0]
            return hazard(eta, stop, stratum) - hazard(eta, start, stratum)
        # Rows share the time, and effects average some hundred million values: so work in place.
        strata, own = np.unique(stratum, return_inverse=True)
        time = _rounded(np.full(len(strata), self.at))
        with np.errstate(divide="ignore"):
            eta += np.log(hazard(np.zeros((len(strata), eta.shape[1])), time, strata))[own]
        np.exp(np.minimum(eta, 300, out=eta), out=eta)
        return np.exp(np.negative(eta, out=eta), out=eta)

    def residual(self, observed: Floats, fitted: Floats, size: Floats, rows: Response) -> Floats:
        return observed - fitted

    def mean_interval(self, mean: Floats, weight: Floats, squares: Floats, rows: Ints) -> Floats:
        # Martingale residuals vary by the expected events, as Poisson counts do.
        return special.gammaincinv(mean * weight + 0.5, TAILS) / weight

    def outcome(self, response: str, event: Level | None) -> str:
        return "the hazard"

    def quantity(self, response: str, weighted: bool) -> str:
        return "events" if self.at is None else "survival"


def proportionality(
    partial: Partial, response: Response, beta: Floats, terms: Mapping[str, Ints]
) -> dict[str, float]:
    """For each term, the p-value of the score test for slopes that change with the rank of time.

    `terms` has the rows of x of each, and `beta` their fitted slopes in that order. The test is
    that of Grambsch and Therneau (1994).
    """
    columns, time = np.concatenate([*terms.values()]), response.stop[partial.event_row]
    ranks = sum(np.sort(response.stop).searchsorted(time, side) for side in ("left", "right"))
    if not np.ptp(ranks):
        return {}
    g = (ranks - np.mean(ranks)) / np.std(ranks)
    (_, h), (u, cross), (_, square) = (
        likelihood.derivatives(partial._replace(weight=g**power), columns, beta)
        for power in range(3)
    )
    variance = square - cross @ np.linalg.pinv(h, hermitian=True) @ cross
    p_values = {}
    for name, own in terms.items():
        at = np.flatnonzero(np.isin(columns, own))
        statistic = u[at] @ np.linalg.pinv(variance[np.ix_(at, at)], 1e-9, hermitian=True) @ u[at]
        p_values[name] = float(special.chdtrc(len(at), max(statistic, 0)))
    return p_values


def _rounded(time: Floats) -> Floats:
    """To twelve digits, so that times which differ only by rounding are tied."""
    unit = 10.0 ** (11 - np.floor(np.log10(time.clip(1e-100))))
    return np.where(unit >= 1, np.rint(time * unit) / unit, time)


def _fit_status(expression: Expression, event: Any, rows: Rows) -> Factor:
    """Codes 0 and 1 are read as numbers; R's 1 and 2, and any labels, as two levels."""
    states: list[State] = []
    labels = as_labels(expression.evaluate(rows, states))
    if event is None and set(labels.levels) <= {0, 1}:
        return Factor(expression, states)
    coded = set(rows.table.facts(expression.variables[0]).get("codes", {}).values())
    if len(labels.levels) == 2 and (event is not None or coded == {0, 1}):
        return fit_binary(expression, event, rows)
    if event is None and set(labels.levels) <= {1, 2}:
        return Factor(expression, states, levels=[1, 2])
    raise _bad_status(expression, _odd_value(labels.levels, labels.codes, rows))


def _odd_value(levels: list[Level], codes: Ints, rows: Rows) -> str:
    at = next((at for at, level in enumerate(levels) if level not in (0, 1)), 0)
    return f"{levels[at]!r} in {rows.first(codes == at)}, among {listing(levels)}"


def _bad_status(status: Expression, found: str) -> DataError:
    return DataError(
        f"A status is 0 for censored and 1 for an event (or R's 1 and 2), but {status.name!r} has "
        f"{found}. Of two labels, name the event with {option('event', '...')}. Otherwise compare, "
        f"as in Surv(time, {status.text} == 2)."
    )
