import math

import numpy as np
import pytest

from pepbayes import theory
from pepbayes.theory.rows_needed import _settles_at


@pytest.mark.parametrize("prior", ["pep", "intrinsic", "g", "hyper-g", "bic", "aic", "eb-local"])
@pytest.mark.parametrize(("eps", "target"), [(0.25, 0.8), (0.1, 0.3), (30, 0.5)])
def test_it_agrees_with_a_scan_of_every_size(prior, eps, target):
    n = np.arange(7, 400)
    short = n[theory.power(n, 6, 2, eps, prior=prior) < target]
    assert theory.sample_size(6, 2, eps, power=target, prior=prior) == short.max(initial=6) + 1


def test_a_size_that_passes_only_by_overfitting_does_not_count():
    assert theory.power(7, 6, 2, 0.05, prior="bic") > 0.5 > theory.power(50, 6, 2, 0.05, 10, "bic")
    assert theory.sample_size(6, 2, 0.05, power=0.5, prior="bic") > 500


def test_a_dip_narrower_than_the_grid_is_found():
    def chance(n):
        return 0.8 + np.log(n / 1000) ** 2 / 1000 - 1e-8

    assert _settles_at(chance, 0.8, least=7) == 1004


def test_a_tiny_effect_is_resolved_to_the_row():
    n = theory.sample_size(6, 2, partial_r2=1e-5)
    assert type(n) is int
    assert theory.power(n - 1, 6, 2, partial_r2=1e-5) < 0.8
    assert theory.power(n, 6, 2, partial_r2=1e-5) >= 0.8


def test_with_no_effect_it_is_the_size_that_supports_the_reduced_model():
    n = theory.sample_size(3, 2, 0)
    assert theory.null_power(n - 1, 3, 2) < 0.8 <= theory.null_power(n, 3, 2)


def test_some_targets_need_no_rows_and_some_are_out_of_reach():
    assert theory.sample_size(6, 2, 1, threshold=1e-30) == 7
    assert theory.sample_size(6, 2, 1e-12) == math.inf
    assert theory.sample_size(6, 2, 0, prior="pep(delta=1)") == math.inf


def test_arrays_broadcast():
    sizes = theory.sample_size(6, 2, [0.25, 1], power=[[0.5], [0.8]])
    assert sizes.shape == (2, 2)
    assert sizes[1, 0] == theory.sample_size(6, 2, 0.25)
