import re

import numpy as np
import pytest

import pepbayes as pb
from pepbayes.report.findings import findings, headline
from pepbayes.report.variables import Variables
from tests.plot.fits import compared, fitted, study, wide


def by_lead(fit, comparison=None):
    variables = Variables(fit, fit.coefficient_table(if_included=True), None, None)
    found = [*variables.leads(), *findings(fit, variables.directions(), comparison)]
    return {each.lead: each for each in found}


def test_terms_are_graded_and_only_plain_ones_get_a_direction():
    found = by_lead(fitted())
    assert set(found["Very likely to matter"].terms) == {"dose", "sex", "dose:sex", "loss", "site"}
    assert 0.25 < fitted().inclusion["noise"] < 0.5
    assert found["Less likely than not, but uncertain"].terms == ["noise"]
    assert found["Kept in every model"].terms == ["age"]
    assert found["Negative association."].terms == ["loss"]
    assert (
        found["dose."].text
        == "Over all rows, the mean of y rises with dose. Its effect depends on sex."
    )
    assert found["site."].text.startswith(
        "Over all rows, the mean of y is highest for west and lowest for"
    )


def test_a_kept_variable_has_its_effect_for_a_round_step():
    fit = fitted("binomial")
    text, ratio = by_lead(fit)["age."].text, fit.ratios().loc["age", "ratio"] ** 10
    assert text.startswith(f"Adjusted odds ratio: {ratio:.2f} (")
    difference = fit.effects("age", step=10)["mean"].item()
    assert f"Difference in the chance of ill = yes: {difference:.3f} (" in text
    assert text.count("for a rise of 10.") == 2


@pytest.mark.parametrize(
    ("mean", "words"),
    [
        ("8 * x - x ** 2", "rises until x is about 4, then falls"),
        ("x ** 2 - 12 * x", "falls until x is about 6, then rises"),
        ("-(x ** 2)", "falls with x"),
    ],
)
def test_a_variable_is_described_through_all_its_terms(mean, words):
    data = study().assign(x=np.linspace(0, 10, 240)).eval(f"y = {mean} + noise")
    found = by_lead(pb.select("y ~ x + I(x^2)", data, draws=500))
    said = found["x."].text
    assert not {"Positive association.", "Negative association."} & set(found)
    if turn := re.search(r"about ([\d.]+)", said):
        assert float(turn[1]) == pytest.approx(round(float(turn[1])), abs=0.15)
        said = said.replace(turn[1], f"{float(turn[1]):.0f}")
    assert said == f"Over all rows, the mean of y {words}."


def test_a_kept_variable_in_an_interaction_or_covered_by_another():
    fit = fitted("binomial", keep="dose")
    text = by_lead(fit)["dose."].text
    assert text.startswith(
        f"Adjusted odds ratio, at the mean of sex: {fit.ratios().ratio['dose']:.2f}"
    )
    assert by_lead(fitted(keep="dose"))["dose."].text.endswith("Its effect depends on sex.")
    assert "lets its effect vary with sex" in by_lead(fitted(keep="dose:sex"))["dose."].text
    fit = pb.select("y ~ west + site", study().eval("west = site == 'west'"), keep="west")
    assert "not estimable for True vs False" in by_lead(fit)["west."].text


def test_headlines():
    assert headline(wide()) == "Of 500 candidate terms, 2 are very likely to help predict y."
    assert "the chance of ill = yes, beyond the kept terms" in headline(fitted("binomial"))
    assert "the rate of visits" in headline(fitted("poisson"))
    nothing = pb.select("y ~ noise", study())
    assert (
        headline(nothing) == "Of 1 candidate term, none is more likely than not to help predict y."
    )


def test_a_long_list_is_cut_and_counted():
    little = by_lead(wide())["Little support"]
    assert (len(little.named), little.unnamed) == (15, len(little.terms) - 15)


def test_support_that_the_prior_gave_is_not_credited_to_the_data():
    fit = pb.select("y ~ loss + noise", study(), model_prior="bernoulli(0.999)")
    assert by_lead(fit)["Some of the support is the prior's."].terms == ["noise"]


def test_doubt_that_the_prior_gave_is_not_blamed_on_the_data():
    fit = pb.select("y ~ loss", study(), model_prior="bernoulli(1e-30)")
    assert "against 0 of these 1" in by_lead(fit)["Little support"].text


def test_priors_agree_or_the_terms_are_named():
    assert "The priors agree." in by_lead(fitted(), compared().assign(verdict_changes=False))
    changed = compared().assign(verdict_changes=lambda table: table.index == "site")
    assert by_lead(fitted(), changed)["The choice of prior matters"].terms == ["site"]
