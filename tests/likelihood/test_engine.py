"""What users meet: known cases, invariances, notes and refusals."""

import re

import numpy as np
import pandas as pd
import pytest

from pepbayes.errors import DataError, OptionError, PepBayesError
from tests.likelihood.problems import by_bits, problem, select, simulated
from tests.support import case, public

THREE = "y ~ x1 + x2 + x3"
EXPOSED = f"{THREE} + offset(log(exposure))"


def note(fit, word):
    return next((text for text in fit.notes if word in text), None)


@pytest.mark.parametrize("model", ["average", "best", "median"])
def test_intervals_for_a_probability(model):
    table = case("logistic_intervals")
    fit = select(THREE, table, "binomial")
    fitted = fit.predict(model=model)
    mean, lower, upper = (fitted[name] for name in ("mean", "lower", "upper"))
    assert ((lower >= 0) & (lower < mean) & (mean < upper) & (upper <= 1)).all()
    assert upper.iloc[0] - lower.iloc[0] > 0.04
    pd.testing.assert_frame_equal(fit.predict(table, model=model), fitted)
    pd.testing.assert_frame_equal(fit.predict(table.iloc[:1], model=model), fitted.iloc[:1])


@pytest.mark.parametrize("prior", ["dr-pep", "cr-pep", "dr-pep-hyper-delta-n"])
def test_separation_is_named_and_the_fit_is_finite(prior):
    fit = select(THREE, case("separation"), "binomial", prior)
    assert "separation: x1 predicts" in note(fit, "separation")
    assert np.isfinite(fit.models()["log_bf"]).all()
    slope = fit.coefficients().loc["x1"]
    assert 0 < slope["lower"] < slope["mean"] < slope["upper"] < 100


def test_separation_by_a_combination_or_by_zero_counts_names_just_its_terms():
    table = case("logistic_intervals").assign(y=lambda t: t.x1 + t.x3 > 0)
    assert "x1 and x3 together predict" in note(select(THREE, table, "binomial"), "separation")
    table = case("exposure").assign(site=list("abc") * 20)
    table.loc[table.site == "a", "y"] = 0
    fit = select(f"{EXPOSED} + site", table, "poisson")
    assert "separation: site predicts some zero counts" in note(fit, "separation")
    assert note(select(THREE, case("logistic_intervals"), "binomial"), "separation") is None


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
@pytest.mark.parametrize("prior", ["g", "hyper-g", "hyper-g-n", "robust"])
def test_priors_that_need_an_estimate_refuse_separation(prior, method):
    with pytest.raises(DataError, match="separation: x1 .* Use 'dr-pep'"):
        select(THREE, case("separation"), "binomial", prior, method=method)
    with pytest.raises(DataError, match="separation"):
        select(*simulated("binomial", 10, 9), prior, method=method)


def test_criteria_rank_separated_models_but_give_no_coefficients():
    fit = select(THREE, case("separation"), "binomial", "bic")
    events = case("separation").y.mean()
    entropy = -(events * np.log(events) + (1 - events) * np.log(1 - events))
    assert fit.models()["log_bf"].iloc[0] == pytest.approx(40 * entropy - np.log(40) / 2, abs=1e-6)
    with pytest.raises(DataError, match="gives no coefficients"):
        fit.coefficients()


@pytest.mark.parametrize("prior", ["dr-pep", "cr-pep(delta=1)", "dr-pep-hyper-delta", "g", "bic"])
def test_grouped_rows_equal_their_expansion(prior):
    table = case("grouped_binomial")
    rows = table.loc[table.index.repeat(table.trials)]
    rows = rows.assign(y=rows.groupby(level=0).cumcount() < rows.successes)
    assert len(rows) == 247
    options = {"family": "binomial", "prior": prior, "precision": 0.02, "draws": 200}
    grouped = select("cbind(successes, trials - successes) ~ x1 + x2 + x3", table, **options)
    expanded = select(THREE, rows, **options)
    pd.testing.assert_series_equal(grouped.inclusion, expanded.inclusion, check_exact=True)
    pd.testing.assert_frame_equal(grouped.coefficients(), expanded.coefficients())


def test_exposure_carries_into_predictions():
    table = case("exposure")
    fit = select(EXPOSED, table, "poisson")
    counts = fit.predict(table)["mean"]
    assert counts.sum() == pytest.approx(1328, rel=0.02)
    tenfold = fit.predict(table.assign(exposure=10 * table.exposure))["mean"]
    np.testing.assert_allclose(tenfold, 10 * counts)
    with pytest.raises(PepBayesError, match="exposure"):
        fit.predict(table.drop(columns="exposure"))
    assert note(fit, "overdispersion") is None


@pytest.mark.parametrize("prior", ["cr-pep", "dr-pep", "cr-pep-hyper-delta", "robust"])
def test_units_of_exposure_and_of_predictors_change_nothing(prior):
    table = case("exposure")
    changed = table.assign(exposure=table.exposure / 1000, x1=table.x1 + 1e6, x2=-1e-9 * table.x2)
    first, second = (select(EXPOSED, t, "poisson", prior, precision=0.02) for t in (table, changed))
    np.testing.assert_allclose(first.inclusion, second.inclusion, atol=1e-6)


def test_the_baseline_of_a_factor_changes_nothing():
    table = case("factor_baseline").assign(y=lambda t: t.y > t.y.median())
    levels = sorted(set(table.group))
    renamed = table.assign(group=table.group.map(dict(zip(levels, levels[::-1], strict=True))))
    first, second = (select("y ~ group + x1 + x2", t, "binomial") for t in (table, renamed))
    np.testing.assert_allclose(first.inclusion, second.inclusion, atol=1e-6)


def test_overdispersion_is_named_with_its_size():
    fit = select("y ~ .", case("overdispersed"), "poisson", dispersion=None)
    assert "dispersion 1.08" in note(fit, "overdispersion")
    random = np.random.default_rng(0)
    y = random.binomial(50, random.beta(2, 2, 40))
    fit = select(*problem("binomial", random.standard_normal((40, 1)), y, 50), dispersion=None)
    assert fit.dispersion == pytest.approx(1 / (2 + 2 + 1), abs=0.07)
    assert note(fit, "'dr-pep' was given the large-sample form")


def test_poisson_dr_says_that_it_is_biased():
    assert "'cr-pep'" in note(select(EXPOSED, case("exposure"), "poisson", "dr-pep"), "biased")


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
@pytest.mark.parametrize("prior", ["dr-pep", "g"])
def test_dependent_columns_are_named_and_never_held_together(prior, method):
    table = case("collinear").assign(y=lambda t: t.y > t.y.median())
    fit = select("y ~ .", table, "binomial", prior, method=method)
    assert "dependent: x1, x2 and total." in note(fit, "dependent")
    assert not any({"x1", "x2", "total"} <= set(terms) for terms in fit.models(20)["terms"])
    with pytest.raises(PepBayesError, match="adds nothing"):
        fit.coefficients(model=["x1", "x2", "total"])
    kept = select("y ~ .", table, "binomial", prior, keep=["x1", "x2", "total"])
    assert note(kept, "total is not estimable")


@pytest.mark.parametrize(
    ("family", "prior", "message"),
    [
        ("binomial", "pep", "nearest is 'dr-pep'"),
        ("poisson", "pep-jeffreys", "nearest is 'cr-pep'"),
        ("poisson", "pcep", "nearest is 'cr-pep'"),
        ("binomial", "intrinsic", r"'dr-pep\(delta=1\)'"),
        ("poisson", "ep", r"'cr-pep\(delta=1\)'"),
        ("binomial", "zellner-siow", "'hyper-g-n'"),
        ("binomial", "eb-local", "'hyper-g'"),
        ("binomial", "benchmark", "'g'"),
        ("binomial", "dr-pep(g0=100)", "linear models only"),
        ("poisson", "cr-pep(delta0=2)", "linear models only"),
        ("poisson", "dr-pep-hyper-delta", "improper. The nearest is 'cr-pep-hyper-delta'"),
        ("poisson", "dr-pep-hyper-delta-n", "improper. The nearest is 'cr-pep-hyper-delta-n'"),
    ],
)
def test_a_prior_that_the_family_lacks_is_refused_with_the_nearest(family, prior, message):
    with pytest.raises(OptionError, match=message):
        select(*simulated(family, 20, 2), prior)


def test_dr_pep_is_close_to_bic():
    default, bic = (select("type ~ .", public("pima"), "binomial", p) for p in ("dr-pep", "bic"))
    np.testing.assert_allclose(default.inclusion, bic.inclusion, atol=0.002)
    assert default.details["algorithm"] == "deterministic"


RATES = problem("poisson", [[0], [1]], [3000, 9000], 1e5)


@pytest.mark.parametrize(("prior", "share"), [("cr-pep", 25), ("g", 33)])
def test_strong_shrinkage_is_named_with_its_size_and_remedies_that_work(prior, share):
    fit = select(*RATES, prior)
    text = note(fit, "shrinks")
    assert f"about {share}%" in text
    assert 1 - fit.average().mean[1] / np.log(3) == pytest.approx(share / 100, abs=0.02)
    remedies = re.findall("'([^' ]+)'", text)
    assert len(remedies) == 2
    for remedy in remedies:
        fit = select(*RATES, remedy)
        assert note(fit, "shrinks") is None
        assert fit.average().mean[1] == pytest.approx(np.log(3), abs=0.005)


def test_ordinary_data_get_no_note_on_shrinkage():
    assert note(select(*simulated("poisson", 100, 3)), "shrinks") is None


@pytest.mark.parametrize("prior", ["bic", "aic", "g", "hyper-g", "hyper-g-n", "robust"])
def test_a_saturated_model_of_counts_is_allowed(prior):
    y = np.array([30, 90])
    gain, Q = y @ np.log(y / 60), np.log(3) ** 2 / (1 / y).sum()
    known = {"bic": gain - np.log(2) / 2, "aic": gain - 1, "g": gain - np.log(3) / 2 - Q / 6}
    log_bf = by_bits(select(*problem("poisson", [[0], [1]], y, 10.0), prior))[0][1]
    assert gain - 5 < log_bf < gain or prior == "g"
    if prior in known:
        assert log_bf == pytest.approx(known[prior], abs=1e-6)
