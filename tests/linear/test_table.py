import numpy as np
import pytest

from pepbayes import priors
from pepbayes.linear import table as tables
from pepbayes.linear.bayes_factor import BayesFactor


@pytest.mark.parametrize("name", [name for name in priors.NAMED if name != "ep"])
@pytest.mark.parametrize("n", [12, 1000, 10**7])
def test_the_table_matches_the_quadrature_between_its_nodes(name, n):
    evidence = BayesFactor(priors.resolve(name), n, k0=2, candidates=9)
    table = tables.tabulate(evidence, 9, 1e-14)
    random = np.random.default_rng(0)
    rho = np.exp(-(10 ** random.uniform(-np.log10(n) - 2, 1.5, (10, 60))))
    values = np.empty((10, 3, 60))
    tables.fill_values(table, rho, values)
    truth = evidence.evaluate(np.arange(10)[:, None], rho).transpose(0, 2, 1)
    assert (np.abs(values - truth) <= 5e-8 + 5e-13 * np.abs(truth)).all()
