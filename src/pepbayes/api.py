"""The three analyses: select variables, test two nested models, compare priors."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pepbayes import priors as coefficient_priors
from pepbayes.analysis import Problem
from pepbayes.core.checks import check_choice
from pepbayes.core.parallel import Workers
from pepbayes.core.progress import announce_compilation, duration
from pepbayes.design import Design, Family, build_design, nested_design
from pepbayes.errors import OptionError, TooLargeError
from pepbayes.io.table import Table
from pepbayes.linear.bayes_factor import uses_training_rows
from pepbayes.linear.evidence import GaussianEngine
from pepbayes.priors import DEFAULT_PRIORS, Prior
from pepbayes.results import nested
from pepbayes.results.fit import Fit
from pepbayes.search.checkpoint import Checkpoint
from pepbayes.search.evidence import Job, Settings
from pepbayes.space import model_priors
from pepbayes.space.census import count_models
from pepbayes.space.model_priors import ModelPrior
from pepbayes.space.terms import Term, find_terms

Method = Literal["auto", "enumerate", "mcmc"]

COMPARED_PRIORS = {
    "gaussian": ("pep", "intrinsic", "g", "hyper-g", "robust", "bic"),
    "binomial": ("dr-pep", "cr-pep", "dr-pep-hyper-delta", "dr-pep-hyper-delta-n", "bic"),
    "poisson": ("cr-pep", "cr-pep-hyper-delta", "cr-pep-hyper-delta-n", "bic"),
}

# Seconds of one core, judged from sizes, so that the choice is the same on every machine.
_AUTO_SECONDS = 25
_MOST_SECONDS = 2 * 86_400
_MOST_SECONDS_ON_AN_EXECUTOR = 100 * 86_400


def select(
    formula: str,
    data: Any,
    family: Family = "gaussian",
    prior: str | Prior | None = None,
    model_prior: str | ModelPrior = "beta-binomial",
    *,
    keep: str | Sequence[str] = (),
    heredity: bool = True,
    weights: str | ArrayLike | None = None,
    offset: str | ArrayLike | None = None,
    event: Any = None,
    method: Method = "auto",
    seed: int = 0,
    top: int = 1000,
    draws: int = 10_000,
    precision: float = 0.005,
    chains: int = 4,
    iterations: int | None = None,
    max_iterations: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Fit:
    """Find which terms of a regression matter, and how sure one can be.

    Args:
        formula: The response and all candidate terms, such as "y ~ ." or "y ~ a*b + log(c)".
        data: A pandas or polars frame, or a mapping of columns.
        family: "gaussian", "binomial" or "poisson".
        prior: A name such as "intrinsic" or "pep(delta=50)", or an object from `pb.priors`.
            By default "pep", "dr-pep" or "cr-pep", by family.
        model_prior: "beta-binomial", "uniform" or "bernoulli", with any options as in
            "bernoulli(0.2, max_size=8)"; or an object from `pb.model_priors`.
        keep: Terms that are in every model.
        heredity: Whether an interaction enters only with the terms that it contains.
        weights: Precision weights of a linear model: a column's name, or values.
        offset: An offset, besides any `offset(...)` in the formula: a column's name, or values.
        event: The label of a binary response that counts as a success.
        method: "enumerate", "mcmc", or "auto" to enumerate if that takes about ten seconds at most.
        seed: Decides every random draw.
        top: How many of the most probable models to store. Averages always use all models.
        draws: How many posterior draws the intervals rest on.
        precision: Sampling ends once no inclusion probability has a larger Monte Carlo error.
        chains: How many chains to run.
        iterations: Make this many iterations over all chains, whatever the precision. An iteration
            tries to flip every term.
        max_iterations: The budget for reaching the precision; by default a few minutes' worth.
        threads: How many cores to use; by default all. The result does not depend on it.
        executor: Run the search on this `concurrent.futures.Executor` instead.
        checkpoint: A file in which an enumeration keeps its state, and from which it resumes.
        progress: Whether long runs report on standard error.
    """
    check_choice("method", method, ("auto", "enumerate", "mcmc"))
    if heredity not in (True, False):
        raise OptionError(f"heredity must be True or False, not {heredity!r}.")
    settings = Settings(seed, top, draws, precision, chains, iterations, max_iterations)
    job = Job(settings, Workers(threads, executor), progress)
    chosen, over_models = _prior(prior, family), model_priors.resolve(model_prior)
    design = build_design(formula, data, family, weights=weights, offset=offset, event=event)
    kept = find_terms(design.terms, () if keep is None else keep)
    with announce_compilation(progress):
        problem = Problem.of(design, chosen, over_models, kept, heredity, settings)
        enumerating = _enumerates(problem, method, job)
        if checkpoint is not None and not enumerating:
            raise OptionError(
                "A checkpoint is for enumeration, but these models would be sampled. "
                "Ask for the method 'enumerate', or leave out the checkpoint."
            )
        if checkpoint is not None:
            job = replace(job, checkpoint=Checkpoint(checkpoint, problem.fingerprint(settings)))
        search = problem.engine.enumerate if enumerating else problem.engine.sample
        fit = Fit(problem, search(job), job)
    fit.read_options = Table(data).read_options
    return fit


def _prior(prior: str | Prior | None, family: Family) -> Prior:
    check_choice("family", family, DEFAULT_PRIORS)
    return coefficient_priors.resolve(DEFAULT_PRIORS[family] if prior is None else prior)


def _enumerates(problem: Problem, method: Method, job: Job) -> bool:
    if method == "mcmc":
        return problem.space.rules.max_size == 0  # a single model leaves nothing to sample
    count = count_models(problem.space)
    seconds = problem.engine.seconds_to_enumerate(count.value)
    if method == "auto":
        return seconds <= _AUTO_SECONDS or count.value == 1
    if seconds > (_MOST_SECONDS_ON_AN_EXECUTOR if job.workers.executor else _MOST_SECONDS):
        cost = (
            f": that would take about {duration(seconds)} of one core" if seconds < np.inf else ""
        )
        raise TooLargeError(
            f"There are {count} models over {problem.space.n_free:,} terms, too many to "
            f"enumerate{cost}. Use the method 'mcmc', or give the model prior a max_size."
        )
    return True


def bayes_factor(
    full: str,
    reduced: str,
    data: Any,
    family: Family = "gaussian",
    prior: str | Prior | None = None,
    *,
    weights: str | ArrayLike | None = None,
    offset: str | ArrayLike | None = None,
    event: Any = None,
    seed: int = 0,
    progress: bool = True,
) -> nested.NestedTest:
    """Compare a model with one nested in it, on the rows that are complete for both.

    In a linear model the reduced one is the prior's reference model. The arguments are `select`'s.
    """
    chosen, job = _prior(prior, family), Job(Settings(seed), progress=progress)
    design, kept = nested_design(
        full, reduced, data, family, weights=weights, offset=offset, event=event
    )
    with announce_compilation(progress):
        problem = Problem.of(
            _with_one_free_term(design, kept),
            chosen,
            model_priors.Uniform(),
            kept,
            False,
            job.settings,
        )
        outcome = problem.engine.enumerate(job)
        larger = np.flatnonzero((outcome.models >= 0).any(axis=1))[:1]
        k, k0 = 1 + len(design.columns), problem.space.reference_width
        rss_ratio = effect = None
        if isinstance(problem.engine, GaussianEngine):
            rss_ratio = problem.engine.plain.rss_ratios(outcome.models[larger]).item()
            if not uses_training_rows(chosen):
                from pepbayes.theory import detectable_effect

                goal = {"threshold": nested.DETECTION_THRESHOLD, "power": nested.DETECTION_POWER}
                effect = float(detectable_effect(problem.n, k, k0, prior=chosen, **goal))
    return nested.NestedTest(
        full,
        reduced,
        family,
        coefficient_priors.describe(chosen),
        problem.n,
        k,
        k0,
        outcome.log_bf[larger].item(),
        outcome.log_bf_error[larger].item(),
        rss_ratio,
        effect,
        [*problem.notes, *outcome.notes],
    )


def _with_one_free_term(design: Design, kept: Sequence[int]) -> Design:
    """The terms after the kept ones as a single term, so that the space has just two models."""
    added = design.terms[len(kept) :]
    name = " + ".join(term.name for term in added)
    joined = Term(name, range(added[0].columns.start, len(design.columns)), frozenset([name]))
    return replace(design, terms=(*design.terms[: len(kept)], joined))


def compare_priors(
    formula: str,
    data: Any,
    priors: Sequence[str | Prior] | None = None,
    family: Family = "gaussian",
    **options: Any,
) -> pd.DataFrame:
    """Inclusion probabilities by term (rows) and prior (columns).

    A last column, `verdict_changes`, marks the terms that are in the median model under some of the
    priors only. `attrs["errors"]` has the numerical errors by prior and term, and `attrs["notes"]`
    the fits' notes.

    Args:
        priors: Two or more; by default a spread of those that the family has.
        options: Passed on to `select`.
    """
    check_choice("family", family, COMPARED_PRIORS)
    given = COMPARED_PRIORS[family] if priors is None else priors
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
