import mpmath as mp
import numpy as np
import pytest

from pepbayes import priors, theory
from pepbayes.errors import OptionError
from pepbayes.linear.bayes_factor import log_bayes_factor


@pytest.mark.parametrize(
    ("prior", "value"),
    [("dr-pep", 16.839440), ("pcep", 16.839440), ("cr-pep", 14.927811), ("g", 11.982929)],
)
def test_volume_multipliers(prior, value):
    assert theory.log_volume_multiplier(20, 4, 1, prior) == pytest.approx(value, abs=5e-7)
    assert theory.log_volume_multiplier([9, 20], 4, 1, prior)[1] == pytest.approx(value, abs=5e-7)


def test_the_multiplier_is_the_determinant_of_the_prior_built_from_matrices():
    n, delta, delta0, g0 = 12, 5.0, 3.0, 40.0
    x = np.column_stack([np.ones(n), np.random.default_rng(0).normal(size=(n, 3))])
    predictive = delta0 * np.eye(n) + g0 * x[:, :2] @ np.linalg.pinv(x[:, :2])
    posterior = np.linalg.inv(x.T @ x / delta + x.T @ x / g0)
    to_mean = posterior @ x.T / delta
    covariance = posterior + to_mean @ predictive @ to_mean.T
    prior = priors.DRPEP(delta=delta, delta0=delta0, g0=g0)
    expected = np.linalg.slogdet(covariance @ x.T @ x)[1]
    assert theory.log_volume_multiplier(n, 4, 2, prior) == pytest.approx(expected)


@pytest.mark.parametrize("prior", ["pep", "hyper-g", "dr-pep-hyper-delta", "bic"])
def test_a_mixture_has_no_multiplier(prior):
    with pytest.raises(OptionError, match="no volume multiplier"):
        theory.log_volume_multiplier(20, 4, 1, prior)


def test_only_a_fixed_g_bounds_the_evidence():
    limits = {name: theory.log_information_limit(50, 4, 1, name) for name in priors.NAMED}
    bounded = {name for name, limit in limits.items() if limit < np.inf}
    assert bounded == {"pcep", "dr-pep", "cr-pep", "g", "benchmark"}
    assert limits["pcep"] == pytest.approx(106.148, abs=5e-4)
    for name in limits.keys() - {"ep"}:
        near, nearer = log_bayes_factor(50, 4, 1, [1e-30, 1e-90], name)
        assert nearer == pytest.approx(limits[name]) if name in bounded else nearer > near + 1


@pytest.mark.parametrize("a", [3.001, 3.5, 10])
def test_hyper_g_is_bounded_when_its_tail_is_light(a):
    limits = theory.log_information_limit([5, 40], 4, 1, priors.HyperG(a=a))
    np.testing.assert_allclose(limits, [np.log((a - 2) / (a - 3)), np.inf], atol=1e-7)


def test_pep_is_bounded_when_the_imaginary_sample_is_the_larger():
    a, moment = mp.mpf(51 - 4) / 2, (50 - 4) // 2
    terms = [mp.binomial(moment, j) * 50**j * mp.beta(a - j, a) for j in range(moment + 1)]
    expected = float(mp.log(mp.fsum(terms) / mp.beta(a, a)))
    assert theory.log_information_limit(50, 4, 1, "pep(n_star=51)") == pytest.approx(expected)
