"""The analyses: select variables, test two nested models, compare priors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from pepbayes import priors as coefficient_priors
from pepbayes.analysis import Analysis
from pepbayes.core.checks import accepts, picked
from pepbayes.core.parallel import Workers
from pepbayes.core.progress import Progress, announce_compilation
from pepbayes.design import Design, build_design, nested_design
from pepbayes.design.build import matrix_design
from pepbayes.design.covariance import ByVariable, covariance_design
from pepbayes.design.nested import has_intercepts, uncentred_design
from pepbayes.errors import OptionError, listing
from pepbayes.io.table import Table
from pepbayes.options import Coefficients, Hypothesis, Model, Seed, Settings, Space
from pepbayes.priors import Prior
from pepbayes.results import testing
from pepbayes.results.fit import Fit
from pepbayes.results.nested import NestedTest
from pepbayes.rows.random_intercept import has_prior
from pepbayes.search.checkpoint import Checkpoint
from pepbayes.search.evidence import Job
from pepbayes.space import model_priors
from pepbayes.space.model_priors import ModelPrior
from pepbayes.space.terms import find_terms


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
        family: "gaussian", "binomial", "poisson", "negative-binomial", "gamma", "ordinal", "cox" or
            "conditional-logistic".
        prior: A name such as "intrinsic" or "pep(delta=50)", or an object from `pb.priors`.
        model_prior: A name such as "bernoulli(0.2)", or an object from `pb.model_priors`.
        executor: Run the search on this `concurrent.futures.Executor`, not on threads.
        progress: Whether long runs report on standard error.
        options: The fields of `Model`, `Space` and `Settings` in `pb.options`, such as `keep`,
            `weights`, `absorb`, `cluster`, `errors`, `missing`, `method` and `seed`.
    """
    build = partial(build_design, formula, data, family, **options)
    fit = _fit(build, prior, model_prior, executor, progress, options)
    fit.read_options = Table(data).read_options
    return fit


@accepts(Space, Model, Settings)
def select_matrix(
    X: Any,
    y: Any,
    family: str = Model.family,
    prior: str | Prior | None = Coefficients.prior,
    model_prior: str | ModelPrior = Space.model_prior,
    *,
    names: Sequence[str] | None = None,
    strata: Any = None,
    exposure: str | None = None,
    executor: Executor | None = None,
    progress: bool = True,
    **options: Any,
) -> Fit:
    """`select` with a term for each column of a matrix, which may have a million of them.

    The fit refers to X and does not copy it, so leave X as it is while you use the fit.

    Args:
        X: An array of any numeric type, a SciPy sparse matrix or a frame, with finite values.
            A constant column is not estimable.
        y: A value or label for each row. Or two columns: successes and failures, or for a Cox
            model time and status, before which may come a third with the start.
        names: Of the columns: by default a frame's own, or x0, x1, ...
        strata: Each row's stratum, for the families that have them.
        exposure: The column of X that holds each count's exposure.
        options: As in `select`. `keep` also takes positions. A column of X that an option such
            as `offset` or `cluster` names is no term.
    """
    build = partial(matrix_design, X, y, family, names, strata, exposure, **options)
    return _fit(build, prior, model_prior, executor, progress, options)


@accepts(Space, Settings)
def select_summary(
    matrix: Any,
    n: int,
    response: str,
    prior: str | Prior | None = Coefficients.prior,
    model_prior: str | ModelPrior = Space.model_prior,
    *,
    means: ByVariable = None,
    sd: ByVariable = None,
    executor: Executor | None = None,
    progress: bool = True,
    **options: Any,
) -> Fit:
    """`select` for a linear model, from a correlation or covariance matrix in place of the rows.

    Every variable but the response is a term. Without `means` the variables count as centred, and
    with correlations but no `sd` as standardised; neither changes a model's probability.

    Args:
        matrix: A frame with the variables' names on its columns, as from `data.corr()`, and any
            on its index or in a first column. One triangle may be empty. Covariances have the
            divisor n - 1.
        n: The number of rows behind it.
        response: The response's name.
        means: The variables' means by name, or the name of a further column that has them.
        sd: Likewise their standard deviations, for a correlation matrix.
        options: The fields of `Space` and `Settings` in `pb.options`.
    """
    build = partial(covariance_design, matrix, n, response, means, sd)
    return _fit(build, prior, model_prior, executor, progress, options)


def _fit(
    build: Callable[[], Design],
    prior: str | Prior | None,
    model_prior: str | ModelPrior,
    executor: Executor | None,
    progress: bool,
    options: dict[str, Any],
) -> Fit:
    """Check the options, which is quick, and then build the design and search."""
    space, settings = picked(Space, options), picked(Settings, options)
    job = Job(settings, Workers(settings.threads, executor), progress)
    chosen, over_models = _prior(prior), model_priors.resolve(model_prior)
    with Progress("Preparing the data", progress), announce_compilation(progress):
        model, design = picked(Model, options), build()
        kept = find_terms(design.terms, design.encoder.term_names(space.keep))
        parts = design, model, chosen, over_models, kept, space.heredity
        analysis = Analysis.of(*parts, settings, progress)
        if (path := settings.checkpoint) is not None:
            job = replace(job, checkpoint=Checkpoint(path, analysis.fingerprint(settings)))
        if design.stands_for:  # made-up rows must not pass for the data
            analysis = replace(analysis, design=None)
        with Progress("Searching", progress):
            return Fit(analysis, analysis.search(job), job)


def _prior(prior: str | Prior | None) -> Prior:
    return coefficient_priors.resolve(Coefficients.prior if prior is None else prior)


@accepts(Model, Hypothesis, Seed)
def bayes_factor(
    full: str,
    reduced: str,
    data: Any,
    family: str = Model.family,
    prior: str | Prior | None = Coefficients.prior,
    *,
    progress: bool = True,
    **options: Any,
) -> NestedTest:
    """Compare a model with one nested in it, on the rows that are complete for both.

    In a linear model the reduced one is the prior's reference model, and need have no intercept:
    "y ~ 1" against "y ~ 0" is the one-sample test. The arguments are `select`'s, and the options
    are `alternative` ("greater" or "less" for a one-sided test of a single column), `seed` and the
    fields of `pb.options.Model`.
    """
    job = Job(picked(Settings, options | {"method": "enumerate"}), progress=progress)
    chosen, model = _prior(prior), picked(Model, options | {"family": family})
    alternative = picked(Hypothesis, options).alternative
    if has_intercepts(full, reduced):
        design, kept = nested_design(full, reduced, data, family, **options)
        added = list(design.columns[design.terms[len(kept)].columns.start :])
        carry_out = partial(testing.with_intercept, design, kept, model, chosen, job)
    else:
        pair = uncentred_design(full, reduced, data, model)
        added, carry_out = pair.added, partial(testing.without_intercept, pair, chosen)
    if alternative != "two-sided" and len(added) > 1:
        raise OptionError(
            f"A one-sided test is of a single column, but the full model adds {len(added):,}: "
            f"{listing(added)}."
        )
    with announce_compilation(progress):
        return NestedTest.of(full, reduced, chosen, added, alternative, carry_out())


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
    if refused := {"prior", "checkpoint"} & set(options):
        raise OptionError(f"{refused.pop()} applies to one fit, not to a comparison of priors.")
    inclusion, errors, notes = {}, {}, {}
    for fit in _fits(partial(select, formula, data, family, **options), priors):
        inclusion[fit.prior], errors[fit.prior] = fit.inclusion, fit.inclusion_error.to_dict()
        notes[fit.prior] = fit.notes
    table = pd.DataFrame(inclusion)
    table["verdict_changes"] = (table > 0.5).nunique(axis=1) > 1
    common = [note for note in fit.notes if all(note in others for others in notes.values())]
    own = [f"{name}: {note}" for name in notes for note in notes[name] if note not in common]
    table.attrs = {"errors": errors, "notes": common + own, "n": fit.n}
    return table


def _fits(under: Callable[[Prior], Fit], given: Sequence[str | Prior] | None) -> Iterator[Fit]:
    """A fit under each prior. Which the family has can depend on its link, offset and groups."""
    if given is None:
        yield (first := under(_prior(None)))
        analysis = first.analysis
        usual = map(_prior, analysis.family.compared_priors)
        grouped = analysis.encoder.structure.random_intercept
        yield from (under(prior) for prior in usual if not grouped or has_prior(prior))
        return
    resolved = map(coefficient_priors.resolve, [given] if isinstance(given, str | Prior) else given)
    chosen = {coefficient_priors.describe(prior): prior for prior in resolved}
    if len(chosen) < 2:
        raise OptionError("Give a list of at least two different priors to compare.")
    yield from map(under, chosen.values())
