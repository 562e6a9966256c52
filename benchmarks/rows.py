"""The row options beside the plain fit, and a random intercept beside lme4. In CPU seconds."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import pepbayes as pb
from benchmarks.harness import machine, r_has, run_r

LMER = """
    suppressMessages(library(lme4))
    formula <- reformulate(c(grep("^x", names(data), value = TRUE), "(1 | unit)"), "y")
    lmer(formula, data)
    took <- replicate(3, sum(system.time(for (i in 1:10) lmer(formula, data))[1:2]))
    list(seconds = min(took))
"""


def grouped(rows: int, groups: int, terms: int) -> pd.DataFrame:
    """Groups of unequal sizes, in no order. A third of the terms matter, some of them barely."""
    random = np.random.default_rng(0)
    unit = random.permutation(
        np.append(np.arange(groups), random.integers(groups, size=rows - groups))
    )
    x = random.standard_normal((rows, terms)) + random.standard_normal((groups, terms))[unit]
    slopes = np.geomspace(0.5, 3 / np.sqrt(rows), terms // 3)
    noise = random.standard_normal(groups)[unit] + random.standard_normal(rows)
    data = pd.DataFrame(x, columns=[f"x{j}" for j in range(terms)])
    return data.assign(y=x[:, : len(slopes)] @ slopes + noise, unit=unit)


def cpu_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """The least of several calls, after one that warms up."""
    seconds = []
    for _ in range(1 + repeats):
        start = time.process_time()
        function()
        seconds.append(time.process_time() - start)
    return min(seconds[1:])


def absorbed() -> None:
    """The other options on the same rows have no target."""
    select = partial(pb.select, data=grouped(1_000_000, 100_000, 20), progress=False)
    plain = cpu_seconds(partial(select, "y ~ . - unit"))
    print(f"1,000,000 rows, 100,000 groups, 20 terms. The plain fit: {plain:.2f} s")
    tasks = {
        "absorb (target: under 2 times)": partial(select, "y ~ .", absorb="unit"),
        "absorb and cluster": partial(select, "y ~ .", absorb="unit", cluster="unit"),
        "robust errors": partial(select, "y ~ . - unit", errors="robust"),
        "random intercept": partial(select, "y ~ . + (1 | unit)"),
    }
    for name, task in tasks.items():
        seconds = cpu_seconds(task)
        print(f"  {name}: {seconds:.2f} s, {seconds / plain:.2f} times the plain fit")


def random_intercept() -> None:
    """lmer fits the model with every term."""
    print("10,000 rows, 15 terms, all 32,768 models. The target is under ten lmer fits.")
    for groups in (50, 1000):
        data = grouped(10_000, groups, 15)
        select = partial(pb.select, "y ~ . + (1 | unit)", data, method="enumerate", progress=False)
        ours, averaged = cpu_seconds(select), cpu_seconds(lambda: select().coefficients())  # noqa: B023
        line = f"  {groups:,} groups: {ours:.2f} s, or {averaged:.2f} s with the coefficients"
        if r_has("lme4"):
            ten = run_r(LMER, data)["seconds"]
            line += f"; ten lmer fits {ten:.2f} s; ours is worth {10 * ours / ten:.1f} fits"
        print(line)


def imputation() -> None:
    """Each term is missing in a twentieth of the rows."""
    for rows in (1000, 50_000):
        data = grouped(rows, rows // 10, 20).drop(columns="unit")
        gaps = data.mask(np.random.default_rng(1).random(data.shape) < 0.05).assign(y=data["y"])
        start = time.process_time()
        fit = pb.select("y ~ .", gaps, missing="impute", progress=False)
        print(
            f"Imputing 20 terms in {rows:,} rows {fit.details['imputations']:,} times: "
            f"{time.process_time() - start:.1f} s, to an error of {fit.inclusion_error.max():.2g}"
        )


if __name__ == "__main__":
    print(machine())
    random_intercept()
    absorbed()
    imputation()
