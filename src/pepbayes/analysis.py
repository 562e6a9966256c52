"""One analysis, set up and ready to search: data, prior, model space and the family's engine."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pepbayes import __version__, priors
from pepbayes.design import Design, Encoder, Family
from pepbayes.errors import DataError, listing
from pepbayes.linear.evidence import GaussianEngine
from pepbayes.priors import Prior
from pepbayes.search.evidence import Engine, Settings
from pepbayes.space import model_priors
from pepbayes.space.model_priors import ModelPrior
from pepbayes.space.model_space import ModelSpace


@dataclass(frozen=True)
class Problem:
    """`design` is None in a linear fit that was loaded from a file, which holds no rows."""

    family: Family
    n: int
    encoder: Encoder
    columns: tuple[str, ...]
    prior: Prior
    space: ModelSpace
    engine: Engine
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
    ) -> Problem:
        """Check that the parts go together, and join them."""
        n = len(design.y)
        engine: Engine
        if design.family == "gaussian":
            most = prior.most_columns(n)
        else:
            from pepbayes.likelihood.evidence import GLMEngine, most_columns

            most = most_columns(design, prior)
        space = ModelSpace(
            design.terms, model_prior, keep=keep, heredity=heredity, most_columns=most
        )
        limit = (
            f"{n:,} rows"
            if most >= n - 1
            else f"{n:,} rows and the prior {priors.describe(prior)!r}"
        )
        needed = space.reference_width + min(space.rules.width, default=0)
        if needed > most:
            raise DataError(
                f"Too few rows: with {limit} a model can have {most} columns at most, but the "
                f"smallest one to test has {needed}, with the intercept and any kept terms."
            )
        if design.family == "gaussian":
            engine = GaussianEngine.of(design, prior, space, settings)
        else:
            engine = GLMEngine(design, prior, space)

        notes = list(design.notes)
        if parents := [design.terms[j].name for j in space.kept if j not in keep]:
            notes.append(
                f"Also kept in every model, as parts of a kept interaction: {listing(parents)}."
            )
        if len(design.columns) >= most:
            notes.append(
                f"With {limit}, a model with more than {most - 1:,} slopes is too large to be "
                "fitted, and has probability 0."
            )
        return Problem(
            design.family,
            n,
            design.encoder,
            design.columns,
            prior,
            space,
            engine,
            tuple(notes),
            design,
        )

    def fingerprint(self, settings: Settings) -> str:
        """A digest of everything that an enumeration's result depends on."""
        assert self.design is not None
        design, space = self.design, self.space
        terms = [(term.name, term.columns, sorted(term.factors)) for term in space.terms]
        choices = priors.describe(self.prior), model_priors.describe(space.prior), space.kept
        described = __version__, self.family, terms, choices, space.heredity
        digest = hashlib.sha256(repr((described, settings.seed, settings.top)).encode())
        for values in (*design.x.T, design.y, design.weights, design.offset):
            digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()
