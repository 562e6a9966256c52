"""The report's evidence: each section's tables and plots, and how to read them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pepbayes import plot
from pepbayes.plot.checks import FEWEST_IN_A_GROUP
from pepbayes.plot.choice import TOP, chosen_columns, chosen_terms, compared_terms
from pepbayes.report.findings import count
from pepbayes.report.parts import Bullets, Cell, Paragraph, Part, Picture, TablePart
from pepbayes.results import paper, summary
from pepbayes.results.figures import Estimate, probability
from pepbayes.results.fit import Fit
from pepbayes.space.terms import has_products

_MODELS = 10
_MOST_TERMS = 2000
_MOST_COLUMNS = 200
_WORTH_LISTING = 0.05  # of inclusion


def _probability(p: float) -> str:
    return probability(p, 3)


def terms(fit: Fit) -> list[Part]:
    """Inclusion. Every term is listed, within reason, so that a reader can look up their own."""
    order = chosen_terms(fit, _MOST_TERMS)
    first = chosen_terms(fit, TOP)
    rest = [j for j in order if j not in first]
    columns = _inclusion_columns(fit, first)
    parts: list[Part] = [
        Picture.of(
            "Bar chart of the inclusion probability of each term",
            "Bars are the probability that a term belongs in the model, given the data. Diamonds "
            "are that probability before the data.",
            partial(plot.inclusion, fit),
            len(first),
        ),
        TablePart(
            "“Prior” is the probability before the data. The Bayes factor is how many times the "
            "data multiplied a term's odds: above 3 counts for it, and below 0.33 against."
            + " “Error” is that of the computation." * ("Error" in columns)
            + f" {summary.matched_text(fit)}".rstrip(),
            columns,
        ),
    ]
    on_sets, sets = summary.shared_sets(fit)
    if on_sets:
        parts.append(TablePart(on_sets, summary.set_columns(sets, _probability).to_dict("list")))
    if rest:
        caption = f"The other {count(len(rest), 'term')}"
        if unlisted := len(fit.kept) + fit.analysis.space.n_free - len(order):
            caption = (
                f"The next {count(len(rest), 'term')}; {unlisted:,} less probable ones are left out"
            )
        parts.append(TablePart(caption, _inclusion_columns(fit, rest), folded=True))
    return parts


def _inclusion_columns(fit: Fit, positions: list[int]) -> dict[str, list[str]]:
    table = summary.inclusion_columns(fit, [fit.terms[j] for j in positions], _probability)
    return table.rename(columns={"Inclusion": "Probability"}).to_dict("list")


def effects(fit: Fit, table: pd.DataFrame) -> list[Part]:
    """From `coefficient_table`: a plot, the table for a paper, and the rest folded away."""
    analysis, what = fit.analysis, table.attrs["ratio"]
    lead, folded = analysis.family.n_nuisance, table.attrs["folded"]
    crowd = table.index.isin([column for columns in folded.values() for column in columns])
    worth = int((table["inclusion"][~crowd].iloc[lead:] >= _WORTH_LISTING).sum())
    chosen = lead + np.array(chosen_columns(fit, min(max(worth, TOP), _MOST_COLUMNS)), int)
    shown = table.iloc[[*range(lead), *sorted(chosen[~crowd[chosen]])]]
    hidden = int((~crowd).sum()) - len(shown)
    reading = [
        "The averaged estimate counts a coefficient as 0 in the models that leave it out, so it is "
        "pulled towards no effect where a term is in doubt. The estimate “if included” comes from "
        "the other models alone."
    ]
    if (shown[["lower", "upper"]] == 0).all(axis=1).any():
        reading.append("An interval without width means that the term is nearly always out.")
    if "ambiguous" in table:
        reading.append("The parts of interactions, marked *, are not centred here: see the notes.")
    elif has_products(analysis.space.terms):
        centred = any(block.centres for block in analysis.encoder.blocks)
        where = "is at its mean" if centred else "is 0, or at its first level"
        reading.append(
            f"The coefficient of one part of an interaction applies where the other {where}."
        )
    caption = "Coefficients for one unit of each column, with 95% intervals."
    if what:
        caption = (
            f"{what.capitalize()} ratios, with 95% intervals: what one unit of a column "
            f"multiplies the {what} by. A ratio of 1 is no change."
        )
    caption += f" Not shown: {count(hidden, 'column')}." * bool(hidden)
    parts: list[Part] = [
        Paragraph(" ".join(reading)),
        Picture.of(
            "Each coefficient with its 95% interval",
            "A number's coefficient is multiplied by its standard deviation, so that different "
            "units compare. A level or an indicator has its whole effect. “Incl.” is the "
            "inclusion probability."
            + " A name ending in [T.level] compares that level with the baseline."
            * any("[T." in name for name in shown.index),
            partial(plot.coefficients, fit),
            len(chosen_columns(fit, TOP)),
        ),
        TablePart(caption, _estimate_columns(shown)),
    ]
    for term, columns in folded.items():
        some = f"first {_MOST_COLUMNS} of the " * (len(columns) > _MOST_COLUMNS)
        own = _estimate_columns(table.loc[columns[:_MOST_COLUMNS]])
        parts.append(TablePart(f"The {some}{len(columns):,} columns of {term}", own, folded=True))
    return parts


def _estimate_columns(table: pd.DataFrame) -> dict[str, Sequence[Cell]]:
    """Narrow enough for a phone."""
    cells, what = paper.printed(table, fold=False), table.attrs["ratio"]
    columns: dict[str, Sequence[Cell]] = {"Term": list(cells["Term"])}
    if what:
        columns |= {"Coefficient": list(cells["Mean"]), "Averaged ratio": list(cells.iloc[:, 4])}
    else:
        pairs = zip(cells["Mean"], cells.iloc[:, 4], strict=True)
        columns["Averaged"] = [ends and Estimate(mean, *ends.split(" to ")) for mean, ends in pairs]
    in_doubt = (table["inclusion"] < 0.9995).any()
    return columns | ({"If included": list(cells["If included"])} if in_doubt else {})


def models(fit: Fit) -> list[Part]:
    """The best models, their map, and the size of models."""
    best = summary.model_columns(fit, _MODELS, _probability).to_dict("list")
    columns = {name: best[name] for name in ("Terms", "Probability")}
    columns["Log Bayes factor"] = best["log BF"]
    smallest = "the kept terms" if fit.kept else "the intercept"
    return [
        Picture.of(
            "Map of the terms in the best models",
            "Each column is one model, the best at the left, as wide as it is probable. Colour is "
            "the sign of a term's estimate in that model; white means that the term is out.",
            partial(plot.model_map, fit),
            len(chosen_terms(fit, TOP)),
        ),
        TablePart(f"The best models. Bayes factors are against {smallest} alone.", columns),
        Picture.of(
            "Bar chart of the number of terms in the model",
            "How many terms the model needs, after the data (bars) and before (line, where known).",
            partial(plot.model_size, fit),
        ),
    ]


def sensitivity(fit: Fit, comparison: pd.DataFrame) -> list[Part]:
    """Inclusion under each of the compared priors."""
    table, _ = compared_terms(comparison, TOP)
    columns: dict[str, Sequence[str]] = {"Term": list(table.index)}
    columns |= {name: [probability(p) for p in values] for name, values in table.items()}
    some = f" Shown: {len(table)} of {len(comparison):,} terms." * (len(table) < len(comparison))
    notes = [note for note in comparison.attrs.get("notes", ()) if note not in fit.notes]
    return [
        Picture.of(
            "Inclusion probability of each term under each prior",
            "The same analysis under several priors. Where the marks lie far apart, the data do "
            "not settle the question.",
            partial(plot.prior_sensitivity, comparison),
            len(table),
        ),
        TablePart(f"Inclusion probabilities by prior.{some}", columns),
        *([Bullets("Notes on these analyses:", notes)] if notes else []),
    ]


def checks(fit: Fit, data: Any) -> list[Part]:
    """Residuals and calibration, in groups only: a point would give a row's response away."""
    if data is None and fit.analysis.design is None:
        return [Paragraph("Not checked: this fit holds none of its rows.")]
    n = len(fit.residuals(data))
    if n < 2 * FEWEST_IN_A_GROUP:
        return [Paragraph(f"Not checked: with {count(n, 'row')}, groups would be too small.")]
    source = "that were fitted" if data is None else "that were given for this check"
    if fit.analysis.encoder.structure.impute:
        source += " and have no missing value"
    options = {"data": data, "points": False}
    return [
        Paragraph(
            f"These plots use the {n:,} rows {source}, in groups with similar predictions. Rows "
            "that a model was fitted to flatter it: expect new ones to agree less well."
        ),
        Picture.of(
            "Observed against predicted values, in groups",
            "If the predictions are right, the groups lie on the dashed line.",
            partial(plot.calibration, fit, **options),
        ),
        Picture.of(
            "Residuals against fitted values, in groups",
            "A curve in the points, or a band that widens, is something that the model misses."
            + " The band should reach from about -1 to 1."
            * (not fit.analysis.family.least_squares),
            partial(plot.residuals, fit, **options),
        ),
    ]


def chains(fit: Fit) -> list[Part]:
    """Convergence of a sampled fit."""
    return [
        Paragraph(
            f"Models were sampled by {fit.settings.chains} independent chains, and the result can "
            "be trusted only if they agree."
        ),
        Picture.of(
            "Trace of each chain",
            "The chains should overlap, without trends, and R-hat should be close to 1.",
            partial(plot.convergence, fit),
        ),
        Picture.of(
            "Each chain's inclusion shares, less those of all chains",
            "One mark for each term and chain. Marks far from 0 would mean that chains disagree.",
            partial(plot.convergence, fit, show="inclusion"),
        ),
    ]
