import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import pepbayes as pb
from pepbayes.errors import OptionError


def curves(plan, **options):
    ax = Figure().subplots()
    assert pb.plot.power(plan, ax, **options) is ax
    return {
        label: line.get_data() for line, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }


@pytest.fixture(scope="module")
def plan():
    return pb.theory.plan(n=100, full=6, reduced=2, effect=0.25, threshold=3, prior="intrinsic")


def test_the_curves_against_n_pass_through_the_plan(plan):
    at_n = {label: np.interp(100, *curve) for label, curve in curves(plan).items()}
    expected = {
        "for full, rightly": plan.if_full.for_full,
        "for reduced, wrongly": plan.if_full.for_reduced,
        "for full, wrongly": plan.if_reduced.for_full,
        "for reduced, rightly": plan.if_reduced.for_reduced,
    }
    assert at_n == pytest.approx(expected, abs=1e-3)


def test_the_curves_against_the_effect_pass_through_the_plan(plan):
    drawn = curves(plan, against="effect")
    assert np.interp(0.2, *drawn["for full"]) == pytest.approx(plan.power, abs=1e-3)
    assert drawn["for reduced"][1][0] == pytest.approx(plan.if_reduced.for_reduced)


def test_a_plan_with_nothing_detectable_still_draws():
    plan = pb.theory.plan(n=7, full=6, reduced=2, prior="g")
    assert set(curves(plan)) == {"for full, wrongly", "for reduced, rightly"}
    assert not curves(plan, against="effect")["for full"][1].any()


def test_it_makes_its_own_figure(plan):
    ax = pb.plot.power(plan)
    plt.close(ax.figure)
    assert ax.get_ylabel() == "Chance of evidence of 3 to 1"


def test_bad_input_is_named(plan):
    with pytest.raises(OptionError, match="result of pb.theory.plan"):
        pb.plot.power(0.8)
    with pytest.raises(OptionError, match="Did you mean 'effect'"):
        pb.plot.power(plan, against="effects")
    with pytest.raises(OptionError, match="Give it an n"):
        pb.plot.power(pb.theory.plan(full=6, reduced=2, effect=1e-12), against="effect")
