"""Lists of models as arrays.

`Models` has one row for each model: the positions of its free terms, ascending, padded with -1.
This stays small when there are thousands of candidates and few are chosen.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pepbayes.core.arrays import Bools, Floats, Ints

Models: TypeAlias = NDArray[np.int32]


def from_lists(lists: Sequence[Sequence[int]]) -> Models:
    """Models from lists of term positions."""
    models = np.full((len(lists), max(map(len, lists), default=0)), -1, np.int32)
    for row, terms in zip(models, lists, strict=True):
        row[: len(terms)] = sorted(terms)
    return models


def from_indicators(indicators: Bools) -> Models:
    """Models from a (models, terms) array of inclusion indicators."""
    sizes = indicators.sum(axis=1)
    models = np.full((len(indicators), sizes.max(initial=0)), -1, np.int32)
    models[np.arange(models.shape[1]) < sizes[:, None]] = np.nonzero(indicators)[1]
    return models


def to_indicators(models: Models, terms: Ints) -> Bools:
    """Whether each model holds each of the distinct `terms`, as a (models, terms) array."""
    column = np.full(max(models.max(initial=0), terms.max(initial=0)) + 2, len(terms))
    column[terms] = np.arange(len(terms))
    indicators = np.zeros((len(models), len(terms) + 1), np.bool_)
    np.put_along_axis(indicators, column[models], True, axis=1)
    return indicators[:, :-1]


def among(models: Models, terms: Ints) -> Models:
    """The models with each term numbered by its place among the ascending `terms`."""
    return np.where(models < 0, -1, terms.searchsorted(models)).astype(np.int32)


def back_from(models: Models, terms: Ints) -> Models:
    """The inverse of `among`."""
    return np.append(terms, -1).astype(np.int32)[models]


def sizes(models: Models) -> Ints:
    """The number of free terms in each model."""
    return (models >= 0).sum(axis=1)


def column_counts(models: Models, column_start: Ints) -> Ints:
    """The number of free columns in each model, from `ModelSpace.column_start`."""
    return np.append(np.diff(column_start), 0)[models].sum(axis=1)


def model_columns(model: Ints, column_start: Ints) -> Ints:
    """The columns of one model's terms."""
    terms = model[model >= 0]
    ends = column_start[terms + 1]
    counts = ends - column_start[terms]
    return (ends - counts.cumsum()).repeat(counts) + np.arange(counts.sum())


def term_totals(models: Models, weights: Floats, n_terms: int) -> Floats:
    """For each term, the total weight of the models that hold it."""
    totals = np.zeros(n_terms + 1)
    for terms in models.T:
        totals += np.bincount(terms + 1, weights, minlength=n_terms + 1)
    return totals[1:]


def stack(lists: Sequence[Models]) -> Models:
    """Join lists of models end to end."""
    width = max(int(sizes(models).max(initial=0)) for models in lists)
    joined = np.full((sum(map(len, lists)), width), -1, np.int32)
    start = 0
    for models in lists:
        joined[start : start + len(models), : models.shape[1]] = models[:, :width]
        start += len(models)
    return joined


def distinct(models: Models) -> tuple[Models, Ints]:
    """The distinct models, and where each given model stands among them."""
    padded = np.full((len(models), models.shape[1] + 1), -1, np.int32)
    padded[:, :-1] = models
    rows = padded.view(f"V{padded.itemsize * padded.shape[1]}").ravel()
    _, first, position = np.unique(rows, return_index=True, return_inverse=True)
    return models[first], position
