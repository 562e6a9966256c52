"""Outlying and very skewed columns, against bisection and the sum over all imaginary data."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import expit, softmax

import pepbayes as pb
from pepbayes.errors import DataError
from pepbayes.likelihood.pep.sample import fit_response
from pepbayes.priors import CRPEP, DRPEP
from tests.likelihood import oracle
from tests.likelihood.problems import assert_within, by_bits, prepared, problem, select

FAMILIES = ["binomial", "poisson"]


def with_outlier(family, value, rows=1):
    """A slope of 1, and rows that agree with it where `a` is `value`, or minus that for counts."""
    random = np.random.default_rng(0)
    a = random.normal(size=500)
    y = random.poisson(np.exp(a)) if family == "poisson" else 1 * (random.random(500) < expit(a))
    a[np.flatnonzero(y == (family == "binomial"))[:rows]] = -value if family == "poisson" else value
    return pd.DataFrame({"a": a, "y": y})


def skewed(family):
    random = np.random.default_rng(0)
    a = np.exp(4 * random.normal(size=1000))
    y = random.poisson(np.exp(1 - a)) if family == "poisson" else random.random(1000) < expit(a - 1)
    return pd.DataFrame({"a": a, "y": 1 * y})


def by_bisection(family, table):
    """The slope's estimate, and its gain in log likelihood, from the two score equations."""
    a, y = table.a.to_numpy(), table.y.to_numpy()

    def residual(eta):
        return y - oracle.mean_and_variance(family, eta.clip(None, 300))[0]

    def eta(slope):
        wide = 50 + abs(slope) * np.abs(a).max()
        return slope * a + brentq(lambda c: residual(c + slope * a).sum(), -wide, wide, maxiter=999)

    slope = brentq(lambda s: residual(eta(s)) @ (a - np.median(a)), -5, 5, xtol=1e-20, maxiter=999)
    fitted, null = ((y * e - oracle.cumulant(family, e)).sum() for e in (eta(slope), eta(0)))
    return slope, fitted - null


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("value", [999, 99_999, 9_999_999, 999_999_999, -9_999_999, None])
def test_the_likelihood_is_maximised_and_no_separation_is_claimed(family, value):
    table = with_outlier(family, value) if value else skewed(family)
    slope, gain = by_bisection(family, table)
    fit = select("y ~ a", table, family, "bic")
    assert by_bits(fit)[0][1] == pytest.approx(gain - np.log(len(table)) / 2, abs=1e-4)
    assert not any("separation" in note for note in fit.notes)
    drawn = select("y ~ a", table, family, "bic", keep=["a"]).average()
    assert_within(drawn.mean[1], slope, drawn.mean_error[1])


@pytest.mark.parametrize("prior", ["g", "hyper-g-n", "robust", "dr-pep", "cr-pep-hyper-delta-n"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_perfectly_fitted_row_counts_the_same_however_far_out(family, prior):
    tables = [with_outlier(family, value) for value in (1e5, 1e9)]
    fits = [select("y ~ a", table, family, prior, precision=0.03) for table in tables]
    (first, first_error), (second, second_error) = map(by_bits, fits)
    assert_within(first, second, np.hypot(first_error, second_error), slack=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("value", "rows"), [(99_999, 1), (9_999_999, 1), (9_999_999, 10), (0, 0)])
def test_pep_coefficients_are_near_the_estimate(family, value, rows):
    table = with_outlier(family, value, rows) if rows else skewed(family)
    fit = select("y ~ a", table, family, "cr-pep", precision=0.03, draws=400)
    drawn = fit.average()
    assert fit.inclusion["a"] > 0.999
    assert abs(drawn.mean[1] - by_bisection(family, table)[0]) < drawn.sd[1] < 0.2


@pytest.mark.parametrize("value", [99_999, 9_999_999])
def test_the_default_treats_a_perfectly_fitted_outlier_as_if_absent(value):
    table = with_outlier("binomial", value)
    fits = [select("y ~ a", t, "binomial", precision=0.03) for t in (table, table[table.a < 9])]
    first, second = (fit.average() for fit in fits)
    assert_within(first.mean, second.mean, np.hypot(first.mean_error, second.mean_error))
    assert_within(first.sd, second.sd, np.hypot(first.sd_error, second.sd_error))
    assert not any("shrinks" in note for note in fits[0].notes)


def test_dr_shrinks_the_slope_of_a_very_skewed_column_and_says_so():
    """Under DR y* is close to a fair coin in each row, which can be summed out at large delta."""
    table, slopes = skewed("binomial"), np.linspace(0.2, 1.4, 61)
    eta = np.linspace(-1.6, 0, 41)[:, None, None] + np.outer(slopes, table.a)
    b = np.logaddexp(0, eta)
    log_density = (table.y.to_numpy() * eta - b + np.logaddexp(-b / 1000, (eta - b) / 1000)).sum(-1)
    expected = softmax(log_density).sum(axis=0) @ slopes
    fit = select("y ~ a", table, "binomial", precision=0.03)
    assert fit.average().mean[1] == pytest.approx(expected, abs=0.03)  # J is left out above
    assert "'dr-pep-hyper-delta'" in next(note for note in fit.notes if "shrinks" in note)
    drawn = select(
        "y ~ a", table, "binomial", "dr-pep-hyper-delta", precision=0.1, draws=320
    ).average()
    assert abs(drawn.mean[1] - by_bisection("binomial", table)[0]) < drawn.sd[1] / 2


@pytest.mark.parametrize("prior", [DRPEP(), CRPEP(), CRPEP("hyper-n")])
def test_pep_evidence_matches_the_sum_over_all_imaginary_data(prior):
    x = np.array([[-1, 1], [0, -1], [1, 0.5], [2, 0], [400, 1]])
    y, w = np.array([0.0, 1, 2, 2, 1]), np.array([2.0, 3, 3, 2, 1])
    if prior.random_power:
        x, y, w = x[1:], y[1:], w[1:]
    design = np.column_stack([np.ones(len(y)), x])
    exact = [
        oracle.log_evidence("binomial", design[:, columns], y, w, prior, steps=100)
        for columns in ([0], [0, 1], [0, 2], [0, 1, 2])
    ]
    log_bf, error = by_bits(select(*problem("binomial", x, y, w), prior))
    assert_within(log_bf, exact - exact[0], error, slack=1e-3)


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_a_search_finds_the_column_among_others(method):
    table = with_outlier("binomial", 9_999_999)
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(500, 4))).add_prefix("x")
    table = table.join(noise)
    pep, bic = (
        select("y ~ .", table, "binomial", prior, method=method, precision=0.01)
        for prior in ("dr-pep", "bic")
    )
    np.testing.assert_allclose(pep.inclusion, bic.inclusion, atol=0.04)


@pytest.mark.parametrize("prior", ["dr-pep", "staged-pep"])
def test_true_separation_is_still_found_beside_an_outlier(prior):
    table = with_outlier("binomial", 9_999_999)
    for separated in (table.assign(y=table.a > 0, b=0), table.assign(b=table.y * (table.a > 1))):
        formula = "y ~ a + b" if separated.b.any() else "y ~ a"
        fit = select(formula, separated, "binomial", prior, precision=0.05, draws=200)
        assert f"separation: {formula[-1]} predicts" in " ".join(fit.notes)
        assert 1 < fit.average().mean[-1] < 1e4


@pytest.mark.parametrize("outlier", [9_999, 9_999_999])
def test_separated_draws_do_not_start_far_out_in_the_tail(outlier):
    """Their mean is a few times one over the gap between the classes, whatever the seed."""
    table = with_outlier("binomial", outlier)
    table = table.assign(y=table.a > 0)
    fits = [select("y ~ a", table, "binomial", "staged-pep", draws=200, seed=s) for s in range(20)]
    gap = table.a[table.y].min() - table.a[~table.y].max()
    assert all(1 < fit.average().mean[-1] * gap < 20 for fit in fits)


def test_a_random_power_copes_with_imaginary_data_that_separate_among_crowded_values():
    table = skewed("poisson")
    fit = select("y ~ a", table, "poisson", "cr-pep-hyper-delta", precision=0.1, draws=160)
    assert fit.average().mean[1] == pytest.approx(by_bisection("poisson", table)[0], abs=0.03)


def test_a_rare_group_with_only_events_is_separation():
    data = prepared(*problem("binomial", [[0], [1]], [5, 3], [100_000, 3]))
    assert fit_response(data, np.arange(2), data.y).separated


def test_values_beyond_double_precision_are_refused_by_column_and_row():
    table = with_outlier("binomial", 1.0).assign(b=np.random.default_rng(1).normal(size=500))
    table.loc[17, "a"] = 1e15
    with pytest.raises(DataError, match=r"'a' is 1e\+15 in row 18"):
        select("y ~ a + b", table, "binomial")
    table.loc[17, ["a", "b"]] = 999_999_999
    with pytest.raises(DataError, match="is 999999999 in row 18"):
        select("y ~ a + b", table, "binomial")


def test_rounding_noise_in_an_indicator_is_not_taken_for_its_bulk():
    table = with_outlier("binomial", 1.0).assign(a=lambda t: 1.0 * (t.a > 0.5))
    noisy = table.assign(a=table.a + 1e-17 * np.arange(500))
    first, second = (by_bits(select("y ~ a", t, "binomial", "bic"))[0] for t in (table, noisy))
    np.testing.assert_allclose(first, second)


def test_a_fit_that_cannot_converge_gives_no_value():
    data = prepared(*problem("poisson", [[0], [1]], [5, 3], 1))
    with pytest.raises(DataError, match="did not converge"):
        fit_response(data, np.arange(2), np.array([np.nan, 1.0]))


def test_draws_reach_both_the_narrow_peak_and_the_broad_part_of_a_weak_slope():
    random = np.random.default_rng(2)
    a, y = random.standard_normal(300), 1.0 * (random.random(300) < 0.5)
    a[0], y[0] = 99999, 1
    fit = pb.select("y ~ a", {"a": a, "y": y}, "binomial", "cr-pep", keep="a")
    slope = fit.draws()["coefficients"]["a"]

    # Imaginary outcomes of ordinary rows hardly matter; that of the far row is 0 or 1.
    side = np.geomspace(1e-8, 1, 400)
    b1 = np.concatenate([-side[::-1], side])
    eta = np.linspace(-0.6, 0.6, 41)[:, None, None] + b1[:, None] * a
    v = expit(eta) * expit(-eta)
    jeffreys = np.sqrt(v.sum(axis=2) * (v @ a**2) - (v @ a) ** 2)
    mass = np.zeros(len(b1))
    for far in (0, 1):
        z = (300 * y + np.append(far, np.full(299, 0.5))) / 301
        log_likelihood = (eta @ z - np.logaddexp(0, eta).sum(axis=2)) * 301 / 300
        top = log_likelihood.max()
        density = (np.exp(log_likelihood - top) * jeffreys).sum(axis=0) * np.gradient(b1)
        mass += np.exp(top + 200) * density / density.sum()  # by the Laplace form of its evidence
    broad = mass[b1 > 0.01].sum() / mass.sum()
    assert 0.05 < broad < 0.5
    assert (slope > 0.01).mean() == pytest.approx(broad, abs=0.03)
