"""Selection from a correlation or covariance matrix, against the rows behind it."""

import numpy as np
import pandas as pd
import pytest

import pepbayes as pb


@pytest.fixture(scope="module")
def rows():
    return pb.datasets.growth()[["GDP60", "LifeExp", "y", "EquipInv", "Mining", "Age", "Abslat"]]


def assert_same(fit, other):
    pd.testing.assert_series_equal(fit.inclusion, other.inclusion, atol=1e-8)
    np.testing.assert_allclose(fit.models().log_bf, other.models().log_bf, atol=1e-7)


@pytest.mark.parametrize(
    "options", [{}, {"prior": "pep", "keep": "Age"}, {"prior": "bic", "model_prior": "uniform"}]
)
def test_it_is_the_fit_of_the_rows(rows, options):
    whole, n = pb.select("y ~ .", rows, **options), len(rows)
    assert_same(pb.select_summary(rows.corr(), n=n, response="y", **options), whole)
    for matrix, sd in [(rows.cov(), None), (rows.corr(), rows.std())]:
        fit = pb.select_summary(matrix, n, "y", means=rows.mean(), sd=sd, **options)
        assert_same(fit, whole)
        assert (fit.n, fit.notes) == (n, whole.notes)
        moments = [each.coefficients()[["mean", "sd"]] for each in (fit, whole)]
        pd.testing.assert_frame_equal(*moments, rtol=1e-7, atol=0)
        np.testing.assert_allclose(fit.predict(rows)["mean"], whole.predict(rows)["mean"])


def test_correlations_alone_give_standardised_coefficients(rows):
    fit = pb.select_summary(rows.corr(), len(rows), "y")
    standardised = pb.select("y ~ .", (rows - rows.mean()) / rows.std())
    expected = standardised.coefficients()["mean"]
    np.testing.assert_allclose(fit.coefficients()["mean"], expected, atol=1e-9)
    assert "standardised" in fit.notes[0]


@pytest.mark.parametrize("n", [6, 7, 8, 40])
def test_singular_matrices(n):
    data = pd.DataFrame(np.random.default_rng(n).normal(size=(n, 7)), columns=list("yabcdef"))
    data["f"] = data.a - 2 * data.b
    assert_same(pb.select_summary(data.cov(), n, "y"), pb.select("y ~ .", data))


def test_layouts(rows):
    r, n = rows.corr(), len(rows)
    triangle = r.where(np.tri(len(r), dtype=bool))
    beside = r.assign(M=rows.mean(), SD=rows.std()).reset_index()
    for matrix in [triangle, r[::-1], r.reset_index(), r.reset_index(drop=True), r.to_dict()]:
        found = pb.select_summary(matrix, n, "y").inclusion
        pd.testing.assert_series_equal(found, pb.select("y ~ .", rows).inclusion, check_like=True)
    assert not pb.select_summary(beside, n, "y", means="M", sd="SD").notes


def test_the_made_up_rows_never_show(rows, tmp_path):
    fit = pb.select_summary(rows.cov(), 10**6, "y")
    with pytest.raises(ValueError, match="holds none of its rows"):
        fit.predict()
    with pytest.raises(ValueError, match="none to save"):
        fit.save(tmp_path / "fit", rows=True)
    fit.save(tmp_path / "fit")
    assert pb.load(tmp_path / "fit").summary() == fit.summary()


def changed(r, value, both=True):
    r = r.astype(object)
    r.loc["Age", "y"] = value
    if both:
        r.loc["y", "Age"] = value
    return r


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda r: changed(r, 0.99), {}, "not positive semi-definite.*Age"),
        (lambda r: changed(r, 0.3, both=False), {}, "not symmetric"),
        (lambda r: changed(r, np.nan), {}, "no value for 'y' with 'Age'"),
        (lambda r: changed(r, ".31**"), {}, "not a number"),
        (lambda r: r.to_numpy(), {}, "names"),
        (lambda r: r.drop(index="Age"), {}, "lacks one of them for Age"),
        (lambda r: pb.datasets.growth(), {}, "is square"),
        (lambda r: 0 * r, {}, "variance"),
        (lambda r: r, {"n": 5}, "rank 7"),
        (lambda r: r, {"response": "Y"}, "Did you mean 'y'"),
        (lambda r: r, {"means": {"y": 0}}, "means has no value for GDP60"),
        (lambda r: (2 * r).assign(s=1), {"sd": "s"}, "sd goes with a correlation"),
        (lambda r: r.assign(m=1), {"means": "m"}, "means need sd"),
        (lambda r: r, {"prior": "ep"}, "subsets of the rows"),
        (lambda r: r, {"family": "binomial"}, "family"),
    ],
)
def test_refusals(rows, change, options, message):
    with pytest.raises(ValueError, match=message):
        pb.select_summary(change(rows.corr()), **{"n": 72, "response": "y"} | options)
