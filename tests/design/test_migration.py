import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pepbayes as pb
from pepbayes.design import Encoder, build_design
from pepbayes.errors import DataError

# Written with encoder version 1, beside the predictions that it gave then. Never rewritten.
RELEASED = Path(__file__).parent / "saved" / "precedence.pepbayes"


def version_1(frame, expression):
    saved = build_design("y ~ a", frame).encoder.to_dict() | {"version": 1}
    saved["terms"][0]["factors"][0]["expression"] = expression
    return saved


def test_a_released_fit_predicts_as_it_did(tmp_path):
    then = json.loads(RELEASED.with_suffix(".json").read_text())
    pb.load(RELEASED).save(tmp_path / "again")
    for fit in map(pb.load, (RELEASED, tmp_path / "again")):
        assert list(fit.inclusion.index) == then["terms"]
        now = fit.predict(pd.DataFrame(then["new"]))[["mean", "lower", "upper"]]
        np.testing.assert_allclose(now, then["predictions"], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "rewritten", "values"),
    [
        ("I(2 * k %% 3)", "I(2 * k % 3)", [2, 1, 2]),
        ("I(k + 1 %in% c(2,3))", "I(k + 1 in c(2, 3))", [1, 1, 0]),
        ("I(k^2/2 %% 5+`in`)", "I(k ** 2 / 2 % 5 + `in`)", [0.5, 3, 3]),
        ("I(k * (g == 'p' 'q'))", "I(k * (g == 'pq'))", [0, 0, 4]),
        ("I(k%%3^2 + (g!='zz' & TRUE))", "I(k%%3^2 + (g!='zz' & TRUE))", [2, 3, 5]),
    ],
)
def test_text_changes_only_where_its_meaning_would(frame, text, rewritten, values):
    saved = version_1(frame, text)
    encoder = Encoder.from_dict(saved)
    new = {"k": [1, 2, 4], "in": [0, 1, 0], "g": ["p", "q", "pq"]}
    assert encoder.encode(new).x[:, 0].tolist() == values
    assert encoder.to_dict()["terms"][0]["factors"][0]["expression"] == rewritten
    assert saved == version_1(frame, text)


@pytest.mark.parametrize(
    "text", ["open('made', 'w')", "(lambda: a)()", "a[0]", "I(a # b)", "center(a)", "I(a * !b)"]
)
def test_what_version_1_refused_does_not_load(frame, text):
    with pytest.raises(DataError, match="cannot be used"):
        Encoder.from_dict(version_1(frame, text))
