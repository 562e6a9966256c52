"""The default prior against values from brute force."""

import numpy as np
import pytest

import pepbayes as pb
from tests.support import public, reference

STAGED = reference("staged")["cases"]
LIKELIHOODS = {case["name"]: case for case in reference("likelihoods")["cases"]}


@pytest.mark.parametrize("case", STAGED, ids=lambda case: case["formula"][:40])
def test_staged_pep(case):
    data, formula = public(case["file"].removesuffix(".csv")), case["formula"]
    linear = case["family"] == "gaussian"
    tolerance = 1e-6 if linear else 1e-5
    options = {"family": case["family"]} | ({} if linear else {"dispersion": 0})
    fit = pb.select(formula, data, keep=case["keep"], **options)

    assert fit.prior == "staged-pep"
    assert fit.inclusion.drop(case["keep"], errors="ignore").to_dict() == pytest.approx(
        case["inclusion"], abs=tolerance
    )
    if len(case["inclusion"]) > 1:  # a lone term has no order
        assert sorted(fit.first) == sorted(case["first"])
    models = fit.models(top=1000)
    full = models.log_bf[models.terms.map(len).idxmax()]
    assert full == pytest.approx(case["full_log_bf"], abs=tolerance)
    if linear:
        fitted = fit.predict(data.head(len(case["fitted_first5"])))["mean"]
        np.testing.assert_allclose(fitted, case["fitted_first5"], rtol=tolerance)

    response, terms = formula.split(" ~ ")
    offsets = [term for term in terms.split(" + ") if term.startswith("offset")]
    reduced = f"{response} ~ {' + '.join(['1', *case['keep'], *offsets])}"
    test = pb.bayes_factor(formula, reduced, data, **options)
    assert test.log_bf == pytest.approx(case["test_log_bf"], abs=tolerance)


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("overdispersed-binomial", 1e-5), ("negative-binomial", 1e-5), ("poisson", 1e-3)],
)
def test_dispersion_and_sample_size(name, tolerance):
    case = LIKELIHOODS[name]
    data = public(case["file"].removesuffix(".csv"))
    family = "binomial" if case["family"] == "binomial" else "poisson"
    for prior, key in (("cr-pep", "inclusion"), ("bic", "inclusion_bic")):
        fit = pb.select(case["formula"], data, family, prior)
        found = fit.details["dispersion_test"], fit.dispersion, fit.sample_size
        assert found == pytest.approx((case["T"], case["alpha"], case["N"]), rel=1e-6)
        assert list(fit.inclusion) == pytest.approx(list(case[key].values()), abs=tolerance)
