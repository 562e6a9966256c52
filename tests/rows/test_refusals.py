import numpy as np
import pytest

import pepbayes as pb
from tests.rows.simulated import regression, select, with_gaps

DATA = regression(60).assign(
    row=np.arange(60),
    two=np.arange(60) % 2,
    w=2.0,
    total=lambda d: (d["x0"] + d["x1"]).mask(d.index % 7 == 0),
    rare=lambda d: d["x4"].where(d.index < 4),
    same=lambda d: d["unit"] ** 2,
    exact=lambda d: d["x0"] + d["unit"],
    sure=lambda d: d["event"] * 3.0,
    gaps=with_gaps(regression(60), ["x3"])["x3"],
)
IMPUTE, COX = {"missing": "impute"}, {"family": "cox"}


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x0 + (x0 | unit)", {}, "Random slopes"),
        ("y ~ x0 + (1 + x0 | unit)", {}, "Random slopes"),
        ("y ~ x0 + (1 | unit/f)", {}, "nested or crossed"),
        ("y ~ x0 * (1 | unit)", {}, "only in a random intercept"),
        ("y ~ x0 + (1 | unit):x1", {}, "only in a random intercept"),
        ("y ~ x0 - (1 | unit)", {}, "only in a random intercept"),
        ("y ~ x0 + (1 | unit) + (1 | f)", {}, "Two random intercepts"),
        ("y ~ x0 + (1 | units)", {}, "'units'"),
        ("y ~ x0 + (1 | two)", {}, "at least 3 groups"),
        ("y ~ x0 + (1 | row)", {}, "Every row has its own"),
        ("y ~ x0", {"absorb": "row"}, "Every row has its own"),
        ("y ~ x0", {"absorb": ["unit", "f"]}, "one column"),
        ("same ~ x0 + (1 | unit)", {}, "constant within each"),
        ("exact ~ x0 + (1 | unit)", {}, "perfect fit"),
        ("exact ~ x0", {"absorb": "unit"}, "perfect fit"),
        ("exact ~ x0 + C(unit)", {"errors": "robust"}, "perfect fit"),
        *[
            ("y ~ x0 + (1 | unit)", {"prior": prior}, "not derived")
            for prior in ("pep-jeffreys", "eb-local", "bic", "aic", "ep")
        ],
        ("y ~ x0", {"absorb": "unit", "prior": "ep"}, "real rows"),
        (
            "y ~ x0 + (1 | unit)",
            {"cluster": "unit"},
            r"\(1 \| unit\) cannot be combined with cluster",
        ),
        ("y ~ x0 + (1 | unit)", {"absorb": "f"}, "cannot be combined"),
        ("y ~ x0", {"absorb": "unit", "errors": "robust"}, "cannot be combined"),
        ("y ~ gaps", {"absorb": "unit", "cluster": "unit", **IMPUTE}, "cannot be combined"),
        ("y ~ gaps", {"errors": "robust", **IMPUTE}, "cannot be combined"),
        ("event ~ x0 + (1 | unit)", {"family": "binomial"}, "linear models.*cluster='unit'"),
        ("Surv(time, status) ~ x0", {"absorb": "unit", **COX}, r"strata\(unit\)"),
        ("Surv(time, status) ~ x0", {"cluster": "unit", **COX}, "not supported for cox"),
        ("count ~ x0", {"errors": "robust", "family": "ordinal"}, "not supported for ordinal"),
        ("count ~ gaps", {"family": "ordinal", **IMPUTE}, "not supported for ordinal"),
        ("Surv(time, status) ~ gaps + strata(f)", COX | IMPUTE, "strata"),
        ("Surv(I(0 * time), time, status) ~ gaps", COX | IMPUTE, "delayed entry"),
        ("cbind(count, count) ~ gaps", {"family": "binomial", **IMPUTE}, "grouped trials"),
        ("y ~ gaps", {"weights": "w", **IMPUTE}, "precision weights"),
        ("y ~ x0 + x1 + total", IMPUTE, "determine total"),
        ("y ~ x0 + x1 + rare", IMPUTE, "'rare' is observed in only 4 rows"),
        ("y ~ gaps", {"imputations": 100}, "needs missing='impute'"),
        ("y ~ x0", {"missing": "mean"}, "impute"),
        ("y ~ x0", {"errors": "HC3"}, "robust"),
        ("y ~ x0 + x1", {"cluster": "f"}, "more clusters"),
        ("y ~ x0", {"absorb": "unit", "cluster": "f"}, "lies in several"),
        ("y ~ (x0 + x1 + x2 + x3 + x4 + time)^6", {"errors": "robust"}, "too many"),
        ("event ~ x0 + sure", {"family": "binomial", "errors": "robust"}, "separation: sure"),
        ("event ~ gaps + sure", {"family": "binomial", **IMPUTE}, "separation: sure"),
    ],
)
def test_what_is_not_derived_is_refused_by_name(formula, options, message):
    with pytest.raises(ValueError, match=message):
        select(formula, DATA, **options)


@pytest.mark.parametrize(
    ("full", "reduced", "options", "message"),
    [
        ("y ~ x0 + (1 | unit)", "y ~ x0", {}, "same random intercept"),
        ("y ~ 1 + (1 | unit)", "y ~ 0 + (1 | unit)", {}, "without an intercept"),
        ("y ~ 1", "y ~ 0", {"errors": "robust"}, "errors does not apply"),
    ],
)
def test_tests_that_are_not_derived(full, reduced, options, message):
    with pytest.raises(ValueError, match=message):
        pb.bayes_factor(full, reduced, DATA, **options)


@pytest.mark.parametrize("options", [{"absorb": "unit"}, {"cluster": "unit"}, {}])
def test_a_dot_leaves_out_the_groups_and_rows_without_one_are_dropped(options):
    data = DATA[["y", "x0", "unit"]].assign(unit=DATA["unit"].mask(DATA.index < 2))
    fit = select("y ~ ." if options else "y ~ (1 | `unit`) + .", data, **options)
    assert (fit.terms, fit.n) == (["x0"], 58)
