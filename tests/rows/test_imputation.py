import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pepbayes as pb
from pepbayes.rows.conditional import redraw
from tests.rows.simulated import regression, reloaded, select, with_gaps
from tests.rows.test_robust import estimate_and_covariance

RIGHT = "x0 + x1 + x2 + x3 + f"
GAPS = ["x0", "x1", "x2", "f"]


@pytest.fixture(scope="module")
def data():
    return with_gaps(regression(), GAPS)


@pytest.fixture(scope="module")
def fit(data):
    return select(f"y ~ {RIGHT}", data, missing="impute")


def test_missing_cells_follow_the_conditional_normal_law():
    random, count = np.random.default_rng(0), 20_000
    covariance, mean = np.cov(random.standard_normal((4, 8))), random.standard_normal(4)
    values, missing = np.ones((1, count, 4)), np.tile([True, False, True, False], (count, 1))
    redraw(values, missing, mean[None], np.linalg.inv(covariance)[None], random)
    slopes = np.linalg.solve(covariance[1::2, 1::2], covariance[1::2, ::2]).T
    left = covariance[::2, ::2] - slopes @ covariance[1::2, ::2]
    drawn = values[0, :, ::2] - mean[::2] - slopes @ (1 - mean[1::2])
    drawn = drawn @ np.linalg.inv(np.linalg.cholesky(left)).T
    assert (values[0, :, 1::2] == 1).all()
    assert_allclose(drawn.mean(axis=0), 0, atol=4 / np.sqrt(count))
    assert_allclose(np.cov(drawn.T), np.eye(2), atol=4 * np.sqrt(2 / count))


def test_one_incomplete_column_against_the_factored_likelihood():
    """y and x1 are complete, so the posterior of the joint normal law has a closed form."""
    data = regression(600)
    data["x0"] = data["x0"].mask((data["y"] > 1) & (np.arange(600) % 3 > 0))
    fit = select("y ~ x0 + x1", data, missing="impute")
    random, seen, slopes = np.random.default_rng(0), data.dropna(), []
    z = np.column_stack([np.ones(len(seen)), seen[["x1", "y"]]])
    b, rss = np.linalg.lstsq(z, seen["x0"])[:2]
    scatter = np.linalg.cholesky(np.linalg.inv(599 * np.cov(data[["x1", "y"]].T)))
    for _ in range(4000):
        variance, half = (
            rss[0] / random.chisquare(len(z)),
            scatter @ random.standard_normal((2, 599)),
        )
        c = random.multivariate_normal(b, variance * np.linalg.inv(z.T @ z))[1:]
        others = np.linalg.inv(half @ half.T)
        joint = np.block([[variance + c @ others @ c, c @ others], [others @ c[:, None], others]])
        slopes.append(np.linalg.solve(joint[:2, :2], joint[:2, 2]))
    estimate, covariance = estimate_and_covariance(fit)
    sd = np.std(slopes, axis=0)
    assert (abs(estimate - np.mean(slopes, axis=0)) < 0.1 * sd).all()
    assert_allclose(np.sqrt(np.diag(covariance)), sd, rtol=0.05)


@pytest.mark.parametrize(("family", "response"), [("gaussian", "y"), ("binomial", "event")])
def test_with_nothing_missing_it_is_the_plain_fit(family, response):
    fits = [
        select(f"{response} ~ {RIGHT}", regression(), family, missing=m) for m in ("drop", "impute")
    ]
    pd.testing.assert_frame_equal(fits[0].models(None), fits[1].models(None))
    assert "No predictor is missing, so nothing was imputed." in fits[1].notes


def test_one_missing_cell_leaves_nearly_the_plain_fit():
    data = regression()
    plain = select(f"y ~ {RIGHT}", data)
    data.loc[5, "x3"] = np.nan
    assert_allclose(
        select(f"y ~ {RIGHT}", data, missing="impute").inclusion, plain.inclusion, atol=0.01
    )


def test_the_stated_errors_are_the_spread_over_seeds(data):
    fits = [
        select(f"y ~ {RIGHT}", data, missing="impute", imputations=160, seed=s, draws=500)
        for s in range(20)
    ]
    tables = [fit.coefficients() for fit in fits]
    pairs = {
        "inclusion": [(fit.inclusion["x2"], fit.inclusion_error["x2"]) for fit in fits],
        "log_bf": [(fit.models(1)["log_bf"][0], fit.models(1)["log_bf_error"][0]) for fit in fits],
        "mean": [(table["mean"]["x0"], table["mean_error"]["x0"]) for table in tables],
        "sd": [(table["sd"]["x0"], table["sd_error"]["x0"]) for table in tables],
    }
    assert len({fit.models(1)["terms"][0] for fit in fits}) == 1
    for name, pair in pairs.items():
        values, errors = np.transpose(pair)
        # The SD of 20 values has a relative standard error of 0.16.
        assert abs(values.std(ddof=1) / np.sqrt((errors**2).mean()) - 1) < 3 * 0.16, name


def test_every_route_reports_the_same_error():
    data = with_gaps(regression(columns=12), [f"x{j}" for j in range(12)], 0.05)
    formula = "y ~ " + " + ".join(f"x{j}" for j in range(12))
    listed, walked, sampled = (
        select(formula, data, missing="impute", imputations=160, **options)
        for options in ({"top": 4096}, {"top": 1}, {"top": 1, "method": "mcmc", "precision": 0.002})
    )
    assert listed.inclusion_error["x2"] > 0.005
    for other in (walked, sampled):
        assert other.inclusion_error["x2"] == pytest.approx(listed.inclusion_error["x2"], rel=0.2)


def test_rows_and_notes(data, fit):
    assert fit.n == 200
    assert fit.details["imputations"] == 1600
    assert (
        select("y ~ x0", data.assign(y=data["y"].mask(data.index < 7)), missing="impute").n == 193
    )
    dropped = select(f"y ~ {RIGHT}", data)
    lost = 200 - dropped.n
    assert f"missing='impute' (--incomplete impute), {lost} of them would stay" in dropped.notes[0]
    assert all(name in dropped.notes[0] for name in GAPS)
    assert "impute" not in select("y ~ x0", with_gaps(regression(), ["x0"], 0.04)).notes[0]


def test_imputed_values_never_pass_for_data(data, fit, tmp_path):
    for each in (fit, reloaded(fit, tmp_path, rows=True)):
        pd.testing.assert_frame_equal(each.predict(), fit.predict(data))
        assert list(each.residuals().index) == list(data.dropna().index)
    loaded = reloaded(fit, tmp_path)
    pd.testing.assert_frame_equal(loaded.coefficients(model=["x1"]), fit.coefficients(model=["x1"]))


def test_units_change_nothing_and_a_close_fit_keeps_its_power(data, fit):
    scaled = data.assign(x1=1e6 + 1e-3 * data["x1"], y=1e9 * data["y"])
    assert_allclose(
        select(f"y ~ {RIGHT}", scaled, missing="impute").inclusion, fit.inclusion, atol=1e-4
    )
    close = with_gaps(regression().assign(y=lambda d: d["y"] + 300 * d["x0"] + 0.3 * d["x2"]), GAPS)
    dropped, imputed = (select(f"y ~ {RIGHT}", close, missing=m) for m in ("drop", "impute"))
    variances = [np.diag(estimate_and_covariance(each)[1]) for each in (dropped, imputed)]
    assert (variances[1] < 1.05 * variances[0]).all()


def test_products_splines_and_dependent_columns(data):
    data = data.assign(dose=np.round(data["x1"]).clip(-1, 1))
    fit = select(
        "y ~ x0 * f + bs(x2, df=4) + dose + C(dose)", data, missing="impute", imputations=64
    )
    assert fit.n == 200
    assert fit.inclusion["x0"] > 0.99 > 0.2 > fit.inclusion["x0:f"]
    assert any("covers dose" in note for note in fit.notes)


@pytest.mark.parametrize(
    ("family", "response"),
    [("binomial", "event"), ("poisson", "count"), ("gamma", "cost"), ("cox", "Surv(time, status)")],
)
def test_other_families_come_close_to_the_complete_data(family, response, tmp_path):
    whole, formula = regression(1000), f"{response} ~ {RIGHT}"
    full = select(formula, whole, family, draws=2000)
    options = {"missing": "impute", "imputations": 160, "draws": 2000}
    fit = select(formula, with_gaps(whole, GAPS, 0.05), family, **options)
    one, other = (each.coefficients(model=["x0", "x2"]).loc[["x0", "x2"]] for each in (full, fit))
    # With a twentieth of the information lost, estimates move by about a quarter of their SD.
    assert (abs(one["mean"] - other["mean"]) < one["sd"]).all()
    assert (other["sd"] / one["sd"]).between(0.95, 1.3).all()
    predicted = reloaded(fit, tmp_path).predict(whole[:3], model="best")
    assert_allclose(predicted, fit.predict(whole[:3], model="best"))
    assert_allclose(fit.predict(whole[:3])["mean"], full.predict(whole[:3])["mean"], rtol=0.1)


def test_a_test_uses_every_row(data):
    test = pb.bayes_factor("y ~ x0 + x2", "y ~ x0", data, missing="impute", progress=False)
    fit = select("y ~ x0 + x2", data, missing="impute", keep="x0")
    assert test.n == 200
    assert test.log_bf == pytest.approx(fit.inclusion_log_bf["x2"])
    assert 0 < test.log_bf_error < 0.1
