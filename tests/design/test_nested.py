import numpy as np
import pytest

from pepbayes.design import build_design, nested_design
from pepbayes.errors import PepBayesError


def residuals(design, columns=None):
    x = np.c_[np.ones(len(design.response.y)), design.x[:, :columns]]
    return design.response.y - x @ np.linalg.lstsq(x, design.response.y)[0]


@pytest.mark.parametrize(
    ("full", "reduced", "terms"),
    [
        ("a + b + g", "b", {"b": 1, "a": 1, "g": 2}),
        ("a", "1", {"a": 1}),
        ("bs(a, df=4)", "a", {"a": 1, "bs(a, df=4)": 3}),
        ("a + b", "I(a + b)", {"I(a + b)": 1, "a": 1}),
        ("g*h", "C(g, Sum)", {"C(g, Sum)": 2, "h": 1, "g:h": 2}),
        ("g", "I(g == 'p')", {"I(g == 'p')": 1, "g": 1}),
        ("g:a + b", "a + g:a", {"a": 1, "g:a": 2, "b": 1}),
    ],
)
def test_nesting_is_by_span(frame, full, reduced, terms):
    design, kept = nested_design(f"y ~ {full}", f"y ~ {reduced}", frame)
    large, small = build_design(f"y ~ {full}", frame), build_design(f"y ~ {reduced}", frame)
    assert [(term.name, len(term.columns)) for term in design.terms] == list(terms.items())
    assert kept == list(range(len(small.terms)))
    np.testing.assert_allclose(residuals(design), residuals(large), atol=1e-12)
    np.testing.assert_allclose(residuals(design, len(small.columns)), residuals(small), atol=1e-12)
    np.testing.assert_array_equal(design.encoder.encode(frame).x, design.x)


def test_both_models_use_the_same_rows(frame):
    frame.loc[:9, "b"] = np.nan
    design, _ = nested_design("y ~ a + b", "y ~ center(a)", frame)
    assert design.rows.tolist() == list(range(10, 60))
    assert design.x[:, 0].mean() == pytest.approx(0, abs=1e-15)


def test_units_and_near_copies(frame):
    frame = frame.assign(far=frame.a + 1e9, tiny=frame.b * 1e-12, near=frame.a + 1e-6 * frame.b)
    assert nested_design("y ~ far + tiny", "y ~ a", frame)[0].columns == ("a", "tiny")
    assert nested_design("y ~ a + tiny", "y ~ far", frame)[0].columns == ("far", "tiny")
    assert nested_design("y ~ a + near", "y ~ a", frame)[0].columns == ("a", "near")


@pytest.mark.parametrize(
    ("full", "reduced", "message"),
    [
        ("y ~ a + b", "y ~ a + k", "not nested.*contain k"),
        ("y ~ a + b", "y ~ I(a + b) + I(a - b)", "same model"),
        ("y ~ 1", "y ~ 1", "same model"),
        ("y ~ a", "y ~ a + b", "swapped"),
        ("y ~ a + b", "k ~ a", "different responses"),
        ("y ~ a + offset(b)", "y ~ 1", "different offsets"),
    ],
)
def test_refusals(frame, full, reduced, message):
    with pytest.raises(PepBayesError, match=message):
        nested_design(full, reduced, frame)
