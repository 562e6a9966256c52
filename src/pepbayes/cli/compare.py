"""`pepbayes compare`."""

from typing import Annotated

from cyclopts import Parameter

import pepbayes as pb
from pepbayes.cli import options
from pepbayes.cli.cluster import connect
from pepbayes.cli.options import MODEL, Reading
from pepbayes.cli.output import check_outputs, show, show_json
from pepbayes.options import Model, Search, Space


def compare(
    file: str,
    formula: str,
    /,
    *,
    prior: Annotated[list[str] | None, Parameter(group=MODEL, alias="--priors")] = None,
    model: options.ModelFlags = Model(),
    space: options.SpaceFlags = Space(),
    max_size: options.MaxSize = None,
    format: options.Format = None,
    json: options.Json = False,
    output: options.Output = None,
    quiet: options.Quiet = False,
    search: options.SearchFlags = Search(),
    scheduler: options.Scheduler = None,
    reading: Reading = Reading(),
) -> None:
    """Show how the inclusion probabilities depend on the prior.

    Args:
        file: A CSV, TSV, Excel, Parquet, Stata or SPSS file, or - for standard input.
        formula: The response and all candidate terms, in quotes: "y ~ .".
        prior: A prior to compare. Repeat it, or put commas between priors. By default, a spread
            of those that the family has.
    """
    from pepbayes.cli import tables
    from pepbayes.core.text import split_list
    from pepbayes.results.selection import json_ready

    options.check_one_format(json, format)
    check_outputs([output], [file])
    tables.check_endings([output])
    priors = prior and [name for given in prior for name in split_list(given)]
    with connect(scheduler) as executor:
        table = pb.compare_priors(
            formula,
            reading.read(file, options.needed_columns(model, formula)),
            priors,
            progress=not quiet,
            executor=executor,
            **options.keywords(model, space, search, max_size=max_size),
        )
    if json:
        show_json(
            {
                "formula": formula,
                "family": model.family,
                "n": table.attrs["n"],
                "inclusion": tables.by_row(table.drop(columns="verdict_changes").T),
                "inclusion_error": json_ready(table.attrs["errors"]),
                "verdict_changes": list(table.index[table["verdict_changes"]]),
                "notes": table.attrs["notes"],
            }
        )
    elif format:
        tables.show_table(table, format, table.attrs["notes"])
    else:
        show(tables.comparison_text(table))
    if output:
        pb.export_table(table, output)
