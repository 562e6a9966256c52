"""Illustration 1 of Ntzoufras (2017), Figures 2 and 3: normal regression with ten covariates."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import pepbayes as pb
from studies import drawing, selection

COVARIATES = [f"x{j}" for j in range(1, 11)]
TRUTH = {"x3": 0.3, "x4": 0.5, "x5": 1.0}
SIZES, SIGMA = (30, 50, 100, 500, 1000), 2.5  # the first setting
SIGMAS, SIZE = (2.5, 1.5, 0.5, 0.01), 50  # the second
PRIORS = tuple(drawing.PRIORS)


class Task(NamedTuple):
    n: int
    sigma: float
    data_set: int


def tasks(tiny: bool) -> list[Task]:
    settings = dict.fromkeys([*((n, SIGMA) for n in SIZES), *((SIZE, sigma) for sigma in SIGMAS)])
    return [Task(*setting, i) for i in range(1 if tiny else 100) for setting in settings]


def run(task: Task, random: np.random.Generator) -> list[dict[str, Any]]:
    x = pd.DataFrame(random.normal(size=(task.n, len(COVARIATES))), columns=COVARIATES)
    data = x.assign(y=x[list(TRUTH)] @ list(TRUTH.values()) + random.normal(0, task.sigma, task.n))
    rho = pb.bayes_factor(f"y ~ {' + '.join(TRUTH)}", "y ~ 1", data, prior="pep").rss_ratio
    return [
        {
            "prior": prior,
            "r2": 1 - rho,
            "log_bf": pb.log_bayes_factor(task.n, len(TRUTH) + 1, 1, rho, prior),
            **selection.score(data, TRUTH, prior, "gaussian"),
        }
        for prior in PRIORS
    ]


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    by = ["sigma", "n", "prior"]
    return selection.rates(results, by).join(
        results.groupby(by).agg(
            log_bf=("log_bf", "median"), least_r2=("r2", "min"), most_r2=("r2", "max")
        )
    )


def draw(results: pd.DataFrame) -> dict[str, Figure]:
    return {
        "normal-probability": _probability(results[results["sigma"] == SIGMA]),
        "normal-evidence": _evidence(results[results["n"] == SIZE]),
    }


def _probability(results: pd.DataFrame) -> Figure:
    figure = Figure((9, 4.2))
    ax = figure.subplots()
    drawing.spreads(ax, results, "n", SIZES, "prob_uniform")
    ax.set(xlabel="n", ylabel="posterior probability of the true model", yscale="logit")
    ticks = (0.0001, 0.001, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9)
    ax.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.minorticks_off()
    drawing.legend(figure, 6)
    return figure


def _evidence(results: pd.DataFrame) -> Figure:
    figure = Figure((9, 4.2))
    against_truth = results.assign(log_bf=-results["log_bf"])
    for ax, sigma in zip(figure.subplots(1, len(SIGMAS)), SIGMAS, strict=True):
        drawing.spreads(ax, against_truth, "sigma", [sigma], "log_bf")
        r2 = results.loc[results["sigma"] == sigma, "r2"]
        ax.set(
            xticks=[],
            title=f"$\\sigma$ = {sigma}\nmedian R² {r2.median():.{4 if sigma < 0.1 else 2}f}",
        )
    for prior in ("dr-pep", "cr-pep", "g"):
        limit = pb.theory.log_information_limit(SIZE, len(TRUTH) + 1, 1, prior)
        colour = drawing.PRIORS[prior][1]
        ax.axhline(-limit, color=colour, linestyle=":", linewidth=1, label="limit at R² = 1")
    figure.axes[0].set_ylabel("log BF of the null model against the true one")
    drawing.legend(figure, 6)
    return figure
