"""Illustration 2 against hit rates from an independent implementation, on other data sets."""

import numpy as np
import pytest

import pepbayes as pb
from studies import glm, selection
from tests.support import reference

DATA_SETS = 100


@pytest.mark.parametrize("scenario", glm.SCENARIOS)
@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("variant", ["dr", "cr"])
def test_hit_rates_are_within_monte_carlo_error(variant, family, scenario):
    name = {"binomial": "logistic", "poisson": "poisson"}[family]
    expected = reference("glm_pep")["illustration_2"]["hit_rates"][f"{name} {scenario} r=0.0"]
    expected = expected[f"{variant}_fixed"]
    task, random = glm.Task(family, scenario, 0.0, 100, 0), np.random.default_rng(0)
    scores = [
        selection.score(*glm.simulate(task, random), f"{variant}-pep", family)
        for _ in range(DATA_SETS)
    ]
    for model_prior in ("uniform", "beta_binomial"):
        ours, theirs = np.mean([s[f"hit_{model_prior}"] for s in scores]), expected[model_prior]
        pooled = (ours + theirs) / 2
        error = np.sqrt(pooled * (1 - pooled) * (1 / DATA_SETS + 1 / expected["replicates"]))
        assert abs(ours - theirs) <= 3 * error


def test_the_covariates_have_the_stated_correlations():
    task = glm.Task("binomial", "medium", 0.75, 100_000, 0)
    data, truth = glm.simulate(task, np.random.default_rng(0))
    np.testing.assert_allclose(data.cov()["x1"].iloc[:5], 0.75 ** np.arange(5), atol=0.015)
    assert truth == ["x1", "x2", "x3"]


def test_reweighting_gives_the_fit_under_the_beta_binomial_prior():
    data, truth = glm.simulate(glm.Task("poisson", "medium", 0, 200, 0), np.random.default_rng(0))
    models = pb.select("y ~ .", data, "poisson", "g", **selection.AS_PUBLISHED).models(top=None)
    expected = dict(zip(models["terms"], models["prob"], strict=True))[tuple(truth)]
    assert selection.score(data, truth, "g", "poisson")["prob_beta_binomial"] == pytest.approx(
        expected
    )
