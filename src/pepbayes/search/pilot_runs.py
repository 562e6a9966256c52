"""Short runs that look for the posterior's modes, so that the chains can jump between them.

A mode may lie where no path of small improvements leads: terms that matter only together, many
strong terms at once, or a rival explanation of the same effect. The runs therefore start from
random models of all sizes, and from what `stepwise` finds beside the best model so far.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.special import entr

from pepbayes.core.arrays import Floats, Ints
from pepbayes.search.evidence import Job
from pepbayes.search.legs import Chain, Proposals, Sampler, Task, run_leg
from pepbayes.search.stepwise import Stepwise
from pepbayes.space import models as lists
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models

LOST = 15.0  # a mode this far below the best, in log posterior, is given up

_RANKED_STARTS = 3
_RANDOM_STARTS = 5
_LARGEST_RANDOM_START = 60
_MOST_ROUNDS = 6
_RIVALS_A_ROUND = 4
_MOST_MODES = 16
_MODES_IN_PAIRS = 4


class Modes:
    """The best models of all runs, and others that stepwise searches found, best first."""

    def __init__(self, space: ModelSpace, log_bf_of: Callable[[Models], Floats]) -> None:
        self._space, self._log_bf_of = space, log_bf_of
        self.heights: dict[frozenset[int], float] = {}

    def add(self, models: Models) -> list[frozenset[int]]:
        """Score the models that are new, and return those that are allowed, best first."""
        met = (frozenset(model[model >= 0].tolist()) for model in models)
        if not (new := [model for model in dict.fromkeys(met) if model not in self.heights]):
            return []
        padded = lists.from_lists([list(model) for model in new])
        height = self._space.log_prior(padded)
        if (allowed := np.isfinite(height)).any():
            height[allowed] += self._log_bf_of(padded[allowed])
        self.heights |= zip(new, height.tolist(), strict=True)
        self.heights = dict(sorted(self.heights.items(), key=lambda item: -item[1]))
        return [new[i] for i in np.argsort(-height, kind="stable") if np.isfinite(height[i])]

    @property
    def best(self) -> frozenset[int]:
        return next(iter(self.heights))

    def improved_on(self, model: frozenset[int]) -> bool:
        """Whether the best is more than a small variation on a model that was the best."""
        return self.heights[self.best] > self.heights[model] + 1 or len(self.best ^ model) > 2

    def leading(self) -> list[frozenset[int]]:
        """Those that may matter. Small variations on a better one give way to distant ones."""
        least = self.heights[self.best] - LOST
        ranked = [model for model, height in self.heights.items() if height >= least]
        apart = _apart(ranked, [], _MOST_MODES)
        return [*apart, *(model for model in ranked if model not in apart)][:_MOST_MODES]

    def jumps(self) -> Models:
        """See `Moves`: between the best and each other, and among the best few."""
        modes = self.leading()
        ends = [*combinations(modes[:_MODES_IN_PAIRS], 2), *((modes[0], mode) for mode in modes)]
        sides = {(one - other, other - one): None for one, other in ends if len(one ^ other) > 1}
        return lists.from_lists([list(side) for both in sides for side in both])


def _apart(
    models: Sequence[frozenset[int]], others: Sequence[frozenset[int]], most: int
) -> list[frozenset[int]]:
    """The first models that no flip or swap turns into an earlier one, or one of the others."""
    kept: list[frozenset[int]] = []
    for model in models:
        if len(kept) < most and all(len(model ^ other) > 2 for other in (*kept, *others)):
            kept.append(model)
    return kept


def explore(
    space: ModelSpace, sampler: Sampler, pairs: Ints, modes: Modes, sweeps: int, job: Job
) -> list[Chain]:
    """Make the pilot runs, and add what they find to `modes`."""
    random, fits = job.settings.generator("starts"), space.rules.max_size
    if len(space.free_columns) + space.reference_width > space.most_columns:
        fits = min(fits, max(space.most_columns // 2, 1))  # stay clear of saturated models
    largest = min(fits, sampler.largest_start)
    stepwise = Stepwise(sampler.columns, space, int(np.sort(space.rules.width)[-largest:].sum()))
    pilots: list[Chain] = []

    def run_from(choices: Sequence[Sequence[int]]) -> None:
        starts = [sorted({i for j in some for i in (j, *space.parents[j])}) for some in choices]
        run = partial(run_leg, sampler, space.rules, Proposals(pairs))
        pilots.extend(job.workers.map(run, tasks(starts, len(pilots), sweeps, job)))
        modes.add(lists.stack([pilot.best for pilot in pilots]))

    ranking, sizes = stepwise.ranking(), np.geomspace(largest, min(4, largest), _RANKED_STARTS)
    choices = [ranking[: round(size)].tolist() for size in sizes]
    for size in np.linspace(0, min(largest, _LARGEST_RANDOM_START), _RANDOM_STARTS):
        choices.append(random.permutation(space.n_free)[: round(size)].tolist())
    run_from(choices)
    challenge(modes, stepwise.rivals, run_from)
    return pilots


def tasks(starts: Sequence[Sequence[int]], done: int, sweeps: int, job: Job) -> list[Task]:
    """For pilot runs from these models, after `done` others."""
    return [
        Task(
            (job.settings.seed, number, 0), np.array(start, int), sweeps, sweeps // 4, draws=sweeps
        )
        for number, start in enumerate(starts, done)
    ]


def challenge(
    modes: Modes,
    rivals_of: Callable[[Ints], list[list[int]]],
    run_from: Callable[[Sequence[Sequence[int]]], None],
) -> None:
    """Run from the most promising rivals of the best model, until none takes its place."""
    for _ in range(_MOST_ROUNDS):
        best, known = modes.best, list(modes.heights)
        rivals = modes.add(lists.from_lists(rivals_of(np.array(sorted(best), int))))
        least = modes.heights[modes.best] - 2 * LOST  # a run may yet improve on its start
        rivals = [model for model in rivals if modes.heights[model] > least]
        promising = [modes.best] * (modes.best != best)
        promising += _apart(rivals, known + promising, _RIVALS_A_ROUND)
        run_from([sorted(model) for model in promising])
        if not modes.improved_on(best):
            return


def leaders(pilots: list[Chain], count: int) -> list[Chain]:
    """The runs whose ends start the chains: the best, and those not far behind that differ most.

    The log of a mode's mass is the mean log posterior in it plus its entropy, which is taken here
    as that of independent terms.
    """
    rows = sparse.vstack([pilot.inclusion / pilot.sizes.sum() for pilot in pilots], "csr")
    inclusion = rows[:, np.unique(rows.indices)].toarray().clip(0, 1)
    entropy = (entr(inclusion) + entr(1 - inclusion)).sum(axis=1)
    late = [pilot.log_posterior[len(pilot.log_posterior) // 2 :].mean() for pilot in pilots]
    log_mass = np.array(late) + entropy
    fit = np.flatnonzero(log_mass >= log_mass.max() - LOST)
    chosen, distance = [int(log_mass.argmax())], np.full(len(fit), np.inf)
    while len(chosen) < min(count, len(fit)):
        distance = np.minimum(distance, np.abs(inclusion[fit] - inclusion[chosen[-1]]).sum(axis=1))
        chosen.append(fit[distance.argmax()])
    return [pilots[chosen[c % len(chosen)]] for c in range(count)]
