"""Enumeration and sampling agree, whichever score they end up on and wherever they run."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from pepbayes.likelihood.pep import correction
from pepbayes.search.checkpoint import Checkpoint
from tests.likelihood.problems import assert_within, by_bits, select, simulated
from tests.support import case

HARD = simulated("poisson", 12, 6, slopes=(0.6, 0.01, 0.008), w=10_000)


@pytest.mark.parametrize(
    ("arguments", "prior", "algorithm"),
    [
        (simulated("binomial", 400, 6), "dr-pep", "deterministic"),
        (
            simulated("binomial", 900, 5),
            "dr-pep(delta='hyper-n', normalised=False)",
            "deterministic",
        ),
        (simulated("binomial", 25, 5, slopes=(3, 1)), "cr-pep", "importance sampling"),
        (simulated("poisson", 28, 4), "cr-pep-hyper-delta", "importance sampling"),
        (simulated("poisson", 60, 4), "dr-pep", "importance sampling"),
        (HARD, "cr-pep", "importance sampling"),
        (simulated("poisson", 80, 6), "hyper-g", "laplace"),
    ],
)
def test_sampling_agrees_with_enumeration(arguments, prior, algorithm):
    exact = select(*arguments, prior, method="enumerate").model_posterior
    sampled = select(*arguments, prior, method="mcmc", seed=1).model_posterior
    assert exact.details["algorithm"] == sampled.details["algorithm"] == algorithm
    assert sampled.inclusion_error.max() <= 0.0055
    for name, error in [("inclusion", "inclusion_error"), ("size_prob", "size_error")]:
        both = np.hypot(getattr(exact, error), getattr(sampled, error))
        assert_within(getattr(sampled, name), getattr(exact, name), both, slack=5e-4)
    for name in ("log_bf", "prob"):
        both = np.hypot(*(getattr(outcome, f"{name}_error")[0] for outcome in (exact, sampled)))
        assert_within(getattr(sampled, name)[0], getattr(exact, name)[0], both, slack=1e-6)


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_a_wrong_deterministic_score_is_caught_and_replaced(method, monkeypatch):
    arguments = simulated("binomial", 60, 4, slopes=(2.5, 0.7))
    right = select(*arguments, "dr-pep(delta=1)", method="enumerate", seed=1, precision=0.001)
    default = select(*arguments, "dr-pep(delta=1)", method=method)
    error = np.hypot(right.inclusion_error, default.inclusion_error)
    assert_within(default.inclusion, right.inclusion, error, slack=1e-4)
    check = correction.check
    monkeypatch.setattr(correction, "check", lambda *all_: check(*all_)._replace(passed=True))
    unchecked = select(*arguments, "dr-pep(delta=1)", method="enumerate")
    assert np.abs(unchecked.inclusion - right.inclusion).max() > 0.015


def test_regression_carries_the_gap_to_models_without_draws(monkeypatch):
    arguments = simulated("binomial", 28, 8, slopes=(2, 1))
    every = select(*arguments, precision=0.01)
    monkeypatch.setattr(correction, "_MOST_SCORED", 64)
    some = select(*arguments, precision=0.01, seed=1)
    assert some.details["models_rescored"] < 80 < every.details["models_rescored"]
    error = np.hypot(every.inclusion_error, some.inclusion_error)
    assert_within(some.inclusion, every.inclusion, error, slack=1e-4)
    (first, one_error), (second, other_error) = by_bits(every), by_bits(some)
    assert np.mean(np.abs(first - second) <= 3 * np.hypot(one_error, other_error)) > 0.95


class Pickling(ThreadPoolExecutor):
    def submit(self, function, task):
        return super().submit(*pickle.loads(pickle.dumps((function, task))))


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
@pytest.mark.parametrize("prior", ["dr-pep", "cr-pep-hyper-delta", "robust"])
def test_results_depend_on_the_seed_alone(prior, method):
    arguments = simulated("binomial", 30, 7, w=2)
    options = {"method": method, "precision": 0.03, "draws": 320}
    with Pickling(3) as executor:
        fits = [select(*arguments, prior, **options, threads=1)]
        fits.append(select(*arguments, prior, **options, executor=executor))
        fits[1].average(executor)
    pd.testing.assert_frame_equal(fits[0].models(50), fits[1].models(50), check_exact=True)
    pd.testing.assert_frame_equal(fits[0].coefficients(), fits[1].coefficients(), check_exact=True)


def test_a_checkpoint_is_read_and_changes_nothing(tmp_path):
    arguments, path = (*simulated("binomial", 200, 5), "bic"), tmp_path / "run.npz"
    plain = select(*arguments).models(32)
    for _ in range(2):
        pd.testing.assert_frame_equal(select(*arguments, checkpoint=path).models(32), plain)
    checkpoint = Checkpoint(path, str(np.load(path)["fingerprint"]))
    checkpoint.state["scores"][-1] += 100  # a score that only the file can give
    checkpoint.save(checkpoint.state)
    assert select(*arguments, checkpoint=path).models(1)["log_bf"][0] > plain["log_bf"][0] + 50


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_heredity_factors_and_kept_terms(method):
    table = case("heredity").assign(y=lambda t: t.y > t.y.median(), group=list("abcd") * 20)
    formula = "y ~ x1*x2 + x3 + group"
    free = select(formula, table, "binomial", model_prior="uniform")
    kept = select(formula, table, "binomial", model_prior="uniform", keep=["x3"], method=method)
    assert kept.inclusion["x3"] == 1
    models = free.models(100)
    assert len(models) == 20
    assert all({"x1", "x2"} <= set(t) for t in kept.models(100)["terms"] if "x1:x2" in t)
    with_kept = models[["x3" in terms for terms in models["terms"]]]
    holds = [[term in terms for terms in with_kept["terms"]] for term in kept.inclusion.index]
    expected = np.array(holds) @ with_kept["prob"] / with_kept["prob"].sum()
    assert_within(kept.inclusion, expected, kept.inclusion_error + free.inclusion_error, 1e-3)


def test_wide_data_find_the_strong_terms():
    fit = select(*simulated("poisson", 40, 100, slopes=(1.0, 0.8)), precision=0.02, draws=500)
    assert set(fit.median_model) == {"x0", "x1"}
    assert np.isfinite(fit.coefficients()[["mean", "sd", "lower", "upper"]]).all(axis=None)
