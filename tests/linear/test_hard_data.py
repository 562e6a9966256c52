"""Data that break cross-products, against 50-digit arithmetic on the very same doubles."""

import io
from itertools import combinations
from math import comb

import mpmath as mp
import numpy as np
import pandas as pd
import pytest

import pepbayes as pb
from pepbayes.errors import DataError
from tests.linear import exact, plain

# Longley (1967), from NIST's Statistical Reference Datasets: United States government data.
LONGLEY = """y,x1,x2,x3,x4,x5,x6
60323,83.0,234289,2356,1590,107608,1947
61122,88.5,259426,2325,1456,108632,1948
60171,88.2,258054,3682,1616,109773,1949
61187,89.5,284599,3351,1650,110929,1950
63221,96.2,328975,2099,3099,112075,1951
63639,98.1,346999,1932,3594,113270,1952
64989,99.0,365385,1870,3547,115094,1953
63761,100.0,363112,3578,3350,116219,1954
66019,101.2,397469,2904,3048,117388,1955
67857,104.6,419180,2822,2857,118734,1956
68169,108.4,442769,2936,2798,120445,1957
66513,110.8,444546,4681,2637,121950,1958
68655,112.6,482704,3813,2552,123366,1959
69564,114.2,502601,3931,2514,125368,1960
69331,115.7,518173,4806,2572,127852,1961
70551,116.9,554894,4007,2827,130081,1962
"""


def hard(name, p):
    if name == "Longley":
        data = pd.read_csv(io.StringIO(LONGLEY))
        return data.join(plain.simulated(16, p).iloc[:, 6:p].add_prefix("extra_"))
    data = plain.simulated(10**6 if name == "a million rows" else 40, p)
    if name == "shifted response":
        data["y"] += 1e9
    elif name == "nearly equal columns":
        data["x3"] = data["x0"] + 1e-5 * data["x3"]
    elif name == "nearly perfect fit":
        data["y"] = data["x0"] - data["x1"] + 1e-6 * (data["y"] - data["x0"])
    else:
        data = (data * 1024).round() / 1024  # so that the exact sums fit in integers
        data["y"] += data["x3"] / 256
    return data


def exact_cross_products(data):
    columns = np.column_stack([np.ones(len(data)), data.drop(columns="y"), data["y"]])
    if len(data) > 100:
        whole = (columns * 2**18).astype(np.int64)
        assert (whole == columns * 2**18).all()
        return mp.matrix((whole.T @ whole).tolist()) / 2**36
    return mp.matrix(columns).T * mp.matrix(columns)


def exact_rss_ratios(data):
    """By model, from a recursion on Schur complements."""
    ratios = {}

    def visit(matrix, model, j):
        if len(matrix) == 1:
            ratios[model] = matrix[0][0]
            return
        if j >= 0:
            visit([row[1:] for row in matrix[1:]], model, j + 1)
        pivot = matrix[0]
        swept = [
            [a - row[0] * b / pivot[0] for a, b in zip(row[1:], pivot[1:], strict=True)]
            for row in matrix[1:]
        ]
        visit(swept, (*model, j) if j >= 0 else model, j + 1)

    with mp.workdps(50):
        visit(exact_cross_products(data).tolist(), (), -1)
        return {model: rss / ratios[()] for model, rss in ratios.items()}


CASES = [
    "Longley",
    "shifted response",
    "nearly equal columns",
    "nearly perfect fit",
    "a million rows",
]


@pytest.mark.parametrize("p", [6, 11], ids=["listed", "on the tree"])
@pytest.mark.parametrize("name", CASES)
def test_enumeration_and_sampling(name, p):
    data = hard(name, p)
    ratios, names = exact_rss_ratios(data), data.columns.drop("y")
    models = [model for size in range(p + 1) for model in combinations(range(p), size)]
    k, rho = np.array([(len(model) + 1, float(ratios[model])) for model in models]).T
    for prior in ("pep", "hyper-g"):
        log_bf = pb.log_bayes_factor(len(data), k, 1, rho, prior)
        prob = np.exp(log_bf - log_bf.max()) / [comb(p, len(model)) for model in models]
        inclusion = [prob[[j in model for model in models]].sum() / prob.sum() for j in range(p)]
        fit = pb.select("y ~ .", data, prior=prior)
        assert fit.inclusion.to_numpy() == pytest.approx(inclusion, abs=1e-6)
        best = tuple(names.get_indexer(fit.best_model))
        truth = exact.log_bf(prior, len(data), len(best) + 1, 1, ratios[best])
        assert abs(fit.models(1)["log_bf"][0] - truth) <= 1e-7 + 1e-12 * abs(truth)
        sampled = pb.select("y ~ .", data, prior=prior, method="mcmc")
        assert (abs(sampled.inclusion - inclusion) < 4.5 * sampled.inclusion_error + 1e-5).all()


def test_the_certified_longley_coefficients():
    data = pd.read_csv(io.StringIO(LONGLEY))
    table = pb.select("y ~ .", data, prior="bic").coefficients(model=list(data.columns[1:]))
    certified = [-3482258.63459582, 15.0618722713733, -0.358191792925910e-1, -2.02022980381683]
    assert table["mean"][:4].to_numpy() == pytest.approx(certified, rel=1e-9)
    # The posterior is Student's t on 9 degrees of freedom, with NIST's standard errors as scales.
    errors = np.array([890420.383607373, 84.9149257747669])
    assert table["sd"][:2].to_numpy() == pytest.approx(errors * np.sqrt(9 / 7), rel=1e-9)


def test_tiny_posterior_spreads_survive_the_average():
    fit = pb.select("y ~ .", hard("nearly perfect fit", 11), prior="hyper-g")
    sd = fit.coefficients()["sd"]
    assert sd["x0"] < 1e-6
    assert sd["x0"] == pytest.approx(fit.draws()["coefficients"]["x0"].std(), rel=0.04)


@pytest.mark.parametrize("shift", [0, 1e9])
@pytest.mark.parametrize(("n", "p"), [(30, 4), (30, 13), (12, 14)])
def test_a_perfect_fit_is_refused(n, p, shift):
    data = plain.simulated(n, p)
    data["y"] = shift + 2 * data["x0"] - data["x2"]
    with pytest.raises(DataError, match="perfect fit on x0 and x2"):
        pb.select("y ~ .", data)


def test_other_degenerate_data_are_refused():
    data = plain.simulated(30, 3)
    with pytest.raises(DataError, match="constant"):
        pb.select("y ~ .", data.assign(y=2.5))
    with pytest.raises(DataError, match="constant"):
        pb.select("y ~ x1 + offset(x0)", data.assign(y=data["x0"] + 1))
    with pytest.raises(DataError, match="(?i)too few rows"):
        pb.select("y ~ .", data.head(2))
    with pytest.raises(DataError, match="(?i)too few rows"):
        pb.select("y ~ .", data.head(4), keep=["x0", "x1"])
    with pytest.raises(DataError, match="'c' is constant.* so is d. Leave c and d out"):
        pb.select("y ~ .", data.assign(c=[0.3, 0.1 + 0.2] * 15, d=0))


def test_a_kept_column_that_others_determine_changes_nothing():
    data = plain.simulated(30, 3)
    twice = pb.select("y ~ .", data.assign(twice=2 * data["x0"]), keep=["x0", "twice"])
    once = pb.select("y ~ .", data, keep="x0")
    assert twice.inclusion[once.terms].tolist() == pytest.approx(once.inclusion.tolist())
    assert "twice is not estimable" in twice.notes[0]
