"""A test of two nested models, carried out: with an intercept in both, or without."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pepbayes import priors
from pepbayes.analysis import Analysis
from pepbayes.core.rank import triangular_factor
from pepbayes.design import Design
from pepbayes.design.nested import Uncentred
from pepbayes.design.structure import RowStructure
from pepbayes.errors import DataError, OptionError
from pepbayes.families.base import Family
from pepbayes.linear.bayes_factor import BayesFactor, log_bayes_factor, uses_training_rows
from pepbayes.linear.evidence import LinearEvidence
from pepbayes.linear.nested import AddedColumns
from pepbayes.options import Model
from pepbayes.priors import PEP, Prior, StagedPEP
from pepbayes.priors.staged import Stage
from pepbayes.results.added import Added, Drawn
from pepbayes.search.evidence import Job
from pepbayes.space.model_priors import Uniform
from pepbayes.space.terms import Term


class TwoSided(NamedTuple):
    """The fields are those of `NestedTest`."""

    family: Family
    n: int
    sample_size: float
    reduced_columns: int
    log_bf: float
    log_bf_error: float
    rss_ratio: float | None
    published_log_bf: float | None
    added: Added
    notes: list[str]
    structure: RowStructure = RowStructure()


def with_intercept(
    design: Design, kept: Sequence[int], model: Model, prior: Prior, job: Job
) -> TwoSided:
    """As a selection between two models."""
    joined = _with_one_free_term(design, kept)
    analysis = Analysis.of(joined, model, prior, Uniform(), kept, False, job.settings, job.progress)
    if not analysis.space.n_free:
        raise DataError(
            f"{joined.terms[-1].name} is not estimable: within the strata it adds nothing to the "
            "reduced model."
        )
    evidence = analysis.evidence
    found = analysis.search(job)
    larger = int((found.models >= 0).any(axis=1).argmax())
    full = found.models[larger]
    exact = evidence.added_columns(full) if isinstance(evidence, LinearEvidence) else None
    return TwoSided(
        analysis.family,
        analysis.n,
        analysis.sample_size,
        analysis.space.reference_width + design.encoder.structure.absorbed,
        found.log_bf[larger].item(),
        found.log_bf_error[larger].item(),
        evidence.rss_ratio(full),
        evidence.published_log_bf(full),
        exact or Drawn(evidence, full, job),
        [*analysis.notes, *found.notes],
        design.encoder.structure,
    )


def _with_one_free_term(design: Design, kept: Sequence[int]) -> Design:
    """The terms after the kept ones as a single term, so that the space has just two models."""
    added = design.terms[len(kept) :]
    name = " + ".join(term.name for term in added)
    joined = Term(
        name, range(added[0].columns.start, len(design.columns)), frozenset([name]), added
    )
    return replace(design, terms=(*design.terms[: len(kept)], joined))


def without_intercept(pair: Uncentred, prior: Prior) -> TwoSided:
    """The linear model's formulas hold as they are, even with k0 = 0."""
    if uses_training_rows(prior):
        raise OptionError(
            f"The prior {priors.describe(prior)!r} needs an intercept in both models. "
            "The nearest is 'intrinsic'."
        )
    design, (n, k), k0 = pair.design, pair.x.shape, pair.reduced_columns
    response = design.response
    root = np.sqrt(response.weights)
    y = (response.y - response.offset) * root
    factor = triangular_factor(np.column_stack([pair.x * root[:, None], y]))[k0:, k0:]
    if abs(factor[-1, -1]) <= 16 * np.finfo(float).eps * np.linalg.norm(response.y * root):
        raise DataError(
            f"The response {design.encoder.response.name!r} is a perfect fit in the full model: "
            "no residual is left beyond rounding, so there is no Bayes factor."
        )
    length = float(np.linalg.norm(factor[:, -1]))
    rho, staged = min(float(factor[-1, -1] / length) ** 2, 1.0), isinstance(prior, StagedPEP)
    log_bf = log_bayes_factor(n, k, k0, rho, prior)
    published = log_bayes_factor(n, k, k0, rho, PEP()) if staged else None
    route = BayesFactor(Stage(k - k0) if staged else prior, n, k0, k - k0)
    inverse = np.linalg.inv(factor[:-1, :-1]).astype(float)
    added = AddedColumns.of(route, rho, inverse, factor[:-1, -1] / length, length)
    return TwoSided(design.family, n, n, k0, log_bf, 0.0, rho, published, added, [*design.notes])
