"""The sampler on genotypes and spectra, in CPU seconds beside susieR.

Name the parts to run, or give none for all. susieR needs minutes and 3 GB for `genotypes`.
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pepbayes as pb
from benchmarks import wide_data
from benchmarks.harness import machine, peak_megabytes, r_has, run_r

ROWS, EFFECTS, TRAITS = 1000, 5, 30
SUSIE = """
    x <- matrix(readBin("{path}", "{kind}", {count}, size = {size}), nrow(data)) + 0
    runs <- sapply(data, function(y) {{
        seconds <- sum(system.time(fit <- suppressMessages(susieR::susie(x, y)))[1:2])
        c(seconds, fit$pip)
    }})
    list(seconds = mean(runs[1, ]), inclusion = runs[-1, ])
"""


def timed(x: Any, y: Any, family: str = "gaussian") -> tuple[float, pb.Fit]:
    """A default fit and its CPU seconds, once the kernels are loaded."""
    pb.select_matrix(x[:100, :2100], y[:100], family, iterations=128, progress=False)
    start = time.process_time()
    fit = pb.select_matrix(x, y, family, progress=False)
    assert fit.details["stopped_by"] == "precision"
    return time.process_time() - start, fit


def susie(x: Any, traits: list[Any]) -> tuple[float, Any]:
    """Its mean seconds and inclusion probabilities by trait; NaN if it is not installed."""
    if not r_has("susieR"):
        return np.nan, np.full((len(traits), x.shape[1]), np.nan)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "x").write_bytes(x.tobytes("F"))
        kind = "double" if x.dtype == float else "integer"
        code = SUSIE.format(path=path, kind=kind, count=x.size, size=x.itemsize)
        found = run_r(code, pd.DataFrame(np.transpose(traits)))
    return found["seconds"], np.reshape(found["inclusion"], (len(traits), -1))


def simulated(columns: int, effects: int = EFFECTS, binary: bool = False) -> tuple[Any, Any, Any]:
    random = np.random.default_rng(0)
    x = wide_data.genotypes(ROWS, columns, random)
    return x, *wide_data.trait(x, effects, random, binary)


def genotypes() -> None:
    x, y, causal = simulated(100_000)
    (seconds, fit), (peer, inclusion) = timed(x, y), susie(x, [y])
    print(
        f"100,000 columns: {seconds:.1f} s; susieR {peer:.1f} s, {peer / seconds:.1f} times as long"
    )
    print(
        "  the true columns:",
        fit.inclusion.to_numpy()[causal].round(2),
        inclusion[0, causal].round(2),
    )


def million() -> None:
    smaller = timed(*simulated(100_000)[:2])[0]
    seconds = timed(*simulated(1_000_000)[:2])[0]
    print(
        f"1,000,000 columns: {seconds:.1f} s, {seconds / smaller:.1f} times that of 100,000; "
        f"{peak_megabytes():,.0f} MB at peak, of which the data are 1,000"
    )


def logistic() -> None:
    linear, many = (timed(*simulated(10_000, effects)[:2])[0] for effects in (EFFECTS, 15))
    seconds = timed(*simulated(10_000, binary=True)[:2], "binomial")[0]
    print(f"10,000 columns: linear {linear:.1f} s, and {many:.1f} s with 15 effects")
    print(f"  logistic {seconds:.1f} s, {seconds / linear:.1f} times the linear fit")


def calibration() -> None:
    random = np.random.default_rng(1)
    x = wide_data.genotypes(ROWS, 2500, random)
    traits, causal = zip(*(wide_data.trait(x, EFFECTS, random) for _ in range(TRAITS)), strict=True)
    truth = np.array([np.isin(np.arange(x.shape[1]), own) for own in causal])
    ours = np.array([pb.select_matrix(x, y, progress=False).inclusion for y in traits])
    theirs = susie(x, list(traits))[1]
    for name, inclusion in (("pepbayes", ours), ("susieR", theirs)):
        table = pd.DataFrame({"stated": inclusion.ravel(), "true": truth.ravel()})
        bins = table.groupby(pd.cut(table["stated"], [-1, 0.01, 0.1, 0.5, 0.9, 1]), observed=True)
        print(f"{name}: squared error {((inclusion - truth) ** 2).sum() / TRAITS:.3f} a trait")
        print(bins.sum().assign(columns=bins.size()).round(1))
    gap = ((ours - truth) ** 2 - (theirs - truth) ** 2).sum(axis=1)
    print(
        f"the difference is {gap.mean():.3f}, with the standard error {gap.std() / TRAITS**0.5:.3f}"
    )


def spectra() -> None:
    for seed in range(10):
        data = wide_data.spectra(np.random.default_rng(seed))
        x, y = data.drop(columns="y").to_numpy(), data["y"].to_numpy()
        (seconds, fit), peer = timed(x, y), susie(x, [y])[0]
        print(f"spectra: {seconds:.1f} s for {fit.inclusion.sum():.0f} terms; susieR {peer:.1f} s")


def square() -> None:
    x, y, _ = simulated(ROWS)
    print(f"1,000 columns: {timed(x, y)[0]:.1f} s; susieR {susie(x, [y])[0]:.1f} s")


def budget() -> None:
    x, y, _ = simulated(10_000)
    timed(x, y)
    start = time.process_time()
    fit = pb.select_matrix(x, y, precision=1e-5, progress=False)
    assert fit.details["stopped_by"] == "budget"
    print(f"10,000 columns: the default budget lasts {(time.process_time() - start) / 60:.1f} min")


PARTS = {
    part.__name__: part
    for part in (square, logistic, spectra, calibration, million, genotypes, budget)
}

if __name__ == "__main__":
    print(machine())
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
