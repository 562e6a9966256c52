"""The evidence of linear models with a random intercept: a sum of linear evidence over `nodes`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from pepbayes import priors
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.logs import log_sum
from pepbayes.core.text import Remark
from pepbayes.design import Design, NewRows
from pepbayes.design.structure import RowStructure
from pepbayes.errors import OptionError, TooLargeError
from pepbayes.families.base import Family
from pepbayes.io.settings import option
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.options import Seed
from pepbayes.priors import PEP, EBLocal, GMixture, Prior
from pepbayes.rows.chains import Factors
from pepbayes.rows.group_effects import GroupEffects
from pepbayes.rows.groups import GroupMeans
from pepbayes.rows.node_walk import NodeWalk, WalkedNodes
from pepbayes.rows.nodes import DEPTH, Nodes, Sums
from pepbayes.rows.tabulated import TabulatedEvidence
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.legs import Sampler
from pepbayes.search.moments import Moments
from pepbayes.search.posterior import CoefficientPosterior, ModelPosterior
from pepbayes.search.support import Mixture, ModelSample, Trace
from pepbayes.space import models as lists
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models

_FITS_PER_MODEL = 50  # the nodes that a typical sum visits
_MODELS_A_PART = 4096
_MOST_BYTES = 3e9  # of the factors, their reduced forms and the stack of those
_SECONDS_FOR_STATES = 0.5  # of one core, judged from sizes
_FEWEST_STATES = 1024
_NEGLIGIBLE = 1e-12
_GROUPS_PER_COLUMN = 3


def has_prior(prior: Prior) -> bool:
    """The nodes' weights need a proper law of g, and a flat prior on the reference model."""
    jeffreys = isinstance(prior, PEP) and prior.baseline == "jeffreys"
    return isinstance(prior, GMixture) and not (jeffreys or isinstance(prior, EBLocal))


class RandomInterceptEvidence(Evidence):
    """`central` is the linear evidence at the node of highest bound, which settles the stages."""

    def __init__(
        self, family: Family, groups: GroupMeans, nodes: Nodes, central: TabulatedEvidence
    ) -> None:
        self.family, self.groups, self.nodes, self.central = family, groups, nodes, central
        self.space, self.stages = central.space, central.stages
        self._at: dict[int, TabulatedEvidence] = {}

    @staticmethod
    def of(
        design: Design,
        groups: GroupMeans,
        within: SufficientStatistics,
        prior: Prior,
        space: ModelSpace,
    ) -> RandomInterceptEvidence:
        """From the statistics within groups."""
        if not has_prior(prior):
            raise OptionError(
                f"The prior {priors.describe(prior)!r} is not derived for a random intercept. Use "
                "the default, 'pep', or another prior that is a law of g."
            )
        nodes = Nodes(within, groups, space.columns)
        bounds = nodes.bounds()
        statistics = nodes.statistics(int(bounds.nodes[bounds.terms.argmax()]))
        statistics = replace(statistics, rho_bound=nodes.least_rho)
        central = TabulatedEvidence.of(design, statistics, prior, space, Seed())
        return RandomInterceptEvidence(design.family, groups, nodes, central)

    def at(self, node: int) -> TabulatedEvidence:
        """The linear evidence given lambda."""
        if node not in self._at:
            self._at[node] = self.central.at(self.nodes.statistics(node).factor)
        return self._at[node]

    def sums(self, models: Models) -> Sums:
        return self.nodes.sums(lambda node, own: self.at(node).looked_up(models[own]), len(models))

    @property
    def score(self) -> Callable[[Models], Floats]:
        return self._score

    def _score(self, models: Models) -> Floats:
        parts = np.split(models, range(_MODELS_A_PART, len(models), _MODELS_A_PART))
        return np.concatenate([self.sums(part).total for part in parts])

    @cached_property
    def _ends(self) -> tuple[Sums, Floats]:
        """The sums of the reference model and any full one that is allowed; and their weights."""
        models = lists.from_lists([[], range(self.space.n_free)])
        log_prior = self.space.log_prior(models)
        sums = self.sums(models[np.isfinite(log_prior)])
        return sums, sums.total + log_prior[np.isfinite(log_prior)]

    @property
    def log_reference(self) -> float:
        """The reference model's score."""
        return float(self._ends[0].total[0])

    @property
    def log_floor(self) -> float:
        """A lower bound on the sum over models of prior weight times evidence."""
        return float(self._ends[1].max())

    @property
    def saturated(self) -> bool:
        """Whether the full model fits every row, so that the nodes' bounds say nothing."""
        return len(self.space.columns) + 1 >= self.central.statistics.n

    @property
    def seconds_per_model(self) -> float:
        return _FITS_PER_MODEL * (self.central.seconds_per_model - 3.5e-6)  # less the quadrature

    @property
    def shortcut(self) -> NodeWalk:
        return NodeWalk(self)

    def sampler(self) -> Sampler:
        """Chains move among the nodes that could matter to a probable model, or to the smallest."""
        (ends, log_weights), bounds = self._ends, self.nodes.bounds(self.log_floor)
        held = np.append(
            bounds.nodes[bounds.terms[:, 0] > self.log_floor - DEPTH],
            ends.nodes[ends.terms[:, 0] > self.log_reference - DEPTH],
        )
        nodes = range(held.min(), held.max() + 1)
        if (size := 3 * len(nodes) * self.central.statistics.tested.nbytes) > _MOST_BYTES:
            raise TooLargeError(
                f"Sampling {len(self.space.columns):,} columns with a random intercept would take "
                f"{size / 1e9:.0f} GB. Offer fewer terms, or absorb the groups."
            )
        first = ends.nodes[ends.terms[:, log_weights.argmax()].argmax()]
        return Factors(
            self.central.plain.layout,
            self.central.lookup,
            np.array([self.at(node).statistics.tested for node in nodes]),
            np.array([self.nodes.log_weight(node) for node in nodes]) - self.log_reference,
            int(first - nodes.start),
        ).sampler(self.space, _FITS_PER_MODEL)

    def columns(self, which: Ints) -> Floats:
        return self.central.columns(which)

    def _likeliest(self, models: Models) -> Ints:
        """Each model's most probable node."""
        sums = self.sums(models)
        return sums.nodes[sums.terms.argmax(axis=0)]

    def review(self, best: Ints, job: Job) -> list[str]:
        return self.at(int(self._likeliest(best[None])[0])).review(best, job)

    def completed(self, found: ModelPosterior, job: Job) -> ModelPosterior:
        """With the intraclass correlation, lambda / (1 + lambda)."""
        prob, support = np.zeros(len(self.nodes)), found.support
        if isinstance(support, WalkedNodes):
            prob[support.nodes] = support.prob
        else:
            assert isinstance(support, ModelSample)
            for part in self._thinned(support).parts(_MODELS_A_PART):
                sums = self.sums(part.models)
                prob[sums.nodes] += sums.shares @ part.prob
        ratio, tails = self.nodes.ratio, np.array([0.025, 0.975])
        ends = self.nodes.quantiles(np.arange(len(prob)), prob, tails)
        mean, (lower, upper) = float(prob @ (ratio / (1 + ratio))), (ends / (1 + ends)).tolist()
        note = Remark(
            f"The intraclass correlation is {mean:.2f} (95% interval {lower:.2f} to {upper:.2f}): "
            "that share of what the terms leave unexplained lies between groups."
        )
        details = {"intraclass_correlation": mean, "intraclass_lower": lower}
        details |= {"intraclass_upper": upper}
        return replace(found, notes=(note, *found.notes), details=found.details | details)

    def _thinned(self, models: ModelSample) -> ModelSample:
        """As many of the chains' states as can be summed over the nodes in a moment."""
        if not isinstance(models, Trace):
            return models
        k = self.space.widths(models.models).mean() + 1
        seconds = _FITS_PER_MODEL * (1e-6 + 5e-10 * k * k * self.central.statistics.tested.shape[1])
        return models.thinned(max(_FEWEST_STATES, int(_SECONDS_FOR_STATES / seconds)))

    def coefficients(self, models: ModelSample, job: Job) -> CoefficientPosterior:
        """Moments are exact within each model."""
        models, by_node, by_part = self._thinned(models), defaultdict(list), []
        for part in job.workers.map(self._moments, models.parts(_MODELS_A_PART)):
            by_part.append(Moments.stacked([*part.values()]).pooled())
            for node, moments in part.items():
                by_node[node].append(moments)
        drawn = models.draw(job.settings, stratified=False)
        distinct, at = lists.distinct(drawn)
        sums, uniform = self.sums(distinct), job.settings.generator("nodes").random(len(drawn))
        places = (sums.shares.cumsum(axis=0)[:-1, at] < uniform).sum(axis=0)
        pooled = {node: Moments.stacked(parts).pooled() for node, parts in by_node.items()}
        errors = models.errors(Moments.stacked(by_part))
        return self.posterior(pooled, errors, drawn, sums.nodes[places], job)

    def _moments(self, mixture: Mixture) -> dict[int, Moments]:
        """By node, in the design's units."""
        sums, found = self.sums(mixture.models), {}
        for node, prob in zip(sums.nodes.tolist(), sums.shares * mixture.prob, strict=True):
            if (held := prob > _NEGLIGIBLE * mixture.prob.sum()).any():
                found[node] = self.at(node).moments(Mixture(mixture.models[held], prob[held]))
        return found

    def posterior(
        self,
        by_node: dict[int, Moments],
        errors: Floats | float,
        models: Models,
        nodes: Ints,
        job: Job,
    ) -> CoefficientPosterior:
        """Add a draw of the coefficients at each of the `models` and `nodes` to exact moments."""
        random, parts = job.settings.generator("coefficients"), []
        for node in np.unique(nodes).tolist():
            at = self.at(node)
            parts.append(at.units.draws(at.plain.draw(models[nodes == node], random), random))
        back = np.argsort(np.argsort(nodes, kind="stable"))
        names = [name for name in parts[0][1] if all(name in own for _, own in parts)]
        parameters = {name: np.concatenate([own[name] for _, own in parts])[back] for name in names}
        ratio = self.nodes.ratio[nodes]
        parameters["group_sd"] = parameters["sigma"] * np.sqrt(ratio / self.nodes.mean_weight)
        parameters["intraclass_correlation"] = ratio / (1 + ratio)
        moments = Moments.stacked([*by_node.values()]).pooled()
        mean_error, sd_error = errors * np.ones((2, len(moments.mean)))
        return CoefficientPosterior(
            moments.mean,
            np.sqrt(moments.variance),
            mean_error,
            sd_error,
            moments.inclusion,
            sparse.csr_array(sparse.vstack([draws for draws, _ in parts], format="csr")[back]),
            models,
            parameters,
            nuisance={"group_effects": self._group_effects(by_node) / moments.weight},
        )

    def _group_effects(self, by_node: dict[int, Moments]) -> Floats:
        groups, total = self.groups, np.zeros(len(self.groups.y))
        for node, (weight, mean, *_) in by_node.items():
            odds = self.nodes.ratio[node] * groups.weight / self.nodes.mean_weight
            total += weight * odds / (1 + odds) * (groups.y - mean[0] - groups.x @ mean[1:])
        return total

    def log_densities(self, posterior: CoefficientPosterior, rows: NewRows, job: Job) -> Floats:
        return GroupEffects(self.groups, posterior).log_densities(rows)

    def estimates(self, models: Models) -> Floats:
        """Generalised least squares, at each model's most probable node."""
        nodes, slopes = self._likeliest(models), np.empty((len(models), self.groups.x.shape[1]))
        for node in np.unique(nodes).tolist():
            slopes[nodes == node] = self.at(node).estimates(models[nodes == node])
        return slopes

    def under(self, prior: Prior) -> RandomInterceptEvidence:
        central = self.central
        other = TabulatedEvidence(central.statistics, prior, self.space, central.labels)
        return RandomInterceptEvidence(self.family, self.groups, self.nodes, other)

    def published_log_bf(self, model: Ints) -> float | None:
        if self.stages is None:
            return None
        other = self.under(PEP())
        return other.score(model[None]).item() - other.log_reference

    def log_bf_against_the_estimate(self, model: Ints) -> float:
        """With that sign the model is close to the reference model, so the nodes of both count."""
        sign = -1 if self.estimates(model[None])[0, self.space.free_columns[0]] > 0 else 1
        sums, terms = self.sums(lists.from_lists([[], [0]])), []
        first, *_, last = sums.nodes[sums.shares.max(axis=1) > _NEGLIGIBLE].tolist()
        for node in range(first, last + 1):
            at = self.at(node)
            added = at.added_columns(model)
            assert added is not None
            terms.append(added.one_sided(at.looked_up(model[None]).item(), sign)[0])
            terms[-1] += self.nodes.log_weight(node)
        return float(log_sum(np.array(terms))) - self.log_reference

    def without_rows(self, best: Models) -> Evidence:
        """The nodes need every group's means, and those of a group of one row are that row."""
        from pepbayes.likelihood.saved import WithoutRows

        return WithoutRows(self.family, self.space, self.stages, self.estimates(best))


def notes(structure: RowStructure, groups: GroupMeans, within: SufficientStatistics) -> list[str]:
    """What was fitted, and whether the groups are too few."""
    name, count, level = structure.group, len(groups.y), int((~within.varies).sum())
    few = (
        f"{level:,} columns are constant within each {name}, but there are only {count:,} groups. "
        "Such terms then enter falsely more often than their probabilities say. Offer fewer, or "
        f"judge the others with {option('absorb', name)}."
    )
    said = Remark(f"Every model has a random intercept for each {name} ({count:,} in all).")
    return [said, *[few] * (count < _GROUPS_PER_COLUMN * level)]
