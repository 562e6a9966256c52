"""The one choice of an evidence, from the family, the prior and the row options; and its set-up."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pepbayes import priors
from pepbayes.core.arrays import Floats
from pepbayes.core.text import Remark
from pepbayes.design import Design
from pepbayes.errors import OptionError
from pepbayes.families.base import Family
from pepbayes.formula.limits import check_design_size
from pepbayes.linear import aliasing, checks
from pepbayes.linear.bayes_factor import uses_training_rows
from pepbayes.linear.evidence import LinearEvidence, statistics_of
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.options import Model, Seed
from pepbayes.priors import ConditionalPEP, Criterion, GMixture, Prior, StagedPEP
from pepbayes.rows import absorbed, random_intercept, robust
from pepbayes.rows.groups import GroupMeans
from pepbayes.rows.imputation import Imputer, Pooled
from pepbayes.rows.summary import SummaryEvidence
from pepbayes.search.evidence import Evidence
from pepbayes.search.posterior import Details
from pepbayes.space.model_space import ModelSpace

if TYPE_CHECKING:
    from pepbayes.likelihood.data import Standardised
    from pepbayes.likelihood.evidence import LikelihoodEvidence
    from pepbayes.wide.screen import Survey

    _Scaled = tuple[Design, Standardised, float, list[str], Details]  # with N and notes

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


class _Setup(NamedTuple):
    evidence: Evidence
    design: Design  # its family has the dispersion, and its missing cells one imputation
    N: float
    notes: list[str]
    details: Details


def kind_of_rows(
    design: Design, space: ModelSpace, prior: Prior
) -> type[_LinearRows | _LikelihoodRows | _WideRows]:
    """The one table from a family and the row options to what sets up their evidence."""
    family, structure = design.family, design.encoder.structure
    if not structure.names and _is_wide(family, space, prior):
        return _WideRows
    if not family.least_squares:
        return _WaldRows if structure.summarised else _LikelihoodRows
    if structure.group:
        return _AbsorbedRows if structure.absorb else _RandomRows
    return _ImputedRows if structure.impute else _LinearRows


def _is_wide(family: Family, space: ModelSpace, prior: Prior) -> bool:
    """Whether the free terms are so many, and so plain, that chains should run on working sets."""
    if space.n_free <= (_WIDE_LINEAR if family.least_squares else _WIDE_LIKELIHOOD):
        return False
    plain = space.n_free == len(space.free_columns) and not any(space.parts)
    if family.least_squares:
        return plain and not uses_training_rows(prior)
    return plain and not likelihood_evidence(family, prior).has_imaginary_data


class _Rows:
    """What sets up an evidence, from a space that has yet to drop its aliased columns."""

    overall: SufficientStatistics  # without regard to strata or groups
    groups: GroupMeans | None = None
    progress = False  # whether a long set-up reports on itself

    def column_sd(self, space: ModelSpace) -> Floats:
        return self.overall.column_sd[np.argsort(space.columns)]


class _LinearRows(_Rows):
    """The rows as least squares needs them."""

    def __init__(self, design: Design, space: ModelSpace) -> None:
        check_design_size(min(design.x.shape), design.x.shape[1])
        self.design, self.place = design, np.argsort(space.columns)
        self.statistics = self.overall = statistics_of(design, space)

    def dependencies(self, space: ModelSpace) -> aliasing.Dependencies:
        return aliasing.find(self.overall, space, self.overall.n)

    def statistics_in(self, space: ModelSpace) -> SufficientStatistics:
        return self.statistics.subset(self.place[space.columns], space.reference_width)

    def checked(self, space: ModelSpace) -> SufficientStatistics:
        """The statistics, unless they leave no residual to judge an estimate by."""
        labels = checks.Labels(self.design.encoder.response.name, self.design.columns)
        checks.refuse_degenerate_data(statistics := self.statistics_in(space), space, labels)
        return statistics

    def set_up(self, space: ModelSpace, prior: Prior, model: Model, seed: Seed) -> _Setup:
        design, structure = self.design, self.design.encoder.structure
        notes: list[str] = []
        if structure.robust:
            fit = robust.LeastSquares.of(design, self.checked(space), space.columns, self.groups)
            statistics, notes = fit.summary(structure, design.clusters)
            evidence: Evidence = SummaryEvidence.of(design, statistics, prior, space, seed)
        else:
            evidence = LinearEvidence.of(design, self.statistics_in(space), prior, space, seed)
        return _Setup(evidence, design, design.n, notes, {})


class _ImputedRows(_LinearRows):
    def set_up(self, space: ModelSpace, prior: Prior, model: Model, seed: Seed) -> _Setup:
        imputer, random = Imputer(self.design, self.checked(space), space), seed.generator("impute")
        design = imputer.completed(random)
        pooled = imputer.pooled(imputer.least_squares, model.imputations, random, self.progress)
        evidence = SummaryEvidence.of(design, pooled.statistics, prior, space, seed)
        return _imputed(_Setup(evidence, design, len(design.x), [], {}), evidence, pooled)


class _GroupedRows(_LinearRows):
    """`statistics` are those within groups."""

    groups: GroupMeans

    def __init__(self, design: Design, space: ModelSpace) -> None:
        self.design, self.place = design, np.argsort(space.columns)
        self.groups = GroupMeans.of(design)
        self.statistics = self.groups.within(design, space)
        self.overall = self.groups.total(self.statistics, space.columns)


class _AbsorbedRows(_GroupedRows):
    def dependencies(self, space: ModelSpace) -> aliasing.Dependencies:
        structure = self.design.encoder.structure
        return absorbed.dependencies(self.statistics, self.overall, space, structure)

    def set_up(self, space: ModelSpace, prior: Prior, model: Model, seed: Seed) -> _Setup:
        setup = super().set_up(space, prior, model, seed)
        notes = [absorbed.note(self.design.encoder.structure, self.groups), *setup.notes]
        return setup._replace(notes=notes, details={"groups": len(self.groups.y)})


class _RandomRows(_GroupedRows):
    def set_up(self, space: ModelSpace, prior: Prior, model: Model, seed: Seed) -> _Setup:
        design, groups, within = self.design, self.groups, self.checked(space)
        evidence = random_intercept.RandomInterceptEvidence.of(design, groups, within, prior, space)
        notes = random_intercept.notes(design.encoder.structure, groups, within)
        return _Setup(evidence, design, len(design.x), notes, {"groups": len(groups.y)})


class _LikelihoodRows(_Rows):
    """The same for likelihood fits."""

    def __init__(self, design: Design, space: ModelSpace) -> None:
        from pepbayes.likelihood.data import standardise

        check_design_size(*design.x.shape)
        self.design, self.standardised = design, standardise(design, space)
        self.statistics, self.overall = self.standardised.statistics, self.standardised.overall

    def dependencies(self, space: ModelSpace) -> aliasing.Dependencies:
        n, within = len(self.design.x), "stratum" if self.design.encoder.response.strata else None
        found = aliasing.find(self.statistics, space, n, within)
        if self.overall is self.statistics:
            return found
        return found._replace(relations=aliasing.find(self.overall, space, n).relations)

    def scaled(self, design: Design, space: ModelSpace, prior: Prior, model: Model) -> _Scaled:
        """Settle the dispersion and N."""
        from pepbayes.likelihood import dispersion
        from pepbayes.likelihood.data import standardise

        same = design is self.design and not space.aliasing.dropped
        standardised = self.standardised if same else standardise(design, space)
        estimate = partial(dispersion.estimate, design, standardised, space)
        design, N, notes, details = _scaled(design, prior, model, estimate)
        return design, standardised, N, notes, details

    def set_up(self, space: ModelSpace, prior: Prior, model: Model, seed: Seed) -> _Setup:
        from pepbayes.likelihood.large_sample import find_stages

        design, standardised, N, notes, details = self.scaled(self.design, space, prior, model)
        staged, kind = isinstance(prior, StagedPEP), likelihood_evidence(design.family, prior)
        stages = find_stages(design, standardised, N, space) if staged else None
        evidence = kind(design, standardised, N, prior, space, stages)
        return _Setup(evidence, design, N, notes, details)


class _WaldRows(_LikelihoodRows):
    def set_up(self, space: ModelSpace, prior: Prior, model: Model, seed: Seed) -> _Setup:
        from pepbayes.likelihood.large_sample import find_stages
        from pepbayes.rows.likelihood_fits import FullFit, imputer_of
        from pepbayes.rows.wald import WaldEvidence

        random, design, pooled = seed.generator("impute"), self.design, None
        if imputer := imputer_of(design, space) if design.missing else None:
            design = imputer.completed(random)
        design, standardised, N, notes, details = self.scaled(design, space, prior, model)
        full = FullFit(design, standardised, space, N)
        of_fit = full.notes()
        if imputer:
            pooled = full.pooled(imputer, model.imputations, random, self.progress)
            statistics = pooled.statistics
        else:
            statistics, of_errors = full.robust()
            notes += of_errors
        staged = isinstance(prior, StagedPEP)
        stages = find_stages(design, standardised, N, space, statistics) if staged else None
        labels = checks.Labels(design.encoder.response.name, design.columns)
        evidence = WaldEvidence(statistics, prior, space, labels, stages, design.family, N, design)
        setup = _Setup(evidence, design, N, notes + of_fit, details)
        return _imputed(setup, evidence, pooled) if pooled else setup


class _WideRows(_Rows):
    """Columns too many to factorise, in any family."""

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
        return _Setup(
            wide_evidence(design, prior, space, N, self.survey), design, N, notes, details
        )


def wide_evidence(
    design: Design, prior: Prior, space: ModelSpace, N: float, survey: Survey | None = None
) -> Evidence:
    """For chains on working sets. The design's family has its dispersion."""
    if design.family.least_squares:
        from pepbayes.wide.linear import WideLinear

        return WideLinear(design, prior, space, survey).checked()
    from pepbayes.wide.likelihood import WideLikelihood

    kind = likelihood_evidence(design.family, prior)
    return WideLikelihood(design, prior, space, kind, N, survey)


def _scaled(
    design: Design, prior: Prior, model: Model, estimate: Callable[[], tuple[float, float]]
) -> tuple[Design, float, list[str], Details]:
    """The design with its dispersion, which `estimate` gives with its test; N; and their notes."""
    from pepbayes.likelihood import dispersion

    n = len(design.x)
    alpha, notes, details = model.dispersion or 0.0, [], {}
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
    return design, N, notes, dict(details)


def _imputed(setup: _Setup, evidence: SummaryEvidence, pooled: Pooled) -> _Setup:
    return setup._replace(
        evidence=evidence.with_replicates(pooled.replicates),
        notes=[
            Remark(f"Pooled {pooled.imputations:,} imputations by Rubin's rules."),
            *setup.notes,
        ],
        details=setup.details | {"imputations": pooled.imputations},
    )
