"""The paper's formulas, and how far each is from the exact Bayes factor."""

import numpy as np
import pytest

from pepbayes import priors, theory
from pepbayes.errors import OptionError
from pepbayes.linear.bayes_factor import log_bayes_factor


@pytest.mark.parametrize(("rho", "excess"), [(1, 0), (0.5, 0.25), (0.01, 24.75)])
def test_approximation_8_leaves_out_a_factor_that_does_not_fade(rho, excess):
    gap = theory.log_bf_fixed_dimension(10**6, 6, 2, rho) - log_bayes_factor(10**6, 6, 2, rho)
    assert gap == pytest.approx(excess, abs=0.005)


def test_approximation_9_has_the_wrong_sign_for_a_fixed_power():
    assert round(log_bayes_factor(2000, 1000, 2, 0.5, priors.PEP(delta=1)), 2) == -132.49
    assert round(theory.log_bf_growing_dimension(2000, 1000, 2, 0.5, delta=1), 2) == 431.09


@pytest.mark.parametrize("delta", ["n", "n-p", "p"])
def test_approximation_9_is_off_by_a_bounded_amount_when_the_power_grows(delta):
    p = np.array([10**3, 10**5])
    exact = log_bayes_factor(2 * p, p, 2, 0.5, priors.PEP(delta=delta))
    gap = theory.log_bf_growing_dimension(2 * p, p, 2, 0.5, delta) - exact
    assert np.abs(gap).max() < 1.5
    assert gap[0] == pytest.approx(gap[1], abs=0.01)


def test_the_thresholds():
    assert theory.eps1(3, 4) == pytest.approx(1)
    assert theory.eps2(2, 4) == pytest.approx(3)
    assert theory.beta1(2) == pytest.approx((4 / 3) ** 3)
    assert theory.beta2(2) == pytest.approx(9 * theory.beta1(2))
    assert theory.beta2(2, effect=1) == pytest.approx(4 * theory.beta1(2))
    assert theory.beta2(1000) == np.inf


@pytest.mark.parametrize(
    ("r", "delta", "eps"), [(2, 5, 0.452369), (10, 5, 0.130054), (10, 500, 0.791014)]
)
def test_the_beta2_of_the_proof_is_where_approximation_9_changes_sign(r, delta, eps):
    assert (delta / theory.beta1(r)) ** (1 / r) - 1 == pytest.approx(eps, abs=5e-7)
    assert theory.beta2(r, eps) == pytest.approx(delta, rel=1e-5)
    p, rho = 10**7, theory.rss_ratio_limit(eps, r)
    assert abs(theory.log_bf_growing_dimension(r * p, p, 2, rho, delta)) / p < 1e-5


def test_beta2_sets_no_least_effect_for_a_small_power():
    assert theory.beta2(2, effect=0) > 1


def test_bad_input_is_named():
    with pytest.raises(OptionError, match="r must be a number above 1"):
        theory.beta1(1)
    with pytest.raises(OptionError, match="Unknown power"):
        theory.log_bf_fixed_dimension(100, 6, 2, 0.5, "2n")
    with pytest.raises(OptionError, match="rss_ratio must be"):
        theory.log_bf_growing_dimension(100, 6, 2, 1.5)
