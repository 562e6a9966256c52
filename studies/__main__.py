"""The command `python -m studies`."""

import os
import sys
import time
from pathlib import Path
from typing import Annotated, Literal

import cyclopts

from studies import runner

OUTPUT = Path(__file__).parent / "output"
CORES = os.cpu_count() or 1
app = cyclopts.App(name="python -m studies", default_parameter=cyclopts.Parameter(negative=()))
AtLeast0 = Annotated[int, cyclopts.Parameter(validator=cyclopts.validators.Number(gte=0))]
AtLeast1 = Annotated[int, cyclopts.Parameter(validator=cyclopts.validators.Number(gte=1))]


@app.default
def main(
    *names: Literal[
        "consistency", "volume", "normal", "glm", "default", "coverage", "families", "rows"
    ],
    out: Path | None = None,
    tiny: bool = False,
    redraw: bool = False,
    workers: AtLeast1 = CORES,
    seed: AtLeast0 = 0,
) -> None:
    """Rerun the studies of the two source texts, and those of our own methods.

    Args:
        names: The studies to run; by default all.
        out: The folder for raw results, summaries and figures. By default it is studies/output,
            or studies/output/tiny.
        tiny: Use a few small data sets, to check that everything runs.
        redraw: Make the summaries and figures again from the raw results in the folder.
        workers: Processes. The results do not depend on it.
        seed: The seed of all the simulated data.
    """
    folder = out or (OUTPUT / "tiny" if tiny else OUTPUT)
    for name in names or runner.STUDIES:
        if not redraw:
            start = time.monotonic()
            cpu = runner.compute(name, folder, tiny, workers, seed)
            print(f"{name}: {time.monotonic() - start:.0f} s, {cpu:.0f} s of CPU", file=sys.stderr)
        elif not runner.raw_path(name, folder).exists():
            sys.exit(f"{folder} has no results of the study {name!r}. Run it without --redraw.")
        runner.present(name, folder)
    print(f"The results are in {folder}", file=sys.stderr)


if __name__ == "__main__":
    app()
