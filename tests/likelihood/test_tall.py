"""The quadratic stand-in for many rows, against exact enumeration and the exact sampler."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import pepbayes as pb

N = 6000


@cache
def table(kind):
    """Two clear effects and four borderline ones, with something awkward beside them."""
    random = np.random.default_rng(list(kind.encode()))
    x = random.normal(size=(N, 8)) + 0.6 * random.normal(size=(N, 1))
    data, scale = pd.DataFrame(x).add_prefix("x"), 2.5 if kind == "rare events" else 1
    eta = x[:, :2] @ [0.6, -0.4] + scale * x[:, 2:6] @ [0.09, -0.08, 0.07, -0.1]
    if kind == "twins":
        data["x7"] = data.x0 + 0.02 * data.x7
    if kind in ("rare level", "separated"):
        data["x7"] = 1.0 * (np.arange(N) < 14)
        eta += data.x7.to_numpy() * (50 if kind == "separated" else 1.6)
    if kind == "factors":
        data["x6"], data["x7"] = (pd.Categorical(random.integers(k, size=N)) for k in (3, 5))
        eta += 0.2 * (data.x6 == 1).to_numpy() + 0.3 * data.x7.cat.codes.to_numpy()
    if kind == "counts":
        return data.assign(y=random.poisson(np.exp(0.5 * eta)))
    if kind == "survival":
        wait = random.exponential(np.exp(-0.5 * eta))
        return data.assign(time=np.minimum(wait, 2), y=1 * (wait < 2))
    return data.assign(y=1 * (random.random(N) < expit(eta - 3 * (kind == "rare events"))))


CASES = {
    "plain": {},
    "twins": {},
    "rare events": {},
    "rare level": {},
    "separated": {},
    "factors": {},
    "counts": {"family": "poisson", "keep": "x1"},
    "nothing": {"formula": "y ~ I(x6 - x7) + I(x6^2) + I(x7^2) + I(x6 * x7)"},
    "limited": {"model_prior": "uniform(max_size=3)"},
    "kept": {"link": "probit", "prior": "hyper-g-n", "keep": ["x0", "x2"]},
    "survival": {"family": "cox", "formula": "Surv(time, y) ~ ."},
}


def select(kind, **options):
    given = {"formula": "y ~ .", "family": "binomial"} | CASES[kind] | options
    return pb.select(data=table(kind), threads=1, progress=False, **given)


@pytest.mark.parametrize("kind", CASES)
def test_sampling_agrees_with_exact_enumeration(kind):
    exact = select(kind, method="enumerate")
    quick = select(kind, method="mcmc", precision=0.002)
    assert exact.details["algorithm"] == "large-sample"
    assert quick.details["algorithm"] == "quadratic"
    assert quick.inclusion_error.max() < 0.004
    assert ((quick.inclusion - exact.inclusion).abs() <= 4 * quick.inclusion_error + 1e-4).all()
    both = quick.models(20).merge(exact.models(None), on="terms", suffixes=("", "_exact"))
    assert ((both.log_bf - both.log_bf_exact).abs() <= 4 * both.log_bf_error + 1e-3).all()


@pytest.mark.parametrize("kind", ["plain", "rare events", "rare level", "separated", "counts"])
def test_draws_agree_with_the_exact_sampler(kind, monkeypatch):
    quick = select(kind, method="enumerate").coefficients()
    monkeypatch.setattr("pepbayes.likelihood.large_sample.is_tall", lambda data: False)
    exact = select(kind, method="enumerate", draws=1600).coefficients()
    for name in ("mean", "sd"):
        error = np.hypot(quick[f"{name}_error"], exact[f"{name}_error"])
        assert ((quick[name] - exact[name]).abs() <= 4 * error).all()


def test_matched_bayes_factors_agree_with_exact_enumeration(monkeypatch):
    formula = "y ~ x0*x1 + x2*x3 + x4*x6 + I(x0^2)"
    exact = select("twins", formula=formula, method="enumerate")
    monkeypatch.setattr("pepbayes.search.listing.affordable", lambda *_: False)
    quick = select("twins", formula=formula, method="mcmc")
    resolved = exact.matched_log_bf.abs() < 13
    miss = (quick.matched_log_bf - exact.matched_log_bf).abs()
    assert resolved.sum() > 5
    assert (miss <= 4 * quick.matched_log_bf_error + 0.02)[resolved].all()


def test_a_poor_expansion_gives_way_to_exact_scores(monkeypatch):
    monkeypatch.setattr("pepbayes.likelihood.tall.stand_in._LARGEST_SPREAD", 1e-9)
    assert select("rare events", method="mcmc").details["algorithm"] == "large-sample"


def test_the_dispersion_and_the_stages_are_those_of_plain_fits(monkeypatch):
    data, random = table("factors"), np.random.default_rng(0)
    mean = np.exp(0.4 * data.x0 + 0.2 * data.x7.cat.codes) * random.gamma(2, 0.5, N)
    data = data.assign(y=random.poisson(mean))
    quick = pb.select("y ~ x0 + x1 + x6 + x7", data, "poisson")
    for module in ("large_sample", "dispersion"):
        monkeypatch.setattr(f"pepbayes.likelihood.{module}.is_tall", lambda data: False)
    plain = pb.select("y ~ x0 + x1 + x6 + x7", data, "poisson")
    assert quick.first == plain.first == ["x0", "x7"]
    assert quick.dispersion == pytest.approx(plain.dispersion, rel=1e-4)
    assert quick.details["dispersion_test"] == pytest.approx(plain.details["dispersion_test"])
