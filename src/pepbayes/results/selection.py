"""The posterior over models, by name."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pepbayes import priors
from pepbayes.analysis import Analysis
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.checks import check_count
from pepbayes.search import diagnostics
from pepbayes.search.posterior import ModelPosterior
from pepbayes.space import census, model_priors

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
        first: Under `staged-pep`, the terms that were beyond doubt, and so judged first.
        notes: What to know before relying on the result.
        details: How the search ran: models skipped, chains, which algorithm, and so on.
    """

    def __init__(self, analysis: Analysis, model_posterior: ModelPosterior) -> None:
        self.analysis, self.model_posterior = analysis, model_posterior
        space, encoder = analysis.space, analysis.encoder
        self.formula, self.family, self.n = encoder.formula, analysis.family.name, analysis.n
        self.response, self.event = encoder.response.name, encoder.response.event
        self.method = model_posterior.support.method
        self.prior = priors.describe(analysis.prior)
        self.model_prior = model_priors.describe(space.prior)
        self.terms = [term.name for term in space.terms]
        self.kept = [self.terms[j] for j in space.kept]
        self.notes = [*analysis.notes, *model_posterior.notes]
        self.not_estimable = [self.terms[j] for j in space.not_estimable]
        self.dispersion, self.sample_size = analysis.family.dispersion, analysis.sample_size
        stages = analysis.evidence.stages
        self.first = [space.free_terms[j].name for j in stages.first] if stages else []
        self.details = analysis.details | model_posterior.details

    def _by_term(self, name: str, free: Floats, kept: float) -> pd.Series:
        values = np.full(len(self.terms), kept, dtype=float)
        values[self.analysis.space.free], values[self.analysis.space.not_estimable] = free, np.nan
        return pd.Series(values, pd.Index(self.terms, name="term"), name=name)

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

    def inclusion_table(self) -> pd.DataFrame:
        """Inclusion, its error, prior inclusion and the inclusion Bayes factor, by term."""
        columns = self.inclusion, self.inclusion_error, self.prior_inclusion, self.inclusion_bf
        return pd.concat(columns, axis=1)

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
        for j in np.flatnonzero(chosen):  # Monte Carlo error must not orphan an interaction
            chosen[parents[j]] = True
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
        plain |= {
            "models": self.models(top).to_dict("records"),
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
