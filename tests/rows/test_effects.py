import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pepbayes as pb
from tests.rows.simulated import panel, regression, reloaded, select, with_gaps

DATA = panel().assign(size=lambda d: np.exp(d["y"] / 3))


def assert_close_ends(one, other):
    error = np.hypot(one["interval_error"], other["interval_error"])
    for end in ("lower", "upper"):
        assert (abs(one[end] - other[end]) < 4 * error).all()


@pytest.mark.parametrize("original_scale", [False, True])
def test_absorbed_means_are_those_of_the_kept_factor(original_scale):
    absorbed = select("log(size) ~ x0 * arm + f", DATA, absorb="unit")
    kept = select("log(size) ~ x0 * arm + f + unit", DATA, keep="unit")
    for method in ("means", "effects"):
        one, other = (
            getattr(fit, method)("f", DATA[10:], by="arm", original_scale=original_scale)
            for fit in (absorbed, kept)
        )
        error = np.hypot(one["mean_error"], other["mean_error"])
        assert (abs(one["mean"] - other["mean"]) < 4 * error + 1e-8).all()
        if method == "means":
            assert_close_ends(one, other)
    for model in ("average", "best"):
        assert absorbed.effects("arm", model=model)["mean"].isna().all()


def test_means_are_those_of_the_population_of_groups(tmp_path):
    fit = select("log(size) ~ x0 + arm + (1 | unit)", DATA, keep="arm")
    unseen = DATA.assign(unit="new")
    expected = [fit.predict(unseen.assign(arm=arm))["mean"].mean() for arm in "ab"]
    assert_allclose(fit.means("arm")["mean"], expected)
    assert_allclose(reloaded(fit, tmp_path).means("arm", DATA[["x0", "arm"]])["mean"], expected)
    original = fit.predict(unseen.assign(arm="a"), scale="original")
    found = fit.means("arm", original_scale=True).iloc[0]
    assert abs(found["mean"] - original["mean"].mean()) < 4 * original["mean_error"].mean()
    ends = ["mean", "lower", "upper"]
    assert_allclose(
        fit.effects("arm")[ends].iloc[0], fit.coefficients().loc["arm[T.b]", ends], rtol=0.01
    )
    intercept, x0, _ = fit.draws()["coefficients"].to_numpy().T
    expected = np.std(intercept + x0 * DATA["x0"].mean())
    assert fit.means("arm")["sd"].iloc[0] == pytest.approx(expected, rel=0.001)


def test_effects_after_imputation_average_over_the_complete_rows():
    data = with_gaps(regression(), ["x0", "f"])
    fit = select("event ~ x0 + f", data, "binomial", missing="impute", imputations=32, draws=1000)
    pd.testing.assert_frame_equal(fit.effects("x0"), fit.effects("x0", data))


@pytest.mark.parametrize(
    ("ending", "options", "said"),
    [
        (" + (1 | unit)", {}, ["intraclass correlation", "a normal effect for each unit"]),
        (
            "",
            {"absorb": "unit", "cluster": "unit"},
            ["a fixed effect for each unit", "share their unit"],
        ),
        ("", {"missing": "impute", "imputations": 32}, ["missing at random", "Monte Carlo error"]),
    ],
)
def test_reports_say_what_was_assumed(ending, options, said, tmp_path):
    data = with_gaps(DATA, ["x1"]).assign(unit=lambda d: "secret " + d["unit"])
    full, reduced = f"y ~ x0 + x1 + arm{ending}", f"y ~ x1 + arm{ending}"
    pb.write_report(select(full, data, draws=500, **options), tmp_path / "fit.html")
    pb.write_report(pb.bayes_factor(full, reduced, data, **options), tmp_path / "test.html")
    page = (tmp_path / "fit.html").read_text()
    assert all(words in page for words in said)
    assert "secret" not in page
    assert said[0] in (tmp_path / "test.html").read_text()
