"""Effects, means, the table for a paper, the plots and the report, in the further families."""

from functools import cache

import numpy as np
import pytest

import pepbayes as pb
from pepbayes.report import format_table
from tests.families.simulated import KINDS, simulated


@cache
def fitted(kind):
    formula, options = KINDS[kind]
    data = simulated(kind).assign(g=np.resize(["u", "v", "w"], 200))
    formula = formula.replace("a + b", "a + I(a^2) + b + g")
    return pb.select(formula, data, keep="a", draws=400, **options), data


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "conditional-logistic"])
def test_means_and_effects_are_those_of_the_predictions(kind):
    fit, data = fitted(kind)
    times = {"times": [10, 25]} if fit.family == "cox" else {}

    def mean(rows):
        table = fit.predict(rows, **times)["mean"]
        return np.atleast_1d(table.unstack().mean() if table.index.nlevels > 1 else table.mean())

    means = fit.means("a", at=[-1, 2], **times)["mean"].to_numpy().reshape(-1, 2)
    np.testing.assert_allclose(means.T, [mean(data.assign(a=a)) for a in (-1, 2)])
    north = data[data.site == "north"]
    effects = fit.effects("a", data, by="site", step=0.5, **times).loc["north"]
    np.testing.assert_allclose(effects["mean"], mean(north.assign(a=north.a + 0.5)) - mean(north))


def test_classes_and_times_name_the_rows():
    means = fitted("ordinal")[0].means("g")
    assert means.index.names == ["class", "g"]
    np.testing.assert_allclose(means["mean"].groupby("g").sum(), 1)
    effects = fitted("cox")[0].effects("a", times=[10, 1e4], scale="ratio")
    assert effects.loc[(10, "up by 1"), "upper"] < 1
    assert effects.loc[1e4].isna().all(axis=None)
    assert "Not estimable: 1 of the 2" in effects.attrs["notes"][0]
    with pytest.raises(ValueError, match="times does not apply"):
        fitted("gamma")[0].effects("a", times=[1])


def test_matched_sets_have_only_odds_ratios():
    fit, data = fitted("conditional-logistic")
    slopes = fit.draws()["coefficients"]
    ratios = np.exp(2 * slopes["a"] + 4 * slopes["I(a^2)"])
    assert fit.effects("a", at=[0, 2])["median"].item() == pytest.approx(ratios.median())
    for refused in (lambda: fit.means("a"), lambda: fit.effects("a", scale="difference")):
        with pytest.raises(ValueError, match="no means or differences"):
            refused()
    formula = "y ~ a + matched + strata(set)"
    fit = pb.select(formula, data.eval("matched = set % 3"), fit.family, draws=200)
    assert fit.effects("matched").isna().all(axis=None)
    assert format_table(fit.coefficient_table(), "md").count("not estimable") == 1


@pytest.mark.parametrize("kind", KINDS)
def test_the_table_the_plots_and_the_report(kind, tmp_path):
    fit, _ = fitted(kind)
    table, what = fit.coefficient_table(), fit.analysis.family.ratio
    assert table["mean"].equals(fit.coefficients()["mean"])
    assert "g (w vs u)" in format_table(table, "tex")
    if what:
        ratios = table[f"{what}_ratio"].dropna()
        assert ratios.to_dict() == pytest.approx(fit.ratios()["ratio"].to_dict())
        assert sorted(pb.plot.forest(fit).lines[0].get_xdata()) == sorted(ratios)
    else:
        with pytest.raises(ValueError, match="no ratios"):
            pb.plot.forest(fit)
    last = [line for line in pb.plot.curve(fit, "a").lines if len(line.get_xdata()) > 2][-1]
    assert (last.get_ydata()[-1] < last.get_ydata()[0]) == (fit.family == "cox")
    pb.write_report(fit, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert f"{'falls' if fit.family == 'cox' else 'rises'} with a." in page
    assert "The mean prediction against a" in page
    assert "is not given" not in page
