"""Where a posterior over models lies: in a list, in the states of chains, or behind a shortcut.

Each kind knows how to average over itself, so that no caller asks which it has.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.logs import pick
from pepbayes.core.montecarlo import BATCHES, batch_error
from pepbayes.errors import OptionError
from pepbayes.options import Settings
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.moments import Moments
from pepbayes.search.posterior import CoefficientPosterior, ModelPosterior
from pepbayes.space.models import Models, distinct, to_indicators

Averaged = Callable[[], CoefficientPosterior]

_MODELS_A_BLOCK = 2**16


class Support(ABC):
    """Terms are the free ones, and -1 stands for one that is in every model."""

    method: ClassVar[str] = "enumerate"
    resolves_odds: ClassVar[bool] = False  # even where a probability rounds to 0 or 1

    @abstractmethod
    def average(self, evidence: Evidence, log_normaliser: float, job: Job) -> CoefficientPosterior:
        """The coefficients' posterior."""

    def joint_inclusion(self, terms: Ints, averaged: Averaged) -> tuple[Floats, Floats | float]:
        """The probability of each pair of terms, and its error; here as `average` found it."""
        exact = averaged().joint_inclusion
        assert exact is not None
        edge = np.append(np.diag(exact), 1)
        return np.vstack([np.column_stack([exact, edge[:-1]]), edge])[np.ix_(terms, terms)], 0.0

    def chains(self) -> Trace:
        """The chains' states."""
        raise OptionError("This fit enumerated its models, so it has no chains to diagnose.")

    def arrays(self) -> dict[str, dict[str, np.ndarray]]:
        """What a saved fit holds of it, by folder."""
        return {}


class Shortcut(Support):
    """An enumeration that holds no list. To average, it goes through the models again."""

    @abstractmethod
    def seconds(self, n_models: int) -> float:
        """Its cost; infinite where it does not apply."""

    @abstractmethod
    def enumerate(self, job: Job) -> ModelPosterior:
        """Weigh every model."""


@dataclass(frozen=True)
class ModelSample(Support):
    """Models that stand for the posterior."""

    models: Models

    def average(self, evidence: Evidence, log_normaliser: float, job: Job) -> CoefficientPosterior:
        return evidence.coefficients(self, job)

    @abstractmethod
    def draw(self, settings: Settings, stratified: bool) -> Models:
        """A model for each posterior draw. Moments that come from draws gain from stratifying."""

    @abstractmethod
    def parts(self, size: int) -> list[Mixture]:
        """The models and their probabilities as separate tasks, of about `size` models."""

    def errors(self, parts: Moments) -> Floats | float:
        """The Monte Carlo errors of means and SDs that were worked out on each of `parts`."""
        return 0.0


@dataclass(frozen=True)
class Mixture(ModelSample):
    """Models with their probabilities."""

    prob: Floats
    resolves_odds = True

    def draw(self, settings: Settings, stratified: bool) -> Models:
        if not stratified:
            return settings.generator("models").choice(self.models, settings.draws, p=self.prob)
        random = settings.generator("models of the draws")
        sizes = map(len, np.array_split(np.empty(settings.draws), BATCHES))
        quantiles = [(random.permutation(size) + random.random(size)) / size for size in sizes]
        return self.models[pick(self.prob, np.concatenate(quantiles))]

    def parts(self, size: int) -> list[Mixture]:
        starts = range(0, len(self.prob), size)
        return [Mixture(self.models[i : i + size], self.prob[i : i + size]) for i in starts]

    def pairs(self, terms: Ints) -> Floats:
        """The total probability of the models that hold each pair of terms."""
        included = np.ones((len(self.models), len(terms)))
        included[:, terms >= 0] = to_indicators(self.models, terms[terms >= 0])
        return (included.T * self.prob) @ included

    def joint_inclusion(self, terms: Ints, averaged: Averaged) -> tuple[Floats, float]:
        return np.sum([part.pairs(terms) for part in self.parts(_MODELS_A_BLOCK)], axis=0), 0.0

    def arrays(self) -> dict[str, dict[str, np.ndarray]]:
        return {"support": {"models": self.models, "prob": self.prob}}


@dataclass(frozen=True)
class Trace(ModelSample):
    """Evenly thinned states of the chains, chain after chain."""

    log_posterior: Floats  # (chains, draws), up to a constant
    method = "mcmc"

    def draw(self, settings: Settings, stratified: bool) -> Models:
        return self.models[np.arange(settings.draws) * len(self.models) // settings.draws]

    def parts(self, size: int) -> list[Mixture]:
        """Runs of states, which are close to independent."""
        runs = map(distinct, np.array_split(self.models, BATCHES))
        return [Mixture(models, np.bincount(at) / len(self.models)) for models, at in runs]

    def errors(self, parts: Moments) -> Floats:
        return parts.errors()

    def joint_inclusion(self, terms: Ints, averaged: Averaged) -> tuple[Floats, Floats]:
        by_run = np.array([run.pairs(terms) / run.prob.sum() for run in self.parts(0)])
        return by_run.mean(axis=0), batch_error(by_run)

    def chains(self) -> Trace:
        return self

    def thinned(self, most: int) -> Trace:
        """With about so many states at most."""
        step = -(-len(self.models) // most)
        kept = np.arange(len(self.models)).reshape(self.log_posterior.shape)[:, ::step]
        return Trace(self.models[kept.ravel()], self.log_posterior[:, ::step])

    def arrays(self) -> dict[str, dict[str, np.ndarray]]:
        return {"trace": {"models": self.models, "log_posterior": self.log_posterior}}
