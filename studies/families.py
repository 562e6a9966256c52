"""How often the 95% interval of a slope, averaged over models, holds the truth in each family.

Each data set has 200 rows and four standard normal columns, of which the first has the slope 0.8.
The Cox and ordinal studies also check a prediction for a row with x0 = 1.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import expit, ndtr, softmax

import pepbayes as pb

ROWS, DATA_SETS, DRAWS, SLOPE = 200, 1000, 1000, 0.8
FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "probit": ("y ~ {}", {"family": "binomial", "link": "probit"}),
    "cloglog": ("y ~ {}", {"family": "binomial", "link": "cloglog"}),
    "negative-binomial": ("y ~ {}", {"family": "negative-binomial"}),
    "gamma": ("y ~ {}", {"family": "gamma"}),
    "ordinal": ("y ~ {}", {"family": "ordinal"}),
    "cox": ("Surv(time, y) ~ {}", {"family": "cox"}),
    "cox, strata and delayed entry": ("Surv(entry, time, y) ~ {} + strata(s)", {"family": "cox"}),
    "conditional-logistic": ("y ~ {} + strata(s)", {"family": "conditional-logistic"}),
}
# The first outcome that is predicted, with the options that ask for it, and its true value.
PREDICTIONS: dict[str, tuple[dict[str, Any], float]] = {
    "ordinal": ({}, expit(-1.5 - SLOPE)),
    "cox": ({"times": 0.3}, np.exp(-0.3 * np.exp(SLOPE))),
}


class Task(NamedTuple):
    family: str
    data_set: int


def tasks(tiny: bool) -> list[Task]:
    return [Task(name, i) for name in FAMILIES for i in range(1 if tiny else DATA_SETS)]


def response(name: str, eta: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
    """The columns that the formula needs beside the candidates."""
    uniform = random.random(ROWS)
    if name.startswith("cox"):
        stratum = random.integers(0, 1 + 2 * (name != "cox"), ROWS)
        entry = uniform * (name != "cox")
        wait, followed = random.exponential([np.exp(-eta) * (1 + stratum), np.full(ROWS, 2)])
        time = entry + np.minimum(wait, followed)
        return {"entry": entry, "time": time, "y": 1 * (wait < followed), "s": stratum}
    if name == "conditional-logistic":
        case = (softmax(eta.reshape(-1, 4), axis=1).cumsum(axis=1) < uniform[::4, None]).sum(axis=1)
        return {"y": np.eye(4)[case].ravel(), "s": np.arange(ROWS) // 4}
    y = {
        "probit": uniform < ndtr(eta - 0.3),
        "cloglog": uniform < -np.expm1(-np.exp(eta - 0.7)),
        "negative-binomial": random.poisson(np.exp(eta + 1) * random.gamma(2, 0.5, ROWS)),
        "gamma": np.exp(eta) * random.gamma(2, 0.5, ROWS),
        "ordinal": np.searchsorted([-1.5, 0, 1], eta + random.logistic(size=ROWS)),
    }
    return {"y": 1 * y[name]}


def run(task: Task, random: np.random.Generator) -> list[dict[str, Any]]:
    x = pd.DataFrame(random.standard_normal((ROWS, 4))).add_prefix("x")
    data = x.assign(**response(task.family, SLOPE * x["x0"].to_numpy(), random))
    formula, options = FAMILIES[task.family]
    options = options | {"draws": DRAWS, "seed": task.data_set, "threads": 1, "progress": False}
    fit = pb.select(formula.format(" + ".join(x)), data, **options)
    found = {"slope": (fit.coefficients().loc["x0"], SLOPE)}
    if task.family in PREDICTIONS:
        asked, truth = PREDICTIONS[task.family]
        found["prediction"] = (
            fit.predict(pd.DataFrame([[1, 0, 0, 0]], columns=x.columns), **asked).iloc[0],
            truth,
        )
    return [
        {"quantity": name, "covered": float(row["lower"] <= truth <= row["upper"])}
        for name, (row, truth) in found.items()
    ]


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    groups = results.groupby(["family", "quantity"], sort=False)["covered"]
    return groups.agg(data_sets="size", coverage="mean", error="sem")


def draw(results: pd.DataFrame) -> dict[str, Figure]:
    """The table says it all."""
    return {}
