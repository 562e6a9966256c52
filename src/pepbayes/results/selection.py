"""The posterior over models, by name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pepbayes import priors
from pepbayes.analysis import Analysis
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.checks import check_count, check_number
from pepbayes.core.progress import announce_compilation
from pepbayes.errors import DataError
from pepbayes.results import sensitivity
from pepbayes.search import credible, diagnostics, matched, reweighting
from pepbayes.search.driver import search
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.posterior import CoefficientPosterior, ModelPosterior
from pepbayes.space import census, model_priors
from pepbayes.space.terms import names_of

LOG_BF_RESOLVED = np.log(1e6)
_MOST_TERMS_DIAGNOSED = 200


class Selection:
    """The part of a `Fit` that concerns which terms matter.

    Attributes:
        formula: The formula, as given.
        family: "gaussian", "binomial" or "poisson".
        response: The response's name.
        event: The label that counts as a success, for a binary response.
        n: The number of rows used.
        prior: The coefficient prior, as text that `select` accepts.
        model_prior: The model prior, likewise.
        method: "enumerate" or "mcmc".
        terms: Every term of the formula.
        kept: The terms that are in every model.
        not_estimable: The terms that the kept ones determine. They are in no model, and their
            inclusion is NaN.
        dispersion: alpha, for counts or grouped trials; otherwise 0.
        sample_size: N in the prior.
        intraclass_correlation: With a random intercept, its posterior mean; otherwise None.
        first: Under `staged-pep`, the terms that were beyond doubt, and so judged first.
        notes: What to know before relying on the result.
        details: How the search ran: models skipped, chains, which algorithm, and so on.
    """

    _job: Job
    average: Callable[[], CoefficientPosterior]

    def __init__(self, analysis: Analysis, model_posterior: ModelPosterior) -> None:
        self.analysis, self.model_posterior = analysis, model_posterior
        space, encoder = analysis.space, analysis.encoder
        self.formula, self.family, self.n = encoder.formula, analysis.family.name, analysis.n
        self.response, self.event = encoder.response.name, encoder.response.event
        self.method = model_posterior.support.method
        self.prior = priors.describe(analysis.prior)
        self.model_prior = model_priors.describe(space.prior)
        self.terms = names_of(space.terms)
        self.kept = [self.terms[j] for j in space.kept]
        self.notes = [*analysis.notes, *model_posterior.notes]
        self.not_estimable = [self.terms[j] for j in space.not_estimable]
        self.dispersion, self.sample_size = analysis.family.dispersion, analysis.sample_size
        stages = analysis.evidence.stages
        self.first = [space.free_terms[j].name for j in stages.first] if stages else []
        self.details = analysis.details | model_posterior.details
        self.intraclass_correlation = self.details.get("intraclass_correlation")

    @cached_property
    def _term_index(self) -> pd.Index:
        return pd.Index(self.terms, name="term")

    @cached_property
    def _free(self) -> Ints:
        return np.array(self.analysis.space.free, np.int64)

    def _by_term(self, name: str, free: Floats, kept: float) -> pd.Series:
        values = np.full(len(self.terms), kept, dtype=float)
        values[self._free], values[self.analysis.space.not_estimable] = free, np.nan
        return pd.Series(values, self._term_index.view(), name=name)

    def _names(self, model: Ints) -> list[str]:
        space = self.analysis.space
        return [
            self.terms[j] for j in sorted([*space.kept, *(space.free[i] for i in model if i >= 0)])
        ]

    @property
    def inclusion(self) -> pd.Series:
        """The posterior probability that each term is in the model."""
        return self._by_term("inclusion", self.model_posterior.inclusion, 1)

    @property
    def inclusion_error(self) -> pd.Series:
        """Its numerical error: a Monte Carlo standard error or a bound, and 0 only when exact."""
        return self._by_term("inclusion_error", self.model_posterior.inclusion_error, 0)

    @cached_property
    def _prior_inclusion(self) -> Floats:
        return census.prior_inclusion(self.analysis.space)

    @property
    def prior_inclusion(self) -> pd.Series:
        """The probability of each term before the data."""
        return self._by_term("prior_inclusion", self._prior_inclusion, 1)

    @property
    def inclusion_log_bf(self) -> pd.Series:
        """The log of each term's posterior odds over its prior odds; NaN if it has no choice.

        Where models were skipped or sampled, odds beyond a million either way cannot be resolved,
        and stop there.
        """
        prior = np.where(self._prior_inclusion % 1 > 0, self._prior_inclusion, np.nan)
        log_bf = self.model_posterior.log_odds - np.log(prior / (1 - prior))
        if not self.model_posterior.support.resolves_odds:
            log_bf = np.clip(log_bf, -LOG_BF_RESOLVED, LOG_BF_RESOLVED)
        return self._by_term("inclusion_log_bf", log_bf, np.nan)

    @property
    def inclusion_bf(self) -> pd.Series:
        """Inclusion Bayes factors: the exponential of `inclusion_log_bf`."""
        with np.errstate(over="ignore"):
            return np.exp(self.inclusion_log_bf).rename("inclusion_bf")

    @cached_property
    def has_interactions(self) -> bool:
        """Whether a free term contains another, so that `matched_bf` is not `inclusion_bf`."""
        return bool(matched.relatives(self.analysis.space))

    @cached_property
    def _matched(self) -> Floats:
        if (saved := self.model_posterior.matched) is not None:
            return saved
        with announce_compilation(self._job.progress):
            evidence = self.analysis.evidence
            return matched.log_bayes_factors(evidence, self.model_posterior, self._job)

    def _matched_or(self, row: int, otherwise: Floats) -> Floats:
        """`otherwise` serves terms without relatives, for which all models are matched."""
        space, values = self.analysis.space, np.array(otherwise)
        related = list(matched.relatives(space))
        values[related] = self._matched[row, related]
        inside_kept = [i for j in space.kept for i in space.parts[j]]
        return np.where(np.isin(space.free, inside_kept), np.nan, values)

    @property
    def matched_log_bf(self) -> pd.Series:
        """The log of `matched_bf`. Where it is sampled, it stops at odds of a million."""
        inclusion = self.inclusion_log_bf.to_numpy()[self.analysis.space.free]
        log_bf, error = self._matched_or(0, inclusion), self._matched[1]
        if not self.model_posterior.support.resolves_odds:
            log_bf = np.where(error > 0, log_bf.clip(-LOG_BF_RESOLVED, LOG_BF_RESOLVED), log_bf)
        return self._by_term("matched_log_bf", log_bf, np.nan)

    @property
    def matched_log_bf_error(self) -> pd.Series:
        """Its Monte Carlo error; 0 where exact."""
        found = self.model_posterior
        of_odds = found.inclusion_error / (found.inclusion * (1 - found.inclusion)).clip(1e-300)
        return self._by_term("matched_log_bf_error", self._matched_or(1, of_odds), np.nan)

    @property
    def matched_bf(self) -> pd.Series:
        """Each term's Bayes factor across matched models; NaN if it has no choice.

        The models that hold the term but none of its interactions are weighed against the same
        models without it. Unlike `inclusion_bf`, it takes no evidence from the term's parts or
        from its interactions.
        """
        with np.errstate(over="ignore"):
            return np.exp(self.matched_log_bf).rename("matched_bf")

    def inclusion_table(self) -> pd.DataFrame:
        """Inclusion, its error, prior inclusion and the Bayes factors, by term.

        `matched_bf` is there if the formula has interactions.
        """
        columns = [self.inclusion, self.inclusion_error, self.prior_inclusion, self.inclusion_bf]
        return pd.concat(columns + ([self.matched_bf] if self.has_interactions else []), axis=1)

    @cached_property
    def _other_evidence(self) -> Evidence | None:
        return self.analysis.evidence.under(sensitivity.other_prior(self.analysis.prior))

    @cached_property
    def _reweighted(self) -> Floats | None:
        found = self.model_posterior
        if found.reweighted is not None or self._other_evidence is None:
            return found.reweighted
        return reweighting.inclusion(self.analysis.evidence, found, self._other_evidence, self._job)

    def quick_sensitivity(self) -> pd.DataFrame | None:
        """`prior_sensitivity`, or None if that would take another search."""
        return None if self._reweighted is None else self._sensitivity(*self._reweighted)

    def prior_sensitivity(self) -> pd.DataFrame:
        """Inclusion under this prior and under `hyper-g`, which charges less for each column.

        The table is laid out as in `pb.compare_priors`. Models that were listed or sampled are
        reweighted where that is quick and precise; otherwise the search runs again. A fit under
        `hyper-g` itself is compared with `g`. Outside linear models these priors take their
        large-sample form.
        """
        if (quick := self.quick_sensitivity()) is not None:
            return quick
        if self._other_evidence is None:
            raise DataError(
                "This fit was saved without its rows, and another prior needs another search. "
                "Save it with rows=True, or use pb.compare_priors."
            )
        with announce_compilation(self._job.progress):
            found = search(self._other_evidence, self._job)
        table = self._sensitivity(found.inclusion, found.inclusion_error)
        table.attrs["notes"] = [note for note in found.notes if note not in self.notes]
        return table

    def _sensitivity(self, inclusion: Floats, error: Floats) -> pd.DataFrame:
        name = priors.describe(sensitivity.other_prior(self.analysis.prior))
        own, other = self.inclusion.rename(self.prior), self._by_term(name, inclusion, 1)
        return sensitivity.table(own, other, (self.inclusion_error, self._by_term(name, error, 0)))

    @cached_property
    def _correlated(self) -> sparse.csr_array:
        if (saved := self.model_posterior.correlated) is not None:
            return saved
        return credible.correlations(self.analysis.evidence, self.model_posterior.inclusion)

    @cached_property
    def _occurrences(self) -> credible.Occurrences:
        evidence, found = self.analysis.evidence, self.model_posterior
        with announce_compilation(self._job.progress):
            return credible.Occurrences.of(evidence, found, self.average, self._job)

    def credible_sets(self, level: float = 0.95) -> pd.DataFrame:
        """Groups of correlated terms, each with at least one in the model with probability `level`.

        Terms that can stand in for each other share their probability, so each alone may look
        doubtful. A row has the set's `terms`, the most probable first; the `prob` that any is in
        the model, and its `prob_error`; and `min_correlation`, the least absolute correlation
        between two of them given the kept terms, which is at least 0.5. A term that reaches the
        level alone is a set of its own. No term is in two sets, and kept terms are in none.
        """
        check_number("level", level, below=1)
        found, space = self.model_posterior, self.analysis.space
        sets = [
            credible.CredibleSet(j, found.inclusion[j[0]], found.inclusion_error[j[0]], 1.0)
            for j in np.argwhere(found.inclusion >= level)
        ]
        if len(credible.seeds(found.inclusion, self._correlated, level)):
            sets += credible.shared_sets(found, self._correlated, self._occurrences, level)
        numbers = ["prob", "min_correlation", "prob_error"]
        table = pd.DataFrame(sets, columns=credible.CredibleSet._fields)[numbers].astype(float)
        names = [tuple(self.terms[space.free[j]] for j in each.terms) for each in sets]
        table.insert(0, "terms", pd.Series(names, dtype=object))
        return table.sort_values("prob", ascending=False, kind="stable", ignore_index=True)

    def _settled(self) -> ModelPosterior:
        """The posterior with what is otherwise worked out on first use, for a file."""
        found = replace(self.model_posterior, scored=None, correlated=self._correlated)
        return replace(found, matched=self._matched, reweighted=self._reweighted)

    @cached_property
    def n_models(self) -> census.Count:
        """The size of the model space: its `value`, and whether that is `exact`."""
        return census.count_models(self.analysis.space)

    def models(self, top: int | None = 10) -> pd.DataFrame:
        """The most probable models, best first; all that were stored if `top` is None.

        `terms` includes the kept ones, and `log_bf` is against the model with those alone.
        """
        if top is not None:
            check_count("top", top)
        model_posterior, rows = self.model_posterior, slice(top)
        table: dict[str, Any] = {
            "terms": [tuple(self._names(m)) for m in model_posterior.models[rows]]
        }
        for name in ("log_bf", "prob", "log_bf_error", "prob_error"):
            table[name] = getattr(model_posterior, name)[rows]
        return pd.DataFrame(table)

    @property
    def best_model(self) -> list[str]:
        """The terms of the most probable model."""
        return self._names(self.model_posterior.models[0])

    @property
    def median_model(self) -> list[str]:
        """The terms whose inclusion probability is above one half."""
        chosen, parents = self.model_posterior.inclusion > 0.5, self.analysis.space.parents
        for j in np.flatnonzero(
            chosen
        ).tolist():  # Monte Carlo error must not orphan an interaction
            chosen[list(parents[j])] = True
        return self._names(np.flatnonzero(chosen))

    @property
    def model_size(self) -> pd.DataFrame:
        """The posterior of the number of free terms: `prob` and its `error`."""
        table = pd.DataFrame(
            {"prob": self.model_posterior.size_prob, "error": self.model_posterior.size_error}
        )
        return table.rename_axis("size")

    def _most_probable(self, count: int) -> Ints:
        return np.sort(np.argsort(-self.model_posterior.inclusion, kind="stable")[:count])

    def traces(self) -> dict[str, Floats]:
        """The chains' thinned "log_posterior" and "size", each of shape (chains, draws)."""
        log_posterior, size = self._series(np.empty(0, int))
        return {"log_posterior": log_posterior, "size": size}

    def diagnostics(self) -> pd.DataFrame:
        """R-hat and effective size of the log posterior, the size and the leading terms.

        They come from arviz-stats, on the thinned draws, and are NaN for what never changes.
        """
        terms = self._most_probable(_MOST_TERMS_DIAGNOSED)
        values = self._series(terms)
        names = [
            "(log posterior)",
            "(size)",
            *(self.analysis.space.free_terms[j].name for j in terms),
        ]
        table = {"r_hat": diagnostics.r_hat(values), "ess": diagnostics.effective_size(values)}
        return pd.DataFrame(table, pd.Index(names, name="term"))

    def _series(self, terms: Ints) -> Floats:
        return diagnostics.series(self.model_posterior.support.chains(), terms)

    def to_dict(self, top: int | None = 10) -> dict[str, Any]:
        """The result as plain values that JSON can hold; what is not finite is None."""
        names = ("formula", "family", "response", "event", "n", "prior", "model_prior", "method")
        found = ("kept", "not_estimable", "first", "dispersion", "sample_size")
        plain = {name: getattr(self, name) for name in names + found}
        for name in ("inclusion", "inclusion_error", "prior_inclusion", "inclusion_log_bf"):
            plain[name] = getattr(self, name).to_dict()
        quick = self.quick_sensitivity()
        plain |= {
            "matched_log_bf": self.matched_log_bf.to_dict(),
            "prior_sensitivity": None if quick is None else quick.to_dict(),
            "models": self.models(top).to_dict("records"),
            "credible_sets": self.credible_sets().to_dict("records"),
            "best_model": self.best_model,
            "median_model": self.median_model,
            "model_size": self.model_posterior.size_prob.tolist(),
            "details": self.details,
            "notes": self.notes,
        }
        return json_ready(plain)


def json_ready(value: Any) -> Any:
    """A copy with only the types of JSON, and None for numbers that it cannot hold."""
    if isinstance(value, dict):
        return {key: json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, np.generic):
        return json_ready(value.item())
    return None if isinstance(value, float) and not np.isfinite(value) else value
