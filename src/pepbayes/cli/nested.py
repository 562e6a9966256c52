"""`pepbayes test`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import pepbayes as pb
from pepbayes.cli import options
from pepbayes.cli.options import MODEL, OUTPUT, Reading
from pepbayes.cli.output import check_outputs, show, show_json
from pepbayes.core.checks import check_number
from pepbayes.options import Coefficients, Hypothesis, Model, Seed


def nested_test(
    file: str,
    full: str,
    reduced: str,
    /,
    *,
    prior: options.PriorFlags = Coefficients(),
    model: options.ModelFlags = Model(),
    hypothesis: Annotated[Hypothesis, Parameter(name="*", group=MODEL)] = Hypothesis(),
    seed: options.SeedFlags = Seed(),
    level: Annotated[float, Parameter(group=OUTPUT)] = 0.95,
    report: Annotated[Path | None, Parameter(group=OUTPUT)] = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
    reading: Reading = Reading(),
) -> None:
    """Weigh a model against one nested in it, by their Bayes factor.

    Args:
        file: A CSV, TSV, Excel, Parquet, Stata or SPSS file, or - for standard input.
        full: The larger model, in quotes: "y ~ a + b".
        reduced: The smaller model: "y ~ a", "y ~ 1", or "y ~ 0" for a one-sample or paired test.
        level: The probability of the estimates' intervals.
        report: Write a self-contained HTML report, with 95% intervals, to this file.
    """
    check_outputs([report], [file])
    check_number("--level", level, below=1)
    data = reading.read(file, options.needed_columns(model, full, reduced))
    keywords = options.keywords(model, prior, hypothesis, seed)
    result = pb.bayes_factor(full, reduced, data, progress=not quiet, **keywords)
    if json:
        show_json(result.to_dict(level))
    else:
        show(result.summary(level))
    if report:
        pb.write_report(result, report)
