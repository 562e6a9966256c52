"""One analysis, checked, set up and ready to search."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from scipy import sparse

from pepbayes import __version__, priors
from pepbayes.core.arrays import Bools, Floats
from pepbayes.core.text import Remark
from pepbayes.design import Design, Encoder
from pepbayes.errors import DataError, OptionError, listing
from pepbayes.families.base import Family, Response
from pepbayes.linear import aliasing
from pepbayes.linear.bayes_factor import uses_training_rows
from pepbayes.linear.evidence import LinearEvidence
from pepbayes.options import Model, Seed, Settings
from pepbayes.priors import Prior
from pepbayes.rows import robust
from pepbayes.rows.groups import GroupMeans
from pepbayes.search.driver import search
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.posterior import Details, ModelPosterior
from pepbayes.setups import kind_of_rows, likelihood_evidence
from pepbayes.space.columns import kind_of_space
from pepbayes.space.model_priors import ModelPrior
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.stages import Stages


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
    groups: GroupMeans | None = None  # absorbed or random

    @staticmethod
    def of(
        design: Design,
        model: Model,
        prior: Prior,
        model_prior: ModelPrior,
        keep: Sequence[int],
        heredity: bool,
        seed: Seed,
        progress: bool = False,
    ) -> Analysis:
        """Check that the parts go together, and join them."""
        n, linear, structure = design.n, design.family.least_squares, design.encoder.structure
        most = (
            prior.most_columns(n) - structure.absorbed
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
        _check_model(design, model, prior)
        space = new_space()
        rows = kind_of_rows(design, space, prior)(design, space)
        rows.progress = progress
        column_sd = rows.column_sd(space)
        found = rows.dependencies(space)
        if found.aliasing != space.aliasing:
            space = new_space(aliasing=found.aliasing)
        notes = [*design.notes, *_notes_on_space(space, design, prior, keep), *found.notes]
        setup = rows.set_up(space, prior, model, seed)
        notes += [*setup.notes, *_notes_on_stages(space, setup.evidence.stages)]
        described = design.encoder, design.columns, column_sd, found.relations
        return Analysis(
            setup.design.family,
            n,
            setup.N,
            *described,
            prior,
            space,
            setup.evidence,
            tuple(notes),
            setup.details,
            setup.design,
            rows.groups,
        )

    def search(self, job: Job) -> ModelPosterior:
        """The posterior over models, with what the rows say against a plain linear fit."""
        evidence, found = self.evidence, search(self.evidence, job)
        if type(evidence) is not LinearEvidence or self.groups or self.design is None:
            return found
        leading = np.flatnonzero(found.inclusion > 0.5)
        advice = robust.advice(self.design, evidence.statistics, self.space, leading)
        return replace(found, notes=(*advice, *found.notes))

    def outside_span(self, x: Floats, response: Response, columns: Sequence[int] | None) -> Bools:
        """The new rows that the fitted ones say nothing of: see `aliasing.outside_span`."""
        if self.groups and self.encoder.structure.absorb and self.relations.nnz:
            x = self.groups.within_columns(x, response.stratum)
        return aliasing.outside_span(self.relations, x, columns)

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
        if names := self.encoder.structure.names:
            digest.update(repr((names, self.details.get("imputations"))).encode())
            digest.update(b"" if design.clusters is None else design.clusters.tobytes())
        columns = (design.x[:, j] for j in range(len(self.columns)))
        for values in chain(columns, vars(design.response).values(), space.rules):
            digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()


def _check_model(design: Design, model: Model, prior: Prior) -> None:
    family, alpha = design.family, model.dispersion
    if (names := design.encoder.structure.names) and uses_training_rows(prior):
        raise OptionError(
            f"The prior {priors.describe(prior)!r} trains on real rows, which is not derived for "
            f"{names[0]}. The nearest is 'intrinsic'."
        )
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


def _notes_on_space(
    space: ModelSpace, design: Design, prior: Prior, keep: Sequence[int]
) -> list[str]:
    """Also refuses a space in which nothing can be tested."""
    n, absorbed, most = design.n, design.encoder.structure.absorbed, space.most_columns
    notes: list[str] = []
    limit = f"{n:,} rows" + f" in {absorbed + 1:,} absorbed groups" * bool(absorbed)
    limit += f" and the prior {priors.describe(prior)!r}" * (most + absorbed < n - 1)
    needed = space.reference_width + min(space.rules.width, default=0) - space.aliasing.spare
    if needed > most:
        raise DataError(
            f"Too few rows: with {limit} a model can have {max(most, 0)} columns at most, but the "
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
