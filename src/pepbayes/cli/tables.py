"""The tables that commands print. Commands import this module only when they run."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pepbayes.cli.output import show, tell
from pepbayes.core.text import printable
from pepbayes.report.tables import format_of, format_table
from pepbayes.results import effect_text, paper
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


def named_sets(sets: pd.DataFrame) -> pd.DataFrame:
    """With each set's terms as text, which must not read as a model."""
    return sets.assign(terms=sets["terms"].map(", ".join))


def sets_text(sets: pd.DataFrame, level: float) -> Text:
    """`Fit.credible_sets` for reading."""
    if not len(sets):
        return Text.of(f"No term, nor any set of correlated terms, has probability {level:g}.")
    heading = f"{100 * level:g}% credible sets: at least one term of each is in the model."
    return Text.of(heading, set_columns(sets).assign(Terms=named_sets(sets)["terms"]))


def coefficients_text(table: pd.DataFrame) -> Text:
    """`Fit.coefficient_table` for reading."""
    return Text.of(paper.legend(table), paper.printed(table))


def effects_text(table: pd.DataFrame, errors: bool) -> Text:
    """`Fit.effects` or `Fit.means` for reading."""
    about = table.attrs
    return Text.of(
        printable(f"{effect_text.title(table)}, by {about['variable']}.")
        + f" Averaged over {about['cases']:,.0f} cases.",
        effect_text.printed(table, errors),
        effect_text.remainder(table),
        notes_text(about["notes"]),
    )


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
