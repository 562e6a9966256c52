"""Evidence for wide data: that of the usual kind, built on the columns that each question needs."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.matrix import Matrix
from pepbayes.design import Design, NewRows
from pepbayes.priors import Prior, StagedPEP
from pepbayes.priors.staged import Stage
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.guide import Guide
from pepbayes.search.legs import Sampler
from pepbayes.search.posterior import CoefficientPosterior
from pepbayes.search.support import ModelSample, Trace
from pepbayes.space import models as lists
from pepbayes.space.columns import subspace
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models
from pepbayes.space.stages import Stages
from pepbayes.space.terms import names_of
from pepbayes.wide.neighbours import Neighbours
from pepbayes.wide.screen import Reference, Survey

_MOST_CELLS_AVERAGED = 2**25


class Working(NamedTuple):
    """The linear model that is closest to the likelihood near one model's fit."""

    y: Floats
    reference: Reference
    length: Floats  # see `Survey`


class WideEvidence(Evidence):
    """Every free term is one column and has no parents.

    A `survey` saves a pass over the columns.
    """

    def __init__(
        self, design: Design, prior: Prior, space: ModelSpace, survey: Survey | None = None
    ) -> None:
        self.design, self.prior, self.space = design, prior, space
        self.x, self._survey = Matrix.of(design.x), survey
        self.stages = self._stages(space)
        self.kept = self.x[:, space.kept_columns]
        self.reference = Reference(self.kept, row_weights(design))

    def _stages(self, space: ModelSpace) -> Stages | None:
        staged = isinstance(self.prior, StagedPEP)
        return Stages(np.zeros(space.n_free, np.int64), (Stage(),)) if staged else None

    @abstractmethod
    def _on(self, free: Floats, space: ModelSpace, names: tuple[str, ...]) -> Evidence:
        """The evidence of a `subspace`, given its free columns."""

    @abstractmethod
    def working(self, model: Ints) -> Working:
        """What screening fits."""

    @abstractmethod
    def seconds_per_sweep(self, terms: int) -> float:
        """Over a subset of so many terms."""

    def subset(self, terms: Ints, largest: int, log_boost: Floats | float = 0.0) -> Evidence:
        """The evidence of the models with up to `largest` of the ascending `terms`."""
        space = self.subspace(terms, largest, log_boost)
        names = tuple(names_of(space.terms))
        return self._on(self.x[:, self.space.free_columns[terms]], space, names)

    def subspace(self, terms: Ints, largest: int, log_boost: Floats | float = 0.0) -> ModelSpace:
        """Its space."""
        names = [self.design.columns[j] for j in self._columns(terms).tolist()]
        return subspace(self.space, names, terms, largest, log_boost)

    def _columns(self, terms: Ints) -> Ints:
        return np.append(self.space.kept_columns, self.space.free_columns[terms])

    def around(self, models: Models) -> tuple[Evidence, Ints, Models]:
        """The subset that has these models, its terms, and the models in its numbering.

        It has one term to spare, so that it is never empty and no model passes for the full one.
        """
        held = np.unique(models[models >= 0])
        spare = np.setdiff1d(np.arange(min(len(held) + 1, self.space.n_free)), held)[:1]
        terms, largest = np.union1d(held, spare), max(int(lists.sizes(models).max()), 1)
        return self.subset(terms, largest), terms, lists.among(models, terms)

    @cached_property
    def survey(self) -> Survey:
        return self._survey or Survey.of(self.x, self.reference, sketched=True)

    def neighbours(self) -> Neighbours:
        """The sketch is large, so it is given up once these are found."""
        sketch = self.survey.sketch
        if not sketch.size:
            sketch = Survey.of(self.x, self.reference, sketched=True).sketch
        self.survey = self._survey = self.survey._replace(sketch=np.empty(0))
        return Neighbours.of(sketch)

    @property
    def score(self) -> Callable[[Models], Floats]:
        return self._log_bf

    def _log_bf(self, models: Models) -> Floats:
        evidence, _, own = self.around(lists.stack([lists.from_lists([[]]), models]))
        scores = evidence.score(own)
        return scores[1:] - scores[0]

    def seconds_to_list(self, n_models: int) -> float:
        # An average over a list holds all its columns at once, so `auto` must avoid a long one.
        large = n_models * len(self.x) > _MOST_CELLS_AVERAGED
        return super().seconds_to_list(n_models) + 60 * large

    def sampler(self) -> Sampler:
        raise NotImplementedError("No one chain has all the terms: see `guide`.")

    def guide(self) -> Guide:
        from pepbayes.wide.working_sets import WorkingSets

        return WorkingSets(self)

    def columns(self, columns: Ints) -> Floats:
        return self.reference.unit_residuals(self.x[:, self.space.free_columns[columns]])

    def review(self, best: Ints, job: Job) -> list[str]:
        evidence, _, own = self.around(best[None])
        return evidence.review(own[0], job)

    def coefficients(self, models: ModelSample, job: Job) -> CoefficientPosterior:
        while isinstance(models, Trace) and len(models.models) > 1000:
            if len(np.unique(models.models)) * len(self.x) <= _MOST_CELLS_AVERAGED:
                break
            models = models.thinned(len(models.models) // 2)
        evidence, terms, own = self.around(models.models)
        found = evidence.coefficients(replace(models, models=own), job)
        places, count = np.append(0, 1 + self._columns(terms)), 1 + self.x.shape[1]
        draws = found.coefficients
        parts = draws.data, places[draws.indices], draws.indptr
        names = "mean", "sd", "mean_error", "sd_error", "inclusion"
        spread = {name: np.bincount(places, getattr(found, name), count) for name in names}
        return replace(
            found,
            **spread,  # type: ignore[arg-type]
            coefficients=sparse.csr_array(parts, (draws.shape[0], count)).sorted_indices(),
            models=lists.back_from(found.models, terms),
        )

    def log_densities(self, posterior: CoefficientPosterior, rows: NewRows, job: Job) -> Floats:
        evidence, terms, own = self.around(posterior.models)
        columns = self._columns(terms)
        draws = posterior.coefficients[:, np.append(0, 1 + columns)]
        narrow = replace(posterior, coefficients=draws, models=own)
        return evidence.log_densities(narrow, replace(rows, x=rows.x[:, columns]), job)

    def _slopes(self, models: Models) -> sparse.csr_array:
        evidence, terms, own = self.around(models)
        found = sparse.csr_array(evidence.estimates(own))
        parts = found.data, self._columns(terms)[found.indices], found.indptr
        return sparse.csr_array(parts, (len(models), self.x.shape[1]))

    def estimates(self, models: Models) -> Floats:
        return self._slopes(models).toarray()

    def without_rows(self, best: Models) -> Evidence:
        from pepbayes.likelihood.saved import WithoutRows

        return WithoutRows(self.design.family, self.space, self.stages, self._slopes(best))


def row_weights(design: Design) -> Floats:
    """Those of the linear model that gives the columns' ranks and spreads."""
    return design.response.weights * design.family.size(design.response)
