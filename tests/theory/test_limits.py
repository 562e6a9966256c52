import numpy as np
import pytest

from pepbayes import priors, theory
from pepbayes.linear.bayes_factor import log_bayes_factor


def test_the_rate_under_the_reduced_model_is_always_negative():
    assert theory.rate(2, 1) == pytest.approx(-0.133019, abs=5e-7)
    r, delta = 1 + np.geomspace(1e-3, 1e4, 15)[:, None], np.geomspace(1e-3, 1e9, 15)
    assert (theory.rate(r, delta) < 0).all()


@pytest.mark.parametrize(
    ("r", "delta", "root"),
    [(2, 1, 0.354981), (2, 5, 1.089587), (10, 5, 0.174197), (10, 500, 0.793071)],
)
def test_the_root_of_the_rate(r, delta, root):
    assert theory.rate_root(r, delta) == pytest.approx(root, abs=5e-7)


@pytest.mark.parametrize("r", [1.05, 2, 50])
@pytest.mark.parametrize("delta", [0.05, 1, 500])
def test_the_rate_is_that_of_the_exact_bayes_factor(r, delta):
    p, eps = 10**7, np.array([0, 0.3, 100])
    rho = theory.rss_ratio_limit(eps, r)
    log_bf = log_bayes_factor(round(r * p), p, 2, rho, priors.PEP(delta=delta))
    np.testing.assert_allclose(theory.rate(r, delta, eps), log_bf / p, atol=3e-6)


@pytest.mark.parametrize("delta", [1, 6, 1000])
def test_with_a_fixed_power_the_null_limit_is_random(delta):
    q = [0.05, 0.5, 0.95]
    exact = theory.log_bf_quantile(q, 10**7, 6, 2, prior=priors.PEP(delta=delta))
    np.testing.assert_allclose(theory.null_limit_quantile(q, 6, 2, delta), exact, atol=1e-4)
