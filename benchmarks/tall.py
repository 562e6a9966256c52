"""Tall data beside R's glm; predictions, random powers, first use and a long enumeration.

Times are CPU seconds. `python -m benchmarks.tall predictions` runs one part.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import pepbayes as pb
from benchmarks.glm import simulated
from benchmarks.harness import machine, r_has, run_r

SEEDS = 5  # the number of imaginary data sets that a fit needs varies
FIRST_USE = """
import numpy as np, pandas as pd, pepbayes as pb
data = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 7)), columns=list("yabcdef"))
print(pb.select("y ~ .", data.assign(y={response}), {options}))
"""


def cpu(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.process_time()
    result = function(*arguments, **options)
    return time.process_time() - start, result


def borderline(n: int, p: int, family: str, intercept: float = 0.0, seed: int = 0) -> pd.DataFrame:
    """Columns with correlation 0.3: five clear effects, and twenty of 2 to 5 standard errors."""
    random = np.random.default_rng(seed)
    x = np.sqrt(0.7) * random.standard_normal((n, p)) + np.sqrt(0.3) * random.normal(size=(n, 1))
    eta = intercept + x[:, :5] @ [0.5, -0.4, 0.3, -0.25, 0.2]
    v = np.exp(eta) if family == "poisson" else expit(eta) * expit(-eta)
    eta += x[:, 5:25] @ (np.linspace(2, 5, 20) * (-1) ** np.arange(20)) / np.sqrt(0.7 * v.sum())
    y = random.poisson(np.exp(eta)) if family == "poisson" else random.random(n) < expit(eta)
    return pd.DataFrame(x).add_prefix("x").assign(y=1 * y)


def select(data: pd.DataFrame, family: str, **options: Any) -> pb.Fit:
    return pb.select("y ~ .", data, family, threads=1, progress=False, **options)


def tall() -> None:
    print("\nSelection with coefficients on 100,000 rows, beside one fit by glm in R")
    for family in ("binomial", "poisson"):
        select(borderline(20_000, 25, family), family).coefficients()
    for family, p, intercept in [
        *((family, p, 0.0) for family in ("binomial", "poisson") for p in (60, 100)),
        ("binomial", 100, -4.8),
    ]:
        data = borderline(100_000, p, family, intercept)
        search, fit = cpu(select, data, family)
        seconds, peer = search + cpu(fit.coefficients)[0], ""
        if r_has("stats"):
            call = f"list(seconds = sum(system.time(glm(y ~ ., {family}, data))[1:2]))"
            glm = run_r(call, data.round(6))["seconds"]
            peer = f" = {seconds / glm:.1f} glm fits of {glm:.2f} s"
        print(
            f"  {family}, {p} columns, mean {data.y.mean():.2f}: {seconds:.2f} s{peer}; largest "
            f"error {fit.inclusion_error.max():.4f}, gap {fit.details.get('gap', 0):.4f}"
        )


def predictions() -> None:
    print("\nPredictions of 5,000 rows from 10,000 draws, in microseconds a row")
    for family, p in [("binomial", 10), ("binomial", 40), ("poisson", 10), ("gaussian", 10)]:
        fit, new = select(simulated(500, p, family), family), simulated(5000, p, family)
        fit.predict(new[:5], interval="none")
        slow, quick = (cpu(fit.predict, new, interval=kind)[0] for kind in ("mean", "none"))
        print(
            f"  {family}, {p} columns: {200 * slow:.0f} with intervals and {200 * quick:.1f} "
            f"without, {slow / quick:.0f} times as fast"
        )


def powers() -> None:
    print("\nPEP priors on imaginary data")
    random = np.random.default_rng(0)
    x = random.normal(size=(100_000, 8))
    y = random.poisson(np.exp(x[:, :4] @ [1, -0.7, 0.5, 0.02] - 2))
    for family, prior, data in [
        ("binomial", "dr-pep-hyper-delta", simulated(500, 13)),
        ("binomial", "cr-pep-hyper-delta", simulated(500, 13)),
        ("poisson", "cr-pep", pd.DataFrame(x).add_prefix("x").assign(y=y)),
    ]:
        select(data[["x0", "y"]][:100], family, prior=prior)
        runs = [cpu(select, data, family, prior=prior, seed=seed) for seed in range(SEEDS)]
        seconds, fit = np.mean([run[0] for run in runs]), runs[0][1]
        print(
            f"  {family}, {prior}, {fit.n:,} rows, {len(fit.terms)} columns: {seconds:.1f} s, "
            f"largest error {fit.inclusion_error.max():.4f} ({fit.details['algorithm']})"
        )


def first_use() -> None:
    print("\nA whole process, with an empty cache and then again")
    for name, response, options in [
        ("logistic", "1 * (data.y > data.a)", "'binomial'"),
        ("sampler", "data.y + data.a", "method='mcmc'"),
    ]:
        with tempfile.TemporaryDirectory() as cache:
            code, times = FIRST_USE.format(response=response, options=options), []
            for _ in range(2):
                before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
                environment = os.environ | {"NUMBA_CACHE_DIR": cache}
                command = [sys.executable, "-c", code]
                subprocess.run(command, env=environment, check=True, capture_output=True)
                times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
        print(f"  {name}: {times[0]:.1f} s, then {times[1]:.1f} s")


def enumeration() -> None:
    growth = pb.datasets.growth()
    names = ["y", *growth.columns.drop("y")]
    select(growth[names[:19]], "gaussian")
    seconds, fit = cpu(select, growth[names[:36]], "gaussian", prior="pep", method="enumerate")
    share = fit.details["share_skipped"]
    print(f"\nThe growth data's first 35 terms: {seconds:.1f} s, {share:.0%} skipped")


def main() -> None:
    print(machine())
    for part in (tall, predictions, powers, first_use, enumeration):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()


if __name__ == "__main__":
    main()
