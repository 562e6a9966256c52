import io

import numpy as np
import pandas as pd
import pytest

import pepbayes as pb
from pepbayes.report import format_table
from tests.plot.fits import awkward, fitted, study


def test_a_few_columns_with_baselines_named():
    fit = fitted()
    table = fit.coefficient_table(0.9)
    assert list(table) == ["label", "inclusion", "mean", "sd", "lower", "upper"]
    assert table.loc["site[T.west]", "label"] == "site (west vs east)"
    assert table.loc["dose:sex[T.M]", "label"] == "dose x sex (M vs F)"
    assert table.loc["site[T.west]", "inclusion"] == fit.inclusion["site"]
    whole = fit.coefficient_table(0.9, if_included=True, errors=True)
    expected = fit.coefficients(0.9)
    pd.testing.assert_frame_equal(whole[expected.columns], expected)


def test_labels_follow_the_coding():
    formula = "y ~ C(site, base='west') + sex:dose + C(site, contr.sum):loss"
    labels = list(pb.select(formula, study(), draws=200).coefficient_table()["label"])
    assert labels[1:3] == ["site (east vs west)", "site (north vs west)"]
    assert "sex (F) x dose" in labels


def test_an_odds_ratio_is_the_averaged_one_in_every_format():
    fit = fitted("binomial")
    table, ratios = fit.coefficient_table(), fit.ratios().loc["noise"]
    assert abs(np.log(ratios["ratio"])) < 0.7 * abs(np.log(ratios["ratio_given"]))
    for format, mark in (("csv", ","), ("tsv", "\t")):
        row = pd.read_csv(io.StringIO(format_table(table, format)), sep=mark, index_col=0).loc[
            "noise"
        ]
        found = row[["odds_ratio", "ratio_lower", "ratio_upper"]].tolist()
        assert found == pytest.approx(ratios[["ratio", "lower", "upper"]].tolist())
    header, _, *rows = format_table(table, "md").splitlines()
    assert header.count("|") == 6
    assert "Odds ratio (95% interval)" in header
    cell = next(row for row in rows if "noise" in row).split("|")[-2]
    assert float(cell.split()[0]) == pytest.approx(ratios["ratio"], rel=0.005)
    mean, lower, upper = fit.ratios().loc["loss", ["ratio", "lower", "upper"]]
    assert f"${mean:.3f}$ (${lower:.3f}$ to ${upper:.3f}$)" in format_table(table, "tex")


def test_a_logged_response_has_ratios_but_a_spline_has_none():
    data = study().assign(price=lambda d: np.exp(d.y))
    natural, decimal = (
        pb.select(f"{log}(price) ~ loss + bs(age, df=3)", data, draws=200).coefficient_table()
        for log in ("log", "log10")
    )
    assert list(natural["mean_ratio"].dropna().index) == ["loss"]
    assert natural.loc["loss", "mean_ratio"] == pytest.approx(np.exp(natural.loc["loss", "mean"]))
    assert decimal.loc["loss", "mean_ratio"] == pytest.approx(natural.loc["loss", "mean_ratio"])


def test_a_kept_factor_of_many_levels_is_one_printed_row():
    data = study().assign(clinic=[f"c{i % 40}" for i in range(240)])
    table = pb.select("y ~ clinic + age", data, keep="clinic", draws=200).coefficient_table()
    assert format_table(table, "csv").count("clinic[") == 39
    rows = format_table(table, "md").splitlines()[2:]
    assert [row.split("|")[1].strip() for row in rows] == [
        "Intercept",
        "age",
        "clinic (39 columns)",
    ]


def test_a_table_that_was_changed_loses_nothing():
    table = fitted().coefficient_table()
    assert "mine" in format_table(table.assign(mine=1), "md")
    assert len(format_table(table.iloc[1:3], "md").splitlines()) == 4


def test_names_stay_text():
    table = awkward()[0].coefficient_table()
    assert "<script>" not in format_table(table, "md")
    assert r"\$x\$" in format_table(table, "tex")
    assert "'=1+1,'=1+1," in format_table(table, "csv")
