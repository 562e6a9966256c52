"""Everything about one planned comparison, gathered in a result that prints as a short report."""

import math
import textwrap
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pepbayes import priors
from pepbayes.core.text import padded
from pepbayes.errors import OptionError
from pepbayes.linear.bayes_factor import log_bayes_factor
from pepbayes.options import Coefficients
from pepbayes.priors import Prior
from pepbayes.theory import arguments, chances
from pepbayes.theory.properties import log_information_limit
from pepbayes.theory.rows_needed import sample_size


@dataclass(frozen=True)
class Outcomes:
    """What the Bayes factor will show if one of the two models is true.

    Attributes:
        for_full: P(BF > threshold).
        inconclusive: The chance of neither kind of evidence.
        for_reduced: P(BF < 1 / threshold).
        log_bf_lower: The 5% quantile of the log Bayes factor.
        log_bf_median: Its median.
        log_bf_upper: Its 95% quantile.
    """

    for_full: float
    inconclusive: float
    for_reduced: float
    log_bf_lower: float
    log_bf_median: float
    log_bf_upper: float


@dataclass(frozen=True, repr=False)
class Plan:
    """A planned comparison of two nested linear models; see `plan`.

    Attributes:
        n: The rows given, or else `sample_size`; None if no size is enough.
        full: Columns of the larger model, with the intercept.
        reduced: Columns of the smaller model, with the intercept.
        effect: The eps given, or else `detectable_effect`; None if no effect is enough.
        threshold: The Bayes factor that counts as evidence, either way.
        target_power: The chance of evidence that sizes and effects are solved for.
        prior: The prior.
        if_full: The outcomes at `n` and `effect`; None without both, or if the effect is 0.
        if_reduced: The outcomes at `n` with no effect; None without `n`.
        detectable_effect: The least eps that has the target power at `n`; None without `n`.
        sample_size: The rows that `effect` needs; None unless an effect was given.
        null_sample_size: The rows needed for evidence for a true reduced model.
        notes: What is out of reach, and why.
    """

    n: int | None
    full: int
    reduced: int
    effect: float | None
    threshold: float
    target_power: float
    prior: Prior
    if_full: Outcomes | None
    if_reduced: Outcomes | None
    detectable_effect: float | None
    sample_size: float | None
    null_sample_size: float
    notes: tuple[str, ...]

    @property
    def power(self) -> float | None:
        """P(BF > threshold) at `n` and `effect`."""
        outcomes = self.if_reduced if self.effect == 0 else self.if_full
        return outcomes.for_full if outcomes else None

    @property
    def partial_r2(self) -> float | None:
        """The effect as eps / (1 + eps)."""
        return None if self.effect is None else self.effect / (1 + self.effect)

    def to_dict(self) -> dict[str, Any]:
        """The plan as JSON values. What is infinite is None there, and a note says why."""
        values = asdict(self) | {
            "prior": priors.describe(self.prior),
            "power": self.power,
            "partial_r2": self.partial_r2,
            "notes": list(self.notes),
        }
        return {name: None if value == math.inf else value for name, value in values.items()}

    def summary(self) -> str:
        """The plan as text."""
        size = f", n = {self.n:,}" if self.n else ""
        lines = [
            f"Full model of {self.full:,} columns against {self.reduced:,}{size}, "
            f"prior {priors.describe(self.prior)}"
        ]
        if self.effect:
            lines.append(f"Effect: {_effect(self.effect)}")
        notes = [
            textwrap.fill(f"Note: {note}", 80, subsequent_indent=" " * 6) for note in self.notes
        ]
        blocks = [lines, self._outcome_lines(), self._need_lines(), notes]
        return "\n\n".join("\n".join(block) for block in blocks if block)

    def _outcome_lines(self) -> list[str]:
        k = f"{self.threshold:g}"
        labels = [
            "If the true model is",
            f"  BF > {k}, for the full model",
            "  inconclusive",
            f"  BF < 1/{k}, for the reduced model",
            "  median log BF",
            "  5% to 95% of log BF",
        ]
        table = [labels]
        for truth, case in (("full", self.if_full), ("reduced", self.if_reduced)):
            if case:
                shares = [_percent(x) for x in (case.for_full, case.inconclusive, case.for_reduced)]
                shares[2 if truth == "full" else 0] += " (misleading)"
                spread = f"{case.log_bf_lower:,.1f} to {case.log_bf_upper:,.1f}"
                table.append([truth, *shares, f"{case.log_bf_median:,.1f}", spread])
        return _aligned(table) if len(table) > 1 else []

    def _need_lines(self) -> list[str]:
        needs = {}
        if self.detectable_effect is not None:
            needs[f"  smallest effect detectable with {self.n:,} rows"] = _effect(
                self.detectable_effect
            )
        if self.sample_size is not None and self.effect:
            needs["  rows needed to detect the effect"] = _rows(self.sample_size)
        needs["  rows needed to support a true reduced model"] = _rows(self.null_sample_size)
        heading = f"To get that evidence with a chance of {100 * self.target_power:g}%"
        if not self.if_reduced:
            heading = heading.replace("that evidence", f"evidence of {self.threshold:g} to 1")
        return [heading, *_aligned([list(needs), list(needs.values())])]

    __repr__ = summary


def plan(
    *,
    full: int,
    reduced: int,
    n: int | None = None,
    effect: float | None = None,
    partial_r2: float | None = None,
    threshold: float = 10,
    power: float = 0.8,
    prior: str | Prior = Coefficients.prior,
) -> Plan:
    """Plan a comparison of two nested linear models. Give `n`, an effect, or both.

    Without `n` the plan is for the sample size that the effect needs. Without an effect it is for
    the smallest one that `n` rows can detect.

    Args:
        full: Columns of the larger model, with the intercept.
        reduced: Columns of the smaller model, with the intercept; 0 in a one-sample test.
        n: Rows.
        effect: eps, the squared distance of the true mean from the reduced model, per row, in
            units of the error variance.
        partial_r2: The effect as eps / (1 + eps), in place of `effect`.
        threshold: BF > threshold is evidence for the full model, and BF < 1 / threshold for the
            reduced one.
        power: The chance of evidence to aim for.
        prior: A name, or an object from `pb.priors`.
    """
    arguments.single(n=n, full=full, reduced=reduced, effect=effect, partial_r2=partial_r2)
    arguments.single(threshold=threshold, power=power)
    chosen = priors.resolve(prior)
    p, d = map(int, arguments.columns(full, reduced))
    k = float(arguments.two_way_threshold(threshold))
    target = float(arguments.chances("power", power))
    if n is not None:
        n = int(arguments.sizes(n, p, d)[0])

    eps = needed = None
    if effect is not None or partial_r2 is not None:
        eps = float(arguments.eps(effect, partial_r2))
        needed = sample_size(p, d, eps, k, target, chosen)
        if n is None and needed < math.inf:
            n = needed
    elif n is None:
        raise OptionError("Give the number of rows n, the effect (eps or partial R^2), or both.")
    null_needed = sample_size(p, d, 0, k, target, chosen)

    detectable = if_full = if_reduced = None
    notes = []
    if n is not None:
        detectable = chances.detectable_effect(n, p, d, k, target, chosen)
        if eps is None and detectable < math.inf:
            eps = detectable
        if_full = _outcomes(n, p, d, eps, k, chosen) if eps else None
        if_reduced = _outcomes(n, p, d, 0.0, k, chosen)
        notes = _notes_on_size(n, p, d, k, chosen, detectable, if_reduced)
    if if_full and needed and needed > (n or 0) and if_full.for_full >= target:
        notes.append("The power meets the target at this n, but falls short of it at a larger n.")
    for size, aim in ((needed if eps else None, "this effect"), (null_needed, "the reduced model")):
        if size == math.inf:
            notes.append(f"Even {arguments.MOST_ROWS:,} rows fall short of the target for {aim}.")
    return Plan(
        n=n,
        full=p,
        reduced=d,
        effect=eps,
        threshold=k,
        target_power=target,
        prior=chosen,
        if_full=if_full,
        if_reduced=if_reduced,
        detectable_effect=detectable,
        sample_size=needed,
        null_sample_size=null_needed,
        notes=tuple(notes),
    )


def _outcomes(n: int, p: int, d: int, eps: float, k: float, prior: Prior) -> Outcomes:
    for_full = chances.power(n, p, d, eps, k, prior)
    for_reduced = chances.null_power(n, p, d, eps, k, prior)
    neither = max(1 - for_full - for_reduced, 0.0)
    quantiles = chances.log_bf_quantile([0.05, 0.5, 0.95], n, p, d, eps, prior).tolist()
    return Outcomes(for_full, neither, for_reduced, *quantiles)


def _notes_on_size(
    n: int, p: int, d: int, k: float, prior: Prior, detectable: float, if_reduced: Outcomes
) -> list[str]:
    notes = []
    if detectable == math.inf:
        most = log_information_limit(n, p, d, prior)
        notes.append(
            f"With {n:,} rows even a perfect fit gives only BF = {np.exp(most):.3g}."
            if most <= math.log(k)
            else f"With {n:,} rows no effect up to {arguments.MOST_EFFECT:g} is detectable."
        )
    if (least := log_bayes_factor(n, p, d, 1.0, prior)) >= -math.log(k):
        notes.append(
            f"With {n:,} rows BF is never below {np.exp(least):.3g}, "
            "so no data give that much evidence for the reduced model."
        )
    if if_reduced.for_full > 1 / k:
        notes.append(
            f"With no effect, BF > {k:g} has chance {_percent(if_reduced.for_full)}, "
            f"more than the 1 in {k:g} that the threshold suggests."
        )
    return notes


def _aligned(columns: list[list[str]]) -> list[str]:
    return ["   ".join(row).rstrip() for row in zip(*map(padded, columns), strict=True)]


def _percent(chance: float) -> str:
    if chance == 0:
        return "0%"
    if not 1e-4 <= chance <= 1 - 1e-4:
        return "<0.01%" if chance < 0.5 else ">99.99%"
    return f"{chance:.1%}" if 0.01 <= chance <= 0.99 else f"{chance:.2%}"


def _effect(eps: float) -> str:
    if eps == math.inf:
        return "out of reach"
    digits = 3 + min(int(math.log10(1 + eps)), 9)  # so that a share near 1 does not print as 1
    return f"eps = {eps:.3g}, partial R^2 = {eps / (1 + eps):.{digits}g}"


def _rows(size: float) -> str:
    return "out of reach" if size == math.inf else f"{size:,}"
