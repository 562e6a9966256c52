"""The slow twin of the searches: every subset in turn, by NumPy's least squares."""

from itertools import combinations
from math import comb, lgamma

import numpy as np
import pandas as pd

import pepbayes as pb


def simulated(n, p, seed=0, effects=(1.0, 0.5, 0.3), correlation=0.5):
    random = np.random.default_rng(seed)
    x = random.standard_normal((n, p)) + correlation * random.standard_normal((n, 1))
    data = pd.DataFrame(x, columns=[f"x{j}" for j in range(p)])
    data["y"] = x[:, : len(effects)] @ effects + random.standard_normal(n)
    return data


def prior_weight(model, free, prior, heredity=True):
    """The model prior by its definition, for a set of term names, up to a constant."""

    def parents(term):
        return [t for t in free if heredity and set(t.split(":")) < set(term.split(":"))]

    allowed = [term for term in free if set(parents(term)) <= set(model)]
    if not set(model) <= set(allowed) or (
        prior.max_size is not None and len(model) > prior.max_size
    ):
        return 0.0
    if isinstance(prior, pb.model_priors.Uniform):
        return 1.0
    if isinstance(prior, pb.model_priors.Bernoulli):
        chance = dict(zip(free, np.broadcast_to(prior.probability, len(free)), strict=True))
        return np.prod([chance[t] if t in model else 1 - chance[t] for t in allowed])

    def log_beta(a, b):
        return lgamma(a) + lgamma(b) - lgamma(a + b)

    log_weight = 0.0
    for order in {term.count(":") * heredity for term in free}:
        m, s = (sum(t.count(":") * heredity == order for t in ts) for ts in (allowed, model))
        log_weight += log_beta(prior.a + s, prior.b + m - s) - log_beta(prior.a, prior.b)
    return np.exp(log_weight)


def posterior(fit):
    """A frame of terms, log_bf and prob for every model with positive probability, best first."""
    design, space = fit.analysis.design, fit.analysis.space
    columns = {term.name: list(term.columns) for term in design.terms}
    free = [name for name in fit.terms if name not in fit.kept]
    root = np.sqrt(design.response.weights)
    x = (design.x - design.x.mean(axis=0)) / design.x.std(axis=0)

    def least_squares(model):
        used = [column for term in (*fit.kept, *model) for column in columns[term]]
        matrix = np.column_stack([root, x[:, used] * root[:, None]])
        _, rss, rank, _ = np.linalg.lstsq(
            matrix, (design.response.y - design.response.offset) * root, rcond=1e-9
        )
        return matrix.shape[1], rss[0] if rank == matrix.shape[1] < fit.n else np.nan

    largest = len(free) if space.prior.max_size is None else space.prior.max_size
    assert sum(comb(len(free), size) for size in range(largest + 1)) < 10**6
    rows = [
        (tuple(t for t in fit.terms if t in (*fit.kept, *model)), weight, *least_squares(model))
        for size in range(largest + 1)
        for model in combinations(free, size)
        if (weight := prior_weight(model, free, space.prior, space.heredity))
    ]
    table = pd.DataFrame(rows, columns=["terms", "prior", "k", "rss"]).dropna()
    k0, rss0 = least_squares(())
    table["log_bf"] = pb.log_bayes_factor(
        fit.n,
        table["k"].to_numpy(),
        k0,
        np.minimum(table["rss"].to_numpy() / rss0, 1),
        fit.prior,
        candidates=sum(len(columns[term]) for term in free),
    )
    weight = table["prior"] * np.exp(table["log_bf"] - table["log_bf"].max())
    return table.assign(prob=weight / weight.sum()).sort_values("prob", ascending=False)


def inclusion(fit, table):
    return [table["prob"][[term in terms for terms in table["terms"]]].sum() for term in fit.terms]
