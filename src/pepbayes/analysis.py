"""One analysis, set up and ready to search; and the one choice of which evidence it runs on."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pepbayes import __version__, priors
from pepbayes.design import Design, Encoder
from pepbayes.errors import DataError, OptionError, listing
from pepbayes.families.base import Family
from pepbayes.linear.checks import Labels
from pepbayes.linear.evidence import LinearEvidence, summarise_rows
from pepbayes.options import Settings
from pepbayes.priors import ConditionalPEP, Criterion, GMixture, Prior
from pepbayes.search.evidence import Evidence
from pepbayes.space.model_priors import ModelPrior
from pepbayes.space.model_space import ModelSpace

if TYPE_CHECKING:
    from pepbayes.likelihood.evidence import LikelihoodEvidence


def likelihood_evidence(family: Family, prior: Prior) -> type[LikelihoodEvidence]:
    """The evidence of a family without least squares. A prior that it lacks is refused."""
    from pepbayes.likelihood.laplace import LaplaceEvidence
    from pepbayes.likelihood.pep.evidence import PEPEvidence

    if prior.nearest is None:
        if family.canonical and isinstance(prior, ConditionalPEP):
            return PEPEvidence
        if isinstance(prior, Criterion) or (family.canonical and isinstance(prior, GMixture)):
            return LaplaceEvidence
    reason = "is defined through a linear model's sums of squares, so it " * bool(prior.nearest)
    raise OptionError(
        f"The prior {priors.describe(prior)!r} {reason}does not exist for {family.name} data. "
        f"The nearest is {(prior.nearest or repr('{}')).format(family.default_prior)}."
    )


@dataclass(frozen=True)
class Analysis:
    """`design` is None in a fit that was loaded from a file without its rows."""

    family: Family
    n: int
    encoder: Encoder
    columns: tuple[str, ...]
    prior: Prior
    space: ModelSpace
    evidence: Evidence
    notes: tuple[str, ...]
    design: Design | None

    @staticmethod
    def of(
        design: Design,
        prior: Prior,
        model_prior: ModelPrior,
        keep: Sequence[int],
        heredity: bool,
        settings: Settings,
    ) -> Analysis:
        """Check that the parts go together, and join them."""
        family, n = design.family, len(design.x)
        kind = None if family.least_squares else likelihood_evidence(family, prior)
        most = kind.most_columns(design) if kind else prior.most_columns(n)
        space = ModelSpace(
            design.terms, model_prior, keep=keep, heredity=heredity, most_columns=most
        )
        notes = (*design.notes, *_notes_on_space(space, n, prior, keep))
        evidence: Evidence
        if kind:
            evidence = kind(design, prior, space)
        else:
            summary = summarise_rows(design, prior, space, settings)
            labels = Labels(design.encoder.response.name, design.columns)
            evidence = LinearEvidence(summary, n, prior, space, labels)
        return Analysis(
            family, n, design.encoder, design.columns, prior, space, evidence, notes, design
        )

    def fingerprint(self, settings: Settings) -> str:
        """A digest of everything that an enumeration's result depends on."""
        assert self.design is not None
        design, space = self.design, self.space
        terms = [(term.name, term.columns, sorted(term.factors)) for term in space.terms]
        choices = self.family, type(self.prior).__name__, vars(self.prior), space.kept
        described = __version__, terms, choices, settings.seed, settings.top
        digest = hashlib.sha256(repr(described).encode())
        for values in (*design.x.T, *vars(design.response).values(), *space.rules):
            digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()


def _notes_on_space(space: ModelSpace, n: int, prior: Prior, keep: Sequence[int]) -> list[str]:
    """Also refuses a space in which nothing can be tested."""
    most, notes = space.most_columns, []
    limit = f"{n:,} rows" + f" and the prior {priors.describe(prior)!r}" * (most < n - 1)
    needed = space.reference_width + min(space.rules.width, default=0)
    if needed > most:
        raise DataError(
            f"Too few rows: with {limit} a model can have {most} columns at most, but the "
            f"smallest one to test has {needed}, with the intercept and any kept terms."
        )
    if parents := [space.terms[j].name for j in space.kept if j not in keep]:
        notes.append(
            f"Also kept in every model, as parts of a kept interaction: {listing(parents)}."
        )
    if len(space.columns) >= most:
        notes.append(
            f"With {limit}, a model with more than {most - 1:,} slopes is too large to be "
            "fitted, and has probability 0."
        )
    return notes
