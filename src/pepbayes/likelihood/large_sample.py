"""The large-sample form of CR-PEP, and the other priors through it, for any likelihood.

A stage that adds w to the rank and takes z from the deviance multiplies the Bayes factor by
exp(z / 2) L(z), with L as in `priors.nodes`. This is the test-based Bayes factor of Johnson (2008).
Under `staged-pep` the stages start from the kept terms. Any other prior has one stage, which starts
from the null model and so counts the kept columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from scipy.special import log_ndtr, logsumexp

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, implements
from pepbayes.core.logs import log_sum, pick, softmax
from pepbayes.core.parallel import stop_flag
from pepbayes.design import Design
from pepbayes.families.likelihood import RowSum, Work
from pepbayes.likelihood import scoring
from pepbayes.likelihood.data import Data, Standardised, columns_of, widths
from pepbayes.likelihood.evidence import LikelihoodEvidence
from pepbayes.likelihood.hamiltonian import draw_tempered
from pepbayes.likelihood.laplace import law_of_g
from pepbayes.likelihood.newton import Fit, fit_columns, newton
from pepbayes.likelihood.posterior import Drawer, Draws
from pepbayes.likelihood.sampler import slicer
from pepbayes.likelihood.tall import stand_in
from pepbayes.likelihood.tall.draws import NormalDraws
from pepbayes.likelihood.tall.expansion import Expansion, Refits, is_tall
from pepbayes.linear.pilot import LinearPilot, Spans
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.priors import CRPEP, ConditionalPEP, Criterion, Prior
from pepbayes.priors.nodes import Nodes, log_factor, nodes_of
from pepbayes.priors.staged import Stage
from pepbayes.search.evidence import Evidence, Job
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models
from pepbayes.space.stages import Stages, Terms, ordered
from pepbayes.space.terms import Term

_REMEMBERED = 2**13  # fits, since a model's earlier stages are often another's too
_VALUES_OF_G = 8  # for one model's draws in one batch
_DR_IS_CR = (
    "Overdispersed data have no imaginary data, so 'dr-pep' was given the large-sample form of "
    "'cr-pep'."
)


def stage_nodes(prior: Prior, N: float, w: int, largest: float) -> tuple[Floats, Floats]:
    """One row of `Nodes`."""
    if isinstance(prior, Stage):
        return nodes_of([(1.0, prior.large_sample_law(N, w))], w, largest)
    if isinstance(prior, Criterion):
        return np.zeros(1), np.array([-w * prior.penalty(N) / 2])
    if isinstance(prior, ConditionalPEP):
        prior = CRPEP(prior.delta, prior.a)
    return nodes_of([(1.0, law_of_g(prior, N, np.float64(w), w))], w, largest)


def log_stage_factor(prior: Prior, N: float, w: int, z: float) -> float:
    """log of exp(z / 2) L(z)."""
    t, log_weight = stage_nodes(prior, N, w, max(z, 1.0))
    return float(log_sum(log_weight + (1 - t) * z / 2))


def log_bf_against_the_estimate(prior: Prior, N: float, z: float) -> float:
    """For one column: the other sign has the chance Phi(-sqrt(s z))."""
    t, log_weight = stage_nodes(prior, N, 1, max(z, 1.0))
    return float(logsumexp(log_weight + (1 - t) * z / 2 + log_ndtr(-np.sqrt((1 - t) * z)), b=2))


def tabulate(
    prior: Prior, stages: Stages | None, space: ModelSpace, N: float, largest: float
) -> tuple[Nodes, Ints]:
    """The nodes for z up to `largest`, and their row by stage and rank."""
    most_slopes = len(space.kept_columns) + space.room
    priors: Sequence[Prior] = stages.priors if stages else [prior]
    ranks = stages.ranks(space) if stages else [np.arange(1, 1 + most_slopes)]
    row, rows = np.zeros((len(priors), 1 + most_slopes), np.int64), [(np.zeros(1),) * 2]
    for s, (each, own) in enumerate(zip(priors, ranks, strict=True)):
        row[s, own] = len(rows) + np.arange(len(own))
        rows += [stage_nodes(each, N, w, largest) for w in own.tolist()]
    return Nodes.joined(rows), row


class LargeSample(NamedTuple):
    """The rule."""

    nodes: Nodes
    row: Ints  # of `nodes`, by stage and rank
    stage: Ints  # by row of x
    keys: Floats  # by row of x; a set of them is known by the sum of its keys
    base: int  # the columns of the model from which the stages start
    base_value: float  # its sup l


class LargeSampleEvidence(LikelihoodEvidence):
    """One maximum likelihood fit for each stage of a model."""

    algorithm, symbol = "large-sample", "g"
    under_separation = (
        "Bayes factors and coefficients stay finite, but the evidence for such a term is generous, "
        "and the prior shapes the size of its coefficients."
    )

    @cached_property
    def rule(self) -> LargeSample:
        data, space, stages, k0 = self.data, self.space, self.stages, int(self.data.term_start[0])
        base = k0 if stages else self.units.n_nuisance
        base_value = fit_columns(data, np.arange(base)).value
        largest = 1e3 * (data.N + abs(base_value) + len(data.w))  # far above any fall in deviance
        nodes, row = tabulate(self.prior, stages, space, data.N, largest)
        stage = np.append(np.zeros(k0, np.int64), data.layout.stage[data.layout.term])
        keys = np.random.default_rng(0).random(len(stage))
        return LargeSample(nodes, row, stage, keys, base, base_value)

    @property
    def score(self) -> scoring.Score:
        size = 1 + 2 * _REMEMBERED + len(self.rule.nodes.scratch())
        return scoring.Score(self.rule, self.data, memo_size=size)

    def drawer(self, drawn: Models) -> Drawer:
        data, family, normal = self.data, self.design.family, None
        if is_tall(data) and isinstance(data.likelihood, RowSum):
            response = self.standardised.pooled(family, self.design.response)
            with suppress(LinAlgError):
                normal = NormalDraws.of(data, family, response, drawn)
        null = fit_columns(data, np.arange(self.units.n_nuisance))
        return partial(_draw, self.rule, data, self.stages is not None, null, normal)

    def stand_in(self, job: Job) -> Evidence:
        with suppress(LinAlgError):
            return (is_tall(self.data) and stand_in.for_search(self, job)) or self
        return self

    def stand_in_near(self, model: Ints, term: int) -> Evidence:
        with suppress(LinAlgError):
            return stand_in.near(self, model, term) if is_tall(self.data) else self
        return self

    def shrinkage(self, best: Ints, found: Fit, job: Job) -> tuple[float, Floats] | None:
        if self.stages or isinstance(self.prior, Criterion):
            return None
        t = stage_nodes(self.prior, self.data.N, len(found.beta) - self.units.n_nuisance, 1.0)[0]
        return (1 / t[0] - 1, t[0] * found.beta) if len(t) == 1 else None

    def review(self, best: Ints, job: Job) -> list[str]:
        diffuse = isinstance(self.prior, ConditionalPEP) and self.prior.diffuse
        return super().review(best, job) + [_DR_IS_CR] * diffuse

    def published_log_bf(self, model: Ints) -> float | None:
        if self.stages is None:
            return None
        found, rule = self.fit(model), self.rule
        z = 2 * (found.value - rule.base_value)
        return log_stage_factor(CRPEP(), self.data.N, len(found.beta) - rule.base, z)


@compiled(inline=True)
def _remembered_fit(
    rule: LargeSample, data: Data, work: Work, columns: Ints, memo: Floats
) -> float:
    key = 0.0
    for column in columns:
        key += rule.keys[column]
    slot = 1 + 2 * (int(key * 2**30) % _REMEMBERED)
    if memo[slot] != key:
        guess, tolerance = work.guesses[1], data.tolerance
        memo[slot + 1] = newton(data.likelihood, work, columns, guess, tolerance, data.reach)
        memo[slot] = key
    return memo[slot + 1]


@implements(scoring.log_evidence, LargeSample)
def _score(
    rule: LargeSample, data: Data, work: Work, columns: Ints, node: int, memo: Floats
) -> float:
    log_bf, start, before = 0.0, rule.base, rule.base_value
    for end in range(rule.base + 1, len(columns) + 1):
        stage = rule.stage[columns[end - 1]]
        if end == len(columns) or rule.stage[columns[end]] != stage:
            value = _remembered_fit(rule, data, work, columns[:end], memo)
            z, row = max(2 * (value - before), 0.0), rule.row[stage, end - start]
            log_bf += z / 2 + log_factor(rule.nodes, row, z, memo[1 + 2 * _REMEMBERED :])
            start, before = end, value
    return log_bf


def _draw(
    rule: LargeSample,
    data: Data,
    staged: bool,
    null: Fit,
    normal: NormalDraws | None,
    models: Models,
    counts: Ints,
    random: np.random.Generator,
    state: np.ndarray,
) -> Draws:
    """Draw from exp(s l) det(H)^(1/2), with s = g / (1 + g), and shrink by s towards the null."""
    sampled, q = normal.for_skewed if normal else data, len(null.beta)
    at = slicer(sampled, int(widths(data.term_start, models).max()), state, sampled.likelihood)
    top = normal.top if normal else lambda columns: fit_columns(data, columns).value
    shift = normal.batch_shift(random) if normal else np.zeros(0)
    for model, count in zip(models, counts, strict=True):
        columns, t = columns_of(data, model), np.full(count, 1 / (data.N + 2))
        if not staged:
            row = rule.row[0, min(max(len(columns) - q, 1), rule.row.shape[1] - 1)]
            own = slice(*rule.nodes.first[row : row + 2])
            nodes, log_weight = rule.nodes.t[own], rule.nodes.log_weight[own]
            z = 2 * (top(columns) - null.value) if len(nodes) > 1 else 0.0
            values = min(count, _VALUES_OF_G)
            quantiles = (np.arange(count) * values // count + random.random()) / values
            t = nodes[pick(softmax(log_weight - nodes * z / 2), quantiles)]
        # The null model has no slopes to shrink.
        shrinkage = 1 - t * (len(columns) > q)
        beta = np.zeros((count, len(columns)))
        if normal and not normal.skewed[columns].any():
            beta = normal.draw(columns, shrinkage, random)
        elif len(columns):
            draw_tempered(sampled, at, columns, shrinkage, stop_flag(), beta)
        if normal and not (sampled is data and normal.skewed[columns].any()):
            beta += shift[columns]
        beta *= shrinkage[:, None]
        beta[:, :q] += np.outer(1 - shrinkage, null.beta)
        yield columns, beta, np.divide(1 - t, t, out=np.full(count, np.inf), where=t > 0)


class _Pilot(Spans):
    """See `stages.Pilot`."""

    def __init__(
        self, design: Design, standardised: Standardised, N: float, space: ModelSpace
    ) -> None:
        super().__init__(standardised.statistics, space)
        self.design, self.units = design, standardised.units
        self.data = standardised.data(design.family, design.response, N, space)
        self.fit = cache(self._fit)
        self.value = cache(lambda terms: self.fit(terms)[0])

    def _columns(self, terms: Terms) -> Ints:
        k0 = self.data.term_start[0]
        return np.append(np.arange(k0), k0 + self.independent(terms))

    @cached_property
    def _refits(self) -> Refits:
        full = fit_columns(self.data, np.arange(len(self.data.x)))
        return Refits(self.data, Expansion.at_top(full))

    def _fit(self, terms: Terms) -> tuple[float, Floats]:
        """sup l and the estimate."""
        if is_tall(self.data) and terms:
            return self._refits(self._columns(terms))
        found = fit_columns(self.data, self._columns(terms))
        return found.value, found.beta

    def floor(self, term: Term, reference: Terms) -> float:
        """c. Only a factor's cells can be known to be well filled."""
        design = self.design
        if term.joins:
            return max(self.floor(part, reference) for part in term.joins)
        if not term.factors <= design.codes.keys():
            return design.family.least_g
        level = np.zeros(len(design.x), np.int64)
        for codes in (design.codes[name] for name in sorted(term.factors)):
            level = np.unique(level * (codes.max() + 1) + codes, return_inverse=True)[1]
        beta = np.zeros(len(self.data.x))
        beta[self._columns(reference)] = self.fit(reference)[1]
        eta = (beta @ self.data.x)[self.units.row] - self.units.offset
        return design.family.least_g * design.family.thinness(eta, design.response, level)

    def test(self, reduced: Terms, term: int) -> float:
        full = reduced | {term}
        if not (w := self.rank(full) - self.rank(reduced)):
            return 0.0
        floor = self.floor(self.space.free_terms[term], reduced) if w > 1 else 0.0
        z = 2 * (self.value(full) - self.value(reduced))
        return log_stage_factor(Stage(w, floor), self.data.N, w, z)

    def log_bf(self, terms: Terms, stages: Stages) -> float:
        prefixes = self.prefixes(terms, stages)
        ranks, falls = (
            np.diff([measure(each) for each in prefixes]) for measure in (self.rank, self.value)
        )
        each = zip(stages.priors, ranks.tolist(), 2 * falls, strict=True)
        return sum(log_stage_factor(prior, self.data.N, w, z) for prior, w, z in each if w)


def find_stages(
    design: Design,
    standardised: Standardised,
    N: float,
    space: ModelSpace,
    summary: SufficientStatistics | None = None,
) -> Stages:
    """Those of `staged-pep`. The RSS of any `summary` stands in for the deviance."""
    pilot, floors = _Pilot(design, standardised, N, space), np.zeros(space.n_free)
    if summary:
        rho, rss = LinearPilot(summary, space).rho, summary.scale[-1] ** 2
        pilot.value = cache(lambda terms: -rss * rho(terms) / 2)
    if len(wide := np.flatnonzero(space.term_widths > 1)):
        floors[wide] = [pilot.floor(space.free_terms[j], frozenset()) for j in wide.tolist()]
    return ordered(space, floors, int(design.response.trials.sum()), pilot)
