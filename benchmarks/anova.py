"""A 2 x 3 x 2 x 4 factorial with four replicates and all its 167 models, beside anovaBF."""

import itertools
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

import pepbayes as pb
from benchmarks.harness import best_of, machine, r_has, run_r

TARGET = 500
ANOVA_BF = """
    data[1:4] <- lapply(data[1:4], factor)
    suppressMessages(library(BayesFactor))
    took <- system.time(found <- anovaBF(y ~ a * b * c * d, data, progress = FALSE))
    list(wall = took[[3]], cpu = took[[1]] + took[[2]], models = length(found) + 1)
"""


def factorial() -> pd.DataFrame:
    """Two main effects are beyond doubt, so the default prior also has to order its stages."""
    cells = itertools.product("pq", "pqr", "pq", "pqrs")
    data = pd.DataFrame([cell for cell in cells for _ in range(4)], columns=list("abcd"))
    a, b = data["a"] == "q", data["b"] == "r"
    noise = np.random.default_rng(0).standard_normal(len(data))
    return data.assign(y=0.8 * a + 0.7 * b + 1.0 * (a & (data["b"] == "q")) + noise)


def cpu_seconds(function: Callable[[], object], repeats: int = 30) -> float:
    """The mean over calls, with that of every thread."""
    start = time.process_time()
    for _ in range(repeats):
        function()
    return (time.process_time() - start) / repeats


def main() -> None:
    """From the table to every model's Bayes factor, and then to the printed summary."""
    data = factorial()

    def select() -> pb.Fit:
        return pb.select("y ~ a * b * c * d", data, progress=False)

    tasks = {
        "select": select,
        "with matched Bayes factors": lambda: select().matched_bf,
        "with the whole summary": lambda: select().summary(),
    }
    ours = {name: (best_of(task, 30), cpu_seconds(task)) for name, task in tasks.items()}
    peer = run_r(ANOVA_BF, data) if r_has("BayesFactor") else None
    print(f"pepbayes weighs {select().n_models} models. The target is {TARGET} times as fast.")
    for name, (wall, cpu) in ours.items():
        ratios = f": {peer['wall'] / wall:,.0f} and {peer['cpu'] / cpu:,.0f} times" if peer else ""
        print(f"{name}: {1e3 * wall:.1f} ms at best, {1e3 * cpu:.1f} CPU ms on average{ratios}")
    if peer:
        print(
            f"anovaBF: {peer['models']:.0f} models, {peer['wall']:.1f} s, {peer['cpu']:.1f} CPU s"
        )
    else:
        print("BayesFactor is not installed.")


if __name__ == "__main__":
    print(machine())
    main()
