"""What a search asks of a family, and the settings that it runs under."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from pepbayes.core.arrays import Floats
from pepbayes.core.checks import check_count, check_number
from pepbayes.core.parallel import Workers
from pepbayes.search.checkpoint import Checkpoint
from pepbayes.search.posterior import CoefficientPosterior, Mixture, ModelPosterior
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models


@dataclass(frozen=True)
class Settings:
    """The options that shape a result; `pb.select` describes each."""

    seed: int = 0
    top: int = 1000
    draws: int = 10_000
    precision: float = 0.005
    chains: int = 4
    iterations: int | None = None
    max_iterations: int | None = None

    def __post_init__(self) -> None:
        check_number("precision", self.precision, below=1)
        for name, least in (("seed", 0), ("top", 1), ("draws", 100), ("chains", 2)):
            check_count(name, getattr(self, name), least)
        for name in ("iterations", "max_iterations"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least=32 * self.chains)

    def generator(self, purpose: str) -> np.random.Generator:
        """A fresh stream of random numbers that depends only on the seed and its purpose."""
        return np.random.default_rng([self.seed, *purpose.encode()])


@dataclass(frozen=True)
class Job:
    """Settings, and where and how visibly the work runs, which never changes the result."""

    settings: Settings = field(default_factory=Settings)
    workers: Workers = field(default_factory=Workers)
    progress: bool = False
    checkpoint: Checkpoint | None = None


class Engine(Protocol):
    """One family's evidence and posterior, for one design, prior and model space."""

    space: ModelSpace

    def seconds_to_enumerate(self, n_models: int) -> float:
        """Seconds on one core, judged from sizes alone; infinite if it cannot be done."""

    def enumerate(self, job: Job) -> ModelPosterior:
        """Score every model."""

    def sample(self, job: Job) -> ModelPosterior:
        """Run chains over models."""

    def average(self, outcome: ModelPosterior, job: Job) -> CoefficientPosterior:
        """The coefficients' posterior, averaged over all that a search found."""

    def within(self, mixture: Mixture, job: Job) -> CoefficientPosterior:
        """The coefficients' posterior under given models, often just one."""

    def estimates(self, models: Models) -> Floats:
        """Maximum likelihood slopes, (models, the design's columns); 0 where a model lacks one."""

    def column_sd(self) -> Floats:
        """The standard deviation of each of the design's columns, weighted as the rows are."""
