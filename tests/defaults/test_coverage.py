"""A short run of the coverage study. The full one, `python -m studies coverage`, is more exact."""

import numpy as np
import pytest

from studies import coverage

DATA_SETS = {"g": 40, "z": 80}


@pytest.mark.parametrize("name", coverage.DESIGNS)
def test_intervals_cover_with_the_factor_in_the_model(name):
    design, random, shares = coverage.DESIGNS[name], np.random.default_rng(0), []
    for seed in range(DATA_SETS[design.watch]):
        sample = design.draw(random)
        fit = sample.select("staged-pep", draws=800, seed=seed)
        table = fit.coefficients(model=list(sample.effects))
        shares.append(coverage.covered(table, coverage.true_coefficients(sample, design.watch)))
    error = np.std(shares, ddof=1) / np.sqrt(len(shares))
    assert error < 0.035
    assert abs(np.mean(shares) - 0.95) < 3 * error
