"""Whether the PEP Bayes factor finds the true model as n grows.

The cases are those of Theorems 1 to 7 and Tables 1 to 3 of Fouskakis, Innocent and Pericchi (2020).
Each verdict is that of the exact Bayes factor, equation (7), with the published one beside it.
"""

import itertools
import textwrap
from dataclasses import asdict, dataclass
from typing import Literal, NamedTuple

import pandas as pd

from pepbayes.core.checks import check_choice
from pepbayes.errors import OptionError
from pepbayes.theory import arguments, limits, published

POWERS = ("n", "n-p", "p", "constant")
DIMENSIONS = ("fixed", "growing")
TRUTHS = ("reduced", "full")

_SOURCES = {
    "n": ("Theorem 1, Table 1", "Theorem 2, Table 1"),
    "n-p": ("Section 2.2.1, Table 1", "Theorem 3, Table 1"),
    "p": ("Theorem 4, Table 2", "Theorem 5, Table 2"),
    "constant": ("Theorem 6, Table 3", "Theorem 7, Table 3"),
}
_TO_ZERO = "Consistent: BF goes to 0."
_TO_INFINITY = "Consistent: BF goes to infinity."


@dataclass(frozen=True, repr=False)
class Verdict:
    """What the Bayes factor of the full model against the reduced one does as n grows.

    Attributes:
        delta: The power: "n", "n-p", "p", "constant" or a number.
        dimension: Whether the full model's size p is "fixed" or "growing", as n / r.
        truth: The model that the data come from: "reduced" or "full".
        source: Where the paper treats this case.
        consistent: The exact verdict; None if it depends on a value that was not given.
        exact: The exact verdict in words.
        published_consistent: The paper's verdict; None if it depends on a value that was not
            given, or on what counts as large.
        published: The paper's verdict in words.
        reason: Why the two differ, or "" if they agree.
    """

    delta: str | float
    dimension: str
    truth: str
    source: str
    consistent: bool | None
    exact: str
    published_consistent: bool | None
    published: str
    reason: str

    @property
    def agrees(self) -> bool:
        """Whether the published statement holds for the exact Bayes factor."""
        return not self.reason

    def __repr__(self) -> str:
        delta = self.delta if isinstance(self.delta, str) else f"{self.delta:g}"
        parts = {"Exact": self.exact, "Published": self.published, "Reason": self.reason}
        if self.agrees:
            parts = {"Exact": self.exact, "Published": "The same verdict."}
        lines = [f"delta = {delta}, p {self.dimension}, {self.truth} model true ({self.source})"]
        for label, text in parts.items():
            lines += textwrap.wrap(
                text, 80, initial_indent=f"{label:<11}", subsequent_indent=" " * 11
            )
        return "\n".join(lines)


class _Finding(NamedTuple):
    consistent: bool | None
    exact: str
    published_consistent: bool | None
    published: str
    reason: str = ""


def consistency(
    delta: str | float = "n",
    dimension: Literal["fixed", "growing"] | str = "fixed",
    truth: Literal["reduced", "full"] | str = "reduced",
    *,
    r: float | None = None,
    effect: float | None = None,
    partial_r2: float | None = None,
) -> Verdict:
    """Whether the PEP Bayes factor is consistent in one of the paper's cases.

    Args:
        delta: The power: "n", "n-p", "p", a number, or "constant" for any number.
        dimension: "fixed", or "growing" for a full model with p = n / r columns.
        truth: "reduced" or "full".
        r: Rows per column, above 1. It matters only to a constant delta with growing dimension.
        effect: The limit of eps under the full model. It matters in that same case.
        partial_r2: The effect as eps / (1 + eps), in place of `effect`.
    """
    check_choice("dimension", dimension, DIMENSIONS)
    check_choice("truth", truth, TRUTHS)
    arguments.single(delta=delta, r=r, effect=effect, partial_r2=partial_r2)
    rule = published.power_rule(delta, POWERS) if isinstance(delta, str) else "constant"
    value = None if isinstance(delta, str) else float(arguments.above("delta", delta))
    if r is not None:
        r = float(arguments.above("r", r, 1))
        if dimension == "fixed":
            raise OptionError("r is the limit of n / p as p grows: it needs dimension='growing'.")
    if effect is not None or partial_r2 is not None:
        effect = float(arguments.eps(effect, partial_r2))
        if (effect > 0) != (truth == "full"):
            raise OptionError("The effect is 0 when truth='reduced', and above 0 when it's 'full'.")

    if dimension == "fixed":
        finding = _fixed_dimension(rule, truth)
    elif rule != "constant":
        finding = _growing_power(rule, truth)
    elif truth == "reduced":
        finding = _constant_power_under_reduced(value, r)
    else:
        finding = _constant_power_under_full(value, r, effect)
    source = _SOURCES[rule][DIMENSIONS.index(dimension)]
    return Verdict(value or rule, dimension, truth, source, *finding)


def consistency_table() -> pd.DataFrame:
    """The verdicts of Tables 1 to 3: a row for each power, dimension and true model."""
    verdicts = [consistency(*case) for case in itertools.product(POWERS, DIMENSIONS, TRUTHS)]
    rows = [{**asdict(verdict), "agrees": verdict.agrees} for verdict in verdicts]
    return pd.DataFrame(rows).set_index(["delta", "dimension", "truth"])


def _fixed_dimension(rule: str, truth: str) -> _Finding:
    if truth == "full":
        return _Finding(True, _TO_INFINITY, True, _TO_INFINITY)
    if rule in ("n", "n-p"):
        return _Finding(True, _TO_ZERO, True, _TO_ZERO)
    exact = (
        "Inconsistent: BF tends to the random variable (1 + 2 delta)^(-(p - d)/2) "
        "exp(delta Q / (1 + 2 delta)), with Q chi-squared on p - d degrees of freedom."
    )
    reason = "The proof replaces rho by its limit 1, but rho^(-n/2) stays random."
    if rule == "p":
        return _Finding(False, exact, False, "Inconsistent: BF tends to a constant.", reason)
    reason += " A large delta makes errors rare, but no fixed delta removes them."
    return _Finding(False, exact, None, "Consistent if delta is large.", reason)


def _growing_power(rule: str, truth: str) -> _Finding:
    if truth == "reduced":
        return _Finding(True, _TO_ZERO, True, _TO_ZERO)
    name, formula = ("eps1", "(2p)^(1/r) - 1") if rule == "p" else ("eps2", "(2rp)^(1/r) - 1")
    return _Finding(
        False,
        "Inconsistent: BF goes to 0 for every effect and every r, as the penalty of about "
        "(p/2) log p outgrows the fit.",
        None,
        f"Consistent if r is large and eps >= {name}(r) = {formula}; for a fixed r, BF goes to 0.",
        f"{name} grows without bound in p, so any effect falls below it unless r grows too. "
        "At a given n it is a large-r approximation to the effect at which BF is 1, "
        "which break_even_effect gives exactly.",
    )


def _constant_power_under_reduced(delta: float | None, r: float | None) -> _Finding:
    reason = (
        "Approximation (9) needs delta to grow. Under the reduced model BF has mean 1, so it "
        "cannot go to infinity, and its exact rate is negative for every delta and r."
    )
    if delta is None or r is None:
        claim = "Consistent only if delta > beta1(r); below that, BF goes to infinity."
        return _Finding(True, _TO_ZERO, None, claim, reason)
    exact = f"Consistent: BF goes to 0, like exp({limits.rate(r, delta):.4g} p)."
    beta1 = published.beta1(r)
    if delta > beta1:
        return _Finding(True, exact, True, f"Consistent, as delta > beta1(r) = {beta1:.4g}.")
    claim = f"Inconsistent, as delta is not above beta1(r) = {beta1:.4g}."
    return _Finding(True, exact, False, claim, reason)


def _constant_power_under_full(
    delta: float | None, r: float | None, effect: float | None
) -> _Finding:
    reason = (
        "The theorem prints (1 + r)^r in beta2 where its proof gives (1 + eps)^r, and the proof "
        "rests on approximation (9), which needs delta to grow."
    )
    if delta is None or r is None:
        exact = "Consistent if eps > rate_root(r, delta); below that, BF goes to 0."
        claim = "Consistent if delta < beta2(r) = beta1(r) (1 + r)^r."
        return _Finding(None, exact, None, claim, reason)
    root, beta2 = limits.rate_root(r, delta), published.beta2(r)
    claimed = delta < beta2
    claim = (
        f"Consistent, as delta < beta2(r) = {beta2:.4g}."
        if claimed
        else f"Inconsistent, as delta is not below beta2(r) = {beta2:.4g}."
    )
    if effect is None:
        exact = f"Consistent if eps > {root:.4g}; below that, BF goes to 0."
        return _Finding(None, exact, claimed, claim, reason)
    found = effect > root
    exact = (
        f"Consistent: eps is above {root:.4g}, so BF goes to infinity."
        if found
        else f"Inconsistent: eps is not above {root:.4g}, so BF does not go to infinity."
    )
    reason += f" With (1 + eps)^r the bound on delta is {published.beta2(r, effect):.4g}."
    return _Finding(found, exact, claimed, claim, "" if found == claimed else reason)
