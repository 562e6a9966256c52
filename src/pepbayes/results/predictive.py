"""What a posterior says of rows: predictions, marginal means, effects and residuals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pepbayes.core.checks import check_choice, check_number
from pepbayes.core.matrix import Matrix
from pepbayes.design import NewRows
from pepbayes.errors import DataError, OptionError
from pepbayes.io.table import Level
from pepbayes.results import effects, prediction
from pepbayes.results.averaged import Averaged, Model
from pepbayes.results.logged import require_logged
from pepbayes.results.standardisation import Standardisation
from pepbayes.results.variables import Variable
from pepbayes.rows.group_effects import GroupEffects


class Predictive(Averaged):
    """The part of a `Fit` that takes rows."""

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
