"""`pepbayes select` and `pepbayes select-summary`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import pepbayes as pb
from pepbayes.cli import options
from pepbayes.cli.cluster import connect
from pepbayes.cli.options import MODEL, OUTPUT, Reading
from pepbayes.cli.output import check_outputs, show, show_json
from pepbayes.core.checks import check_count, check_number
from pepbayes.errors import DataError, OptionError, suggestion
from pepbayes.options import MOST_MODELS, Coefficients, Model, Settings, Space

if TYPE_CHECKING:
    import pandas as pd

    from pepbayes.results.fit import Fit


@Parameter(name="*", group=OUTPUT)
@dataclass(frozen=True)
class Results:
    coefficients: bool = False
    """Also give the coefficients, averaged over models, with any odds or rate ratios."""

    center: Annotated[bool, Parameter(negative="--no-center")] = True
    """Centre the parts of interactions. If not, they are raw products, as in lm."""

    credible_sets: bool = False
    """Also give the sets of correlated terms of which at least one is probably in the model."""

    level: float = 0.95
    """The probability of the intervals and the credible sets."""

    if_included: bool = False
    """Add to the coefficients their values in the models that hold them."""

    mc_errors: bool = False
    """Add to the coefficients their Monte Carlo errors."""

    terms: int = 50
    """How many of the most probable terms to list."""

    models: int = 10
    """How many of the most probable models to list."""

    format: options.Format = None
    json: options.Json = False

    save: Path | None = None
    """Save the fit to this file, for `pepbayes predict` or `pb.load`."""

    save_rows: bool = False
    """Keep the rows in the saved fit, for other models than the average, best and median."""

    report: Path | None = None
    """Write a self-contained HTML report to this file."""

    exposure: str | None = None
    """The variable whose effect leads the report; by default the kept ones."""

    export_inclusion: Path | None = None
    """Write the inclusion probabilities to a .csv, .tsv, .md or .tex file."""

    export_models: Path | None = None
    """Write the most probable models likewise."""

    export_coefficients: Path | None = None
    """Write the coefficients likewise."""

    @property
    def exports(self) -> list[Path | None]:
        return [self.export_inclusion, self.export_models, self.export_coefficients]

    @property
    def need_average(self) -> bool:
        return any([self.coefficients, self.save, self.report, self.export_coefficients])

    def table(self, fit: "Fit") -> "pd.DataFrame":
        """The coefficients, as asked for."""
        return fit.coefficient_table(
            self.level, center=self.center, if_included=self.if_included, errors=self.mc_errors
        )

    def check(self) -> None:
        """Refuse now what would otherwise fail after the search."""
        from pepbayes.cli.tables import check_endings

        options.check_one_format(self.json, self.format)
        if self.format and self.coefficients and self.credible_sets:
            raise OptionError("--format prints one table: give --coefficients or --credible-sets.")
        if self.save_rows and not self.save:
            raise OptionError("--save-rows needs --save.")
        if self.exposure and not self.report:
            raise OptionError("--exposure needs --report.")
        if (self.mc_errors or self.if_included) and not (
            self.coefficients or self.export_coefficients
        ):
            raise OptionError("--mc-errors and --if-included need --coefficients or their export.")
        check_number("--level", self.level, below=1)
        check_count("--terms", self.terms)
        check_count("--models", self.models, most=MOST_MODELS)
        check_endings(self.exports)


def select(
    file: str,
    formula: str,
    /,
    *,
    prior: options.PriorFlags = Coefficients(),
    model: options.ModelFlags = Model(),
    space: options.SpaceFlags = Space(),
    max_size: options.MaxSize = None,
    results: Results = Results(),
    quiet: options.Quiet = False,
    search: options.SettingsFlags = Settings(),
    scheduler: options.Scheduler = None,
    reading: Reading = Reading(),
) -> None:
    """Find which terms of a regression matter, and how sure one can be.

    Args:
        file: A CSV, TSV, Excel, Parquet, Stata or SPSS file, or - for standard input.
        formula: The response and all candidate terms, in quotes: "y ~ ." or "y ~ a + log(b)".
    """

    def run(**shared: Any) -> "Fit":
        table = reading.read(file, options.needed_columns(model, formula))
        if (name := results.exposure) and name not in table:
            raise OptionError(f"--exposure {name!r} is not a column.{suggestion(name, table)}")
        chosen = options.keywords(model, prior, space, max_size=max_size)
        return pb.select(formula, table, **chosen, **shared)

    _carry_out(run, file, results, search, scheduler, quiet)


def select_summary(
    file: str,
    /,
    *,
    n: Annotated[int, Parameter(name="--n", group=MODEL)],
    response: Annotated[str, Parameter(group=MODEL)],
    means: Annotated[str | None, Parameter(group=MODEL)] = None,
    sd: Annotated[str | None, Parameter(group=MODEL)] = None,
    prior: options.PriorFlags = Coefficients(),
    space: options.SpaceFlags = Space(),
    max_size: options.MaxSize = None,
    results: Results = Results(),
    quiet: options.Quiet = False,
    search: options.SettingsFlags = Settings(),
    scheduler: options.Scheduler = None,
    reading: Reading = Reading(),
) -> None:
    """Select the terms of a linear model from a correlation or covariance matrix.

    Args:
        file: The matrix, with its variables' names in the header and any in the first column.
        n: The number of rows behind the matrix.
        response: The response's name. Every other variable is a term.
        means: A further column that has the variables' means.
        sd: A further column that has their standard deviations, for a correlation matrix.
    """
    if results.save_rows or results.exposure:
        flag = "--save-rows" if results.save_rows else "--exposure"
        raise OptionError(f"{flag} does not apply: a matrix has no rows.")

    def run(**shared: Any) -> "Fit":
        chosen = options.keywords(prior, space, max_size=max_size)
        table = reading.read(file, [])
        return pb.select_summary(table, n, response, means=means, sd=sd, **chosen, **shared)

    _carry_out(run, file, results, search, scheduler, quiet)


def _carry_out(
    run: Callable[..., "Fit"],
    file: str,
    results: Results,
    search: Settings,
    scheduler: str | None,
    quiet: bool,
) -> None:
    checkpoint = None if search.checkpoint is None else Path(search.checkpoint)
    check_outputs([results.save, results.report, *results.exports, checkpoint], [file])
    results.check()
    search = replace(search, top=max(search.top, results.models))
    with connect(scheduler) as executor:
        fit = run(executor=executor, progress=not quiet, **options.keywords(search))
        if not (results.json or results.format):
            show(fit.summary(results.terms, results.models))
        if results.need_average and scheduler:
            with suppress(DataError):  # a fit without coefficients can still be saved
                fit.average(executor)
    try:
        _write_files(fit, results)
    finally:  # a full disk must not cost the result of a long search
        _show_rest(fit, results)


def _write_files(fit: "Fit", results: Results) -> None:
    if results.save:
        fit.save(results.save, rows=results.save_rows)
    if results.export_inclusion:
        pb.export_table(fit.inclusion_table(), results.export_inclusion)
    if results.export_models:
        pb.export_table(fit.models(results.models), results.export_models)
    if results.export_coefficients:
        pb.export_table(results.table(fit), results.export_coefficients)
    if results.report:
        pb.write_report(fit, results.report, exposure=results.exposure)


def _show_rest(fit: "Fit", results: Results) -> None:
    from pepbayes.cli import tables

    sets = fit.credible_sets(results.level) if results.credible_sets else None
    if results.json:
        result = fit.to_dict(results.models)
        if sets is not None:
            result |= {"level": results.level, "credible_sets": tables.records(sets)}
        if results.coefficients:
            table = replace(results, if_included=True, mc_errors=True).table(fit)
            result |= {"level": results.level, "coefficients": tables.by_row(table)}
        show_json(result)
    elif results.format:
        table = results.table(fit) if results.coefficients else fit.inclusion_table()
        tables.show_table(
            table if sets is None else tables.named_sets(sets), results.format, fit.notes
        )
    else:
        if sets is not None:
            show("\n" + tables.sets_text(sets, results.level))
        if results.coefficients:
            show("\n" + tables.coefficients_text(results.table(fit)))
