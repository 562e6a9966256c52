"""Small problems that the tests of this folder share."""

import numpy as np
import pandas as pd
from scipy.special import expit

import pepbayes as pb
from pepbayes import families
from pepbayes.analysis import Analysis
from pepbayes.design import build_design
from pepbayes.options import Model, Seed
from pepbayes.space.model_priors import Uniform


def select(formula, table, family, prior="published", *arguments, **options):
    """Under the settings of the source texts, unless others are given."""
    prior = families.resolve(family).published_prior if prior == "published" else prior
    published = {"dispersion": 0, "sample_size": "rows" if family == "poisson" else None}
    return pb.select(
        formula, table, family, prior, *arguments, **published | options, progress=False
    )


def problem(family, x, y, w):
    """The formula, table and family for arrays of predictors, responses and weights."""
    table = pd.DataFrame(np.asarray(x, float)).add_prefix("x")
    terms = " + ".join(table)
    table = table.assign(y=y, w=w)
    if family == "poisson":
        return f"y ~ {terms} + offset(log(w))", table, family
    return f"cbind(y, w - y) ~ {terms}", table, family


def simulated(family, n, p, slopes=(0.6, 0.4), w=1, seed=0):
    random = np.random.default_rng(seed)
    x = random.standard_normal((n, p))
    eta = x[:, : len(slopes)] @ slopes
    y = random.poisson(w * np.exp(eta)) if family == "poisson" else random.binomial(w, expit(eta))
    return problem(family, x, y, w)


def prepared(formula, table, family):
    """The data as the PEP priors see them."""
    design = build_design(formula, table, family)
    model = Model(family, dispersion=0, sample_size="rows" if family == "poisson" else None)
    analysis = Analysis.of(design, model, pb.priors.CRPEP(), Uniform(), (), True, Seed())
    return analysis.evidence.integral.data


def named_prior(name):
    """The prior that a key of the reference file, such as "dr_hyper_delta_n", stands for."""
    delta = None if "fixed" in name else "hyper-n" if "delta_n" in name else "hyper"
    if name.startswith("cr"):
        return pb.priors.CRPEP(delta)
    return pb.priors.DRPEP(delta, normalised="unnormalised" not in name)


def by_bits(fit):
    """Log Bayes factors and their errors, where bit j of the position says that term j is in."""
    outcome = fit.model_posterior
    order = np.argsort(np.where(outcome.models >= 0, 2.0**outcome.models, 0).sum(axis=1))
    return outcome.log_bf[order], outcome.log_bf_error[order]


def assert_within(actual, expected, error, slack=0.0):
    """Agreement to four standard errors."""
    miss = np.abs(np.asarray(actual) - expected)
    assert (miss <= 4 * np.asarray(error) + slack).all(), f"{actual} against {expected} ± {error}"
