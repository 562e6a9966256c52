"""How a fit was made, in enough detail to repeat it."""

from __future__ import annotations

import platform
from importlib.metadata import version

from pepbayes import __version__
from pepbayes.families.base import Family
from pepbayes.priors import StagedPEP
from pepbayes.report.findings import count
from pepbayes.results.fit import Fit
from pepbayes.results.nested import NestedTest, family_of
from pepbayes.results.summary import search_text

_LIBRARIES = ("NumPy", "SciPy", "Numba", "pandas")


def of_selection(fit: Fit) -> list[str]:
    """The model and priors, the computation, and the software."""
    space, settings = fit.analysis.space, fit.settings
    model = [
        f"{fit.analysis.family.title} regression of {fit.response} on {count(fit.n, 'row')}, with "
        f"Bayesian selection among {count(space.n_free, 'candidate term')}"
        + (f" and {len(fit.kept):,} kept in every model." if fit.kept else "."),
        _weights(fit),
        f"It assumes {fit.analysis.encoder.structure.assumptions(fit.analysis.family)}.",
        f"The prior over models was “{fit.model_prior}”: {space.prior.belief}.",
        "A term of several columns enters whole." * (len(fit.analysis.columns) > len(fit.terms)),
        "An interaction enters only with the terms that it contains." * space.has_parents,
    ]
    prior = _prior(fit, fit.analysis.prior.title, fit.analysis.family)
    error = fit.model_posterior.inclusion_error.max(initial=0)
    computation = [
        search_text(fit),
        f"The largest Monte Carlo error of an inclusion probability is {error:.2g}."
        * (fit.method == "mcmc" or fit.analysis.encoder.structure.impute),
        f"Intervals are central, from {settings.draws:,} posterior draws.",
        f"The seed was {settings.seed}.",
    ]
    return _paragraphs(model, prior, computation)


def of_test(test: NestedTest) -> list[str]:
    """The same for a test."""
    family = family_of(test)
    model = [
        f"{family.title} regression on {count(test.n, 'row')}. The full model adds "
        f"{count(len(test.added), 'column')} to the reduced one, “{test.reduced}”.",
        f"It assumes {test.structure.assumptions(family)}.",
        "The one-sided Bayes factor is the two-sided one, times the posterior probability of that "
        "sign over its prior probability of one half." * (test.alternative != "two-sided"),
        "The words for the strength of evidence are those of Kass and Raftery (1995).",
    ]
    prior = _prior(test, test.prior_title, family)
    if test.published_log_bf is not None:
        form = "" if family.least_squares else ", in its large-sample form"
        prior.append(
            f"Under that{form}, the two-sided log Bayes factor is {test.published_log_bf:.2f}."
        )
    return _paragraphs(model, prior)


def _paragraphs(*sentences: list[str]) -> list[str]:
    """With a last one on the software."""
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    python = platform.python_version()
    software = f"Written by pepbayes {__version__} (Python {python}, {libraries})."
    return [*(" ".join(filter(None, each)) for each in sentences), software]


def _prior(result: Fit | NestedTest, title: str, family: Family) -> list[str]:
    sentences = [f"Coefficients were treated with {title}, “{result.prior}”."]
    if not family.least_squares:
        sentences.append(f"Its sample size was N = {round(result.sample_size, 1):,.12g}.")
    if result.dispersion or family.has_exposure:
        sentences.append(f"The dispersion, shared by all models, was {result.dispersion:.3g}.")
    return sentences + _staging(family, isinstance(result, Fit)) * (title == StagedPEP.title)


def _staging(family: Family, selection: bool) -> list[str]:
    single = (
        "the PEP prior of Fouskakis, Ntzoufras and Draper (2015), mixed nine to one with a prior "
        "that has a heavier tail"
        if family.least_squares
        else "the concentrated-reference PEP prior of Fouskakis, Ntzoufras and Perrakis (2018) in "
        "its large-sample form, which is a g-prior with g = N + 1"
    )
    wide = "Terms of several columns, such as factors, get a g-prior for each width of term,"
    return [
        f"This prior has two parts. Single columns get {single}.",
        wide if selection else "Several added columns share one g-prior,",
        "with g drawn from a hyper-delta/n law, so that the data help to set their scale.",
        "The combination is this software's own. It has not been published or peer reviewed, and "
        "was chosen by simulation, mostly of linear models.",
        "It has three known limits. A column that is a close proxy for a factor tends to enter "
        "beside it or in its place. A factor adjusts the other terms only as far as it is in the "
        "model, unless it is kept. And terms whose log Bayes factor is above 5 are judged first, "
        "so a result can jump where a term crosses that line." * selection,
        f'For the published prior, run the analysis with prior="{family.published_prior}" '
        f"(--prior {family.published_prior}).",
    ]


def _weights(fit: Fit) -> str:
    encoder = fit.analysis.encoder.response
    used = {
        "precision weights": encoder.weights or encoder.array_weights,
        "an offset": encoder.offsets or encoder.array_offset,
    }
    has = " and ".join(name for name, given in used.items() if given)
    return f"The model has {has}." if has else ""
