"""How well a selection found the model that the data came from."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.special import comb

import pepbayes as pb

# Sampling imaginary data then has an error far below the spread over data sets.
PRECISION = 0.04
# The source texts allow for no overdispersion, and take the rows as the sample size.
AS_PUBLISHED = {"dispersion": 0, "sample_size": "rows"}


def score(data: pd.DataFrame, truth: Collection[str], prior: str, family: str) -> dict[str, float]:
    """The true model's probability, and whether it is the best model, under two model priors.

    One fit serves both: against the uniform prior, the beta-binomial(1, 1) prior divides a model's
    weight by the number of models of its size.
    """
    covariates = data.shape[1] - 1
    fit = pb.select(
        "y ~ .",
        data,
        family=family,
        prior=prior,
        model_prior="uniform",
        method="enumerate",
        top=2**covariates,
        precision=PRECISION,
        threads=1,
        progress=False,
        **AS_PUBLISHED,
    )
    models = fit.models(top=None)
    is_true = np.array([set(terms) == set(truth) for terms in models["terms"]])
    uniform = models["prob"].to_numpy()
    weights = uniform / comb(covariates, [len(terms) for terms in models["terms"]])
    scores = {}
    for name, prob in (("uniform", uniform), ("beta_binomial", weights / weights.sum())):
        scores[f"prob_{name}"] = prob[is_true].sum()
        scores[f"hit_{name}"] = float(is_true[prob.argmax()])
    return scores


def rates(results: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """By group: data sets, refusals, and the median probabilities and hit rates of the rest."""
    return results.groupby(by).agg(
        data_sets=("data_set", "size"),
        refused=("prob_uniform", lambda prob: prob.isna().sum()),
        prob_uniform=("prob_uniform", "median"),
        hit_uniform=("hit_uniform", "mean"),
        prob_beta_binomial=("prob_beta_binomial", "median"),
        hit_beta_binomial=("hit_beta_binomial", "mean"),
    )
