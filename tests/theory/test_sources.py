"""Every name and path in the map from the sources to the code exists."""

import operator
import re
from pathlib import Path

import pepbayes as pb

PAGE = (Path(__file__).parents[2] / "docs" / "sources.md").read_text(encoding="utf-8")


def test_the_public_names_exist():
    names = re.findall(r"`pb\.([\w.]+)", PAGE)
    assert names
    assert all(operator.attrgetter(*names)(pb))


def test_the_paths_exist():
    paths = re.findall(r"`(\w+/\w+\.py)`", PAGE)
    assert paths
    assert [path for path in paths if not (Path(pb.__file__).parent / path).exists()] == []
