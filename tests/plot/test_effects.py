import numpy as np
import pytest

import pepbayes as pb
from pepbayes.errors import OptionError
from pepbayes.plot.effects import _density
from tests.plot.fits import FORMULAS, drawn, fitted, reloaded, row_names, study, wide


def test_raw_intervals_are_those_of_the_table():
    fit = fitted()
    ax = pb.plot.coefficients(fit, scale="unit", level=0.8)
    table = fit.coefficients(0.8).loc[row_names(ax)]
    assert list(drawn(ax, "Averaged").get_xdata()) == list(table["mean"])
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_array_equal(ends, table[["lower", "upper"]])
    assert "80%" in ax.get_xlabel()


def test_by_default_the_units_of_a_column_do_not_matter():
    data = study().assign(loss=lambda data: 1000 * data.loss + 5)
    fits = fitted(), pb.select(FORMULAS["gaussian"], data, keep="age", draws=2000)
    means = [drawn(pb.plot.coefficients(fit), "Averaged").get_xdata() for fit in fits]
    np.testing.assert_allclose(*means, rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_column_spreads_survive_saving(family, tmp_path):
    fit = fitted(family, keep="site")
    x, weights = fit.analysis.design.x, fit.residuals()["weight"].to_numpy()
    expected = np.diag(np.cov(x.T, aweights=weights, ddof=0)) ** 0.5
    np.testing.assert_allclose(reloaded(fit, tmp_path).column_sd, expected)


def test_one_model_shows_only_its_own_columns():
    ax = pb.plot.coefficients(fitted(), model=["site"])
    assert row_names(ax) == ["age", "site[T.north]", "site[T.west]"]
    assert ax.get_legend() is None


def test_a_factor_of_many_levels_does_not_crowd_out_the_other_terms():
    data = study().assign(clinic=[f"c{i % 40}" for i in range(240)])
    ax = pb.plot.coefficients(pb.select("y ~ clinic + age + loss", data, keep="clinic", draws=200))
    assert sorted(row_names(ax)) == ["age", "loss"]
    assert ax.get_ylabel() == "2 of 41 columns"


def test_levels_and_indicators_have_their_whole_effect(tmp_path):
    data = study().assign(male=lambda d: (d.sex == "M") * 1)
    fit = reloaded(pb.select("y ~ age + dose * male + site", data, draws=200), tmp_path)
    ax, sd = pb.plot.coefficients(fit), data[["age", "dose"]].std(ddof=0)
    steps = drawn(ax, "Averaged").get_xdata() / fit.coefficients().loc[row_names(ax), "mean"]
    levels = dict.fromkeys(["male", "site[T.north]", "site[T.west]"], 1)
    assert steps.to_dict() == pytest.approx({**sd, "dose:male": sd["dose"], **levels})


def test_the_modes_of_a_mixture_stay_apart():
    random = np.random.default_rng(0)
    values = np.append(random.normal(1, 0.01, 1500), random.normal(1.5, 0.01, 500))
    at, density = _density(np.append(values, random.normal(1.06, 0.01, 1500)))
    low, gap, high, far = np.interp([1, 1.03, 1.06, 1.5], at, density)
    assert gap < 0.2 * min(low, high)
    assert far / low == pytest.approx(1 / 3, rel=0.3)


def test_spike_and_curve_share_the_probability():
    fit = fitted()
    ax, row = pb.plot.posterior(fit, "site[T.west]"), fit.coefficients().loc["site[T.west]"]
    assert drawn(ax, "Out").get_ydata()[1] == pytest.approx(1 - fit.inclusion["site"])
    x, curve = drawn(ax, "In").get_data()
    assert curve.max() == pytest.approx(fit.inclusion["site"])
    error = row["sd_given"] / np.sqrt(2000 * row["inclusion"])
    assert abs(np.trapezoid(x * curve, x) / np.trapezoid(curve, x) - row["mean_given"]) < 4 * error
    shaded = drawn(ax, "95%").get_paths()[0].vertices[:, 0]
    assert [shaded.min(), shaded.max()] == pytest.approx(list(row[["lower_given", "upper_given"]]))


@pytest.mark.parametrize("column", ["Intercept", "age"])
def test_what_is_in_every_model_has_no_spike(column):
    labels = pb.plot.posterior(fitted(), column).get_legend_handles_labels()[1]
    assert labels == ["Density, scaled", "95% interval"]


def test_a_column_that_is_hardly_ever_in_gets_no_curve():
    fit = wide()
    ax = pb.plot.posterior(fit, fit.inclusion.idxmin())
    assert drawn(ax, "Out").get_ydata()[1] > 0.99
    assert not ax.collections


def test_an_unknown_column_gets_help():
    with pytest.raises(OptionError, match=r"Name one of its columns: site\[T.north\]"):
        pb.plot.posterior(fitted(), "site")
    with pytest.raises(OptionError, match="Did you mean 'loss'"):
        pb.plot.posterior(fitted(), "los")
