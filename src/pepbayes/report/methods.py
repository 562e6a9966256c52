"""How a fit was made, in enough detail to repeat it."""

from __future__ import annotations

import platform
from importlib.metadata import version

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


def _weights(fit: Fit) -> str:
    encoder = fit.analysis.encoder.response
    used = {
        "precision weights": encoder.weights or encoder.array_weights,
        "an offset": encoder.offsets or encoder.array_offset,
    }
    has = " and ".join(name for name, given in used.items() if given)
    return f"The model has {has}." if has else ""
