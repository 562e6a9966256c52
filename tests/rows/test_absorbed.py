import numpy as np
import pytest
from numpy.testing import assert_allclose

import pepbayes as pb
from tests.rows.simulated import panel, reloaded, select


@pytest.fixture(scope="module")
def data():
    return panel().assign(total=lambda d: d["x0"] + d["level"])


def both(terms, data, keep=(), **options):
    return (
        select(f"y ~ {terms}", data, absorb="unit", keep=keep, **options),
        select(f"y ~ {terms} + unit", data, keep=[*keep, "unit"], **options),
    )


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("x0 + x1 + x2 + f", {}),
        ("x0 * arm + level + f * x1", {}),
        ("x0 + total + x1 + arm * f", {}),
        ("x0 + x1 + f", {"weights": "w", "offset": "x2", "keep": ["x1"]}),
        ("(x0 + x1 + x2 + w)^2 + f", {"heredity": False}),
        ("x0 + x1 + x2 + f", {"prior": "intrinsic"}),
        ("x0 + x1 + x2 + f", {"prior": "pep-jeffreys"}),
        ("x0 + x1 + x2 + f", {"prior": "bic"}),
    ],
)
def test_absorbing_equals_keeping(data, terms, options):
    absorbed, kept = both(terms, data, **options)
    assert absorbed.not_estimable == kept.not_estimable
    assert absorbed.first == kept.first
    assert_allclose(absorbed.inclusion, kept.inclusion.drop("unit"), atol=1e-8)
    assert_allclose(absorbed.models()["log_bf"], kept.models()["log_bf"], atol=1e-7)
    table = absorbed.coefficients()[["mean", "sd"]].iloc[1:]
    assert not table.index.str.contains("unit").any()
    assert_allclose(table, kept.coefficients().loc[table.index, ["mean", "sd"]], atol=1e-8)
    assert_allclose(absorbed.predict(data)["mean"], kept.predict(data)["mean"], atol=1e-8)


def test_pairs_that_leave_too_few_rows_for_every_term():
    absorbed, kept = both("x0 + x1 + x2 + x3 + x4 + x5 + x6", panel(6, columns=7, sizes=(2, 3)))
    assert absorbed.n_models.value == kept.n_models.value < 2**7
    assert_allclose(absorbed.inclusion, kept.inclusion.drop("unit"), atol=1e-8)


def test_intervals_densities_and_residuals_are_those_of_the_kept_factor(data):
    absorbed, kept = both("x0 + x1 + f", data)
    for interval in ("mean", "observation"):
        one, other = (fit.predict(data[:20], interval=interval) for fit in (absorbed, kept))
        error = np.hypot(one["interval_error"], other["interval_error"])
        assert (abs(one["upper"] - other["upper"]) < 4 * error).all()
    one, other = (fit.log_predictive_density(data[:20]) for fit in (absorbed, kept))
    assert (abs(one - other)["log_density"] < 4 * np.hypot(one["error"], other["error"])).all()
    assert_allclose(absorbed.residuals(), kept.residuals(), atol=1e-8)


def test_what_is_constant_within_groups_is_not_estimable(data):
    fit = select("y ~ x0 + level", data, absorb="unit")
    assert "level is not estimable: it is constant within each unit." in fit.notes
    new = data[data["unit"] == "u00"][:2].assign(level=lambda d: d["level"] + np.array([0, 1]))
    assert fit.predict(new)["mean"].isna().tolist() == [False, True]
    with pytest.raises(ValueError, match=r"level 'new'.*has not seen"):
        fit.predict(new.assign(unit="new"))


def test_a_test_counts_the_groups_and_leaves_out_what_they_absorb(data):
    def test(full, reduced, **options):
        return pb.bayes_factor(f"y ~ {full}", f"y ~ {reduced}", data, progress=False, **options)

    absorbed = test("x0 * arm", "x0", absorb="unit", alternative="less")
    kept = test("unit + x0 * arm", "unit + x0", alternative="less")
    assert absorbed.added == kept.added == ["x0:arm[T.b]"]
    for name in ("log_bf", "reduced_columns", "partial_r2", "detectable_partial_r2"):
        assert getattr(absorbed, name) == pytest.approx(getattr(kept, name))
    assert_allclose(absorbed.estimates(), kept.estimates())
    with pytest.raises(ValueError, match="same model, given a fixed effect for each unit"):
        test("x0 + level", "x0", absorb="unit")


def test_a_saved_fit_gives_any_model(data, tmp_path):
    fit = select("y ~ x0 + x1 + level + f", data, absorb="unit")
    loaded, several = reloaded(fit, tmp_path), data[data.duplicated("unit", keep=False)]
    assert_allclose(loaded.predict(data)["mean"], fit.predict(data)["mean"])
    assert_allclose(loaded.predict(several, model=["x1"]), fit.predict(several, model=["x1"]))
    assert not np.isin(
        data[["y", "x0"]], [*loaded.analysis.groups.x.flat, *loaded.analysis.groups.y]
    ).any()
