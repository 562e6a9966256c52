"""What a search asks of the data and the prior, and the settings that it runs under."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.parallel import Workers
from pepbayes.options import Settings
from pepbayes.priors import Prior
from pepbayes.search.checkpoint import Checkpoint
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models
from pepbayes.space.stages import Stages

if TYPE_CHECKING:
    from pepbayes.design import NewRows
    from pepbayes.search.guide import Guide
    from pepbayes.search.legs import Sampler
    from pepbayes.search.posterior import CoefficientPosterior, Details, ModelPosterior
    from pepbayes.search.refinement import Candidates, Check, Correction
    from pepbayes.search.support import ModelSample, Shortcut


@dataclass(frozen=True)
class Job:
    """Settings, and where and how visibly the work runs, which never changes the result."""

    settings: Settings = field(default_factory=Settings)
    workers: Workers = field(default_factory=Workers)
    progress: bool = False
    checkpoint: Checkpoint | None = None


class Evidence(ABC):
    """One data set under one prior: it scores models, and gives the posterior within them.

    Costs are seconds of one core, judged from sizes and never from a clock.
    """

    space: ModelSpace
    stages: Stages | None = None  # under `staged-pep`
    exact = True  # if not, `check` and `correct` refine what `score` gives

    @property
    @abstractmethod
    def score(self) -> Callable[[Models], Floats]:
        """A function, which pickles, from models to their log evidence up to a constant.

        That is -inf for a model that is ruled out. A Monte Carlo estimate may come as a row: the
        estimate, and then its values with each batch of draws left out.
        """

    @property
    @abstractmethod
    def seconds_per_model(self) -> float:
        """The cost of `score` in an enumeration."""

    def seconds_to_list(self, n_models: int) -> float:
        """The cost of scoring them all."""
        return n_models * self.seconds_per_model

    @property
    def shortcut(self) -> Shortcut | None:
        """A way to enumerate without listing the models, if there is one."""
        return None

    @abstractmethod
    def sampler(self) -> Sampler:
        """What the chains need."""

    def guide(self) -> Guide | None:
        """What runs the chains in place of `sampler`, if a sweep cannot try every term."""
        return None

    def stand_in(self, job: Job) -> Evidence:
        """What the chains run on: this evidence, or a far cheaper one that is checked by it."""
        return self

    def stand_in_near(self, model: Ints, term: int) -> Evidence:
        """Likewise for a short chain from this model, which is to weigh one term."""
        return self

    def columns(self, which: Ints) -> Floats:
        """Some free columns less their fit on the kept ones, or any with their cross-products."""
        return self.sampler().columns[:, which]

    def check(self, found: Candidates, job: Job) -> Check | None:
        """A quick comparison of `score` with the true evidence, if it has a chance to pass."""
        return None

    def correct(self, found: Candidates, job: Job) -> Correction:
        """What turns `score` into the true evidence; by default nothing, with its own errors."""
        return found.uncorrected()

    @property
    def details(self) -> Details:
        """How the scores are worked out."""
        return {}

    @abstractmethod
    def review(self, best: Ints, job: Job) -> list[str]:
        """Notes on a finished search, given its best model. It may also refuse the data."""

    def completed(self, found: ModelPosterior, job: Job) -> ModelPosterior:
        """A finished search, with whatever else the evidence can say of it."""
        return found

    @abstractmethod
    def coefficients(self, models: ModelSample, job: Job) -> CoefficientPosterior:
        """The coefficients' posterior, averaged over the models."""

    @abstractmethod
    def log_densities(self, posterior: CoefficientPosterior, rows: NewRows, job: Job) -> Floats:
        """Log predictive densities, shape (runs of draws, usable rows)."""

    @abstractmethod
    def estimates(self, models: Models) -> Floats:
        """Maximum likelihood slopes, (models, the design's columns); 0 where a model lacks one."""

    def rss_ratio(self, model: Ints) -> float | None:
        """The model's residual sum of squares over the reference model's, if it has one."""
        return None

    def published_log_bf(self, model: Ints) -> float | None:
        """Under `staged-pep`: the model's log Bayes factor under the PEP prior behind it."""
        return None

    def under(self, prior: Prior) -> Evidence | None:
        """The same data under a prior with one g, if they are still at hand."""
        return None

    def log_bf_against_the_estimate(self, model: Ints) -> float | None:
        """For a model of one free column: its Bayes factor if the slope has the other sign."""
        return None

    def without_rows(self, best: Models) -> Evidence:
        """What can be kept of it with no row of the data, given the best models."""
        return self

    def summary(self) -> Mapping[str, np.ndarray]:
        """Arrays that stand for the rows in a saved fit."""
        return {}
