"""`pepbayes test`."""

from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

import pepbayes as pb
from pepbayes.cli import options
from pepbayes.cli.options import MODEL, Reading, Response
from pepbayes.cli.output import show, show_json


def nested_test(
    file: str,
    full: str,
    reduced: str,
    /,
    *,
    prior: options.Prior = None,
    response: Response = Response(),
    seed: Annotated[int, Parameter(group=MODEL)] = 0,
    json: options.Json = False,
    quiet: options.Quiet = False,
    reading: Reading = Reading(),
) -> None:
    """Weigh a model against one nested in it, by their Bayes factor.

    Args:
        file: A CSV, TSV, Excel, Parquet, Stata or SPSS file, or - for standard input.
        full: The larger model, in quotes: "y ~ a + b".
        reduced: The smaller model: "y ~ a", or "y ~ 1".
        seed: Decides every random draw.
    """
    data = reading.read(file, response.columns(full, reduced))
    result = pb.bayes_factor(
        full, reduced, data, prior=prior, seed=seed, progress=not quiet, **asdict(response)
    )
    if json:
        show_json(result.to_dict())
    else:
        show(result.summary())
