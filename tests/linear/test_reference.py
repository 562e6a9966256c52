"""Agreement with PEPBVS, BAS, BayesVarSel and BMS."""

import numpy as np
import pandas as pd
import pytest

import pepbayes as pb
from tests.support import public, reference


def cases(kind):
    found = [(name, case) for name in ("uscrime", "hald") for case in reference(name).get(kind, [])]
    return [pytest.param(name, case, id=f"{name}-{case['prior']}") for name, case in found]


@pytest.mark.parametrize(("name", "case"), cases("cases"))
def test_selection(name, case):
    data = public(name)
    fit = pb.select(case["formula"], data, prior=case["prior"], model_prior=case["model_prior"])
    assert fit.inclusion.to_dict() == pytest.approx(case["inclusion"], abs=1e-6)
    ours, theirs = fit.models(10), pd.DataFrame(case["top_models"])
    assert list(map(set, ours["terms"])) == list(map(set, theirs["terms"]))
    assert np.abs(ours[["log_bf", "prob"]] - theirs[["log_bf", "prob"]]).max(axis=None) < 1e-6
    if "fitted_first5" in case:
        fitted = fit.predict(data.head(5))["mean"].tolist()
        assert fitted == pytest.approx(case["fitted_first5"], rel=1e-6)
    for key, column in (("coef_mean", "mean"), ("coef_sd", "sd")):
        if key in case:
            assert fit.coefficients()[column][1:].to_dict() == pytest.approx(case[key], rel=1e-6)


@pytest.mark.parametrize(("name", "case"), cases("tests"))
def test_nested_models(name, case):
    test = pb.bayes_factor(case["full"], case["reduced"], public(name), prior=case["prior"])
    assert test.log_bf == pytest.approx(case["log_bf_reduced_as_reference"], abs=1e-6)


def test_sampling_the_growth_data():
    case = reference("fls")["cases"][0]
    fit = pb.select("y ~ .", pb.datasets.growth(), prior="g")
    assert fit.method == "mcmc"
    gap = abs(fit.inclusion - pd.Series(case["inclusion"]))
    assert (gap < case["tolerance"]["inclusion"] + 3 * fit.inclusion_error).all()
    assert set(fit.best_model) == set(case["top_models"][0]["terms"])
    assert fit.models(1)["log_bf"][0] == pytest.approx(case["top_models"][0]["log_bf"], abs=1e-6)


def test_the_ozone_data_against_all_of_their_models():
    data, truth = public("ozone35"), pd.Series(reference("ozone35_exact")["cases"][0]["inclusion"])
    fits = [pb.select("y ~ .", data, prior="pep", seed=seed) for seed in range(50)]
    assert fits[0].details["stopped_by"] == "precision"
    assert abs(fits[0].inclusion - truth).max() < 0.02
    assert np.mean([abs(fit.inclusion - truth) <= 2 * fit.inclusion_error for fit in fits]) >= 0.9
