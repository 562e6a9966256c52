"""Start-up time, memory, tall data and Ctrl-C. Each figure comes from a process of its own."""

import os
import signal
import subprocess
import sys
import tempfile
import time

from benchmarks.harness import SHARED_DATA, best_of, machine

PRELUDE = """
import time, numpy as np, pandas as pd, pepbayes as pb
from benchmarks.harness import peak_megabytes
growth = pb.datasets.growth()
pb.select("y ~ .", growth.iloc[:, :20])
"""
TALL = """
before = peak_megabytes()
values = np.random.default_rng(0).standard_normal((31, {n}))
values[0] += values[1] + 0.01 * values[2]
data = pd.DataFrame(values.T, columns=["y", *(f"x{{j}}" for j in range(30))], copy=False)
seconds = []
for _ in range(3):
    start = time.perf_counter()
    pb.select("y ~ .", data, progress=False)
    seconds.append(time.perf_counter() - start)
print(min(seconds), before * 1e6 / values.nbytes, peak_megabytes() * 1e6 / values.nbytes)
"""


def python(*arguments: str, **environment: str) -> str:
    """The output of a fresh interpreter."""
    options = {"check": True, "capture_output": True, "text": True, "env": os.environ | environment}
    return subprocess.run([sys.executable, *arguments], **options).stdout


def start_up() -> None:
    """Importing, help, and a small analysis without and with compiled code in the cache."""
    print(f"import pepbayes: {best_of(lambda: python('-c', 'import pepbayes')):.2f} s")
    print(f"pepbayes --help: {best_of(lambda: python('-m', 'pepbayes', '--help')):.2f} s")
    if not (path := SHARED_DATA / "uscrime.csv").exists():
        print("The crime data are not at hand.")
        return
    with tempfile.TemporaryDirectory() as cache:
        for run in ("first", "second"):
            start = time.perf_counter()
            python("-m", "pepbayes", "select", str(path), "y ~ .", NUMBA_CACHE_DIR=cache)
            print(f"{run} run on uscrime.csv: {time.perf_counter() - start:.1f} s")


def memory() -> None:
    """Peak memory against the number of models, and against the size of tall data."""
    python("-c", PRELUDE)  # compiling takes memory too
    for terms in (20, 30):
        code = f"pb.select('y ~ .', growth.iloc[:, :{terms + 1}]); print(peak_megabytes())"
        print(f"2^{terms} models: {float(python('-c', PRELUDE + code)):.0f} MB at peak")
    for n in (10**6, 10**7):
        seconds, before, peak = map(float, python("-c", PRELUDE + TALL.format(n=n)).split())
        print(
            f"{n:,} rows by 30: {seconds:.2f} s; the process peaks at {peak:.1f} times the data, "
            f"of which {before:.1f} is Python and its libraries"
        )


def interruption() -> None:
    """From Ctrl-C in a long enumeration until the process has ended."""
    code = PRELUDE + "pb.select('y ~ .', growth, method='enumerate')"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        start = time.perf_counter()
        process.send_signal(signal.SIGINT)
        process.communicate()
    print(f"Ctrl-C ends a run in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    print(machine())
    start_up()
    memory()
    interruption()
