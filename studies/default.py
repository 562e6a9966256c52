"""The default prior against five others: how well each tells real terms from useless ones.

A data set gives three measures. The log score is the mean over its terms of -log(the probability
given to the truth about the term). `false` is the share of useless terms with inclusion above 0.5,
and `dismissed` says whether any real term has inclusion below 0.01.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

import pepbayes as pb
from studies import designs as d
from studies import selection
from studies.designs import Design

DATA_SETS = 200
LEAST_PROBABILITY = 1e-12  # so that one term adds at most 27.6 to the sum of log scores
MEASURES = ["log_score", "false", "dismissed", "watched"]

# Other families have no intrinsic or Zellner-Siow prior, and "pep" stands for their own PEP prior.
PRIORS = ("staged-pep", "pep", "intrinsic", "zellner-siow", "robust", "bic")
FAMILY_PEP = {"binomial": "dr-pep", "poisson": "cr-pep"}

EIGHT_FACTORS = (3, 4, 5, 6, 7, 8, 9, 10)
SECTIONS = {
    "Linear models on which the prior was chosen": {
        "Illustration 1, n = 100": Design(100, d.columns, (0.12, 0.2, 0.4), 10),
        "10 useless columns, n = 50": Design(50, d.columns, (), 10),
        "3 real of 12, n = 30": Design(30, d.columns, (1, 0.7, 0.5), 12),
        "9 slopes of 0.3 among 12, n = 100": Design(100, d.columns, [0.3] * 9, 12),
        "Slopes 100 and 1 among 10, n = 50": Design(50, d.columns, (100, 1), 10, watch="x2"),
        "20 levels of 5, SD 0.7": Design(100, d.one_factor, 20, 0.7, watch="g"),
        "The same beside a slope of 10": Design(100, d.one_factor, 20, 0.7, (10, 0, 0), watch="g"),
        "The same factor, useless": Design(100, d.one_factor, 20, 0, watch="g"),
        "50 levels of 20, SD 0.3": Design(1000, d.one_factor, 50, 0.3, watch="g"),
        "7 real columns, 4 useless levels": Design(100, d.one_factor, 4, 0, [0.4] * 7, watch="g"),
        "4 real of 8 factors, 3 to 10 levels": Design(300, d.factors, EIGHT_FACTORS, (0.4, 0) * 4),
        "5 real of 8 factors, 3 levels": Design(200, d.factors, [3] * 8, [0.5] * 5 + [0] * 3),
        "20 levels (SD 0.4) beside 20 (SD 2)": Design(
            400, d.factors, (20, 20), (0.4, 2), (0.5, 0, 0, 0), watch="g1"
        ),
        "10 treatments in 12 strong blocks": Design(120, d.blocks, watch="g"),
        "100 levels of 5, a proxy at 0.5": Design(
            500, d.one_factor, 100, 1, (0, 0), proxy=0.5, watch="z"
        ),
        "10 levels of 20, a proxy at 0.9": Design(
            200, d.one_factor, 10, 0.7, (0, 0, 0), proxy=0.9, watch="z"
        ),
        "100 levels, a proxy and a slope of 10": Design(
            500, d.one_factor, 100, 1, (10, 0, 0), proxy=0.5, watch="z"
        ),
        "6 x 6 x 6, a:b at SD 3, a:c at 0.6": Design(216, d.factorial, watch="a:c"),
        "Group by time, a proxy for both": Design(180, d.group_by_time, watch="z"),
        "Whole subjects treated": Design(200, d.whole_subjects, 1, watch="treated"),
    },
    "Further linear models": {
        "Whole subjects treated, no effect": Design(200, d.whole_subjects, 0, watch="treated"),
        "4 useless columns of 30 real clusters": Design(300, d.clustered_columns, 30, 0.7),
        "3 real of 10 correlated at 0.8, n = 100": Design(
            100, d.columns, (0.5, -0.5, 0.5), 10, 0.8
        ),
        "2 real of 5, n = 12": Design(12, d.columns, (1.5, 1), 5),
        "30 uneven levels, SD 0.5": Design(300, d.uneven_factor, 30, 0.5, watch="g"),
        "30 uneven useless levels, t errors": Design(
            300, d.uneven_factor, 30, 0, law=d.heavy_tailed, watch="g"
        ),
        "One of 30 levels of 10 is off by 2": Design(300, d.one_odd_level, 30, 2, watch="g"),
        "50 pairs, SD 1": Design(100, d.one_factor, 50, 1, watch="g"),
        "50 pairs, a proxy at 0.5": Design(100, d.one_factor, 50, 1, (0, 0), proxy=0.5, watch="z"),
        "A real proxy at 0.9, slope 0.5": Design(
            200, d.one_factor, 10, 0.7, (0, 0, 0), proxy=0.9, proxy_slope=0.5, watch="g"
        ),
    },
    "Logistic models": {
        "0/1: 3 real of 6, n = 200": Design(200, d.columns, (1, 0.7, 0.4), 6, law=d.binary),
        "0/1: 2 real of 6, rare events": Design(500, d.columns, (0.8, 0.5), 6, law=d.rare),
        "0/1: 20 levels of 25, SD 0.7": Design(
            500, d.one_factor, 20, 0.7, (0.5, 0, 0), law=d.binary, watch="g"
        ),
        "0/1: 60 useless levels of 3": Design(
            180, d.one_factor, 60, 0, (0.5, 0, 0), law=d.binary, watch="g"
        ),
        "0/1: 20 levels of 25, a proxy at 0.5": Design(
            500, d.one_factor, 20, 0.7, (0, 0), proxy=0.5, law=d.binary, watch="z"
        ),
        "Overdispersed proportions: 2 real of 6": Design(
            100, d.columns, (0.5, 0.25), 6, law=d.overdispersed_proportions
        ),
        "Overdispersed proportions: 20 levels of 5": Design(
            100, d.one_factor, 20, 0.7, (0.5, 0, 0), law=d.overdispersed_proportions, watch="g"
        ),
    },
    "Poisson models": {
        "Counts: 3 real of 6, n = 100": Design(100, d.columns, (0.4, 0.3, 0.2), 6, law=d.counts),
        "Counts: 20 levels of 10, SD 0.4": Design(
            200, d.one_factor, 20, 0.4, (0.3, 0, 0), law=d.counts, watch="g"
        ),
        "Counts: 20 levels of 10, a proxy at 0.5": Design(
            200, d.one_factor, 20, 0.4, (0, 0), proxy=0.5, law=d.counts, watch="z"
        ),
        "Overdispersed counts: 2 real of 6": Design(
            200, d.columns, (0.5, 0.25), 6, law=d.overdispersed_counts
        ),
        "Overdispersed counts: 20 levels of 10": Design(
            200, d.one_factor, 20, 0.7, (0.5, 0, 0), law=d.overdispersed_counts, watch="g"
        ),
        "Overdispersed counts: 20 useless levels": Design(
            200, d.one_factor, 20, 0, (0.5, 0, 0), law=d.overdispersed_counts, watch="g"
        ),
        "Overdispersed counts: 2 real of 6, n = 25": Design(
            25, d.columns, (0.8, 0.5), 6, law=d.overdispersed_counts
        ),
    },
}
DESIGNS = {name: design for section in SECTIONS.values() for name, design in section.items()}


class Task(NamedTuple):
    design: str
    data_set: int


def tasks(tiny: bool) -> list[Task]:
    return [Task(name, i) for i in range(1 if tiny else DATA_SETS) for name in DESIGNS]


def run(task: Task, random: np.random.Generator) -> list[dict[str, Any]]:
    design = DESIGNS[task.design]
    sample, rows = design.draw(random), []
    real = pd.Series({term: effects.any() for term, effects in sample.effects.items()})
    for prior, name in _priors(sample.family).items():
        try:
            fit = sample.select(name, top=1, precision=selection.PRECISION)
        except pb.errors.DataError as refusal:
            rows.append({"prior": prior, "refusal": str(refusal)})
        else:
            watched = fit.inclusion[design.watch] if design.watch else np.nan
            rows.append({"prior": prior, **measures(fit.inclusion, real), "watched": watched})
    return rows


def _priors(family: str) -> dict[str, str]:
    """The name that each rival has in the family."""
    names = {prior: prior for prior in PRIORS}
    if family in FAMILY_PEP:
        del names["intrinsic"], names["zellner-siow"]
        names["pep"] = FAMILY_PEP[family]
    return names


def measures(inclusion: pd.Series, real: pd.Series) -> dict[str, float]:
    """See the module. A measure is NaN if it has no terms to count."""
    right = inclusion.where(real, 1 - inclusion).clip(LEAST_PROBABILITY)
    return {
        "log_score": -np.log(right).mean(),
        "false": (inclusion[~real] > 0.5).mean(),
        "dismissed": float((inclusion[real] < 0.01).any()) if real.any() else np.nan,
    }


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Means with standard errors, over the data sets that the prior did not refuse.

    `watched` becomes the share of them in which the design's watched term is above 0.5.
    """
    results = results.assign(watched=results["watched"].gt(0.5).where(results["watched"].notna()))
    groups = results.astype({"watched": float}).groupby(["design", "prior"], sort=False)
    counts = groups["log_score"].agg(data_sets="size", refused=lambda score: score.isna().sum())
    table = counts.join(groups[MEASURES].mean()).join(groups[MEASURES].sem().add_suffix("_error"))
    return table.assign(watch=[DESIGNS[name].watch for name, _ in table.index])


def draw(results: pd.DataFrame) -> dict[str, Figure]:
    """A table of the measures, shaded by how far a log score is above the best in its row."""
    summary, figure = summarise(results), Figure((10.5, 11))
    heights = [len(section) for section in SECTIONS.values()]
    axes = figure.subplots(len(SECTIONS), height_ratios=heights)
    for ax, (title, section) in zip(axes, SECTIONS.items(), strict=True):
        cells = summary.reindex(pd.MultiIndex.from_product([section, PRIORS]))
        scores = cells["log_score"].to_numpy(float).reshape(len(section), -1)
        excess = scores - np.nanmin(scores, axis=1, keepdims=True)
        ax.imshow(excess.clip(0.02, 2), "Oranges", LogNorm(0.02, 40), aspect="auto")
        for place, cell in enumerate(cells.itertuples()):
            row, column = divmod(place, len(PRIORS))
            ax.text(column, row, _cell_text(cell), ha="center", va="center", fontsize=8.5)
        ax.set_xticks(range(len(PRIORS)), PRIORS)
        ax.set_yticks(range(len(section)), section)
        ax.tick_params(length=0, labeltop=True, labelbottom=False)
        ax.set_title(title, fontweight="bold")
        ax.spines[:].set_visible(False)
        ax.grid(False)
    figure.supxlabel("log score / % false / % dismissed", fontsize="medium")
    return {"default": figure}


def _cell_text(cell: Any) -> str:
    if np.isnan(cell.data_sets):
        return ""
    if cell.refused > cell.data_sets / 2:
        return "refused"
    shares = ("-" if np.isnan(s) else f"{100 * s:.0f}" for s in (cell.false, cell.dismissed))
    return " / ".join([f"{cell.log_score:.2f}", *shares]) + "*" * bool(cell.refused)
