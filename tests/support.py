"""Access to the suite's inputs: small synthetic cases, reference values and public data sets."""

import json
from pathlib import Path

import pandas as pd
import pytest

CASES = Path(__file__).parent / "cases"
REFERENCE = Path(__file__).parent / "reference"
PUBLIC = Path(__file__).parents[2] / "shared" / "data"


def case(name):
    return pd.read_csv(CASES / f"{name}.csv")


def reference(name):
    return json.loads((REFERENCE / f"{name}.json").read_text())


def public(name):
    """A public data set whose licence keeps it out of this repository."""
    path = PUBLIC / f"{name}.csv"
    if not path.exists():
        pytest.skip(f"{name}.csv is not distributed with pepbayes and ../shared/data is absent")
    return pd.read_csv(path)
