"""cut() beside R 4.2.2, and the levels that a saved comparison may hold."""

import json
import zipfile

import numpy as np
import pytest

import pepbayes as pb
from pepbayes.design import Encoder, build_design
from pepbayes.errors import DataError, FormulaError

DATA = {"x": [0.5, 1, 2, 2.5, 1000, 1234.5, 3, 7], "y": [3, 1, 4, 1, 5, 9, 2, 6]}


def reloaded(design):
    return Encoder.from_dict(json.loads(json.dumps(design.encoder.to_dict(), allow_nan=False)))


@pytest.mark.parametrize(
    ("options", "levels", "codes"),
    [
        ("3", "(-0.734,412] (823,1.24e+03]", "00001100"),
        ("c(-Inf, 1, 2.5, Inf)", "(-Inf,1] (1,2.5] (2.5,Inf]", "00112222"),
        ("c(0.5, 2, 1234.5), right=FALSE, include.lowest=TRUE", "[0.5,2) [2,1.23e+03]", "00111111"),
        (
            "quantile(x), include.lowest=TRUE",
            "[0.5,1.75] (1.75,2.75] (2.75,255] (255,1.23e+03]",
            "00113322",
        ),
        ("breaks=[0, 1000, 1001, np.inf]", "(0,1000] (1001,Inf]", "00000100"),
        ("c(0, 2, 7, 2000), labels=c('lo', 'hi', 'lo')", "lo hi", "00010011"),
        ("c(2000, 0, 2.345), dig.lab=4", "(0,2.345] (2.345,2000]", "00011111"),
    ],
)
def test_levels_and_codes_are_rs(options, levels, codes):
    design = build_design(f"y ~ cut(x, {options})", DATA)
    assert design.encoder.blocks[0].factors[0].levels == levels.split()
    assert "".join(f"{code:.0f}" for code in design.x @ (1 + np.arange(design.x.shape[1]))) == codes
    np.testing.assert_array_equal(reloaded(design).encode({"x": DATA["x"][2:5]}).x, design.x[2:5])


def test_it_works_inside_other_calls():
    bands = "cut(x, c(0, 2, 7, Inf), labels=c('a', 'b', 'c'))"
    assert build_design(f"y ~ C({bands}, base='c')", DATA).x.sum(axis=0).tolist() == [3, 3]
    assert build_design(f"y ~ I({bands} == 'c')", DATA).x.sum() == 2
    codes = build_design("y ~ cut(x, c(0, 2, 7, Inf), labels=FALSE)", DATA).x.ravel()
    assert codes.tolist() == [1, 1, 1, 2, 3, 3, 2, 2]
    assert build_design("y ~ I(x > quantile(x, 0.75))", DATA).x.sum() == 2


def test_inf_may_still_name_a_column():
    assert build_design("y ~ cut(Inf, c(0, 2, Inf))", DATA | {"Inf": DATA["x"]}).x.sum() == 5


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("cut(x, c(0, 2, 9))", DataError, "row 5: 1000 is outside"),
        ("cut(x, quantile(x))", DataError, "include.lowest=TRUE"),
        ("cut(x)", FormulaError, "needs breaks"),
        ("cut(x, 1)", ValueError, "number of intervals"),
        ("cut(x, 1e9)", FormulaError, "at most 5,000"),
        ("cut(x, c(0, 2, 2, Inf))", FormulaError, "2 comes twice"),
        ("cut(x, 3, labels=c('a', 'b'))", FormulaError, "each of the 3 intervals"),
        ("cut(x, 3, labels=c('a', '', 'b'))", FormulaError, "each of the 3 intervals"),
        ("cut(x, 3, closed=TRUE)", FormulaError, "cut takes a column, then"),
        ("cut(x, x)", FormulaError, "breaks must be a list"),
        ("quantile(x)", FormulaError, "a value for each row"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        build_design(f"y ~ {call}", DATA)


def test_a_new_value_in_no_interval_is_refused():
    with pytest.raises(DataError, match="2000 is outside"):
        build_design("y ~ cut(x, 2)", DATA).encoder.encode({"x": [2000]})


@pytest.mark.parametrize("rows_each", [1, 10])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_compared_identifier_stays_out_of_a_saved_fit(family, rows_each, tmp_path):
    names = np.repeat(["Ann", "Bob", *(f"Secret{i}" for i in range(40))], rows_each)
    data = {"name": names, "y": np.random.default_rng(0).poisson(5, len(names))}
    fit = pb.select("y ~ I(name == 'Ann') + I(name %in% c('Bob'))", data, family, draws=200)
    fit.save(tmp_path / "fit")
    with zipfile.ZipFile(tmp_path / "fit") as archive:
        assert not any(b"Secret" in archive.read(name) for name in archive.namelist())
    predicted = pb.load(tmp_path / "fit").predict({"name": ["Ann", "Secret3", "Newcomer"]})["mean"]
    np.testing.assert_allclose(predicted, fit.predict()["mean"].iloc[[0, -1, -1]])
    with pytest.raises(FormulaError, match="Did you mean 'Ann'"):
        pb.select("y ~ I(name == 'Anne')", data)
