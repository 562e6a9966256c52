"""The sampler's efficiency on the growth data beside PEPBVS's."""

import time

import numpy as np

import pepbayes as pb
from benchmarks.growth_exact import exact_inclusion
from benchmarks.harness import machine, r_has, run_r

SEEDS = 100  # one slow mode makes most of the error, so fewer give a noisy figure
PEER_SEEDS = 6
PEPBVS = f"""
    runs <- sapply(seq_len({PEER_SEEDS}), function(seed) {{
        set.seed(seed)
        seconds <- sum(system.time(fit <- PEPBVS::pep.lm(y ~ ., data))[1:2])
        c(seconds, fit$inc.probs)
    }})
    list(seconds = mean(runs[1, ]), inclusion = runs[-1, ])
"""


def efficiency() -> None:
    """CPU seconds times the mean squared error of default runs, against the exact answer."""
    data, truth = pb.datasets.growth(), exact_inclusion().to_numpy()
    pb.select("y ~ .", data, prior="pep", iterations=1000)
    start = time.process_time()
    fits = [
        pb.select("y ~ .", data, prior="pep", seed=seed, progress=False) for seed in range(SEEDS)
    ]
    seconds = (time.process_time() - start) / SEEDS
    gaps = np.array([fit.inclusion for fit in fits]) - truth
    ours = seconds * np.mean(gaps**2)
    covered = np.mean(np.abs(gaps) <= 2 * np.array([fit.inclusion_error for fit in fits]))
    print(f"pepbayes: {seconds:.2f} CPU s x mean squared error {np.mean(gaps**2):.2g} = {ours:.2g}")
    print(f"two Monte Carlo errors cover the exact value in {covered:.1%} of the cases")
    if not r_has("PEPBVS"):
        print("PEPBVS is not installed.")
        return
    peer = run_r(PEPBVS, data)
    error = np.mean((np.reshape(peer["inclusion"], (PEER_SEEDS, -1)) - truth) ** 2)
    theirs = peer["seconds"] * error
    print(f"PEPBVS: {peer['seconds']:.1f} CPU s x {error:.2g} = {theirs:.2g}")
    print(f"ours is {theirs / ours:,.0f} times lower")


if __name__ == "__main__":
    print(machine())
    efficiency()
