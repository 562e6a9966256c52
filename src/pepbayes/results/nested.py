"""The result of comparing two nested models."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any

from pepbayes import families
from pepbayes.families.base import Family
from pepbayes.results.selection import json_ready
from pepbayes.results.summary import Text, notes_text, printable, scale_text

DETECTION_THRESHOLD = 10
DETECTION_POWER = 0.8
_STRENGTHS = ((150, "very strong"), (20, "strong"), (3, "positive"), (0, "weak"))


@dataclass(frozen=True, repr=False)
class NestedTest:
    """What `pb.bayes_factor` returns.

    Attributes:
        log_bf: The log Bayes factor of the full model against the reduced one.
        log_bf_error: Its numerical error; 0 when exact.
        full_columns: Columns of the full model, with the intercept; `reduced_columns` likewise.
        rss_ratio: RSS(full) / RSS(reduced), in a linear model.
        detectable_effect: In a linear model, the least effect eps for which this design has an 80%
            chance of a Bayes factor above 10; infinite if there is none.
        dispersion: alpha, for counts or grouped trials; otherwise 0.
        sample_size: N in the prior.
        published_log_bf: Under `staged-pep`, the log Bayes factor under `pep`, or outside linear
            models under the large-sample form of `cr-pep`.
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

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values that JSON can hold; what is not finite is None."""
        return json_ready(
            asdict(self) | {"bf": self.bf, "prob": self.prob, "evidence": self.evidence}
        )

    def summary(self) -> Text:
        """The result for reading."""
        exponent, fraction = divmod(abs(self.log_bf) / math.log(10), 1)
        times = (
            f"{10**fraction:.1f}e{exponent:.0f}"
            if exponent >= 3
            else f"{10 ** (exponent + fraction):.3g}"
        )
        odds = f": the data are {times} times as probable under it" * (abs(self.log_bf) >= 0.005)
        error = f" +/- {self.log_bf_error:.2g}" if self.log_bf_error else ""
        family = families.resolve(self.family)
        return Text.of(
            f"{family.title} regression on {self.n:,} rows. Prior: {self.prior}."
            f"{scale_text(family, self.sample_size, self.dispersion)}\n"
            f"Full:    {printable(self.full)}\nReduced: {printable(self.reduced)}",
            f"{self.evidence.capitalize()}{odds}.\n"
            f"Log Bayes factor, full against reduced: {self.log_bf:.4f}{error}\n"
            f"Probability of the full model, from even odds: {self.prob:.3f}",
            self._reach(),
            notes_text(self.notes),
        )

    def _reach(self) -> str:
        if (effect := self.detectable_effect) is None or self.rss_ratio is None:
            return ""
        goal = f"an {DETECTION_POWER:.0%} chance of a Bayes factor above {DETECTION_THRESHOLD}"
        if math.isinf(effect):
            return f"No effect, however large, would give this design {goal}."
        return (
            f"This design had {goal} for a partial R^2 of {effect / (1 + effect):.3g} or more "
            f"(eps = {effect:.3g}). The sample's partial R^2 is {1 - self.rss_ratio:.3g}."
        )

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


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
