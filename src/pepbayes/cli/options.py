"""Groups of options that several commands share. Fields are named as the library's keywords."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from pepbayes.errors import OptionError
from pepbayes.io.settings import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

MODEL = Group("Model", sort_key=1)
OUTPUT = Group("Output", sort_key=2)
SEARCH = Group("Search", sort_key=3)
READING = Group("Reading the file", sort_key=4)

Json = Annotated[bool, Parameter(group=OUTPUT, help="Print one JSON object.")]
Quiet = Annotated[bool, Parameter(group=OUTPUT, alias="-q", help="Leave out reports of progress.")]
Prior = Annotated[
    str | None,
    Parameter(
        group=MODEL,
        help="The prior on coefficients, such as intrinsic or 'pep(delta=50)'. "
        "By default pep, dr-pep or cr-pep, by family.",
    ),
]
Format = Annotated[
    Literal["csv", "tsv", "md", "tex"] | None,
    Parameter(group=OUTPUT, help="Print only the table, in this format."),
]
Output = Annotated[
    Path | None,
    Parameter(group=OUTPUT, alias="-o", help="Write the table to a .csv, .tsv, .md or .tex file."),
]


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True)
class Response:
    family: Literal["gaussian", "binomial", "poisson"] = "gaussian"
    """Linear, logistic or Poisson regression."""

    weights: str | None = None
    """The column of precision weights, in a linear model."""

    offset: str | None = None
    """The column of an offset, besides any offset(...) in the formula."""

    event: str | None = None
    """The label of a binary response that counts as a success."""

    def columns(self, *formulas: str) -> list[str]:
        """The names to look for in the file."""
        from pepbayes.formula.parsing import formula_columns

        named = [name for formula in formulas for name in formula_columns(formula)]
        return [*named, *filter(None, [self.weights, self.offset])]


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True)
class Space:
    model_prior: str = "beta-binomial"
    """beta-binomial, uniform or bernoulli, with any options as in 'bernoulli(0.2)'."""

    max_size: int | None = None
    """The most terms that a model may have, besides the kept ones."""

    keep: list[str] | None = None
    """A term that is in every model. Repeat it for several."""

    heredity: Annotated[bool, Parameter(negative="--no-heredity")] = True
    """Whether an interaction enters only with the terms that it contains."""

    def keywords(self) -> dict[str, Any]:
        """The options as `pb.select` takes them."""
        from pepbayes.space import model_priors

        prior = model_priors.resolve(self.model_prior)
        if self.max_size is not None:
            if prior.max_size is not None:
                raise OptionError("Give --max-size or the model prior's max_size, not both.")
            prior = replace(prior, max_size=self.max_size)
        return {"model_prior": prior, "keep": self.keep or (), "heredity": self.heredity}


@Parameter(name="*", group=SEARCH)
@dataclass(frozen=True)
class Search:
    method: Literal["auto", "enumerate", "mcmc"] = "auto"
    """auto enumerates if that takes about ten seconds at most, and otherwise samples."""

    seed: int = 0
    """Decides every random draw."""

    precision: float = 0.005
    """Sample until no inclusion probability has a larger Monte Carlo error."""

    chains: int = 4
    """How many chains to run."""

    iterations: int | None = None
    """Make this many iterations over all chains, whatever the precision."""

    max_iterations: int | None = None
    """The budget for reaching the precision; by default a few minutes' worth."""

    threads: int | None = None
    """How many cores to use; by default all. The result does not depend on it."""

    scheduler: str | None = None
    """Search on the Dask cluster whose scheduler has this address."""

    @contextmanager
    def keywords(self) -> Iterator[dict[str, Any]]:
        """The options as `pb.select` takes them, for as long as any cluster is connected."""
        from pepbayes.cli.cluster import connect

        options = asdict(self)
        with connect(options.pop("scheduler")) as executor:
            yield options | {"executor": executor}


@Parameter(name="*", group=READING, show_default=False)
@dataclass(frozen=True)
class Reading(ReadOptions):
    def read(self, file: str, columns: list[str], **more: Any) -> "pd.DataFrame":
        """The file's table, in which to look for `columns`."""
        from pepbayes.io.reader import read_table

        return read_table(file, columns=columns, **more, **asdict(self))


def check_one_format(json: bool, format: str | None) -> None:
    """Refuse two forms for standard output."""
    if json and format:
        raise OptionError("Give --json or --format, not both.")
