import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pepbayes import priors
from pepbayes.core.jit import random_state
from pepbayes.errors import OptionError
from pepbayes.linear.bayes_factor import BayesFactor, log_bayes_factor
from tests.linear import exact
from tests.support import REFERENCE

MIXTURES = [name for name in priors.NAMED if "hyper" in name]
MIXTURES += ["pep", "pep-jeffreys", "intrinsic", "zellner-siow", "robust"]


def assert_as_promised(value, truth):
    assert abs(value - truth) <= 1e-7 + 1e-12 * abs(truth)


def test_every_reference_value():
    for row in pd.read_csv(REFERENCE / "log_bf.csv").itertuples():
        prior = row.prior if math.isnan(row.delta) else priors.PEP(delta=row.delta)
        value = log_bayes_factor(row.n, row.full, row.reduced, row.rss_ratio, prior)
        assert_as_promised(value, row.log_bf)


@st.composite
def comparisons(draw):
    def sized(decades):
        return round(10 ** draw(st.floats(0, decades)))

    k0 = sized(2)
    k = k0 + sized(draw(st.sampled_from([1, 3, 6.6])))
    n = k + sized(draw(st.sampled_from([1, 3, 6.7])))
    near_one = 1 - min(0.9, 10 ** draw(st.floats(-2, 2)) * (k - k0) / n)
    return n, k, k0, draw(st.sampled_from([1.0, near_one, 10 ** draw(st.floats(-14, 0))]))


@pytest.mark.parametrize("name", [*MIXTURES, "g", "pcep", "cr-pep"])
@settings(max_examples=6)
@given(comparisons())
def test_against_mpmath(name, model):
    assert_as_promised(log_bayes_factor(*model, name), exact.log_bf(name, *model))


@settings(max_examples=15)
@given(comparisons(), st.floats(-4, 7), st.floats(0, 5), st.booleans())
def test_any_power_and_training_size_against_mpmath(model, log_delta, log_spare, jeffreys):
    delta, n_star = 10**log_delta, model[1] + round(10**log_spare)
    prior = priors.PEP(delta, n_star, "jeffreys" if jeffreys else "reference")
    assert_as_promised(log_bayes_factor(*model, prior), exact.pep(*model, delta, n_star, jeffreys))


@pytest.mark.parametrize("rho", [0.2, 0.45, 0.5, 0.55])
def test_an_integrand_with_two_peaks(rho):
    prior = priors.PEP(delta=1e-4, n_star=12)
    assert_as_promised(log_bayes_factor(200, 3, 1, rho, prior), exact.pep(200, 3, 1, rho, 1e-4, 12))


@pytest.mark.parametrize("name", ["pep", "intrinsic", "hyper-g", "robust"])
@pytest.mark.parametrize("model", [(10**7, 10**7 - 1, 1), (10**7, 2, 1), (3, 2, 1)])
def test_the_corners_of_the_range(name, model):
    assert_as_promised(log_bayes_factor(*model, 1e-14, name), exact.log_bf(name, *model, 1e-14))


def test_named_powers_and_closed_forms():
    def value(prior, **options):
        return log_bayes_factor(50, 6, 2, 0.6, prior, **options)

    for power, number in (("n", 50), ("n-k", 44), ("n - p", 44), ("k", 6)):
        assert value(priors.PEP(delta=power)) == value(priors.PEP(delta=number))
    assert value("bic") == pytest.approx(-25 * math.log(0.6) - 2 * math.log(50))
    assert value("aic") == pytest.approx(-25 * math.log(0.6) - 4)
    assert value("benchmark", candidates=9) == value("g(81)")
    assert value("eb-local") == pytest.approx(max(value(f"g({g})") for g in np.arange(5, 8, 0.01)))
    w = 2500 / 2530
    assert value("dr-pep(30, delta0=7, g0=2500)") == pytest.approx(
        value(f"g({30 * w + 7 * w * w})")
    )


def test_arrays_broadcast():
    values = log_bayes_factor([[30], [60]], 4, 1, [0.2, 0.5, 0.9])
    assert values.shape == (2, 3)
    assert values[1, 2] == log_bayes_factor(60, 4, 1, 0.9)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((5, 5, 1, 0.5), "residual degree"),
        ((9, 2, 3, 0.5), "at least reduced"),
        ((9, 3, 1, 0.0), "rss_ratio"),
        ((9, 3, 1, 1.5), "rss_ratio"),
        ((9, 3, 1, np.nan), "rss_ratio"),
        ((9.5, 3, 1, 0.5), "whole number"),
        ((9, 3, 1, 0.5, "ep"), "rows of the data"),
        ((9, 3, 1, 0.5, "pep(n_star=3)"), "n_star"),
        ((9, 3, 1, 0.5, "intrinsik"), "Did you mean 'intrinsic'"),
        ((9, 3, 1, 0.5, "pep(delat=3)"), "delat"),
        ((9, 3, 1, 0.5, "hyper-g(a=2)"), "between 2"),
    ],
)
def test_refusals(arguments, cause):
    with pytest.raises(OptionError, match=cause):
        log_bayes_factor(*arguments)


def test_draws_and_moments_of_g_follow_its_posterior():
    evidence = BayesFactor(priors.HyperG(), n=30, k0=1, candidates=3)
    g = np.exp(np.linspace(-25, 45, 200_001))
    density = g * (1 + g) ** (13 - 1.5) * (1 + 0.7 * g) ** -14.5
    density /= density.sum()
    moments = np.exp(evidence.evaluate(3, 0.7)[1:])
    assert moments == pytest.approx([density @ (1 + g) ** -1.0, density @ (1 + g) ** -2.0])
    draws = evidence.draw_g(np.full(5000, 3), 0.7, random_state(1))
    assert stats.kstest(draws, lambda x: np.interp(x, g, density.cumsum())).pvalue > 0.01
