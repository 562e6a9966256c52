"""How a fit was made, in enough detail to repeat it."""

from __future__ import annotations

import platform
from importlib.metadata import version

from pepbayes.errors import listing
from pepbayes.report.findings import count
from pepbayes.results.fit import Fit
from pepbayes.results.summary import search_text

_LIBRARIES = ("NumPy", "SciPy", "Numba", "pandas")


def paragraphs(fit: Fit) -> list[str]:
    """The model and priors, the computation, and the software."""
    space, settings = fit.analysis.space, fit.settings
    model = [
        f"{fit.analysis.family.title} regression of {fit.response} on {count(fit.n, 'row')}, with "
        f"Bayesian selection among {count(space.n_free, 'candidate term')}"
        + (f" and {len(fit.kept):,} kept in every model." if fit.kept else "."),
        _weights(fit),
        f"It assumes {fit.analysis.family.assumptions}.",
        f"Coefficients were treated with {fit.analysis.prior.title}, “{fit.prior}”.",
        *_staging(fit),
        *_scale(fit),
        f"The prior over models was “{fit.model_prior}”: {space.prior.belief}.",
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


def _staging(fit: Fit) -> list[str]:
    if fit.analysis.evidence.stages is None:
        return []
    family = fit.analysis.family
    first = f" These terms were beyond doubt, and were judged first: {listing(fit.first, 100)}."
    return [
        "It gives single columns the PEP prior of Fouskakis, Ntzoufras and Draper (2015) with a "
        "heavier tail"
        if family.least_squares
        else "It gives single columns the concentrated-reference PEP prior, in large-sample form",
        "and wider terms a scale of their own, from a hyper-delta/n law. This combination is the "
        f"software's own; the published prior is “{family.published_prior}”. A column that is a "
        "close proxy for a factor tends to enter beside it, and the order of the stages depends on "
        f"the data.{first * bool(fit.first)}",
    ]


def _scale(fit: Fit) -> list[str]:
    if fit.analysis.family.least_squares:
        return []
    dispersion = f"All models shared the dispersion {fit.dispersion:.3g}." * (fit.dispersion > 0)
    return [f"The sample size in the prior was {round(fit.sample_size, 1):,.12g}.", dispersion]


def _weights(fit: Fit) -> str:
    encoder = fit.analysis.encoder.response
    used = {
        "precision weights": encoder.weights or encoder.array_weights,
        "an offset": encoder.offsets or encoder.array_offset,
    }
    has = " and ".join(name for name, given in used.items() if given)
    return f"The model has {has}." if has else ""
