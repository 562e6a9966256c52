import json

import pytest

from pepbayes import theory
from pepbayes.errors import OptionError


def test_a_plan_with_size_and_effect():
    plan = theory.plan(n=100, full=6, reduced=2, effect=0.25, prior="pep")
    assert plan.power == pytest.approx(0.488760, abs=5e-7)
    assert plan.if_full.for_reduced == theory.misleading_evidence(100, 6, 2, 0.25, prior="pep")
    assert plan.if_reduced.for_full == theory.misleading_evidence(100, 6, 2, prior="pep")
    assert plan.detectable_effect == theory.detectable_effect(100, 6, 2, prior="pep")
    assert plan.sample_size == theory.sample_size(6, 2, 0.25, prior="pep")
    assert plan.null_sample_size == theory.sample_size(6, 2, 0, prior="pep")
    assert plan.notes == ()
    for text in ("n = 100", "48.9%", "13.3% (misleading)", "partial R^2 = 0.2\n", "146"):
        assert text in repr(plan)


def test_whichever_is_not_given_is_solved_for():
    by_size = theory.plan(n=100, full=6, reduced=2, power=0.9, prior="intrinsic")
    assert by_size.power == pytest.approx(0.9)
    assert by_size.sample_size is None
    by_effect = theory.plan(full=6, reduced=2, partial_r2=0.2, prior="pep")
    assert by_effect.n == by_effect.sample_size == 146
    assert by_effect.effect == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("setting", "note"),
    [
        ({"n": 7, "prior": "g"}, "even a perfect fit gives only BF = 2.83"),
        ({"n": 7, "threshold": 1e9}, "no effect up to 1e+100"),
        ({"effect": 1e-12}, "fall short of the target for this effect"),
        ({"effect": 0, "prior": "aic", "power": 0.99}, "target for the reduced model"),
        ({"n": 100, "prior": "eb-local"}, "never below 1,"),
        ({"n": 7, "prior": "bic"}, "more than the 1 in 10"),
        ({"n": 7, "effect": 0.01, "prior": "bic", "power": 0.5}, "short of it at a larger n"),
    ],
)
def test_what_is_out_of_reach_is_explained_and_stays_valid_json(setting, note):
    plan = theory.plan(full=6, reduced=2, **setting)
    assert note in " ".join(plan.summary().split())
    assert json.loads(json.dumps(plan.to_dict(), allow_nan=False))["notes"] == list(plan.notes)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({}, "Give the number of rows"),
        ({"n": [50, 100]}, "single number"),
        ({"n": 5}, "n must be larger than full"),
        ({"n": 100, "threshold": 0.1}, "at least 1"),
        ({"n": 100, "power": 1}, "probability"),
    ],
)
def test_bad_input_is_named(setting, message):
    with pytest.raises(OptionError, match=message):
        theory.plan(full=6, reduced=2, **setting)
