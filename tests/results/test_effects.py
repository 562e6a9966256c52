import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import pepbayes as pb

FORMULA = "g * x + z + I(z^2) + noise"
INVERSE_LINKS = {"gaussian": lambda eta: eta, "binomial": expit, "poisson": np.exp}


@pytest.fixture(scope="module")
def data():
    random, n = np.random.default_rng(1), 300
    data = pd.DataFrame(random.normal(size=(n, 3)), columns=["x", "z", "noise"])
    data["g"], data["sex"] = random.choice(list("abc"), n), random.choice(["f", "m"], n)
    data["flag"], data["t"] = random.integers(0, 2, n), random.uniform(1, 3, n)
    eta = 0.8 * (data.g == "b") + 0.5 * data.x * (data.g == "c") + 0.4 * data.z - 0.2 * data.z**2
    data["gaussian"] = eta + 0.5 * random.normal(size=n)
    data["binomial"] = random.binomial(1, expit(2 * eta))
    data["poisson"] = random.poisson(data.t * np.exp(eta))
    data["price"], data["n"] = np.exp(data.gaussian), random.integers(1, 5, n)
    return data


@pytest.fixture(scope="module")
def fits(data):
    offsets = {"gaussian": "", "binomial": "", "poisson": " + offset(log(t))"}
    return {
        family: pb.select(f"{family} ~ {FORMULA}{offset}", data, family, draws=2000)
        for family, offset in offsets.items()
    }


def mean_draws(fit, rows):
    """G-computation, one draw at a time."""
    new, beta = fit.analysis.encoder.encode(rows), fit.draws()["coefficients"].to_numpy()
    eta = beta[:, 0] + new.x @ beta[:, 1:].T + new.response.offset[:, None]
    return INVERSE_LINKS[fit.family](eta).mean(axis=0)


@pytest.mark.parametrize("family", INVERSE_LINKS)
def test_effects_are_differences_of_mean_predictions(fits, data, family):
    fit, men = fits[family], data[data.sex == "m"]
    table = fit.effects("g", data, by="sex", contrast="pairwise")
    assert list(table.loc["m"].index) == ["b vs a", "c vs a", "c vs b"]
    draws = mean_draws(fit, men.assign(g="c")) - mean_draws(fit, men.assign(g="b"))
    row = table.loc["m", "c vs b"]
    assert row["sd"] == pytest.approx(draws.std())
    assert row["median"] == pytest.approx(np.median(draws))
    predicted = [fit.predict(men.assign(g=level))["mean"].mean() for level in "abc"]
    assert fit.means("g", men)["mean"].tolist() == pytest.approx(predicted)
    assert row["mean"] == pytest.approx(predicted[2] - predicted[1])
    stepped = mean_draws(fit, data.assign(z=data.z - 2)) - mean_draws(fit, data)
    assert fit.effects("z", step=-2).loc["down by 2", "sd"] == pytest.approx(stepped.std())


def test_ratios_compare_the_means_of_each_draw(fits, data):
    a, b = (mean_draws(fits["binomial"], data.assign(g=level)) for level in "ab")
    for scale, draws in (("ratio", b / a), ("odds-ratio", b / (1 - b) / (a / (1 - a)))):
        row = fits["binomial"].effects("g", scale=scale).loc["b vs a"]
        assert row["mean"] == pytest.approx(draws.mean())
        assert row["prob_positive"] == pytest.approx(np.mean(draws > 1 + 1e-12))


@pytest.mark.parametrize("family", INVERSE_LINKS)
def test_models_without_the_variable_give_exactly_no_effect(fits, family):
    slope = fits[family].draws()["coefficients"]["noise"]
    row = fits[family].effects("noise").iloc[0]
    assert (slope == 0).mean() > 0.3
    assert (row["prob_positive"], row["prob_negative"]) == ((slope > 0).mean(), (slope < 0).mean())
    assert not fits[family].effects("noise", model=["z"]).to_numpy().any()


def test_rates_are_for_one_unit_of_exposure(fits, data):
    count, rate = (fits["poisson"].means("g", per_exposure=per)["mean"] for per in (False, True))
    assert (count / rate).tolist() == pytest.approx([data.t.mean()] * 3)


def test_frequencies_count_cases_even_in_a_loaded_fit(data, tmp_path):
    fit = pb.select("binomial ~ g + z", data, "binomial", frequencies="n", draws=500)
    expected = fit.effects("z", data.loc[data.index.repeat(data.n)].drop(columns="n"))
    fit.save(tmp_path / "fit")
    loaded = pb.load(tmp_path / "fit")
    for table in (fit.effects("z"), fit.effects("z", data), loaded.effects("z", data)):
        pd.testing.assert_frame_equal(table, expected)
    with pytest.raises(ValueError, match="Pass the data"):
        loaded.effects("z")


def test_a_fit_saved_with_its_rows_needs_no_data(fits, tmp_path):
    fits["poisson"].save(tmp_path / "fit", rows=True)
    expected = fits["poisson"].effects("z", by="g")
    pd.testing.assert_frame_equal(pb.load(tmp_path / "fit").effects("z", by="g"), expected)


def test_a_number_splits_the_rows_into_thirds(fits, data):
    table = fits["gaussian"].effects("g", by="x")
    top = table.index[-1][0]
    above = data[data.x > float(top.removeprefix("above "))]
    assert len(above) == pytest.approx(100, abs=10)
    np.testing.assert_allclose(table.loc[top], fits["gaussian"].effects("g", above))


def test_trials_count_cases(data):
    data = data.assign(s=data.n * data.binomial)
    fit = pb.select("cbind(s, n - s) ~ g + z", data, "binomial", dispersion=0, draws=500)
    expected = fit.predict(data.assign(g="b"))["mean"].sum() / data.n.sum()
    assert fit.means("g", data).loc["b", "mean"] == pytest.approx(expected)


def test_what_needs_an_unseen_row_is_not_estimable(data):
    some = data[(data.g != "c") | (data.sex == "f")]
    table = pb.select("gaussian ~ g * sex", some).effects("g", by="sex")
    assert list(table.index[table["mean"].isna()]) == [("m", "c vs a")]
    nested = data.assign(site=data.g + data.sex)
    fit = pb.select("gaussian ~ g + site + z", nested)
    assert fit.effects("g").isna().all(axis=None)
    assert fit.effects("z").notna().all(axis=None)
    assert fit.effects("g", model=["g", "z"]).notna().all(axis=None)


def test_baselines_indicators_and_splines(data):
    formula = "gaussian ~ C(g, base='b') + flag + C(n) + bs(z, df=4)"
    fit = pb.select(formula, data, draws=500)
    assert list(fit.effects("g").index) == ["a vs b", "c vs b"]
    assert list(fit.effects("g", at=["c", "a"]).index) == ["a vs c"]
    assert list(fit.effects("flag").index) == ["1 vs 0"]
    assert list(fit.means("n").index) == [1, 2, 3, 4]
    inside = data[data.z + 1 <= data.z.max()]
    change = fit.predict(inside.assign(z=inside.z + 1)) - fit.predict(inside)
    table = fit.effects("z")
    assert table["mean"].item() == pytest.approx(change["mean"].mean())
    assert f"Left out {len(data) - len(inside)} of 300" in table.attrs["notes"][0]


@pytest.mark.parametrize("response", ["log(price)", "log10(price)", "log(less + 1)"])
def test_the_original_scale_has_log_normal_means(data, response):
    data, shift = data.assign(less=data.price - 1), "less" in response
    fit = pb.select(f"{response} ~ g + z", data, keep=["g", "z"], draws=2000)
    draws, unit = fit.draws(), np.log(10) if "10" in response else 1
    beta, sigma = unit * draws["coefficients"], unit * draws["parameters"]["sigma"]
    expected = np.exp(beta["Intercept"] + sigma**2 / 2).mean() - shift
    new = pd.DataFrame({"g": ["a"], "z": [0.0]})
    assert fit.predict(new, scale="original")["mean"].item() == pytest.approx(expected)
    assert fit.means("g", new, original_scale=True).loc["a", "mean"] == pytest.approx(expected)
    ends = [
        fit.predict(new, interval="observation", scale=scale)["upper"].item()
        for scale in ("response", "original")
    ]
    assert np.exp(unit * ends[0]) - shift == pytest.approx(ends[1])


@pytest.mark.parametrize(
    ("variable", "options", "message"),
    [
        ("I(z^2)", {}, "is a term. Name a variable: z"),
        ("nois", {}, "Did you mean 'noise'"),
        ("g", {"step": 2}, "is a factor"),
        ("g", {"at": ["a", "d"]}, "has no level 'd'"),
        ("g", {"at": ["a"]}, "two values"),
        ("g", {"by": "sex"}, "holds no variable 'sex'"),
        ("g", {"by": "g"}, "other columns"),
        ("z", {"step": 0}, "other than 0"),
        ("z", {"at": ["low", "high"]}, "finite numbers"),
        ("z", {"scale": "odds-ratio"}, "compares probabilities"),
        ("z", {"scale": "ratio", "at": [-3, 0]}, "positive means"),
        ("z", {"original_scale": True}, "logarithm"),
        ("z", {"per_exposure": True}, "no exposure"),
    ],
)
def test_refusals_name_the_cause(fits, variable, options, message):
    with pytest.raises(ValueError, match=message):
        fits["gaussian"].effects(variable, **options)
