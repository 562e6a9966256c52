import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.interpolate import BSpline, CubicSpline

from pepbayes.design import build_design
from pepbayes.errors import DataError, FormulaError, OptionError
from tests.support import case


def same_span(x, other):
    x, other = (np.c_[np.ones(len(x)), each] for each in (x, other))
    ranks = {np.linalg.matrix_rank(each) for each in (x, other, np.c_[x, other])}
    return ranks == {x.shape[1]}


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.astype(object),
        lambda d: d.astype({"g": "category", "h": "string"}),
        lambda d: d.to_dict("list"),
        lambda d: d.set_axis(["row"] * len(d)),
        pl.from_pandas,
        lambda d: pl.from_pandas(d).with_columns(pl.col("g").cast(pl.Categorical)),
        pa.Table.from_pandas,
    ],
)
def test_kinds_of_table_agree(frame, convert):
    frame["flag"] = pd.array(frame.a > 0, "boolean")
    frame.loc[1, "a"] = frame.loc[4, "g"] = frame.loc[6, "flag"] = None
    expected, design = build_design("y ~ .", frame), build_design("y ~ .", convert(frame))
    assert design.columns == ("a", "b", "g[T.q]", "g[T.r]", "h[T.v]", "k", "flag[T.True]")
    assert design.x.flags.f_contiguous
    assert sorted(set(range(60)) - set(design.rows)) == [1, 4, 6]
    np.testing.assert_array_equal(design.x, expected.x)


def test_missing_rows_are_dropped_before_transforms_and_levels(frame):
    frame.loc[frame.g == "p", "a"] = np.nan
    design = build_design("y ~ center(b) + g + a", frame.astype({"g": "category"}))
    assert design.columns == ("center(b)", "g[T.r]", "a")
    assert design.x[:, 0].mean() == pytest.approx(0, abs=1e-15)
    assert design.notes == (
        "Dropped 20 of 60 rows with a missing value in a (20). With missing='impute' (--incomplete "
        "impute), 20 of them would stay; without a, 20 would.",
    )


@pytest.mark.parametrize(
    ("column", "message"),
    [("x3_inf", "infinite in row 6"), ("flat", "constant"), ("blank", "wholly missing")],
)
def test_bad_values(column, message):
    with pytest.raises(DataError, match=f"'{column}' is {message}"):
        build_design(f"y ~ x1 + {column}", case("bad_values"))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([*range(59), "oops"], "row 60 has 'oops'"),
        ([*map(str, range(59)), "<5"], "row 60 has '<5'"),
        (["1", "2"] * 30, "stored as text"),
        ([f"P{i}" for i in range(60)], "identifier"),
        (pd.Categorical([f"P{i}" for i in range(60)]), "identifier"),
        (pd.date_range("2020-01-01", periods=60), "dates"),
        (["01/02/2020", "02/02/2020"] * 30, "dates"),
        (["5%", "10%"] * 30, "units"),
        (["Male", "male", "female"] * 20, r"letter case. Write lower\(z\)"),
        (["good", "good.", "poor"] * 20, "'good' and 'good.', which differ only in a full stop"),
        (["A", "\uff21", "B"] * 20, "the form of a character"),
        (["same"] * 60, "constant"),
        ([[1, 2]] * 60, "lists"),
        ([1j] * 60, "complex"),
    ],
)
def test_misleading_columns_are_refused(frame, values, message):
    with pytest.raises(DataError, match=message):
        build_design("y ~ .", frame.assign(z=values))


@pytest.mark.parametrize("name", ["id", "patient_id", "PatientID", "Unnamed: 0"])
def test_row_numbers_enter_only_when_named(frame, name):
    frame[name] = np.arange(60)
    with pytest.raises(DataError, match=name):
        build_design("y ~ .", frame)
    assert name in build_design(f"y ~ . + `{name}`", frame).columns
    assert name not in build_design(f"y ~ . - `{name}`", frame).columns


@pytest.mark.parametrize(
    ("term", "values", "labels"),
    [
        ("C(z)", [1, 2, "3+"], ["T.2", "T.3+"]),
        ("C(z)", [10.0, 9.0, 2.5], ["T.9", "T.10"]),
        ("C(z)", [2**60, 2**60 + 1, 1], [f"T.{2**60}", f"T.{2**60 + 1}"]),
        ("z", ["None", "NA", " NA "], ["T.None"]),
        ("z", ["a", "b c", "b\u00a0 c"], ["T.b c"]),
        ("lower(z)", ["Male", "male", "female"], ["T.male"]),
        ("C(z, levels=['aa', 'Aa', 'AA'])", ["AA", "Aa", "aa"], ["T.Aa", "T.AA"]),
        ("C(z, Treatment('[0,1)'))", ["[0,1)", "A", "B"], ["T.A", "T.B"]),
    ],
)
def test_levels(frame, term, values, labels):
    design = build_design(f"y ~ {term}", frame.assign(z=values * 20))
    assert design.columns == tuple(f"{term}[{label}]" for label in labels)


@pytest.mark.parametrize(
    ("contrasts", "matrix"),
    [
        ("base='q'", [[1, 0], [0, 0], [0, 1]]),
        ("contr.treatment(base='q')", [[1, 0], [0, 0], [0, 1]]),
        ("contr.SAS", [[1, 0], [0, 1], [0, 0]]),
        ("Sum", [[1, 0], [0, 1], [-1, -1]]),
        ("contr.helmert", [[-1, -1], [1, -1], [0, 2]]),
        ("contr.diff", np.array([[-2, -1], [1, -1], [1, 2]]) / 3),
        ("contr.poly", np.array([[-1, 1], [0, -2], [1, 1]]) / np.sqrt([2, 6])),
    ],
)
def test_contrasts(frame, contrasts, matrix):
    x = build_design(f"y ~ C(g, {contrasts})", frame).x
    np.testing.assert_allclose(x[:3], matrix, atol=1e-15)


def test_bases_span_what_scipy_gives(frame):
    a = frame.a.to_numpy()
    knots = np.quantile(a, [0, 1 / 3, 2 / 3, 1])
    expected = {
        "poly(a, 3)": np.c_[a, a**2, a**3],
        "poly(a, 2, raw=TRUE)": np.c_[a, a**2],
        "bs(a, df=5)": BSpline.design_matrix(a, np.pad(knots, 3, "edge"), 3).toarray(),
        "cr(a, df=3)": CubicSpline(knots, np.eye(4), bc_type="natural")(a),
        "cr(a, df=3, constraints='center')": CubicSpline(knots, np.eye(4), bc_type="natural")(a),
        "cc(a, df=2)": CubicSpline(knots, np.eye(3)[[0, 1, 2, 0]], bc_type="periodic")(a),
    }
    for term, basis in expected.items():
        design = build_design(f"y ~ {term}", frame)
        assert len(design.terms) == 1
        assert same_span(design.x, basis), term


@pytest.mark.parametrize("terms", ["g*h", "g:h", "g + g:h", "C(g, Sum)*h"])
@pytest.mark.parametrize("empty", [None, "pu", "pv", "rv"])
def test_interactions_span_the_cells_with_data(frame, terms, empty):
    data = frame[frame.g + frame.h != empty]
    design = build_design(f"y ~ {terms}", data)
    assert same_span(design.x, pd.get_dummies(data.g + data.h))
    assert any("no data for 1 of its 6" in note for note in design.notes) == bool(empty)


def test_slopes_by_cell_with_an_empty_cell(frame):
    data = frame[frame.g + frame.h != "pv"]
    cells = pd.get_dummies(data.g + data.h).to_numpy(float)
    assert same_span(
        build_design("y ~ g*h*a", data).x, np.c_[cells, cells * data[["a"]].to_numpy()]
    )


def test_an_interaction_with_nothing_left_is_refused(frame):
    with pytest.raises(DataError, match="'g:h' cannot be estimated"):
        build_design("y ~ g*h", frame[(frame.g != "r") & (frame.g + frame.h != "pv")])


def test_weights_and_offsets(frame):
    before = frame.copy()
    design = build_design("y ~ . + offset(2 * a)", frame, weights="b", offset="k")
    assert [term.name for term in design.terms] == ["g", "h"]
    np.testing.assert_array_equal(design.response.weights, frame.b)
    np.testing.assert_array_equal(design.response.offset, 2 * frame.a + frame.k)
    design = build_design("y ~ a", frame, weights=[np.nan, *frame.b[1:]], offset=frame.k)
    np.testing.assert_array_equal(design.response.offset, frame.k[1:])
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("formula", "options", "error", "message"),
    [
        ("y ~ b", {"weights": "a"}, DataError, "positive"),
        ("y ~ b", {"weights": [1, 2]}, DataError, "each of the 60 rows"),
        ("y ~ b", {"weights": pd.Series(1.0, range(59, -1, -1))}, DataError, "order"),
        ("y ~ b", {"offset": [np.inf] * 60}, DataError, "infinite in row 1"),
        ("y ~ b", {"offset": "y"}, FormulaError, "response"),
        ("y ~ b", {"event": 1}, OptionError, "event"),
        ("y ~ b", {"family": "binomal"}, OptionError, "'binomial'"),
        ("I(0 * y) ~ b", {}, DataError, "constant"),
        ("h ~ b", {}, DataError, "family='binomial'"),
        ("I(0.25 + (a > 0) / 2) ~ b", {"family": "binomial"}, DataError, "fractions"),
        ("g ~ b", {"family": "binomial"}, DataError, "has 3"),
        ("h ~ b", {"family": "binomial", "event": "w"}, OptionError, "not a label"),
        ("h ~ b", {"family": "binomial", "weights": "b"}, OptionError, "cbind"),
        ("I(b > 0) ~ a", {"family": "binomial"}, DataError, "constant"),
        ("cbind(k, 0 * k) ~ a", {"family": "binomial"}, DataError, "constant"),
        ("cbind(k, 2 - k) ~ a", {"family": "binomial"}, DataError, "negative"),
        ("b ~ a", {"family": "poisson"}, DataError, "row 1 has the fractional"),
        ("I(0 * k) ~ offset(a)", {"family": "poisson"}, DataError, "every value is 0"),
        ("k ~ offset(1000 * b)", {"family": "poisson"}, DataError, "logarithm"),
    ],
)
def test_bad_responses_and_options(frame, formula, options, error, message):
    with pytest.raises(error, match=message):
        build_design(formula, frame, **options)


def test_too_few_rows(frame):
    with pytest.raises(DataError, match="no rows"):
        build_design("y ~ a", frame[:0])
    with pytest.raises(DataError, match="Too few rows: 2"):
        build_design("y ~ a", frame[:2])


@pytest.mark.parametrize(
    ("other", "event"),
    [
        (0, 1),
        (1, 2),
        (False, True),
        ("No", "Yes"),
        ("control", "case"),
        ("survived", "died"),
        ("non-smoker", "current"),
        ("unemployed", "employed"),
        ("a", "b"),
        ("Controls", "Cases"),
        ("-", "+"),
        ("ER-", "ER+"),
        ("Survived", "Deceased"),
        ("Living", "Deceased"),
        ("nein", "ja"),
        ("Remission", "Relapse"),
        ("Never", "Exposed"),
        ("relapse-free", "relapse"),
        ("No remission", "Remission"),
        ("Healthy controls", "Asthma"),
        ("other", "Cases"),
        ("F", "T"),
        ("F", "M"),
    ],
)
def test_the_event(frame, other, event):
    frame["y"] = [event, other, other] * 20
    design = build_design("y ~ a", frame, "binomial")
    assert design.encoder.response.event == event
    assert repr(event) in design.notes[0]
    by_order = f"sort order alone; event='{other}'" in design.notes[0]
    assert by_order == (event in (2, "b", "M"))
    assert design.response.y.tolist() == [1, 0, 0] * 20
    assert (
        build_design("y ~ a", frame, "binomial", event=str(other)).response.y.tolist()
        == [0, 1, 1] * 20
    )


def test_grouped_binomial():
    data = {"s": [1, 0, 2, 3], "n": [4, 0, 2, 9], "x": [1, 100, 2, 3]}
    design = build_design("cbind(s, n - s) ~ center(x)", data, "binomial")
    assert np.c_[design.response.y, design.response.trials, design.x].tolist() == [
        [1, 4, -1],
        [2, 2, 0],
        [3, 9, 1],
    ]
    assert design.notes == ("Dropped 1 row with no trials.",)


def test_poisson_exposure(frame):
    design = build_design("k ~ a + offset(log(b))", frame, "poisson")
    np.testing.assert_allclose(design.response.offset, np.log(frame.b), rtol=1e-15)
    assert (design.response.weights == 1).all()


@pytest.mark.parametrize("name", ["patid", "pid", "seqn", "id_number", "case_no", "X", "S.No"])
@pytest.mark.parametrize("start", [0, 1])
def test_columns_that_count_the_rows(frame, name, start):
    frame[name], frame.loc[3, "a"] = np.arange(60) + start, np.nan
    with pytest.raises(DataError, match=f"'{name}' looks like an identifier"):
        build_design("y ~ .", frame)
    assert name in build_design(f"y ~ . + {name}", frame).columns


@pytest.mark.parametrize("name", ["year", "time", "dose", "x", "week_no", "acid"])
def test_fair_predictors_that_run_from_one(frame, name):
    assert name in build_design("y ~ .", frame.assign(**{name: range(1, 61)})).columns
    assert build_design("y ~ .", {"y": frame.y, "X": range(60)}).columns == ("X",)


@pytest.mark.parametrize(
    ("term", "same"),
    [
        ("round(k * 7, -1)", "I(10 * round(k * 7 / 10))"),
        ("np.round(a, decimals=2.0)", "round(a, 2)"),
        ("poly(a, 1 + 1)", "poly(a, 2)"),
        ("bs(a, df=4.0, degree=+2)", "bs(a, df=4, degree=2)"),
        ("cr(a, df=6 / 2)", "cr(a, df=3)"),
        ("I(a * reciprocal(2) * power(2, 64))", "I(a * 2^63)"),
    ],
)
def test_whole_arguments_however_written(frame, term, same):
    x, expected = (build_design(f"y ~ {each}", frame).x for each in (term, same))
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("given", ["formula", "column", "array"])
def test_rows_without_exposure(given):
    data = {"k": [1, 0, 2, 5], "t": [4, 0, 2, 8], "x": [1, 100, 2, 3]}
    data["z"] = [np.log(4), -np.inf, np.log(2), np.log(8)]
    formula = "k ~ center(x)" + " + offset(log(t))" * (given == "formula")
    offset = {"column": "z", "array": data["z"]}.get(given)
    design = build_design(formula, data, "poisson", offset=offset)
    np.testing.assert_allclose(
        np.c_[np.exp(design.response.offset), design.x], [[4, -1], [2, 0], [8, 1]]
    )
    assert design.notes == ("Dropped 1 row with no exposure and no events.",)
    with pytest.raises(DataError, match="row 2, which has events but no exposure"):
        build_design(formula, {**data, "k": [1, 1, 2, 5]}, "poisson", offset=offset)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("cbind(s, f) ~ {}", "binomial"), ("s ~ {} + offset(log(f))", "poisson")],
)
def test_a_contingency_table(formula, family):
    data = {"s": [3, 9, 4, 7], "f": [20, 11, 15, 9], "g": list("abcd")}
    assert build_design(formula.format("g"), data, family).x.tolist() == np.eye(4)[:, 1:].tolist()
    with pytest.raises(DataError, match="identifier"):
        build_design(formula.format("."), data, family)
    with pytest.raises(DataError, match="identifier"):
        build_design("s ~ g", data)
