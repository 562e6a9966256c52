"""What the estimators share: from arrays to `select`, and from its terms back to features."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from pepbayes import families
from pepbayes.api import select
from pepbayes.core.arrays import Floats
from pepbayes.core.checks import check_choice
from pepbayes.errors import DataError, OptionError, suggestion
from pepbayes.formula.expressions import Expression
from pepbayes.options import Coefficients, Method, Search, Space
from pepbayes.priors import Prior
from pepbayes.space import model_priors
from pepbayes.space.model_priors import ModelPrior


# scikit-learn reads an estimator's parameters from the constructor that this makes.
@dataclass(kw_only=True, eq=False, repr=False)
class PEPEstimator(BaseEstimator):
    """Each feature is one term. A feature that is constant in the training rows is in no model."""

    prior: str | Prior | None = Coefficients.prior
    model_prior: str | ModelPrior = Space.model_prior
    keep: Sequence[str | int] | None = None
    exposure: str | int | None = None
    weights_are: Literal["frequencies", "precisions"] = "frequencies"
    method: Method = Search.method
    precision: float = Search.precision
    threads: int | None = Search.threads
    random_state: Any = Search.seed

    def _training_data(self, X: Any, y: Any, family: str) -> tuple[Floats, Floats]:
        """Checked arrays. For a binomial response, 1 stands for the later of `classes_`."""
        binary = families.resolve(family).has_trials
        X, y = validate_data(self, X, y, dtype=float, y_numeric=not binary, ensure_min_samples=3)
        if binary:
            check_classification_targets(y)
            self.classes_, y = np.unique(y, return_inverse=True)
            if (count := len(self.classes_)) != 2:
                raise DataError(
                    f"Only binary classification is supported, but y has {count} "
                    f"class{'es' * (count > 1)}."
                )
        return X, y.astype(float)

    def _weights(self, sample_weight: Any, X: Floats) -> dict[str, Any]:
        """As an option of `select`."""
        check_choice("weights_are", self.weights_are, ("frequencies", "precisions"))
        if sample_weight is None:
            return {}
        weights = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        if self.weights_are == "precisions":
            return {"weights": weights}
        if (weights % 1).any():
            raise DataError(
                "sample_weight counts the cases in each row, so it must hold whole numbers. For "
                "the inverse variances of a linear model, set weights_are='precisions'."
            )
        return {"frequencies": weights}

    def _offset(self, family: str) -> str:
        """The formula's term for the feature that holds the exposure."""
        if self.exposure is None:
            return ""
        if not families.resolve(family).has_exposure:
            raise OptionError(f"exposure is for counts, not for the family {family!r}.")
        name = self._names()[self._position(self.exposure)]
        return f" + offset(log({Expression.of_column(name).text}))"

    def _select(self, X: Floats, y: Floats, family: str, sample_weight: Any) -> None:
        names, weights, offset = (
            self._names(),
            self._weights(sample_weight, X),
            self._offset(family),
        )
        used = X[np.ravel([*weights.values()]) > 0] if weights else X
        varying = (used != used[:1]).any(axis=0)
        if self.exposure is not None:
            varying[self._position(self.exposure)] = False
        self._varying = np.flatnonzero(varying)
        columns = {j: Expression.of_column(names[j]) for j in self._varying.tolist()}
        response = "y"
        while response in names:
            response += "_"
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        wanted = np.ravel(np.array(() if self.keep is None else self.keep, object))
        kept = [self._position(feature) for feature in wanted]
        self.fit_: Any = select(
            f"{response} ~ {' + '.join(column.text for column in columns.values()) or 1}{offset}",
            self._frame(X).assign(**{response: y}),
            family,
            self.prior,
            self._model_prior(columns, kept),
            keep=[columns[j].name for j in kept if j in columns],
            method=self.method,
            seed=seed,
            precision=self.precision,
            threads=self.threads,
            progress=False,
            **weights,
        )
        self.inclusion_ = self._by_feature(self.fit_.inclusion.fillna(0))
        self.inclusion_error_ = self._by_feature(self.fit_.inclusion_error.fillna(0))
        # A pipeline needs a number for every row, even if a fold's features happen to be dependent.
        analysis = self.fit_.analysis
        self.fit_.analysis = replace(analysis, relations=analysis.relations[:0])

    def __getstate__(self) -> dict[str, Any]:
        """People pass pickled estimators on, so those hold no rows."""
        state = super().__getstate__()
        return state | {"fit_": self.fit_.without_rows()} if state.get("fit_") else state

    def _feature_names(self) -> list[str]:
        numbered = (f"x{j}" for j in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", numbered))

    def _names(self) -> list[str]:
        """The features' own names, or x0, x1 and so on if a formula could not tell them apart."""
        names = self._feature_names()
        if all(names) and len(set(names)) == len(names):
            return names
        return [f"x{j}" for j in range(len(names))]

    def _position(self, feature: Any) -> int:
        names = self._feature_names()
        if isinstance(feature, str) and feature in names:
            return names.index(feature)
        if np.issubdtype(type(feature), np.integer) and 0 <= feature < len(names):
            return int(feature)
        raise OptionError(
            f"{feature!r} is neither the name of a feature nor a position from 0 to "
            f"{len(names) - 1}.{suggestion(str(feature), names)}"
        )

    def _model_prior(self, columns: Mapping[int, Expression], kept: Sequence[int]) -> Any:
        """The model prior, less any probabilities that it gives to constant features."""
        prior = model_priors.resolve(self.model_prior)
        if not isinstance(prior, model_priors.Bernoulli):
            return prior
        free = [j for j in range(self.n_features_in_) if j not in kept]
        if isinstance(given := prior.probability, Mapping):
            chances = {self._position(name): chance for name, chance in given.items()}
        elif isinstance(given, Sequence) and len(given) == len(free):
            chances = dict(zip(free, given, strict=True))
        else:
            return prior
        by_term = {columns[j].name: chance for j, chance in chances.items() if j in columns}
        return replace(prior, probability=by_term)

    def _frame(self, X: Floats) -> pd.DataFrame:
        return pd.DataFrame(X, columns=self._names())

    def _new_rows(self, X: Any) -> Floats:
        check_is_fitted(self, "inclusion_")
        return validate_data(self, X, dtype=float, reset=False)

    def _by_feature(self, by_term: Any) -> Floats:
        values = np.zeros(self.n_features_in_)
        values[self._varying] = by_term
        return values
