"""Groups of options that several commands share. Fields are named as the library's keywords."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from pepbayes.errors import OptionError
from pepbayes.options import Coefficients, Model, Search, Seed, Settings, Space

if TYPE_CHECKING:
    import pandas as pd

MODEL = Group("Model", sort_key=1)
OUTPUT = Group("Output", sort_key=2)
SEARCH = Group("Search", sort_key=3)
READING = Group("Reading the file", sort_key=4)

Json = Annotated[bool, Parameter(group=OUTPUT, help="Print one JSON object.")]
Quiet = Annotated[bool, Parameter(group=OUTPUT, alias="-q", help="Leave out reports of progress.")]
Format = Annotated[
    Literal["csv", "tsv", "md", "tex"] | None,
    Parameter(group=OUTPUT, help="Print only the table, in this format."),
]
Output = Annotated[
    Path | None,
    Parameter(group=OUTPUT, alias="-o", help="Write the table to a .csv, .tsv, .md or .tex file."),
]


MaxSize = Annotated[
    int | None,
    Parameter(group=MODEL, help="The most terms that a model may have, besides the kept ones."),
]
Scheduler = Annotated[
    str | None,
    Parameter(group=SEARCH, help="Search on the Dask cluster whose scheduler has this address."),
]

# The library's own groups of options, each spread out as flags.
_IN_MODEL, _IN_SEARCH = Parameter(name="*", group=MODEL), Parameter(name="*", group=SEARCH)
ModelFlags = Annotated[Model, _IN_MODEL]
PriorFlags = Annotated[Coefficients, _IN_MODEL]
SpaceFlags = Annotated[Space, _IN_MODEL, Parameter(negative=None, negative_iterable=())]
SeedFlags = Annotated[Seed, _IN_MODEL]
SearchFlags = Annotated[Search, _IN_SEARCH]
SettingsFlags = Annotated[Settings, _IN_SEARCH]


def keywords(*groups: Any, max_size: int | None = None) -> dict[str, Any]:
    """Groups of options as the library's keywords."""
    from pepbayes.space import model_priors

    options = {name: value for group in groups for name, value in vars(group).items()}
    if max_size is not None:
        if (prior := model_priors.resolve(options["model_prior"])).max_size is not None:
            raise OptionError("Give --max-size or the model prior's max_size, not both.")
        options["model_prior"] = replace(prior, max_size=max_size)
    return options


def needed_columns(model: Model, *formulas: str) -> list[str]:
    """The names to look for in the file."""
    from pepbayes.formula.parsing import formula_columns

    named = [name for formula in formulas for name in formula_columns(formula)]
    return [
        *named,
        *(
            name
            for name in (model.weights, model.offset, model.frequencies)
            if isinstance(name, str)
        ),
    ]


@Parameter(name="*", group=READING)
@dataclass(frozen=True)
class Reading:
    encoding: str | None = None
    """For text that is not UTF-8, such as cp1252 or utf-16."""

    delimiter: str | None = None
    """The character between cells, or tab."""

    decimal: str | None = None
    """The decimal mark: '.' or ','."""

    thousands: str | None = None
    """The separator of thousands, or none if such cells are text."""

    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    """A mark of a missing value, such as -999, in place of the usual ones. May be repeated."""

    as_text: list[str] | None = None
    """A column of codes to keep as written, such as 250.1 and 250.10. May be repeated."""

    sheet: str | None = None
    """A workbook's sheet, by name or by position from 1."""

    header_row: int | None = None
    """The row that holds the column names, from 1."""

    footer_rows: int | None = None
    """How many rows of totals or notes end the table."""

    rename_duplicates: bool = False
    """Read columns that share the name x as x, x.1 and so on."""

    value_codes: bool = False
    """Read the codes of a Stata or SPSS file, not their labels."""

    def read(self, file: str, columns: list[str], keep_empty_rows: bool = False) -> "pd.DataFrame":
        """The file's table, in which to look for `columns`."""
        from pepbayes.io.reader import read_table

        return read_table(file, columns=columns, keep_empty_rows=keep_empty_rows, **asdict(self))


def check_one_format(json: bool, format: str | None) -> None:
    """Refuse two forms for standard output."""
    if json and format:
        raise OptionError("Give --json or --format, not both.")
