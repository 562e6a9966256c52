import numpy as np
import pytest

import pepbayes as pb
from pepbayes.errors import OptionError
from tests.plot.fits import drawn, fitted


@pytest.mark.parametrize("show", ["log_posterior", "size"])
def test_each_chain_has_its_trace(show):
    fit = fitted(method="mcmc", iterations=256)
    at, values = drawn(pb.plot.convergence(fit, show=show), "Chain 3").get_data()
    np.testing.assert_array_equal(values, fit.traces()[show][2, at])


def test_a_chains_shares_add_up_to_its_mean_size():
    fit = fitted(method="mcmc", iterations=256)
    pooled, gap = drawn(pb.plot.convergence(fit, show="inclusion"), "Chain 2").get_data()
    assert (pooled + gap).sum() == pytest.approx(fit.traces()["size"][1].mean())


def test_an_enumeration_has_no_chains():
    with pytest.raises(OptionError, match="no chains"):
        pb.plot.convergence(fitted())
