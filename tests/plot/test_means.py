import numpy as np
import pytest

import pepbayes as pb
from pepbayes.errors import OptionError
from tests.plot.fits import awkward, drawn, fitted, reloaded, row_names, study


def test_a_curve_is_the_means_along_the_middle_of_the_data():
    fit = fitted()
    ax = pb.plot.curve(fit, "dose", by="sex", level=0.8)
    x, y = drawn(ax, " M").get_data()
    np.testing.assert_allclose(x[[0, -1]], study().dose.quantile([0.025, 0.975]), atol=0.2)
    table = fit.means("dose", by="sex", at=x, level=0.8).loc["M"]
    np.testing.assert_allclose(y, table["mean"])
    band = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert [band.min(), band.max()] == pytest.approx([table["lower"].min(), table["upper"].max()])


def test_a_few_hundred_rows_stand_for_many():
    fit, data = fitted("poisson"), study(4000)
    x, y = pb.plot.curve(fit, "loss", data=data, at=[-1, 0, 1]).lines[0].get_data()
    table = fit.means("loss", data, at=x)
    assert (abs(y - table["mean"]) < 0.15 * table["sd"]).all()


def test_an_interaction_has_a_line_for_each_level_or_third(tmp_path):
    fit = reloaded(fitted("binomial"), tmp_path)
    ax = pb.plot.interaction(fit, "site", "sex", data=study())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["east", "north", "west"]
    table = fit.means("site", study(), by="sex").loc["F"]
    assert (abs(drawn(ax, " F").get_ydata() - table["mean"]) < 0.2 * table["sd"]).all()
    labels = pb.plot.interaction(fitted(), "sex", "age").get_legend_handles_labels()[1]
    low, high = study().age.quantile([1 / 3, 2 / 3]).round().astype(int)
    assert labels == [f" up to {low}", f" {low} to {high}", f" above {high}"]


def test_a_forest_of_effects():
    table = fitted("binomial").effects("dose", by="sex", scale="ratio")
    ax = pb.plot.forest(table)
    assert (row_names(ax), ax.get_xscale()) == (["sex F, up by 1", "sex M, up by 1"], "log")
    assert list(ax.lines[0].get_xdata()) == list(table["median"])
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_array_equal(ends, table[["lower", "upper"]])
    assert pb.plot.forest(fitted().effects("site")).get_xscale() == "linear"


def test_awkward_names_are_drawn_as_text():
    fit = awkward()[0]
    pb.plot.curve(fit, "$x$", by=r"$\frac$").figure.canvas.draw()
    pb.plot.forest(fit.effects(r"$\frac$", by="$x$")).figure.canvas.draw()


def test_refusals():
    with pytest.raises(OptionError, match="table from fit.effects"):
        pb.plot.forest(fitted().means("site"))
    with pytest.raises(OptionError, match="drawn as it is"):
        pb.plot.forest(fitted().effects("site"), level=0.5)
    with pytest.raises(OptionError, match="room for 12 strata"):
        pb.plot.curve(
            fitted(), "dose", data=study().assign(k=[f"k{i % 20}" for i in range(240)]), by="k"
        )
