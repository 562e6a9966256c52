"""Every search gives the same answer under stages and the rank rule."""

from itertools import compress, product

import numpy as np
import pytest

import pepbayes as pb
from pepbayes.space.models import from_lists
from tests.defaults.spaces import FORMULAS, table

every_space = pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)


@every_space
@pytest.mark.parametrize(
    ("family", "prior"),
    [
        ("gaussian", "staged-pep"),
        ("gaussian", "pep"),
        ("binomial", "staged-pep"),
        ("binomial", "bic"),
        ("poisson", "staged-pep"),
    ],
)
def test_the_sampler_agrees_with_enumeration(formula, family, prior):
    data = table(family)
    exact = pb.select(formula, data, family, prior)
    sampled = pb.select(formula, data, family, prior, method="mcmc", precision=0.003, seed=1)
    error = np.hypot(sampled.inclusion_error, exact.inclusion_error)
    assert (abs(sampled.inclusion - exact.inclusion) < 4.5 * error + 2e-4).all()


@every_space
@pytest.mark.parametrize("prior", ["staged-pep", "pep"])
def test_the_rank_rule_against_matrix_rank(formula, prior):
    fit = pb.select(formula, table(), prior=prior)
    space, x = fit.analysis.space, fit.analysis.design.x
    terms = range(space.n_free)

    def rank(some):
        columns = [j for term in some for j in space.free_terms[term].columns]
        return np.linalg.matrix_rank(np.column_stack([np.ones(len(x)), x[:, columns]]))

    own = [rank([j, *space.parents[j]]) - rank(space.parents[j]) for j in terms]
    width = [max(own[i] for i in (j, *space.parents[j])) for j in terms]

    def adds(j, model):
        narrower = [i for i in model if i != j and width[i] <= width[j]]
        return any(j in space.parents[i] for i in model) or rank([*narrower, j]) > rank(narrower)

    models = [list(compress(terms, bits)) for bits in product([0, 1], repeat=len(terms))]
    models = [m for m in models if all(set(space.parents[j]) <= set(m) for j in m)]
    scored = np.isfinite(fit.analysis.evidence.score(from_lists(models)))
    assert scored.tolist() == [all(adds(j, model) for j in model) for model in models]


@pytest.mark.parametrize("name", ["widths", "heredity", "clear factor"])
def test_the_tree_agrees_with_one_model_at_a_time(name, monkeypatch):
    data = table()
    data[[f"z{j}" for j in range(7)]] = np.random.default_rng(1).normal(size=(len(data), 7))
    formula = FORMULAS[name] + "".join(f" + z{j}" for j in range(7))
    walked = pb.select(formula, data, method="enumerate")
    monkeypatch.setattr("pepbayes.linear.evidence.LinearEvidence.shortcut", None)
    listed = pb.select(formula, data, method="enumerate")
    assert type(walked.model_posterior.support) is not type(listed.model_posterior.support)
    np.testing.assert_allclose(walked.inclusion, listed.inclusion, atol=1e-7)
    np.testing.assert_allclose(walked.models().log_bf, listed.models().log_bf, atol=1e-7)
    moments = [fit.coefficients()[["mean", "sd"]] for fit in (walked, listed)]
    np.testing.assert_allclose(*moments, atol=1e-6)


@every_space
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_order_and_baselines_change_nothing(formula, family):
    data = table(family)
    recoded = data.replace({"L0": "M0"})
    backwards = "y ~ " + " + ".join(formula[4:].split(" + ")[::-1])
    first, second = pb.select(formula, data, family), pb.select(backwards, recoded, family)
    np.testing.assert_allclose(np.sort(first.inclusion), np.sort(second.inclusion), atol=1e-6)
    if family == "gaussian":
        np.testing.assert_allclose(first.predict()["mean"], second.predict()["mean"], atol=1e-6)


def test_what_the_tree_skips_behind_strong_factors_is_negligible(monkeypatch):
    random = np.random.default_rng(0)
    data = {f"x{j}": random.normal(size=120) for j in range(14)}
    data["y"] = data["x0"] + random.normal(size=120)
    for name, levels, sd in (("f", 4, 0), ("g", 6, 1), ("h", 10, 3)):
        level = random.permutation(120) % levels
        data[name] = level.astype(str).astype(object) + name
        data["y"] += random.normal(0, sd, levels)[level]
    walked = pb.select("y ~ .", data, method="enumerate")
    assert walked.details["share_skipped"] > 0.5
    monkeypatch.setattr("pepbayes.linear.evidence.LinearEvidence.shortcut", None)
    listed = pb.select("y ~ .", data, method="enumerate")
    np.testing.assert_allclose(walked.inclusion, listed.inclusion, atol=2e-8)
    np.testing.assert_allclose(walked.models(1000).log_bf, listed.models(1000).log_bf, atol=1e-7)
