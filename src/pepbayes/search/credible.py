"""Credible sets: small groups of correlated terms, of which at least one is probably in the model.

The idea and the least correlation of 0.5 are those of susieR. Here a set is grown from the
posterior over models, so its probability is that of the fit itself.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.logs import softmax
from pepbayes.core.montecarlo import batch_error
from pepbayes.errors import DataError
from pepbayes.search import listing
from pepbayes.search.driver import search
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.posterior import ModelPosterior
from pepbayes.search.support import Averaged, Mixture, ModelSample, Trace
from pepbayes.space import models as lists

LEAST_CORRELATION = 0.5
_LEAST_INCLUSION = 1e-4
_MOST_TERMS = 2000
_MOST_TOGETHER = 0.5  # a new member's probability beside the others, over that without them
_SECONDS_TO_LIST = 0.3  # of one core, judged from sizes
_ITERATIONS = 2**14
_LARGEST_MISS = 0.05  # of an inclusion probability, by chains that stand in for an enumeration


class CredibleSet(NamedTuple):
    """Free terms, the most probable first, and the probability that any is in the model."""

    terms: Ints
    prob: float
    prob_error: float
    min_correlation: float


def correlations(evidence: Evidence, inclusion: Floats) -> sparse.csr_array:
    """The absolute correlations of at least 0.5 among the probable terms, above the diagonal.

    They are given the kept terms. Terms of several columns have their largest canonical one.
    """
    leading = np.argsort(-inclusion, kind="stable")[:_MOST_TERMS]
    terms, shape = np.sort(leading[inclusion[leading] >= _LEAST_INCLUSION]), (len(inclusion),) * 2
    if len(terms) < 2:
        return sparse.csr_array(shape)
    start = evidence.space.column_start
    widths = start[terms + 1] - start[terms]
    first, columns = np.cumsum(widths) - widths, evidence.columns(lists.model_columns(terms, start))
    bases = columns / np.linalg.norm(columns, axis=0).clip(1e-300)
    wide = {i: slice(first[i], first[i] + widths[i]) for i in np.flatnonzero(widths > 1)}
    for own in wide.values():
        u, s, _ = np.linalg.svd(bases[:, own], full_matrices=False)
        bases[:, own] = np.pad(u * (s > 1e-7), ((0, 0), (0, own.stop - own.start - len(s))))
    products = bases.T @ bases
    # A block's Frobenius norm bounds its largest singular value, and equals it for a single column.
    r = np.triu(np.add.reduceat(np.add.reduceat(products**2, first), first, axis=1), 1) ** 0.5
    for i, j in np.argwhere((r >= LEAST_CORRELATION) & np.outer(widths > 1, widths > 1)):
        r[i, j] = np.linalg.norm(products[wide[i], wide[j]], 2)
    i, j = np.nonzero(r >= LEAST_CORRELATION)
    return sparse.csr_array((np.minimum(r[i, j], 1), (terms[i], terms[j])), shape)


class Occurrences(NamedTuple):
    """Which terms occur together: models with their probabilities, in independent runs."""

    holds: sparse.csc_array  # (models, terms)
    prob: Floats
    run: Ints

    @staticmethod
    def of(evidence: Evidence, found: ModelPosterior, averaged: Averaged, job: Job) -> Occurrences:
        sample = _sample(evidence, found, averaged, job)
        parts = sample.parts(len(sample.models))
        models = lists.stack([part.models for part in parts])
        row, place = np.nonzero(models >= 0)
        entries = np.ones(len(row)), (row, models[row, place])
        return Occurrences(
            sparse.csc_array(entries, (len(models), evidence.space.n_free)),
            np.concatenate([part.prob for part in parts]),
            np.repeat(np.arange(len(parts)), [len(part.prob) for part in parts]),
        )

    def error(self, terms: Ints) -> float:
        """The Monte Carlo error of the probability that any of the terms is in the model."""
        if not self.run.any():
            return 0.0
        hit = self.holds[:, terms].sum(axis=1) > 0
        shares = np.bincount(self.run, self.prob * hit) / np.bincount(self.run, self.prob)
        return max(float(batch_error(shares)), float(self.prob.min()))


def _sample(evidence: Evidence, found: ModelPosterior, averaged: Averaged, job: Job) -> ModelSample:
    """The fit's own models. After a shortcut, the quickest that can be trusted."""
    if isinstance(found.support, ModelSample):
        return found.support
    with suppress(DataError):  # without its rows, a fit may be unable to score models
        if listing.affordable(evidence, _SECONDS_TO_LIST):
            models, log_bf = listing.score_all(evidence, job)
            return Mixture(models, softmax(log_bf + evidence.space.log_prior(models)))
        short = replace(
            job.settings, method="mcmc", chains=4, iterations=_ITERATIONS, checkpoint=None
        )
        sampled = search(evidence, Job(short, job.workers))
        if np.abs(sampled.inclusion - found.inclusion).max() <= _LARGEST_MISS:
            return sampled.support.chains()
    drawn = averaged().models
    return Trace(drawn, np.zeros((1, len(drawn))))


def seeds(inclusion: Floats, correlated: sparse.csr_array, level: float) -> Ints:
    """The terms that fall short of the level alone, but might reach it with others; best first."""
    linked = (correlated + correlated.T).sign()
    hopeful = np.flatnonzero((inclusion < level) & (inclusion + linked @ inclusion >= level))
    return hopeful[np.argsort(-inclusion[hopeful], kind="stable")]


def shared_sets(
    found: ModelPosterior, correlated: sparse.csr_array, seen: Occurrences, level: float
) -> list[CredibleSet]:
    """The sets of several terms. No term is in two."""
    inclusion, r = found.inclusion, sparse.csr_array(correlated + correlated.T)
    available, sets = inclusion < level, []
    for seed in seeds(inclusion, correlated, level):
        near = np.append(seed, r.indices[r.indptr[seed] : r.indptr[seed + 1]])
        near = near[available[near]]
        if not available[seed] or inclusion[near].sum() < level:
            continue
        among = r[near][:, near].toarray()
        members, prob = _grow(seen.holds[:, near], seen.prob, among, level)
        if prob >= level and len(members) > 1:
            terms = near[members][np.argsort(-inclusion[near[members]], kind="stable")]
            least = among[np.ix_(members, members)][np.triu_indices(len(members), 1)].min()
            # A listing has no error of its own, but its scores may.
            error = seen.error(terms) or found.inclusion_error[terms].max()
            sets.append(CredibleSet(terms, min(prob, 1.0), error, least))
            available[terms] = False
    return sets


def _grow(
    holds: sparse.csc_array, prob: Floats, r: Floats, level: float
) -> tuple[list[int], float]:
    """From term 0, add the term that raises the probability most, of those that can stand in."""
    inclusion, without = prob @ holds, prob.copy()
    members, close = [0], np.ones(len(r), np.bool_)
    while True:
        new = members[-1]
        without[holds.indices[holds.indptr[new] : holds.indptr[new + 1]]] = 0
        close &= r[new] > 0
        missing, gain = without.sum(), without @ holds
        # Terms that come and go independently are separate findings, however correlated they are.
        stands_in = (inclusion - gain) * missing <= _MOST_TOGETHER * gain * (1 - missing)
        gain *= close & stands_in
        if (1 - missing >= level and len(members) > 1) or not gain.any():
            return members, float(1 - missing)
        members.append(int(gain.argmax()))
