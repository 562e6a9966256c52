"""The result of a variable selection: the posterior over models, and what follows from it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pepbayes.analysis import Analysis, unanchored_parents
from pepbayes.core.arrays import Floats
from pepbayes.core.checks import check_choice, check_count, check_number
from pepbayes.core.files import check_writable
from pepbayes.core.matrix import Matrix
from pepbayes.core.parallel import Workers
from pepbayes.core.progress import announce_compilation
from pepbayes.design import NewRows
from pepbayes.errors import DataError, OptionError
from pepbayes.formula.centring import to_raw_products
from pepbayes.io.table import Level
from pepbayes.linear.evidence import LinearEvidence
from pepbayes.results import coefficients, draws, effects, paper, prediction, storage, summary
from pepbayes.results.logged import require_logged
from pepbayes.results.selection import Selection
from pepbayes.results.standardisation import Standardisation
from pepbayes.results.variables import Variable
from pepbayes.rows.group_effects import GroupEffects
from pepbayes.search.driver import within
from pepbayes.search.evidence import Job
from pepbayes.search.posterior import CoefficientPosterior, ModelPosterior
from pepbayes.space.models import from_lists
from pepbayes.space.terms import find_terms, has_products

if TYPE_CHECKING:
    import xarray

Model: TypeAlias = Literal["average", "best", "median"] | Sequence[str] | None

_MOST_TERMS_IN_PAIRS = 200
_MODELS_ESTIMATED = 100


class Fit(Selection):
    """What `pb.select` returns.

    Where a method takes `model`, that is "average" (over the whole posterior), "best", "median" or
    a list of terms, to which the kept ones and, under heredity, any parents are added.
    Coefficients are worked out when first needed.
    """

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

    def summary(self, terms: int | None = 50, models: int = 5) -> summary.Text:
        """The result for reading, with the most probable `terms` (all if None) and `models`."""
        return summary.of_selection(self, terms, models)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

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

    def predict(
        self,
        new: Any = None,
        level: float = 0.95,
        *,
        model: Model = "average",
        interval: Literal["mean", "observation", "none"] = "mean",
        scale: Literal["response", "rate", "link", "original"] = "response",
        weights: str | ArrayLike | None = None,
        trials: str | ArrayLike | None = None,
        times: ArrayLike | Literal["all"] | None = None,
    ) -> pd.DataFrame:
        """Predict rows: `mean`, `lower`, `upper`, and their Monte Carlo errors.

        The result has the index of `new`. A row with a missing value in a needed column is NaN, and
        so is one that breaks a linear dependency of the fitted rows, since they say nothing of it.
        A row gets the effect of its absorbed or random group; a random one may be unseen.
        An ordinal fit gives the probability of each class, and a Cox fit that of surviving to each
        of the `times`: the index then has a further level, "class" or "time".

        Args:
            new: A table; by default the rows that were fitted.
            level: The probability of the central interval.
            model: See the class.
            interval: For the "mean" response, or for a new "observation". With "none" there are
                only `mean` and `mean_error`, which is far quicker.
            scale: "response" is a probability times the row's trials, or a rate times its exposure;
                "rate" is for one trial or one unit of exposure; "link" is the linear predictor.
                After log(y), "original" predicts y, whose mean allows for the error variance.
            weights: Precision weights of new observations, if not in the column that was fitted:
                another column's name, values, or one number for all.
            trials: The rows' trials, likewise. By default they come from the columns in `cbind`,
                or are 1 if `new` lacks those.
            times: For survival: by default the quartiles of the event times; "all" gives the whole
                curve. Survival beyond the last follow-up is NaN.
        """
        check_number("level", level, below=1)
        check_choice("interval", interval, ("mean", "observation", "none"))
        check_choice("scale", scale, ("response", "rate", "link", "original"))
        logged = require_logged(self.analysis) if scale == "original" else None
        observation = interval == "observation"
        if observation and scale not in ("response", "original"):
            raise OptionError("An interval for a new observation needs scale='response'.")
        rows = self._rows(new, model, response=False, rate=scale == "rate")
        family = self.analysis.family
        takes = {"weights": not family.instead_of_weights, "trials": family.has_trials}
        for name, given in (("weights", weights), ("trials", trials)):
            if given is not None and not takes[name]:
                raise OptionError(f"{name} does not apply to a {family.name} fit.")
            if given is not None:
                rows = prediction.with_column(rows, name, given, new)
        if scale == "link" and times is not None:
            raise OptionError("times does not apply to scale='link'.")
        posterior, tables = self._posterior(model), {}
        family, wanted = family.given(posterior.nuisance), None if interval == "none" else level
        groups = GroupEffects.of(self.analysis.groups, posterior)
        for label, own in ({None: family} if scale == "link" else family.outcomes(times)).items():
            random = self.settings.generator("prediction")
            tables[label] = prediction.predict(
                own, posterior, rows, wanted, observation, scale, random, logged, groups
            )
        return prediction.by_outcome(tables, family.outcome_name)

    def means(
        self,
        variable: str,
        data: Any = None,
        *,
        by: str | Sequence[str] | None = None,
        at: Sequence[Level] | None = None,
        level: float = 0.95,
        model: Model = "average",
        original_scale: bool = False,
        per_exposure: bool = False,
        times: ArrayLike | None = None,
        frequencies: str | ArrayLike | None = None,
    ) -> pd.DataFrame:
        """The mean prediction over the rows, with a variable set to each of its levels in turn.

        A number is set to its quartiles, or to each of its values if it has at most five. The
        arguments and the columns are those of `effects`.
        """
        check_number("level", level, below=1)
        if self.analysis.family.relative:
            raise effects.only_ratios(self.analysis.family)
        how = self.standardisation(variable, model, original_scale, per_exposure, times)
        return effects.means(how, how.population(data, by, frequencies), at, level)

    def effects(
        self,
        variable: str,
        data: Any = None,
        *,
        by: str | Sequence[str] | None = None,
        at: Sequence[Level] | None = None,
        step: float | None = None,
        contrast: Literal["baseline", "pairwise"] = "baseline",
        scale: Literal["difference", "ratio", "odds-ratio"] | None = None,
        level: float = 0.95,
        model: Model = "average",
        original_scale: bool = False,
        per_exposure: bool = False,
        times: ArrayLike | None = None,
        frequencies: str | ArrayLike | None = None,
    ) -> pd.DataFrame:
        """Comparisons of `means`: what changing a variable does, through every term that uses it.

        Each row has the posterior `mean`, `sd`, `median`, `lower` and `upper`, and Monte Carlo
        errors. `prob_positive` and `prob_negative` are those of a rise and a fall. What they leave
        is the probability of exactly no effect, from the models without the variable. A row is NaN
        if it is not estimable: it needs a combination of values that the fit says nothing of.

        An ordinal fit compares the probability of each class, and a Cox fit that of survival to
        each of the `times`. A conditional logistic fit has only odds ratios, and no `means`.

        Args:
            variable: A column of the data, such as "age" in `poly(age, 2) * sex`.
            data: The rows to average over, less any incomplete ones; by default the fitted rows.
                A row counts once for each of its cases or trials.
            by: Columns whose levels split the rows into strata. A number with over twelve
                values splits them into thirds.
            at: The levels or numbers to compare, baseline first. By default a factor's levels,
                or the two codes of an indicator, such as 0 and 1.
            step: What is added to each row's number; by default 1.
            contrast: Each level against the "baseline", or "pairwise" against each earlier one.
            scale: The "difference" of two means, which is the default; their "ratio"; or the ratio
                of their odds, which is a marginal "odds-ratio".
            level: The probability of the central interval.
            model: See the class.
            original_scale: After log(y), compare means of y.
            per_exposure: For counts, compare rates for a unit of exposure, not counts for a row.
            times: For survival; by default the quartiles of the event times.
            frequencies: The cases in each row of `data`, if not in the column that was fitted.
        """
        check_number("level", level, below=1)
        how = self.standardisation(variable, model, original_scale, per_exposure, times)
        population = how.population(data, by, frequencies)
        return effects.effects(how, population, at, step, contrast, scale, level)

    def standardisation(
        self,
        variable: str,
        model: Model = "average",
        original_scale: bool = False,
        per_exposure: bool = False,
        times: ArrayLike | None = None,
    ) -> Standardisation:
        """What `means`, `effects` and their plots get their draws from."""
        analysis = self.analysis
        found = Variable.of(analysis, variable)
        logged = require_logged(analysis) if original_scale else None
        if per_exposure and not analysis.family.has_exposure:
            raise OptionError(f"A {analysis.family.name} fit has no exposure to divide by.")
        posterior, terms = self._posterior(model), self._chosen_terms(model)
        return Standardisation(analysis, posterior, terms, found, logged, per_exposure, times)

    def log_predictive_density(self, new: Any, *, model: Model = "average") -> pd.DataFrame:
        """`log_density` of each held-out row's response, and its Monte Carlo `error`.

        The density is that of the response as the formula writes it, such as log(y).
        """
        rows = self._rows(new, model, response=True)
        return prediction.log_predictive_density(
            self.analysis, self._posterior(model), rows, self._job
        )

    def residuals(self, data: Any = None, *, model: Model = "average") -> pd.DataFrame:
        """`observed`, `fitted`, `weight` and the Pearson `residual` of each complete row.

        The first two are for one trial or one unit of exposure, and `weight` is the trials,
        exposure or precision weight. A linear model's residual is sqrt(weight) (observed - fitted).
        A Cox model's is the martingale residual, events less expected events, and a column `link`
        has the log relative hazard. Outside linear models the fitted values rest on at most 1,000
        of the draws.

        Args:
            data: A table with the response; by default the rows that were fitted.
            model: See the class.
        """
        rows = self._rows(data, model, response=True)
        posterior = self._posterior(model)
        groups = GroupEffects.of(self.analysis.groups, posterior)
        return prediction.residuals(self.analysis.family, posterior, rows, groups)

    def _rows(self, new: Any, model: Model, response: bool, rate: bool = False) -> NewRows:
        analysis, terms = self.analysis, self._chosen_terms(model)
        if new is not None:
            rows = analysis.encoder.encode(new, response=response, terms=terms, rate=rate)
            columns = terms and [j for term in terms for j in analysis.space.terms[term].columns]
            outside = analysis.outside_span(rows.x, rows.response, columns)
            return replace(rows, usable=rows.usable & ~outside)
        if (design := analysis.design) is None:
            raise DataError("This fit holds none of its rows. Pass the rows to use.")
        # Under frequencies a row is there once for each case, and is predicted once.
        once = slice(None) if response else np.diff(design.rows, prepend=-1) > 0
        x: Any = design.x.take(once) if isinstance(design.x, Matrix) else design.x[once]
        return NewRows(x, design.response[once], design.index[once], design.complete[once])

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

    def without_rows(self) -> Fit:
        """A copy that holds no row of the data, with all that can be worked out beforehand.

        Outside linear models, with a random intercept and for wide data, it has coefficients for
        the average, the best and the median model. Of absorbed or random groups it holds the labels
        and means.
        """
        evidence = self.analysis.evidence.without_rows(
            self.model_posterior.models[:_MODELS_ESTIMATED]
        )
        single = {}
        with suppress(DataError):  # there may be no coefficients, as under BIC with separated data
            self.average()
        for model in ("best", "median") * (evidence is not self.analysis.evidence):
            with suppress(DataError):
                posterior = self._posterior(model)
                single[tuple(j for j in posterior.models[0].tolist() if j >= 0)] = posterior
        if self.analysis.design is None and not isinstance(evidence, LinearEvidence):
            single = self._within
        groups = self.analysis.groups and self.analysis.groups.without_rows(self.average().mean)
        analysis = replace(self.analysis, evidence=evidence, design=None, groups=groups)
        fit = Fit(analysis, self._settled(), self._job, self._averaged, single)
        fit.read_options = self.read_options
        return fit

    def save(self, path: str | os.PathLike[str], *, rows: bool = False) -> None:
        """Write the fit to a file that `pb.load` opens; an old one stays until the new is whole.

        By default the file holds no rows: see `without_rows`. With `rows=True` it holds them all.
        """
        check_writable(path)
        storage.check_priors(self.analysis)
        if rows and self.analysis.design is None:
            raise OptionError("This fit holds none of its rows, so it has none to save.")
        with suppress(DataError):
            self.average()
        fit = self if rows else self.without_rows()
        parts = fit.analysis, fit._settled(), fit.settings, fit._averaged
        storage.write(path, storage.Saved(*parts, {} if rows else fit._within, fit.read_options))


def load(path: str | os.PathLike[str], *, progress: bool = True) -> Fit:
    """Open a fit that `Fit.save` wrote. Nothing in the file is run as code."""
    saved = storage.read(path)
    job = Job(saved.settings, progress=progress)
    fit = Fit(saved.analysis, saved.model_posterior, job, saved.averaged, saved.single)
    fit.read_options = saved.read_options
    return fit
