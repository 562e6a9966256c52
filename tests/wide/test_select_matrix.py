"""`select_matrix` is `select`, whatever holds the columns."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pepbayes as pb
from pepbayes.design import matrix
from tests.families.simulated import KINDS, simulated

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 3, (90, 5))
Y = X[:, 1] + RANDOM.normal(size=90)
FRAME = pd.DataFrame(X).add_prefix("x")


@pytest.fixture(autouse=True)
def never_copied(monkeypatch):
    monkeypatch.setattr(matrix, "_CELLS_COPIED", 0)


@pytest.mark.parametrize(
    "x",
    [
        *(X.astype(kind) for kind in ("int8", "uint16", "float16", "float32", ">f8")),
        np.asfortranarray(X),
        *(kind(X) for kind in (sparse.csr_matrix, sparse.csc_array, sparse.coo_array)),
        FRAME,
        FRAME.astype("Int8"),
        FRAME.astype(pd.SparseDtype("int8", 0)),
        X.tolist(),
    ],
    ids=lambda x: f"{type(x).__name__} {getattr(x, 'dtype', '')}",
)
def test_any_type_gives_what_a_formula_gives(x, tmp_path):
    y, counts = np.where(np.arange(90) == 4, np.nan, Y), np.arange(90) % 3
    fit = pb.select_matrix(x, y, keep=[2], frequencies=counts)
    expected = pb.select("y ~ .", FRAME.assign(y=y), keep="x2", frequencies=counts)
    pd.testing.assert_frame_equal(fit.coefficients(), expected.coefficients())
    pd.testing.assert_frame_equal(fit.predict(), expected.predict())
    pd.testing.assert_frame_equal(fit.effects("x1"), expected.effects("x1"))
    fit.save(tmp_path / "fit", rows=True)
    pd.testing.assert_frame_equal(pb.load(tmp_path / "fit").predict(x), expected.predict(FRAME))


@pytest.mark.parametrize("kind", KINDS)
def test_every_family(kind):
    (formula, options), data = KINDS[kind], simulated(kind)
    own = {"offset": np.log(data["t"])} if "offset" in formula else {}
    if "strata" in formula:
        own["strata"] = data["set" if "set" in data else "site"]
    y = {"cox": ["time", "y"], "cox-entry": ["entry", "time", "y"]}.get(kind, "y")
    fit = pb.select_matrix(data[["a", "b"]], data[y], draws=200, **options, **own)
    expected = pb.select(formula, data, draws=200, **options)
    pd.testing.assert_frame_equal(fit.coefficients(), expected.coefficients())


def test_a_column_may_hold_the_exposure_or_the_trials():
    x, y = np.column_stack([1 + X[:, 0], X[:, 1:]]), (Y**2).round()
    fit = pb.select_matrix(x, y, "poisson", exposure="x0")
    data = FRAME.assign(x0=x[:, 0], y=y)
    expected = pb.select("y ~ . + offset(log(x0))", data, "poisson")
    pd.testing.assert_frame_equal(fit.predict(x), expected.predict(data))
    grouped = pb.select_matrix(X, np.column_stack([y, x[:, 0]]), "binomial")
    expected = pb.select("cbind(y, f) ~ .", FRAME.assign(y=y, f=x[:, 0]), "binomial")
    pd.testing.assert_series_equal(grouped.inclusion, expected.inclusion)


@pytest.mark.parametrize("options", [{"absorb": "g"}, {"cluster": "g"}, {"errors": "robust"}])
def test_row_options(options):
    data = FRAME.assign(g=np.arange(90) // 3)
    fit, expected = (
        pb.select_matrix(data, Y, **options),
        pb.select("y ~ .", data.assign(y=Y), **options),
    )
    pd.testing.assert_frame_equal(fit.predict(data.to_numpy()), expected.predict(data))


@pytest.mark.parametrize("shape", [(400_000, 20), (400, 60_000)])
def test_the_matrix_never_becomes_doubles_whole(shape):
    x = np.random.default_rng(1).integers(0, 3, shape, np.int8)
    y = x[:, 3] + np.random.default_rng(2).normal(size=len(x))
    options = {"iterations": 128, "draws": 100, "threads": 1}
    pb.select_matrix(x[:100, :2100], y[:100], **options)  # so that compiling is not counted
    tracemalloc.start()
    fit = pb.select_matrix(x, y, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.median_model == ["x3"]
    assert peak < 4 * x.size


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((np.where(X == 2, np.nan, X), Y), {}, "'x0' is nan in row 1"),
        ((sparse.csc_array(np.where(X == 2, np.inf, X)), Y), {}, "is inf in row"),
        ((X.astype(str), Y), {}, "real numbers"),
        ((FRAME.assign(g="a"), Y), {}, "unlike 'g'"),
        ((X[:, 0], Y), {}, "rows and columns"),
        ((X, Y[1:]), {}, "X has 90 rows"),
        ((X, "y"), {}, "the response's values"),
        ((X, X[:, :2]), {}, "y has 2 columns"),
        ((X, Y, "cox"), {}, "time and status"),
        ((FRAME, pd.Series(Y)[::-1]), {}, "different indexes"),
        ((X, Y), {"names": list("abcda")}, "called 'a'"),
        ((X, Y), {"keep": 5}, "from 0 to 4"),
        ((X, Y), {"weights": "w"}, "no column 'w'"),
        ((X, Y), {"strata": X[:, 0]}, "strata"),
        ((X, Y), {"exposure": "x0"}, "exposure is for counts"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        pb.select_matrix(*arguments, **options)


def test_new_rows_need_the_same_columns_and_a_code_is_noted():
    x = np.where(np.arange(90)[:, None] < 3, [-9, 0, 0, 0, 0], X)
    fit = pb.select_matrix(x, Y)
    assert "'x0' has -9" in fit.notes[0]
    with pytest.raises(ValueError, match="4 columns, where 5"):
        fit.predict(X[:, :4])
