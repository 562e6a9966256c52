"""One analysis, set up and ready to search; and the one choice of which evidence it runs on."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from pepbayes import __version__, priors
from pepbayes.core.arrays import Floats
from pepbayes.core.text import Remark
from pepbayes.design import Design, Encoder
from pepbayes.errors import DataError, OptionError, listing
from pepbayes.families.base import Family
from pepbayes.formula.limits import check_design_size
from pepbayes.linear import aliasing
from pepbayes.linear.bayes_factor import uses_training_rows
from pepbayes.linear.evidence import LinearEvidence, statistics_of
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.options import Model, Seed, Settings
from pepbayes.priors import ConditionalPEP, Criterion, GMixture, Prior, StagedPEP
from pepbayes.search.evidence import Evidence
from pepbayes.search.posterior import Details
from pepbayes.space.columns import kind_of_space
from pepbayes.space.model_priors import ModelPrior
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.stages import Stages

if TYPE_CHECKING:
    from pepbayes.likelihood.evidence import LikelihoodEvidence
    from pepbayes.wide.screen import Survey

_FEW_EVENTS = 30
_WIDE_LINEAR, _WIDE_LIKELIHOOD = 2000, 400  # free terms


def likelihood_evidence(family: Family, prior: Prior) -> type[LikelihoodEvidence]:
    """The evidence of a family without least squares. A prior that it lacks is refused."""
    from pepbayes.likelihood.laplace import LaplaceEvidence
    from pepbayes.likelihood.large_sample import LargeSampleEvidence
    from pepbayes.likelihood.pep.evidence import PEPEvidence

    conditional = isinstance(prior, ConditionalPEP)
    reason, nearest = "is defined through a linear model's sums of squares, so it ", prior.nearest
    if isinstance(prior, ConditionalPEP) and not nearest:
        if prior.g0 is not None or prior.delta0 is not None:
            raise OptionError(
                f"g0 and delta0 are for linear models only. For {family.name} data the "
                "baseline prior is Jeffreys's, and delta0 is delta under 'dr-pep' and 1 under "
                "'cr-pep'."
            )
        if prior.diffuse and not family.canonical:
            reason, nearest = "", "'{}'"
    if nearest or not isinstance(prior, GMixture | Criterion):
        raise OptionError(
            f"The prior {priors.describe(prior)!r} {reason}does not exist for {family.described}. "
            f"The nearest is {(nearest or repr('{}')).format(family.published_prior)}."
        )
    if isinstance(prior, StagedPEP) or family.dispersion or not family.canonical:
        return LargeSampleEvidence
    return PEPEvidence if conditional else LaplaceEvidence


@dataclass(frozen=True)
class Analysis:
    """`design` is None in a fit without its rows."""

    family: Family  # with its dispersion
    n: int
    sample_size: float  # N in the prior
    encoder: Encoder
    columns: tuple[str, ...]
    column_sd: Floats
    relations: sparse.csr_array  # see `linear.aliasing.Dependencies`
    prior: Prior
    space: ModelSpace
    evidence: Evidence
    notes: tuple[str, ...]
    details: Details
    design: Design | None

    @staticmethod
    def of(
        design: Design,
        model: Model,
        prior: Prior,
        model_prior: ModelPrior,
        keep: Sequence[int],
        heredity: bool,
        seed: Seed,
    ) -> Analysis:
        """Check that the parts go together, and join them."""
        n, linear = len(design.x), design.family.least_squares
        most = (
            prior.most_columns(n)
            if linear
            else likelihood_evidence(design.family, prior).most_columns(design)
        )
        new_space = partial(
            kind_of_space(design.terms),
            design.terms,
            model_prior,
            keep=keep,
            heredity=heredity,
            most_columns=most,
        )
        _check_model(design, model)
        space = new_space()
        wide = is_wide(design, space, prior)
        rows = (_WideRows if wide else _LinearRows if linear else _LikelihoodRows)(design, space)
        column_sd, found = rows.column_sd(space), rows.dependencies(space)
        if found.aliasing != space.aliasing:
            space = new_space(aliasing=found.aliasing)
        notes = [*design.notes, *_notes_on_space(space, n, prior, keep), *found.notes]
        setup = rows.set_up(space, prior, model, seed)
        notes += [*setup.notes, *_notes_on_stages(space, setup.evidence.stages)]
        described = design.encoder, design.columns, column_sd, found.relations
        return Analysis(
            setup.family,
            n,
            setup.N,
            *described,
            prior,
            space,
            setup.evidence,
            tuple(notes),
            setup.details,
            replace(design, family=setup.family),
        )

    def fingerprint(self, settings: Settings) -> str:
        """A digest of everything that an enumeration's result depends on."""
        assert self.design is not None
        design, space = self.design, self.space
        terms = [(term.name, term.columns, sorted(term.factors)) for term in space.terms]
        choices = (
            self.family,
            self.sample_size,
            type(self.prior).__name__,
            vars(self.prior),
            space.kept,
        )
        described = __version__, terms, choices, settings.seed, settings.top
        digest = hashlib.sha256(repr(described).encode())
        columns = (design.x[:, j] for j in range(len(self.columns)))
        for values in chain(columns, vars(design.response).values(), space.rules):
            digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()


class _Setup(NamedTuple):
    evidence: Evidence
    family: Family
    N: float
    notes: list[str]
    details: Details


def is_wide(design: Design, space: ModelSpace, prior: Prior) -> bool:
    """Whether the free terms are so many, and so plain, that chains should run on working sets."""
    family = design.family
    if space.n_free <= (_WIDE_LINEAR if family.least_squares else _WIDE_LIKELIHOOD):
        return False
    plain = space.n_free == len(space.free_columns) and not any(space.parts)
    if family.least_squares:
        return plain and not uses_training_rows(prior)
    return plain and not likelihood_evidence(family, prior).has_imaginary_data


class _Rows:
    """What sets up an evidence, from a space that has yet to drop its aliased columns."""

    design: Design
    statistics: SufficientStatistics
    overall: SufficientStatistics  # without regard to strata

    def column_sd(self, space: ModelSpace) -> Floats:
        return self.overall.column_sd[np.argsort(space.columns)]

    def dependencies(self, space: ModelSpace) -> aliasing.Dependencies:
        n = self.overall.n if self.design.family.least_squares else len(self.design.x)
        found = aliasing.find(self.statistics, space, n, bool(self.design.encoder.response.strata))
        if self.overall is self.statistics:
            return found
        return found._replace(relations=aliasing.find(self.overall, space, n).relations)


class _LinearRows(_Rows):
    """The rows as least squares needs them."""

    def __init__(self, design: Design, space: ModelSpace) -> None:
        check_design_size(min(design.x.shape), design.x.shape[1])
        self.design, self.place = design, np.argsort(space.columns)
        self.statistics = self.overall = statistics_of(design, space)

    def set_up(self, space: ModelSpace, prior: Prior, model: Model, seed: Seed) -> _Setup:
        statistics = self.statistics.subset(self.place[space.columns], space.reference_width)
        evidence = LinearEvidence.of(self.design, statistics, prior, space, seed)
        return _Setup(evidence, self.design.family, statistics.n, [], {})


class _LikelihoodRows(_Rows):
    """The same for likelihood fits."""

    def __init__(self, design: Design, space: ModelSpace) -> None:
        from pepbayes.likelihood.data import standardise

        check_design_size(*design.x.shape)
        self.design, self.standardised = design, standardise(design, space)
        self.statistics, self.overall = self.standardised.statistics, self.standardised.overall

    def set_up(self, space: ModelSpace, prior: Prior, model: Model, seed: Seed) -> _Setup:
        from pepbayes.likelihood import dispersion
        from pepbayes.likelihood.data import standardise
        from pepbayes.likelihood.large_sample import find_stages

        design = self.design
        standardised = standardise(design, space) if space.aliasing.dropped else self.standardised
        estimate = partial(dispersion.estimate, design, standardised, space)
        design, N, notes, details = _scaled(design, prior, model, estimate)
        stages = (
            find_stages(design, standardised, N, space) if isinstance(prior, StagedPEP) else None
        )
        kind = likelihood_evidence(design.family, prior)
        evidence = kind(design, standardised, N, prior, space, stages)
        return _Setup(evidence, design.family, N, notes, details)


class _WideRows(_Rows):
    """The same without factorising the columns."""

    def __init__(self, design: Design, space: ModelSpace) -> None:
        from pepbayes.wide.aliasing import find

        self.design, (self.found, self.survey) = design, find(design, space)

    def column_sd(self, space: ModelSpace) -> Floats:
        return self.survey.sd

    def dependencies(self, space: ModelSpace) -> aliasing.Dependencies:
        return self.found

    def set_up(self, space: ModelSpace, prior: Prior, model: Model, seed: Seed) -> _Setup:
        design, N, notes, details = self.design, float(len(self.design.x)), list[str](), Details()
        if not design.family.least_squares:
            from pepbayes.wide.likelihood import estimate_dispersion

            estimate = partial(estimate_dispersion, design, space)
            design, N, notes, details = _scaled(design, prior, model, estimate)
        evidence = wide_evidence(design, prior, space, N, self.survey)
        return _Setup(evidence, design.family, N, notes, details)


def wide_evidence(
    design: Design, prior: Prior, space: ModelSpace, N: float, survey: Survey | None = None
) -> Evidence:
    """For data that are `is_wide`. The design's family has its dispersion."""
    if design.family.least_squares:
        from pepbayes.wide.linear import WideLinear

        return WideLinear(design, prior, space, survey).checked()
    from pepbayes.wide.likelihood import WideLikelihood

    return WideLikelihood(
        design, prior, space, likelihood_evidence(design.family, prior), N, survey
    )


def _scaled(
    design: Design, prior: Prior, model: Model, estimate: Callable[[], tuple[float, float]]
) -> tuple[Design, float, list[str], Details]:
    """The design with its dispersion, which `estimate` gives with its test; N; and their notes."""
    from pepbayes.likelihood import dispersion

    alpha, notes, details, n = model.dispersion or 0.0, [], Details(), len(design.x)
    if model.dispersion is None and design.family.excess_weights(design.response).any():
        alpha, T = estimate()
        details = {"dispersion_test": T} if np.isfinite(T) else {}
        notes = dispersion.notes(design.family, alpha, T)
    family = replace(design.family, dispersion=float(alpha))
    design, kind = replace(design, family=family), likelihood_evidence(family, prior)
    given = model.sample_size or kind.sample_size(design, prior)
    N = float(n if isinstance(given, str) else given)
    if N < _FEW_EVENTS and model.sample_size is None and family.unit == "event" and n != N:
        notes.append(
            f"The data carry the information of only {N:.3g} events. So few cannot rule a "
            "term out: an inclusion probability near its prior one is no evidence for the term."
        )
    return design, N, notes, details


def _check_model(design: Design, model: Model) -> None:
    family, alpha = design.family, model.dispersion
    if alpha and not family.excess_weights(design.response).any():
        raise OptionError(
            "dispersion applies only to counts, binomial rows of several trials and gamma values."
        )
    if alpha == 0 and family.dispersion_is_scale:
        raise OptionError(f"The {family.name} family's dispersion must be above 0.")
    if alpha and alpha > family.most_dispersion:
        raise OptionError(f"dispersion can be {family.most_dispersion:g} at most, not {alpha:g}.")
    if family.least_squares and model.sample_size not in (None, "rows"):
        raise OptionError("In a linear model sample_size is the rows. Set the prior's delta or g.")


def _notes_on_stages(space: ModelSpace, stages: Stages | None) -> list[str]:
    if not (stages and stages.first):
        return []
    names = listing([space.free_terms[j].name for j in stages.first])
    return [Remark(f"Terms beyond doubt, with any that they cover, were judged first: {names}.")]


def unanchored_parents(space: ModelSpace) -> list[str]:
    """The terms whose coefficients change their meaning when an interaction enters."""
    if space.heredity or not any(space.parts):
        return []
    kept = set(space.kept)
    loose = (space.parts[j] for j in space.free if not kept.issuperset(space.parts[j]))
    return [space.terms[i].name for i in sorted({i for parts in loose for i in parts})]


def _notes_on_space(space: ModelSpace, n: int, prior: Prior, keep: Sequence[int]) -> list[str]:
    """Also refuses a space in which nothing can be tested."""
    most = space.most_columns
    notes: list[str] = []
    limit = f"{n:,} rows" + f" and the prior {priors.describe(prior)!r}" * (most < n - 1)
    needed = space.reference_width + min(space.rules.width, default=0) - space.aliasing.spare
    if needed > most:
        raise DataError(
            f"Too few rows: with {limit} a model can have {most} columns at most, but the "
            f"smallest one to test has {needed}, with the intercept and any kept terms."
        )
    if parents := [space.terms[j].name for j in space.kept if j not in keep]:
        notes.append(
            Remark(f"Also kept in every model, as parts of a kept interaction: {listing(parents)}.")
        )
    if parents := unanchored_parents(space):
        notes.append(
            "Without heredity, interactions cannot be centred. The coefficient of "
            f"{listing(parents)} is then a whole effect in some models and an effect at 0 in "
            "others, so its average has no plain meaning: use effects instead."
        )
    if len(space.columns) - space.aliasing.spare >= most:
        notes.append(
            f"With {limit}, a model with more than {most - 1:,} slopes is too large to be "
            "fitted, and has probability 0."
        )
    return notes
