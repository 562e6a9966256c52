"""A regressor, a classifier and a feature selector, each a thin layer over `pb.select_matrix`."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_is_fitted

from pepbayes import families, options
from pepbayes.core.arrays import Bools, Floats
from pepbayes.core.checks import check_choice, check_number
from pepbayes.core.matrix import Matrix
from pepbayes.errors import DataError, OptionError
from pepbayes.estimators.base import PEPEstimator

_MOST_CELLS_SOLVED = 2**26
_EXACT = (
    "y is constant, or an exact linear function of the features, so there are no Bayes factors. "
    "coef_ holds the exact solution, inclusion_ is NaN and fit_ is None."
)


def _exact_fit(X: Floats, y: Floats) -> Floats | None:
    """The intercept and slopes that leave no residual, unless any y would have such."""
    x_mean, spread = X.mean(axis=0), np.ptp(X, axis=0)
    scaled = (X - x_mean) / (spread := np.where(spread > 0, spread, np.inf))
    slopes, _, rank, _ = np.linalg.lstsq(scaled, y - y.mean())
    residual = y - y.mean() - scaled @ slopes
    saturated = rank >= len(y) - 1 and np.ptp(y) > 0
    if saturated or np.abs(residual).max() > 1e-12 * np.abs(y).max():
        return None
    return np.append(y.mean() - x_mean @ (slopes / spread), slopes / spread)


@dataclass(kw_only=True, eq=False, repr=False)
class _Predictor(PEPEstimator):
    model: Literal["average", "best", "median"] = "average"

    def _fit(self, X: Floats, y: Floats, family: str, sample_weight: Any) -> Floats:
        """Select, and return the intercept followed by a coefficient for each feature."""
        check_choice("model", self.model, ("average", "best", "median"))
        self._select(X, y, family, sample_weight)
        means = self.fit_.coefficients(model=self.model)["mean"].to_numpy()
        return np.append(means[0], self._by_feature(means[1:]))

    def _mean(self, X: Floats) -> Floats:
        return self.fit_.predict(X, model=self.model, interval="none")["mean"].to_numpy(copy=True)


@dataclass(eq=False, repr=False)
class PEPRegressor(RegressorMixin, _Predictor):
    """Regression, averaged over all subsets of the features.

    Args:
        family: "gaussian", "poisson", "negative-binomial" or "gamma".
        prior: As in `pb.select`, and so are `model_prior`, `method`, `precision`, `threads`
            and the budget, `max_iterations`.
        keep: Features that are in every model, by name or by position.
        exposure: The feature that holds each count's exposure. It multiplies the mean, and is no
            candidate: its `coef_` and `inclusion_` are 0.
        weights_are: What `sample_weight` holds: "frequencies", so that a weight of 2 is the row
            twice, or in a linear model "precisions", which are inverse variances.
        model: Predict from the "average" over models, or from the "best" or "median" one.
        random_state: The seed.

    Attributes:
        coef_: The posterior mean of each feature's coefficient.
        intercept_: That of the intercept.
        inclusion_: The probability that each feature is in the model.
        inclusion_error_: Its numerical error.
        fit_: The whole result, a `pb.Fit`.
    """

    family: str = options.Model.family

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the posterior over models and coefficients."""
        if (family := families.resolve(self.family)).has_trials:
            raise OptionError(f"The family {self.family!r} is for PEPClassifier.")
        if not family.has_intercept:
            raise OptionError(f"The family {self.family!r} has no mean to predict. Use pb.select.")
        rows, response = self._training_data(X, y, self.family)
        try:
            means = self._fit(rows, response, self.family, sample_weight)
        except DataError:
            if np.prod(rows.shape) > _MOST_CELLS_SOLVED:
                raise
            rows = np.asarray(Matrix(rows))
            for weights in self._weights(sample_weight, rows).values():
                rows, response = rows[weights > 0], response[weights > 0]
            if not family.least_squares or (exact := _exact_fit(rows, response)) is None:
                raise
            warnings.warn(_EXACT, stacklevel=2)
            means, self.fit_ = exact, None
            self.inclusion_, self.inclusion_error_ = np.full((2, rows.shape[1]), np.nan)
        self.intercept_, self.coef_ = float(means[0]), means[1:]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The posterior mean of each row's response."""
        rows = self._new_rows(X)
        linear = families.resolve(self.family).least_squares
        return self.intercept_ + Matrix(rows) @ self.coef_ if linear else self._mean(rows)

    def predict_interval(self, X: ArrayLike, level: float = 0.95) -> Floats:
        """The ends of a central interval for a new observation, shape (rows, 2)."""
        rows = self._new_rows(X)
        if self.fit_ is None:
            return np.tile(self.predict(X)[:, None], 2)
        table = self.fit_.predict(rows, level, model=self.model, interval="observation")
        return table[["lower", "upper"]].to_numpy(copy=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = families.resolve(self.family).positive
        return tags


class PEPClassifier(ClassifierMixin, _Predictor):
    """Logistic regression for two classes, averaged over all subsets of the features.

    The arguments and attributes are those of `PEPRegressor`, without `family`. As in scikit-learn,
    `coef_` has the shape (1, features), and describes the log odds of `classes_[1]`.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the posterior over models and coefficients."""
        means = self._fit(*self._training_data(X, y, "binomial"), "binomial", sample_weight)
        self.intercept_, self.coef_ = means[:1], means[None, 1:]
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The posterior probability of each class, shape (rows, 2)."""
        chance = self._mean(self._new_rows(X))
        return np.column_stack([1 - chance, chance])

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The more probable class of each row."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@dataclass(eq=False, repr=False)
class PEPSelector(SelectorMixin, PEPEstimator):
    """Keep the features whose inclusion probability is above `threshold`.

    The default threshold gives the median model. `family` may also be "binomial". The other
    arguments, and `inclusion_`, `inclusion_error_` and `fit_`, are those of `PEPRegressor`.
    """

    family: str = options.Model.family
    threshold: float = field(default=0.5, kw_only=True)

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the posterior over models."""
        check_number("threshold", self.threshold, below=1)
        self._select(*self._training_data(X, y, self.family), self.family, sample_weight)
        return self

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self, "inclusion_")
        support = self.inclusion_ > self.threshold
        if self.exposure is not None:  # the next step needs it
            support[self._position(self.exposure)] = True
        return support

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.positive_only = families.resolve(self.family).positive
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        if families.resolve(self.family).has_trials:
            tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags
