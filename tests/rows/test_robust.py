import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special

import pepbayes as pb
from pepbayes.rows.robust import LeastSquares
from tests.rows.simulated import panel, regression, reloaded, select

TERMS = ["x0", "x1", "x2", "x3"]
RIGHT = " + ".join(TERMS)


@pytest.fixture(scope="module")
def data():
    return regression(120).assign(y=lambda d: d["y"] * np.exp(0.4 * d["x1"]))


def left_out(x, y, clusters):
    """The estimate, and the sum of dd' over the changes d as each cluster is left out."""
    b = np.linalg.lstsq(x, y)[0]
    changes = [np.linalg.lstsq(x[clusters != j], y[clusters != j])[0] - b for j in set(clusters)]
    return b, np.transpose(changes) @ changes


def floored(covariance, classical):
    ratios, axes = linalg.eigh(covariance, classical)
    back = np.linalg.inv(axes)
    return back.T * np.maximum(ratios, 1) @ back


def estimate_and_covariance(fit):
    """Of the slopes, read from the factor that was searched."""
    factor = fit.analysis.evidence.statistics.factor
    n, k = fit.n - fit.analysis.evidence.statistics.absorbed, len(factor) - 1
    inverse = np.linalg.inv(factor[1:-1, 1:-1])
    return inverse @ factor[1:-1, -1], factor[-1, -1] ** 2 / (n - k) * inverse @ inverse.T


@pytest.mark.parametrize("clusters", [None, "unit", "large"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_covariance_is_the_jackknife_above_the_classical_one(data, clusters, weighted):
    data = data.assign(large=np.arange(120) % 9, w=np.exp(data["x4"] * weighted))
    fit = select(f"y ~ {RIGHT}", data, errors="robust", cluster=clusters, weights="w")
    root = np.sqrt(data["w"].to_numpy())
    x, y = np.column_stack([root, data[TERMS] * root[:, None]]), data["y"].to_numpy() * root
    b, jackknife = left_out(x, y, data[clusters].to_numpy() if clusters else np.arange(120))
    classical = ((y - x @ b) ** 2).sum() / 115 * np.linalg.inv(x.T @ x)
    estimate, covariance = estimate_and_covariance(fit)
    assert_allclose(estimate, b[1:])
    assert_allclose(covariance, floored(jackknife, classical)[1:, 1:], atol=1e-12)


def test_without_the_floor_it_is_hc3(data):
    analysis = select(f"y ~ {RIGHT}", data).analysis
    fit = LeastSquares.of(analysis.design, analysis.evidence.statistics, analysis.space.columns)
    x = np.column_stack([np.ones(120), data[TERMS]])
    bread = np.linalg.solve(x.T @ x, x.T)
    residual = (data["y"] - x @ bread @ data["y"]).to_numpy() / (1 - np.diag(x @ bread))
    found = fit.model.inverse @ fit.jackknife() @ fit.model.inverse.T
    assert_allclose(found[1:, 1:], (bread * residual**2 @ bread.T)[1:, 1:])


def test_clusters_with_absorbed_groups():
    data = panel(40).assign(town=lambda d: d["unit"].str[1:].astype(int) // 2)
    fit = select("y ~ x0 + x1 + level", data, absorb="unit", cluster="town")
    within = data[["x0", "x1", "y"]] - data.groupby("unit")[["x0", "x1", "y"]].transform("mean")
    x, y = within[["x0", "x1"]].to_numpy(), within["y"].to_numpy()
    b, jackknife = left_out(x, y, data["town"].to_numpy())
    classical = ((y - x @ b) ** 2).sum() / (len(y) - 42) * np.linalg.inv(x.T @ x)
    estimate, covariance = estimate_and_covariance(fit)
    assert_allclose(estimate, b)
    assert_allclose(covariance, floored(jackknife, classical))


def test_a_row_that_decides_a_coefficient_keeps_its_classical_variance(data):
    data = regression(120).assign(one=np.arange(120) == 7)
    plain, robust = (select("y ~ x0 + one", data, errors=e) for e in ("classical", "robust"))
    ratio = np.diag(estimate_and_covariance(robust)[1] / estimate_and_covariance(plain)[1])
    assert 1 <= ratio[1] < 1.01


def test_dependent_columns_follow_from_the_others(data):
    data = data.assign(region=data["f"] == "p", total=data["x0"] + data["x1"])
    fit = select("y ~ x0 + x1 + total + region + f", data, errors="robust", prior="g")
    reduced = select("y ~ x0 + x1 + f", data, errors="robust", prior="g")
    found, expected = (each.models(None).set_index("terms")["log_bf"] for each in (fit, reduced))
    assert_allclose(found[expected.index], expected, atol=1e-9)
    assert found["x1", "total"] == pytest.approx(expected["x0", "x1"])
    assert ("x0", "x1", "total") not in found


def test_one_outlying_row_is_named_and_disarmed():
    data = regression()
    assert not any("robust" in note for note in select(f"y ~ {RIGHT} + x4", data).notes)
    data.loc[0, ["x4", "y"]] = 9, 14
    plain, robust = (select(f"y ~ {RIGHT} + x4", data, errors=e) for e in ("classical", "robust"))
    assert plain.inclusion["x4"] > 0.9 > 0.3 > robust.inclusion["x4"]
    assert any("for x4 (" in note and "errors='robust'" in note for note in plain.notes)
    assert robust.inclusion["x0"] > 0.99
    test = pb.bayes_factor("y ~ x0 + x4", "y ~ x0", data, progress=False)
    assert any("errors='robust'" in note for note in test.notes)


def working_fit(x, y, family, alpha=0.0):
    """Iteratively reweighted least squares: the weighted columns and working response."""
    b = np.zeros(x.shape[1])
    for _ in range(100):
        eta = x @ b
        mean = special.expit(eta) if family == "binomial" else np.exp(eta)
        slope = mean * (1 - mean) if family == "binomial" else mean
        variance = {"binomial": slope, "poisson": mean + alpha * mean**2, "gamma": alpha * mean**2}
        root = slope / np.sqrt(variance[family])
        weighted, response = x * root[:, None], (eta + (y - mean) / slope) * root
        b += np.clip(np.linalg.lstsq(weighted, response)[0] - b, -0.5, 0.5)
    return weighted, response


@pytest.mark.parametrize(
    ("family", "response", "alpha"),
    [
        ("binomial", "event", 0),
        ("poisson", "count", 0),
        ("poisson", "count", 0.2),
        ("gamma", "cost", 0.3),
    ],
)
def test_other_families_take_the_wald_statistic_for_the_deviance(data, family, response, alpha):
    fit = select(f"{response} ~ {RIGHT}", data, family, cluster="unit", dispersion=alpha)
    x = np.column_stack([np.ones(120), data[TERMS]])
    x, y = working_fit(x, data[response].to_numpy(), family, alpha)
    b, jackknife = left_out(x, y, data["unit"].to_numpy())
    covariance, g = floored(jackknife, np.linalg.inv(x.T @ x)), fit.sample_size + 1

    def wald(terms):
        out = [1 + j for j, name in enumerate(TERMS) if name not in terms]
        return b[out] @ np.linalg.solve(covariance[np.ix_(out, out)], b[out])

    for terms, log_bf in fit.models(None)[["terms", "log_bf"]].to_numpy():
        expected = (wald(()) - wald(terms)) * g / (1 + g) / 2 - len(terms) * np.log1p(g) / 2
        assert log_bf == pytest.approx(expected, abs=1e-5)
    table = fit.coefficients(model=TERMS)
    assert_allclose(table["mean"][1:], b[1:] * g / (1 + g), atol=1e-6)
    assert_allclose(table["sd"][1:], np.sqrt(np.diag(covariance)[1:] * g / (1 + g)), rtol=1e-5)
    assert_allclose(table["mean"].iloc[0], b[0], atol=0.01)
    assert_allclose(fit.draws(TERMS)["coefficients"].std(), table["sd"], rtol=0.03)


@pytest.mark.parametrize("prior", ["staged-pep", "hyper-g", "cr-pep-hyper-delta-n", "bic"])
def test_on_ample_good_data_it_is_close_to_the_likelihood(prior):
    data = regression(4000).assign(x5=lambda d: d["x4"] + 0.11 * d["event"])
    formula, options = "event ~ x1 + x2 + x3 + x5 + f", {"prior": prior, "keep": "x2"}
    plain = select(formula, data, "binomial", link="probit", **options)
    robust = select(formula, data, "binomial", link="probit", errors="robust", **options)
    assert_allclose(robust.inclusion, plain.inclusion, atol=0.04)
    one, other = (fit.coefficients().drop("x2") for fit in (plain, robust))
    assert (abs(one["mean"] - other["mean"]) < 0.15 * one["sd"]).all()
    assert_allclose(robust.predict(data[:5])["mean"], plain.predict(data[:5])["mean"], atol=0.005)


def test_chains_agree_with_enumeration_outside_linear_models(data):
    exact, sampled = (
        select(f"count ~ {RIGHT} + f", data, "poisson", errors="robust", method=method)
        for method in ("enumerate", "mcmc")
    )
    assert (abs(sampled.inclusion - exact.inclusion) < 4 * sampled.inclusion_error + 1e-6).all()


@pytest.mark.parametrize(("family", "response"), [("gaussian", "y"), ("binomial", "event")])
def test_tests_and_saved_fits(data, family, response, tmp_path):
    def test(**options):
        formulas = f"{response} ~ x0 + x2", f"{response} ~ x2"
        return pb.bayes_factor(*formulas, data, family, cluster="unit", progress=False, **options)

    fit = select(f"{response} ~ x0 + x2", data, family, cluster="unit", keep="x2")
    assert test().log_bf == pytest.approx(fit.inclusion_log_bf["x0"])
    assert test().partial_r2 is None
    assert test(alternative="greater").bf + test(alternative="less").bf == pytest.approx(
        2 * test().bf
    )
    new = data.drop(columns="unit")
    for rows in (False, True):
        loaded = reloaded(fit, tmp_path, rows=rows)
        assert str(loaded) == str(fit)
        pd.testing.assert_frame_equal(loaded.predict(new, model=[]), fit.predict(new, model=[]))


def test_few_clusters_and_few_events_are_noted(data):
    notes = str(
        select(
            f"event ~ {RIGHT}", data.assign(unit=data["unit"] % 12), "binomial", cluster="unit"
        ).notes
    )
    assert "only 12 clusters for 5 coefficients" in notes
    assert "events for 5 coefficients" in notes
