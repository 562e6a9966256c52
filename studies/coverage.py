"""How often the default prior's 95% intervals hold the truth, with a factor in the model.

The intervals are those of the model with every term, and of the average over models.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from studies import designs as d
from studies import drawing
from studies.designs import Design, Sample

DRAWS, TARGET = 2000, (0.93, 0.97)
# One slope to a data set needs more data sets than 9 or 19 contrasts do.
DATA_SETS = {"g": 400, "z": 1000}

DESIGNS = {
    "Linear: 20 levels of 25": Design(500, d.one_factor, 20, 0.7, (0.5, 0), watch="g"),
    "Logistic: 20 levels of 25": Design(
        500, d.one_factor, 20, 0.7, (0.5, 0), law=d.binary, watch="g"
    ),
    "Poisson: 20 levels of 25": Design(
        500, d.one_factor, 20, 0.7, (0.5, 0), law=d.counts, watch="g"
    ),
    "10 treatments in 12 strong blocks": Design(120, d.blocks, watch="g"),
    "A slope correlated with 100 levels of 3": Design(
        300, d.one_factor, 100, 1, (), proxy=0.5, proxy_slope=0.5, watch="z"
    ),
}


class Task(NamedTuple):
    design: str
    data_set: int


def tasks(tiny: bool) -> list[Task]:
    counts = {name: 1 if tiny else DATA_SETS[design.watch] for name, design in DESIGNS.items()}
    return [Task(name, i) for name, count in counts.items() for i in range(count)]


def run(task: Task, random: np.random.Generator) -> list[dict[str, Any]]:
    design = DESIGNS[task.design]
    sample = design.draw(random)
    fit = sample.select("staged-pep", draws=DRAWS, seed=task.data_set)
    truth = true_coefficients(sample, design.watch)
    return [
        {"model": name, "covered": covered(fit.coefficients(model=model), truth)}
        for name, model in (("full", list(sample.effects)), ("average", "average"))
    ]


def true_coefficients(sample: Sample, term: str) -> pd.Series:
    """A column's slope, or each level's contrast with the first."""
    values, effects = sample.values[term], sample.effects[term]
    if not isinstance(values, pd.Categorical):
        return pd.Series({term: effects @ values / (values @ values)})
    levels = pd.Series(effects).groupby(values.codes).first()
    return (levels.iloc[1:] - levels.iloc[0]).rename(lambda level: f"{term}[T.{level}]")


def covered(coefficients: pd.DataFrame, truth: pd.Series) -> float:
    """The share of the true values that are in their intervals."""
    found = coefficients.loc[truth.index]
    return truth.between(found["lower"], found["upper"]).mean()


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """A data set's contrasts share a baseline, so the standard error is taken over data sets."""
    groups = results.groupby(["design", "model"], sort=False)["covered"]
    return groups.agg(data_sets="size", coverage="mean", error="sem")


def draw(results: pd.DataFrame) -> dict[str, Figure]:
    summary, figure = 100 * summarise(results), Figure((8, 2.8))
    ax = figure.subplots()
    ax.axvspan(*(100 * np.array(TARGET)), color="#eeeeee", label="target")
    for model, label, shift, colour in (
        ("full", "the model with every term", -0.15, drawing.BLUE),
        ("average", "the average over models", 0.15, drawing.ORANGE),
    ):
        own, y = summary.xs(model, level="model"), np.arange(len(DESIGNS)) + shift
        ax.errorbar(own["coverage"], y, xerr=2 * own["error"], fmt="o", color=colour, label=label)
    ax.set_yticks(range(len(DESIGNS)), DESIGNS)
    ax.set_xlabel("coverage of 95% intervals in %, with two standard errors")
    ax.invert_yaxis()
    drawing.legend(figure, 3)
    return {"coverage": figure}
