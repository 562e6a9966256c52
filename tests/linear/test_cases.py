"""Faults that users of other packages have met, each with its right behaviour."""

import numpy as np
import pandas as pd
import pytest

import pepbayes as pb
from pepbayes.errors import DataError
from tests.support import case

EVERY_PRIOR = list(pb.priors.NAMED)
SOME_PRIORS = ["pep", "intrinsic", "hyper-g", "bic"]


def plain_fit(formula, data, **options):
    return pb.select(formula, data, prior="g", model_prior="uniform", **options)


def assert_inclusion(fit, expected, tolerance=1e-5):
    assert fit.inclusion.to_numpy() == pytest.approx(np.asarray(expected), abs=tolerance)


def test_kept_terms():
    data, formula = case("forced_in"), "y ~ x1 + x2 + x3 + x4"
    fit = pb.select(formula, data, keep=["x1"])
    models = fit.models(None)
    assert (len(models), fit.inclusion["x1"]) == (8, 1)
    prior = models["prob"] / np.exp(models["log_bf"])
    by_size = (prior / prior.sum()).groupby(models["terms"].map(len)).mean()
    assert by_size.tolist() == pytest.approx([1 / 4, 1 / 12, 1 / 12, 1 / 4])
    sparse = pb.select(formula, data, keep="x1", model_prior="bernoulli(0.2)")
    assert sparse.prior_inclusion.tolist() == pytest.approx([1, 0.2, 0.2, 0.2])
    assert len(pb.select("y ~ x1 + x2", data, keep="x1").models(None)) == 2


@pytest.mark.parametrize("prior", SOME_PRIORS)
def test_kept_terms_and_offsets_are_flat(prior):
    data, formula = case("forced_in"), "y ~ x1 + x2 + x3 + x4"

    def fit(formula, data):
        return pb.select(formula, data, keep="x1", prior=prior)

    assert_inclusion(
        fit(formula, data.assign(y=data.y + 5 * data.x1)), fit(formula, data).inclusion, 1e-6
    )
    moved = fit(formula, data.assign(y=data.y - 5 * data.x3))
    offset = fit(formula + " + offset(5 * x3)", data)
    assert_inclusion(offset, moved.inclusion, 1e-6)
    shift = offset.predict(data)["mean"] - moved.predict(data)["mean"]
    assert shift.to_numpy() == pytest.approx(5 * data.x3.to_numpy())


def test_a_factor_is_one_term_whatever_its_coding():
    data = case("factor_baseline")
    fit = plain_fit("y ~ group + x1 + x2", data)
    assert len(fit.models(None)) == 8
    assert_inclusion(fit, [0.676896, 0.918556, 0.465836])
    for coding in ("contr.treatment('c')", "contr.sum"):
        other = plain_fit(f"y ~ C(group, {coding}) + x1 + x2", data)
        assert_inclusion(other, fit.inclusion, 1e-6)
        assert np.abs(other.predict(data)["mean"] - fit.predict(data)["mean"]).max() < 1e-6


def test_a_name_that_starts_another():
    data = case("name_prefix")
    renamed = data.rename(columns={"site_area": "area"})
    for fit in (
        plain_fit("y ~ site + site_area + depth", data),
        plain_fit("y ~ site + area + depth", renamed),
    ):
        assert_inclusion(fit, [0.035487, 1, 0.100553])


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_heredity(method):
    fit = plain_fit("y ~ x1*x2 + x3", case("heredity"), method=method)
    assert fit.n_models.value == 10
    assert all(
        {"x1", "x2"} <= set(terms) for terms in fit.models(None)["terms"] if "x1:x2" in terms
    )
    assert fit.prior_inclusion.tolist() == pytest.approx([0.6, 0.6, 0.5, 0.2])
    assert fit.inclusion["x3"] == pytest.approx(0.101764, abs=1e-5 + 4 * fit.inclusion_error["x3"])


def test_the_sampler_under_heredity():
    def run():
        return plain_fit(
            "y ~ x1*x2 + x3", case("sampler_heredity"), method="mcmc", iterations=200_000, seed=3
        )

    fit = run()
    assert fit.details["iterations"] == 200_000
    assert_inclusion(fit, [0.167429, 0.593488, 0.109684, 0.072541], 0.01)
    assert fit.to_dict() == run().to_dict()


@pytest.mark.parametrize("prior", EVERY_PRIOR)
def test_huge_evidence_stays_finite(prior):
    fit = pb.select("y ~ x1 + x2 + x3", case("huge_evidence"), prior=prior)
    assert len(fit.models(None)) == 8
    assert np.isfinite([*fit.inclusion, *fit.inclusion_log_bf, *fit.models(None)["log_bf"]]).all()


def test_huge_evidence():
    data = case("huge_evidence")
    assert_inclusion(plain_fit("y ~ x1 + x2 + x3", data), [1, 0.040685, 0.136980])
    test = pb.bayes_factor("y ~ x1", "y ~ 1", data, prior="g")
    assert test.log_bf == pytest.approx(4701.776779, abs=1e-5)
    assert "very strong evidence for the full model" in str(test).lower()


@pytest.mark.parametrize("prior", EVERY_PRIOR)
def test_no_fit_at_all(prior):
    models = pb.select("y ~ x1 + x2", case("zero_r2"), prior=prior).models(None)
    log_bf = models["log_bf"][models["terms"].map(len) > 0]
    assert len(log_bf) == 3
    assert (log_bf == 0).all() if prior == "eb-local" else log_bf.between(-50, -0.01).all()
    if prior == "g":
        assert log_bf.max() == pytest.approx(-np.log(25) / 2)
        assert_inclusion(plain_fit("y ~ x1 + x2", case("zero_r2")), [1 / 6, 1 / 6])


@pytest.mark.parametrize("formula", ["y ~ x1 + x2 + x3", "y ~ x1_shift + x2_small + x3"])
def test_units(formula):
    fit = plain_fit(formula, case("units"))
    assert_inclusion(fit, [0.999505, 0.995905, 0.118404])
    assert fit.notes == []


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_collinear_columns(method):
    fit = pb.select("y ~ x1 + x2 + x3 + total", case("collinear"), method=method)
    assert not any({"x1", "x2", "total"} <= set(terms) for terms in fit.models(None)["terms"])
    assert "x1, x2 and total" in fit.notes[0]
    assert "x3" not in fit.notes[0]
    with pytest.raises(DataError, match="adds nothing"):
        fit.coefficients(model=["x1", "x2", "total"])


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_more_columns_than_rows(method):
    data = case("wide")
    fit = pb.select("y ~ .", data, method=method)
    assert fit.models(None)["terms"].map(len).max() == 6
    assert "more than 6 slopes" in fit.notes[0]
    assert np.isfinite(fit.predict(data, interval="observation")).all(axis=None)


def test_bad_values():
    data = case("bad_values")
    fit = plain_fit("y ~ x1 + x2 + x3", data)
    assert (fit.n, "x2" in fit.notes[0]) == (37, True)
    assert_inclusion(fit, [0.999968, 0.155898, 0.282665])
    assert fit.predict().index.equals(data.dropna(subset="x2").index)
    for column, cause in (
        ("x3_inf", "infinite.*row 6"),
        ("flat", "constant"),
        ("blank", "missing"),
    ):
        with pytest.raises(DataError, match=f"{column}.*{cause}"):
            pb.select(f"y ~ x1 + {column}", data)


def test_the_intercept_is_on_the_scale_of_the_data():
    data = case("intercept")
    fit = plain_fit("y ~ x1 + x2", data)
    alone = fit.coefficients(model=["x1"])["mean"]
    assert alone.tolist() == pytest.approx([6.246438, 1.973739, 0], abs=1e-5)
    mean = fit.coefficients()["mean"]
    by_hand = mean["Intercept"] + data[["x1", "x2"]] @ mean[["x1", "x2"]]
    assert fit.predict(data)["mean"].to_numpy() == pytest.approx(by_hand.to_numpy(), rel=1e-12)


def test_precision_weights():
    data = case("weights")
    fits = [
        pb.select("y ~ x1 + x2", d, prior="g(1e8)", weights="w")
        for d in (data, data.assign(w=100 * data.w))
    ]
    for fit in fits:
        intercept = fit.coefficients(model=["x1"]).loc["Intercept"]
        assert intercept["mean"] == pytest.approx(0.9951, abs=5e-5)
        assert intercept["sd"] == pytest.approx(0.130, rel=0.03)
        at_zero = fit.predict(pd.DataFrame({"x1": [0.0]}), model=["x1"])
        assert at_zero["mean"][0] == pytest.approx(0.9951, abs=5e-5)
    assert_inclusion(fits[0], fits[1].inclusion, 1e-9)


def test_a_term_that_hides_the_others_is_named():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.standard_normal((50, 3)), columns=["big", "small", "none"])
    data["y"] = 150 * data["big"] + 1.3 * data["small"] + random.standard_normal(50)
    fit = pb.select("y ~ .", data, prior="pep")
    assert fit.inclusion["small"] < 0.5
    assert "Keep big in every model" in fit.notes[0]
    for remedy in ({"keep": "big", "prior": "pep"}, {"prior": "intrinsic"}, {}):
        better = pb.select("y ~ .", data, **remedy)
        assert (better.inclusion["small"] > 0.99, better.notes) == (True, [])
