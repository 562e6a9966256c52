"""What a family must say of its response, its likelihood, its predictions and itself.

Throughout, a row's mean is its *size* (trials, exposure, or else 1) times its *rate*.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.montecarlo import batch_error, run_means
from pepbayes.errors import DataError, FormulaError, OptionError, listing
from pepbayes.formula.expressions import Expression
from pepbayes.formula.factors import Factor
from pepbayes.formula.parsing import Formula
from pepbayes.formula.transforms import State
from pepbayes.io.table import Labels, Level, Rows, number_in

TAILS = np.array([[0.025], [0.975]])
LARGEST_LOG_RATE = 300.0  # far beyond any data, and short of overflow in a variance
USE_FREQUENCIES = "frequencies for rows that stand for several cases"  # in place of weights
ABSENT = {
    "offset": 0.0,
    "weights": 1.0,
    "trials": 1.0,
    "start": -np.inf,
    "stop": 0.0,
    "stratum": 0.0,
}
_FORMS = {"cbind": "binomial", "Surv": "cox"}


@dataclass(frozen=True)
class Response:
    """All that is known of each row but its predictors. In new rows, NaN stands for not known."""

    y: Floats  # measurements, successes, counts, classes or events
    offset: Floats  # added to the linear predictor
    weights: Floats  # precision weights
    trials: Floats
    start: Floats  # a row is at risk after this time
    stop: Floats  # and up to this
    stratum: Floats  # or, in a linear model, the number of an absorbed or random group

    @staticmethod
    def of(y: Floats, **given: Floats) -> Response:
        """With the `ABSENT` values of all that is not given. Those take no memory."""
        absent = {name: np.broadcast_to(value, y.shape) for name, value in ABSENT.items()}
        return Response(y, **absent | given)

    def __getitem__(self, rows: Any) -> Response:
        return Response(**{name: values[rows] for name, values in vars(self).items()})


@dataclass(frozen=True)
class Family:
    """The defaults here suit a response that is one column of numbers."""

    dispersion: float = 0.0  # alpha
    # For predictions: `CoefficientPosterior.nuisance`, and which of the `outcomes` the rate is.
    nuisance: Mapping[str, Floats] = field(default_factory=dict, repr=False, compare=False)
    at: Any = None

    name: ClassVar[str]
    link: ClassVar[str | None] = None  # where there is a choice
    inverse_link: ClassVar[str | None] = None  # "exp" or "expit", if `rate` is just that
    title: ClassVar[str]  # as in "Logistic regression"
    assumptions: ClassVar[str]
    ratio: ClassVar[str | None] = None  # what exp(slope) multiplies, such as "odds"
    unit: ClassVar[str] = "row"  # what a unit-information prior is worth
    separation: ClassVar[str] = "separation"  # the name for an estimate that is infinite
    residual_name: ClassVar[str] = "Pearson residual"
    outcome_name: ClassVar[str | None] = None  # what its several `outcomes` are, such as "class"
    extremes: ClassVar[str] = "outcomes"  # what a separating term predicts perfectly
    instead_of_weights: ClassVar[str | None] = None  # None if it takes precision weights
    published_prior: ClassVar[str] = "cr-pep"  # the PEP prior of the source texts
    compared_priors: ClassVar[tuple[str, ...]] = ("cr-pep", "hyper-g-n", "bic")  # with the default

    least_squares: ClassVar[bool] = False  # normal errors of unknown scale, and the identity link
    canonical: ClassVar[bool] = False  # has imaginary data, and Li and Clyde's approximation
    has_trials: ClassVar[bool] = False  # its response is two labels, or successes and failures
    has_exposure: ClassVar[bool] = False  # exp(offset) is a row's size
    positive: ClassVar[bool] = False  # its response cannot be negative, and has no upper end
    has_event: ClassVar[bool] = False  # a first part with levels is (other, event)
    has_intercept: ClassVar[bool] = True
    has_strata: ClassVar[bool] = False
    has_row_scores: ClassVar[bool] = True  # `scores` describes each row, as robust errors need
    imputable: ClassVar[bool] = True  # missing predictors can be imputed from `imputation_columns`
    most_strata: ClassVar[int] = 0  # of which predictions keep track
    relative: ClassVar[bool] = False  # only ratios of its rates have a meaning
    censored: ClassVar[bool] = False  # a row's fitted value depends on its own follow-up
    response_form: ClassVar[str | None] = None  # the call that may be its response
    always_dispersed: ClassVar[bool] = False  # its dispersion needs no evidence
    dispersion_is_scale: ClassVar[bool] = False  # l is proportional to 1 / alpha
    least_rows: ClassVar[int] = 2
    most_dispersion: ClassVar[float] = 0.0  # 0 if it has none
    least_g: ClassVar[float] = 2.0  # of a wide stage, against the deviance of thin cells

    @property
    def described(self) -> str:
        """As in "This prior does not exist for ..."."""
        return f"{self.name} data"

    # The response

    def check_form(self, formula: Formula, event: Any) -> None:
        """Refuse another family's response, and any `event`."""
        if (form := formula.response_form) and form != self.response_form:
            raise FormulaError(
                f"The response {formula.response_name} needs family={_FORMS[form]!r}."
            )
        if event is not None:
            raise OptionError("event applies only to a response with two labels.")

    def fit_response(self, formula: Formula, event: Any, rows: Rows) -> tuple[Factor, ...]:
        """Learn how to read each part of the formula's left side."""
        self.check_form(formula, event)
        return tuple(fit_numbers(part, rows) for part in formula.response)

    def accepts(self, parts: tuple[Factor, ...]) -> bool:
        """Whether `fit_response` could have given these parts, which come from a file."""
        return len(parts) == 1 and not parts[0].levels

    def fitted_to(self, parts: tuple[Factor, ...], has_offset: bool) -> Family:
        """The family with all that it must know of one formula."""
        return self

    def read(self, parts: tuple[Factor, ...], rows: Rows) -> Response:
        """The checked values and trials of some rows."""
        return Response.of(np.array(parts[0].values(rows), float))

    def check(self, response: Response, rows: Rows) -> None:
        """Refuse rows that cannot be fitted together."""

    def remarks(self, parts: tuple[Factor, ...], response: Response) -> list[str]:
        """Notes on how the response was taken."""
        return []

    def constant(self, response: Response) -> str | None:
        """What follows "The response 'y'" in the refusal, if there is nothing to explain."""
        y, offset = response.y, response.offset
        same = np.ptp(y) == 0 and (np.ptp(offset) == 0 or not y.any())
        return f"is constant: every value is {y[0]:g}" if same else None

    def size(self, response: Response) -> Floats:
        """What multiplies each row's rate."""
        return response.trials

    def advice(self, response: Response, offsets: Sequence[str]) -> str | None:
        """A note if another family was probably meant. `offsets` are their expressions."""
        return None

    # The likelihood

    @property
    def nuisance_names(self) -> list[str]:
        """The parameters that stand in place of an intercept. Each is minus an intercept."""
        return []

    @property
    def n_nuisance(self) -> int:
        """The parameters of the null model."""
        return self.has_intercept + len(self.nuisance_names)

    def likelihood(self, x: Floats, response: Response) -> Any:
        """What kernels fit: see `families.likelihood`. x starts with `n_nuisance` rows of ones."""
        raise NotImplementedError

    def working_response(self, response: Response) -> Floats:
        """For the linear model that gives the columns' ranks and correlations."""
        return response.y / self.size(response)

    def imputation_columns(self, response: Response) -> list[Floats]:
        """The response as columns that are close to linear in the predictors."""
        return [self.working_response(response), response.offset]

    def compared_within(self, response: Response) -> Ints | None:
        """Each row's group, if rows are only compared within groups; -1 if it adds nothing."""
        return None

    def review(
        self, likelihood: Any, response: Response, beta: Floats, terms: Mapping[str, Ints]
    ) -> list[str]:
        """Notes on assumptions that a fit contradicts. `terms` has each one's rows of x."""
        return []

    def slopes_by_period(self, x: Floats, response: Response, beta: Floats) -> tuple[Floats, ...]:
        """The first and last time of some periods; by period and column, slopes and their SEs."""
        raise OptionError(f"A {self.name} fit has no times, so its slopes cannot change with them.")

    def sample_size(self, response: Response) -> float:
        """N in the priors."""
        return float(response.trials.sum())

    def discounted(self, response: Response) -> Response:
        """The rows as the likelihood counts them, where dispersion lessens their weight."""
        return response

    def excess_weights(self, response: Response) -> Floats:
        """c: how much each row says of the dispersion."""
        return np.full(len(response.y), float(self.most_dispersion > 0))

    def scores(self, eta: Floats, response: Response) -> tuple[Floats, Floats]:
        """Each row's score for eta and its expected information; here under a canonical link."""
        rate, size = self.rate(eta, response), self.size(response)
        f = self.inflation(rate, response)
        return (response.y - size * rate) / f, size * self.variance(rate, response) / f**2

    def thinness(self, eta: Floats, response: Response, level: Ints) -> float:
        """The share of `least_g` that a factor needs, from the events expected in each level."""
        return 1.0

    def most_columns(self, response: Response) -> int:
        """The most columns, with the intercept, that can have a maximum likelihood estimate."""
        return len(response.y)

    # Predictions. The linear predictor eta lacks the offset, and has the shape (rows, draws).

    def baseline(
        self, response: Response, etas: Iterable[Floats], random: np.random.Generator
    ) -> dict[str, Floats]:
        """Any `nuisance` that the likelihood leaves out, from draws of the fitted rows' eta."""
        return {}

    def given(self, nuisance: Mapping[str, Floats]) -> Family:
        """The family that predicts with a posterior's nuisance parameters."""
        return replace(self, nuisance=nuisance)

    def outcomes(self, times: ArrayLike | None) -> dict[Any, Family]:
        """By label, a family whose rate is each thing to predict, such as a class's chance."""
        if times is not None:
            raise OptionError(f"times does not apply to a {self.name} fit.")
        return {None: self}

    def rate(self, eta: Floats, response: Response) -> Floats:
        """The inverse link."""
        raise NotImplementedError

    def expected(self, rate: Floats, response: Response) -> Floats:
        """What to compare each row's y with, given the mean rates of all rows."""
        return rate

    def inflation(self, rate: Floats, response: Response) -> Floats | float:
        """f: what the dispersion multiplies the variance by."""
        return 1.0

    def variance(self, rate: Floats, response: Response) -> Floats:
        """The variance of y over the row's size."""
        raise NotImplementedError

    def residual(self, observed: Floats, fitted: Floats, size: Floats, rows: Response) -> Floats:
        """Of rates. The size includes any precision weight."""
        return (observed - fitted) * np.sqrt(size / np.maximum(self.variance(fitted, rows), 1e-100))

    def log_density(self, eta: Floats, response: Response) -> Floats:
        """The log density or probability of y."""
        raise NotImplementedError

    def cdf(self, count: Floats, rate: Floats, response: Response) -> Floats:
        """The distribution function of y, if that is a count."""
        raise NotImplementedError

    def observation_interval(
        self, rate: Floats, response: Response, level: float, draws: Mapping[str, Floats]
    ) -> Floats:
        """Each row's lower and upper end, and their error.

        `draws` has the posterior's other parameters, and a "uniform" number for each draw.
        """
        (lower, one), (upper, other) = (
            self._count_quantile(rate, response, (1 + side * level) / 2) for side in (-1, 1)
        )
        return np.array([lower, upper, np.maximum(one, other)])

    def _count_quantile(self, rate: Floats, rows: Response, share: float) -> tuple[Floats, Floats]:
        """The least count at which the mean of `cdf` reaches `share`, and its error."""

        def reached(count: Floats) -> Floats:
            return self.cdf(count[:, None], rate, rows)

        # Nearly all draws lie below this mean, and nearly all counts within ten SDs of their mean.
        mean = np.quantile(rate * self.size(rows), (3 + share) / 4, axis=1)
        low, high = np.full(len(rate), -1.0), np.ceil(mean + 10 * np.sqrt(mean) + 20)
        while (high - low > np.maximum(1, 1e-9 * high)).any():
            middle = np.maximum(np.ceil((low + high) / 2), 0)
            enough = reached(middle).mean(axis=1) >= share
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        at, before = reached(high), reached(np.maximum(high - 1, 0)) * (high[:, None] > 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            return high, batch_error(run_means(at)) / (at - before).mean(axis=1)

    def mean_interval(self, mean: Floats, weight: Floats, squares: Floats, rows: Ints) -> Floats:
        """95% intervals, shape (2, groups), for the mean rates of groups of rows.

        Each group has a total `weight`, and a weighted sum of `squares` of its centred residuals.
        """
        return mean + stdtrit(rows - 1, TAILS) * np.sqrt(squares / (rows - 1) / weight)

    # Words

    def outcome(self, response: str, event: Level | None) -> str:
        """What the model predicts, in a sentence."""
        return response

    def quantity(self, response: str, weighted: bool) -> str:
        """The rate, as an axis's label."""
        return response


def fit_numbers(expression: Expression, rows: Rows) -> Factor:
    """A response, offset or weight: one column of numbers."""
    states: list[State] = []
    column = expression.evaluate(rows, states)
    if expression.factor_call or (isinstance(column, np.ndarray) and column.ndim > 1):
        raise FormulaError(f"{expression.name!r} must be one column of numbers.")
    levels = column.levels if isinstance(column, Labels) else []
    if len(levels) == 2 and all(number_in(level) is None for level in levels):
        raise DataError(
            f"{expression.name!r} must hold numbers, not the labels {listing(levels)}. "
            "For a response with two labels, use family='binomial'."
        )
    return Factor(expression, states)


def read_counts(part: Factor, rows: Rows) -> Floats:
    """A part of the response that must hold whole numbers."""
    values = part.values(rows)
    counts = np.round(values)
    # A count may be a proportion times its trials, which is whole only up to rounding.
    if (bad := (counts < 0) | (np.abs(values - counts) > 1e-9 + 1e-14 * np.abs(counts))).any():
        value = values[np.argmax(bad)]
        raise DataError(
            f"{part.expression.name!r} must hold counts, but {rows.first(bad)} has the "
            f"{'negative' if value < 0 else 'fractional'} value {value:.12g}."
        )
    return counts


def thinness_of(events: Floats) -> float:
    """`Family.thinness`, from each level's expected events."""
    return float(np.mean(2 / np.maximum(events, 2)))
