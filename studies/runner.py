"""Run a study's tasks in parallel, save the raw results, and make figures from what was saved."""

import multiprocessing
import os
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import track

from studies import consistency, coverage, default, drawing, families, glm, normal, rows, volume

STUDIES = {
    "consistency": consistency,
    "volume": volume,
    "normal": normal,
    "glm": glm,
    "default": default,
    "coverage": coverage,
    "families": families,
    "rows": rows,
}


def raw_path(name: str, folder: Path) -> Path:
    """Where a study's raw results are kept."""
    return folder / f"{name}.csv.gz"


def run_task(name: str, seed: int, task: Any) -> tuple[list[dict[str, Any]], float]:
    """A task's rows and CPU seconds. Its random numbers depend on the seed and the task alone."""
    start = time.process_time()
    random = np.random.default_rng([seed, zlib.crc32(repr(task).encode())])
    found = [task._asdict() | row for row in STUDIES[name].run(task, random)]
    return found, time.process_time() - start


def compute(name: str, folder: Path, tiny: bool, workers: int, seed: int) -> float:
    """Run a study and save its raw results. Returns the CPU seconds that its tasks took."""
    folder.mkdir(parents=True, exist_ok=True)
    tasks, work = STUDIES[name].tasks(tiny), partial(run_task, name, seed)
    with ExitStack() as stack:
        results = map(work, tasks)
        if workers > 1:
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each worker has one core
            pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
            stack.callback(pool.shutdown, cancel_futures=True)
            results = pool.map(work, tasks)
        done, console = [], Console(stderr=True)
        for result in track(results, name, total=len(tasks), console=console):
            done.append(result)
            if not console.is_terminal and len(done) % 200 == 0:  # a log file gets no live bar
                console.print(f"{name}: {len(done):,} of {len(tasks):,} tasks")
    pd.DataFrame([row for found, _ in done for row in found]).to_csv(
        raw_path(name, folder),
        index=False,
        float_format="%.5g",
        compression={"method": "gzip", "mtime": 0},  # so that a rerun gives the same bytes
    )
    return sum(seconds for _, seconds in done)


def load(name: str, folder: Path) -> pd.DataFrame:
    """A study's raw results. Only an empty cell is missing: "null" names a scenario."""
    return pd.read_csv(raw_path(name, folder), keep_default_na=False, na_values=[""])


def present(name: str, folder: Path) -> None:
    """Write a study's summary table and figures."""
    study, results = STUDIES[name], load(name, folder)
    study.summarise(results).to_csv(folder / f"{name}-summary.csv", float_format="%.4g")
    with drawing.style():
        for title, figure in study.draw(results).items():
            drawing.save(figure, folder / f"{title}.png")
