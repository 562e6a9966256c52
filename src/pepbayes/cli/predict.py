"""`pepbayes predict`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

import pepbayes as pb
from pepbayes.cli import options
from pepbayes.cli.options import Reading
from pepbayes.cli.output import check_outputs, show_json, tell
from pepbayes.errors import OptionError, listing

_PREDICTION = Parameter(group=Group("Prediction", sort_key=1))


def predict(
    saved_fit: Path,
    file: str,
    /,
    *,
    model: Annotated[Literal["average", "best", "median"], _PREDICTION] = "average",
    term: Annotated[list[str] | None, _PREDICTION] = None,
    interval: Annotated[Literal["mean", "observation"], _PREDICTION] = "mean",
    level: Annotated[float, _PREDICTION] = 0.95,
    scale: Annotated[Literal["response", "rate", "link"], _PREDICTION] = "response",
    weights: Annotated[float | None, _PREDICTION] = None,
    trials: Annotated[int | None, _PREDICTION] = None,
    format: Annotated[
        options.Format, Parameter(help="How to print the table; csv by default.")
    ] = None,
    json: options.Json = False,
    output: options.Output = None,
    quiet: options.Quiet = False,
    reading: Reading = Reading(),
) -> None:
    """Predict new rows from a saved fit: one row of output for each of the file's.

    Args:
        saved_fit: What `pepbayes select --save` wrote.
        file: The new rows, or - for standard input.
        model: Predict from the average over all models, or from a single one.
        term: Predict from the model with this term and the kept ones. Repeat it for several.
        interval: For the mean response, or for a new observation.
        level: The probability of the interval.
        scale: response is a probability times the trials, or a rate times the exposure; rate is for
            one trial or unit of exposure; link is the linear predictor.
        weights: The precision weight of every new observation, in a weighted linear fit.
        trials: The number of trials of every row, in a binomial fit.
    """
    from pepbayes.cli import tables
    from pepbayes.results.selection import json_ready

    options.check_one_format(json, format)
    if term and model != "average":
        raise OptionError("Give --model or --term, not both.")
    check_outputs([output], [saved_fit, file])
    tables.check_endings([output])
    fit = pb.load(saved_fit, progress=not quiet)
    new = reading.read(file, fit.problem.encoder.variables, keep_empty_rows=True)
    table = fit.predict(
        new,
        level,
        model=term or model,
        interval=interval,
        scale=scale,
        weights=weights,
        trials=trials,
    )
    table.index = (table.index + 1).rename("row")
    if output:
        pb.export_table(table, output)
    if json:
        asked = {"response": fit.response, "interval": interval, "level": level, "scale": scale}
        show_json(json_ready(asked | {"predictions": table.reset_index().to_dict("records")}))
    elif format or not output:
        tables.show_table(table, format or "csv")
    if blank := list(table.index[table["mean"].isna()]):
        tell(
            f"{len(blank):,} of {len(table):,} rows got no prediction, because a needed value is "
            f"missing: row{'s' * (len(blank) > 1)} {listing(blank)}."
        )
