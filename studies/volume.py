"""Figure 1 of Ntzoufras (2017): the volume multipliers of the DR-PEP, CR-PEP and g-priors."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import pepbayes as pb
from studies import drawing

PRIORS = ("dr-pep", "cr-pep", "g")


class Task(NamedTuple):
    columns: int
    prior: str


def tasks(tiny: bool) -> list[Task]:
    return [Task(columns, prior) for columns in (5, 10, 50) for prior in PRIORS]


def run(task: Task, random: np.random.Generator) -> list[dict[str, Any]]:
    sizes = np.unique(np.geomspace(task.columns + 1, 1000, 40).round().astype(int))
    values = pb.theory.log_volume_multiplier(sizes, task.columns, 1, task.prior)
    return [{"n": n, "log_multiplier": value} for n, value in zip(sizes, values, strict=True)]


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    return results.pivot_table("log_multiplier", ["columns", "n"], "prior")


def draw(results: pd.DataFrame) -> dict[str, Figure]:
    figure = Figure((9, 3.2))
    for ax, (columns, panel) in zip(figure.subplots(1, 3), results.groupby("columns"), strict=True):
        for prior, curve in panel.groupby("prior", sort=False):
            label, colour, _ = drawing.PRIORS[prior]
            dashes = "--" if prior == "g" else "-"
            ax.plot(curve["n"], curve["log_multiplier"], dashes, color=colour, label=label)
        ax.set(title=f"{columns} columns", xlabel="n", xscale="log")
    figure.axes[0].set_ylabel("log volume multiplier")
    drawing.legend(figure, 3)
    return {"volume": figure}
