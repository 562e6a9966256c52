"""Chains on working sets give the posterior over all the columns."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pepbayes as pb
from benchmarks.wide_data import genotypes, trait
from pepbayes import setups
from pepbayes.wide import working_sets
from pepbayes.wide.evidence import WideEvidence
from tests.families.simulated import KINDS, simulated
from tests.likelihood.test_search import Pickling


def as_wide(monkeypatch):
    """So that a problem that can be enumerated has most of its terms outside most sets."""
    for name in ("_WIDE_LINEAR", "_WIDE_LIKELIHOOD"):
        monkeypatch.setattr(setups, name, 1)
    for name, value in {
        "_ALWAYS_DRAWN": 0.5,
        "_BY_ROOTS": 2,
        "_EVENLY": 2,
        "_PILOT_SET": 8,
    }.items():
        monkeypatch.setattr(working_sets, name, value)
    monkeypatch.setattr("pepbayes.search.pilot_runs._MOST_MODES", 1)


def assert_agree(fit, exact):
    assert isinstance(fit.analysis.evidence, WideEvidence)
    assert (abs(fit.inclusion - exact.inclusion) / fit.inclusion_error.clip(1e-12)).max() <= 4.5
    sizes = fit.model_size
    assert (abs(sizes["prob"] - exact.model_size["prob"]) <= 4.5 * sizes["error"]).all()
    assert fit.models(1)["log_bf"][0] == pytest.approx(exact.models(1)["log_bf"][0], abs=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": "benchmark", "keep": [7, 20], "weights": 1 + np.arange(150) % 3},
        {"prior": "hyper-g", "model_prior": "bernoulli({'x3': 0.6}, others=0.02, max_size=4)"},
    ],
    ids=["defaults", "kept and weighted", "other priors"],
)
def test_linear_against_enumeration(options, monkeypatch):
    random = np.random.default_rng(1)
    x = genotypes(150, 100, random)[:, 20:80]
    y, options = trait(x, 3, random)[0], {"model_prior": "beta-binomial(max_size=4)"} | options
    exact = pb.select_matrix(x, y, method="enumerate", **options)
    as_wide(monkeypatch)
    fit = pb.select_matrix(x, y, method="mcmc", iterations=4096, **options)
    assert_agree(fit, exact)
    ours, theirs = (each.predict(x[:5]) for each in (fit, exact))
    assert (abs(ours["mean"] - theirs["mean"]) < 4.5 * ours["mean_error"]).all()
    trace = fit.model_posterior.support
    fresh = exact.analysis.evidence.score(trace.models) + exact.analysis.space.log_prior(
        trace.models
    )
    assert np.ptp(trace.log_posterior.ravel() - fresh) < 1e-5


@pytest.mark.parametrize(
    "kind", ["probit", "negative-binomial", "gamma", "ordinal", "cox-entry", "conditional-logistic"]
)
def test_other_families_against_enumeration(kind, monkeypatch):
    (formula, options), data = KINDS[kind], simulated(kind, 120)
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(120, 18))).add_prefix("z")
    data, formula = data.join(noise), f"{formula} + {' + '.join(noise)}"
    options = options | {"model_prior": "beta-binomial(max_size=3)", "draws": 200}
    with monkeypatch.context() as patch:
        as_wide(patch)
        fit = pb.select(formula, data, method="mcmc", iterations=1024, **options)
    given = {"dispersion": fit.dispersion} if fit.dispersion else {}
    exact = pb.select(formula, data, method="enumerate", **options | given)
    assert_agree(fit, exact)
    ours, theirs = (each.coefficients().loc["a"] for each in (fit, exact))
    assert abs(ours["mean"] - theirs["mean"]) < 4.5 * np.hypot(
        ours["mean_error"], theirs["mean_error"]
    )


@pytest.fixture(scope="module")
def wide():
    random = np.random.default_rng(2)
    x = genotypes(300, 12_000, random)
    x[:, 11] = 1
    return x, x[:, [40, 7000]] @ [1.0, -1.0] + random.normal(size=300)


@pytest.fixture(scope="module")
def fit(wide):
    return pb.select_matrix(*wide, keep=5, iterations=1024, draws=1000, threads=1)


def test_what_follows_from_a_wide_fit(wide, fit, tmp_path):
    x = wide[0]
    assert (fit.kept, fit.not_estimable) == (["x5"], ["x11"])
    assert fit.inclusion[0:50].drop("x5").sum() == pytest.approx(1, abs=0.15)
    assert fit.column_sd.to_numpy() == pytest.approx(x.std(axis=0), rel=1e-4)
    assert {"x40", "x7000"} <= {term for terms in fit.credible_sets()["terms"] for term in terms}
    means = fit.predict(x[:4], interval="none")["mean"]
    pd.testing.assert_series_equal(means, fit.predict(x[:4])["mean"])
    draws = fit.draws()
    assert draws["included"].shape[1] == draws["coefficients"].shape[1] - 1 < 1000
    assert (draws["included"] == (draws["coefficients"].iloc[:, 1:] != 0)).all(axis=None)
    pb.write_report(fit, tmp_path / "report.html")
    assert "less probable ones are left out" in (tmp_path / "report.html").read_text()
    for rows in (False, True):
        fit.save(tmp_path / "fit", rows=rows)
        loaded = pb.load(tmp_path / "fit")
        assert str(loaded) == str(fit)
        pd.testing.assert_frame_equal(loaded.model_estimates(3), fit.model_estimates(3))
        for model in ("average", "best", *[["x9"]] * rows):
            both = (each.predict(x[:4], model=model) for each in (loaded, fit))
            pd.testing.assert_frame_equal(*both)
    assert x[0].tobytes() in pickle.dumps(fit)
    assert x[0].tobytes() not in pickle.dumps(fit.without_rows())


def test_the_result_depends_on_the_seed_alone(wide, fit):
    with Pickling(3) as executor:
        again = pb.select_matrix(*wide, keep=5, iterations=1024, executor=executor)
    pd.testing.assert_series_equal(again.inclusion, fit.inclusion, check_exact=True)


def test_a_wide_frame_and_a_sparse_matrix_take_the_same_path(wide, fit):
    x, y = wide
    frame, options = pd.DataFrame(x).add_prefix("x").assign(y=y), {"keep": "x5", "iterations": 1024}
    by_formula = pb.select("y ~ .", frame, **options)
    pd.testing.assert_series_equal(by_formula.inclusion, fit.inclusion)
    assert np.isfinite(by_formula.log_predictive_density(frame.head(3))).all(axis=None)
    other = pb.select_matrix(sparse.csr_array(x), y, **options)
    error = np.hypot(other.inclusion_error, fit.inclusion_error)
    assert not (abs(other.inclusion - fit.inclusion) > 4.5 * error).any()


@pytest.mark.parametrize("seed", range(3))
def test_distant_columns_that_matter_only_through_their_difference(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(400, 5000))
    x[:, 4321] = 0.98 * x[:, 17] + 0.2 * random.normal(size=400)
    y = 3 * (x[:, 17] - x[:, 4321]) + random.normal(size=400)
    assert pb.select_matrix(x, y, iterations=256, seed=seed).median_model == ["x17", "x4321"]


def test_a_weak_effect_beside_a_strong_one_in_counts():
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 3000))
    y = random.poisson(np.exp(1.5 * x[:, 0] + 0.2 * x[:, 1234] + 0.5))
    fit = pb.select_matrix(x, y, "poisson", iterations=128)
    assert fit.median_model == ["x0", "x1234"]
    known = pb.select_matrix(x[:, [0, 1234]], y, "poisson")
    assert fit.dispersion == pytest.approx(known.dispersion)
