"""Estimate by importance sampling how far each model's log evidence lies from its quick score.

Models share their imaginary data, so most of the noise cancels between them. A model too far from
the anchor for that gets an anchor of its own. With a random delta, the quick score's own share of
each node acts as a control, which removes the noise of choosing nodes.
"""

from __future__ import annotations

import numpy as np

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.logs import log_sum, softmax
from pepbayes.core.montecarlo import BATCHES, jackknife_error
from pepbayes.likelihood.data import widths
from pepbayes.likelihood.newton import seconds_per_fit
from pepbayes.likelihood.pep.integral import PEPIntegral, node_chances, stratified_nodes
from pepbayes.likelihood.pep.sample import (
    Sample,
)
from pepbayes.likelihood.scoring import Score
from pepbayes.search.evidence import Job
from pepbayes.search.listing import score_models
from pepbayes.space.models import Models, sizes

LEAST_EFFECTIVE_SHARE = 0.1
_MOST_VARIANCE = 0.8
_SECONDS_A_BLOCK = 0.05  # of one fit to each data set held at once; this bounds their memory too
_SECONDS_FOR_ANCHORS = 2.0  # judged from sizes
_FEWEST_ANCHORS = 8
_TRIED_WITH_A_NEW_ANCHOR = 24


def seconds_per_imaginary_fit(data: Sample, d: float) -> float:
    """Such fits start further off, and take many steps where rows are so few that they separate."""
    return seconds_per_fit(len(data.y), d) * (1 + min(8, 16 * d / data.N))


def _variance_from_anchor(log_weight: Floats, log_control: Floats) -> Floats:
    """For each row, the variance of its log weights less those of the first.

    The effective size cannot tell how far a model is, as it looks best when the rare large weights
    were missed. The logarithms have no such tail.
    """
    log_control = log_control.clip(-1e3)
    difference = log_weight - log_control - (log_weight - log_control)[0]
    weight = softmax(log_control) * (log_control[0] > -1e3)
    mean = (weight * difference).sum(axis=1) / np.maximum(weight.sum(axis=1), 1e-300)
    return (weight * (difference - mean[:, None]) ** 2).sum(axis=1)


class _Group:
    """The draws of one anchor, `members[0]`, and what they give for each member."""

    def __init__(self, whole: Corrections, members: Ints) -> None:
        self._whole, self.members = whole, members
        self._proposal = whole.integral.proposal(whole.models[members[0]])
        posterior = np.exp(whole.node_shares[members])
        weight = whole.prob[members] + 1e-300
        mixed = 0.6 * weight / weight.sum() + 0.2 / len(members) + 0.2 * (members == members[0])
        # Small powers are the noisy ones, so they get more than their share of the draws.
        chances = (mixed[:, None] * posterior).sum(axis=0)
        noisy = chances / (1 + whole.integral.powers.delta)
        self._chances = node_chances(chances / chances.sum() + noisy / noisy.sum())
        self._sums = np.full((2, len(members), BATCHES), -np.inf)  # of omega R, and of the control
        self._squares = np.full(len(members), -np.inf)
        self.draws = np.zeros(len(members), np.int64)

    def extend(self, count: int, active: Bools) -> Floats:
        """Add `count` draws to each batch; return log omega R and the log control of each."""
        whole, data, members = self._whole, self._whole.integral.data, self.members[active]
        nodes, quantiles = stratified_nodes(self._chances, BATCHES, count, whole.random)
        step, parts = max(1, int(_SECONDS_A_BLOCK / whole.seconds_per_fit)), []
        for start in range(0, len(nodes), step):
            block = slice(start, start + step)
            drawn = self._proposal.draw(nodes[block], quantiles[block], whole.random)
            score = Score(drawn, data, len(drawn.y))
            seconds = 2 * whole.seconds_per_fit * len(drawn.y)
            parts.append(score_models(score.by_node, whole.models[members], seconds, whole.job))
        both = np.stack([np.hstack(parts), whole.node_shares[members][:, nodes]])
        both -= np.log(self._chances[nodes])
        sums = log_sum(both.reshape(2, -1, BATCHES, count))
        self._sums[:, active] = np.logaddexp(self._sums[:, active], sums)
        self._squares[active] = np.logaddexp(self._squares[active], log_sum(2 * both[0]))
        self.draws[active] += len(nodes)
        return both

    def keep(self, kept: Bools) -> None:
        self.members, self._sums = self.members[kept], self._sums[:, kept]
        self._squares, self.draws = self._squares[kept], self.draws[kept]

    def effective_share(self) -> Floats:
        """Each member's effective sample size over the number of draws."""
        total, control = log_sum(self._sums)
        return np.exp(2 * total - self._squares) / self.draws * (control > np.log(self.draws / 20))

    def log_evidence(self) -> Floats:
        """(1 + batches, members): the estimate, then with each batch left out."""
        total = log_sum(self._sums)[..., None]
        rest = np.log1p(-np.minimum(np.exp(self._sums - total), 1 - 1e-12))
        return (total[0] - total[1] + np.pad(rest[0] - rest[1], ((0, 0), (1, 0)))).T


class Corrections:
    """log m(y) less the quick score, for models given best first with their probabilities.

    Attributes:
        served: Which models have an anchor near enough to be estimated. The model at the
            position `reference` always does.
    """

    def __init__(
        self,
        integral: PEPIntegral,
        models: Models,
        prob: Floats,
        reference: int,
        count: int,
        random: np.random.Generator,
        job: Job,
    ) -> None:
        self.integral, self.models, self.prob = integral, models, prob
        self._reference, self.random, self.job = reference, random, job
        self._widths = widths(integral.data.term_start, models)
        self.seconds_per_fit = seconds_per_imaginary_fit(integral.data, self._widths.mean())
        score = integral.score
        by_node = score_models(score.by_node, models, score.nodes * self.seconds_per_fit, job)
        self._score = log_sum(by_node)
        self.node_shares = by_node - self._score[:, None]

        self._groups: list[_Group] = []
        self.served = np.zeros(len(models), np.bool_)
        self._exact = np.flatnonzero((self._widths == 1) & (not integral.is_poisson_dr))
        waiting = np.arange(len(models))
        fits = BATCHES * count * (2 * _TRIED_WITH_A_NEW_ANCHOR + 6) + 30 * score.nodes
        most = max(_FEWEST_ANCHORS, _SECONDS_FOR_ANCHORS / (fits * self.seconds_per_fit))
        while len(waiting) and len(self._groups) < most:
            self._serve(self._next_group(waiting) if self._groups else waiting, count)
            self.served[self._exact] = True
            waiting = np.flatnonzero(~self.served)
        if not self.served[reference]:
            self._serve(np.array([reference]), count)

    def _next_group(self, waiting: Ints) -> Ints:
        """The best or, in turn, the widest waiting model, then those that differ least from it."""
        first = 0 if len(self._groups) % 2 else self._widths[waiting].argmax()
        models = self.models[waiting]
        shared = (np.isin(models, models[first]) & (models >= 0)).sum(axis=1)
        nearest = np.argsort(sizes(models) - 2 * shared, kind="stable")
        return waiting[nearest[:_TRIED_WITH_A_NEW_ANCHOR]]

    def _serve(self, members: Ints, count: int) -> None:
        group = _Group(self, members)
        variance = _variance_from_anchor(*group.extend(count, np.ones(len(members), np.bool_)))
        share = group.effective_share()
        # Every Bayes factor rests on the reference model, so it is held to a closer anchor.
        near = variance < np.where(members == self._reference, 0.5, 1) * _MOST_VARIANCE
        near &= share > min(LEAST_EFFECTIVE_SHARE, share[0] / 2)
        near[0] = True
        group.keep(near)
        self._groups.append(group)
        self.served[group.members] = True

    @property
    def draws(self) -> int:
        """The number of data sets drawn for the best model."""
        return int(self._groups[0].draws.max())

    def seconds_per_draw(self, active: Bools) -> float:
        """What `extend` costs for each draw, judged from sizes."""
        anchors = sum(active[group.members].any() for group in self._groups)
        return (2 * active.sum() + 6 * anchors) * self.seconds_per_fit

    def extend(self, count: int, active: Bools) -> None:
        """Add `count` draws to each batch, for the active models."""
        for group in self._groups:
            if active[group.members].any():
                group.extend(count, active[group.members])

    def effective_share(self) -> float:
        """The effective sample size over the number of draws, averaged over the posterior."""
        share = np.ones(len(self.models))
        for group in self._groups:
            share[group.members] = group.effective_share()
        return float(np.average(share[self.served], weights=self.prob[self.served] + 1e-300))

    def estimates(self) -> Floats:
        """(1 + batches, models): the values, then with each batch left out. NaN if not served."""
        values = np.full((1 + BATCHES, len(self.models)), np.nan)
        for group in self._groups:
            values[:, group.members] = group.log_evidence()
        for null in self._exact:  # but shared draws are better where their noise cancels
            shared = jackknife_error(values[1:, null] - values[1:, 0])
            if not shared < jackknife_error(values[1:, 0]):
                values[:, null] = self.integral.null_evidence
        return values - self._score
