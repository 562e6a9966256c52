"""Results laid out for reading, in a terminal and in a notebook."""

from __future__ import annotations

import html
import math
import sys
import textwrap
from collections.abc import Callable, Sequence

import pandas as pd

from pepbayes.core.checks import check_count
from pepbayes.core.text import encodable, padded, printable
from pepbayes.families.base import Family
from pepbayes.results import sensitivity
from pepbayes.results.selection import LOG_BF_RESOLVED, Selection

_WIDTH = 96
_BAR = 10
_MOST_SETS, _MOST_NAMED = 20, 8


class Text(str):
    """Plain text that a notebook shows as HTML. Blocks are paragraphs, or tables of strings."""

    _blocks: Sequence[str | pd.DataFrame]

    @classmethod
    def of(cls, *blocks: str | pd.DataFrame) -> Text:
        """Lay out the blocks, leaving out empty paragraphs."""
        kept = [block for block in blocks if len(block)]
        text = cls("\n\n".join(_paragraph(b) if isinstance(b, str) else _table(b) for b in kept))
        text._blocks = kept
        return text

    def __str__(self) -> str:
        return encodable(self, sys.stdout)  # our own words are ASCII, but users' names need not be

    __repr__ = __str__

    def _repr_html_(self) -> str:
        parts = [
            f"<p>{html.escape(block).replace(chr(10), '<br>')}</p>"
            if isinstance(block, str)
            else _html_table(block)
            for block in self._blocks
        ]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _paragraph(text: str) -> str:
    return "\n".join(
        textwrap.fill(printable(line), _WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        for line in text.split("\n")
    )


def _are_text(table: pd.DataFrame) -> list[bool]:
    """Which columns are aligned left: the first `attrs["labels"]`, and those that hold words."""
    labels = table.attrs.get("labels", 0)
    words = ("Term", "Terms", "Column", "Verdict", "")
    return [place < labels or name in words for place, name in enumerate(table.columns)]


def _table(table: pd.DataFrame) -> str:
    columns = []
    for (name, values), left in zip(table.items(), _are_text(table), strict=True):
        cells = [printable(str(cell)) for cell in (name, *values)]
        columns.append(padded(cells, right=not left))
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _html_table(table: pd.DataFrame) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        sides = ["left" if left else "right" for left in _are_text(table)]
        return "<tr>" + "".join(
            f'<{tag} style="text-align:{side}">{html.escape(str(cell))}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        ) + "</tr>"  # fmt: skip

    body = "".join(row("td", cells) for cells in table.to_numpy())
    return f"<table><thead>{row('th', table.columns)}</thead><tbody>{body}</tbody></table>"


def bayes_factor_text(log_bf: float) -> str:
    """An inclusion Bayes factor, to the precision that it deserves."""
    if math.isnan(log_bf):
        return "-"
    if abs(log_bf) >= LOG_BF_RESOLVED:
        return "> 1e6" if log_bf > 0 else "< 1e-6"
    return (
        f"{math.exp(log_bf):,.0f}"
        if log_bf > math.log(99.5)
        else f"{math.exp(log_bf):#.2g}".rstrip(".")
    )


def model_text(terms: Sequence[str]) -> str:
    """A model as the right side of a formula."""
    return " + ".join(terms) or "(intercept only)"


def search_text(fit: Selection) -> str:
    """How the posterior was found, in a sentence."""
    if fit.method == "mcmc":
        run = f"{fit.details['iterations']:,} iterations in {fit.details['chains']} chains"
        return f"Sampled from {fit.n_models} models: {run}, R-hat {fit.details['r_hat']:.3f}."
    error = fit.model_posterior.inclusion_error.max(initial=0)
    accuracy = f"to within {error:.1g}" if error else "exactly"
    few = {1: "the one model", 2: "both models"}
    return f"Enumerated {few.get(fit.n_models.value, f'all {fit.n_models} models')}, {accuracy}."


def scale_text(family: Family, sample_size: float, dispersion: float) -> str:
    """N and alpha, to follow a sentence; nothing in a linear model."""
    alpha = f" Dispersion: {dispersion:.3g}." * (family.most_dispersion > 0)
    return (
        ""
        if family.least_squares
        else f" Sample size in the prior: {round(sample_size, 1):,.12g}.{alpha}"
    )


def notes_text(notes: Sequence[str]) -> str:
    """Notes as a list under a heading; empty if there are none."""
    return "\n".join(["Notes", *(f"- {printable(note)}" for note in notes)]) if notes else ""


def inclusion_columns(
    fit: Selection, names: list[str], probability: Callable[[float], str] = "{:.3f}".format
) -> pd.DataFrame:
    """Some terms' inclusion as text. The errors are left out unless one would show."""
    table, kept = fit.inclusion_table().loc[names], set(fit.kept)

    def texts(column: str) -> list[str]:
        cells = table[column].items()
        return [
            "kept" if name in kept else "-" if math.isnan(p) else probability(p)
            for name, p in cells
        ]

    columns = {
        "Term": names,
        "Inclusion": ["not estimable" if text == "-" else text for text in texts("inclusion")],
        "Error": [f"{error:.4f}".replace("nan", "-") for error in table["inclusion_error"]],
        "Prior": texts("prior_inclusion"),
        "Bayes factor": [bayes_factor_text(x) for x in fit.inclusion_log_bf[names]],
    }
    if fit.has_interactions:
        columns["Matched BF"] = [bayes_factor_text(x) for x in fit.matched_log_bf[names]]
    return pd.DataFrame(columns).drop(columns=["Error"] * (not (fit.inclusion_error >= 5e-5).any()))


def matched_text(fit: Selection) -> str:
    """How to read the matched Bayes factors; empty if they are not shown."""
    if not fit.has_interactions:
        return ""
    error = fit.matched_log_bf_error[fit.matched_log_bf.abs() < LOG_BF_RESOLVED].median()
    return (
        "The matched Bayes factor is the test of a term: it weighs the models with the term, but "
        "none of its interactions, against the same models without it. The other Bayes factor "
        "also counts the evidence for the term's parts and interactions."
        + f" The matched ones have a typical Monte Carlo error of {error:.0%}."
        * bool(error >= 0.005)
    )


def set_columns(
    sets: pd.DataFrame, probability: Callable[[float], str] = "{:.3f}".format
) -> pd.DataFrame:
    """Rows of `credible_sets` as text."""
    columns = {
        "Probability": [probability(p) for p in sets["prob"]],
        "Least correlation": [f"{r:.3f}" for r in sets["min_correlation"]],
        "Terms": [
            ", ".join(terms[:_MOST_NAMED])
            + f" and {len(terms) - _MOST_NAMED:,} more" * (len(terms) > _MOST_NAMED)
            for terms in sets["terms"]
        ],
    }
    return pd.DataFrame(columns)


def shared_sets(fit: Selection) -> tuple[str, pd.DataFrame]:
    """How to read the credible sets of several terms, and the leading ones; empty if none."""
    sets = fit.credible_sets()
    sets = sets[sets["terms"].map(len) > 1]
    text = (
        "Correlated terms share their probability, so each alone may look doubtful. At least one "
        "term of each set below is in the model, with the probability shown."
    )
    more = f" These are the first {_MOST_SETS} of {len(sets):,} sets." * (len(sets) > _MOST_SETS)
    return text + more if len(sets) else "", sets[:_MOST_SETS]


def model_columns(
    fit: Selection, top: int, probability: Callable[[float], str] = "{:.3f}".format
) -> pd.DataFrame:
    """The best models as text."""
    best = fit.models(top)
    columns = {
        "Probability": [probability(p) if p >= 0.001 else f"{p:.1e}" for p in best["prob"]],
        "log BF": [f"{value:.2f}" for value in best["log_bf"]],
        "Terms": [model_text(terms) for terms in best["terms"]],
    }
    return pd.DataFrame(columns)


def of_selection(fit: Selection, most_terms: int | None, most_models: int) -> Text:
    """See `Fit.summary`."""
    if most_terms is not None:
        check_count("terms", most_terms)
    ranked = fit.inclusion.sort_values(ascending=False, kind="stable")
    shown, hidden = ranked.iloc[:most_terms], ranked.iloc[most_terms or len(ranked) :]
    terms, models = inclusion_columns(fit, list(shown.index)), model_columns(fit, most_models)
    bars = [("#" * round(_BAR * p)).ljust(_BAR, ".") if p >= 0 else "" for p in shown]
    terms.insert(list(terms.columns).index("Prior"), "", bars)
    size = fit.model_posterior.size_prob
    low, high = size.cumsum().searchsorted([0.025, 0.975])
    on_sets, sets = shared_sets(fit)
    return Text.of(
        f"{fit.analysis.family.title} regression on {fit.n:,} rows: "
        f"{textwrap.shorten(fit.formula, 200, placeholder=' ...')}\n"
        f"Prior: {fit.prior}. Model prior: {fit.model_prior}."
        f"{scale_text(fit.analysis.family, fit.sample_size, fit.dispersion)}\n{search_text(fit)}",
        terms,
        f"{len(hidden):,} more term{'s' * (len(hidden) > 1)}, "
        f"none above {hidden.fillna(0).max():.3f}."
        if len(hidden)
        else "",
        matched_text(fit),
        on_sets,
        set_columns(sets),
        models,
        f"Median model: {printable(model_text(fit.median_model))}\n"
        f"Free terms in the model: {size @ range(len(size)):.1f} on average, "
        f"{low if low == high else f'{low} to {high}'} with probability at least 0.95.",
        printable(sensitivity.sentence(fit.quick_sensitivity(), fit.analysis.family)),
        notes_text(fit.notes),
    )
