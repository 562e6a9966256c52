import numpy as np
import pytest

from pepbayes import priors, theory
from pepbayes.errors import OptionError
from pepbayes.linear.bayes_factor import log_bayes_factor
from tests.support import case, public

BY_RATIO_ALONE = [name for name in priors.NAMED if name != "ep"]


@pytest.mark.parametrize(
    ("n", "p", "delta", "eps", "k", "rho", "chance"),
    [
        (100, 6, 100, 0, 1, 0.804540, 0.000370488),
        (100, 6, 100, 0.25, 10, 0.767374, 0.488760),
        (200, 100, 200, 5, 1, 0.052714, 0.00137242),
        (200, 100, 1, 0, 1, 0.373029, 0.00386158),
        (200, 100, 1, 1, 1, 0.373029, 0.999515),
    ],
)
def test_reference_values(n, p, delta, eps, k, rho, chance):
    prior = priors.PEP(delta=delta)
    assert theory.critical_rss_ratio(n, p, 2, k, prior) == pytest.approx(rho, abs=5e-7)
    assert float(f"{theory.power(n, p, 2, eps, k, prior):.6g}") == chance


def test_the_break_even_effect_is_below_eps2():
    r = np.array([2, 10, 50])
    assert theory.break_even_effect(100 * r, 100, 2).round(3).tolist() == [8.485, 0.895, 0.174]
    assert theory.eps2(r, 100).round(3).tolist() == [19, 1.138, 0.202]


def real_design(name):
    frame = case(name) if name == "forced_in" else public(name)
    x = frame.select_dtypes("number").to_numpy(float)[:, -7:]
    return x, np.linspace(1, 2, x.shape[1]) / x.std(axis=0)


def simulated_ratios(x, b, reduced, sigma, draws):
    y = (x @ b)[:, None] + sigma * np.random.default_rng(0).normal(size=(len(x), draws))
    rss = []
    for columns in (x, x[:, :reduced]):
        q = np.linalg.qr(np.column_stack([np.ones(len(x)), columns]))[0]
        rss.append(((y - q @ (q.T @ y)) ** 2).sum(axis=0))
    return rss[0] / rss[1]


@pytest.mark.parametrize("name", ["forced_in", "uscrime", "hald"])
def test_exact_chances_are_within_three_standard_errors_of_simulation(name):
    x, b = real_design(name)
    n, p, draws = len(x), x.shape[1] + 1, 4000
    sigma = np.sqrt(theory.distance(x, b, [0]) / theory.detectable_effect(n, p, 2, 3, 0.4))
    for coefficients in (b, b * (np.arange(p - 1) == 0)):
        eps = theory.distance(x, coefficients, [0], sigma)
        rho = simulated_ratios(x, coefficients, 1, sigma, draws)
        for prior in ("pep", "intrinsic", "hyper-g", "dr-pep", "bic"):
            log_bf = log_bayes_factor(n, p, 2, rho, prior)
            quartile = theory.log_bf_quantile(0.25, n, p, 2, eps, prior)
            for seen, exact in (
                (log_bf > np.log(3), theory.power(n, p, 2, eps, 3, prior)),
                (log_bf < -np.log(3), theory.null_power(n, p, 2, eps, 3, prior)),
                (log_bf < quartile, 0.25),
            ):
                assert abs(seen.mean() - exact) <= 3 * np.sqrt(exact * (1 - exact) / draws)


@pytest.mark.parametrize("prior", BY_RATIO_ALONE)
def test_the_answers_invert_each_other_under_every_prior(prior):
    n = np.array([25, 400, 10**6])
    rho = theory.critical_rss_ratio(n, 6, 2, 10, prior)
    np.testing.assert_allclose(log_bayes_factor(n, 6, 2, rho, prior), np.log(10), atol=1e-7)
    eps = theory.detectable_effect(n, 6, 2, 10, 0.9, prior)
    np.testing.assert_allclose(theory.power(n, 6, 2, eps, 10, prior), 0.9, atol=1e-9)
    quantile = theory.log_bf_quantile(0.1, n, 6, 2, eps, prior)
    np.testing.assert_allclose(quantile, np.log(10), atol=1e-6)


@pytest.mark.parametrize("prior", ["pep", "intrinsic", "g", "hyper-g", "zellner-siow", "robust"])
def test_misleading_evidence_under_the_reduced_model_obeys_markov(prior):
    n, k = np.array([[7], [10], [50], [10**4]]), np.array([1.5, 10, 1000])
    assert (theory.misleading_evidence(n, 6, 2, threshold=k, prior=prior) < 1 / k).all()


def test_misleading_evidence_is_for_whichever_model_is_false():
    assert theory.misleading_evidence(100, 6, 2, [0, 0.25]).tolist() == [
        theory.power(100, 6, 2, 0),
        theory.null_power(100, 6, 2, 0.25),
    ]


def test_at_threshold_one_the_two_kinds_of_evidence_are_complements():
    assert theory.power(60, 5, 2, 0.2, 1) + theory.null_power(60, 5, 2, 0.2, 1) == pytest.approx(1)


def test_a_bayes_factor_of_exactly_one_is_evidence_for_neither():
    f_above_one = theory.rss_ratio_cdf(55 / 58, 60, 5, 2)
    assert theory.power(60, 5, 2, 0, 1, "eb-local") == pytest.approx(f_above_one, abs=1e-6)
    assert theory.null_power(60, 5, 2, 0, 1, "eb-local") == 0


def test_a_threshold_out_of_reach():
    assert theory.critical_rss_ratio(7, 6, 2, 10, "g") == 0
    assert theory.power(7, 6, 2, 1e6, 10, "g") == 0
    assert theory.detectable_effect(7, 6, 2, prior="g") == np.inf
    assert theory.null_power(7, 6, 2, threshold=1000) == 0


def test_a_threshold_that_is_always_passed():
    assert theory.critical_rss_ratio(100, 6, 2, 1e-9) == 1
    assert theory.power(100, 6, 2, 0, 1e-9) == 1
    assert theory.detectable_effect(100, 6, 2, 1e-9) == 0


def test_partial_r2_is_the_same_effect_and_arrays_broadcast():
    single = theory.power(n=100, full=6, reduced=2, effect=0.25, threshold=10, prior="pep")
    grid = theory.power([[50], [100]], 6, 2, partial_r2=[0, 0.1, 0.2], prior="pep")
    assert type(single) is float
    assert grid.shape == (2, 3)
    assert grid[1, 2] == pytest.approx(single, rel=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 6}, "n must be larger than full"),
        ({"n": 50.5}, "whole number"),
        ({"n": 1e15}, "whole number from 1 to"),
        ({"n": "100"}, "not '100'"),
        ({"n": None}, "not None"),
        ({"reduced": 6}, "full must be larger than reduced"),
        ({"reduced": -1}, "reduced must be"),
        ({"effect": -1}, "effect must be"),
        ({"effect": np.nan}, "effect must be"),
        ({"effect": True}, "effect must be"),
        ({"effect": None}, "Give the size of the effect"),
        ({"partial_r2": 0.1}, "not both"),
        ({"effect": None, "partial_r2": 1}, "below 1"),
        ({"threshold": 0}, "threshold must be"),
        ({"n": [50, 60], "effect": [1, 2, 3]}, "do not broadcast"),
        ({"prior": "pepp"}, "Did you mean 'pep'"),
        ({"prior": "ep"}, "depends on the rows"),
        ({"prior": "pep(n_star=5)"}, "n_star larger than full"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(OptionError, match=message):
        theory.power(**{"n": 100, "full": 6, "reduced": 2, "effect": 0.25} | change)


def test_other_arguments_are_checked_too():
    with pytest.raises(OptionError, match="power must be a probability"):
        theory.detectable_effect(100, 6, 2, power=80)
    with pytest.raises(OptionError, match="threshold must be at least 1"):
        theory.null_power(100, 6, 2, threshold=0.1)
