"""Priors over models.

Under heredity the beta-binomial and Bernoulli priors apply order by order: to the main effects,
then to the interactions that those allow, and so on.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from pepbayes.core.arrays import Floats
from pepbayes.core.checks import check_count, check_number, from_text, to_text
from pepbayes.errors import OptionError, listing
from pepbayes.space.terms import Term, find_terms


@dataclass(frozen=True)
class ModelPrior:
    """A prior over models. With `max_size`, models of more free terms have probability 0.

    A model's weight is the product of the factors below. Override either for a prior of your own.
    """

    belief: ClassVar[str] = "terms have the weights that the analyst gave them"

    _: KW_ONLY
    max_size: int | None = None

    def __post_init__(self) -> None:
        if self.max_size is not None:
            check_count("max_size", self.max_size, least=0)

    def term_weights(self, terms: Sequence[Term]) -> tuple[Floats, Floats]:
        """The factor that each free term brings when it is in, and when it is allowed but out."""
        return np.ones(len(terms)), np.ones(len(terms))

    def urn(self, n_terms: int) -> Floats:
        """Factors that depend on counts within an order, shape (3, n_terms).

        The (s + 1)th term to enter brings row 0 at s, the (e + 1)th to stay out row 1 at e,
        and the (m + 1)th allowed term row 2 at m.
        """
        return np.ones((3, n_terms))


@dataclass(frozen=True)
class Uniform(ModelPrior):
    """Equal probability on all allowed models."""

    belief = "all allowed models are equally likely before the data"


@dataclass(frozen=True)
class BetaBinomial(ModelPrior):
    """Terms enter with a common probability that is Beta(a, b). By default all sizes are equal."""

    belief = "terms share one unknown chance of entering, which allows for the number of candidates"

    a: float = 1
    b: float = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("a", self.a, above=1e-30, below=1e30)
        check_number("b", self.b, above=1e-30, below=1e30)

    def urn(self, n_terms: int) -> Floats:
        count = np.arange(n_terms, dtype=float)
        return np.array([self.a + count, self.b + count, 1 / (self.a + self.b + count)])


@dataclass(frozen=True)
class Bernoulli(ModelPrior):
    """Terms enter independently.

    Args:
        probability: One number; or one for each free term, in order; or a mapping by term.
        others: The probability of the terms that a mapping leaves out.
    """

    belief = "terms enter independently, with set chances"

    probability: float | Sequence[float] | Mapping[str, float] = 0.5
    others: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        given: Any = self.probability
        by_term = hasattr(given, "keys")  # a mapping, or a pandas Series
        values = list(dict(given).values()) if by_term else np.array(given, object).ravel().tolist()
        for value in values if self.others is None else [*values, self.others]:
            check_number("A prior inclusion probability", value, below=1)
        if by_term:
            object.__setattr__(self, "probability", {str(k): float(v) for k, v in given.items()})
        elif self.others is not None:
            raise OptionError("others applies only when probability is a mapping by term.")
        elif np.ndim(given):
            object.__setattr__(self, "probability", tuple(map(float, values)))

    def term_weights(self, terms: Sequence[Term]) -> tuple[Floats, Floats]:
        given = self.probability
        if isinstance(given, Mapping):
            chance = np.full(len(terms), self.others or np.nan)
            chance[find_terms(terms, list(given), "free term")] = list(given.values())
            if unnamed := [terms[j].name for j in np.flatnonzero(np.isnan(chance)).tolist()]:
                raise OptionError(
                    f"The Bernoulli prior has no probability for {listing(unnamed)}. "
                    "Name every free term, or give others=."
                )
        elif isinstance(given, Sequence) and len(given) != len(terms):
            raise OptionError(
                f"The Bernoulli prior has {len(given)} probabilities for {len(terms)} free terms."
            )
        else:
            chance = np.full(len(terms), given, dtype=float)
        return chance, 1 - chance


NAMED: dict[str, type[ModelPrior]] = {
    "beta-binomial": BetaBinomial,
    "bernoulli": Bernoulli,
    "uniform": Uniform,
}


def resolve(prior: str | ModelPrior) -> ModelPrior:
    """The model prior that text such as "bernoulli(0.2, max_size=5)" stands for."""
    if isinstance(prior, ModelPrior):
        return prior
    if not isinstance(prior, str):
        raise OptionError(f"A model prior is a name such as 'uniform' or an object, not {prior!r}.")
    return from_text("model prior", prior, NAMED)


def describe(prior: ModelPrior) -> str:
    """Text from which `resolve` rebuilds the model prior, or else its `repr`."""
    texts = (to_text(name, prior, kind()) for name, kind in NAMED.items() if type(prior) is kind)
    return next(texts, repr(prior))
