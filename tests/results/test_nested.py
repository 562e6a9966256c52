"""One-sample, paired and one-sided tests, against integrals over the coefficient itself."""

import json
import math
import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import pepbayes as pb
from pepbayes.errors import DataError, FormulaError, OptionError
from pepbayes.linear.nested import log_student_cdf

GAIN = "I(hyoscine - hyoscyamine)"


def one_sample(y, **options):
    return pb.bayes_factor("y ~ 1", "y ~ 0", {"y": y}, **options)


def sample(n, mean):
    z = np.random.default_rng(n).standard_normal(n)
    return (z - z.mean()) / z.std(ddof=1) + mean


def density_of_g(prior, n):
    pep = stats.betaprime((n - 1) / 2, (n - 1) / 2, loc=n, scale=n)
    heavy = stats.betaprime(1, 0.5, loc=2 * n, scale=2 * n)
    return {
        "pep": [(1, pep)],
        "staged-pep": [(0.9, pep), (0.1, heavy)],
        "hyper-g": [(1, stats.betaprime(1, 0.5))],
    }[prior]


def joint_density(y, prior, mu):
    """p(y, mu) / p(y | reduced), with sigma integrated out by hand and g by its quantiles."""
    n, (u, weights) = len(y), special.roots_legendre(400)
    angle = np.pi * (u + 1) / 4
    quantiles, weights = np.sin(angle) ** 2, weights * np.pi / 4 * np.sin(2 * angle)
    constant = math.exp(math.lgamma((n + 1) / 2) - math.lgamma(n / 2)) / math.sqrt(math.pi)
    total = 0
    for share, law in density_of_g(prior, n):
        g = law.ppf(quantiles)[:, None]
        squares = ((y[:, None] - mu) ** 2).sum(axis=0) + n * mu**2 / g
        total += share * weights @ (np.sqrt(n / g / squares) * (squares / (y @ y)) ** (-n / 2))
    return constant * total


@pytest.mark.parametrize("prior", ["staged-pep", "pep", "hyper-g"])
def test_one_sample_test_and_its_posterior(prior):
    y = sample(12, 0.6)
    mu = np.sinh(np.linspace(-1.5, 1.5, 3001) ** 3)
    density = joint_density(y, prior, mu)
    cdf = integrate.cumulative_simpson(density, x=mu, initial=0)
    below = cdf[1500]
    test = one_sample(y, prior=prior)
    assert (test.full_columns, test.reduced_columns, test.added) == (1, 0, ["Intercept"])
    assert test.bf == pytest.approx(cdf[-1], rel=1e-5)
    assert one_sample(y, prior=prior, alternative="less").bf == pytest.approx(2 * below, rel=1e-4)
    greater = one_sample(y, prior=prior, alternative="greater")
    assert greater.bf == pytest.approx(2 * (cdf[-1] - below), rel=1e-5)
    assert greater.two_sided_log_bf == test.log_bf
    mean, square = (integrate.simpson(density * mu**k, x=mu) / cdf[-1] for k in (1, 2))
    ends = np.interp([0.05, 0.95], cdf / cdf[-1], mu)
    expected = [mean, math.sqrt(square - mean**2), *ends, 1 - below / cdf[-1]]
    np.testing.assert_allclose(test.estimates(0.9).loc["Intercept"], expected, atol=2e-5)


def test_paired_test_equals_the_r_package_under_its_prior():
    # BayesFactor 0.9.12: ttestBF(x, y, paired = TRUE, rscale = 1, nullInterval = c(0, Inf))
    expected = {"two-sided": 18.41520976, "greater": 36.7578606, "less": 0.072558972}
    for alternative, bf in expected.items():
        test = pb.bayes_factor(
            f"{GAIN} ~ 1",
            f"{GAIN} ~ 0",
            pb.datasets.sleep(),
            prior="zellner-siow",
            alternative=alternative,
        )
        assert test.bf == pytest.approx(bf, rel=1e-6)


def test_flat_limit_is_students_interval():
    sleep = pb.datasets.sleep()
    test = pb.bayes_factor(
        "hyoscine ~ offset(hyoscyamine)", "hyoscine ~ offset(hyoscyamine) - 1", sleep, prior="bic"
    )
    student = stats.ttest_rel(sleep["hyoscine"], sleep["hyoscyamine"])
    row = test.estimates().loc["Intercept"]
    np.testing.assert_allclose(row[["lower", "upper"]], student.confidence_interval())
    assert row["prob_positive"] == pytest.approx(1 - student.pvalue / 2)
    assert test.partial_r2 == pytest.approx(1 / (1 + 9 / student.statistic**2))


@pytest.mark.parametrize("prior", sorted(set(pb.priors.NAMED) - {"ep"}))
def test_every_prior_has_two_sides_that_average_to_the_whole(prior):
    y = sample(15, 0.4)
    greater, less = (one_sample(y, prior=prior, alternative=side) for side in ("greater", "less"))
    assert greater.bf > less.bf
    assert (greater.bf + less.bf) / 2 == pytest.approx(math.exp(less.two_sided_log_bf))
    assert one_sample(-y, prior=prior, alternative="less").bf == pytest.approx(greater.bf)


@pytest.mark.parametrize(("n", "mean"), [(30, 3), (30, 1e7), (20_000, 1)])
def test_overwhelming_data_count_against_the_wrong_side(n, mean):
    y = sample(n, mean)
    test = one_sample(y, prior="g", alternative="less")

    def integrand(mu):
        squares = y @ y - 2 * mu * y.sum() + n * mu**2 * (1 + 1 / n)
        return (squares / (y @ y)) ** (-(n + 1) / 2)

    half = integrate.quad(integrand, -200 * (y @ y) / y.sum() / n, 0)[0] / math.sqrt(np.pi * y @ y)
    expected = math.log(2 * half) + math.lgamma((n + 1) / 2) - math.lgamma(n / 2)
    assert test.log_bf == pytest.approx(expected, abs=1e-6)
    assert -12 < one_sample(y, alternative="less").log_bf < -3


@pytest.mark.parametrize(("df", "t"), [(3, -1e120), (500, -300.0), (1e4, -36.0), (20, -3.0)])
def test_far_tail_of_students_distribution(df, t):
    with mpmath.workdps(40):
        tail = mpmath.betainc(df / 2, 0.5, 0, df / (df + mpmath.mpf(t) ** 2), regularized=True)
        expected = float(mpmath.log(tail / 2))
    assert log_student_cdf(df, np.array([t]))[0] == pytest.approx(expected, rel=1e-12)


def test_a_column_of_ones_written_out_changes_nothing(frame):
    data = frame.assign(u=(frame["h"] == "u") * 1.0, v=(frame["h"] == "v") * 1.0)
    for added, prior in (("a", "staged-pep"), ("a + k", "staged-pep"), ("a + k", "pep-jeffreys")):
        usual = pb.bayes_factor(f"y ~ h + {added}", "y ~ h", data, prior=prior, weights="b")
        bare = pb.bayes_factor(
            f"y ~ 0 + u + v + {added}", "y ~ -1 + u + v", data, prior=prior, weights="b"
        )
        assert bare.log_bf == pytest.approx(usual.log_bf, abs=1e-9)
        pd.testing.assert_frame_equal(bare.estimates(), usual.estimates())


@pytest.mark.parametrize("prior", ["staged-pep", "hyper-g"])
def test_estimates_are_those_of_the_same_model_in_a_selection(frame, prior):
    test = pb.bayes_factor("y ~ b + a", "y ~ b", frame, prior=prior)
    drawn = pb.select("y ~ b + a", frame, prior=prior, keep="b").coefficients(model=["a"]).loc["a"]
    exact = test.estimates().loc["a"]
    np.testing.assert_allclose(exact[["mean", "sd"]], drawn[["mean", "sd"]], rtol=1e-6)
    ends = ["lower", "upper"]
    np.testing.assert_allclose(exact[ends], drawn[ends], atol=4 * drawn["interval_error"])


@pytest.mark.parametrize("events", [(20, 27), (10, 45)])
def test_one_sided_logistic_test_against_a_grid(events):
    n, (low, high) = 60, events
    data = {"x": [0, 1], "s": [low, high], "f": [n - low, n - high]}
    models = "cbind(s, f) ~ x", "cbind(s, f) ~ 1"
    greater, less = (
        pb.bayes_factor(*models, data, "binomial", dispersion=0, alternative=side)
        for side in ("greater", "less")
    )
    one, other = stats.beta(low + 0.5, n - low + 0.5), stats.beta(high + 0.5, n - high + 0.5)
    p = np.linspace(0, 1, 4001)
    negative = integrate.simpson(one.pdf(p) * other.cdf(p), x=p)
    expected = less.two_sided_log_bf + math.log(2 * negative)
    # Tempering by N / (N + 1) moves the far tail a little.
    assert less.log_bf == pytest.approx(expected, abs=4 * less.log_bf_error or 0.4)
    assert (greater.bf + less.bf) / 2 == pytest.approx(math.exp(less.two_sided_log_bf))
    assert "Odds ratio" in greater.summary()


def test_summary_and_json():
    test = pb.bayes_factor(f"{GAIN} ~ 1", f"{GAIN} ~ 0", pb.datasets.sleep(), alternative="greater")
    text = " ".join(test.summary(0.9).split())
    assert "with Intercept > 0" in text
    assert "90% interval" in text
    assert "The sample's partial R^2 is 0.647." in text
    assert "eps" not in text
    plain = json.loads(json.dumps(pickle.loads(pickle.dumps(test)).to_dict()))
    assert plain["estimates"]["Intercept"] == test.estimates().iloc[0].to_dict()
    assert plain["alternative"] == "greater"


def test_detectable_partial_r2_has_its_power_in_simulation():
    n, runs = 20, 4000
    r2 = one_sample(sample(n, 0)).detectable_partial_r2
    y = np.random.default_rng(1).normal(math.sqrt(r2 / (1 - r2)), 1, (runs, n))
    log_bf = pb.log_bayes_factor(n, 1, 0, y.var(axis=1) / (y**2).mean(axis=1), "staged-pep")
    assert (log_bf > math.log(10)).mean() == pytest.approx(0.8, abs=4 * math.sqrt(0.16 / runs))


@pytest.mark.parametrize(
    ("full", "reduced", "options", "error", "words"),
    [
        ("y ~ g", "y ~ 1", {"alternative": "less"}, OptionError, "single column.*adds 2"),
        ("y ~ a", "y ~ 1", {"alternative": "larger"}, OptionError, "Unknown alternative"),
        ("k ~ 1", "k ~ 0", {"family": "poisson"}, FormulaError, "needs its intercept"),
        ("y ~ 1", "y ~ 0", {"prior": "ep"}, OptionError, "needs an intercept"),
        ("y ~ 1", "y ~ 0", {"dispersion": 1}, OptionError, "dispersion does not apply"),
        ("y ~ 0", "y ~ 1", {}, FormulaError, "swapped"),
        ("y ~ 0", "y ~ -1", {}, FormulaError, "same model"),
        ("y ~ 0 + a + b", "y ~ 1", {}, FormulaError, "not nested"),
        ("y ~ 0 + g", "y ~ 0", {}, FormulaError, "only numbers"),
        ("y ~ 1 + a - 1", "y ~ 0", {}, FormulaError, "both has an intercept and removes it"),
        ("y ~ a:(0 + b)", "y ~ 0", {}, FormulaError, "outside any brackets"),
        ("y ~ 1", "y ~ 0 + offset(a)", {}, FormulaError, "different offsets"),
        ("twice ~ 0 + a", "twice ~ 0", {}, DataError, "perfect fit"),
    ],
)
def test_refusals(frame, full, reduced, options, error, words):
    with pytest.raises(error, match=words):
        pb.bayes_factor(full, reduced, frame.assign(twice=2 * frame["a"]), **options)
