"""What the benchmarks share: timing, peers in R, and a description of the machine."""

import json
import platform
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from pepbayes.core.parallel import available_cores

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def best_of(function: Callable[[], object], repeats: int = 5, cpu: bool = False) -> float:
    """The least wall-clock or CPU seconds of several calls, after one that warms up."""
    function()
    seconds, clock = [], time.process_time if cpu else time.perf_counter
    for _ in range(repeats):
        start = clock()
        function()
        seconds.append(clock() - start)
    return min(seconds)


def peak_megabytes() -> float:
    """The most memory that this process has held, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def r_has(package: str) -> bool:
    """Whether R and one of its packages are installed."""
    check = f"quit(status = !requireNamespace('{package}', quietly = TRUE))"
    return bool(shutil.which("Rscript")) and not subprocess.run(["Rscript", "-e", check]).returncode


def run_r(code: str, data: pd.DataFrame) -> dict[str, Any]:
    """Run R code on the frame `data`; its last value, a named list of numbers, comes back."""
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder) / "data.csv", index=False)
        script = f"""
            data <- read.csv("data.csv")
            result <- local({{ {code} }})
            items <- sapply(result, function(x) paste(sprintf("%.17g", x), collapse = ","))
            writeLines(paste0("{{", paste0('"', names(result), '":[', items, "]", collapse = ","), "}}"), "out.json")
        """  # noqa: E501
        (Path(folder) / "run.R").write_text(script)
        subprocess.run(["Rscript", "run.R"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        result = json.loads((Path(folder) / "out.json").read_text())
    return {name: values[0] if len(values) == 1 else values for name, values in result.items()}


def machine() -> str:
    """The processor, its cores and the Python version."""
    from llvmlite.binding import get_host_cpu_name

    return f"{get_host_cpu_name()}, {available_cores()} cores, Python {platform.python_version()}"
