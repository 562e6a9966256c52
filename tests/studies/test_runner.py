"""The tiny version of every study, through the command."""

import pandas as pd
import pytest
from PIL import Image

from studies import runner
from studies.__main__ import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("studies")
    main(out=out, tiny=True, workers=1)
    return out


def test_every_study_leaves_its_figures_and_tables(folder):
    assert {path.stem for path in folder.glob("*.png")} == {
        *(f"consistency-table-{table}" for table in (1, 2, 3)),
        *("volume", "normal-probability", "normal-evidence"),
        *("glm-logistic", "glm-poisson", "glm-refusals"),
        *("default", "coverage", "rows"),
    }
    assert all(Image.open(path).width > 800 for path in folder.glob("*.png"))
    rows = {name: len(pd.read_csv(folder / f"{name}-summary.csv")) for name in runner.STUDIES}
    assert (rows["consistency"], rows["normal"], rows["glm"]) == (5 * 4, 8 * 11, 16 * (9 + 7))
    assert (rows["default"], rows["coverage"]) == (30 * 6 + 14 * 4, 5 * 2)


def test_separated_data_are_refused_by_the_comparison_priors_alone(folder):
    refused = runner.load("glm", folder).dropna(subset="refusal")
    assert set(refused["prior"]) == {"g", "hyper-g", "hyper-g-n"}
    assert refused["refusal"].str.contains("separat").all()
    assert pd.read_csv(folder / "glm-summary.csv")["refused"].sum() == len(refused)


def test_results_depend_on_the_seed_and_not_on_the_workers(folder, tmp_path):
    expected = runner.raw_path("consistency", folder).read_bytes()
    for workers, seed in ((2, 0), (1, 1)):
        runner.compute("consistency", tmp_path, True, workers, seed)
        assert (runner.raw_path("consistency", tmp_path).read_bytes() == expected) == (seed == 0)


def test_redrawing_needs_only_the_raw_results(folder, tmp_path):
    with pytest.raises(SystemExit, match="no results of the study 'volume'"):
        main("volume", out=tmp_path, redraw=True)
    runner.raw_path("volume", tmp_path).write_bytes(runner.raw_path("volume", folder).read_bytes())
    main("volume", out=tmp_path, redraw=True)
    assert (tmp_path / "volume.png").read_bytes() == (folder / "volume.png").read_bytes()
