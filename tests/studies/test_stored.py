"""The results in the manual are the ones that today's code gives, on a few of their data sets."""

from pathlib import Path

import pandas as pd
import pytest

from studies import consistency, default, glm, normal, rows, runner, volume

STORED = Path(__file__).parents[2] / "docs" / "figures" / "studies"

TASKS = [
    ("consistency", consistency.Task("growing", "full", 100, 3)),
    ("consistency", consistency.Task("fixed", "reduced", 300, 0)),
    ("volume", volume.Task(10, "cr-pep")),
    ("normal", normal.Task(100, 2.5, 7)),
    ("normal", normal.Task(50, 0.01, 1)),
    ("glm", glm.Task("binomial", "medium", 0.75, 100, 2)),
    ("glm", glm.Task("poisson", "sparse", 0.0, 25, 4)),
    ("glm", glm.Task("poisson", "full", 0.75, 100, 5)),
    ("default", default.Task("20 levels of 5, SD 0.7", 11)),
    ("default", default.Task("6 x 6 x 6, a:b at SD 3, a:c at 0.6", 0)),
    ("default", default.Task("Overdispersed counts: 20 levels of 10", 3)),
    ("rows", rows.Task("30 groups of 10, ICC 0.5", 2)),
    ("rows", rows.Task("Serial panel of 30", 4)),
    ("rows", rows.Task("One outlying row", 6)),
    ("rows", rows.Task("8% of each term missing", 0)),
]


@pytest.mark.parametrize(("name", "task"), TASKS)
def test_a_task_gives_its_stored_rows(name, task):
    stored = runner.load(name, STORED)
    stored = stored[(stored[list(task._fields)] == list(task)).all(axis=1)].reset_index(drop=True)
    found = pd.DataFrame(runner.run_task(name, 0, task)[0]).select_dtypes("float")
    assert len(found) == len(stored) > 0
    pd.testing.assert_frame_equal(
        found, stored[found.columns], check_dtype=False, rtol=1e-4, atol=1e-6
    )
