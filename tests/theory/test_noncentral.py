"""The law of the RSS ratio, against 40-digit sums, SciPy, and its limit at huge noncentrality."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from pepbayes.theory import noncentral


def tails(*setting):
    arrays = [np.asarray(value, dtype=float) for value in setting]
    return float(noncentral.below(*arrays)), float(noncentral.above(*arrays))


def exact_tails(rho, n, p, d, eps):
    """Every term of the Poisson mixture, by the recurrence of the incomplete beta function."""
    with mp.workdps(90):
        x, a, b, mean = mp.mpf(rho), mp.mpf(n - p) / 2, mp.mpf(p - d) / 2, mp.mpf(n) * eps / 2
        step = x**a * (1 - x) ** b / (b * mp.beta(a, b))
        tail = 1 - step * mp.hyp2f1(a + b, 1, b + 1, 1 - x, maxterms=10**6)
        weight, total = mp.exp(-mean), 0
        for j in range(int(mean + 20 * mp.sqrt(mean) + 100)):
            total += weight * tail
            tail += step
            step *= (1 - x) * (a + b + j) / (b + j + 1)
            weight *= mean / (j + 1)
        return float(total), float(1 - total)


@pytest.mark.parametrize(
    "setting",
    [
        (0.8, 100, 6, 2, 0),
        (0.25, 100, 6, 2, 0),
        (0.2, 100, 6, 2, 0.25),
        (0.9999, 100, 6, 2, 0.4),
        (0.9999, 100, 6, 2, 1.0),
        (0.94, 100, 6, 2, 1.98),
        (0.93, 100, 6, 2, 2.02),
        (0.07, 100, 6, 2, 2.02),
        (0.55, 100, 6, 2, 5),
        (0.05, 200, 100, 2, 5),
        (0.002, 3, 2, 1, 1000),
        (0.03, 3, 2, 1, 1300),
        (0.03, 3, 2, 1, 1400),
        (0.45, 5000, 6, 2, 1),
        (0.57, 5000, 6, 2, 1),
        (1 - 2e-7, 10**9, 6, 2, 1e-8),
        (1 - 2e-8, 10**9, 6, 2, 2e-7),
    ],
)
def test_both_tails_keep_their_digits(setting):
    expected = exact_tails(*setting)
    assert min(expected) > 1e-32
    np.testing.assert_allclose(tails(*setting), expected, rtol=1e-8)


@pytest.mark.parametrize(("n", "p", "eps"), [(30, 4, 0.3), (10**6, 10**5, 0.01), (10**6, 6, 3)])
def test_it_is_the_noncentral_f_distribution(n, p, eps):
    law = stats.ncf(p - 2, n - p, n * eps)
    for q in (1e-6, 0.3, 0.999):
        rho = 1 / (1 + law.ppf(q) * (p - 2) / (n - p))
        np.testing.assert_allclose(tails(rho, n, p, 2, eps), [1 - q, q], rtol=1e-7)


@pytest.mark.parametrize("eps", [1e12, 1e20, 1e29, 1e31, 1e33, 1e90])
def test_at_huge_noncentrality_only_the_residual_sum_is_random(eps):
    n, p, residual = 20, 6, 9.0
    expected = stats.chi2.cdf(residual, n - p), stats.chi2.sf(residual, n - p)
    np.testing.assert_allclose(tails(residual / (n * eps), n, p, 2, eps), expected, rtol=1e-9)
