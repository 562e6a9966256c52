import numpy as np
import pytest
from scipy import stats

import pepbayes as pb
from tests.linear import plain


def by_grid(data, kept, tested, g, density, extra_rows=0):
    """Mean and covariance of (intercept, kept, tested) from the joint normal law at each g."""
    n, y = len(data), data["y"].to_numpy()
    x0, x = np.column_stack([np.ones(n), data[kept]]), data[tested].to_numpy()
    residual = x - x0 @ np.linalg.lstsq(x0, x)[0]
    both, k0 = np.column_stack([x0, x]), x0.shape[1]
    precision = np.tile(both.T @ both, (len(g), 1, 1))
    precision[:, k0:, k0:] += residual.T @ residual / g[:, None, None]
    mean = np.linalg.solve(precision, both.T @ y)
    squares, df = y @ y - mean @ both.T @ y, n + extra_rows - k0
    log_weight = -np.linalg.slogdet(precision)[1] - len(tested) * np.log(g) - df * np.log(squares)
    weight = density * np.exp((log_weight - log_weight.max()) / 2)
    weight /= weight.sum()
    within = np.diagonal(np.linalg.inv(precision), 0, 1, 2) * (squares / (df - 2))[:, None]
    return weight @ mean, np.sqrt(weight @ (within + (mean - weight @ mean) ** 2))


T = (np.arange(4000) + 0.5) / 4000
LAWS = {
    "pep": (20 / T, stats.beta.pdf(T, 8, 8), 0),
    "pep-jeffreys": (20 / T, stats.beta.pdf(T, 9, 9), 2),
    "hyper-g": (1 / T**2 - 1, np.ones(4000), 0),
    "cr-pep": (np.array([21.0]), np.ones(1), 0),
}


@pytest.mark.parametrize("prior", LAWS)
def test_one_model_with_a_kept_term(prior):
    data = plain.simulated(20, 3) + 2
    fit = pb.select("y ~ .", data, keep="x0", prior=prior, draws=40_000)
    mean, sd = by_grid(data, ["x0"], ["x1", "x2"], *LAWS[prior])
    table = fit.coefficients(model=["x1", "x2"])
    assert table["mean"].to_numpy() == pytest.approx(mean, rel=1e-6)
    assert table["sd"].to_numpy() == pytest.approx(sd, rel=1e-6)
    draws = fit.draws(model=["x1", "x2"])["coefficients"]
    assert (abs(draws.mean() - mean) < 4 * sd / 200).all()
    assert draws.std().to_numpy() == pytest.approx(sd, rel=0.02)


def test_intervals_under_bic_are_the_classical_ones():
    data = plain.simulated(15, 3)
    table = pb.select("y ~ .", data, prior="bic").coefficients(model=["x0"])
    line = stats.linregress(data["x0"], data["y"])
    ends = stats.t.interval(0.95, 13, line.slope, line.stderr)
    row = table.loc["x0"]
    assert [row["lower"], row["upper"]] == pytest.approx(ends, abs=4 * row["interval_error"])
    assert 0.005 < row["interval_error"] / line.stderr < 0.08


def test_given_inclusion_is_the_mixture_of_the_models_with_the_term():
    fit = pb.select("y ~ .", plain.simulated(30, 3))
    models = fit.models(None)
    models = models[["x2" in terms for terms in models["terms"]]]
    rows = [fit.coefficients(model=terms).loc["x2"] for terms in models["terms"]]
    share = (models["prob"] / models["prob"].sum()).to_numpy()
    mean, sd = (np.array([row[name] for row in rows]) for name in ("mean", "sd"))
    given = fit.coefficients().loc["x2"]
    assert given["inclusion"] == pytest.approx(fit.inclusion["x2"])
    assert given["mean_given"] == pytest.approx(share @ mean)
    assert given["sd_given"] ** 2 == pytest.approx(share @ (sd**2 + mean**2) - (share @ mean) ** 2)


def test_an_infinite_variance_is_not_reported_as_a_number():
    table = pb.select("y ~ x0", plain.simulated(3, 3)).coefficients()
    assert np.isinf(table["sd"]).all()
    assert np.isfinite(table[["mean", "lower", "upper"]]).all(axis=None)
