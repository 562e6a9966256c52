import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pepbayes as pb
from pepbayes.errors import DataError
from tests.plot.fits import drawn, fitted, reloaded, study


def test_linear_residuals_are_the_response_less_the_prediction():
    x, y = drawn(pb.plot.residuals(fitted()), "Rows").get_data()
    np.testing.assert_allclose(x, fitted().predict()["mean"])
    np.testing.assert_allclose(x + y, study()["y"])


def test_poisson_residuals_allow_for_exposure():
    fit, data = fitted("poisson"), study()
    table, predicted = fit.residuals(), fit.predict()
    mean = table["fitted"] * data["t"]
    # Half of the draws differ from all of them by about the error of all.
    assert (abs(mean - predicted["mean"]) < 8 * predicted["mean_error"]).all()
    np.testing.assert_allclose(table["residual"], (data["visits"] - mean) / np.sqrt(mean))


def test_rows_with_gaps_or_without_trials_are_left_out():
    data = study().assign(hit=lambda d: d.visits % 3, miss=lambda d: d.visits % 2 + 1)
    data.loc[0, ["hit", "miss"]], data.loc[1, "dose"] = 0, np.nan
    fit = pb.select("cbind(hit, miss) ~ dose", data, "binomial", "bic", draws=200)
    pd.testing.assert_frame_equal(fit.residuals(data), fit.residuals(), check_index_type=False)
    assert len(fit.residuals()) == 238


def test_a_missed_curve_shows_in_the_group_means():
    data = study().assign(y=lambda d: 3 * d.dose + d.dose**2 + 0.1 * d.noise)
    means = drawn(pb.plot.residuals(pb.select("y ~ dose", data)), "Group").get_ydata()
    assert min(means[0], means[-1]) > 1 > 0 > means[len(means) // 2]


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_equal_predictions_stay_in_one_group_with_the_textbook_interval(family):
    data = study().assign(ill=lambda d: (d.ill == "yes") * 1, male=lambda d: d.sex == "M")
    response = {"gaussian": "y", "binomial": "ill", "poisson": "visits"}[family]
    data = data.sort_values(response)
    fit = pb.select(f"{response} ~ sex", data, family, "bic", dispersion=0, draws=200)
    ax = pb.plot.calibration(fit)
    observed = drawn(ax, "Group").get_ydata()
    assert sorted(observed) == pytest.approx(sorted(data.groupby("sex")[response].mean()))
    y = data.loc[data.male, response]
    law = {
        "gaussian": stats.t(len(y) - 1, y.mean(), y.sem()),
        "binomial": stats.beta(y.sum() + 0.5, len(y) - y.sum() + 0.5),
        "poisson": stats.gamma(y.sum() + 0.5, scale=1 / len(y)),
    }[family]
    ends = ax.collections[0].get_segments()[np.abs(observed - y.mean()).argmin()][:, 1]
    np.testing.assert_allclose(ends, law.interval(0.95))


def test_no_group_has_fewer_than_ten_rows():
    data = study().assign(rare=np.arange(240) < 9, y=lambda d: d.y + 50 * (np.arange(240) < 9))
    ax = pb.plot.calibration(pb.select("y ~ rare", data), points=False)
    assert list(drawn(ax, "Group").get_ydata()) == pytest.approx([data.y.mean()])


def test_a_loaded_linear_fit_needs_rows(tmp_path):
    fit = reloaded(fitted(), tmp_path)
    with pytest.raises(DataError, match="holds none of its rows"):
        pb.plot.residuals(fit)
    assert len(drawn(pb.plot.residuals(fit, data=study()[:7]), "Rows").get_xdata()) == 7
    with pytest.raises(DataError, match="needs 10 or more complete rows, and there are 7"):
        pb.plot.calibration(fit, data=study()[:7], points=False)
