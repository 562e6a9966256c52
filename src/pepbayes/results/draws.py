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


def tables(analysis: Analysis, posterior: CoefficientPosterior) -> dict[str, pd.DataFrame]:
    """See `Fit.draws`."""
    space, index = analysis.space, pd.RangeIndex(len(posterior.models), name="draw")
    included = np.ones((len(index), len(space.terms)), np.bool_)
    included[:, space.not_estimable] = False
    included[:, space.free] = to_indicators(posterior.models, np.arange(space.n_free))
    posterior, names = named(analysis.family, analysis.columns, posterior)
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
