"""How much rests on the prior, against a second selection."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import pepbayes as pb
from pepbayes.errors import DataError
from pepbayes.search import reweighting
from tests.support import public


@pytest.mark.parametrize("terms", [6, 14])
def test_enumerated_fits_are_reweighted_exactly(terms):
    data = pb.datasets.growth().iloc[:, : 1 + terms]
    table = pb.select("y ~ .", data).quick_sensitivity()
    expected = pb.compare_priors("y ~ .", data, ["staged-pep", "hyper-g"])
    np.testing.assert_allclose(table.iloc[:, :2], expected.iloc[:, :2], atol=1e-6)
    assert table["verdict_changes"].equals(expected["verdict_changes"])


def test_sampled_models_are_reweighted_within_their_errors(monkeypatch):
    data = pb.datasets.growth().iloc[:, :19]
    exact = pb.select("y ~ .", data, prior="hyper-g").inclusion
    monkeypatch.setattr(reweighting.listing, "affordable", lambda evidence, seconds: False)
    table = pb.select("y ~ .", data, method="mcmc").quick_sensitivity()
    errors = np.array(list(table.attrs["errors"]["hyper-g"].values()))
    assert errors.max() < 0.05
    assert (np.abs(table["hyper-g"] - exact) < 4.5 * errors).all()


def test_what_is_slow_waits_to_be_asked_for(frame, monkeypatch, tmp_path):
    expected = pb.select("k ~ a + b + g", frame, "poisson").prior_sensitivity()
    monkeypatch.setattr(reweighting, "_SECONDS", 0)
    fit = pb.select("k ~ a + b + g", frame, "poisson")
    assert "prior was not checked" in fit.summary()
    np.testing.assert_allclose(fit.prior_sensitivity()["hyper-g"], expected["hyper-g"])
    fit.save(tmp_path / "fit")
    loaded = pb.load(tmp_path / "fit")
    assert loaded.summary() == fit.summary()
    with pytest.raises(DataError, match="without its rows"):
        loaded.prior_sensitivity()


def logistic_hyper_g(design):
    """Each model's Bayes factor from its fall in deviance z, under the beta-binomial prior."""
    y, p = design.response.y, len(design.terms)
    models, weights = np.array(list(itertools.product([0, 1], repeat=p))), []
    null = stats.bernoulli.logpmf(y, y.mean()).sum()
    for model in models:
        columns = [j for term in itertools.compress(design.terms, model) for j in term.columns]
        x, eta = np.column_stack([np.ones(len(y)), design.x[:, columns]]), np.zeros(len(y))
        for _ in range(8):
            mu = special.expit(eta)
            eta += x @ np.linalg.solve(x.T * (mu * (1 - mu)) @ x, x.T @ (y - mu))
        z, w = 2 * (stats.bernoulli.logpmf(y, special.expit(eta)).sum() - null), len(columns)
        bf = special.hyp1f1(1, (w + 3) / 2, z / 2) / (w + 1)
        weights.append(bf / special.comb(p, model.sum()))
    return np.average(models, axis=0, weights=weights)


def test_birth_weights_name_their_fragile_verdicts(tmp_path):
    formula = "low ~ age + lwt + C(race) + smoke + ptl + ht + ui + ftv"
    fit = pb.select(formula, public("birthwt"), "binomial")
    table, text = fit.prior_sensitivity(), " ".join(fit.summary().split())
    np.testing.assert_allclose(table["hyper-g"], logistic_hyper_g(fit.analysis.design), atol=1e-6)
    assert table["verdict_changes"].sum() >= 4
    before, after = table.loc["smoke"].iloc[:2]
    assert f"smoke ({before:.2f} to {after:.2f})" in text
    fit.save(tmp_path / "fit")
    assert pb.load(tmp_path / "fit").prior_sensitivity().equals(table)


def test_hyper_g_is_compared_with_g(frame):
    fit = pb.select("y ~ a + b", frame, prior="hyper-g", keep="b")
    assert list(fit.prior_sensitivity()) == ["hyper-g", "g", "verdict_changes"]
    assert "charges more" in fit.summary()
