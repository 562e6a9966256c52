import json

import numpy as np
import pandas as pd
import pytest

from pepbayes.design import Encoder, build_design
from pepbayes.errors import DataError, FormulaError
from tests.support import case

LEVELS = "Its levels are high dose, low dose and placebo."
FORMULAS = [
    "y ~ I(arm == {})",
    "y ~ I({} == arm)",
    "y ~ I(arm != {})",
    "y ~ I(arm %in% c('placebo', {}))",
    "y ~ I(arm in ['placebo', {}])",
    "y ~ I(age + dose * (arm == {}))",
    "y ~ I(sex == 'male' & !arm == {})",
    "y ~ scale(ifelse(arm == {}, center(dose), age)):income",
    "y ~ C(lower(arm) == {})",
    "y ~ age + offset(dose * (arm == {}))",
    "I(y + (arm == {})) ~ age",
]


def reloaded(encoder):
    return Encoder.from_dict(json.loads(json.dumps(encoder.to_dict())))


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_level_that_does_not_exist_is_refused(formula):
    with pytest.raises(FormulaError, match=f"'High dose'.*Did you mean 'high dose'. {LEVELS}"):
        build_design(formula.format("'High dose'"), case("trial"))


@pytest.mark.parametrize("formula", FORMULAS)
def test_new_rows_need_seen_levels_but_not_all_of_them(formula):
    data = case("trial")
    design = build_design(formula.format("'high dose'"), data)
    for encoder in (design.encoder, reloaded(design.encoder)):
        for row in data.drop_duplicates("arm").index:
            new = encoder.encode(data.iloc[[row]], response=True)
            np.testing.assert_array_equal(new.x, design.x[[row]])
            np.testing.assert_equal(vars(new.response), vars(design.response[[row]]))
        with pytest.raises(DataError, match=f"'hihg dose' in row 2.*{LEVELS}"):
            encoder.encode(data[:2].assign(arm=["placebo", "hihg dose"]), response=True)


def test_a_level_only_in_dropped_rows(frame):
    frame.loc[frame.g == "r", "y"] = np.nan
    with pytest.raises(FormulaError, match="not a level in the rows used.*p and q"):
        build_design("y ~ I(a * (g != 'r'))", frame)


def test_numbered_levels_are_checked_and_numbers_are_not(frame):
    frame["site"] = [1, 2, -3] * 20
    encoder = build_design("y ~ I(site %in% c(2, 4))", frame).encoder
    assert reloaded(encoder).encode({"site": [4, 9]}).x.tolist() == [[1], [0]]
    frame["site"] = pd.Categorical(frame.site)
    with pytest.raises(FormulaError, match="compared with 4, "):
        build_design("y ~ I(site %in% c(2, 4))", frame)
    encoder = reloaded(build_design("y ~ I(-3 == site)", frame).encoder)
    assert encoder.encode({"site": [-3.0, 1.0]}).x.tolist() == [[1], [0]]
    with pytest.raises(DataError, match="level 9 in row 1"):
        encoder.encode({"site": [9]})


def test_booleans(frame):
    encoder = build_design("y ~ I(z == TRUE)", frame.assign(z=frame.a > 0)).encoder
    for new in ([True, False], [1, 0], ["TRUE", "false"]):
        assert encoder.encode({"z": new}).x.tolist() == [[1], [0]]


def test_words_and_numbers_do_not_mix(frame):
    with pytest.raises(FormulaError, match="'k' holds numbers, so it has no level 'high'"):
        build_design("y ~ I(k == 'high')", frame)
    with pytest.raises(DataError, match="must hold numbers, but row 3 has 'n/a'"):
        build_design("y ~ I(z == 1)", frame.assign(z=["0", "1", "n/a"] * 20))


def test_a_condition_does_not_hide_a_centre_that_is_undefined(frame):
    frame["z"] = frame.b.mask(frame.index == 9, 0)
    with pytest.raises(DataError, match="infinite in row 10"):
        build_design("y ~ I(center(log(z)) > 0.3)", frame)


@pytest.mark.parametrize("states", [[], [{}], [{"value": 1}], [{"levels": ["p", "p"]}]])
def test_damaged_levels_do_not_load(frame, states):
    saved = build_design("y ~ I(g == 'p')", frame).encoder.to_dict()
    saved["terms"][0]["factors"][0]["states"] = states
    with pytest.raises(DataError, match="cannot be used"):
        Encoder.from_dict(saved)
