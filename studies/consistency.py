"""Tables 1 to 3 of Fouskakis, Innocent and Pericchi (2020): the log Bayes factor as n grows.

Each cell has the exact quantiles, the paper's approximation at the limiting RSS ratio, and the
Bayes factors of simulated regressions.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator

import pepbayes as pb
from studies import drawing

REDUCED, FIXED_FULL, ROWS_PER_COLUMN, EFFECT = 2, 6, 10, 0.7
# At this r, beta1 lies between the two constant powers, and so does the power whose root is EFFECT.
TABLES = {1: ("n", "n-p"), 2: ("p",), 3: (1, 500)}
POWERS = [delta for table in TABLES.values() for delta in table]
CELLS = list(itertools.product(("fixed", "growing"), ("reduced", "full")))
SIMULATED_SIZES, DATA_SETS = (30, 100, 300, 1000, 3000), 20


class Task(NamedTuple):
    dimension: str
    truth: str
    n: int
    data_set: int | None  # None for the exact values


def tasks(tiny: bool) -> list[Task]:
    simulated, data_sets = (SIMULATED_SIZES[:2], 1) if tiny else (SIMULATED_SIZES, DATA_SETS)
    columns = np.geomspace(3, 10_000, 3 if tiny else 70).round().astype(int)
    sizes = sorted({*(ROWS_PER_COLUMN * columns).tolist(), *simulated})
    return [Task(*cell, n, None) for cell in CELLS for n in sizes] + [
        Task(*cell, n, i) for i in range(data_sets) for cell in CELLS for n in simulated
    ]


def run(task: Task, random: np.random.Generator) -> list[dict[str, Any]]:
    full = FIXED_FULL if task.dimension == "fixed" else task.n // ROWS_PER_COLUMN
    effect = EFFECT if task.truth == "full" else 0
    if task.data_set is None:
        return [_exact(task, full, effect, delta) for delta in POWERS]
    data = _simulate(task.n, full, effect, random)
    tests = [pb.bayes_factor("y ~ .", "y ~ x1", data, prior=_pep(delta)) for delta in POWERS]
    return [{"delta": d, "log_bf": test.log_bf} for d, test in zip(POWERS, tests, strict=True)]


def _pep(delta: str | int) -> pb.priors.PEP:
    return pb.priors.PEP(delta=delta)


def _exact(task: Task, full: int, effect: float, delta: str | int) -> dict[str, Any]:
    sizes = (task.n, full, REDUCED)
    lower, median, upper = pb.theory.log_bf_quantile([0.05, 0.5, 0.95], *sizes, effect, _pep(delta))
    if task.dimension == "fixed":
        approximate, rho = pb.theory.log_bf_fixed_dimension, pb.theory.rss_ratio_limit(effect)
    else:
        approximate = pb.theory.log_bf_growing_dimension
        rho = pb.theory.rss_ratio_limit(effect, ROWS_PER_COLUMN)
    quantiles = {"lower": lower, "median": median, "upper": upper}
    return {"delta": delta, **quantiles, "approximation": approximate(*sizes, rho, delta)}


def _simulate(n: int, full: int, effect: float, random: np.random.Generator) -> pd.DataFrame:
    """Normal covariates, with equal extra coefficients scaled to exactly the effect."""
    x = pd.DataFrame(random.normal(size=(n, full - 1)), columns=[f"x{j}" for j in range(1, full)])
    b = np.ones(full - 1)
    b[1:] *= np.sqrt(effect / pb.theory.distance(x, b, ["x1"]))
    return x.assign(y=1 + x.to_numpy() @ b + random.normal(size=n))


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """For each cell: the values at the largest n, and how many simulations the 90% band holds."""
    cell = ["delta", "dimension", "truth"]
    exact = results[results["data_set"].isna()].drop(columns=["data_set", "log_bf"])
    simulated = results.dropna(subset="log_bf")[[*cell, "n", "log_bf"]].merge(exact)
    simulated["in_band"] = simulated["log_bf"].between(simulated["lower"], simulated["upper"])
    counts = simulated.groupby(cell)["in_band"].agg(simulated="size", in_band="sum")
    return exact.sort_values("n").groupby(cell).last().join(counts)


def draw(results: pd.DataFrame) -> dict[str, Figure]:
    panels = results.groupby(["delta", "dimension", "truth"])
    figures = {}
    for table, powers in TABLES.items():
        figure = Figure((10.5, 0.5 + 2.9 * len(powers)))
        axes = figure.subplots(len(powers), len(CELLS), squeeze=False, sharex=True)
        for row, delta in zip(axes, powers, strict=True):
            for ax, cell in zip(row, CELLS, strict=True):
                _panel(ax, panels.get_group((str(delta), *cell)), delta, *cell)
            row[0].set_ylabel(f"log BF, δ = {delta}")
        for ax in axes[-1]:
            ax.set_xlabel("n")
        drawing.legend(figure, 4)
        figures[f"consistency-table-{table}"] = figure
    return figures


def _panel(ax: Axes, results: pd.DataFrame, delta: str | int, dimension: str, truth: str) -> None:
    exact, simulated = results[results["data_set"].isna()], results.dropna(subset="log_bf")
    n, blue = exact["n"], drawing.BLUE
    ax.axhline(0, color=drawing.GREY, linewidth=0.8)
    ax.plot(n, exact["median"], color=blue, label="exact median")
    band = (exact["lower"], exact["upper"])
    ax.fill_between(n, *band, color=blue, alpha=0.2, linewidth=0, label="exact 5% to 95%")
    ax.plot(n, exact["approximation"], "--", color=drawing.ORANGE, label="approximation (8) or (9)")
    dashes = {"markersize": 5, "markeredgewidth": 0.6, "label": "simulated regressions"}
    ax.plot(simulated["n"], simulated["log_bf"], "k_", **dashes)
    ax.set_xscale("log")
    if (dimension, truth) != ("fixed", "reduced"):
        ax.set_yscale("asinh", linear_width=4)
        ticks = [sign * 10**power for sign in (-1, 1) for power in range(1, 6)]
        ax.yaxis.set(major_locator=FixedLocator([0, *ticks]), minor_locator=NullLocator())
        ax.yaxis.set_major_formatter("{x:,.0f}")

    verdict = pb.theory.consistency(
        delta,
        dimension,
        truth,
        r=ROWS_PER_COLUMN if dimension == "growing" else None,
        effect=EFFECT if truth == "full" else 0,
    )
    condition = "δ is large" if dimension == "fixed" else "r, eps large"
    words = {True: "consistent", False: "inconsistent", None: f"consistent if {condition}"}
    size = f"p = {FIXED_FULL}" if dimension == "fixed" else f"p = n/{ROWS_PER_COLUMN}"
    verdicts = f"exact: {words[verdict.consistent]}\npaper: {words[verdict.published_consistent]}"
    ax.set_title(f"{size}, {truth} model true\n{verdicts}", fontsize=9)
