import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest

from pepbayes.design import Encoder, build_design
from pepbayes.errors import DataError, PepBayesError

RICH = "scale(y) ~ C(g, Sum)*h + bs(a, df=4) + poly(b, 2) + I(k - mean(k)) + offset(center(a))"


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        (RICH, "gaussian"),
        (
            "y ~ cr(a, df=3, constraints='center'):h + cc(b, df=3) + poly(k, 2, raw=True)",
            "gaussian",
        ),
        ("y ~ C(k) + I(a > 0) + lower(g)", "gaussian"),
        ("y ~ 1", "gaussian"),
        ("h ~ a", "binomial"),
        ("cbind(k, 20 - k) ~ a", "binomial"),
        ("k ~ a + offset(log(b))", "poisson"),
    ],
)
def test_any_rows_encode_as_in_the_fit(frame, formula, family):
    design = build_design(formula, frame, family)
    loaded = Encoder.from_dict(json.loads(json.dumps(design.encoder.to_dict(), sort_keys=True)))
    for encoder in (design.encoder, loaded, pickle.loads(pickle.dumps(loaded))):
        for rows in ([7], [50, 3, 3], []):
            new = encoder.encode(frame.iloc[rows], response=True)
            assert new.index.tolist() == rows
            np.testing.assert_allclose(new.x, design.x[rows], rtol=0, atol=1e-15)
            for name, values in vars(design.response[rows]).items():
                np.testing.assert_allclose(getattr(new.response, name), values, rtol=0, atol=1e-15)
    np.testing.assert_array_equal(loaded.encode(frame).x, design.x)


def test_rows_line_up(frame):
    encoder = build_design("y ~ center(a) + g", frame).encoder
    new = pd.DataFrame({"a": [1, None, 2, 3], "g": ["q", "p", None, "r"]}, index=list("wxyz"))
    rows = encoder.encode(new)
    assert rows.usable.tolist() == [True, False, False, True]
    assert np.isnan(rows.response.y[rows.usable]).all()
    assert rows.x[3].tolist() == [3 - frame.a.mean(), 0, 1]
    only = encoder.encode(new[["g"]], terms=[1])
    assert only.usable.tolist() == [True, True, False, True]
    assert only.x[0].tolist() == [0, 1, 0]
    assert not encoder.encode({"a": [None], "g": [None]}).usable.any()
    assert (encoder.variables, encoder.response.name) == (["a", "g"], "y")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": ["p", "z"]}, "level 'z' in row 2"),
        ({"k": [1, "many"]}, "row 2 has 'many'"),
        ({"k": [1, np.inf]}, "infinite in row 2"),
        ({"a": [0, 50]}, "row 2: 50 is outside"),
        ({"b": [1.5, 50]}, "row 2: 50 is outside"),
        ({"h": ["u", "v"]}, "row 2: the fit has not seen 'p' with 'v'"),
    ],
)
def test_never_turned_into_a_number(frame, change, message):
    data = frame[frame.g + frame.h != "pv"]
    saved = build_design("y ~ g*h + bs(a, df=4) + cr(b, df=3) + k", data).encoder.to_dict()
    with pytest.raises(DataError, match=message):
        Encoder.from_dict(saved).encode(frame.iloc[[0, 3]].assign(**change))


@pytest.mark.parametrize("fitted", [[1, 2, 3], [1.0, 2.0, 3.0], ["1", "2", "3"]])
@pytest.mark.parametrize("new", [[3, 1], [3.0, 1.0], ["3", "1"], pd.Categorical([3, 1])])
def test_numeric_codes_match(frame, fitted, new):
    encoder = build_design("y ~ C(z)", frame.assign(z=fitted * 20)).encoder
    assert encoder.encode({"z": new}).x.tolist() == [[0, 1], [0, 0]]


def test_weights_trials_and_exposure(frame):
    def read(new, formula, family="gaussian", **options):
        return build_design(formula, frame, family, **options).encoder.encode(new).response

    assert read({"a": 0, "b": 3}, "y ~ a", weights="b").weights == 3
    assert np.isnan(read({"a": 0}, "y ~ a", weights="b").weights)
    assert np.isnan(read({"a": 0, "b": 3}, "y ~ a", weights=frame.b).weights)
    frame["f"] = 2
    assert read({"a": 0, "k": 3, "f": 4}, "cbind(k, f) ~ a", "binomial").trials == 7
    assert read({"a": 0, "k": 3}, "cbind(k, f) ~ a", "binomial").trials == 1
    with pytest.raises(DataError, match="lack the column 'b'"):
        read({"a": 0}, "k ~ a + offset(log(b))", "poisson")
    with pytest.raises(DataError, match="given as an array"):
        read({"a": 0}, "y ~ a", offset=frame.b)


def test_version_1_stays_readable():
    group = {"expression": "g", "levels": ["p", "q"], "baseline": 1}
    scaled = {"expression": "scale(`my x`)", "states": [{"center": 1.0, "scale": 2.0}]}
    line = {"expression": "bs(t, degree=1)", "basis": 1}
    line["states"] = [{"lower": 0.0, "upper": 4.0, "knots": []}]
    square = {"expression": "poly(t, 2)", "basis": 2}
    square["states"] = [{"alpha": [2.0, 2.0], "norms2": [4.0, 16.0, 4.0]}]
    saved = {
        "version": 1,
        "formula": "y ~ g:scale(`my x`) + bs(t, degree=1) + poly(t, 2)",
        "family": "binomial",
        "response_name": "y",
        "response": [{"expression": "y", "levels": ["no", "yes"]}],
        "terms": [
            {"factors": [group, scaled], "every_level": [False, False], "columns": [[0, 0]]},
            {"factors": [line], "every_level": [False], "columns": [[0]]},
            {"factors": [square], "every_level": [False], "columns": [[0], [1]]},
        ],
        "offsets": [],
        "weights": None,
        "array_weights": False,
        "array_offset": False,
    }
    encoder = Encoder.from_dict(saved)
    rows = encoder.encode({"g": "p", "my x": 7, "t": 3, "y": "yes"}, response=True)
    assert (rows.x.tolist(), rows.response.y.tolist()) == ([[3, 0.75, 0.25, -1.5]], [1])
    assert encoder.to_dict() == saved | {"version": 2, "link": "logit", "strata": []}


@pytest.mark.parametrize(
    "text", ["open('made', 'w')", "np.save('made', a)", "(lambda: a)()", "a[0]"]
)
def test_expressions_off_the_allowlist_do_not_load(frame, text):
    saved = build_design("y ~ a", frame).encoder.to_dict()
    saved["terms"][0]["factors"][0]["expression"] = text
    with pytest.raises(DataError, match="cannot be used"):
        Encoder.from_dict(saved)


def paths(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 5)):
            yield (key,)
            yield from ((key, *rest) for rest in paths(value[key]))


@pytest.mark.parametrize("junk", [None, "x", -1, [], {}, [[9]]])
def test_damage_anywhere_gives_a_plain_error(frame, junk):
    data = frame[frame.g + frame.h != "pv"]
    saved = build_design(RICH, data).encoder.to_dict()
    errors = set()
    for *parents, key in paths(saved):
        place = damaged = copy.deepcopy(saved)
        for parent in parents:
            place = place[parent]
        place[key] = junk
        try:
            Encoder.from_dict(damaged).encode(data, response=True)
        except PepBayesError as error:
            errors.add(type(error))
    assert errors == {DataError}


def test_a_rate_needs_no_exposure(frame):
    for offset in ("b", frame.b):
        encoder = build_design("k ~ a", frame, "poisson", offset=offset).encoder
        rows = encoder.encode({"a": 2}, rate=True)
        assert (rows.x.tolist(), rows.response.offset.tolist()) == ([[2]], [0])
    linear = build_design("y ~ a + offset(b)", frame).encoder
    assert linear.encode({"a": 2, "b": 3}, rate=True).response.offset.tolist() == [3]


def test_new_rows_without_exposure(frame):
    encoder = build_design("k ~ a + offset(log(b))", frame, "poisson").encoder
    new = {"a": [1, 2], "b": [0, 3], "k": [0, 1]}
    assert encoder.encode(new, response=True).usable.tolist() == [False, True]
    assert encoder.encode(new, rate=True).usable.all()
    with pytest.raises(DataError, match="infinite in row 1"):
        encoder.encode({**new, "k": [1, 1]}, response=True)


def test_text_codes_that_spell_one_number_stay_apart():
    data = pd.DataFrame({"y": [1.0, 2, 4, 3], "code": ["250.1", "250.10", "38", "250.10"]})
    assert build_design("y ~ I(code == '250.10')", data).x[:, 0].tolist() == [0, 1, 0, 1]
    encoder = build_design("y ~ C(code)", data).encoder
    assert encoder.encode({"code": [38]}).x.tolist() == [[0, 1]]
    with pytest.raises(DataError, match="has not seen"):
        encoder.encode({"code": ["038"]})
    numbers = build_design("y ~ C(code)", data.assign(code=[1, 3, 1, 3])).encoder
    assert numbers.encode({"code": ["3.0", "01"]}).x.tolist() == [[1], [0]]
