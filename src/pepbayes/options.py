"""Each option of an analysis, declared once for the API, the commands and the estimators."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pepbayes.core.checks import check_choice, check_count, check_number
from pepbayes.errors import OptionError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike

    from pepbayes.priors import Prior
    from pepbayes.space.model_priors import ModelPrior

    PriorLike = str | Prior
    ModelPriorLike = str | ModelPrior
    Column = str | ArrayLike
    Label = Any
    Terms = str | Sequence[str]
    File = str | os.PathLike[str]
else:  # the commands read these types, and have only text
    PriorLike = ModelPriorLike = Column = Label = str
    Terms, File = list[str], Path

Method = Literal["auto", "enumerate", "mcmc"]
Missing = Literal["drop", "impute"]

MOST_MODELS, MOST_DRAWS, MOST_CHAINS, MOST_ITERATIONS = 2**24, 10**7, 1024, 10**18


@dataclass(frozen=True)
class Model:
    """The law of the response."""

    family: str = "gaussian"
    """gaussian, binomial, poisson, negative-binomial, gamma, ordinal, cox, conditional-logistic."""

    link: str | None = None
    """For binomial data: logit, which is the default, probit or cloglog."""

    weights: Column | None = None
    """Precision weights of a linear model: a column's name or, in Python, values."""

    offset: Column | None = None
    """An offset, besides any offset(...) in the formula, given as weights are."""

    event: Label | None = None
    """The label of a binary response that counts as a success, or of an event in Surv()."""

    frequencies: Column | None = None
    """How many cases each row stands for, given as weights are."""

    dispersion: float | None = None
    """alpha, in the variance of counts, grouped trials or gamma values; by default estimated."""

    sample_size: float | Literal["rows"] | None = None
    """N in the prior, outside linear models: a number or rows; by default the trials or events."""

    absorb: str | None = None
    """A column of groups, each with a fixed effect that is not shown. For linear models."""

    cluster: str | None = None
    """A column of clusters, within which rows may depend on each other in any way."""

    errors: Literal["classical", "robust"] = "classical"
    """robust allows for unequal variances and outlying rows."""

    missing: Missing = "drop"
    """What becomes of rows that lack a predictor: drop them, or impute what they lack."""

    imputations: int | None = None
    """How many to pool; by default 1,600, and fewer in large data."""

    def __post_init__(self) -> None:
        check_choice("errors", self.errors, ("classical", "robust"))
        check_choice("missing", self.missing, ("drop", "impute"))
        if self.imputations is not None:
            check_count("imputations", self.imputations, least=32, most=10**7)
            if self.missing != "impute":
                raise OptionError("imputations needs missing='impute' (--incomplete impute).")
        for name in ("absorb", "cluster"):
            column = getattr(self, name)
            if column is not None and not (isinstance(column, str) and column):
                raise OptionError(f"{name} must be the name of one column.")
        if self.dispersion is not None and self.dispersion != 0:
            check_number("dispersion", self.dispersion, above=1e-12)
        if isinstance(self.sample_size, str):
            check_choice("sample_size", self.sample_size, ("rows",))
        elif self.sample_size is not None:
            check_number("sample_size", self.sample_size, above=0.999, below=1e15)


@dataclass(frozen=True)
class Coefficients:
    """The prior within a model."""

    prior: PriorLike = "staged-pep"
    """The prior on coefficients, such as pep, intrinsic or 'pep(delta=50)'."""


@dataclass(frozen=True)
class Space:
    """Which models are compared."""

    model_prior: ModelPriorLike = "beta-binomial"
    """beta-binomial, uniform or bernoulli, with any options as in 'bernoulli(0.2, max_size=8)'."""

    keep: Terms | None = None
    """Terms that are in every model. Repeat the option, or put commas between them."""

    heredity: bool = True
    """Whether an interaction enters only with the terms that it contains."""

    def __post_init__(self) -> None:
        if self.heredity not in (True, False):
            raise OptionError(f"heredity must be True or False, not {self.heredity!r}.")


@dataclass(frozen=True)
class Hypothesis:
    """What a test weighs against the reduced model."""

    alternative: Literal["two-sided", "greater", "less"] = "two-sided"
    """Whether the coefficient of a single added column has either sign, or is above or below 0."""

    def __post_init__(self) -> None:
        check_choice("alternative", self.alternative, ("two-sided", "greater", "less"))


@dataclass(frozen=True)
class Seed:
    """The source of randomness."""

    seed: int = 0
    """Decides every random draw."""

    def generator(self, purpose: str) -> "np.random.Generator":
        """A fresh stream of random numbers that depends only on the seed and its purpose."""
        import numpy as np

        return np.random.default_rng([self.seed, *purpose.encode()])


@dataclass(frozen=True)
class Search(Seed):
    """How the posterior over models is found."""

    method: Method = "auto"
    """auto enumerates if that takes about ten seconds at most, and otherwise samples."""

    precision: float = 0.005
    """Sample until no inclusion probability has a larger Monte Carlo error."""

    chains: int = 4
    """How many chains to run."""

    iterations: int | None = None
    """Make this many iterations over all chains, whatever the precision. Each tries every term."""

    max_iterations: int | None = None
    """The budget for reaching the precision; by default about four to six minutes of one core."""

    threads: int | None = None
    """How many cores to use; by default all. The result does not depend on it."""

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("auto", "enumerate", "mcmc"))
        check_number("precision", self.precision, below=1)
        check_count("seed", self.seed, least=0)
        check_count("chains", self.chains, least=2, most=MOST_CHAINS)
        for name in ("iterations", "max_iterations"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least=32 * self.chains, most=MOST_ITERATIONS)


@dataclass(frozen=True)
class Settings(Search):
    """A search, and what is kept of it."""

    top: int = 1000
    """How many of the most probable models to store. Averages always use all models."""

    draws: int = 10_000
    """How many posterior draws the intervals rest on."""

    checkpoint: File | None = None
    """A file in which an enumeration keeps its state, and from which it resumes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("top", self.top, most=MOST_MODELS)
        check_count("draws", self.draws, least=100, most=MOST_DRAWS)
