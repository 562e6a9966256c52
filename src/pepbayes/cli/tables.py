"""The tables that commands print. Commands import this module only when they run."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pepbayes.cli.output import show, tell
from pepbayes.families.base import Family
from pepbayes.report.tables import format_of, format_table, rounded
from pepbayes.results.coefficients import ratio_table
from pepbayes.results.selection import json_ready
from pepbayes.results.summary import Text, notes_text, set_columns


def check_endings(paths: Iterable[Path | None]) -> None:
    """Refuse a table's file whose ending names no format."""
    for path in filter(None, paths):
        format_of(path)


def show_table(table: pd.DataFrame, format: str, notes: Sequence[str] = ()) -> None:
    """Print a table for another program. The notes go to standard error."""
    show(format_table(table, format))
    if notes:
        tell(notes_text(notes))


def by_row(table: pd.DataFrame) -> dict[str, Any]:
    """A table as JSON values, keyed by row and then by column."""
    return json_ready(table.to_dict("index"))


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A table as a list of JSON rows."""
    return json_ready(table.to_dict("records"))


def sets_text(sets: pd.DataFrame, level: float) -> Text:
    """`Fit.credible_sets` for reading."""
    if not len(sets):
        return Text.of(f"No term, nor any set of correlated terms, has probability {level:g}.")
    heading = f"{100 * level:g}% credible sets: at least one term of each is in the model."
    return Text.of(heading, set_columns(sets).assign(Terms=sets["terms"].map(", ".join)))


def _numbers(values: pd.Series) -> list[str]:
    return ["-" if np.isnan(value) else rounded(value) for value in values]


def _columns(table: pd.DataFrame, headings: dict[str, str]) -> pd.DataFrame:
    numbers = {heading: _numbers(table[name]) for name, heading in headings.items()}
    names = table.index + np.where(table.get("ambiguous", False), " *", "")
    inclusion = [f"{share:.3f}" for share in table["inclusion"]]
    return pd.DataFrame({"Column": names, "Inclusion": inclusion, **numbers})


def coefficients_text(table: pd.DataFrame, level: float, family: Family) -> Text:
    """`Fit.coefficients` for reading, with odds or rate ratios where they apply."""
    ends = {"lower": "Lower", "upper": "Upper"}
    blocks = [
        f"Coefficients averaged over models, with {100 * level:g}% intervals.\n"
        "Each counts as 0 in the models without it, except in the last two columns.",
        _columns(
            table,
            {
                "mean": "Mean",
                "sd": "SD",
                **ends,
                "mean_given": "Mean if in",
                "sd_given": "SD if in",
            },
        ),
    ]
    if "ambiguous" in table:
        blocks.append("* A part of an interaction that is not centred: see the notes.")
    if family.ratio and len(table) > family.n_nuisance:
        ratio = f"{family.ratio.capitalize()} ratio"
        given = {f"{name}_given": heading for name, heading in {"ratio": ratio, **ends}.items()}
        blocks += [
            f"{ratio}s for one unit of each column, in the models that have it.",
            _columns(ratio_table(table.iloc[family.n_nuisance :]), given),
        ]
    return Text.of(*blocks)


def comparison_text(table: pd.DataFrame) -> Text:
    """`pb.compare_priors` for reading, the most probable terms first."""
    inclusion = table.drop(columns="verdict_changes")
    inclusion = inclusion.loc[
        inclusion.mean(axis=1).sort_values(ascending=False, kind="stable").index
    ]
    changes = table["verdict_changes"][inclusion.index]
    cells = (
        inclusion.map(lambda p: "-" if np.isnan(p) else f"{p:.3f}")
        .rename_axis("Term")
        .reset_index()
    )
    error = pd.DataFrame(table.attrs["errors"]).max(axis=None)
    return Text.of(
        f"Inclusion probabilities by prior, on {table.attrs['n']:,} rows."
        + f" The largest numerical error is {error:.4f}." * int(error >= 5e-5),
        cells.assign(Verdict=np.where(changes, "changes", "")),
        f"The verdict changes for {changes.sum():,} of {len(changes):,} terms: each is above 0.5 "
        "under some of these priors only."
        if changes.any()
        else "All these priors give the same median model.",
        notes_text(table.attrs["notes"]),
    )
