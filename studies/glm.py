"""Illustration 2 of Ntzoufras (2017), Table 1 and Figure 4: logistic and Poisson regression."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import expit

import pepbayes as pb
from studies import drawing, selection

# The intercept, then the slopes.
COEFFICIENTS = {
    "binomial": {
        "null": (0.1, 0, 0, 0, 0, 0),
        "sparse": (0.1, 0.7, 0, 0, 0, 0),
        "medium": (0.1, 1.6, 0.8, -1.5, 0, 0),
        "full": (0.1, 1.75, 1.5, -1.1, -1.4, 0.5),
    },
    "poisson": {
        "null": (-0.3, 0, 0, 0),
        "sparse": (-0.3, 0.3, 0, 0),
        "medium": (-0.3, 0.3, 0.2, 0),
        "full": (-0.3, 0.3, 0.2, -0.15),
    },
}
SCENARIOS = tuple(COEFFICIENTS["binomial"])
CORRELATIONS = (0.0, 0.75)
SIZES = (25, 100, 500, 1000, 10_000)

# How many data sets each prior sees at each size. Poisson DR-PEP has no random-power version.
ALL = (100, 100, 100, 100, 100)
FEWER = (100, 100, 100, 100, 10)
FEWEST = (100, 100, 50, 25, 5)
COMPARISONS = dict.fromkeys(("g", "hyper-g-n", "hyper-g"), ALL)
DATA_SETS = {
    "binomial": {
        "dr-pep": ALL,
        "dr-pep-hyper-delta-n": FEWEST,
        "dr-pep-hyper-delta": FEWEST,
        "cr-pep": ALL,
        "cr-pep-hyper-delta-n": FEWEST,
        "cr-pep-hyper-delta": FEWEST,
        **COMPARISONS,
    },
    "poisson": {
        "dr-pep": FEWER,
        "cr-pep": ALL,
        "cr-pep-hyper-delta-n": FEWER,
        "cr-pep-hyper-delta": FEWER,
        **COMPARISONS,
    },
}


class Task(NamedTuple):
    family: str
    scenario: str
    correlation: float
    n: int
    data_set: int


def tasks(tiny: bool) -> list[Task]:
    sizes, data_sets = (SIZES[:2], 1) if tiny else (SIZES, max(ALL))
    cells = list(itertools.product(COEFFICIENTS, SCENARIOS, CORRELATIONS, sizes))
    return [Task(*cell, i) for i in range(data_sets) for cell in cells]


def simulate(task: Task, random: np.random.Generator) -> tuple[pd.DataFrame, list[str]]:
    """A data set and its true model. Covariates i and j have correlation r^|i - j|."""
    intercept, *slopes = COEFFICIENTS[task.family][task.scenario]
    j = np.arange(len(slopes))
    root = np.linalg.cholesky(task.correlation ** np.abs(j[:, None] - j))
    x = random.normal(size=(task.n, len(slopes))) @ root.T
    eta = intercept + x @ slopes
    y = random.binomial(1, expit(eta)) if task.family == "binomial" else random.poisson(np.exp(eta))
    data = pd.DataFrame(x, columns=[f"x{i + 1}" for i in j]).assign(y=y)
    return data, [f"x{i + 1}" for i in np.flatnonzero(slopes)]


def run(task: Task, random: np.random.Generator) -> list[dict[str, Any]]:
    data, truth = simulate(task, random)
    rows = []
    for prior, counts in DATA_SETS[task.family].items():
        if task.data_set < counts[SIZES.index(task.n)]:
            try:
                rows.append({"prior": prior, **selection.score(data, truth, prior, task.family)})
            except pb.errors.DataError as refusal:
                rows.append({"prior": prior, "refusal": str(refusal)})
    return rows


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    return selection.rates(results, ["family", "scenario", "correlation", "n", "prior"])


def draw(results: pd.DataFrame) -> dict[str, Figure]:
    by_family = dict(list(results.groupby("family")))
    return {
        "glm-logistic": _probabilities(by_family["binomial"]),
        "glm-poisson": _probabilities(by_family["poisson"]),
        "glm-refusals": _refusals(by_family["binomial"]),
    }


def _probabilities(results: pd.DataFrame) -> Figure:
    figure = Figure((10.5, 9))
    axes = figure.subplots(len(SCENARIOS), len(CORRELATIONS), sharex=True, sharey=True)
    for (scenario, r), panel in results.groupby(["scenario", "correlation"]):
        ax = axes[SCENARIOS.index(scenario), CORRELATIONS.index(r)]
        drawing.spreads(ax, panel, "n", SIZES, "prob_uniform")
        ax.set(title=f"{scenario} scenario, correlation {r:g}", ylim=(-0.04, 1.04))
    for ax in axes[-1]:
        ax.set_xlabel("n")
    figure.supylabel("posterior probability of the true model", fontsize="medium")
    drawing.legend(figure, 9)
    return figure


def _refusals(results: pd.DataFrame) -> Figure:
    """At the smallest n: the share of data sets that each prior refused, in each scenario."""
    smallest = results[results["n"] == SIZES[0]].assign(refused=results["prob_uniform"].isna())
    shares = smallest.pivot_table("refused", "prior", ["scenario", "correlation"])
    shares = shares.reindex(
        index=list(DATA_SETS["binomial"]), columns=list(itertools.product(SCENARIOS, CORRELATIONS))
    )
    figure = Figure((8, 3.2))
    ax = figure.subplots()
    ax.imshow(shares.to_numpy(float), cmap="Oranges", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares.to_numpy(float)):
        if not np.isnan(share):
            ax.text(column, row, f"{share:.0%}", ha="center", va="center")
    ax.set_xticks(range(shares.shape[1]), [f"{name}\nr = {r:g}" for name, r in shares.columns])
    ax.set_yticks(range(len(shares)), [drawing.PRIORS[prior][0] for prior in shares.index])
    ax.set_title(f"Logistic data sets refused at n = {SIZES[0]}")
    ax.grid(False)
    return figure
