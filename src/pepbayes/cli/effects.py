"""`pepbayes effects` and `pepbayes means`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

import pepbayes as pb
from pepbayes.cli import options
from pepbayes.cli.options import OUTPUT, Reading
from pepbayes.cli.output import check_outputs, show, show_json
from pepbayes.errors import OptionError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from pepbayes.results.fit import Fit

_AVERAGE = Group("Averaging", sort_key=1)
_COMPARISON = Parameter(group=Group("Comparison", sort_key=0))


@Parameter(name="*", group=_AVERAGE)
@dataclass(frozen=True)
class Averaging:
    by: list[str] | None = None
    """Columns whose levels split the rows into strata. Repeat it, or put commas between them."""

    at: list[str] | None = None
    """The levels or numbers to set the variable to, baseline first; given likewise."""

    level: float = 0.95
    """The probability of the intervals."""

    model: Literal["average", "best", "median"] = "average"
    """The average over all models, or a single one."""

    term: list[str] | None = None
    """Use the model with this term and the kept ones. Repeat it for several."""

    original_scale: bool = False
    """After log(y), use means of y."""

    per_exposure: bool = False
    """For counts, use rates for a unit of exposure."""

    time: list[float] | None = None
    """Survival to this time; by default to the quartiles of the event times. Repeat it for more."""

    frequencies: str | None = None
    """The column with the cases in each row, if not the one that was fitted."""

    def keywords(self, data: "pd.DataFrame", variable: str) -> dict[str, Any]:
        """For `Fit.means`."""
        if self.term and self.model != "average":
            raise OptionError("Give --model or --term, not both.")
        levels = set(data[variable].unique()) if self.at and variable in data else set()
        same = ("level", "original_scale", "per_exposure", "frequencies")
        return {name: getattr(self, name) for name in same} | {
            "data": data,
            "by": _items(self.by, data.columns),
            "at": _items(self.at, levels),
            "model": self.term or self.model,
            "times": self.time,
        }


def _items(given: list[str] | None, whole: Collection[object]) -> list[str] | None:
    from pepbayes.core.text import split_list

    return given and [x for text in given for x in ([text] if text in whole else split_list(text))]


@Parameter(name="*", group=OUTPUT)
@dataclass(frozen=True)
class Outputs:
    mc_errors: bool = False
    """Also give the Monte Carlo errors."""

    plot: Path | None = None
    """Draw the result in a .png, .svg or .pdf file."""

    format: options.Format = None
    json: options.Json = False
    output: options.Output = None
    quiet: options.Quiet = False


def effects(
    saved_fit: Path,
    file: str,
    variable: str,
    /,
    *,
    step: Annotated[float | None, _COMPARISON] = None,
    contrast: Annotated[Literal["baseline", "pairwise"], _COMPARISON] = "baseline",
    scale: Annotated[Literal["difference", "ratio", "odds-ratio"] | None, _COMPARISON] = None,
    averaging: Averaging = Averaging(),
    outputs: Outputs = Outputs(),
    reading: Reading = Reading(),
) -> None:
    """Say how much the mean response changes with a variable, through every term that uses it.

    Args:
        saved_fit: What `pepbayes select --save` wrote.
        file: The rows to average over, usually the fitted ones; or - for standard input.
        variable: The column to change.
        step: What is added to each row's number; by default 1.
        contrast: Each level against the baseline, or against each earlier one.
        scale: How two means are compared; by default by their difference.
    """
    fit, keywords = _prepared(saved_fit, file, variable, averaging, outputs, reading)
    table = fit.effects(variable, step=step, contrast=contrast, scale=scale, **keywords)
    _put_out(table, outputs, lambda ax: pb.plot.forest(table, ax), len(table))


def means(
    saved_fit: Path,
    file: str,
    variable: str,
    /,
    *,
    averaging: Averaging = Averaging(),
    outputs: Outputs = Outputs(),
    reading: Reading = Reading(),
) -> None:
    """Give the mean response with a variable set to each of its levels, or a number's quartiles.

    Args:
        saved_fit: What `pepbayes select --save` wrote.
        file: The rows to average over, usually the fitted ones; or - for standard input.
        variable: The column to set.
    """
    fit, keywords = _prepared(saved_fit, file, variable, averaging, outputs, reading)
    table = fit.means(variable, **keywords)
    _put_out(table, outputs, lambda ax: pb.plot.curve(fit, variable, ax, **keywords), None)


def _prepared(
    saved_fit: Path,
    file: str,
    variable: str,
    averaging: Averaging,
    outputs: Outputs,
    reading: Reading,
) -> tuple["Fit", dict[str, Any]]:
    from pepbayes.cli import tables

    options.check_one_format(outputs.json, outputs.format)
    check_outputs([outputs.output, outputs.plot], [saved_fit, file])
    tables.check_endings([outputs.output])
    if outputs.plot and outputs.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise OptionError(
            f"A plot's file ends in .png, .svg or .pdf, unlike {str(outputs.plot)!r}."
        )
    fit = pb.load(saved_fit, progress=not outputs.quiet)
    data = reading.read(file, fit.analysis.encoder.variables, like=fit.read_options)
    return fit, averaging.keywords(data, variable)


def _put_out(
    table: "pd.DataFrame", outputs: Outputs, draw: Callable[["Axes"], object], rows: int | None
) -> None:
    from pepbayes.cli import tables
    from pepbayes.results.effects import ERRORS
    from pepbayes.results.selection import json_ready

    plain = table if outputs.mc_errors else table.drop(columns=ERRORS)
    if outputs.json:
        show_json(json_ready(table.attrs | {"rows": table.reset_index().to_dict("records")}))
    elif outputs.format:
        tables.show_table(plain, outputs.format, table.attrs["notes"])
    else:
        show(tables.effects_text(table, outputs.mc_errors))
    if outputs.output:
        pb.export_table(plain, outputs.output)
    if outputs.plot:
        _save_plot(outputs.plot, draw, rows)


def _save_plot(path: Path, draw: Callable[["Axes"], object], rows: int | None) -> None:
    from matplotlib.figure import Figure

    from pepbayes.core.files import atomic_write
    from pepbayes.plot import style

    figure = Figure((style.WIDTH, min(style.height(rows), 100)), 150, layout="constrained")
    draw(figure.add_subplot())
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
