"""Small fits, made once, for the tests of plots and reports."""

from functools import cache

import numpy as np
import pandas as pd

import pepbayes as pb

AWKWARD = [
    "<script>alert(1)</script>",
    "=1+1",
    "[red]",
    "a_b%",
    "$x$",
    r"$\frac$",
    "a|b",
    "_lead",
    "-minus",
    "@at",
    "back\\slash",
    "two\nlines",
    "{{ 7*7 }} & #~^",
]
FORMULAS = {
    "gaussian": "y ~ age + dose*sex + site + loss + noise",
    "binomial": "ill ~ age + dose*sex + site + loss + noise",
    "poisson": "visits ~ age + dose*sex + site + loss + noise + offset(log(t))",
}


def study(n=240):
    random = np.random.default_rng(3)
    data = pd.DataFrame(random.normal(size=(n, 3)), columns=["dose", "loss", "noise"])
    data["age"], data["t"] = random.normal(50, 10, n), random.uniform(1, 5, n)
    data["sex"] = random.choice(["F", "M"], n)
    data["site"] = random.choice(["east", "north", "west"], n)
    eta = 0.05 * (data.age - 50) + 0.7 * data.dose * (data.sex == "M") - 0.5 * data.loss
    eta += 0.45 * (data.site == "west")
    data["y"] = eta + random.normal(size=n)
    data["ill"] = np.where(random.logistic(size=n) < 2 * eta, "yes", "no")
    data["visits"] = random.poisson(data.t * np.exp(eta))
    return data


@cache
def fitted(family="gaussian", **options):
    options = {"keep": "age", "draws": 2000, "progress": False} | options
    return pb.select(FORMULAS[family], study(), family, **options)


@cache
def compared():
    priors = ["pep", "hyper-g", "bic"]
    return pb.compare_priors(FORMULAS["gaussian"], study(), priors, keep="age", progress=False)


@cache
def wide():
    random = np.random.default_rng(1)
    data = pd.DataFrame(random.normal(size=(80, 500))).add_prefix("gene_")
    data["y"] = 2 * data.gene_400 - 1.5 * data.gene_7 + random.normal(size=80)
    return pb.select("y ~ .", data, iterations=1024, draws=2000, progress=False)


@cache
def awkward():
    """A fit and a comparison in which every name, the response's too, could be taken for markup."""
    random = np.random.default_rng(2)
    data = pd.DataFrame(random.normal(size=(60, len(AWKWARD))), columns=AWKWARD)
    data[r"$\y$ <b>"] = (data.iloc[:, :5].sum(axis=1) + random.normal(size=60)) / 3000
    formula, options = r"`$\y$ <b>` ~ .", {"model_prior": "uniform(max_size=3)", "progress": False}
    fit = pb.select(formula, data, method="mcmc", iterations=256, draws=500, **options)
    return fit, pb.compare_priors(formula, data, ["pep", "bic"], **options)


def reloaded(fit, folder):
    fit.save(folder / "saved.fit")
    return pb.load(folder / "saved.fit", progress=False)


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def drawn(ax, label):
    """The one artist whose legend entry starts with `label`."""
    (artist,) = (
        artist
        for artist, text in zip(*ax.get_legend_handles_labels(), strict=True)
        if text.startswith(label)
    )
    return artist
