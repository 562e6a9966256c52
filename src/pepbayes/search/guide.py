"""What runs the stretches of the chains, with moves that it learns from those before."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

from scipy import sparse

from pepbayes.core.arrays import Floats
from pepbayes.search import pilot_runs
from pepbayes.search.evidence import Job
from pepbayes.search.legs import Chain, Proposals, Sampler, Task, run_leg
from pepbayes.search.pairs import correlated_groups, correlated_pairs
from pepbayes.search.pilot_runs import Modes
from pepbayes.space.model_space import ModelSpace


class Guide(ABC):
    """The moves are fixed within a stretch, so each stretch leaves the posterior as it is."""

    batches = 32  # of each chain
    seconds_per_sweep: float  # these two as in `Sampler`
    seconds_per_model: float

    @abstractmethod
    def explore(self, modes: Modes, sweeps: int, job: Job) -> list[Chain]:
        """Make the pilot runs, and add what they find to `modes`."""

    @abstractmethod
    def runner(self, chains: list[Chain], modes: Modes) -> Callable[[Task], Chain]:
        """What runs the next stretches, given the chains so far. It pickles."""

    def completed(
        self, chains: list[Chain], modes: Modes, inclusion: Floats, error: Floats
    ) -> tuple[Floats, Floats]:
        """The estimates and their errors, allowing for any terms that the chains seldom tried."""
        return inclusion, error


class AllTerms(Guide):
    """Every sweep tries every term."""

    def __init__(self, space: ModelSpace, sampler: Sampler) -> None:
        self._space, self._sampler = space, sampler
        self._columns = sampler.columns[:, :-1], space.column_start
        self._pairs = correlated_pairs(*self._columns)
        self.seconds_per_sweep = sampler.seconds_per_sweep
        self.seconds_per_model = sampler.seconds_per_model

    def explore(self, modes: Modes, sweeps: int, job: Job) -> list[Chain]:
        return pilot_runs.explore(self._space, self._sampler, self._pairs, modes, sweeps, job)

    def runner(self, chains: list[Chain], modes: Modes) -> Callable[[Task], Chain]:
        groups = correlated_groups(*self._columns, mean_inclusion(chains))
        proposals = Proposals(self._pairs, modes.jumps(), groups)
        return partial(run_leg, self._sampler, self._space.rules, proposals)


def mean_inclusion(chains: list[Chain]) -> Floats:
    """Over chains of equal length."""
    total = sparse.vstack([chain.inclusion for chain in chains]).sum(axis=0)
    return total / sum(chain.sizes.sum() for chain in chains)
