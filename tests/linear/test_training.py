import numpy as np
import pytest
from scipy import integrate, stats

import pepbayes as pb
from pepbayes.errors import DataError, OptionError
from pepbayes.priors import EP, PEP
from tests.linear import plain

DATA = plain.simulated(25, 3)


@pytest.mark.parametrize("options", [{}, {"baseline": "jeffreys"}, {"delta": 1}])
@pytest.mark.parametrize("n", [25, 3000])
def test_all_the_rows_give_pep(options, n):
    data = plain.simulated(n, 4).assign(w=np.linspace(1, 2, n))
    ours, theirs = (
        pb.select("y ~ .", data, prior=PEP(subsets=subsets, **options), keep="x3", weights="w")
        for subsets in ([range(n)], None)
    )
    assert np.abs(ours.models(8)["log_bf"] - theirs.models(8)["log_bf"]).max() < 1e-7
    assert (ours.inclusion_error == 0).all()
    for column in ("mean", "sd"):
        expected = theirs.coefficients()[column].to_numpy()
        assert ours.coefficients()[column].to_numpy() == pytest.approx(expected, rel=1e-6)


def direct_bayes_factor(rows, columns):
    """From the n-by-n covariance of the centred response."""
    x, y = (
        (DATA[columns] - DATA[columns].mean()).to_numpy(),
        (DATA["y"] - DATA["y"].mean()).to_numpy(),
    )
    v = np.linalg.inv(np.cov(x[rows].T).reshape(len(columns), -1) * (len(rows) - 1))
    a = (len(rows) - len(columns) - 1) / 2

    def given(t):
        covariance = np.eye(25) + x @ v @ x.T / t
        ratio = y @ np.linalg.solve(covariance, y) / (y @ y)
        return np.linalg.det(covariance) ** -0.5 * ratio**-12 * stats.beta.pdf(t, a, a)

    return integrate.quad(given, 0, 1, epsrel=1e-10)[0]


def test_given_subsets_against_direct_integration():
    subsets = [[0, 3, 7, 9, 20], [1, 2, 4, 11, 24]]
    fit = pb.select("y ~ .", DATA, prior=EP(subsets=subsets))
    for terms, log_bf in fit.models(None)[["terms", "log_bf"]].to_numpy():
        truth = (
            np.mean([direct_bayes_factor(rows, list(terms)) for rows in subsets]) if terms else 1
        )
        assert log_bf == pytest.approx(np.log(truth), abs=1e-7)
    table, draws = fit.coefficients(), fit.draws()["coefficients"]
    assert (abs(draws.mean() - table["mean"]) < 4 * table["sd"] / 100).all()
    assert draws.std().to_numpy() == pytest.approx(table["sd"].to_numpy(), rel=0.04)


def test_random_subsets_are_seeded_and_state_their_error():
    fits = [pb.select("y ~ .", DATA, prior=EP(subsets=64), seed=seed) for seed in range(20)]
    assert fits[0].inclusion.equals(pb.select("y ~ .", DATA, prior=EP(subsets=64)).inclusion)
    spread = np.std([fit.inclusion["x2"] for fit in fits], ddof=1)
    assert 0.5 < np.mean([fit.inclusion_error["x2"] for fit in fits]) / spread < 2
    assert (fits[0].coefficients()["mean_error"] > 0).all()


def test_sampling():
    exact = pb.select("y ~ .", DATA, prior="ep")
    fit = pb.select("y ~ .", DATA, prior="ep", method="mcmc", iterations=4000)
    assert (abs(fit.inclusion - exact.inclusion) < 4 * fit.inclusion_error).all()
    assert fit.models(1)["log_bf_error"][0] == pytest.approx(exact.models(1)["log_bf_error"][0])


def test_subsets_that_cannot_serve():
    with pytest.raises(OptionError, match="more rows than the full model"):
        pb.select("y ~ .", DATA, prior=EP(subsets=[[0, 1, 2, 3]]))
    with pytest.raises(DataError, match="position 4"):
        pb.select("y ~ .", DATA.assign(x0=DATA["x0"].drop(4)), prior=EP(subsets=[[0, 1, 2, 3, 4]]))
    with pytest.raises(DataError, match="full rank"):
        pb.select("y ~ .", DATA.assign(copy=DATA["x0"]), prior=EP(subsets=2))
