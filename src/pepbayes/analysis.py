"""One analysis, set up and ready to search; and the one choice of which evidence it runs on."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from pepbayes import __version__, priors
from pepbayes.core.arrays import Floats
from pepbayes.core.text import Remark
from pepbayes.design import Design, Encoder
from pepbayes.errors import DataError, OptionError, listing
from pepbayes.families.base import Family
from pepbayes.linear import aliasing
from pepbayes.linear.evidence import LinearEvidence, statistics_of
from pepbayes.options import Model, Seed, Settings
from pepbayes.priors import ConditionalPEP, Criterion, GMixture, Prior, StagedPEP
from pepbayes.search.evidence import Evidence
from pepbayes.search.posterior import Details
from pepbayes.space.model_priors import ModelPrior
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.stages import Stages

if TYPE_CHECKING:
    from pepbayes.likelihood.evidence import LikelihoodEvidence

_FEW_EVENTS = 30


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
        n, linear = design.stands_for or len(design.x), design.family.least_squares
        most = (
            prior.most_columns(n)
            if linear
            else likelihood_evidence(design.family, prior).most_columns(design)
        )
        new_space = partial(
            ModelSpace, design.terms, model_prior, keep=keep, heredity=heredity, most_columns=most
        )
        _check_model(design, model)
        space = new_space()
        rows = _LinearRows(design, space) if linear else _LikelihoodRows(design, space)
        column_sd = rows.overall.column_sd[np.argsort(space.columns)]
        found = aliasing.find(rows.statistics, space, n, bool(design.encoder.response.strata))
        if rows.overall is not rows.statistics:
            found = found._replace(relations=aliasing.find(rows.overall, space, n).relations)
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
        for values in (*design.x.T, *vars(design.response).values(), *space.rules):
            digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()


class _Setup(NamedTuple):
    evidence: Evidence
    family: Family
    N: float
    notes: list[str]
    details: Details


class _LinearRows:
    """The rows as least squares needs them, in a space that has yet to drop its aliased columns."""

    def __init__(self, design: Design, space: ModelSpace) -> None:
        self.design, self.place = design, np.argsort(space.columns)
        self.statistics = self.overall = statistics_of(design, space)

    def set_up(self, space: ModelSpace, prior: Prior, model: Model, seed: Seed) -> _Setup:
        statistics = self.statistics.subset(self.place[space.columns], space.reference_width)
        evidence = LinearEvidence.of(self.design, statistics, prior, space, seed)
        return _Setup(evidence, self.design.family, statistics.n, [], {})


class _LikelihoodRows:
    """The same for likelihood fits."""

    def __init__(self, design: Design, space: ModelSpace) -> None:
        from pepbayes.likelihood.data import standardise

        self.design, self.standardised = design, standardise(design, space)
        self.statistics, self.overall = self.standardised.statistics, self.standardised.overall

    def set_up(self, space: ModelSpace, prior: Prior, model: Model, seed: Seed) -> _Setup:
        from pepbayes.likelihood import dispersion
        from pepbayes.likelihood.data import standardise
        from pepbayes.likelihood.large_sample import find_stages

        design, response, n = self.design, self.design.response, len(self.design.x)
        standardised = standardise(design, space) if space.aliasing.dropped else self.standardised
        alpha, notes, details = model.dispersion or 0.0, [], {}
        if model.dispersion is None and design.family.excess_weights(response).any():
            alpha, T = dispersion.estimate(design, standardised, space)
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
        stages = (
            find_stages(design, standardised, N, space) if isinstance(prior, StagedPEP) else None
        )
        return _Setup(
            kind(design, standardised, N, prior, space, stages), family, N, notes, dict(details)
        )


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
    if space.heredity:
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
