"""Groups of options that several commands share. Fields are named as the library's keywords."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from pepbayes.errors import OptionError
from pepbayes.io.settings import ReadOptions
from pepbayes.options import Coefficients, Missing, Model, Search, Seed, Settings, Space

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


@dataclass(frozen=True)
class _CommandModel(Model):
    # --missing gives a file's marks of a missing cell.
    missing: Annotated[Missing, Parameter(name="--incomplete")] = Model.missing


# The library's own groups of options, each spread out as flags.
_IN_MODEL, _IN_SEARCH = Parameter(name="*", group=MODEL), Parameter(name="*", group=SEARCH)
if TYPE_CHECKING:
    ModelFlags = Model
else:
    ModelFlags = Annotated[_CommandModel, _IN_MODEL]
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
    given = model.weights, model.offset, model.frequencies, model.absorb, model.cluster
    return named + [name for name in given if isinstance(name, str)]


@Parameter(name="*", group=READING, show_default=False)
@dataclass(frozen=True)
class Reading(ReadOptions):
    def read(self, file: str, columns: list[str], **more: Any) -> "pd.DataFrame":
        """The file's table, in which to look for `columns`."""
        from pepbayes.io.reader import read_table

        if "impute" in (self.missing or ()):
            raise OptionError("--missing gives a mark of missing cells. Use --incomplete impute.")
        return read_table(file, columns=columns, **more, **asdict(self))


def check_one_format(json: bool, format: str | None) -> None:
    """Refuse two forms for standard output."""
    if json and format:
        raise OptionError("Give --json or --format, not both.")
