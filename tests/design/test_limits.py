"""Each limit in docs/formulas.md, and that passing it is refused in little memory."""

import string
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from pepbayes.design import build_design
from pepbayes.errors import FormulaError, TooLargeError
from pepbayes.formula import limits
from pepbayes.formula.parsing import Formula

LETTERS = string.ascii_lowercase


def factors(rows, count, levels):
    rng = np.random.default_rng(0)
    columns = {name: rng.permutation(rows) % levels for name in range(count)}
    return pd.DataFrame(columns, dtype="category").add_prefix("g").assign(Y=rng.normal(size=rows))


def peak_of_refusal(formula, data, message):
    """In megabytes."""
    tracemalloc.start()
    try:
        with pytest.raises(TooLargeError, match=message):
            build_design(formula, data)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "side",
    [
        "*".join(LETTERS),
        ".^26",
        ".^" + "9" * 5000,
        ".:.:.:.:.",
        "(.^3)^2",
        "a - .^26",
        "a %in% .^26",
        " + ".join([".^5"] * 12),
    ],
    ids=lambda side: side[:12],
)
def test_too_many_terms(side):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 27)), columns=["Y", *LETTERS])
    assert peak_of_refusal(f"Y ~ {side}", data, "1,000,000 terms") < 1


@pytest.mark.parametrize(
    ("side", "count"),
    [("a * b * c", 7), (".^2", 10), (".^9", 15), ("(a + b):(c + d)", 4), ("a / b + c", 3)],
)
def test_the_limit_on_terms_is_exact(monkeypatch, side, count):
    formula = Formula.parse(f"y ~ {side}")
    monkeypatch.setattr(limits, "MOST_TERMS", count)
    assert len(formula.terms(list("abcd"))) == count
    monkeypatch.setattr(limits, "MOST_TERMS", count - 1)
    with pytest.raises(TooLargeError):
        formula.terms(list("abcd"))


def test_too_many_columns():
    assert peak_of_refusal("Y ~ .^3", factors(2000, 10, 20), "'g0:g1:g2'.*6,859.*5,000") < 10
    assert peak_of_refusal("Y ~ g0:g1", factors(2000, 2, 71), "'g0:g1'.*5,041.*5,000") < 10
    assert peak_of_refusal("Y ~ .^2", factors(2000, 100, 20), "2,000,000,000 values") < 10


@pytest.mark.parametrize(("kind", "knots"), [("bs", 197), ("cr", 199), ("cc", 200)])
def test_knots_count_towards_a_spline_s_columns(kind, knots):
    data = {"x": np.linspace(0, 202, 900), "y": np.arange(900) % 7}
    assert len(build_design(f"y ~ {kind}(x, knots=1:{knots})", data).columns) == 200
    with pytest.raises(FormulaError, match="201 columns"):
        build_design(f"y ~ {kind}(x, knots=1:{knots + 1})", data)


def test_long_ranges(frame):
    x = build_design("y ~ I(k %in% 1:10000)", frame).x
    np.testing.assert_array_equal(x[:, 0], frame.k > 0)
    for values in ("0:10000", "c(1:6000, 1:6000)", "1:" + "9" * 30):
        with pytest.raises(FormulaError, match="at most 10,000"):
            build_design(f"y ~ I(k %in% {values})", frame)


@pytest.mark.parametrize(
    "side",
    ["(" * 5000 + "a" + ")" * 5000, "-" * 5000 + "a", f"I({'+'.join('a' * 5000)})"],
    ids=["brackets", "signs", "sum"],
)
def test_deep_nesting(frame, side):
    with pytest.raises(FormulaError, match="too many operations"):
        build_design(f"y ~ {side}", frame)
