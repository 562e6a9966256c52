"""The result of comparing two nested models."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from pepbayes import families, priors
from pepbayes.core.checks import check_number
from pepbayes.design.structure import RowStructure
from pepbayes.errors import DataError
from pepbayes.families.base import Family
from pepbayes.linear.bayes_factor import uses_training_rows
from pepbayes.priors import Prior
from pepbayes.results.added import Added
from pepbayes.results.figures import Estimate, interval_heading, probability
from pepbayes.results.selection import json_ready
from pepbayes.results.summary import Text, notes_text, printable, scale_text
from pepbayes.results.testing import TwoSided

DETECTION_THRESHOLD = 10
DETECTION_POWER = 0.8
_STRENGTHS = ((150, "very strong"), (20, "strong"), (3, "positive"), (0, "weak"))
_SIGNS = {"greater": 1, "less": -1}
_MOST_ESTIMATES_SHOWN = 20


@dataclass(frozen=True, repr=False)
class NestedTest:
    """What `pb.bayes_factor` returns.

    Attributes:
        log_bf: The log Bayes factor of the full model against the reduced one.
        alternative: "two-sided", or the side of 0 to which the full model confines its coefficient.
        two_sided_log_bf: `log_bf` without that restriction.
        added: The columns that the full model adds.
        link: Of a binomial model; otherwise None.
        log_bf_error: The numerical error of `log_bf`; 0 when exact.
        full_columns: Columns of the full model, with the intercept; `reduced_columns` likewise.
        rss_ratio: RSS(full) / RSS(reduced), in a linear model with classical errors, no random
            intercept and no imputation.
        detectable_effect: In a linear model, `detectable_partial_r2` as R^2 / (1 - R^2), which is
            the `effect` of `pb.theory`; infinite if no effect is detectable.
        dispersion: alpha, for counts or grouped trials; otherwise 0.
        sample_size: N in the prior.
        published_log_bf: Under `staged-pep`, the two-sided log Bayes factor under `pep`, or outside
            linear models under the large-sample form of `cr-pep`.
    """

    full: str
    reduced: str
    family: str
    prior: str
    n: int
    full_columns: int
    reduced_columns: int
    log_bf: float
    log_bf_error: float
    rss_ratio: float | None
    detectable_effect: float | None
    dispersion: float
    sample_size: float
    published_log_bf: float | None
    notes: list[str]
    alternative: str
    two_sided_log_bf: float
    added: list[str]
    link: str | None
    prior_title: str = field(compare=False)
    structure: RowStructure = field(compare=False)
    _posterior: Added = field(compare=False)

    @staticmethod
    def of(
        full: str, reduced: str, prior: Prior, added: list[str], alternative: str, found: TwoSided
    ) -> NestedTest:
        """Apply any restriction on the sign to the two-sided result."""
        k0, log_bf, error, effect = found.reduced_columns, found.log_bf, 0.0, None
        notes = list(found.notes)
        if alternative in _SIGNS:
            log_bf, error = found.added.one_sided(log_bf, _SIGNS[alternative])
        else:
            notes += disagreement(found.family, len(added), log_bf, found.published_log_bf)
        if found.rss_ratio is not None and not uses_training_rows(prior):
            from pepbayes.theory import detectable_effect

            goal = {"threshold": DETECTION_THRESHOLD, "power": DETECTION_POWER}
            effect = float(detectable_effect(found.n, k0 + len(added), k0, prior=prior, **goal))
        return NestedTest(
            full,
            reduced,
            found.family.name,
            priors.describe(prior),
            found.n,
            k0 + len(added),
            k0,
            log_bf,
            math.hypot(found.log_bf_error, error),
            found.rss_ratio,
            effect,
            found.family.dispersion,
            found.sample_size,
            found.published_log_bf,
            notes,
            alternative,
            found.log_bf,
            added,
            found.family.link,
            prior.title,
            found.structure,
            found.added,
        )

    @property
    def bf(self) -> float:
        """The Bayes factor; infinite when too large for a float."""
        return math.exp(self.log_bf) if self.log_bf < 709 else math.inf

    @property
    def prob(self) -> float:
        """The posterior probability of the full model, if both were equally likely before."""
        return 1 / (1 + math.exp(min(-self.log_bf, 709)))

    @property
    def evidence(self) -> str:
        """The strength and direction in words, on the scale of Kass and Raftery (1995)."""
        if abs(self.log_bf) < 0.005:
            return "no evidence either way"
        strength = next(
            word for least, word in _STRENGTHS if math.exp(min(abs(self.log_bf), 9)) > least
        )
        return f"{strength} evidence for the {'full' if self.log_bf > 0 else 'reduced'} model"

    @property
    def partial_r2(self) -> float | None:
        """In a linear model, the share of the reduced model's RSS that the full one explains."""
        return None if self.rss_ratio is None else 1 - self.rss_ratio

    @property
    def detectable_partial_r2(self) -> float | None:
        """The least true partial R^2 with an 80% chance of a two-sided Bayes factor above 10.

        It is for linear models, and is infinite if there is none.
        """
        effect = self.detectable_effect
        return effect if effect is None or math.isinf(effect) else effect / (1 + effect)

    def estimates(self, level: float = 0.95) -> pd.DataFrame:
        """The full model's added coefficients: `mean`, `sd`, `lower`, `upper`, `prob_positive`.

        The interval is central. A one-sided alternative does not confine them. They are exact in a
        linear model, and otherwise come from draws.
        """
        check_number("level", level, below=1)
        names = ["mean", "sd", "lower", "upper", "prob_positive"]
        index = pd.Index(self.added, name="column")
        return pd.DataFrame(self._posterior.summary(level), index, names)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The result as plain values that JSON can hold; what is not finite is None."""
        names = [each.name for each in fields(self) if each.compare]
        names += ["bf", "prob", "evidence", "partial_r2", "detectable_partial_r2"]
        plain = {name: getattr(self, name) for name in names} | {"level": level, "estimates": None}
        with suppress(DataError):  # there may be none, as under BIC with separated data
            plain["estimates"] = self.estimates(level).to_dict("index")
        return json_ready(plain)

    def summary(self, level: float = 0.95) -> Text:
        """The result for reading, with intervals of probability `level`."""
        error = f" +/- {self.log_bf_error:.2g}" if self.log_bf_error else ""
        family = family_of(self)
        try:
            table = estimate_columns(self, level)
        except DataError as refusal:
            estimates: list[str | pd.DataFrame] = [f"There are no estimates. {refusal}"]
        else:
            more = len(table) - _MOST_ESTIMATES_SHOWN
            estimates = [table[:_MOST_ESTIMATES_SHOWN], f"{more:,} more columns." * (more > 0)]
        return Text.of(
            f"{family.title} regression on {self.n:,} rows. Prior: {self.prior}."
            f"{scale_text(family, self.sample_size, self.dispersion)}\n"
            f"Full:    {printable(self.full + restriction_text(self))}\n"
            f"Reduced: {printable(self.reduced)}",
            f"{verdict_text(self)}\n"
            f"Log Bayes factor, full against reduced: {self.log_bf:.4f}{error}\n"
            f"Probability of the full model, from even odds: {chance_text(self.prob)}",
            *estimates,
            reach_text(self),
            notes_text(self.notes),
        )

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def family_of(test: NestedTest) -> Family:
    return families.resolve(test.family, test.link)


def chance_text(prob: float) -> str:
    """A probability that is never exactly 0, though it may underflow."""
    return probability(max(prob, 1e-9), 3)


def restriction_text(test: NestedTest) -> str:
    """What follows the full model's formula in a one-sided test."""
    side = {"greater": ">", "less": "<"}.get(test.alternative)
    return f", with {test.added[0]} {side} 0" if side else ""


def times_text(log_bf: float) -> str:
    """A Bayes factor for whichever model it favours."""
    exponent, fraction = divmod(abs(log_bf) / math.log(10), 1)
    if exponent < 3:
        return f"{float(f'{10 ** (exponent + fraction):.3g}'):g}"
    digits, carry = f"{10**fraction:.1e}".split("e")
    return f"{digits}e{exponent + int(carry):.0f}"


def verdict_text(test: NestedTest) -> str:
    """The evidence in a sentence."""
    odds = f": the data are {times_text(test.log_bf)} times as probable under it"
    return f"{test.evidence.capitalize()}{odds * (abs(test.log_bf) >= 0.005)}."


def reach_text(test: NestedTest) -> str:
    """The partial R^2 that was found, and the one that the design could have found."""
    if (found := test.partial_r2) is None:
        return ""
    text = f"The sample's partial R^2 is {_share(found)}."
    kind = "two-sided " * (test.alternative in _SIGNS)
    goal = f"an {DETECTION_POWER:.0%} chance of a {kind}Bayes factor above {DETECTION_THRESHOLD}"
    if (least := test.detectable_partial_r2) is None:
        return text
    if math.isinf(least):
        return f"{text} No effect, however large, would give this design {goal}."
    return f"{text} This design had {goal} for a partial R^2 of {_share(least)} or more."


def _share(value: float) -> str:
    """With digits enough that a share near 1 does not print as 1."""
    return f"{value:.{3 + int(-math.log10(max(1 - value, 1e-9)))}g}"


def estimate_columns(test: NestedTest, level: float) -> pd.DataFrame:
    """`NestedTest.estimates` as text, with any odds or rate ratios."""
    table, heading = test.estimates(level), interval_heading(level)
    values = table[["mean", "lower", "upper"]].to_numpy()
    slopes = [Estimate.of(*row) for row in values]
    columns: dict[str, Any] = {"Column": test.added, "Estimate": [each.centre for each in slopes]}
    columns[heading] = [each.ends for each in slopes]
    columns["P(above 0)"] = [chance_text(p) for p in table["prob_positive"]]
    if ratio := family_of(test).ratio:
        ratios = [Estimate.of(*row) for row in np.exp(values.clip(None, 700))]
        columns[f"{ratio.capitalize()} ratio"] = pd.Series(ratios, dtype=object)
    return pd.DataFrame(columns)


def disagreement(family: Family, added: int, log_bf: float, published: float | None) -> list[str]:
    """A note if the published prior favours the other model."""
    if published is None or published * log_bf >= 0 or abs(published - log_bf) < 0.1:
        return []
    name = "'pep'" if family.least_squares else "'cr-pep', in its large-sample form,"
    reason = (
        f"it charges each of the {added:,} added columns as much as a lone column, and so misses "
        "effects that are spread over many. 'staged-pep' gives them one scale, which the data help "
        "to set"
        if added > 1
        else "its tail is lighter, and with so few rows that matters"
    )
    return [
        f"Under the published prior {name} the log Bayes factor is {published:.2f}, not "
        f"{log_bf:.2f}, which favours the other model: {reason}."
    ]
