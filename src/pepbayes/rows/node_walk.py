"""Enumeration under a random intercept: the linear model's walk, at each node that matters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logit

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.logs import log_sum, pick, softmax
from pepbayes.core.progress import Progress
from pepbayes.linear.tree.shortcut import TreeWalk
from pepbayes.linear.tree.tasks import log_prior_mass
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.moments import Moments
from pepbayes.search.posterior import CoefficientPosterior, ModelPosterior
from pepbayes.search.support import Shortcut, Support
from pepbayes.space import models as lists

if TYPE_CHECKING:
    from pepbayes.rows.random_intercept import RandomInterceptEvidence

_SKIPPED_MASS = 1e-8
_TYPICAL_WALKS = 30
_SECONDS_TO_SET_UP = 0.005  # one walk
_LEAST_LISTED = 1e-4  # the probability of a node whose best models are candidates for the list
_LEAST_AVERAGED = 1e-10


@dataclass(frozen=True)
class NodeWalk(Shortcut):
    """Nodes are walked in falling order of their bound, until the bounds left are negligible."""

    evidence: RandomInterceptEvidence

    def seconds(self, n_models: int) -> float:
        evidence = self.evidence
        walks = len(evidence.nodes) if evidence.saturated else _TYPICAL_WALKS
        return walks * (_SECONDS_TO_SET_UP + TreeWalk(evidence.central).seconds(n_models))

    def average(self, evidence: Evidence, log_normaliser: float, job: Job) -> CoefficientPosterior:
        return self.enumerate(job).support.average(evidence, log_normaliser, job)

    def enumerate(self, job: Job) -> ModelPosterior:
        evidence, checkpoint = self.evidence, job.checkpoint
        bounds = evidence.nodes.bounds(evidence.log_floor)
        order = np.argsort(-bounds.terms[:, 0], kind="stable")
        left = np.logaddexp.accumulate(np.append(-np.inf, bounds.terms[order[::-1], 0]))[::-1]
        left += log_prior_mass(evidence.space)
        tally = dict(checkpoint.state) if checkpoint and checkpoint.state else {}
        done, quiet = len(tally.get("nodes", ())), replace(job, progress=False, checkpoint=None)
        with Progress(
            f"Enumerating {evidence.space.n_free} terms' models", job.progress
        ) as progress:
            while not done or left[done] > log_sum(tally["log_total"]) + np.log(_SKIPPED_MASS):
                tally = self._with_node(tally, int(bounds.nodes[order[done]]), quiet)
                done += 1
                progress.update(done / len(order))
                if checkpoint:
                    checkpoint.save(tally)
        if checkpoint:
            checkpoint.save(tally, final=True)
        return self._posterior(tally, float(np.exp(left[done] - log_sum(tally["log_total"]))), job)

    def _with_node(self, tally: dict[str, Any], node: int, job: Job) -> dict[str, Any]:
        found = TreeWalk(self.evidence.at(node)).enumerate(job)
        log_total = found.log_normaliser + self.evidence.nodes.log_weight(node)
        own = {
            "nodes": node,
            "log_total": log_total,
            "log_normaliser": found.log_normaliser,
            "inclusion": found.inclusion,
            "size_prob": found.size_prob,
            "skipped": found.inclusion_error.max(),
        }
        models = tally.get("models", found.models)
        if log_total > tally.get("log_total", np.array(-np.inf)).max() + np.log(_LEAST_LISTED):
            models = lists.distinct(lists.stack([models, found.models]))[0]
        rows = {name: np.array([*tally.get(name, ()), value]) for name, value in own.items()}
        return rows | {"models": models}

    def _posterior(self, tally: dict[str, Any], left: float, job: Job) -> ModelPosterior:
        evidence, node_prob = self.evidence, softmax(tally["log_total"])
        log_normaliser = float(log_sum(tally["log_total"])) - evidence.log_reference
        log_bf = evidence.score(tally["models"]) - evidence.log_reference
        prob = np.exp(log_bf + evidence.space.log_prior(tally["models"]) - log_normaliser).clip(
            0, 1
        )
        best = np.argsort(-(log_bf + evidence.space.log_prior(tally["models"])), kind="stable")
        best = best[: job.settings.top]
        inclusion, size_prob = (
            np.minimum(node_prob @ tally[name], 1) for name in ("inclusion", "size_prob")
        )
        bound = max(left, _SKIPPED_MASS) + float(node_prob @ tally["skipped"])
        return ModelPosterior(
            WalkedNodes(tally["nodes"], node_prob, tally["log_normaliser"]),
            log_normaliser,
            inclusion,
            np.full(len(inclusion), bound),
            logit(inclusion),
            size_prob,
            np.full(len(size_prob), bound),
            tally["models"][best],
            log_bf[best],
            np.zeros(len(best)),
            prob[best],
            bound * prob[best],
            details={"nodes_searched": len(node_prob), "skipped_mass_bound": bound},
        )


@dataclass(frozen=True)
class WalkedNodes(Support):
    """The nodes' probabilities, and the `log_normaliser` of each one's own walk."""

    nodes: Ints
    prob: Floats
    log_normalisers: Floats

    def average(self, evidence: Any, log_normaliser: float, job: Job) -> CoefficientPosterior:
        """A second walk at each node, which also draws its share of the models."""
        settings, random = job.settings, job.settings.generator("nodes")
        places = pick(self.prob, (np.arange(settings.draws) + random.random()) / settings.draws)
        counts, moments, models, pairs = np.bincount(places, minlength=len(self.prob)), {}, [], []
        held = np.flatnonzero((self.prob > _LEAST_AVERAGED) | (counts > 0))
        with Progress("Averaging over the models", job.progress) as progress:
            for i in held:
                own = replace(settings, draws=max(counts[i], 100), seed=int(random.integers(2**31)))
                at = evidence.at(node := int(self.nodes[i]))
                found = TreeWalk(at).average(at, self.log_normalisers[i], Job(own, job.workers))
                moments[node] = Moments(self.prob[[i]], found.mean, found.sd**2, found.inclusion)
                models.append(found.models[: counts[i]])
                pairs.append(found.joint_inclusion)
                progress.update(len(models) / len(held))
        order = random.permutation(settings.draws)
        drawn = lists.stack(models)[order], self.nodes[places][order]
        posterior = evidence.posterior(moments, 0.0, *drawn, job)
        return replace(posterior, joint_inclusion=np.average(np.array(pairs), 0, self.prob[held]))

    def arrays(self) -> dict[str, dict[str, np.ndarray]]:
        return {"nodes": vars(self)}
