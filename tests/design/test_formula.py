import numpy as np
import pytest

from pepbayes.design import build_design
from pepbayes.errors import DataError, FormulaError, TooLargeError
from pepbayes.formula.parsing import formula_columns


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ .", "a b g h k"),
        ("y ~ 1", ""),
        ("y ~ 1 + a + a", "a"),
        ("y ~ . - g - k", "a b h"),
        ("y ~ . - (g + k)", "a b h"),
        ("y ~ a:b + k + b*a", "k b a a:b"),
        ("y ~ (a + b + k)**2", "a b k a:b a:k b:k"),
        ("y ~ (a + b + k)^2 - k:a", "a b k a:b b:k"),
        ("y ~ (a + b + k)^99", "a b k a:b a:k b:k a:b:k"),
        ("y ~ g/a", "g g:a"),
        ("y ~ g + a %in% g", "g g:a"),
        ("y ~ I(a^2) + I(a ** 2):b", "I(a^2) I(a^2):b"),
        ("log(b) ~ . + offset(2 * a)", "y g h k"),
        ("y ~\n  a +\n  log(b)", "a log(b)"),
        ("I(y - a) ~ a", "a"),
    ],
)
def test_terms(frame, formula, terms):
    assert [term.name for term in build_design(formula, frame).terms] == terms.split()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a - 1", "intercept"),
        ("y ~ -1 + a", "intercept"),
        ("y ~ 0 + a", "intercept"),
        ("y ~ a + (a | g)", r"'\|'"),
        ("y ~ lag(a)", "lag"),
        ("y ~ a:offset(b)", "offset"),
        ("y ~ a * (k + offset(b))", "offset"),
        ("y ~ a - offset(b)", "offset"),
        ("y ~ log(offset(b))", "offset"),
        ("y ~ offset(a) + offset(a)", "twice"),
        ("y ~ a + log(y)", "response"),
        ("y ~ a + offset(y)", "response"),
        ("y + a ~ b", "one column or call"),
        ("y ~ a - b", "Cannot subtract 'b'"),
        ("y ~ a + b^2", r"I\(b\^2\)"),
        ("y ~ (a + b)^k", "whole number"),
        ("y ~ 2:a", "'2'"),
        ("y ~ a b", "backticks"),
        ("y ~ a +", "term"),
        ("y ~ a + ()", "bracket|term"),
        ("y ~ log(a", "not closed"),
        ("y ~ `a", "unmatched"),
        ("~ a", "response ~ terms"),
        ("y ~ a ~ b", "response ~ terms"),
        ("y ~ I(3)", "no column"),
        ("y ~ mean(a)", "each row"),
        ("y ~ lgo(b)", "Did you mean 'log'"),
        ("y ~ . - gg", "Did you mean 'g'"),
        ("y ~ log(C(k))", "outermost"),
        ("y ~ C(g, base='z')", "baseline 'z'"),
        ("y ~ C(g, colour=1)", "colour"),
        ("y ~ C(g, contr.other)", "contrasts"),
        ("y ~ bs(a, dof=4)", "dof"),
        ("y ~ bs(a, df=2)", "at least 3"),
        ("y ~ poly(k, 50)", "distinct"),
        ("y ~ np.sqrt(b, a)", "argument"),
        ("cbind(k, k) ~ a", "binomial"),
        ("y ~ -a + b", "Cannot subtract 'a'"),
        ("y ~ a + b + -a", "Cannot subtract 'a'"),
        ("y ~ a * -b", "Cannot subtract 'b'"),
        ("y ~ a - b + offset(b)", "Cannot subtract 'b'"),
        ("y ~ . - a:b + offset(k)", "Cannot subtract 'a:b'"),
        ("y ~ (a - a) * b", "no terms left"),
        ("y ~ (a + 1) * b", "can only be added"),
        ("y ~ (a + b)^2^2", "whole number"),
        ("y ~ (a + b)^0", "whole number"),
        ("y ~ a %% b", "'%%' is not supported.*inside I"),
        ("y ~ a > 0", "'>' is not supported.*inside I"),
        ("y ~ !a", "'!' is not supported"),
        ("y ~ a + b)", "unmatched"),
        ("y ~ I(0 < a < 1)", "chain of comparisons"),
        ("y ~ I(a > 0 && b > 1)", "missing after '&'"),
        ("y ~ I(a:b)", "range of whole numbers"),
        ("y ~ I(2 * 1:3 + a)", "a list can only"),
        ("y ~ I(g %in% c('p' 'q'))", "Cannot understand"),
        ("y ~ bs(a, df=4, df=5)", "df is given twice"),
        ("y ~ bs(df=4, a)", "must come first"),
        ("y ~ I(a[0])", "not supported"),
        ("y ~ I(a # b)", "Cannot understand"),
        ("y ~ np.load('x')", "not supported"),
        ("y ~ I(log(a).real)", "understand|not supported"),
    ],
)
def test_refused_by_name(frame, formula, message):
    with pytest.raises(FormulaError, match=message):
        build_design(formula, frame)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("I(2 * a^2 + 1)", lambda d: 2 * d.a**2 + 1),
        ("I(-a^2)", lambda d: -(d.a**2)),
        ("I(k^-1.5 > 0.2)", lambda d: d.k < 3),
        ("I(a > 0 & b < 1.5 | k == 0)", lambda d: ((d.a > 0) & (d.b < 1.5)) | (d.k == 0)),
        ("I((a > 0) + (b > 1.5))", lambda d: (d.a > 0) * 1 + (d.b > 1.5)),
        ("I(g == 'q')", lambda d: d.g == "q"),
        ("I(g %in% c('p', 'r'))", lambda d: d.g != "q"),
        ("ifelse(g != 'q', a, 0)", lambda d: d.a.where(d.g != "q", 0)),
        ("log(b, 2)", lambda d: np.log2(d.b)),
        ("np.sin(2 * np.pi * b)", lambda d: np.sin(2 * np.pi * d.b)),
        ("center(a)", lambda d: d.a - d.a.mean()),
        ("scale(log(b))", lambda d: (np.log(d.b) - np.log(d.b).mean()) / np.log(d.b).std()),
        ("I(a / sd(a) - median(b))", lambda d: d.a / d.a.std() - d.b.median()),
    ],
)
def test_calculations(frame, expression, expected):
    x = build_design(f"y ~ {expression}", frame).x
    np.testing.assert_allclose(x[:, 0], expected(frame), rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize(
    "name",
    [
        "my col",
        "Intercept",
        "class",
        "in",
        "Sepal.Length",
        "µg",
        "1",
        ".",
        "a~b(",
        "it's",
        "x`y",
        "C",
        "offset",
    ],
)
def test_awkward_names(frame, name):
    data = frame[["y", "b"]].rename(columns={"b": name})
    quoted = f"`{name.replace('`', '``')}`"
    design = build_design(f"y ~ . + log({quoted})", data)
    assert design.columns == (name, f"log({quoted})")
    assert design.terms[0].factors == {name}
    np.testing.assert_array_equal(design.x, np.c_[frame.b, np.log(frame.b)])


def test_dotted_names_and_keywords_need_no_backticks(frame):
    data = frame.rename(columns={"a": "Sepal.Length", "b": "yield"})
    design = build_design("log(yield) ~ abs(Sepal.Length)", data)
    np.testing.assert_array_equal(design.response.y, np.log(frame.b))


def test_a_column_named_like_a_term_is_refused(frame):
    with pytest.raises(FormulaError, match="'a:b'"):
        build_design("y ~ `a:b` + a:b", frame.assign(**{"a:b": frame.k}))


@pytest.mark.parametrize(
    "term", ["log(z)", "scale(log(z))", "bs(log(z), df=4)", "I(sqrt(z - 1) > 0.5)"]
)
def test_an_undefined_value_is_named_with_its_own_row(frame, term):
    frame["z"] = frame.b.mask(frame.index == 9, 0)
    frame.loc[2, "y"] = np.nan
    with pytest.raises(DataError, match=r"(infinite|undefined) in row 10\b"):
        build_design(f"y ~ {term}", frame)


def test_long_sums_and_too_many_products():
    rng = np.random.default_rng(0)
    data = {f"x{j}": rng.normal(size=5) for j in range(1500)}
    formula = f"x0 ~ {' + '.join(list(data)[1:])} + x1:x2"
    assert len(build_design(formula, data).terms) == 1500
    with pytest.raises(TooLargeError, match="limit"):
        build_design("x0 ~ .^2", data)


def test_formula_columns():
    formula = "cbind(s, n - s) ~ . - id + C(`my g`, Sum):log(x) + offset(t)"
    assert formula_columns(formula) == ["s", "n", "id", "my g", "x", "t"]
