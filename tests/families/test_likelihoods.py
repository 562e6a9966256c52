"""The further likelihoods, against R's fits, finite differences, quadrature and invariances."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import pepbayes as pb
from pepbayes.families import likelihood
from pepbayes.families.base import Response
from pepbayes.families.partial import Partial
from tests.families.simulated import KINDS, simulated
from tests.support import public, reference

REFERENCE = reference("likelihoods")


def log_bfs(formula, data, **options):
    return pb.select(formula, data, **options).models().sort_values("terms").log_bf.to_numpy()


@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: case["name"])
def test_reference_cases(case):
    data = public(case["file"].removesuffix(".csv"))
    options = {name: case[name] for name in ("family", "link", "keep") if name in case}
    tolerance = 1e-3 if case["name"] == "poisson" else REFERENCE["tolerance"]["inclusion"]
    for prior, key in (("bic", "inclusion_bic"), ("cr-pep", "inclusion")):
        fit = pb.select(case["formula"], data, prior=prior, **options)
        free = fit.inclusion.drop(fit.kept)
        assert list(free) == pytest.approx(list(case[key].values()), abs=tolerance)
    found = fit.n, fit.sample_size, fit.dispersion, fit.details.get("dispersion_test", 0)
    expected = case["rows"], case["N"], case.get("alpha", 0), case.get("T", 0)
    assert found == pytest.approx(expected, rel=1e-6)
    if case["name"] != "poisson":
        top = [model["log_bf"] for model in case["top_models"]]
        assert list(fit.models(len(top)).log_bf) == pytest.approx(top, abs=1e-4)
    if slopes := case.get("full_coefficients"):
        full = fit.model_estimates(1000).loc[fit.models(1000).terms.map(len).idxmax()]
        slopes = [value for name, value in slopes.items() if name != "(Intercept)"]
        assert list(full) == pytest.approx(slopes, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("case", REFERENCE["separated"]["cases"], ids=["probit", "cloglog", "cox"])
def test_separated_cases(case):
    data = {name: case[name] for name in ("x", "y", "time", "status") if name in case}
    formula = "y ~ x" if "y" in case else "Surv(time, status) ~ x"
    fit = pb.select(formula, data, case["family"], "cr-pep", link=case.get("link"), draws=40_000)
    assert fit.models().log_bf[0] == pytest.approx(case["log_bf"], abs=1e-4)
    assert any("x predicts some" in note and "generous" in note for note in fit.notes)
    slope = fit.coefficients(model=["x"]).loc["x"]
    for name, value in case["slope"].items():
        error = slope.mean_error if name == "mean" else slope.interval_error
        assert abs(slope[name] - value) < 4 * error + 0.02


@pytest.mark.parametrize("kind", KINDS)
def test_the_information_is_the_slope_of_the_gradient(kind):
    formula, options = KINDS[kind]
    evidence = pb.select(formula, simulated(kind, 80), **options).analysis.evidence
    found, law = evidence.fit(np.arange(2)), evidence.data.likelihood
    columns, beta = np.arange(len(found.beta)), found.beta
    gradient, information = likelihood.derivatives(law, columns, beta)
    assert np.abs(gradient).max() < 1e-5
    for step, expected in zip(1e-5 * np.eye(len(beta)), information, strict=True):
        low, high = (likelihood.derivatives(law, columns, beta + s * step)[0] for s in (-1, 1))
        np.testing.assert_allclose((low - high) / 2e-5, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("spread", [1, 500])
def test_risk_sums_by_their_definition_however_far_apart_the_hazards(spread):
    random = np.random.default_rng(0)
    start = random.integers(0, 40, 300) * random.integers(0, 2, 300) * 1.0
    stop, stratum = start + random.integers(1, 30, 300), random.integers(0, 3, 300) * 1.0
    y, eta = random.integers(0, 2, 300) * 1.0, spread * random.normal(size=300)
    partial = Partial.of(
        np.empty((0, 300)), Response.of(y, start=start, stop=stop, stratum=stratum)
    )
    expected = []
    for i, fraction in zip(partial.event_row, partial.fraction, strict=True):
        at_risk = (stratum == stratum[i]) & (start < stop[i]) & (stop >= stop[i])
        weight = 1 - fraction * y * (stop == stop[i])
        expected.append(logsumexp(eta[at_risk], b=weight[at_risk]))
    np.testing.assert_allclose(partial.log_risk_sums(eta), expected, rtol=1e-12, atol=1e-12)


def test_two_classes_are_logistic():
    data = simulated("probit")
    ordinal, logistic = (log_bfs("y ~ a + b", data, family=f) for f in ("ordinal", "binomial"))
    np.testing.assert_allclose(ordinal, logistic, atol=1e-7)


def test_splitting_rows_or_stretching_time_changes_no_cox_fit():
    data, formula = simulated("cox"), "Surv(entry, time, y) ~ a + b"
    cut = data.time * np.random.default_rng(0).uniform(0.1, 0.9, len(data))
    split = pd.concat([data.assign(time=cut, y=0), data.assign(entry=cut)])
    whole = log_bfs("Surv(time, y) ~ a + b", data, family="cox")
    for other in (split, data.assign(time=data.time**3 / 7)):
        np.testing.assert_allclose(log_bfs(formula, other, family="cox"), whole, atol=1e-7)


def test_the_units_of_a_gamma_response_change_nothing():
    data = simulated("gamma")
    fits = [log_bfs("y ~ a + b", data.assign(y=data.y * c), family="gamma") for c in (1e-30, 1e30)]
    np.testing.assert_allclose(*fits, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_the_sampler_agrees_with_enumeration(kind):
    (formula, options), data = KINDS[kind], simulated(kind, 120)
    data["f"], formula = np.resize(list("uvwxy"), 120), f"{formula} + f + t + a:b"
    exact, sampled = (pb.select(formula, data, method=m, **options) for m in ("enumerate", "mcmc"))
    assert (abs(sampled.inclusion - exact.inclusion) < 4 * sampled.inclusion_error + 2e-4).all()


@pytest.mark.parametrize("kind", ["ordinal", "cox", "cox-entry"])
@pytest.mark.parametrize("n", [60, 300])
def test_an_estimate_that_is_infinite_gives_finite_results_and_a_note(kind, n):
    (formula, options), data = KINDS[kind], simulated(kind, n)
    if kind != "ordinal":  # tied events would need equal hazards, which bounds the slope
        data["time"] += data.t / 10
    data["a"] = data.y + data.b / 10 if kind == "ordinal" else -data.time
    fit = pb.select(formula, data, draws=400, **options)
    assert any("a predicts some" in note for note in fit.notes)
    assert fit.inclusion.a > 0.99
    slope = fit.coefficients().loc["a"]
    assert 0 < slope.lower < slope.upper < 1e6


@pytest.mark.parametrize("kind", ["ordinal", "gamma", "cox"])
def test_rounding_does_not_stall_a_fit_to_many_rows(kind):
    (formula, options), data = KINDS[kind], simulated(kind, 100_000)
    if kind == "cox":
        data["time"] += data.t
    fit = pb.select(f"{formula} + site + I(t > 1)", data, **options)
    assert fit.model_estimates(1).a[0] == pytest.approx(0.6, abs=0.03)
