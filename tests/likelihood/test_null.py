"""The null model's evidence against a plain sum over every total."""

import numpy as np
import pytest
from scipy.special import betaln, gammaln, logsumexp, xlogy

from pepbayes.likelihood.pep import null
from pepbayes.priors import CRPEP, DRPEP
from tests.likelihood.problems import prepared, problem


def plain(data, delta, psi):
    W, S = data.W, data.S
    s = np.arange(4e5 if data.poisson else W + 1)

    def null_fit(t):
        return xlogy(t, t / W) + (-t if data.poisson else xlogy(W - t, 1 - t / W))

    if data.poisson:
        log_p = gammaln(s + 0.5) - gammaln(s + 1)
    else:
        log_p = gammaln(W + 1) - gammaln(s + 1) - gammaln(W - s + 1)
        log_p += betaln(s / psi + 0.5, (W - s) / psi + 0.5)
    ratio = (1 + 1 / delta) * null_fit((delta * S + s) / (1 + delta)) - null_fit(s) / delta
    return logsumexp(log_p + ratio) - np.log1p(delta) / 2


@pytest.mark.parametrize("delta", [0.2, 1, 30, 20_000])
@pytest.mark.parametrize("y", [(1, 2), (40_000, 59_990)])
@pytest.mark.parametrize(
    ("family", "kind"), [("binomial", DRPEP), ("binomial", CRPEP), ("poisson", CRPEP)]
)
def test_binned_totals_sum_as_all_totals_do(family, kind, y, delta):
    data = prepared(*problem(family, [[0], [1]], y, 100_000))
    found = null.null_evidence(data, null.powers(data, kind(delta), 1))
    assert found == pytest.approx(plain(data, delta, delta if kind is DRPEP else 1), abs=2e-4)


@pytest.mark.parametrize("a", [2.01, 3, 10])
@pytest.mark.parametrize("delta", ["hyper", "hyper-n"])
def test_nodes_hold_the_whole_hyper_prior(delta, a):
    data = prepared(*problem("poisson", [[0], [1]], (3, 4), 1))
    assert np.exp(null.powers(data, CRPEP(delta, a), 1).log_mass).sum() == pytest.approx(
        1, abs=2e-3
    )
