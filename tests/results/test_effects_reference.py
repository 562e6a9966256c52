"""One model under a flat prior, against emmeans and against g-computation written out here."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import pepbayes as pb
from tests.support import REFERENCE

EMMEANS = pd.read_csv(REFERENCE / "effects" / "emmeans.csv").groupby(["case", "kind"])
VARIABLES = {"linear": "delay", "logistic": "schooling", "poisson": "health"}


def rows(case):
    if case == "linear":
        return pb.datasets.recall().query("(index + 1) % 7 != 0")
    if case == "poisson":
        return pb.datasets.visits()
    data = pb.datasets.election()
    return data.assign(schooling=pd.cut(data.education, [0, 3, 5, 7]).astype(str))


@cache
def ours(case, kind):
    fit = fitted(case)
    return getattr(fit, kind)(VARIABLES[case], model=fit.terms)


@cache
def fitted(case):
    formula, options = {
        "linear": ("words ~ method * delay + room + age", {}),
        "logistic": ("vote ~ schooling * own_view + age", {"family": "binomial", "event": "Dole"}),
        "poisson": (
            "visits ~ health + deductible * diseases",
            {"family": "poisson", "dispersion": 0},
        ),
    }[case]
    return pb.select(formula, rows(case), prior="bic", **options)


@pytest.mark.parametrize("kind", ["means", "effects"])
def test_a_linear_model_gives_what_emmeans_gives(kind):
    table, expected = ours("linear", kind), EMMEANS.get_group(("linear", kind))
    np.testing.assert_allclose(table["mean"], expected["estimate"], rtol=1e-9)
    for end in ("lower", "upper"):
        assert (abs(table[end] - expected[end].to_numpy()) < 4 * table["interval_error"]).all()


@pytest.mark.parametrize("kind", ["means", "effects"])
@pytest.mark.parametrize("case", ["logistic", "poisson"])
def test_other_models_are_close_to_the_delta_method(case, kind):
    """emmeans plugs the estimate in, which differs from a posterior mean by a term in 1 / n."""
    table, expected = ours(case, kind), EMMEANS.get_group((case, kind))
    assert (abs(table["mean"].to_numpy() - expected["estimate"]) < 0.1 * expected["se"]).all()
    np.testing.assert_allclose(table["sd"], expected["se"], rtol=0.04)


def columns(case, data, levels):
    groups = np.column_stack([data[VARIABLES[case]] == level for level in levels]) * 1.0
    if case == "logistic":
        return np.column_stack([groups, groups * data[["own_view"]].to_numpy(), data.age])
    return np.column_stack(
        [groups, data.deductible, data.diseases, data.deductible * data.diseases]
    )


@pytest.mark.parametrize("case", ["logistic", "poisson"])
def test_other_models_match_direct_g_computation(case):
    data, name = rows(case), VARIABLES[case]
    levels, inverse = sorted(data[name].unique()), expit if case == "logistic" else np.exp
    y = (data.vote == "Dole" if case == "logistic" else data.visits).to_numpy(float)
    x = columns(case, data, levels)
    beta = np.zeros(x.shape[1])
    for _ in range(50):
        mean = inverse(x @ beta)
        information = x.T * (mean * (1 - mean) if case == "logistic" else mean) @ x
        beta += np.linalg.solve(information, x.T @ (y - mean))
    draws = np.random.default_rng(0).multivariate_normal(beta, np.linalg.inv(information), 10_000)
    set_to = (columns(case, data.assign(**{name: level}), levels) for level in levels)
    means = np.array([inverse(each @ draws.T).mean(axis=0) for each in set_to])
    for kind, values in (("means", means), ("effects", means[1:] - means[0])):
        # These are the errors of a difference between two runs of 10,000 independent draws.
        table, error = ours(case, kind), values.std(axis=1) * np.sqrt(2 / 10_000)
        assert (abs(table["mean"] - values.mean(axis=1)) < 4 * error).all()
        for end, share in (("lower", 0.025), ("upper", 0.975)):
            assert (abs(table[end] - np.quantile(values, share, axis=1)) < 4 * 2.7 * error).all()
