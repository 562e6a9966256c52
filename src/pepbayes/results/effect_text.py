"""Tables of means and effects, laid out for reading."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from pepbayes.results.effects import SCALES
from pepbayes.results.figures import Estimate, interval_heading, probability, rounded


def title(table: pd.DataFrame) -> str:
    """What a table of means or effects holds, such as "Difference in the mean of y"."""
    outcome = table.attrs["outcome"]
    if table.attrs["scale"] == "mean":
        outcome = outcome.removeprefix("the ")
        return outcome[0].upper() + outcome[1:]
    lead = {
        "difference": "Difference in",
        "ratio": "Ratio of",
        "odds-ratio": "Marginal odds ratio for",
    }
    return f"{lead[table.attrs['scale']]} {outcome}"


def centre(table: pd.DataFrame) -> str:
    """The column to quote. A ratio's mean rests on its long tail, and changes with the baseline."""
    return "median" if SCALES.get(table.attrs["scale"]) or "relative" in table.attrs else "mean"


def printed(table: pd.DataFrame, errors: bool = False) -> pd.DataFrame:
    """For people: cells of text or `Estimate`s."""
    quoted, rows = centre(table), table.to_dict("records")
    out = table.index.to_frame(index=False).map(str).astype(object)
    heading = f"{quoted.capitalize()} ({interval_heading(table.attrs['level'])})"
    estimates = [
        "not estimable"
        if np.isnan(row["mean"])
        else Estimate.of(row[quoted], row["lower"], row["upper"])
        for row in rows
    ]
    out[heading] = pd.Series(estimates, dtype=object)
    shown: dict[str, tuple[str, Callable[[float], str]]] = {}
    if table.attrs["scale"] != "mean":
        share = partial(probability, decimals=3)
        shown |= {"P(higher)": ("prob_positive", share), "P(lower)": ("prob_negative", share)}
    if errors:
        error = partial(rounded, digits=2)
        shown |= {
            "Error of mean": ("mean_error", error),
            "Error of ends": ("interval_error", error),
        }
    for heading, (name, text) in shown.items():
        out[heading] = ["" if np.isnan(row[name]) else text(row[name]) for row in rows]
    out.attrs["labels"] = table.index.nlevels
    return out


def remainder(table: pd.DataFrame) -> str:
    """Why the two probabilities do not add up to 1, if that shows."""
    if table.attrs["scale"] == "mean":
        return ""
    return (
        "What P(higher) and P(lower) leave is the probability of no effect at all, from the models "
        "without the variable."
    ) * bool((table["prob_positive"] + table["prob_negative"] < 0.999).any())
