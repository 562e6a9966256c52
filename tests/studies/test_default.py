"""The measures and the designs of the default prior's study."""

import numpy as np
import pandas as pd
import pytest

from studies import coverage, default, designs


def test_the_measures_of_one_data_set():
    inclusion = pd.Series({"a": 0.8, "b": 0.0, "c": 0.6, "d": 0.1})
    found = default.measures(inclusion, pd.Series({"a": True, "b": True, "c": False, "d": False}))
    log_score = -np.log([0.8, 1e-12, 0.4, 0.9]).mean()
    assert found == pytest.approx({"log_score": log_score, "false": 0.5, "dismissed": 1})


def test_the_summary_leaves_refusals_out_of_its_means():
    results = pd.DataFrame(dict.fromkeys(default.MEASURES, (0.2, 0.6, np.nan)))
    row = default.summarise(results.assign(design="50 pairs, SD 1", prior="robust")).iloc[0]
    assert (row.data_sets, row.refused, row.watch, row.watched) == (3, 1, "g", 0.5)
    assert (row.log_score, row.log_score_error) == pytest.approx((0.4, 0.2))


def test_a_proxy_has_its_correlation_and_the_true_coefficients_are_those_of_the_design():
    design = designs.Design(50_000, designs.one_factor, 4, 1, (), proxy=0.9, proxy_slope=0.5)
    sample = design.draw(np.random.default_rng(0))
    assert np.corrcoef(sample.values["z"], sample.effects["g"])[0, 1] == pytest.approx(
        0.9, abs=0.01
    )
    x = np.column_stack([np.ones(sample.n), np.eye(4)[sample.values["g"].codes, 1:]])
    exact = np.linalg.lstsq(np.column_stack([x, sample.values["z"]]), sample.eta)[0]
    truth = pd.concat([coverage.true_coefficients(sample, term) for term in "gz"])
    np.testing.assert_allclose(truth, exact[1:])


@pytest.mark.parametrize(
    ("law", "variance"),
    [
        (designs.overdispersed_counts, 5 + 5**2),
        (designs.overdispersed_proportions, 20 / 4 * (1 + 0.1 * 19)),
    ],
)
def test_the_laws_have_their_variances(law, variance):
    sample = designs.Design(200_000, designs.columns, (), 1, law=law).draw(np.random.default_rng(0))
    assert sample.values["y"].var() == pytest.approx(variance, rel=0.05)
