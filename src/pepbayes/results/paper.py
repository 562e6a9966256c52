"""The coefficient table for a paper: its numbers, and how they are printed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pepbayes.analysis import Analysis
from pepbayes.formula.blocks import Block
from pepbayes.formula.factors import Factor
from pepbayes.results.figures import Estimate, interval_heading, probability, rounded
from pepbayes.results.logged import logged_response
from pepbayes.results.variables import subject

MOST_KEPT_COLUMNS = 12  # a kept term with more is there to adjust for, not to be read


def ratio_of(analysis: Analysis) -> tuple[str | None, float]:
    """What exp(factor * slope) multiplies, such as "odds", and that factor."""
    if (logged := logged_response(analysis)) and not logged.shift:
        return "mean", logged.log_base
    return analysis.family.ratio, 1.0


def crowding_terms(analysis: Analysis) -> list[int]:
    """The kept terms whose many columns would crowd out the others."""
    space = analysis.space
    return [j for j in space.kept if len(space.terms[j].columns) > MOST_KEPT_COLUMNS]


def column_labels(analysis: Analysis) -> list[str]:
    """Each column in words, such as "dose x sex (M vs F)"."""
    return [label for block in analysis.encoder.blocks for label in _labels(block)]


def _labels(block: Block) -> list[str]:
    parts = list(map(_factor_labels, block.factors, block.every_level))
    return [" x ".join(parts[i][j] for i, j in enumerate(picks)) for picks in block.columns]


def _factor_labels(factor: Factor, every_level: bool) -> list[str]:
    name, levels = subject(factor) or factor.expression.name, factor.levels
    if levels and every_level:
        return [f"{name} ({level})" for level in levels]
    if levels and not factor.contrasts:
        baseline = levels[factor.baseline]
        return [f"{name} ({level} vs {baseline})" for level in levels if level != baseline]
    return [factor.expression.name + label for label in factor.labels(every_level)]


def table(
    analysis: Analysis,
    coefficients: pd.DataFrame,
    inclusion: pd.Series | None,
    level: float,
    if_included: bool,
    errors: bool,
) -> pd.DataFrame:
    """See `Fit.coefficient_table`. `inclusion` is by term, and None for a single model."""
    space, lead = analysis.space, analysis.family.n_nuisance
    term = np.repeat(np.arange(len(space.terms)), [len(each.columns) for each in space.terms])
    term, names = np.append(np.full(lead, -1), term), coefficients.index
    start = names[:lead] if analysis.family.has_intercept else "Cut point " + names[:lead]
    out = pd.DataFrame({"label": [*start, *column_labels(analysis)]}, names)
    by_term = None if inclusion is None else np.append(inclusion, 1)
    out["inclusion"] = coefficients["inclusion"] if by_term is None else by_term[term]
    what, factor = ratio_of(analysis)
    # A column of a polynomial or spline cannot rise by 1 while its others stay.
    plain = [
        j for j, b in enumerate(analysis.encoder.blocks) if not any(f.basis for f in b.factors)
    ]
    for kind in ("", "_given") if if_included else ("",):
        for name in ("mean", "sd", "lower", "upper"):
            out[name + kind] = coefficients[name + kind]
        for source, name in _ratio_columns(what).items():
            with np.errstate(over="ignore"):
                out[name + kind] = np.exp(factor * out[source + kind]).where(np.isin(term, plain))
    if errors:
        shown = [name for name in coefficients if if_included or "_given" not in name]
        out = out.join(coefficients[[name for name in shown if name.endswith("_error")]])
    out.loc[np.isin(term, space.not_estimable), out.columns[1:]] = np.nan
    if "ambiguous" in coefficients:
        out["ambiguous"] = coefficients["ambiguous"]
    out.attrs = {
        "coefficient_table": list(out.columns),
        "level": level,
        "ratio": what,
        "averaged": inclusion is not None,
        "always_in": list(names[:lead]),
        "kept": list(names[np.isin(term, space.kept)]),
        "folded": {space.terms[j].name: list(names[term == j]) for j in crowding_terms(analysis)},
    }
    return out


def _ratio_columns(what: str | None) -> dict[str, str]:
    names = {"mean": f"{what}_ratio", "lower": "ratio_lower", "upper": "ratio_upper"}
    return names if what else {}


def is_coefficient_table(table: pd.DataFrame) -> bool:
    """Whether it came from `table`, and still has those columns and no others."""
    return table.attrs.get("coefficient_table") == list(table.columns)


def printed(table: pd.DataFrame, fold: bool = True) -> pd.DataFrame:
    """For people: cells of text or `Estimate`s, and one row for each of the `crowding_terms`."""
    folded = table.attrs["folded"] if fold else {}
    owner = {column: term for term, columns in folded.items() for column in columns}
    about = table.attrs | {name: set(table.attrs[name]) for name in ("kept", "always_in")}
    rows = [
        _row(name, row, about) for name, row in table.to_dict("index").items() if name not in owner
    ]
    for term in dict.fromkeys(owner[name] for name in table.index if name in owner):
        rows.append({"Term": f"{term} ({len(folded[term]):,} columns)", "Inclusion": "kept"})
    headings = _row("", dict.fromkeys(table.columns, 0.0) | {"label": ""}, about)
    return pd.DataFrame(rows, columns=list(headings), dtype=object).fillna("")


def _row(name: str, row: dict[str, Any], about: dict[str, Any]) -> dict[str, str | Estimate]:
    cells: dict[str, str | Estimate] = {"Term": row["label"] + " *" * bool(row.get("ambiguous"))}
    if np.isnan(row["inclusion"]):
        return cells | {"Inclusion": "not estimable"}
    share = "kept" if name in about["kept"] else probability(row["inclusion"], 3)
    cells["Inclusion"] = "" if name in about["always_in"] else share
    what, interval = about["ratio"], interval_heading(about["level"])
    slope = Estimate.of(row["mean"], row["lower"], row["upper"])
    cells |= {"Mean": slope.centre, "SD": rounded(row["sd"], 3)}
    shown = list(_ratio_columns(what).values()) or ["mean", "lower", "upper"]
    if what:
        cells[f"{what.capitalize()} ratio ({interval})"] = _estimate([row[key] for key in shown])
    else:
        cells[interval] = slope.ends
    if "mean_given" in row:
        given = _estimate([row[f"{key}_given"] for key in shown])
        cells["If included"] = given or "rarely in" * bool(np.isnan(row["lower_given"]))
    if "mean_error" in row:
        for heading, key in (("Error of mean", "mean_error"), ("Error of ends", "interval_error")):
            cells[heading] = "" if np.isnan(row[key]) else rounded(row[key], 2)
    return cells


def _estimate(values: Sequence[float]) -> str | Estimate:
    return "" if np.isnan(values).any() else Estimate.of(*values)


def legend(table: pd.DataFrame) -> str:
    """How to read it."""
    about, what = table.attrs, table.attrs["ratio"]
    sentences = [
        "Coefficients for one unit of each column"
        + (
            ", averaged over models: each counts as 0 in the models without it."
            if about["averaged"]
            else ", in a single model."
        ),
        f"The {what} ratio is what that unit multiplies the {what} by." * bool(what),
        "An interval without width means that the term is nearly always out."
        * bool(about["averaged"] and (table["lower"] == table["upper"]).any()),
        "'If included' leaves out the models without the term." * ("mean_given" in table),
        "The errors are Monte Carlo errors of the coefficient." * ("mean_error" in table),
        "* marks a part of an interaction that is not centred: see the notes."
        * ("ambiguous" in table),
    ]
    return " ".join(filter(None, sentences))
