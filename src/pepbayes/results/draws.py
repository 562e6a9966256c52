"""Posterior draws with their names."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pepbayes.analysis import Analysis
from pepbayes.results.coefficients import named
from pepbayes.search.posterior import CoefficientPosterior
from pepbayes.space.models import to_indicators

if TYPE_CHECKING:
    import xarray

_MOST_TERMS = 10_000  # of which all have a column


def tables(analysis: Analysis, posterior: CoefficientPosterior) -> dict[str, pd.DataFrame]:
    """See `Fit.draws`."""
    space, index = analysis.space, pd.RangeIndex(len(posterior.models), name="draw")
    posterior, names = named(analysis.family, analysis.columns, posterior)
    free, draws = np.arange(space.n_free), posterior.coefficients
    terms, models = np.arange(len(space.terms)), posterior.models
    if len(terms) > _MOST_TERMS:
        free, columns = np.unique(models[models >= 0]), np.unique(draws.indices)
        terms = np.union1d(space.kept, np.take(space.free, free)).astype(int)
        draws, names = draws[:, columns], names[columns]
    included = np.tile(np.isin(terms, space.kept), (len(index), 1))
    included[:, terms.searchsorted(np.take(space.free, free))] = to_indicators(models, free)
    term_names = pd.Index([space.terms[j].name for j in terms.tolist()], name="term")
    return {
        "coefficients": pd.DataFrame(draws.toarray(), index, names, copy=False),
        "included": pd.DataFrame(included, index, term_names),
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
