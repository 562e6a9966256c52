"""All 2^41 models of the growth data. It resumes from the checkpoint named on the command line.

The inclusion probabilities go to docs/growth-exact.csv, beside those of a default sampling run.
"""

import sys
import time
from pathlib import Path

import pandas as pd

import pepbayes as pb
from benchmarks.harness import machine, peak_megabytes

TABLE = Path(__file__).parents[1] / "docs" / "growth-exact.csv"


def exact_inclusion() -> pd.Series:
    """The published result."""
    return pd.read_csv(TABLE, index_col="term")["exact"]


def main(checkpoint: str) -> None:
    """Enumerate, and write the table."""
    data = pb.datasets.growth()
    pb.select("y ~ .", data.iloc[:, :20])
    wall, cpu = time.perf_counter(), time.process_time()
    fit = pb.select("y ~ .", data, prior="pep", method="enumerate", checkpoint=checkpoint)
    print(machine())
    print(f"{time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} CPU s")
    print(f"{peak_megabytes():.0f} MB at peak; {fit.details}\n\n{fit}")
    sampled = pb.select("y ~ .", data, prior="pep", method="mcmc")
    columns = {
        "exact": fit.inclusion,
        "sampled": sampled.inclusion,
        "error": sampled.inclusion_error,
    }
    pd.DataFrame(columns).to_csv(TABLE, float_format="%.7f")


if __name__ == "__main__":
    main(sys.argv[1])
