"""`pepbayes demo`."""

import shlex
from importlib.resources import files

import pepbayes as pb
from pepbayes.cli import options
from pepbayes.cli.output import show

_ENUMERATED_COLUMNS = 22

_INTRODUCTION = """\
Why do some economies grow faster? The data are the growth of 72 countries from 1960 to 1992, and
41 candidate explanations. Fernandez, Ley and Steel (2001), Journal of Applied Econometrics 16,
563-576, by way of the R package BMS (BSD 3-clause licence).

1. All 41 candidates. There are too many models to list in seconds, so chains sample them.
"""

_NEXT = """
Inclusion is the probability, given the data, that a term belongs in the model. To try next:

  DATA={path}
  pepbayes select "$DATA" "y ~ ." --coefficients --report growth.html
  pepbayes test "$DATA" "y ~ GDP60 + LifeExp + EquipInv" "y ~ GDP60 + LifeExp"
  pepbayes compare "$DATA" "y ~ GDP60 + LifeExp + EquipInv + Mining + Muslim + YrsOpen"

Then give the commands your own CSV, Excel, Parquet, Stata or SPSS file."""


def demo(*, quiet: options.Quiet = False) -> None:
    """Analyse data on economic growth, which ship with pepbayes."""
    show(_INTRODUCTION + "\n")
    data = pb.datasets.growth()
    show(pb.select("y ~ .", data, progress=not quiet).summary(terms=15, models=3))
    show(f"\n2. The first {_ENUMERATED_COLUMNS} candidates alone. Now no sampling is needed.\n\n")
    subset = data.iloc[:, : 1 + _ENUMERATED_COLUMNS]
    fit = pb.select("y ~ .", subset, method="enumerate", progress=not quiet)
    show(fit.summary(terms=10, models=3))
    show(_NEXT.format(path=shlex.quote(str(files(pb.datasets) / "fls.csv"))))
