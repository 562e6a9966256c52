"""Operators against R. tests/reference/formulas/generate.R made the reference values."""

import numpy as np
import pandas as pd
import pytest

import pepbayes as pb
from pepbayes.design import build_design
from pepbayes.errors import FormulaError
from pepbayes.formula.centring import to_raw_products
from pepbayes.formula.parsing import Formula, term_name
from tests.support import REFERENCE, case, public


def from_r(name, **options):
    return pd.read_csv(REFERENCE / "formulas" / f"{name}.tsv", sep="\t", **options)


def cases(name):
    return list(from_r(name, dtype=str, keep_default_na=False).itertuples(index=False))


def numbers(text):
    return np.array(text.split(), float)


def unordered(names):
    """R reorders the factors within a term's name, where pepbayes keeps them as written."""
    return [sorted(name.split(":")) for name in names]


def checked_design(formula, terms, data):
    """The design, whose terms must be R's and in R's order; None if it is rightly refused."""
    if terms == "refused":
        with pytest.raises(FormulaError, match="Cannot subtract|no terms left|For a power"):
            build_design(formula, data)
        return None
    design = build_design(formula, data)
    assert unordered(term.name for term in design.terms) == unordered(terms.split()), formula
    return design


def test_random_formulas_of_numbers():
    data = from_r("data")[list("yabcde")]
    for formula, terms, values in cases("numbers"):
        if design := checked_design(formula, terms, data):
            x = np.c_[np.ones(len(data)), design.x]
            raw = np.linalg.solve(to_raw_products(design.encoder.blocks).toarray().T, x.T)[1:]
            products = raw @ design.response.y
            np.testing.assert_allclose(products, numbers(values), atol=1e-9, err_msg=formula)


def test_random_formulas_of_factors():
    data = from_r("data")
    for formula, terms, values in cases("factors"):
        if design := checked_design(formula, terms, data):
            x = np.c_[np.ones(len(data)), design.x]
            coefficients, _, rank, _ = np.linalg.lstsq(x, design.response.y, rcond=1e-10)
            rss = np.sum((design.response.y - x @ coefficients) ** 2)
            np.testing.assert_allclose([rank, rss], numbers(values), atol=1e-9, err_msg=formula)


def test_random_expressions():
    data = from_r("data")
    for expression, values in cases("expressions"):
        x = build_design(f"y ~ {expression}", data).x[:, 0]
        np.testing.assert_allclose(
            [x.sum(), x @ data.y], numbers(values), rtol=1e-12, atol=1e-12, err_msg=expression
        )


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("2 * k %% 3", [2, 2, 4, 4, 2, 4]),
        ("3 * k %/% 2", [0, 0, 3, 3, 6, 6]),
        ("2 * k %in% c(2, 4)", [0, 0, 2, 2, 2, 0]),
        ("k %in% c(5:4, 1)", [1, 1, 0, 0, 1, 1]),
        ("1 + !k - 2", [1, 1, 2, 2, 1, 1]),
        ("2^k^2 / 2^-1 > 4", [0, 0, 1, 1, 1, 1]),
        # What only Python can spell binds as it does there.
        ("2 * k % 3", [2, 2, 1, 1, 2, 1]),
        ("3 * k // 2", [1, 1, 3, 3, 6, 7]),
        ("2 * k in [2, 4]", [1, 1, 1, 1, 0, 0]),
        ("k in (4,) or not k > 1 and True", [1, 1, 0, 0, 1, 0]),
        ("-k ** 2", [-1, -1, -4, -4, -16, -25]),
    ],
)
def test_each_spelling_binds_as_in_its_language(expression, expected):
    data = {"y": np.arange(6.0), "k": [1, 1, 2, 2, 4, 5]}
    assert build_design(f"y ~ I({expression})", data).x[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("side", "terms"),
    [
        ("d * b %in% a", "d b:a d:b:a"),
        ("a / b %in% c", "a a:b:c"),
        ("(a + b) %in% (c + d)", "a:c:d b:c:d"),
        ("a / b * c", "a c a:b a:c a:b:c"),
        ("not + in * or", "not in or in:or"),
    ],
)
def test_between_terms(side, terms):
    assert list(map(term_name, Formula.parse(f"y ~ {side}").terms([]))) == terms.split()


def test_a_product_with_a_condition():
    formula = "y ~ I(visits * month %in% c(6,7,8)) + noise"
    fit = pb.select(formula, case("precedence"), prior="pep")
    assert fit.inclusion.iloc[0] == pytest.approx(1, abs=5e-4)
    assert fit.models()["log_bf"].iloc[0] == pytest.approx(100.21, abs=5e-3)


def test_subtracting_the_column_of_an_offset():
    data = public("insurance")
    design = build_design("Claims ~ . - Holders + offset(log(Holders))", data, "poisson")
    assert [term.name for term in design.terms] == ["District", "Group", "Age"]
    np.testing.assert_allclose(np.exp(design.response.offset), data.Holders, rtol=1e-14)


@pytest.mark.parametrize(
    ("formula", "weights", "terms"),
    [
        ("y ~ . - b + offset(log(b))", None, "a k"),
        ("y ~ offset(b) + (. - b)^2", None, "a k a:k"),
        ("y ~ .^2 - a:b - y", "b", "a k a:k"),
        ("I(y / b) ~ . - (y + b)", None, "a k"),
    ],
)
def test_what_the_dot_leaves_out_can_be_subtracted(frame, formula, weights, terms):
    design = build_design(formula, frame[["y", "a", "b", "k"]], weights=weights)
    assert [term.name for term in design.terms] == terms.split()
