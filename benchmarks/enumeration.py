"""Enumeration of linear models, beside the R packages in the same run."""

import time
from functools import partial
from itertools import combinations, islice

import numpy as np
import pandas as pd

import pepbayes as pb
from benchmarks.harness import SHARED_DATA, best_of, machine, r_has, run_r
from pepbayes.core import lanes
from pepbayes.core.arrays import Floats
from pepbayes.core.jit import kernel
from pepbayes.core.lanes import load, store

GROWTH = pb.datasets.growth()
FIRST_19 = GROWTH.iloc[:, :20]
R_CALLS = {
    "PEPBVS": 'PEPBVS::pep.lm(y ~ ., data, algorithmic.choice = "full enumeration")',
    "BMS": 'BMS::bms(data, mcmc = "enumerate", g = "UIP", user.int = FALSE)',
    "BAS": 'BAS::bas.lm(y ~ ., data, prior = "g-prior", alpha = nrow(data), n.models = 2^19,'
    ' method = "deterministic")',
}
# Vector operations of a model in the walk: 27 to weigh it, and about 13 to reach it. A fused
# multiply-add counts as one, as it does in the peak rate.
OPERATIONS_A_MODEL = 40


def r_seconds(package: str) -> float:
    """A peer's time for all models of the first 19 covariates."""
    code = f"loadNamespace('{package}'); list(seconds = system.time({R_CALLS[package]})[[3]])"
    return run_r(code, FIRST_19)["seconds"]


def numpy_seconds() -> float:
    """The same by least squares in NumPy, scaled up from 20,000 models of middling size."""
    x = FIRST_19.to_numpy() - FIRST_19.to_numpy().mean(axis=0)
    start = time.perf_counter()
    for model in islice(combinations(range(1, 20), 9), 20_000):
        np.linalg.lstsq(x[:, model], x[:, 0])
    return (time.perf_counter() - start) / 20_000 * 2**19


def baseline() -> tuple[str, float]:
    """The best peer to hand, and its seconds for 2^19 models."""
    for package in ("PEPBVS", "BMS"):
        if r_has(package):
            return package, r_seconds(package)
        print(f"{package} is not installed.")
    return "plain NumPy", numpy_seconds()


@kernel
def _multiply_add(rows: Floats, chains: int, count: int) -> None:
    a, b, c, d = load(rows, 0), load(rows, 1), load(rows, 2), load(rows, 3)
    if chains == 3:
        for _ in range(count):
            a, b, c = a * 0.5 + 0.5, b * 0.5 + 0.5, c * 0.5 + 0.5
    else:
        for _ in range(count):
            a, b, c, d = a * 0.5 + 0.5, b * 0.5 + 0.5, c * 0.5 + 0.5, d * 0.5 + 0.5
    store(rows, 0, a + b + c + d)


def peak_rate() -> float:
    """Fused multiply-adds of doubles that one core can do in a second."""
    rows, count = lanes.zeros(4), 10**7
    # Three chains fit AVX2's registers; AVX-512 needs four to hide the latency.
    return max(
        chains * lanes.LANES * count / best_of(partial(_multiply_add, rows, chains, count))
        for chains in (3, 4)
    )


def timed(data: pd.DataFrame, repeats: int, **options: object) -> tuple[float, pb.Fit]:
    """The seconds of a whole warm call, and its result."""
    fits, options = [], {"prior": "pep", **options}

    def call() -> None:
        fits.append(pb.select("y ~ .", data, method="enumerate", progress=False, **options))

    return best_of(call, repeats), fits[-1]


def main() -> None:
    """Print the figures."""
    print(machine())
    peer, peer_seconds = baseline()
    print(
        f"{peer}, 2^19 models: {peer_seconds:.1f} s, {peer_seconds / 2**19 * 1e9:,.0f} ns a model"
    )

    def report(label: str, data: pd.DataFrame, repeats: int) -> pb.Fit:
        seconds, fit = timed(data, repeats)
        ratio = fit.n_models.value / seconds / (2**19 / peer_seconds)
        print(
            f"{label}: {seconds:.3g} s, {seconds / fit.n_models.value * 1e9:.2f} ns a model, "
            f"{fit.details['share_skipped']:.0%} skipped, {ratio:,.0f} times {peer}'s rate"
        )
        return fit

    report("growth, 2^19 models", FIRST_19, 20)
    if r_has("BAS"):
        ours, theirs = timed(FIRST_19, 20, prior="g")[0], r_seconds("BAS")
        print(f"the same, g-prior: {ours:.3g} s; BAS {theirs:.2f} s; {theirs / ours:,.0f} times")
    else:
        print("BAS is not installed.")
    fit = report("growth, 2^28 models", GROWTH.iloc[:, :29], 5)
    fits = iter(
        [pb.select("y ~ .", GROWTH.iloc[:, :29], prior="pep", progress=False) for _ in range(2)]
    )
    print(f"its exact coefficients: {best_of(lambda: next(fits).average(), 1):.2f} s")

    if (SHARED_DATA / "ozone35.csv").exists():
        fit = report("ozone, 2^35 models", pd.read_csv(SHARED_DATA / "ozone35.csv"), 1)
        reference = pd.read_json(SHARED_DATA.parent / "reference" / "ozone35_exact.json")
        gap = (fit.inclusion - pd.Series(reference["cases"][0]["inclusion"])).abs().max()
        print(f"its largest gap from the reference inclusion probabilities: {gap:.1e}")
    else:
        print("The ozone data are not at hand.")

    (one, fit), (two, _) = (timed(GROWTH.iloc[:, :33], 3, threads=count) for count in (1, 2))
    print(f"2^32 models: {one:.2f} s on one thread, {two:.2f} s on two: {one / two:.2f} times")
    walked, peak = fit.details["vector_steps"] * lanes.LANES, peak_rate()
    print(
        f"one core peaks at {peak / 1e9:.0f} billion operations a second; the walk does about "
        f"{walked * OPERATIONS_A_MODEL / one / peak:.0%} of that, and "
        f"{fit.details['models_scored'] / walked:.0%} of its lanes hold a model that counts"
    )


if __name__ == "__main__":
    main()
