"""The compiled passes, the fit and the polygon against plain twins."""

import numpy as np
import pytest
from scipy.special import logsumexp

from pepbayes.core import vectorised
from pepbayes.families import binomial, poisson
from pepbayes.likelihood.pep import piecewise as polygon
from pepbayes.likelihood.pep.sample import fit_response
from tests.compiling import caller
from tests.likelihood import oracle
from tests.likelihood.problems import prepared, problem, simulated

FAMILIES = ["binomial", "poisson"]


def call(routine, *arguments):
    """Routines have no entry from Python, so a compiled caller stands in."""
    return caller(lambda arguments: routine(*arguments))(arguments)


@pytest.mark.parametrize("family", FAMILIES)
def test_moments_are_right_to_rounding(family):
    eta = np.concatenate([np.linspace(-40, 40, 4001), [-590.0, -1e-300, 0.0, 590.0]])
    w, out = np.linspace(1, 9, len(eta)), np.empty((3, len(eta)))
    call((poisson if family == "poisson" else binomial).cumulants, eta, w, *out)
    plain = [oracle.cumulant(family, eta), *oracle.mean_and_variance(family, eta)]
    np.testing.assert_allclose(out, w * np.array(plain), rtol=2e-15)


def test_sums_over_rows_match_matrix_products_at_every_tile_edge():
    @caller
    def both(x, columns, v, beta, products, eta):
        vectorised.cross_products(x, columns, v, products)
        vectorised.combine(x, columns, beta, eta)
        return vectorised.log_sum_exp(eta.copy())

    random = np.random.default_rng(0)
    for n, d in [(1, 1), (7, 2), (33, 3), (1024, 4), (1025, 5), (2500, 6), (50, 9), (50, 12)]:
        x, v, beta = random.standard_normal((14, n)), random.random(n), random.standard_normal(d)
        x[0], columns = 1, np.append(0, 1 + random.permutation(13)[: d - 1])
        products, eta = np.full((d + 3, d + 3), np.nan), np.empty(n)
        total = both(x, columns, v, beta, products, eta)
        plain = (x[columns] * v) @ x[columns].T
        np.testing.assert_allclose(np.tril(products[:d, :d]), np.tril(plain), atol=1e-10)
        np.testing.assert_allclose(eta, beta @ x[columns], atol=1e-12)
        assert total == pytest.approx(logsumexp(eta), abs=1e-12)


@pytest.mark.parametrize("family", FAMILIES)
def test_fit_reaches_the_supremum_even_without_a_maximiser(family):
    data = prepared(*simulated(family, 12, 3))
    columns, random = np.arange(4), np.random.default_rng(1)
    responses = [data.y, random.random(12), 1.0 * (data.x[1] > 0), np.zeros(12), np.eye(12)[3]]
    responses += list(1.0 * (random.random((30, 12)) < 0.3))
    plain = oracle.supremum(family, data.x.T, data.w, np.array(responses), steps=3000)
    found = [fit_response(data, columns, z).value for z in responses]
    np.testing.assert_allclose(found, plain, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("size", [10, 10**8])
def test_an_empty_cell_is_separation_and_a_single_event_is_not(family, size):
    for events in (0, 1):
        y = [events, size // 2, size // 3]
        data = prepared(*problem(family, [[1], [0], [0]], y, size))
        assert fit_response(data, np.arange(2), data.y).separated == (events == 0)


@pytest.mark.parametrize("whole", [False, True])
def test_polygon_draws_have_the_density_that_it_reports(whole):
    @caller
    def draw(shape, quantiles):
        polygon.normalise(shape, 5)
        drawn = np.empty((len(quantiles), 2))
        for i in range(len(drawn)):
            drawn[i] = polygon.invert(shape, 5, quantiles[i])
        return drawn

    shape = polygon.empty_density(8, whole)
    knots, heights = [0, 1, 4, 9, 20], [-1.0, 0.5, 2.0, 2.0, -3.0]
    shape.knots[:5], shape.heights[:5] = knots, heights
    values, log_density = draw(shape, (np.arange(40_000) + 0.5) / 40_000).T
    grid, step = (np.arange(20), 1) if whole else (np.arange(0.0005, 20, 0.001), 0.001)
    density = np.exp(np.interp(grid, knots, heights))
    level = np.log(density.sum() * step)
    np.testing.assert_allclose(log_density, np.interp(values, knots, heights) - level, atol=1e-6)
    assert values.mean() == pytest.approx(np.average(grid, weights=density), abs=1e-3)
