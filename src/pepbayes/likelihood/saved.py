"""What is left of a likelihood's evidence in a fit without its rows."""

from collections.abc import Mapping
from typing import Any, NoReturn

from scipy import sparse

from pepbayes.core.arrays import Floats
from pepbayes.design import NewRows
from pepbayes.errors import DataError
from pepbayes.families.base import Family
from pepbayes.likelihood.evidence import log_densities
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.posterior import CoefficientPosterior
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models
from pepbayes.space.stages import Stages


class WithoutRows(Evidence):
    """It has the `estimates` of the best few models, and can fit no other.

    Those of wide data are a sparse matrix.
    """

    def __init__(
        self, family: Family, space: ModelSpace, stages: Stages | None, estimates: Any
    ) -> None:
        self._family, self.space, self.stages, self._estimates = family, space, stages, estimates

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise DataError(
            "This fit was saved without its rows, so it has coefficients only for the average, the "
            "best and the median model. For others, save it with rows=True (--save-rows)."
        )

    score = seconds_per_model = property(_refuse)
    sampler = review = coefficients = _refuse

    def log_densities(self, posterior: CoefficientPosterior, rows: NewRows, job: Job) -> Floats:
        if self._family.least_squares:
            raise DataError("Predictive densities of wide data need a fit saved with rows=True.")
        return log_densities(self._family, posterior, rows)

    def estimates(self, models: Models) -> Floats:
        """`models` must be the best ones, in their order."""
        if len(models) > self._estimates.shape[0]:
            raise DataError(
                f"This fit was saved without its rows, so it has the estimates of only its "
                f"{self._estimates.shape[0]:,} best models. For more, save it with rows=True."
            )
        some = self._estimates[: len(models)]
        return some.toarray() if sparse.issparse(some) else some

    def summary(self) -> Mapping[str, Floats]:
        if sparse.issparse(self._estimates):
            return {name: getattr(self._estimates, name) for name in ("data", "indices", "indptr")}
        return {"estimates": self._estimates}

    def without_rows(self, best: Models) -> Evidence:
        return self
