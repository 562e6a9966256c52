"""Data sets that ship with pepbayes. CREDITS.md, beside this file, has sources and licences."""

from importlib.resources import files

import pandas as pd


def _read(name: str) -> pd.DataFrame:
    with (files(__name__) / name).open("rb") as file:
        return pd.read_csv(file)


def growth() -> pd.DataFrame:
    """Economic growth `y` of 72 countries from 1960 to 1992, and 41 candidate explanations.

    From Fernandez, Ley and Steel (2001), Journal of Applied Econometrics 16, 563-576, by way of
    the R package BMS (BSD 3-clause licence).
    """
    return _read("fls.csv")
