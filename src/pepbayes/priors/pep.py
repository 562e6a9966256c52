"""Power-expected-posterior priors and their relatives."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pepbayes.core.arrays import Floats
from pepbayes.core.checks import check_choice, check_count, check_number, check_scale
from pepbayes.errors import OptionError
from pepbayes.priors.base import Comparison, GLaw, GMixture, hyper_law


@dataclass(frozen=True)
class PEP(GMixture):
    """The PEP prior for linear models: g = delta (n/n*) / t, t ~ Beta(a, a), a = (n* - k)/2.

    This is equation (7) of Fouskakis, Innocent and Pericchi (2020) under t = sin^2(phi).

    Args:
        delta: The power: a number, or "n", "n-k" or "k". The default is n*.
        n_star: Rows of imaginary data, or "minimal" for k + 1. The default is n.
        baseline: "reference", or "jeffreys" for the dependence Jeffreys baseline, under which
            t ~ Beta((n* + k0 - k)/2, (n* - k0)/2).
        subsets: Use real rows as the imaginary design: how many random subsets of n* rows to
            average over, or the subsets themselves as lists of row positions in the data.
    """

    title = "the power-expected-posterior (PEP) prior of Fouskakis, Ntzoufras and Draper (2015)"
    nearest = "'{}'"

    delta: float | Literal["n", "n-k", "k"] | None = None
    n_star: int | Literal["minimal"] | None = None
    baseline: Literal["reference", "jeffreys"] = "reference"
    subsets: int | Sequence[Sequence[int]] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.delta, str):
            given = self.delta.replace(" ", "")  # the source texts write p for k
            object.__setattr__(self, "delta", {"n-p": "n-k", "p": "k"}.get(given, given))
            check_choice("power", self.delta, ("n", "n-k", "k"))
        else:
            check_scale("delta", self.delta)
        if self.n_star not in (None, "minimal"):
            check_count("n_star", self.n_star, least=2, most=10**9)
        check_choice("baseline", self.baseline, ("reference", "jeffreys"))
        if isinstance(self.subsets, numbers.Number):
            check_count("subsets", self.subsets, least=2, most=100_000)
        elif self.subsets is not None:
            object.__setattr__(self, "subsets", _row_subsets(self.subsets))

    def most_columns(self, n: int) -> int:
        return n - 1 if self.n_star in (None, "minimal") else min(n, int(self.n_star)) - 1

    def g_law(self, model: Comparison) -> GLaw:
        n_star = model.k + 1 if self.n_star == "minimal" else self.n_star or model.n
        return self.training_law(model, n_star, information=model.n / n_star)

    def training_law(
        self, model: Comparison, n_star: Floats | int, information: Floats | float = 1.0
    ) -> GLaw:
        """The law of g = information * delta / t, for an imaginary design of n* rows."""
        n, k, k0 = model.n, model.k, model.k0
        named = {None: n_star, "n": n, "n-k": n - k, "k": k}
        least = information * np.asarray(named.get(self.delta, self.delta))  # type: ignore[arg-type]
        if self.baseline == "jeffreys":
            return GLaw(least, least, (n_star - k0) / 2, (n_star + k0 - k) / 2, extra_rows=k0)
        return GLaw(least, least, (n_star - k) / 2, (n_star - k) / 2)


@dataclass(frozen=True)
class Intrinsic(PEP):
    """The intrinsic prior: PEP with n* = k + 1 and delta = 1."""

    title = "the intrinsic prior"
    nearest = "'{}(delta=1)', the expected-posterior prior"

    delta: float | Literal["n", "n-k", "k"] | None = 1
    n_star: int | Literal["minimal"] | None = "minimal"


@dataclass(frozen=True)
class EP(Intrinsic):
    """The expected-posterior prior on real training rows.

    Each subset has one row more than the full model has columns, unless `n_star` says otherwise.
    """

    title = "the expected-posterior prior"

    subsets: int | Sequence[Sequence[int]] | None = 200


def _row_subsets(subsets: object) -> tuple[tuple[int, ...], ...]:
    refusal = OptionError(
        "subsets must be a count, or equally long lists of distinct row positions (from 0)."
    )
    try:
        rows = np.atleast_2d(np.asarray(subsets))
    except ValueError:
        raise refusal from None
    if rows.ndim != 2 or rows.dtype.kind not in "iu" or rows.size == 0 or rows.min() < 0:
        raise refusal
    if (np.diff(np.sort(rows), axis=1) == 0).any():
        raise refusal
    return tuple(map(tuple, rows.tolist()))


@dataclass(frozen=True)
class ConditionalPEP(GMixture):
    """PEP priors on the coefficients alone, for all three families: see `DRPEP` and `CRPEP`.

    In a linear model g = w delta + w^2 delta0, with w = g0 / (g0 + delta).

    Args:
        delta: The power delta1 on the imaginary data's likelihood: a number (default n), or
            "hyper" or "hyper-n" for the density (a - 2)/(2c) (1 + delta/c)^(-a/2), c = 1 or n.
        a: The shape of that density.
        delta0: The power in the reference model's predictive, if not the variant's own.
            Linear models with a fixed delta only.
        g0: The scale of a g-prior baseline; the default is a flat baseline.
            Linear models with a fixed delta only.
    """

    delta: float | Literal["hyper", "hyper-n"] | None = None
    a: float = 3
    delta0: float | None = None
    g0: float | None = None

    def __post_init__(self) -> None:
        if type(self) is ConditionalPEP:
            raise OptionError("ConditionalPEP is only a base: choose DRPEP or CRPEP.")
        if self.g0 == np.inf:
            object.__setattr__(self, "g0", None)
        if isinstance(self.delta, str):
            check_choice("power", self.delta, ("hyper", "hyper-n"))
            if self.delta0 is not None or self.g0 is not None:
                raise OptionError("delta0 and g0 need a fixed delta, not a hyper-prior on it.")
        elif self.a != 3:
            raise OptionError(
                "a is the shape of a hyper-prior: it needs delta='hyper' or 'hyper-n'."
            )
        check_number("a", self.a, above=2, below=1e6)
        for name in ("delta0", "g0") if self.random_power else ("delta", "delta0", "g0"):
            check_scale(name, getattr(self, name))

    @property
    def diffuse(self) -> bool:
        """Whether the reference predictive takes the power too (DR) or not (CR)."""
        raise NotImplementedError

    @property
    def random_power(self) -> bool:
        """Whether delta has a hyper-prior."""
        return isinstance(self.delta, str)

    def scales(self, n: ArrayLike) -> tuple[Floats, Floats]:
        """g on the tested directions and on the reference directions, for a fixed delta."""
        delta = np.asarray(self.delta or n, dtype=float)
        delta0 = self.delta0 or (delta if self.diffuse else 1.0)
        g0 = self.g0 or np.inf
        w = 1 / (1 + delta / g0)
        g = w * delta + w**2 * delta0
        return g, g + w**2 * g0

    def g_law(self, model: Comparison) -> GLaw:
        if not self.random_power:
            return GLaw(self.scales(model.n)[0])
        c = model.n if self.delta == "hyper-n" else 1.0
        return hyper_law(self.a, 2 * c) if self.diffuse else hyper_law(self.a, c, shift=1.0)


@dataclass(frozen=True)
class DRPEP(ConditionalPEP):
    """Diffuse-reference PEP: delta0 = delta, so g = 2 delta in a linear model.

    Args:
        normalised: With binomial data and a random delta, divide the reference predictive by its
            total mass, so that the hyper-prior really is the prior of delta.
    """

    title = "the diffuse-reference power-expected-posterior prior"

    normalised: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.normalised not in (True, False):
            raise OptionError(f"normalised must be True or False, not {self.normalised!r}.")

    @property
    def diffuse(self) -> bool:
        return True


@dataclass(frozen=True)
class PCEP(DRPEP):
    """The power-conditional-expected-posterior prior for linear models, where it equals DR-PEP."""

    title = "the power-conditional-expected-posterior prior"
    nearest = "'{}'"


@dataclass(frozen=True)
class CRPEP(ConditionalPEP):
    """Concentrated-reference PEP: delta0 = 1, so g = delta + 1 in a linear model."""

    title = "the concentrated-reference power-expected-posterior prior"

    @property
    def diffuse(self) -> bool:
        return False
