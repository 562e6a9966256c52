"""Each further family from the fit to what is printed, predicted, drawn and saved."""

import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import pepbayes as pb
from pepbayes.errors import DataError, OptionError
from pepbayes.families import baseline
from pepbayes.families.base import Response
from tests.families.simulated import KINDS, SLOPE, simulated
from tests.support import public

every_kind = pytest.mark.parametrize("kind", KINDS)


@cache
def fitted(kind):
    formula, options = KINDS[kind]
    data = simulated(kind, 400)
    return pb.select(formula, data, draws=2000, **options), data


@every_kind
def test_coefficients_have_only_what_the_family_has(kind):
    fit, _ = fitted(kind)
    table = fit.coefficients()
    first = {"ordinal": ["1|2", "2|3", "3|4"], "cox": [], "conditional-logistic": []}
    assert list(table.index) == [*first.get(fit.family, ["Intercept"]), "a", "b"]
    assert abs(table["mean"].a - SLOPE) < 3 * table.sd.a
    assert fit.draws()["coefficients"].mean().to_numpy() == pytest.approx(table["mean"])
    assert fit.coefficient_draws("a")[1].mean() == pytest.approx(table.mean_given.a)
    if kind == "probit":
        with pytest.raises(OptionError, match="no ratios"):
            fit.ratios()
    else:
        assert fit.ratios().ratio.to_numpy() == pytest.approx(np.exp(table["mean"][-2:]))


@every_kind
def test_fitted_values_add_up_to_the_observed(kind):
    rows = fitted(kind)[0].residuals()
    totals = (rows[["fitted", "observed"]].T * rows.weight).sum(axis=1)
    assert totals.fitted == pytest.approx(totals.observed, rel=0.04)


@every_kind
def test_a_saved_fit_predicts_the_same_and_holds_no_rows(kind, tmp_path):
    fit, data = fitted(kind)
    fit.save(path := tmp_path / "fit")
    loaded = pb.load(path)
    for model in ("average", "best", "median"):
        pd.testing.assert_frame_equal(loaded.coefficients(0.9, model), fit.coefficients(0.9, model))
        expected = fit.predict(data[:5], model=model)
        pd.testing.assert_frame_equal(loaded.predict(data[:5], model=model), expected)
        assert np.isfinite(expected["mean"]).all()
    assert str(loaded) == str(fit)
    with zipfile.ZipFile(path) as archive:
        assert not any(data.a.values[:1].tobytes() in archive.read(n) for n in archive.namelist())
    fit.save(path, rows=True)
    pd.testing.assert_frame_equal(pb.load(path).residuals(model=["b"]), fit.residuals(model=["b"]))


@every_kind
def test_a_test_is_the_selection_between_two_models(kind):
    (formula, options), (fit, data) = KINDS[kind], fitted(kind)
    test = pb.bayes_factor(formula, formula.replace("a + ", ""), data, **options)
    models = pb.select(formula, data, keep="b", **options).models()
    assert test.log_bf == pytest.approx(models.log_bf.iloc[0])
    assert str(test).split(" regression")[0] == str(fit).split(" regression")[0]


@every_kind
def test_every_prior_finds_the_effect_and_the_others_are_refused(kind):
    (formula, options), data = KINDS[kind], simulated(kind, 400)
    priors = ["cr-pep", "cr-pep-hyper-delta", "g", "hyper-g", "robust", "bic", "aic"]
    median_model = pb.compare_priors(formula, data, priors=priors, **options)[priors] > 0.5
    assert median_model.loc["a"].all()
    assert pb.compare_priors(formula, data, **options).columns[0] == "staged-pep"
    with pytest.raises(OptionError, match="nearest is 'cr-pep'"):
        pb.select(formula, data, prior="dr-pep", **options)


@every_kind
def test_executors_and_checkpoints_change_nothing(kind, tmp_path):
    (formula, options), (fit, data) = KINDS[kind], fitted(kind)
    with ThreadPoolExecutor(2) as pool:
        other = pb.select(formula, data, executor=pool, checkpoint=tmp_path / "state", **options)
    assert other.inclusion.equals(fit.inclusion)


@every_kind
@pytest.mark.parametrize("plot", ["residuals", "calibration"])
def test_a_true_model_passes_its_checks(kind, plot):
    ax = getattr(pb.plot, plot)(fitted(kind)[0], Figure().add_subplot())
    intervals = np.array(ax.collections[-1].get_segments())
    goal = intervals[:, 0, 0] * (plot == "calibration")
    assert ((intervals[:, 0, 1] <= goal) & (goal <= intervals[:, 1, 1])).mean() >= 0.8


def test_class_probabilities_follow_from_the_cut_points():
    data = simulated("ordinal").assign(a=lambda rows: rows.a + 50)
    names = ["low", "fair", "good", "best"]
    data["y"] = pd.Categorical.from_codes(data.y - 1, names, ordered=True)
    fit = pb.select("y ~ a + b", data, "ordinal", draws=2000)
    draws = fit.draws()["coefficients"]
    eta = draws[["a", "b"]].to_numpy() @ data.loc[7, ["a", "b"]].to_numpy(float)
    below = expit(draws.iloc[:, :3].to_numpy() - eta[:, None]).mean(axis=0)
    wide = fit.predict(data)["mean"].unstack()
    assert list(wide.columns) == names
    assert wide.loc[7].to_numpy() == pytest.approx(np.diff([0, *below, 1]))


def test_with_fixed_slopes_the_mean_hazard_is_efrons():
    data = simulated("cox")
    response = Response.of(data.y.to_numpy(float), stop=data.time.to_numpy())
    eta, time = SLOPE * data.a.to_numpy(), 15
    drawn = baseline.draw(response, [eta] * 4000, np.random.default_rng(0))
    hazard = baseline.hazard(drawn, np.zeros((1, 4000)), np.array([time]), np.zeros(1))[0]
    expected, risk = 0, np.exp(eta)
    for at in range(1, time + 1):
        events = risk[(data.time == at) & (data.y == 1)]
        shares = np.arange(len(events)) / max(len(events), 1)
        expected += (1 / (risk[data.time >= at].sum() - shares * events.sum())).sum()
    assert abs(hazard.mean() - expected) < 4 * hazard.std() / 4000**0.5


def test_survival_is_near_rs_and_stops_with_the_follow_up():
    """survfit(coxph(Surv(week, arrest) ~ aid + age + convictions), new), at weeks 26 and 52."""
    formula, new = "Surv(week, arrest) ~ aid + age + convictions", {"aid": [1], "age": [22]}
    fit = pb.select(formula, pb.datasets.arrests(), "cox", keep=["aid", "age", "convictions"])
    table = fit.predict(new | {"convictions": [3]}, times=[0, 26, 52, 53]).loc[0]
    assert table["mean"][0] == 1
    assert table.loc[[26, 52], ["mean", "lower", "upper"]].to_numpy() == pytest.approx(
        np.array([[0.8888, 0.8526, 0.9267], [0.7569, 0.6979, 0.8209]]), abs=0.01
    )
    assert table.loc[53].isna().all()


def test_survival_curves_are_the_predictions():
    fit, data = fitted("cox-entry")
    new = data[:2].set_axis(["_first", "$second$"])
    ax = pb.plot.survival(fit, new, Figure().add_subplot())
    assert [text.get_text().strip() for text in ax.get_legend().get_texts()] == list(new.index)
    expected = fit.predict(new, times="all")["mean"]["$second$"]
    assert ax.lines[1].get_ydata() == pytest.approx([1, *expected], nan_ok=True)


def test_hazards_that_are_not_proportional_are_named_and_drawn():
    formula = "Surv(time, status) ~ karno + age + trt"
    fit = pb.select(formula, public("veteran"), "cox")
    (note,) = (note for note in fit.notes if "proportional" in note)
    assert ("karno" in note, "trt" in note) == (True, False)
    ratios = pb.plot.proportional_hazards(fit, "karno", Figure().add_subplot()).lines[0].get_ydata()
    assert ratios[0] < fit.ratios().ratio.karno < ratios[-1]
    assert not any("proportional" in note for note in fitted("cox")[0].notes)


@pytest.mark.parametrize(
    ("kind", "column", "value", "message"),
    [
        ("cox", "time", -1, "cannot be negative.* -1 in row"),
        ("cox-entry", "entry", 500, "after its start, but row .* starts at 500"),
        ("cox", "y", 3, "status is 0 .* has 3.* in row"),
        ("gamma", "y", 0, "above 0.* is 0 in row"),
        ("negative-binomial", "y", -2, "row .* negative"),
        ("conditional-logistic", "y", 1, "set of row .* has 2 cases"),
    ],
)
def test_a_bad_response_is_refused_by_row(kind, column, value, message):
    (formula, options), data = KINDS[kind], simulated(kind)
    data.loc[data.y.idxmin(), column] = value
    with pytest.raises(DataError, match=message):
        pb.select(formula, data, **options)


def test_responses_without_events_or_order_are_refused():
    with pytest.raises(DataError, match="no events"):
        pb.select("Surv(time, y) ~ a", simulated("cox").assign(y=0), "cox")
    words = simulated("ordinal").replace({"y": dict(enumerate(["-", "low", "mid", "high", "top"]))})
    with pytest.raises(DataError, match="no evident order"):
        pb.select("y ~ a", words, "ordinal")


def test_a_status_of_one_and_two_is_read_as_in_r():
    fit, data = fitted("cox")
    other = pb.select(fit.formula, data.assign(y=data.y + 1), "cox")
    assert other.inclusion.equals(fit.inclusion)


def test_a_term_that_is_constant_within_strata_is_not_estimable():
    data = simulated("conditional-logistic").assign(age=lambda rows: rows.set % 7)
    fit = pb.select("y ~ a + age + strata(set)", data, "conditional-logistic")
    assert np.isnan(fit.inclusion.age)
    with pytest.raises(ValueError, match="age"):
        pb.bayes_factor(fit.formula, "y ~ a + strata(set)", data, "conditional-logistic")


@every_kind
@pytest.mark.parametrize("scale", ["response", "link"])
def test_means_without_intervals_are_the_same(kind, scale):
    fit, data = fitted(kind)
    whole, quick = (fit.predict(data[:45], interval=each, scale=scale) for each in ("mean", "none"))
    pd.testing.assert_frame_equal(quick, whole[["mean", "mean_error"]], rtol=1e-6, atol=1e-7)
