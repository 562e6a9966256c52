"""The posterior of the coefficients, averaged over models or within one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from pepbayes.analysis import Analysis, unanchored_parents
from pepbayes.core.arrays import Floats
from pepbayes.core.checks import check_choice, check_count, check_number
from pepbayes.core.parallel import Workers
from pepbayes.core.progress import announce_compilation
from pepbayes.errors import DataError, OptionError
from pepbayes.formula.centring import to_raw_products
from pepbayes.results import coefficients, draws, paper
from pepbayes.results.selection import Selection
from pepbayes.search.driver import within
from pepbayes.search.evidence import Job
from pepbayes.search.posterior import CoefficientPosterior, ModelPosterior
from pepbayes.space.models import from_lists
from pepbayes.space.terms import find_terms, has_products

if TYPE_CHECKING:
    import xarray

Model: TypeAlias = Literal["average", "best", "median"] | Sequence[str] | None

_MOST_TERMS_IN_PAIRS = 200


class Averaged(Selection):
    """The part of a `Fit` that gives coefficients and draws."""

    def __init__(
        self,
        analysis: Analysis,
        model_posterior: ModelPosterior,
        job: Job,
        averaged: CoefficientPosterior | None = None,
        single: Mapping[tuple[int, ...], CoefficientPosterior] | None = None,
    ) -> None:
        super().__init__(analysis, model_posterior)
        self.settings = job.settings
        # How the data's file was read, for `read_table(like=...)` to read new rows alike.
        self.read_options: dict[str, Any] = {}
        # An executor may be closed by the time that coefficients are asked for.
        self._job = Job(job.settings, Workers(job.workers.threads), job.progress)
        self._averaged = averaged
        self._within = dict(single or {})

    def average(self, executor: Executor | None = None) -> CoefficientPosterior:
        """Work out the average over models now rather than on first use, on any executor."""
        if self._averaged is None:
            job = replace(self._job, workers=replace(self._job.workers, executor=executor))
            with announce_compilation(job.progress):
                found, evidence = self.model_posterior, self.analysis.evidence
                self._averaged = found.support.average(evidence, found.log_normaliser, job)
        return self._averaged

    def _chosen_terms(self, model: Model) -> list[int] | None:
        """Positions of a single model's terms in the formula; None for the average."""
        if isinstance(model, str):
            check_choice("model", model, ("average", "best", "median"))
            model = None if model == "average" else getattr(self, f"{model}_model")
        if model is None:
            return None
        space, blocks = self.analysis.space, self.analysis.encoder.blocks
        named = find_terms(space.terms, model)
        parents = (i for j in named if blocks[j].centres for i in space.parts[j] if space.heredity)
        return sorted({*space.kept, *named, *parents}.difference(space.not_estimable))

    def _posterior(self, model: Model) -> CoefficientPosterior:
        if (terms := self._chosen_terms(model)) is None:
            return self.average()
        space = self.analysis.space
        free = tuple(np.flatnonzero(np.isin(space.free, terms)).tolist())
        if free not in self._within:
            models = from_lists([free])
            if space.widths(models)[0] > space.room + space.aliasing.spare:
                raise DataError(f"That model has too many columns to be fitted to {self.n:,} rows.")
            with announce_compilation(self._job.progress):
                self._within[free] = within(self.analysis.evidence, models[0], self._job)
        return self._within[free]

    def coefficients(
        self, level: float = 0.95, model: Model = "average", *, center: bool = True
    ) -> pd.DataFrame:
        """Coefficients by column, on the data's own scale, after any intercept or cut points.

        `mean`, `sd`, `lower` and `upper` count a coefficient as 0 in the models without it;
        `inclusion` is the weight of the others, and the `*_given` columns describe it in those
        alone. Intervals are central and come from draws: one given inclusion is NaN if under 40
        draws hold the column. The `*_error` columns are Monte Carlo errors: 0 where exact, NaN
        for a column that no chain visited, and on the safe side for the moments given inclusion.

        The parts of an interaction are centred, so a main effect is the effect at the mean of the
        other part. With `center=False` interactions are raw products, as in R's `lm`. Without
        heredity nothing is centred, and a column `ambiguous` marks the main effects concerned.
        """
        check_number("level", level, below=1)
        posterior, space = self._posterior(model), self.analysis.space
        if not center and has_products(space.terms):
            change = to_raw_products(self.analysis.encoder.blocks)
            posterior = coefficients.transformed(posterior, change)
        family = self.analysis.family
        posterior, names = coefficients.named(family, self.analysis.columns, posterior)
        table = coefficients.coefficient_table(posterior, names, level)
        if (parents := unanchored_parents(space)) and self._chosen_terms(model) is None:
            own = [j for term in space.terms if term.name in parents for j in term.columns]
            table["ambiguous"] = np.isin(np.arange(len(table)) - family.n_nuisance, own)
        return table

    def coefficient_table(
        self,
        level: float = 0.95,
        model: Model = "average",
        *,
        center: bool = True,
        if_included: bool = False,
        errors: bool = False,
    ) -> pd.DataFrame:
        """`coefficients` for a paper: `label`, `inclusion`, `mean`, `sd`, `lower` and `upper`.

        A label names any baseline. Where the family has ratios, or the response is log(y), there
        follow `odds_ratio` (or `rate_`, `hazard_` or `mean_ratio`), `ratio_lower` and
        `ratio_upper`, as in `ratios`. `pb.export_table` sets it in five columns for Markdown and
        LaTeX. `if_included` adds the `*_given` columns, and `errors` the Monte Carlo errors.
        """
        table = self.coefficients(level, model, center=center)
        inclusion = self.inclusion if self._chosen_terms(model) is None else None
        return paper.table(self.analysis, table, inclusion, level, if_included, errors)

    def model_estimates(self, top: int = 10) -> pd.DataFrame:
        """Maximum likelihood slopes in each of `models(top)`, by column; 0 where a model lacks one.

        They need no draws. Under separation only their signs have a meaning.
        """
        check_count("top", top)
        with announce_compilation(self._job.progress):
            slopes = self.analysis.evidence.estimates(self.model_posterior.models[:top])
        return pd.DataFrame(slopes, columns=pd.Index(self.analysis.columns, name="column"))

    @property
    def column_sd(self) -> pd.Series:
        """The standard deviation of each column, with rows weighted as in the fit."""
        index = pd.Index(self.analysis.columns, name="column")
        return pd.Series(self.analysis.column_sd, index, name="column_sd")

    def ratios(self, level: float = 0.95, model: Model = "average") -> pd.DataFrame:
        """Odds, rate, hazard or mean ratios, as the family has them, for one unit of each column.

        `ratio` is the exponential of the mean coefficient, and `lower` and `upper` of its interval.
        The models without the column count, with a ratio of 1, except in the `*_given` columns.
        """
        if not (family := self.analysis.family).ratio:
            raise OptionError(f"{family.title} regression has no ratios.")
        return coefficients.ratio_table(self.coefficients(level, model).iloc[family.n_nuisance :])

    def draws(self, model: Model = "average") -> dict[str, pd.DataFrame]:
        """Posterior draws, one to a row: "coefficients", "included" and "parameters".

        The parameters are sigma and g, or delta, as the prior has them; with a random intercept,
        also group_sd and intraclass_correlation. Beyond 10,000 terms, the tables leave out those
        that are in no draw.
        """
        return draws.tables(self.analysis, self._posterior(model))

    def coefficient_draws(self, column: str, model: Model = "average") -> tuple[float, Floats]:
        """The probability that a column is in the model, and its coefficient's draws when it is."""
        analysis = self.analysis
        posterior, names = coefficients.named(
            analysis.family, analysis.columns, self._posterior(model)
        )
        position = coefficients.position(column, names, analysis.space.terms, analysis.columns)
        return float(posterior.inclusion[position]), posterior.coefficients[:, [position]].data

    def to_arviz(self, model: Model = "average") -> xarray.DataTree:
        """The draws as a tree with a "posterior" group, which ArviZ's functions take."""
        sampled = self.method == "mcmc" and self._chosen_terms(model) is None
        return draws.data_tree(self.draws(model), self.settings.chains if sampled else 1)

    def joint_inclusion(self, terms: Sequence[str] | None = None) -> pd.DataFrame:
        """The probability that two terms are both in, for the given or the 200 likeliest terms."""
        return self._pairs(terms)[0]

    def joint_inclusion_error(self, terms: Sequence[str] | None = None) -> pd.DataFrame:
        """The numerical error of `joint_inclusion`."""
        return self._pairs(terms)[1]

    def _pairs(self, names: Sequence[str] | None) -> list[pd.DataFrame]:
        space, model_posterior = self.analysis.space, self.model_posterior
        if names is None:
            likeliest = np.argsort(-self.inclusion.to_numpy(), kind="stable")[:_MOST_TERMS_IN_PAIRS]
            terms = sorted(likeliest)
        else:
            terms = list(dict.fromkeys(find_terms(space.terms, names)))
        index = pd.Index([self.terms[j] for j in terms], name="term")
        number = np.full(len(space.terms), -1)
        number[space.free] = np.arange(space.n_free)
        joint, error = model_posterior.support.joint_inclusion(number[terms], self.average)
        unknown = np.isin(terms, space.not_estimable)
        joint[unknown] = joint[:, unknown] = np.nan
        single = self.inclusion_error.to_numpy()[terms]
        values = np.minimum(joint, 1), np.maximum(error, np.maximum.outer(single, single))
        return [pd.DataFrame(matrix, index, index) for matrix in values]
