"""Whether the sampler's claims hold where the posterior has modes that no small step leads to.

Each run is judged against an enumeration, which a largest model size makes possible.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import expit

import pepbayes as pb
from pepbayes.core.arrays import Floats
from studies import drawing

TOLERANCE, DATA_SETS = 0.05, 12


class Problem(NamedTuple):
    rows: int
    columns: int
    sets: tuple[int, ...]  # the sizes of sets of columns that each explain the same effect
    largest: int
    family: str = "gaussian"
    plain: int = 0  # further columns with effects of their own
    correlation: float = 0.0  # of neighbouring columns
    blur: float = 0.1  # how much of the effect each of a set's columns carries


PROBLEMS = {
    "3 together, 25 x 90": Problem(25, 90, (3,), 3),
    "4 together, 30 x 60": Problem(30, 60, (4,), 4),
    "6 together, 40 x 40": Problem(40, 40, (6,), 6),
    "5 together, 35 x 45": Problem(35, 45, (5,), 5),
    "7 together, 60 x 24": Problem(60, 24, (7,), 9),
    "3 together and a plain effect": Problem(40, 60, (3,), 4, plain=1),
    "4 together, correlated columns": Problem(50, 60, (4,), 4, correlation=0.8),
    "Rivals of 3, 100 x 90": Problem(100, 90, (3, 3), 3),
    "Rivals of 3, 30 x 60": Problem(30, 60, (3, 3), 3),
    "Three rivals of 3, 30 x 60": Problem(30, 60, (3, 3, 3), 3),
    "Rivals of 4, 50 x 60": Problem(50, 60, (4, 4), 4),
    "Rivals of 2 and 3, and a plain effect": Problem(60, 60, (2, 3), 4, plain=1),
    "Three rivals of 3, any size": Problem(80, 24, (3, 3, 3), 24, blur=0.05),
    "Logistic: 3 together": Problem(100, 60, (3,), 3, "binomial"),
    "Logistic: rivals of 3": Problem(120, 50, (3, 3), 3, "binomial"),
    "Poisson: rivals of 3": Problem(60, 50, (3, 3), 3, "poisson"),
    "Gamma: 4 together": Problem(50, 30, (4,), 4, "gamma"),
    "Ordinal: rivals of 3": Problem(100, 36, (3, 3), 3, "ordinal"),
    "Cox: 3 together": Problem(60, 60, (3,), 3, "cox"),
    "Conditional logistic: rivals of 3": Problem(160, 36, (3, 3), 3, "conditional-logistic"),
}


class Task(NamedTuple):
    problem: str
    data_set: int


def tasks(tiny: bool) -> list[Task]:
    if tiny:
        return [Task("Three rivals of 3, any size", 0)]
    return [Task(name, i) for name in PROBLEMS for i in range(DATA_SETS)]


def simulate(problem: Problem, random: np.random.Generator) -> tuple[str, pd.DataFrame]:
    """A set's columns are deviations from their row mean, plus a little of the effect z."""
    x, z = random.normal(size=(problem.rows, problem.columns)), random.normal(size=problem.rows)
    for j in range(1, problem.columns):
        x[:, j] = problem.correlation * x[:, j - 1] + np.sqrt(1 - problem.correlation**2) * x[:, j]
    *sets, rest = np.split(random.permutation(problem.columns), np.cumsum(problem.sets))
    for own in sets:
        # Rivals are not quite the same effect, or a model with both would be ruled out.
        effect = z + 0.1 * (len(sets) > 1) * random.normal(size=problem.rows)
        x[:, own] += problem.blur * effect[:, None] - x[:, own].mean(axis=1, keepdims=True)
    left, response = _response(
        problem.family, 2 * z + x[:, rest[: problem.plain]].sum(axis=1), random
    )
    return left, pd.DataFrame(x).add_prefix("x").assign(**response)


def _response(family: str, eta: Floats, random: np.random.Generator) -> tuple[str, dict[str, Any]]:
    n = len(eta)
    if family == "cox":
        wait, followed = random.exponential(np.exp(-eta)), random.exponential(5, n)
        return "Surv(time, y) ~ .", {"time": np.minimum(wait, followed), "y": 1 * (wait < followed)}
    if family == "conditional-logistic":
        case = (eta + random.gumbel(size=n)).reshape(-1, 4).argmax(axis=1)
        return "y ~ . + strata(set)", {"set": np.arange(n) // 4, "y": np.eye(4)[case].ravel()}
    responses = {
        "gaussian": eta + random.normal(size=n),
        "binomial": 1 * (random.random(n) < expit(eta)),
        "poisson": random.poisson(np.exp(0.5 + eta / 2)),
        "gamma": np.exp(eta / 2) * random.gamma(3, 1 / 3, n),
        "ordinal": np.searchsorted([-1.5, 0, 1.5], eta + random.logistic(size=n)),
    }
    return "y ~ .", {"y": responses[family]}


def run(task: Task, random: np.random.Generator) -> list[dict[str, Any]]:
    problem = PROBLEMS[task.problem]
    arguments = *simulate(problem, random), problem.family
    options: dict[str, Any] = {
        "model_prior": f"beta-binomial(max_size={problem.largest})",
        "threads": 1,
        "progress": False,
    }
    exact = pb.select(*arguments, method="enumerate", **options)
    fit = pb.select(*arguments, method="mcmc", seed=task.data_set, **options)
    gap = (fit.inclusion - exact.inclusion).abs()
    return [
        {
            "precise": fit.details["stopped_by"] == "precision",
            "gap": gap.max(),
            "in_errors": (gap / fit.inclusion_error).max(),
        }
    ]


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """A run is wrong if it claims its precision and is off by more than `TOLERANCE`."""
    groups = results.assign(wrong=results["precise"] & (results["gap"] > TOLERANCE)).groupby(
        "problem", sort=False
    )
    return groups.agg(
        runs=("gap", "size"),
        precise=("precise", "sum"),
        wrong=("wrong", "sum"),
        largest_gap=("gap", "max"),
        largest_in_errors=("in_errors", "max"),
    )


def draw(results: pd.DataFrame) -> dict[str, Figure]:
    figure, (place, names) = Figure((8, 5)), pd.factorize(results["problem"])
    ax = figure.subplots()
    ax.axvline(TOLERANCE, color=drawing.ORANGE)
    ax.semilogx(results["gap"], place, "o", color=drawing.BLUE, alpha=0.5)
    ax.set_yticks(range(len(names)), names)
    ax.set_xlabel("each run's largest gap from the exact inclusion probabilities")
    ax.invert_yaxis()
    return {"rugged": figure}
