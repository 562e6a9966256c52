"""The three analyses: select variables, test two nested models, compare priors."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import pandas as pd

from pepbayes import families
from pepbayes import priors as coefficient_priors
from pepbayes.analysis import Analysis
from pepbayes.core.checks import accepts, picked
from pepbayes.core.parallel import Workers
from pepbayes.core.progress import announce_compilation
from pepbayes.design import Design, build_design, nested_design
from pepbayes.errors import OptionError
from pepbayes.io.table import Table
from pepbayes.linear.bayes_factor import uses_training_rows
from pepbayes.options import Coefficients, Model, Seed, Settings, Space
from pepbayes.priors import Prior
from pepbayes.results import nested
from pepbayes.results.fit import Fit
from pepbayes.search.checkpoint import Checkpoint
from pepbayes.search.driver import search
from pepbayes.search.evidence import Job
from pepbayes.space import model_priors
from pepbayes.space.model_priors import ModelPrior
from pepbayes.space.terms import Term, find_terms


@accepts(Space, Model, Settings)
def select(
    formula: str,
    data: Any,
    family: str = Model.family,
    prior: str | Prior | None = Coefficients.prior,
    model_prior: str | ModelPrior = Space.model_prior,
    *,
    executor: Executor | None = None,
    progress: bool = True,
    **options: Any,
) -> Fit:
    """Find which terms of a regression matter, and how sure one can be.

    Args:
        formula: The response and all candidate terms, such as "y ~ ." or "y ~ a*b + log(c)".
        data: A pandas or polars frame, or a mapping of columns.
        family: "gaussian", "binomial" or "poisson".
        prior: A name such as "intrinsic" or "pep(delta=50)", or an object from `pb.priors`.
        model_prior: A name such as "bernoulli(0.2)", or an object from `pb.model_priors`.
        executor: Run the search on this `concurrent.futures.Executor`, not on threads.
        progress: Whether long runs report on standard error.
        options: The fields of `Model`, `Space` and `Settings` in `pb.options`, such as `keep`,
            `weights`, `method` and `seed`.
    """
    space, settings = picked(Space, options), picked(Settings, options)
    job = Job(settings, Workers(settings.threads, executor), progress)
    chosen, over_models = _prior(prior), model_priors.resolve(model_prior)
    model = picked(Model, options)
    design = build_design(formula, data, family, **options)
    kept = find_terms(design.terms, () if space.keep is None else space.keep)
    with announce_compilation(progress):
        analysis = Analysis.of(design, model, chosen, over_models, kept, space.heredity, settings)
        if (path := settings.checkpoint) is not None:
            job = replace(job, checkpoint=Checkpoint(path, analysis.fingerprint(settings)))
        fit = Fit(analysis, search(analysis.evidence, job), job)
    fit.read_options = Table(data).read_options
    return fit


def _prior(prior: str | Prior | None) -> Prior:
    return coefficient_priors.resolve(Coefficients.prior if prior is None else prior)


@accepts(Model, Seed)
def bayes_factor(
    full: str,
    reduced: str,
    data: Any,
    family: str = Model.family,
    prior: str | Prior | None = Coefficients.prior,
    *,
    progress: bool = True,
    **options: Any,
) -> nested.NestedTest:
    """Compare a model with one nested in it, on the rows that are complete for both.

    In a linear model the reduced one is the prior's reference model. The arguments are `select`'s,
    and the options are `seed` and the fields of `pb.options.Model`.
    """
    settings = picked(Settings, options | {"method": "enumerate"})
    chosen, model = _prior(prior), picked(Model, options)
    design, kept = nested_design(full, reduced, data, family, **options)
    with announce_compilation(progress):
        joined = _with_one_free_term(design, kept)
        analysis = Analysis.of(joined, model, chosen, model_priors.Uniform(), kept, False, settings)
        found = search(analysis.evidence, Job(settings, progress=progress))
        larger = int((found.models >= 0).any(axis=1).argmax())
        k, k0 = 1 + len(analysis.space.columns), analysis.space.reference_width
        rss_ratio, effect = analysis.evidence.rss_ratio(found.models[larger]), None
        published = analysis.evidence.published_log_bf(found.models[larger])
        if rss_ratio is not None and not uses_training_rows(chosen):
            from pepbayes.theory import detectable_effect

            goal = {"threshold": nested.DETECTION_THRESHOLD, "power": nested.DETECTION_POWER}
            effect = float(detectable_effect(analysis.n, k, k0, prior=chosen, **goal))
    return nested.NestedTest(
        full,
        reduced,
        family,
        coefficient_priors.describe(chosen),
        analysis.n,
        k,
        k0,
        found.log_bf[larger].item(),
        found.log_bf_error[larger].item(),
        rss_ratio,
        effect,
        analysis.family.dispersion,
        analysis.sample_size,
        published,
        [
            *analysis.notes,
            *found.notes,
            *nested.disagreement(analysis.family, k - k0, found.log_bf[larger], published),
        ],
    )


def _with_one_free_term(design: Design, kept: Sequence[int]) -> Design:
    """The terms after the kept ones as a single term, so that the space has just two models."""
    added = design.terms[len(kept) :]
    name = " + ".join(term.name for term in added)
    joined = Term(
        name, range(added[0].columns.start, len(design.columns)), frozenset([name]), added
    )
    return replace(design, terms=(*design.terms[: len(kept)], joined))


def compare_priors(
    formula: str,
    data: Any,
    priors: Sequence[str | Prior] | None = None,
    family: str = Model.family,
    **options: Any,
) -> pd.DataFrame:
    """Inclusion probabilities by term (rows) and prior (columns).

    A last column, `verdict_changes`, marks the terms that are in the median model under some of the
    priors only. `attrs["errors"]` has the numerical errors by prior and term, and `attrs["notes"]`
    the fits' notes.

    Args:
        priors: Two or more; by default `staged-pep`, then a spread of those that the family has.
        options: Passed on to `select`.
    """
    usual = (Coefficients.prior, *families.resolve(family).compared_priors)
    given = usual if priors is None else priors
    resolved = map(coefficient_priors.resolve, [given] if isinstance(given, str | Prior) else given)
    chosen = {coefficient_priors.describe(prior): prior for prior in resolved}
    if len(chosen) < 2:
        raise OptionError("Give a list of at least two different priors to compare.")
    if refused := {"prior", "checkpoint"} & set(options):
        raise OptionError(f"{refused.pop()} applies to one fit, not to a comparison of priors.")
    inclusion, errors, notes = {}, {}, {}
    for name, prior in chosen.items():
        fit = select(formula, data, family, prior, **options)
        inclusion[name], errors[name], notes[name] = (
            fit.inclusion,
            fit.inclusion_error.to_dict(),
            fit.notes,
        )
    table = pd.DataFrame(inclusion)
    table["verdict_changes"] = (table > 0.5).nunique(axis=1) > 1
    common = [note for note in fit.notes if all(note in others for others in notes.values())]
    own = [f"{name}: {note}" for name in notes for note in notes[name] if note not in common]
    table.attrs = {"errors": errors, "notes": common + own, "n": fit.n}
    return table
