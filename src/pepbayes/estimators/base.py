"""What the estimators share: from their options to `select_matrix`, and back to features."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from pepbayes import families
from pepbayes.api import select_matrix
from pepbayes.core.arrays import Floats
from pepbayes.core.checks import check_choice
from pepbayes.errors import DataError, OptionError, suggestion
from pepbayes.options import Coefficients, Method, Search, Space
from pepbayes.priors import Prior
from pepbayes.space import model_priors
from pepbayes.space.model_priors import ModelPrior

_ANY_MATRIX: dict[str, Any] = {"accept_sparse": ("csc", "csr"), "dtype": "numeric"}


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
    max_iterations: int | None = Search.max_iterations
    threads: int | None = Search.threads
    random_state: Any = Search.seed

    def _training_data(self, X: Any, y: Any, family: str) -> tuple[Any, Floats]:
        """Checked arrays. For a binomial response, 1 stands for the later of `classes_`."""
        binary = families.resolve(family).has_trials
        X, y = validate_data(self, X, y, y_numeric=not binary, ensure_min_samples=3, **_ANY_MATRIX)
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

    def _select(self, X: Any, y: Floats, family: str, sample_weight: Any) -> None:
        weights, exposure = self._weights(sample_weight, X), None
        for own in weights.values():
            if families.resolve(family).has_trials and len(np.unique(y[own > 0])) == 1:
                raise DataError("The rows with a weight above 0 are all of one class.")
        self._terms = np.arange(self.n_features_in_)
        if self.exposure is not None:
            place = self._position(self.exposure)
            self._terms, exposure = np.delete(self._terms, place), self._names()[place]
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        wanted = np.ravel(np.array(() if self.keep is None else self.keep, object))
        kept = [self._position(feature) for feature in wanted]
        self.fit_: Any = select_matrix(
            X,
            y,
            family,
            self.prior,
            self._model_prior(kept),
            names=self._names(),
            exposure=exposure,
            keep=np.intersect1d(np.array(kept, int), self._terms).tolist(),
            method=self.method,
            seed=seed,
            precision=self.precision,
            max_iterations=self.max_iterations,
            threads=self.threads,
            progress=False,
            **weights,
        )
        self.inclusion_ = self._by_feature(self.fit_.inclusion.fillna(0))
        self.inclusion_[self._terms[list(self.fit_.analysis.space.aliasing.dropped)]] = 0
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
        """The features' own names, or x0, x1 and so on if those could not tell them apart."""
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

    def _model_prior(self, kept: Sequence[int]) -> Any:
        """The model prior, with any probabilities that it gives to features given to terms."""
        prior = model_priors.resolve(self.model_prior)
        if not isinstance(prior, model_priors.Bernoulli):
            return prior
        names, free = self._names(), np.delete(np.arange(self.n_features_in_), kept).tolist()
        if isinstance(given := prior.probability, Mapping):
            chances = {self._position(name): chance for name, chance in given.items()}
        elif isinstance(given, Sequence) and len(given) == len(free):
            chances = dict(zip(free, given, strict=True))
        else:
            return prior
        terms = set(self._terms.tolist())
        return replace(prior, probability={names[j]: p for j, p in chances.items() if j in terms})

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self, "inclusion_")
        return validate_data(self, X, reset=False, **_ANY_MATRIX)

    def _by_feature(self, by_term: Any) -> Floats:
        values = np.zeros(self.n_features_in_)
        values[self._terms] = by_term
        return values

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
