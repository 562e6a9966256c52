"""Draws of the coefficients against a plain Gibbs sampler, closed forms and reference values."""

import numpy as np
import pytest
from scipy.special import polygamma, psi

import pepbayes as pb
from pepbayes.priors import CRPEP, DRPEP
from tests.likelihood import oracle
from tests.likelihood.problems import assert_within, problem, select, simulated
from tests.support import case, reference

SAMPLES = {
    "binomial": ("binomial", [-1, 0, 2], [1, 1, 3], [3, 3, 4]),
    "separated": ("binomial", [-1, 0, 2], [0, 0, 3], [2, 3, 3]),
    "poisson": ("poisson", [-1, 0, 1], [1, 2, 6], [1, 2, 1.5]),
}


def features(beta, delta):
    """Functions with light tails, whose means test location, spread, dependence and delta."""
    beta = np.arcsinh(beta)
    product, share = beta.prod(axis=-1), delta / (3 + delta)
    return np.stack([*np.moveaxis(np.concatenate([beta, beta**2], -1), -1, 0), product, share], -1)


@pytest.mark.parametrize(
    ("sample", "prior"),
    [
        ("binomial", DRPEP()),
        ("binomial", CRPEP(1)),
        ("binomial", DRPEP(60)),
        ("binomial", DRPEP("hyper-n")),
        ("binomial", CRPEP("hyper-n", a=4)),
        ("separated", DRPEP()),
        ("poisson", CRPEP()),
        ("poisson", DRPEP()),
    ],
)
def test_draws_match_a_gibbs_sampler(sample, prior):
    family, *arrays = SAMPLES[sample]
    x, y, w = (np.array(values, float) for values in arrays)
    chains = features(*oracle.gibbs(family, np.column_stack([np.ones(3), x]), y, w, prior))
    drawn = select(*problem(family, x[:, None], y, w), prior, keep=["x0"], draws=16_000).average()
    ours = features(drawn.coefficients.toarray(), drawn.parameters["delta"])
    means = chains.mean(axis=0), ours.reshape(16, 1000, -1).mean(axis=1)
    error = np.sqrt(sum(values.var(axis=0, ddof=1) / len(values) for values in means))
    assert error.max() < 0.03
    assert_within(means[1].mean(axis=0), means[0].mean(axis=0), error, slack=1e-12)


@pytest.mark.parametrize("counts", [(4000, 5500), (30_000_000, 45_000_000)])
def test_with_a_huge_power_each_rate_has_its_jeffreys_posterior(counts):
    arguments = problem("poisson", [[0], [1]], counts, [20.0, 50.0])
    drawn = select(*arguments, CRPEP(1e12), keep=["x0"], draws=16_000).average()
    shape = np.array(counts) + 0.5
    log_rate, variance = psi(shape) - np.log([20, 50]), polygamma(1, shape)
    assert_within(drawn.mean, [log_rate[0], np.diff(log_rate)[0]], drawn.mean_error)
    assert_within(drawn.sd, np.sqrt([variance[0], variance.sum()]), drawn.sd_error)


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
@pytest.mark.parametrize("variant", ["cr", "dr"])
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("poisson_exposure", "y ~ x1 + x2 + x3 + x4 + offset(log(exposure))"),
        ("binomial_trials", "cbind(y, trials - y) ~ x1 + x2 + x3 + x4"),
    ],
)
def test_averaged_slopes_match_the_reference_sampler(name, formula, variant, method):
    known = reference("glm_pep")[name]
    expected = known["results"][f"{variant}_fixed"]["cross_check"]
    drawn = select(formula, case(name), known["family"], f"{variant}-pep", method=method).average()
    error = np.hypot(drawn.mean_error[1:], expected["slope_mean_se"])
    assert_within(drawn.mean[1:], expected["slope_mean"], error)
    assert_within(drawn.sd[1:], expected["slope_sd"], 1.5 * drawn.sd_error[1:])


@pytest.mark.parametrize(("prior", "shrinkage"), [("g(g=3)", 0.75), ("bic", 1)])
def test_comparison_priors_shrink_the_slope_and_not_the_centred_intercept(prior, shrinkage):
    y = np.array([20.0, 60.0])
    arguments = problem("poisson", [[0], [0], [1]], [8, 12, 60], [1, 1, 3])
    drawn = select(*arguments, prior, keep=["x0"], draws=40_000).average()
    eta, centre = np.log(y / [2, 3]), y[1] / y.sum()
    slope, variance = shrinkage * (eta[1] - eta[0]), shrinkage * (1 / y).sum()
    intercept = np.average(eta, weights=y) - centre * slope
    assert_within(drawn.mean, [intercept, slope], drawn.mean_error)
    assert_within(drawn.sd, np.sqrt([1 / y.sum() + centre**2 * variance, variance]), drawn.sd_error)
    assert list(drawn.parameters) == (["g"] if shrinkage < 1 else [])


def test_a_loaded_fit_draws_the_same_coefficients(tmp_path):
    fit = select(*simulated("binomial", 50, 3), "cr-pep-hyper-delta", precision=0.02, draws=400)
    fit.save(tmp_path / "fit.pep")
    assert (
        pb.load(tmp_path / "fit.pep")
        .coefficients(model="best")
        .equals(fit.coefficients(model="best"))
    )
