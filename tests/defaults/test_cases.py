"""Ordinary data on which a plausible default goes confidently wrong."""

import numpy as np
import pandas as pd
import pytest

import pepbayes as pb
from tests.support import case, public


def test_a_real_factor_of_many_levels_is_found_and_the_published_prior_is_shown():
    test = pb.bayes_factor(
        "log(Price) ~ Manufacturer + Weight", "log(Price) ~ Weight", public("cars93")
    )
    assert test.log_bf > np.log(10)
    assert test.published_log_bf == pytest.approx(-37.7, abs=0.05)
    assert "-37.7" in str(test)
    assert "'pep'" in str(test)


def test_schools():
    random = np.random.default_rng(0)
    school = np.repeat(np.arange(160), 45)
    y = 0.4 * random.normal(size=160)[school] + random.normal(size=len(school))
    data = {"y": y, "school": school}
    assert pb.bayes_factor("y ~ C(school)", "y ~ 1", data).log_bf > 100


def test_a_clear_term_is_found_beside_one_that_explains_nearly_everything():
    random = np.random.default_rng(1)
    data = pd.DataFrame(random.normal(size=(50, 10))).add_prefix("x")
    data["y"] = 100 * data.x0 + data.x1 + random.normal(size=50)
    fit = pb.select("y ~ .", data)
    assert fit.median_model == ["x0", "x1"]
    assert pb.select("y ~ .", data, prior="pep").median_model == ["x0"]


def test_two_factors_that_share_a_level():
    data = case("shared_level")
    fit = pb.select("y ~ arm + dose + age", data, prior="pep")
    assert (fit.inclusion.dose, fit.inclusion.age) == pytest.approx((1, 0.148), abs=5e-4)
    test = pb.bayes_factor("y ~ arm + dose", "y ~ arm", data)
    assert test.log_bf > 20
    assert test.published_log_bf == pytest.approx(25.15, abs=5e-3)


def test_sites_within_kept_regions():
    fit = pb.select("y ~ region + site + x", case("nested_kept"), prior="pep", keep="region")
    assert (fit.inclusion.site, fit.inclusion.x) == pytest.approx((1, 0.169), abs=5e-4)
    assert fit.models().set_index("terms").log_bf[[("region", "site")]].item() == pytest.approx(
        60.23, abs=5e-3
    )
    assert any("site covers region" in note for note in fit.notes)


@pytest.mark.parametrize("step", [1, -1])
def test_a_slope_that_one_level_lacks_whatever_the_baseline(step):
    data = case("flat_in_level")
    data["group"] = pd.Categorical(data.group, sorted(set(data.group))[::step])
    best = pb.select("y ~ group * minutes", data, prior="pep").models().iloc[0]
    assert len(best.terms) == 3
    assert best.prob == pytest.approx(1, abs=5e-4)
    assert best.log_bf == pytest.approx(58.47, abs=5e-3)


def test_diet_by_time_with_each_chick_kept():
    data = public("chickweight")
    fit = pb.select("weight ~ C(Diet) * Time + C(Chick)", data, keep="C(Chick)")
    assert fit.inclusion["C(Diet):Time"] == pytest.approx(1, abs=5e-4)
    assert fit.not_estimable == ["C(Diet)"]
    assert np.isnan(fit.inclusion["C(Diet)"])
    assert "not estimable" in next(
        line for line in str(fit).splitlines() if line.startswith("C(Diet) ")
    )
    other_diet = data.head(2).assign(Diet=[1, 2])
    assert fit.predict(other_diet)["mean"].isna().tolist() == [False, True]


def test_a_main_effect_is_the_effect_at_the_mean_of_the_other_part():
    random = np.random.default_rng(2)
    a, year = random.normal(size=300), random.integers(2000, 2021, 300)
    data = pd.DataFrame({"a": a, "year": year, "y": 0.1 * year + random.normal(size=300)})
    data["y"] += a * (0.3 + 0.035 * (year - 2010))
    fit = pb.select("y ~ a * year", data)
    assert 0.05 < fit.inclusion["a:year"] < 0.95
    assert fit.coefficients().loc["a", "mean"] == pytest.approx(0.3, abs=0.12)

    whole = pb.select("y ~ a * year", data, prior="bic")
    x = np.column_stack([np.ones(300), a, year, a * year])
    raw = whole.coefficients(model=["a:year"], center=False)["mean"]
    np.testing.assert_allclose(raw, np.linalg.lstsq(x, data.y)[0], rtol=1e-6)


def test_a_table_of_counts():
    fit = pb.select("y ~ x + offset(log(years))", case("count_table"), "poisson")
    assert fit.sample_size == case("count_table").y.sum()
    assert fit.ratios().loc["x", ["ratio", "lower", "upper"]].tolist() == pytest.approx(
        [3.00, 2.88, 3.12], abs=0.01
    )


def test_noise_stays_out_of_overdispersed_counts():
    data = case("overdispersed")
    fit = pb.select("y ~ x1 + x2 + x3 + x4", data, "poisson")
    assert fit.inclusion.x1 > 0.99
    assert fit.inclusion.drop("x1").max() < 0.1
    assert f"{fit.dispersion:.3g}" in str(fit)
    bounds = fit.predict(level=0.9, interval="observation")
    assert data.y.between(bounds.lower, bounds.upper).mean() > 0.88
    plain = pb.select("y ~ x1 + x2 + x3 + offset(log(exposure))", case("exposure"), "poisson")
    assert plain.dispersion == 0


def test_is_the_slope_one():
    test = pb.bayes_factor("device ~ lab", "device ~ offset(lab)", case("slope_one"), prior="pep")
    assert test.log_bf == pytest.approx(0.7501, abs=5e-5)


def test_zero_weights_drop_their_rows():
    fit = pb.select("y ~ a + b", case("zero_weights"), prior="pep", weights="w")
    assert fit.n == 57
    assert any("weight" in note for note in fit.notes)
    assert list(fit.inclusion) == pytest.approx([0.450, 0.116], abs=5e-4)


def test_a_linear_fit_names_the_family_that_was_probably_meant():
    counts = pb.select("y ~ x1 + offset(log(exposure))", case("exposure"))
    binary = pb.select("y ~ x1", case("exposure").assign(y=lambda d: (d.y > 3) * 1))
    assert any("poisson" in note for note in counts.notes)
    assert any("binomial" in note for note in binary.notes)
    assert not pb.select("y ~ x1", case("exposure")).notes


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_frequencies_equal_the_expanded_table(family):
    random = np.random.default_rng(3)
    data = pd.DataFrame({"x": random.normal(size=40), "g": random.choice(list("abc"), 40)})
    data["y"] = random.binomial(1, 0.4, 40) if family == "binomial" else random.poisson(3, 40)
    data["count"] = random.integers(0, 5, 40)
    fit = pb.select("y ~ x * g", data, family, frequencies="count")
    expanded = pb.select("y ~ x * g", data.loc[data.index.repeat(data["count"])], family)
    assert fit.n == expanded.n == data["count"].sum()
    pd.testing.assert_series_equal(fit.inclusion, expanded.inclusion)
    pd.testing.assert_frame_equal(fit.coefficients(), expanded.coefficients())
