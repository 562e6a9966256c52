"""Matched Bayes factors, against sums over the table of all models."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import pepbayes as pb
from pepbayes.search import matched
from pepbayes.search.support import Shortcut

PAIRS = "y ~ (a + b + c + d + e)^2"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.standard_normal((120, 5)), columns=list("abcde"))
    a, b, c = table["a"], table["b"], table["c"]
    # The product is so strong that no model without it has any probability.
    table["y"] = 0.6 * a + 2 * a * b + 0.3 * c + rng.standard_normal(120)
    table["g"] = np.tile(["p", "q", "r"], 40)
    return table.assign(k=rng.poisson(np.exp(0.3 * a + 0.2 * a * c)))


def by_definition(fit):
    """Posterior odds over prior odds, with the prior recovered from probabilities."""
    table = fit.models(None)
    assert len(table) == fit.n_models.value
    log_bf = table["log_bf"].to_numpy()
    log_prior = np.log(table["prob"].to_numpy()) - log_bf
    place = {frozenset(terms): at for at, terms in enumerate(table["terms"])}
    found = {}
    for term in set(fit.terms) - set(fit.kept):
        above = {other for other in fit.terms if set(term.split(":")) < set(other.split(":"))}
        holding = [model for model in place if term in model and not model & above]
        sides = [place[model] for model in holding], [place[model - {term}] for model in holding]
        means = [logsumexp((log_bf + log_prior)[at]) - logsumexp(log_prior[at]) for at in sides]
        found[term] = means[0] - means[1]
    return pd.Series(found).reindex(fit.terms)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a * b * g + c", {}),
        ("y ~ a * b * g", {"model_prior": "uniform", "keep": "a"}),
        ("y ~ a * b + a * c", {"heredity": False, "prior": "pep"}),
        ("k ~ a * c + b", {"family": "poisson"}),
    ],
)
def test_listed_models(data, formula, options, tmp_path):
    fit = pb.select(formula, data, **options)
    np.testing.assert_allclose(fit.matched_log_bf, by_definition(fit), atol=1e-7)
    assert "Matched BF" in fit.summary()
    pd.testing.assert_series_equal(fit.inclusion_table()["matched_bf"], fit.matched_bf)
    fit.save(tmp_path / "fit")
    assert pb.load(tmp_path / "fit").summary() == fit.summary()


def test_an_interaction_borrows_nothing_from_its_parts(data):
    fit = pb.select("y ~ a * c", data.assign(y=data["y"] + 2 * data["c"] + data["a"]))
    log_bf = fit.models().set_index("terms")["log_bf"]
    assert fit.matched_log_bf["a:c"] == pytest.approx(
        log_bf[("a", "c", "a:c")] - log_bf[("a", "c")]
    )
    assert fit.inclusion_bf["a:c"] > 3 * fit.matched_bf["a:c"]


def test_without_interactions_it_is_the_inclusion_bayes_factor(data):
    fit = pb.select("y ~ a + b + c", data, keep="c")
    np.testing.assert_array_equal(fit.matched_bf, fit.inclusion_bf)
    assert "Matched" not in fit.summary()
    assert "matched_bf" not in fit.inclusion_table()


def test_a_part_of_a_kept_interaction_has_no_matched_models(data):
    fit = pb.select("y ~ a * b + a * c", data, keep="a:b", heredity=False)
    assert list(fit.matched_bf.dropna().index) == ["c", "a:c"]


@pytest.mark.parametrize("model_prior", ["beta-binomial", "uniform"])
@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_the_tree_and_the_chains(data, method, model_prior, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("pepbayes.linear.tree.shortcut._MOST_TO_LIST", 10**6)
        expected = by_definition(pb.select(PAIRS, data, model_prior=model_prior, top=2000))
    fit = pb.select(PAIRS, data, model_prior=model_prior, method=method)
    assert isinstance(fit.model_posterior.support, Shortcut) == (method == "enumerate")
    np.testing.assert_allclose(fit.matched_log_bf, expected, atol=1e-7)

    monkeypatch.setattr(matched.listing, "affordable", lambda evidence, seconds: False)
    fit = pb.select(PAIRS, data, model_prior=model_prior, method=method)
    assert fit.matched_bf["a:b"] == pytest.approx(1e6)
    error, off = fit.matched_log_bf_error.drop("a:b"), (fit.matched_log_bf - expected).drop("a:b")
    assert error.between(1e-12, 0.1).all()
    assert (off.abs() < 4.5 * error).all()
