import pepbayes as pb
from pepbayes.report.findings import findings, headline
from tests.plot.fits import compared, fitted, study, wide


def by_lead(fit, comparison=None):
    return {found.lead: found for found in findings(fit, fit.coefficients(), comparison)}


def test_terms_are_graded_and_only_plain_ones_get_a_direction():
    found = by_lead(fitted())
    assert set(found["Very likely to matter"].terms) == {"dose", "sex", "dose:sex", "loss", "site"}
    assert 0.25 < fitted().inclusion["noise"] < 0.5
    assert found["Less likely than not, but uncertain"].terms == ["noise"]
    assert found["Kept in every model"].terms == ["age"]
    assert found["Positive association."].terms == ["age"]
    assert found["Negative association."].terms == ["loss"]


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
