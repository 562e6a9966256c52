"""The Bayes factor of a linear model as a function of its size and its RSS ratio."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pepbayes import priors
from pepbayes.core.arrays import Floats
from pepbayes.errors import OptionError
from pepbayes.linear import quadrature
from pepbayes.priors import Comparison, GLaw, Prior

LEAST_RSS_RATIO = 1e-100
LOG_FLAT = -400.0  # log t in the flat limit, kept finite for interpolation


def log_bayes_factor(
    n: ArrayLike,
    full: ArrayLike,
    reduced: ArrayLike,
    rss_ratio: ArrayLike,
    prior: str | Prior = "pep",
    *,
    candidates: ArrayLike | None = None,
) -> Any:
    """The log Bayes factor of a linear model against one nested in it. Arrays broadcast.

    It is right to 1e-7 + 1e-12 |value|.

    Args:
        n: Rows.
        full: Columns of the larger model, with the intercept.
        reduced: Columns of the smaller model, with the intercept; 0 in a one-sample test.
        rss_ratio: The larger model's residual sum of squares over the smaller one's.
        prior: A name, or an object from `pb.priors`.
        candidates: p in the `benchmark` prior; by default `full - reduced`.

    Returns:
        A float, or an array if any argument is one.
    """
    chosen = priors.resolve(prior)
    if uses_training_rows(chosen):
        raise OptionError(
            f"The prior {priors.describe(chosen)!r} depends on the rows of the data, not only on "
            "the RSS ratio. Use pb.bayes_factor, or the prior 'intrinsic'."
        )
    try:
        p = np.subtract(full, reduced) if candidates is None else candidates
        given = [np.asarray(value, dtype=float) for value in (n, full, reduced, rss_ratio, p)]
        model = Comparison(*np.broadcast_arrays(*given))
    except (TypeError, ValueError) as error:
        raise OptionError(
            f"The arguments must be numbers whose shapes broadcast: {error}"
        ) from None
    _check(model, chosen)
    values = evaluate(chosen, model)[..., 0]
    return values if values.ndim else float(values)


def uses_training_rows(prior: Prior) -> bool:
    """Whether the Bayes factor depends on more than size and RSS ratio."""
    return isinstance(prior, priors.PEP) and prior.subsets is not None


def _check(model: Comparison, prior: Prior) -> None:
    n, k, k0, rho, p = model
    counts = {"n": n, "full": k, "reduced": k0, "candidates": np.where(k > k0, p, 1)}
    for name, value in counts.items():
        least = int(name != "reduced")
        whole = (value >= least) & (value < 2**53) & (value == np.floor(value))
        if (wrong := value[~whole]).size:
            raise OptionError(
                f"{name} must be a whole number of at least {least}, not {wrong[0]:g}."
            )
    if (wrong := rho[~((rho >= LEAST_RSS_RATIO) & (rho <= 1))]).size:
        raise OptionError(
            f"rss_ratio is RSS(full) / RSS(reduced): it must be from {LEAST_RSS_RATIO:g} to 1, "
            f"not {wrong[0]:g}."
        )
    if (k < k0).any():
        raise OptionError("full must be at least reduced: both count columns, with the intercept.")
    if (rho[k == k0] < 1).any():
        raise OptionError("Nested models of equal size are one model, so rss_ratio must be 1.")
    if (n <= k).any():
        raise OptionError("n must be larger than full, to leave a residual degree of freedom.")
    if (k > prior.most_columns(int(n.max(initial=2)))).any():
        raise OptionError(f"The prior {priors.describe(prior)!r} needs n_star larger than full.")


def problems(law: GLaw, model: Comparison) -> Floats:
    """Rows of `quadrature.Integrand`."""
    n = model.n + law.extra_rows
    rows = np.empty((*model.rho.shape, len(quadrature.Integrand._fields)))
    for i, value in enumerate(((n - model.k) / 2, (n - model.k0) / 2, model.rho, *law[:4])):
        rows[..., i] = value
    return rows.reshape(-1, rows.shape[-1])


def _parts(prior: priors.GMixture, model: Comparison) -> Iterator[Floats]:
    """`evaluate` for each part of the law of g, with its probability in the Bayes factor."""
    for share, law in prior.g_laws(model):
        shares = np.broadcast_to(share, model.rho.shape).ravel()
        applies, out = shares > 0, np.full((len(shares), 3), -np.inf)
        rows, values = problems(law, model)[applies], np.empty((applies.sum(), 3))
        quadrature.integrate(rows, values)
        values[:, 0] += np.log(shares[applies])
        out[applies] = values
        yield out


def evaluate(prior: Prior, model: Comparison) -> Floats:
    """Along a last axis: log BF, and log E[t] and log E[t^2] given the data, t = 1/(1 + g)."""
    n, k, k0, rho, _ = model
    if isinstance(prior, priors.GMixture):
        out, *others = _parts(prior, model)
        if others:
            parts = np.array([out, *others])
            parts[..., 1:] += parts[..., :1] - (log_bf := np.logaddexp.reduce(parts[..., :1]))
            out = np.hstack([log_bf * (k > k0).reshape(-1, 1), np.logaddexp.reduce(parts[..., 1:])])
        out = out.reshape(*rho.shape, 3)
    elif isinstance(prior, priors.Criterion):
        out = np.empty((*rho.shape, 3))
        out[..., 0] = -n / 2 * np.log(rho) - (k - k0) * prior.penalty(n) / 2
    else:
        raise OptionError(f"{prior!r} is not a prior for linear models.")
    if not prior.shrinks:
        out[..., 1:] = LOG_FLAT
    return out


@dataclass(frozen=True)
class BayesFactor:
    """A prior applied to one data set. A model's `width` is its number of free columns, k - k0."""

    prior: Prior
    n: int
    k0: int
    candidates: int

    def comparison(self, width: ArrayLike, rho: ArrayLike) -> Comparison:
        """The models of these widths and RSS ratios."""
        k, ratio = np.broadcast_arrays(np.add(width, self.k0, dtype=float), np.minimum(rho, 1.0))
        scalar = np.float64
        return Comparison(scalar(self.n), k, scalar(self.k0), ratio, scalar(self.candidates))  # type: ignore[arg-type]

    def evaluate(self, width: ArrayLike, rho: ArrayLike) -> Floats:
        """As the function `evaluate`."""
        return evaluate(self.prior, self.comparison(width, rho))

    def df(self, width: ArrayLike, flat: ArrayLike = False) -> Floats:
        """Twice the shape of the inverse gamma posterior of sigma^2."""
        model = self.comparison(width, 1.0)
        if not (self.prior.shrinks and isinstance(self.prior, priors.GMixture)):
            return model.n - model.k
        extra_rows = self.prior.g_laws(model)[0][1].extra_rows
        return np.where(flat, model.n - model.k, model.n + extra_rows - model.k0)

    def draw_g(self, width: ArrayLike, rho: ArrayLike, random: np.ndarray) -> Floats:
        """One posterior draw of g for each model: infinite in the flat limit."""
        model = self.comparison(width, rho)
        g = np.full(model.rho.shape, np.inf)
        if not (self.prior.shrinks and isinstance(self.prior, priors.GMixture)):
            return g
        rows = np.array([problems(law, model) for _, law in self.prior.g_laws(model)])
        part = np.zeros(len(g), np.int64)
        if len(rows) > 1:  # the largest of log weights plus Gumbel noise is a draw by weight
            distinct, at = np.unique([model.k, model.rho], axis=1, return_inverse=True)
            each = self.comparison(distinct[0] - self.k0, distinct[1])
            log_weight = np.array([values[at, 0] for values in _parts(self.prior, each)])
            part = (
                log_weight + np.random.default_rng(random).gumbel(size=log_weight.shape)
            ).argmax(axis=0)
        quadrature.draw_g(rows[part, np.arange(len(g))], random, g)
        return g
