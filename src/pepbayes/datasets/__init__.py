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


def election() -> pd.DataFrame:
    """The expected `vote`, Clinton or Dole, of 944 people before the US election of 1996.

    `party` runs from 0 (strong Democrat) to 6 (strong Republican). `own_view`, `clinton_view` and
    `dole_view` place oneself and the candidates from 1 (extremely liberal) to 7 (extremely
    conservative). `education` (1 to 7) and `income` (1 to 24) are ordered bands, `tv_news` is how
    often a week one watches it, and `population` that of one's town, in thousands.

    From the American National Election Studies, by way of statsmodels. Public domain.
    """
    return _read("election.csv")


def visits() -> pd.DataFrame:
    """Outpatient `visits` to a doctor, in 1,010 records of the RAND Health Insurance Experiment.

    The insurance plan is described by `log_coinsurance` (log of 1 plus the percentage that the
    patient pays), `deductible` (1 if it has an individual one), `log_incentive` (of the payment
    for taking part) and `log_cap` (of the spending at which the patient's payments stop). The
    person is described by `limited` (1 for a physical limitation), chronic `diseases` and
    self-rated `health`.

    Collected by the RAND Corporation; every twentieth record of statsmodels' copy. Public domain.
    """
    return _read("visits.csv")


def arrests() -> pd.DataFrame:
    """The `week` of first `arrest` (1), or 52 without one (0), of 432 men released from prison.

    Half were given financial `aid`, at random. Also known are their `age`, earlier `convictions`,
    and whether they had `worked` full time, were `married`, or were released on `parole`.

    From Rossi, Berk and Lenihan (1980), Money, Work, and Crime, by way of lifelines (MIT licence).
    """
    return _read("arrests.csv")


def sleep() -> pd.DataFrame:
    """Hours of sleep that each of ten `patient`s gained under `hyoscyamine` and under `hyoscine`.

    From Student (1908), Biometrika 6, 1-25, after Cushny and Peebles (1905). Public domain.
    """
    return _read("sleep.csv")


def recall() -> pd.DataFrame:
    """A simulated 2 x 3 x 2 experiment on the `words` that 120 people recall from a list.

    Each studies by one `method` (reread or quiz), in one `room` (quiet or music), and is tested
    after one `delay` (hour, day or week). Method and delay interact. Room and `age` have no effect.
    """
    return _read("recall.csv")


def walking() -> pd.DataFrame:
    """A simulated trial: the `distance` in metres that 60 `patient`s walk, at up to five visits.

    Each has one `therapy`, intensive or usual, and is measured in each `week` 0, 3, 6, 9 and 12.
    Week, `age` and the day's `pain` matter, and therapy changes the gain for each week. `sex`,
    `smoker`, `bmi` and the last night's `sleep` have no effect.
    """
    return _read("walking.csv")
