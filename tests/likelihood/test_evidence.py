"""Bayes factors and inclusion probabilities against reference values and the definition."""

import itertools

import numpy as np
import pytest
from scipy import integrate, optimize
from scipy.special import logsumexp, xlogy

import pepbayes as pb
from pepbayes.likelihood.pep.integral import PEPIntegral
from pepbayes.priors import CRPEP, DRPEP
from pepbayes.space.models import from_lists
from tests.likelihood import oracle
from tests.likelihood.problems import (
    assert_within,
    by_bits,
    named_prior,
    prepared,
    problem,
    select,
    simulated,
)
from tests.support import case, public, reference

PEP = reference("glm_pep")
FORMULAS = {
    "pima": "type ~ .",
    "poisson_exposure": "y ~ x1 + x2 + x3 + x4 + offset(log(exposure))",
    "binomial_trials": "cbind(y, trials - y) ~ x1 + x2 + x3 + x4",
    "separated": "y ~ .",
}
CASES = [(name, key) for name in FORMULAS for key in PEP[name]["results"] if "exact" not in key]
TINY = {name: value for name, value in PEP["tiny"].items() if name != "method"}


def reference_problem(name):
    return FORMULAS[name], public(name) if name == "pima" else case(name), PEP[name]["family"]


@pytest.mark.parametrize(("name", "key"), CASES)
def test_reference_inclusion_and_bayes_factors(name, key):
    expected = PEP[name]["results"][key]
    fit = select(*reference_problem(name), named_prior(key))
    np.testing.assert_allclose(fit.inclusion, expected["inclusion"], atol=0.005)
    error = np.hypot(fit.inclusion_error, expected["inclusion_se"])
    assert_within(fit.inclusion, expected["inclusion"], error, slack=2e-5)
    assert (fit.inclusion_error > 0).all()
    assert fit.inclusion_error.max() <= 0.005
    listed = {frozenset(terms): i for i, terms in enumerate(fit.models(200)["terms"])}
    for model in expected["top_models"]:
        i = listed[frozenset(model["covariates"])]
        error = np.hypot(fit.model_posterior.log_bf_error[i], model["log_bf_se"])
        assert_within(fit.model_posterior.log_bf[i], model["log_bf"], error)


@pytest.mark.parametrize(
    ("name", "key"),
    [pair for pair in CASES if "deterministic_score" in PEP[pair[0]]["results"][pair[1]]],
)
def test_deterministic_score_matches_its_reference(name, key):
    expected, names = PEP[name]["results"][key], PEP[name]["covariates"]
    models = [[names.index(term) for term in m["covariates"]] for m in expected["top_models"]]
    evidence = PEPIntegral(prepared(*reference_problem(name)), named_prior(key), len(names))
    score = evidence.score(from_lists([[], *models]))
    values = expected["deterministic_score"]["log_bf_of_top_models"]
    np.testing.assert_allclose(score[1:] - score[0], values, atol=1e-3)


@pytest.mark.parametrize("name", ["pima", "birthwt", "insurance"])
def test_comparison_priors_match_their_references(name):
    table = public(name)
    for expected in reference(name)["cases"]:
        for column, rule in expected.get("indicators", {}).items():
            table[column] = 1 * (table[rule["column"]] == rule["equals"])
        offset = f" + offset({expected['offset']})" if "offset" in expected else ""
        fit = select(expected["formula"] + offset, table, expected["family"], expected["prior"])
        assert fit.inclusion.to_dict() == pytest.approx(expected["inclusion"], abs=1e-6)
        log_bf = [model["log_bf"] for model in expected["top_models"]]
        np.testing.assert_allclose(fit.models(len(log_bf))["log_bf"], log_bf, atol=1e-6)
        assert fit.details["algorithm"] == "laplace"


@pytest.mark.parametrize("prior", ["hyper-g-n", "hyper-g(a=2.2)", "g(g=7)", "aic"])
def test_other_comparison_priors_match_their_formula(prior):
    y, w = np.array([12.0, 31.0]), np.array([50.0, 60.0])
    v, eta = y * (1 - y / w), np.log(y / (w - y))
    Q, V0 = v @ (eta - np.average(eta, weights=v)) ** 2, y.sum() * (1 - y.sum() / w.sum())

    def fit(y, w):
        return np.sum(xlogy(y, y / w) + xlogy(w - y, 1 - y / w))

    def given(g):
        return np.exp(-Q / (2 * (1 + g))) * np.sqrt(V0 / v.sum() / (1 + g))

    def mixed(a, c):
        return integrate.quad(
            lambda u: given(c * u) * (a / 2 - 1) * (1 + u) ** (-a / 2), 0, np.inf
        )[0]

    factor = {"hyper-g-n": mixed(3, 110), "hyper-g(a=2.2)": mixed(2.2, 1), "g(g=7)": given(7)}
    expected = fit(y, w) - fit(y.sum(), w.sum()) + np.log(factor.get(prior, np.exp(-1)))
    found = by_bits(select(*problem("binomial", [[0], [1]], y, w), prior))[0]
    assert found[1] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("name", "key"), [(n, key) for n in TINY for key in TINY[n]["log_bf"]])
def test_tiny_reference_cases(name, key):
    tiny = TINY[name]
    w = tiny.get("trials", tiny.get("exposure", 1))
    fit = select(*problem(tiny["family"], tiny["X"], tiny["y"], w), named_prior(key))
    expected = np.array(tiny["log_bf"][key]["laplace"])
    log_bf, error = by_bits(fit)
    assert_within(log_bf, expected, error, slack=1e-5)
    p = len(tiny["X"][0])
    bits = np.arange(2**p)[:, None] >> np.arange(p) & 1
    prob = np.exp(expected) / np.array([[1, 1], [1, 2, 1]][p - 1])[bits.sum(axis=1)]
    np.testing.assert_allclose(fit.inclusion, prob @ bits / prob.sum(), atol=0.005)


BRUTE = {
    "binomial": ([[-1, 0.2], [0, 1.5], [0.4, -1], [2, 0.3]], [0, 2, 1, 3], [2, 3, 1, 3]),
    "poisson": ([[-1.0], [0.3], [0.8]], [0, 1, 4], [0.5, 2, 1]),
}


@pytest.mark.parametrize(
    ("family", "prior"),
    [
        *itertools.product(BRUTE, [DRPEP(), CRPEP(), CRPEP(1), DRPEP(0.4)]),
        ("binomial", DRPEP(25)),
        ("binomial", DRPEP("hyper", a=4)),
        ("binomial", DRPEP("hyper-n", normalised=False)),
        ("binomial", CRPEP("hyper-n")),
    ],
)
def test_brute_force_over_all_imaginary_data(family, prior):
    x, y, w = (np.array(values, float) for values in BRUTE[family])
    design, p = np.column_stack([np.ones(len(y)), x]), x.shape[1]
    held = [[0, *(1 + j for j in range(p) if bits >> j & 1)] for bits in range(2**p)]
    exact = np.array([oracle.log_evidence(family, design[:, c], y, w, prior, 30) for c in held])
    fits = [select(*problem(family, x, y, w), prior, precision=0.003, seed=s) for s in range(4)]
    log_bf, errors = np.array([by_bits(fit) for fit in fits]).transpose(1, 0, 2)
    error = np.linalg.norm(errors, axis=0) / len(fits)
    # Poisson DR with delta < 1 has uneven weights, and runs out of draws before it is precise.
    assert error.max() < (0.05 if (family, prior) == ("poisson", DRPEP(0.4)) else 0.02)
    assert_within(log_bf.mean(axis=0), exact - exact[0], error, slack=1e-4)


def two_group_evidence(family, y, w, prior, saturated):
    """A sum over the two imaginary totals, on a grid around their one peak."""
    delta = prior.delta or 2

    def fit(z):
        total, weight = (z, w) if saturated else (z.sum(axis=-1, keepdims=True), w.sum())
        rest = -total if family == "poisson" else xlogy(weight - total, 1 - total / weight)
        return (xlogy(total, total / weight) + rest).sum(axis=-1)

    def term(z):
        ratio = (1 + 1 / delta) * fit((delta * y + z) / (1 + delta)) - fit(z) / delta
        return oracle.log_predictive(family, w, z, delta if prior.diffuse else 1) + ratio

    peak = optimize.minimize(lambda u: -term(u * y) / 1e4, [1, 1], method="Nelder-Mead", tol=1e-7).x
    steps = np.arange(-60, 61) * 2500.0
    grid = peak * y + np.stack(np.meshgrid(steps, steps), axis=-1)
    return logsumexp(term(grid)) - (1 + saturated) / 2 * np.log1p(delta)


@pytest.mark.parametrize(
    ("family", "prior"),
    [("poisson", CRPEP()), ("poisson", DRPEP()), ("binomial", CRPEP(1)), ("binomial", DRPEP(1))],
)
@pytest.mark.parametrize("second", [30_020_000, 45_000_000])
def test_totals_of_a_hundred_million(family, prior, second):
    y, w = np.array([3e7, second]), np.array([1e8, 1e8])
    full, null = (two_group_evidence(family, y, w, prior, saturated) for saturated in (True, False))
    log_bf, error = by_bits(select(*problem(family, [[0], [1]], y, w), prior))
    assert error[1] < 0.008
    assert_within(log_bf[1], full - null, error[1])


@pytest.mark.parametrize("prior", ["dr-pep", "cr-pep", "cr-pep-hyper-delta"])
@pytest.mark.parametrize(("family", "y"), [("binomial", [0, 1, 1]), ("poisson", [1, 0, 5])])
def test_dimension_matching(family, y, prior):
    designs = [[0, 0], [1, 0], [0, 1]], [[-1, 7], [0.4, 2], [3, 3]]
    fits = [select(*problem(family, x, y, 1), prior) for x in designs]
    (first, one_error), (second, other_error) = map(by_bits, fits)
    assert_within(first[3], second[3], np.hypot(one_error[3], other_error[3]))
    scores = [
        PEPIntegral(prepared(*problem(family, x, y, 1)), pb.priors.resolve(prior), 2).score
        for x in designs
    ]
    saturated = from_lists([[0, 1]])
    assert scores[0](saturated) == pytest.approx(scores[1](saturated), abs=1e-4)


def test_a_nested_test_is_the_difference_of_listed_models_however_extreme():
    _, table, family = arguments = simulated("poisson", 30, 3, w=10_000)
    log_bf, error = by_bits(select(*arguments))
    test = pb.bayes_factor(
        "y ~ x0 + x1 + x2", "y ~ x1", table, family, "cr-pep", sample_size="rows"
    )
    assert test.log_bf > 10_000
    assert_within(test.log_bf, log_bf[7] - log_bf[2], np.linalg.norm([*error[[2, 7]], 0.005]))


@pytest.mark.parametrize(
    ("arguments", "prior"),
    [
        (simulated("binomial", 25, 3), "dr-pep"),
        (simulated("binomial", 50, 3, slopes=(2.0, 0.5)), "cr-pep(delta=1)"),
        (simulated("poisson", 40, 3), "cr-pep-hyper-delta"),
    ],
)
def test_reported_errors_match_the_spread_over_seeds(arguments, prior):
    fits = [select(*arguments, prior, seed=seed) for seed in range(30)]
    assert {fit.details["algorithm"] for fit in fits} == {"importance sampling"}
    values, errors = np.array([by_bits(fit) for fit in fits]).transpose(1, 0, 2)[..., 1:]
    ratio = values.std(axis=0, ddof=1) / np.sqrt((errors**2).mean(axis=0))
    assert 0.5 < np.median(ratio) <= ratio.max() < 1.6
