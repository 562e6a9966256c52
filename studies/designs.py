"""The simulated designs on which the default prior is judged.

Columns are standard normal, a factor's level effects are normal with a given SD, and the errors of
a linear model have SD 1. A term is real if its slope or SD is not 0.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import pepbayes as pb

TRIALS = 20  # in a row of proportions
FEW_COLUMNS = (0.5, 0.3, 0, 0, 0, 0)  # the slopes beside a factor, unless others are given


class Sample:
    """One data set, built up term by term."""

    def __init__(self, n: int, random: np.random.Generator) -> None:
        self.n, self.random = n, random
        self.values: dict[str, Any] = {}
        self.effects: dict[str, np.ndarray] = {}  # each term's part of the linear predictor
        self.family, self.response = "gaussian", "y"

    def column(self, name: str, slope: float, values: np.ndarray | None = None) -> None:
        self.values[name] = self.random.normal(size=self.n) if values is None else values
        self.effects[name] = slope * self.values[name]

    def columns(self, slopes: Sequence[float], correlation: float = 0.0) -> None:
        """x1, x2 and so on, where columns i and j have the correlation r^|i - j|."""
        j = np.arange(len(slopes))
        root = np.linalg.cholesky(correlation ** np.abs(j[:, None] - j))
        for i, values in enumerate(root @ self.random.normal(size=(len(slopes), self.n))):
            self.column(f"x{i + 1}", slopes[i], values)

    def factor(self, name: str, level: np.ndarray, sd: float) -> None:
        self.values[name] = pd.Categorical(level)
        self.effects[name] = self.random.normal(0, sd, level.max() + 1)[level]

    def interaction(self, first: str, second: str, sd: float) -> None:
        a, b = self.values[first].codes, self.values[second].codes
        cells = self.random.normal(0, sd, (a.max() + 1, b.max() + 1))
        self.effects[f"{first}:{second}"] = cells[a, b]

    def proxy(self, term: str, correlation: float, slope: float = 0.0) -> None:
        """The column z, which is correlated with a term's effects."""
        effects, noise = self.effects[term], self.random.normal(size=self.n)
        shared = (effects - effects.mean()) / effects.std()
        self.column("z", slope, correlation * shared + np.sqrt(1 - correlation**2) * noise)

    def shuffled(self, levels: int) -> np.ndarray:
        """Levels of equal size, in random order."""
        return self.random.permutation(np.arange(self.n) % levels)

    @property
    def eta(self) -> np.ndarray:
        return sum(self.effects.values())

    def select(self, prior: str, **options: Any) -> pb.Fit:
        formula, data = f"{self.response} ~ {' + '.join(self.effects)}", pd.DataFrame(self.values)
        return pb.select(formula, data, self.family, prior, threads=1, progress=False, **options)


# The laws of the response.


def normal(sample: Sample) -> None:
    sample.values["y"] = sample.eta + sample.random.normal(size=sample.n)


def heavy_tailed(sample: Sample) -> None:
    """Student's t on 3 degrees of freedom, with SD 1."""
    sample.values["y"] = sample.eta + sample.random.standard_t(3, sample.n) / np.sqrt(3)


def binary(sample: Sample, intercept: float = 0.0) -> None:
    sample.family = "binomial"
    sample.values["y"] = sample.random.binomial(1, expit(intercept + sample.eta))


def proportions(sample: Sample, alpha: float) -> None:
    """Beta-binomial, with the correlation alpha between a row's trials."""
    sample.family, sample.response = "binomial", "cbind(y, failures)"
    mean, total = expit(sample.eta), 1 / alpha - 1
    y = sample.random.binomial(TRIALS, sample.random.beta(total * mean, total * (1 - mean)))
    sample.values |= {"y": y, "failures": TRIALS - y}


def counts(sample: Sample, rate: float = 2.0, alpha: float = 0.0) -> None:
    """Poisson, or negative binomial with the variance mu + alpha mu^2."""
    sample.family = "poisson"
    frailty = sample.random.gamma(1 / alpha, alpha, sample.n) if alpha else 1.0
    sample.values["y"] = sample.random.poisson(rate * frailty * np.exp(sample.eta))


# The layouts of the terms.


def columns(sample: Sample, real: Sequence[float], of: int, correlation: float = 0.0) -> None:
    sample.columns([*real, *[0] * (of - len(real))], correlation)


def one_factor(
    sample: Sample,
    levels: int,
    sd: float,
    slopes: Sequence[float] = FEW_COLUMNS,
    proxy: float | None = None,
    proxy_slope: float = 0.0,
) -> None:
    sample.factor("g", sample.shuffled(levels), sd)
    sample.columns(slopes)
    if proxy:
        sample.proxy("g", proxy, proxy_slope)


def uneven_factor(sample: Sample, levels: int, sd: float) -> None:
    """Level j has one row, and a share of the rest that is proportional to 1 / j."""
    share = 1 / np.arange(1, levels + 1)
    rest = sample.random.choice(levels, sample.n - levels, p=share / share.sum())
    sample.factor("g", np.append(np.arange(levels), rest), sd)
    sample.columns(FEW_COLUMNS)


def one_odd_level(sample: Sample, levels: int, shift: float) -> None:
    one_factor(sample, levels, 0)
    sample.effects["g"] = shift * (sample.values["g"].codes == 0)


def clustered_columns(sample: Sample, levels: int, sd: float) -> None:
    """Four useless columns that are constant within each level of a real factor."""
    sample.factor("g", level := sample.shuffled(levels), sd)
    for j in range(1, 5):
        sample.column(f"x{j}", 0, sample.random.normal(size=levels)[level])


def factors(
    sample: Sample, levels: Sequence[int], sds: Sequence[float], slopes: Sequence[float] = ()
) -> None:
    for j, (count, sd) in enumerate(zip(levels, sds, strict=True), 1):
        sample.factor(f"g{j}", sample.shuffled(count), sd)
    sample.columns(slopes)


def blocks(sample: Sample) -> None:
    """Ten treatments, once in each block."""
    block, treatment = np.divmod(np.arange(sample.n), 10)
    sample.factor("g", treatment, 0.7)
    sample.factor("block", block, 30)
    sample.columns((0.5, 0, 0, 0))


def factorial(sample: Sample) -> None:
    for name, level in zip("abc", np.indices((6, 6, 6)).reshape(3, -1), strict=True):
        sample.factor(name, level, 1)
    for pair, sd in (("ab", 3), ("ac", 0.6), ("bc", 0)):
        sample.interaction(*pair, sd)


def group_by_time(sample: Sample) -> None:
    """Six groups at five times."""
    group, time = np.divmod(np.arange(sample.n) % 30, 5)
    sample.factor("group", group, 1)
    sample.factor("time", time, 1)
    sample.interaction("group", "time", 1)
    sample.columns((0, 0))
    sample.proxy("group:time", 0.5)


def whole_subjects(sample: Sample, effect: float) -> None:
    """Half of 40 subjects are treated."""
    subject = np.arange(sample.n) % 40
    sample.column("treated", effect, (subject % 2).astype(float))
    sample.factor("subject", subject, 1)
    sample.columns((0.5, 0, 0))


class Design:
    """The rows, a layout with its arguments, and the law of the response.

    `watch` is a term whose own inclusion is reported.
    """

    def __init__(
        self,
        n: int,
        layout: Callable[..., None],
        *arguments: Any,
        law: Callable[[Sample], None] = normal,
        watch: str | None = None,
        **named: Any,
    ) -> None:
        self.n, self.law, self.watch = n, law, watch
        self.layout = lambda sample: layout(sample, *arguments, **named)

    def draw(self, random: np.random.Generator) -> Sample:
        sample = Sample(self.n, random)
        self.layout(sample)
        self.law(sample)
        return sample


rare = partial(binary, intercept=-3.5)
overdispersed_counts = partial(counts, rate=5, alpha=1)
overdispersed_proportions = partial(proportions, alpha=0.1)
