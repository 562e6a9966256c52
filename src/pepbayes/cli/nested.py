"""`pepbayes test`."""

import pepbayes as pb
from pepbayes.cli import options
from pepbayes.cli.options import Reading
from pepbayes.cli.output import show, show_json
from pepbayes.options import Coefficients, Model, Seed


def nested_test(
    file: str,
    full: str,
    reduced: str,
    /,
    *,
    prior: options.PriorFlags = Coefficients(),
    model: options.ModelFlags = Model(),
    seed: options.SeedFlags = Seed(),
    json: options.Json = False,
    quiet: options.Quiet = False,
    reading: Reading = Reading(),
) -> None:
    """Weigh a model against one nested in it, by their Bayes factor.

    Args:
        file: A CSV, TSV, Excel, Parquet, Stata or SPSS file, or - for standard input.
        full: The larger model, in quotes: "y ~ a + b".
        reduced: The smaller model: "y ~ a", or "y ~ 1".
    """
    data = reading.read(file, options.needed_columns(model, full, reduced))
    result = pb.bayes_factor(
        full, reduced, data, progress=not quiet, **options.keywords(model, prior, seed)
    )
    if json:
        show_json(result.to_dict())
    else:
        show(result.summary())
