"""How a fit was made, in enough detail to repeat it."""

from __future__ import annotations

import platform
from importlib.metadata import version

from pepbayes import priors
from pepbayes.report.findings import count
from pepbayes.results.fit import Fit
from pepbayes.results.summary import FAMILY_NAMES, search_text
from pepbayes.space import model_priors

# A class stands before those that it derives from.
_PRIORS = {
    priors.EP: "the expected-posterior prior",
    priors.Intrinsic: "the intrinsic prior",
    priors.PEP: "the power-expected-posterior (PEP) prior of Fouskakis, Ntzoufras and Draper "
    "(2015)",
    priors.PCEP: "the power-conditional-expected-posterior prior",
    priors.DRPEP: "the diffuse-reference power-expected-posterior prior",
    priors.CRPEP: "the concentrated-reference power-expected-posterior prior",
    priors.Criterion: "an information criterion in place of a prior",
    priors.GPrior: "Zellner's g-prior",
    priors.Prior: "a prior of the g-prior family",
}
_MODEL_PRIORS = {
    model_priors.BetaBinomial: "terms share one unknown chance of entering, which allows for "
    "the number of candidates",
    model_priors.Bernoulli: "terms enter independently, with set chances",
    model_priors.Uniform: "all allowed models are equally likely before the data",
}
_ASSUMPTIONS = {
    "gaussian": "independent rows, and normal errors of one variance (over any precision weights)",
    "binomial": "independent trials, and log odds that are linear in the columns",
    "poisson": "independent counts whose variance is their mean, and a log rate that is linear in "
    "the columns",
}
_LIBRARIES = ("NumPy", "SciPy", "Numba", "pandas")


def paragraphs(fit: Fit) -> list[str]:
    """The model and priors, the computation, and the software."""
    space, settings = fit.analysis.space, fit.settings
    prior = next(text for kind, text in _PRIORS.items() if isinstance(fit.analysis.prior, kind))
    over_models = "".join(
        f": {text}" for kind, text in _MODEL_PRIORS.items() if isinstance(space.prior, kind)
    )
    model = [
        f"{FAMILY_NAMES[fit.family]} regression of {fit.response} on {count(fit.n, 'row')}, with "
        f"Bayesian selection among {count(space.n_free, 'candidate term')}"
        + (f" and {len(fit.kept):,} kept in every model." if fit.kept else "."),
        _weights(fit),
        f"It assumes {_ASSUMPTIONS[fit.family]}.",
        f"Coefficients were treated with {prior}, “{fit.prior}”.",
        f"The prior over models was “{fit.model_prior}”{over_models}.",
        "A term of several columns enters whole." * (len(fit.analysis.columns) > len(fit.terms)),
        "An interaction enters only with the terms that it contains." * space.has_parents,
    ]
    error = fit.model_posterior.inclusion_error.max(initial=0)
    computation = [
        search_text(fit),
        f"The largest Monte Carlo error of an inclusion probability is {error:.2g}."
        * (fit.method == "mcmc"),
        f"Intervals are central, from {settings.draws:,} posterior draws.",
        f"The seed was {settings.seed}.",
    ]
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    python = platform.python_version()
    software = f"Written by pepbayes {version('pepbayes')} (Python {python}, {libraries})."
    return [" ".join(filter(None, sentences)) for sentences in (model, computation, [software])]


def _weights(fit: Fit) -> str:
    encoder = fit.analysis.encoder
    used = {
        "precision weights": encoder.weights or encoder.array_weights,
        "an offset": encoder.offsets or encoder.array_offset,
    }
    has = " and ".join(name for name, given in used.items() if given)
    return f"The model has {has}." if has else ""
