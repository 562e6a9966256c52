"""`pepbayes predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

import pepbayes as pb
from pepbayes.cli import options
from pepbayes.cli.options import Reading
from pepbayes.cli.output import check_outputs, show_json, tell
from pepbayes.errors import DataError, OptionError, listing, suggestion

if TYPE_CHECKING:
    import pandas as pd

    from pepbayes.results.fit import Fit

_PREDICTION = Parameter(group=Group("Prediction", sort_key=1))


def predict(
    saved_fit: Path,
    file: str,
    /,
    *,
    model: Annotated[Literal["average", "best", "median"], _PREDICTION] = "average",
    term: Annotated[list[str] | None, _PREDICTION] = None,
    interval: Annotated[Literal["mean", "observation", "none"], _PREDICTION] = "mean",
    level: Annotated[float, _PREDICTION] = 0.95,
    scale: Annotated[Literal["response", "rate", "link", "original"], _PREDICTION] = "response",
    weights: Annotated[str | None, _PREDICTION] = None,
    trials: Annotated[str | None, _PREDICTION] = None,
    time: Annotated[list[float] | None, _PREDICTION] = None,
    curve: Annotated[bool, _PREDICTION] = False,
    format: Annotated[
        options.Format, Parameter(help="How to print the table; csv by default.")
    ] = None,
    json: options.Json = False,
    output: options.Output = None,
    quiet: options.Quiet = False,
    reading: Reading = Reading(),
) -> None:
    """Predict new rows from a saved fit: one row of output for each of the file's.

    An ordinal fit gives a row for each class, and a Cox fit for each time.

    Args:
        saved_fit: What `pepbayes select --save` wrote.
        file: The new rows, or - for standard input.
        model: Predict from the average over all models, or from a single one.
        term: Predict from the model with this term and the kept ones. Repeat it for several.
        interval: For the mean response, or for a new observation; none is far quicker.
        level: The probability of the interval.
        scale: response is a probability times the trials, or a rate times the exposure; rate is for
            one trial or unit of exposure; link is the linear predictor; original is y, if the
            response is log(y).
        weights: The precision weights of new observations: a column, or one number for all.
        trials: The rows' trials, in a binomial fit: a column, or one number for all.
        time: Predict survival to this time; by default to the quartiles of the event times. Repeat
            it for several.
        curve: Predict the whole survival curve.
    """
    from pepbayes.cli import tables
    from pepbayes.results.selection import json_ready

    options.check_one_format(json, format)
    if term and model != "average":
        raise OptionError("Give --model or --term, not both.")
    if time and curve:
        raise OptionError("Give --time or --curve, not both.")
    check_outputs([output], [saved_fit, file])
    tables.check_endings([output])
    fit = pb.load(saved_fit, progress=not quiet)
    needed = fit.analysis.encoder.variables
    new = reading.read(file, needed, keep_empty_rows=True, like=fit.read_options)
    table = fit.predict(
        new,
        level,
        model=term or model,
        interval=interval,
        scale=scale,
        weights=_column_or_number(weights, new),
        trials=_column_or_number(trials, new),
        times="all" if curve else time,
    )
    table = table.rename(index=lambda row: row + 1, level=0)
    table.index.names = ["row", *table.index.names[1:]]
    if output:
        pb.export_table(table, output)
    if json:
        asked = {"response": fit.response, "interval": interval, "level": level, "scale": scale}
        show_json(json_ready(asked | {"predictions": table.reset_index().to_dict("records")}))
    elif format or not output:
        tables.show_table(table, format or "csv")
    _warn_of_codes(fit, new)
    _tell_of_unseen_groups(fit, new)
    unknown = table["mean"].isna().groupby(level=0).agg(["all", "any"])
    if (unknown["any"] != unknown["all"]).any():
        tell("Survival is left empty at times beyond the last follow-up.")
    if blank := list(unknown.index[unknown["all"]]):
        tell(
            f"{len(blank):,} of {len(new):,} rows got no prediction, because a needed value is "
            f"missing or no fitted row is like it: row{'s' * (len(blank) > 1)} {listing(blank)}."
        )


def _tell_of_unseen_groups(fit: "Fit", new: "pd.DataFrame") -> None:
    """A misspelt label would otherwise pass for a new group."""
    import numpy as np

    from pepbayes.io.table import Rows, Table

    structure, table = fit.analysis.encoder.structure, Table(new)
    if name := structure.random_intercept:
        rows = Rows(table, np.flatnonzero(~table.missing(name)))
        if unseen := (rows.positions[structure.groups_of(rows) < 0] + 1).tolist():
            tell(
                f"{len(unseen):,} of {len(new):,} rows have a new {name}, whose effect is unknown: "
                f"row{'s' * (len(unseen) > 1)} {listing(unseen)}."
            )


def _warn_of_codes(fit: "Fit", new: "pd.DataFrame") -> None:
    """A code such as -999 spoils only its own row's prediction, so it is not refused."""
    import numpy as np

    from pepbayes.formula.factors import check_columns
    from pepbayes.io.table import Rows, Table

    factors = (factor for block in fit.analysis.encoder.blocks for factor in block.factors)
    names = set(new)
    used = [each.expression for each in factors if names.issuperset(each.expression.variables)]
    try:
        check_columns(used, Rows(Table(new), np.arange(len(new))), [])
    except DataError as warning:
        tell(str(warning))


def _column_or_number(text: str | None, new: "pd.DataFrame") -> str | float | None:
    try:
        return text if text is None or text in new else float(text)
    except ValueError:
        raise DataError(
            f"{text!r} is neither a number nor a column of the file.{suggestion(str(text), new)}"
        ) from None
