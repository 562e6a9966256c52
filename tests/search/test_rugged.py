"""Modes that no small step leads to are found and weighed, and errors are honest."""

import numpy as np
import pytest

import pepbayes as pb
from pepbayes.search import sampling
from studies import rugged
from tests.linear import plain
from tests.support import case


@pytest.mark.parametrize("seed", range(20))
def test_two_explanations(seed):
    fit = pb.select("y ~ .", case("two_explanations"), prior="pep", seed=seed)
    assert fit.details["stopped_by"] == "precision"
    assert fit.inclusion["x0"] == pytest.approx(0.74, abs=0.02)


@pytest.mark.parametrize("seed", range(20))
def test_only_together(seed):
    fit = pb.select("y ~ .", case("only_together"), prior="pep", seed=seed, iterations=1024)
    assert fit.inclusion[["x0", "x1", "x2", "x3"]].min() > 0.99


@pytest.mark.parametrize(
    "name",
    [
        "6 together, 40 x 40",
        "Three rivals of 3, any size",
        "Logistic: rivals of 3",
        "Conditional logistic: rivals of 3",
    ],
)
def test_against_enumeration(name):
    (found,) = rugged.run(rugged.Task(name, 0), np.random.default_rng(0))
    assert found["precise"]
    assert found["gap"] < 0.02


def test_a_term_that_never_changed_has_the_error_of_what_the_run_could_miss():
    fit = pb.select("y ~ .", plain.simulated(300, 8), method="mcmc", iterations=1000)
    assert fit.inclusion["x0"] > 1 - 1e-9
    assert fit.inclusion_error["x0"] == pytest.approx(1.5 / 1000)
    assert "No sampler can rule out" in fit.notes[-1]


@pytest.mark.parametrize(
    ("effects", "prior", "noted"),
    [
        ((), "beta-binomial", True),
        ((2,), "beta-binomial", False),
        ((), "beta-binomial(max_size=9)", False),
    ],
)
def test_a_note_where_models_that_fit_by_chance_may_count(effects, prior, noted):
    data = plain.simulated(80, 200, effects=effects)
    fit = pb.select("y ~ .", data, model_prior=prior, iterations=256)
    assert any("fit by chance" in note for note in fit.notes) == noted


def test_the_default_budget_counts_the_work_done(monkeypatch):
    data, iterations = plain.simulated(60, 30), []
    for seconds in (0.2, 0.8):
        monkeypatch.setattr(sampling, "BUDGET_SECONDS", seconds)
        details = pb.select("y ~ .", data, method="mcmc", precision=1e-5).details
        assert details["stopped_by"] == "budget"
        iterations.append(details["iterations"])
    assert 2 * iterations[0] <= iterations[1] <= 8 * iterations[0]


@pytest.mark.parametrize("seed", [0, 2, 11, 20])
def test_a_weaker_rival_is_not_crowded_out_by_variants_of_the_best(seed):
    task = rugged.Task("Three rivals of 3, 30 x 60", seed)
    (found,) = rugged.run(task, np.random.default_rng([9, seed]))
    assert found["in_errors"] < 4.5
