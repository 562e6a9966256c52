"""Binomial and Poisson selection: enumeration beside BAS, sampling, and growth with the data."""

import time

import numpy as np
import pandas as pd
from scipy.special import expit

import pepbayes as pb
from benchmarks.harness import best_of, machine, r_has, run_r

BAS_CALL = """
    library(BAS)
    run <- function() system.time(bas.glm(
        y ~ ., family = binomial(), data = data, betaprior = bic.prior(nrow(data)),
        modelprior = beta.binomial(1, 1), method = "BAS", n.models = 2^13))[[3]]
    list(seconds = min(replicate(3, run())))
"""


def simulated(n: int, p: int, family: str = "binomial", size: int = 1) -> pd.DataFrame:
    """Predictors with correlation 0.3, five of which have effects from strong to doubtful."""
    random = np.random.default_rng(0)
    x = np.sqrt(0.7) * random.standard_normal((n, p)) + np.sqrt(0.3) * random.normal(size=(n, 1))
    eta = x[:, :5] @ [0.8, -0.6, 0.4, -0.25, 0.15]
    y = random.poisson(size * np.exp(eta)) if family == "poisson" else random.random(n) < expit(eta)
    return pd.DataFrame(x).add_prefix("x").assign(y=1 * y)


def timed(data: pd.DataFrame, repeats: int = 3, **options: object) -> tuple[float, pb.Fit]:
    """The seconds of a whole call to `pb.select`, on one thread unless told otherwise.

    Without repeats there is no call to warm up either, so compiling must already be done.
    """
    options = {"family": "binomial", "threads": 1, "progress": False, **options}
    start = time.perf_counter()
    fit = pb.select("y ~ .", data, **options)
    once = time.perf_counter() - start
    return best_of(lambda: pb.select("y ~ .", data, **options), repeats) if repeats else once, fit


def enumeration() -> None:
    print("\nEnumeration of 8,192 logistic models, n = 500, p = 13")
    data = simulated(500, 13)
    ours = {}
    for prior, threads in [("dr-pep", 1), ("dr-pep", 2), ("bic", 1), ("dr-pep-hyper-delta", 1)]:
        repeats = 0 if "hyper" in prior else 5
        seconds, fit = timed(data, repeats, prior=prior, method="enumerate", threads=threads)
        ours[prior, threads] = seconds
        print(
            f"  {prior}, {threads} thread(s): {seconds:.3f} s, "
            f"{1e6 * seconds / 2**13:.1f} microseconds a model ({fit.details['algorithm']})"
        )
    if not r_has("BAS"):
        print("  R with BAS is not installed, so there is no comparison.")
        return
    seconds = run_r(BAS_CALL, data)["seconds"]
    print(
        f"  BAS bas.glm with BIC: {seconds:.2f} s, {1e6 * seconds / 2**13:.0f} microseconds a "
        f"model; dr-pep on one thread is {seconds / ours['dr-pep', 1]:.1f} times as fast"
    )


def sampling() -> None:
    print("\nSampling to an error of 0.005, n = 1,000, p = 100, one thread")
    for family, prior in [("binomial", "dr-pep"), ("poisson", "cr-pep")]:
        seconds, fit = timed(simulated(1000, 100, family), 2, family=family, prior=prior)
        print(
            f"  {family}, {prior}: {seconds:.2f} s, {fit.details['iterations']:,} iterations, "
            f"largest error {fit.inclusion_error.max():.4f} ({fit.details['algorithm']})"
        )


def growth() -> None:
    print("\nEnumeration of 1,024 logistic models under dr-pep, one thread")
    seconds = {
        n: timed(simulated(n, 10), 2, prior="dr-pep", method="enumerate")[0]
        for n in (10_000, 100_000)
    }
    for n, taken in seconds.items():
        print(f"  n = {n:,}: {taken:.2f} s")
    print(f"  ten times the rows take {seconds[100_000] / seconds[10_000]:.1f} times as long")

    print("\nEnumeration of 256 Poisson models under cr-pep, n = 100, one thread")
    published = {"prior": "cr-pep", "dispersion": 0, "sample_size": "rows"}
    for size in (1, 1000, 1_000_000):
        data = simulated(100, 8, "poisson", size)
        taken, fit = timed(data, family="poisson", **published)
        print(f"  total count {data.y.sum():.1e}: {taken:.3f} s ({fit.details['algorithm']})")


def small_calls() -> None:
    print("\nA whole call with 32 logistic models under dr-pep")
    for n in (25, 100, 1000, 10_000):
        print(f"  n = {n:,}: {1000 * timed(simulated(n, 5), 10, prior='dr-pep')[0]:.1f} ms")


def main() -> None:
    print(machine())
    enumeration()
    sampling()
    growth()
    small_calls()


if __name__ == "__main__":
    main()
