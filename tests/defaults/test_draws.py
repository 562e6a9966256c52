"""The large-sample posterior draws of an intercept and a slope, against quadrature on a grid."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import pepbayes as pb

BATCHES, DRAWS = 32, 64_000


def simulated(n, outcome):
    random = np.random.default_rng(0)
    x = 1 + random.normal(size=n)
    return x, outcome(random, 0.8 * x - 0.5)


def logistic(random, eta):
    return random.binomial(1, expit(eta))


def counts(random, eta):
    return random.poisson(np.exp(eta))


LINE = np.linspace(-1, 2, 12)
# The family, the dispersion, x and y.
CASES = {
    "nearly normal": ("poisson", 0, *simulated(30, lambda random, eta: counts(random, eta + 6))),
    "logistic": ("binomial", 0, *simulated(60, logistic)),
    "few trials": ("binomial", 0, *simulated(12, logistic)),
    "counts": ("poisson", 0, *simulated(15, counts)),
    "overdispersed": ("poisson", 0.7, *simulated(25, counts)),
    "an outlying value": ("binomial", 0, np.append(LINE, 60), np.array([0, 0, 1] * 2 + [1] * 7)),
    "complete separation": ("binomial", 0, LINE, (LINE > 0.3) * 1),
    "a group without events": ("binomial", 0, np.repeat([0, 1], 8), np.repeat([0, 1, 0, 0], 4)),
    "a group of zero counts": (
        "poisson",
        0,
        np.repeat([0, 1], 4),
        np.array([2, 4, 1, 3] + [0] * 4),
    ),
}


def row_terms(family, alpha, y, eta):
    """Each row's log-likelihood, and its observed information about eta."""
    if family == "poisson" and not alpha:
        mean = np.exp(np.minimum(eta, 200))
        return y * eta - mean, mean
    trials, odds = (y + 1 / alpha, eta + np.log(alpha)) if alpha else (1, eta)
    return y * eta - trials * np.logaddexp(0, odds), trials * expit(odds) * expit(-odds)


def quadrature(family, alpha, x, y):
    """Points and weights of exp(t l) det(H)^(1/2), with the points shrunk by t to the null fit.

    The grid is even in the arcsinh of the standard scores, so it reaches far into the tails.
    """
    mean = y.mean()
    N = len(y) if family == "binomial" else len(y) * mean / (1 + alpha * mean)
    t = (N + 1) / (N + 2)
    null = np.array([np.log(mean / (1 - mean) if family == "binomial" else mean), 0])
    u = np.stack(np.meshgrid(*[np.linspace(-5, 5, 301)] * 2), axis=-1).reshape(-1, 2)
    centre, root = null, np.eye(2) / 2
    for _ in range(4):  # each pass places the grid for the next
        theta = centre + np.sinh(u) @ root.T
        values, v = row_terms(family, alpha, y, theta[:, :1] + theta[:, 1:] * x)
        determinant = ((v @ np.subtract.outer(x, x) ** 2) * v).sum(axis=1) / 2
        log_density = t * values.sum(axis=1) + np.log(np.maximum(determinant, 1e-300)) / 2
        weight = softmax(log_density + np.log(np.cosh(u)).sum(axis=1))
        centre = weight @ theta
        spread = np.cov(theta.T, aweights=weight, bias=True) + root @ root.T / 900
        root = np.linalg.cholesky(spread)
    return null + t * (theta - null), weight


def features(scores):
    """Functions with light tails, whose means test location, spread, skew and dependence."""
    z = np.arcsinh(scores)
    return np.column_stack([z, z**2, z**3, z.prod(axis=1)])


@pytest.mark.parametrize("case", CASES)
def test_draws_match_quadrature(case):
    family, alpha, x, y = CASES[case]
    points, weight = quadrature(family, alpha, x, y)
    centre = weight @ points
    whiten = np.linalg.inv(np.linalg.cholesky(np.cov(points.T, aweights=weight, bias=True))).T
    expected = weight @ features((points - centre) @ whiten)

    options = {"dispersion": alpha, "draws": DRAWS, "threads": 1}
    fit = pb.select("y ~ x", {"x": x, "y": y}, family, **options)
    drawn = fit.draws(model=["x"])["coefficients"].to_numpy()
    means = features((drawn - centre) @ whiten).reshape(BATCHES, DRAWS // BATCHES, -1).mean(axis=1)
    error = means.std(axis=0, ddof=1) / np.sqrt(BATCHES)
    assert error.max() < 0.03
    np.testing.assert_array_less(np.abs(means.mean(axis=0) - expected), 4 * error)
    assert any("separation" in note for note in fit.notes) == case.startswith(("complete", "a g"))
