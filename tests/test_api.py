import json
import pickle

import numpy as np
import polars
import pytest

import pepbayes as pb
from pepbayes.errors import OptionError, TooLargeError
from tests.linear import plain
from tests.support import case

DATA = plain.simulated(60, 5)


def test_auto_judges_by_size():
    growth = pb.datasets.growth()
    assert pb.select("y ~ .", growth.iloc[:, :25]).method == "enumerate"
    assert pb.select("y ~ .", growth, iterations=1000).method == "mcmc"


@pytest.mark.parametrize(("p", "size"), [(55, r"2\^55"), (200, r"2\^200"), (1500, r"about \d")])
def test_too_large_a_request_is_refused_with_its_size(p, size):
    with pytest.raises(TooLargeError, match=size):
        pb.select("y ~ .", plain.simulated(300, p), method="enumerate")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"family": "normal"}, "Unknown family"),
        ({"method": "exact"}, "Unknown method"),
        ({"prior": "hyperg"}, "Did you mean 'hyper-g'"),
        ({"model_prior": "betabinomial"}, "Did you mean 'beta-binomial'"),
        ({"seed": -1}, "seed"),
        ({"threads": 0}, "threads"),
        ({"precision": 0}, "precision"),
        ({"executor": 4}, "Executor"),
        ({"heredity": "no"}, "heredity"),
        ({"method": "mcmc", "checkpoint": "state"}, "for enumeration"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(OptionError, match=cause):
        pb.select("y ~ .", DATA, **options)


@pytest.mark.parametrize("method", ["auto", "enumerate", "mcmc"])
@pytest.mark.parametrize(("formula", "keep"), [("y ~ 1", []), ("y ~ x0", ["x0"])])
def test_a_single_model(formula, keep, method):
    fit = pb.select(formula, DATA, keep=keep, method=method)
    assert fit.models(None)[["terms", "prob"]].to_numpy().tolist() == [[tuple(keep), 1]]
    assert fit.predict()["mean"].mean() == pytest.approx(DATA["y"].mean())
    assert "Probability" in str(fit)


def test_a_fit_is_plain_data():
    fit = pb.select("y ~ .", polars.from_pandas(DATA), keep="x4")
    plain_values = json.loads(json.dumps(fit.to_dict(), allow_nan=False))
    assert plain_values["inclusion"] == pb.select("y ~ .", DATA, keep="x4").inclusion.to_dict()
    assert pickle.loads(pickle.dumps(fit)).predict(DATA).equals(fit.predict(DATA))


def test_inclusion_bayes_factors():
    fit = pb.select("y ~ x2", DATA, model_prior="bernoulli(0.1)")
    assert np.log(fit.inclusion_bf["x2"]) == pytest.approx(
        pb.bayes_factor("y ~ x2", "y ~ 1", DATA).log_bf
    )


def test_a_nested_test():
    test = pb.bayes_factor("y ~ x0 + x3 + x4", "y ~ x0", DATA)
    assert test.log_bf == pytest.approx(pb.log_bayes_factor(60, 4, 2, test.rss_ratio, "staged-pep"))
    assert test.evidence == "strong evidence for the reduced model"
    assert test.prob == pytest.approx(test.bf / (1 + test.bf))
    assert pb.theory.power(
        n=60, full=4, reduced=2, effect=test.detectable_effect, threshold=10
    ) == pytest.approx(0.8)
    assert json.loads(json.dumps(test.to_dict(), allow_nan=False))["log_bf"] == test.log_bf


def test_an_even_nested_test_has_words_too():
    test = pb.bayes_factor("y ~ x1", "y ~ 1", case("zero_r2"), prior="eb-local")
    assert test.evidence == "no evidence either way"
    assert "o evidence" in str(test)


def test_compare_priors_marks_the_verdicts_that_change():
    data = case("factor_baseline")
    table = pb.compare_priors("y ~ .", data, priors=["pep", "aic"], model_prior="uniform")
    assert table["pep"].equals(pb.select("y ~ .", data, "gaussian", "pep", "uniform").inclusion)
    assert table["verdict_changes"].equals((table["pep"] > 0.5) != (table["aic"] > 0.5))
    assert 0 < table["verdict_changes"].sum() < 3
    with pytest.raises(OptionError, match="two different"):
        pb.compare_priors("y ~ .", data, priors=["pep", pb.priors.PEP()])
