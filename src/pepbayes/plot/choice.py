"""Which terms a plot or a table shows, when there are too many for all."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pepbayes.core.checks import check_count
from pepbayes.errors import OptionError
from pepbayes.results.fit import Fit
from pepbayes.results.paper import crowding_terms
from pepbayes.space.terms import find_terms

TOP = 25


def check_fit(fit: Any) -> None:
    """Refuse anything but the result of a selection."""
    if not isinstance(fit, Fit):
        raise OptionError(f"This needs the result of pb.select, not a {type(fit).__name__}.")


def chosen_terms(fit: Fit, top: int | None, terms: Sequence[str] | None = None) -> list[int]:
    """Positions of the named terms, or else of the `top` likeliest.

    Kept terms come first, but leave at least half of the places to the free ones.
    """
    check_fit(fit)
    space = fit.analysis.space
    if terms is not None:
        if not len(terms):
            raise OptionError("terms is empty. Name at least one, or leave it out.")
        return list(dict.fromkeys(find_terms(space.terms, terms)))
    order = np.lexsort((-fit.model_posterior.log_odds, -fit.model_posterior.inclusion))
    if top is not None:
        check_count("top", top)
    free = [space.free[i] for i in order[:top].tolist()]
    if top is None:
        return [*space.kept, *free]
    return [*space.kept[: max(top // 2, top - len(free))], *free][:top]


def chosen_columns(fit: Fit, top: int | None, terms: Sequence[str] | None = None) -> list[int]:
    """Positions in the design of the columns of `chosen_terms`: at most `top`, unless named.

    Where they do not all fit, the terms with the most columns give up their last ones. A kept term
    with many columns comes last, and is left out if others are to be chosen from.
    """
    chosen, space = chosen_terms(fit, None, terms), fit.analysis.space
    if terms is None:
        crowding = crowding_terms(fit.analysis)
        others = [j for j in chosen if j not in crowding]
        chosen = others + crowding * (top is None or not others)
    if terms is not None or top is None:
        return [column for j in chosen for column in space.terms[j].columns]
    check_count("top", top)
    chosen = chosen[: len(space.kept) + top]
    columns = [space.terms[j].columns for j in chosen]
    kept, median = len(set(chosen).intersection(space.kept)), set(fit.median_model)
    left_out = range(max(top // 2, top - len(chosen) + kept), kept)
    places = [place for place in range(len(chosen)) if place not in left_out][:top]
    likely = np.array([len(columns[at]) for at in places if fit.terms[chosen[at]] in median], int)
    each = int(likely.max(initial=top))
    while each > 1 and np.minimum(likely, each).sum() > top:
        each -= 1
    cut = each if each < likely.max(initial=0) else None
    return [column for at in places for column in columns[at][:cut]][:top]


def shown_columns(
    fit: Fit,
    slopes: pd.DataFrame,
    top: int | None,
    terms: Sequence[str] | None,
    drawable: ArrayLike = True,
) -> tuple[list[int], int]:
    """The rows of a `coefficient_table`'s slopes that a plot shows, and of how many."""
    single = not slopes.attrs["averaged"] and terms is None
    held = (
        np.asarray(drawable)
        & (slopes["inclusion"] > 0 if single else slopes["mean"].notna()).to_numpy()
    )
    chosen = [j for j in chosen_columns(fit, None if single else top, terms) if held[j]]
    return chosen[: top if single else None], int(held.sum()) if single else len(slopes)


def compared_terms(comparison: pd.DataFrame, top: int | None) -> tuple[pd.DataFrame, np.ndarray]:
    """The probabilities of the `top` terms of a `compare_priors` table, and which change verdict.

    Those that do come next after the likeliest third. The order is by mean probability.
    """
    if not isinstance(comparison, pd.DataFrame) or "verdict_changes" not in comparison:
        raise OptionError("A comparison must be the table that pb.compare_priors returns.")
    if top is not None:
        check_count("top", top)
    comparison = comparison.dropna()  # terms that are not estimable
    table = comparison.drop(columns="verdict_changes")
    changes, mean = comparison["verdict_changes"].to_numpy(bool), table.mean(axis=1).to_numpy()
    first = changes.copy()
    first[np.argsort(-mean, kind="stable")[: (top or 0) // 3]] = True
    shown = np.lexsort((-mean, ~first))[:top]
    shown = shown[np.argsort(-mean[shown], kind="stable")]
    return table.iloc[shown], changes[shown]
