"""Posterior draws with their names, and the joint inclusion of pairs of terms."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pepbayes.analysis import Problem
from pepbayes.core.arrays import Bools, Floats
from pepbayes.results.coefficients import coefficient_names
from pepbayes.search.posterior import BATCHES, CoefficientPosterior, ModelPosterior, batch_error
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models, to_indicators

if TYPE_CHECKING:
    import xarray

_MODELS_A_BLOCK = 2**16


def _indicators(space: ModelSpace, models: Models, terms: list[int]) -> Bools:
    """Whether each model holds each of the formula's `terms`; kept ones are always in."""
    number = _free_numbers(space, terms)
    included = np.ones((len(models), len(terms)), np.bool_)
    included[:, number >= 0] = to_indicators(models, number[number >= 0])
    return included


def _free_numbers(space: ModelSpace, terms: list[int]) -> np.ndarray:
    number = np.full(len(space.terms), -1)
    number[space.free] = np.arange(space.n_free)
    return number[terms]


def tables(problem: Problem, posterior: CoefficientPosterior) -> dict[str, pd.DataFrame]:
    """See `Fit.draws`."""
    space, index = problem.space, pd.RangeIndex(len(posterior.models), name="draw")
    included = _indicators(space, posterior.models, list(range(len(space.terms))))
    names = coefficient_names(problem.columns)
    return {
        "coefficients": pd.DataFrame(posterior.coefficients.toarray(), index, names, copy=False),
        "included": pd.DataFrame(
            included, index, pd.Index([t.name for t in space.terms], name="term")
        ),
        "parameters": pd.DataFrame(posterior.parameters, index),
    }


def data_tree(draws: dict[str, pd.DataFrame], chains: int) -> xarray.DataTree:
    """The tables of `tables`, cut into chains."""
    import xarray

    length = len(draws["coefficients"]) // chains
    coords = {"chain": np.arange(chains), "draw": np.arange(length)}

    def by_chain(table: pd.DataFrame | pd.Series) -> np.ndarray:
        return table.to_numpy()[: chains * length].reshape(chains, length, *table.shape[1:])

    variables = {
        name: (list(coords), by_chain(column)) for name, column in draws["parameters"].items()
    }
    for name, table in (
        ("coefficients", draws["coefficients"]),
        ("included", draws["included"].astype(np.int8)),
    ):
        variables[name] = (["chain", "draw", table.columns.name], by_chain(table))
        coords[table.columns.name] = table.columns.to_numpy(object)
    return xarray.DataTree.from_dict({"posterior": xarray.Dataset(variables, coords)})


def joint_inclusion(
    space: ModelSpace, outcome: ModelPosterior, exact: Floats | None, terms: list[int]
) -> tuple[Floats, Floats]:
    """The probabilities of pairs of the formula's `terms`, and their errors.

    They come from the chains, or the listed posterior, or else from `exact`, over the free terms.
    """

    def total(models: Models, prob: Floats) -> Floats:
        included = _indicators(space, models, terms).astype(float)
        return (included.T * prob) @ included

    if outcome.trace is not None:
        runs = np.array_split(outcome.trace.models, BATCHES)
        shares = np.array([total(run, np.full(len(run), 1 / len(run))) for run in runs])
        return np.minimum(shares.mean(axis=0), 1), batch_error(shares)
    number = _free_numbers(space, terms)
    single = np.append(outcome.inclusion_error, 0)[number]
    if outcome.support is not None:
        models, prob = outcome.support
        blocks = [slice(i, i + _MODELS_A_BLOCK) for i in range(0, len(prob), _MODELS_A_BLOCK)]
        joint = np.sum([total(models[block], prob[block]) for block in blocks], axis=0)
    else:
        assert exact is not None
        edge = np.append(np.diag(exact), 1)  # a kept term, at -1, is in every model
        joint = np.vstack([np.column_stack([exact, edge[:-1]]), edge])[np.ix_(number, number)]
    return np.minimum(joint, 1), np.maximum.outer(single, single)
