"""What is left of a likelihood's evidence in a fit without its rows."""

from collections.abc import Mapping
from typing import Any, NoReturn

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
    """It has the `estimates` of the best few models, and can fit no other."""

    def __init__(
        self, family: Family, space: ModelSpace, stages: Stages | None, estimates: Floats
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
        return log_densities(self._family, posterior, rows)

    def estimates(self, models: Models) -> Floats:
        """`models` must be the best ones, in their order."""
        if len(models) > len(self._estimates):
            raise DataError(
                f"This fit was saved without its rows, so it has the estimates of only its "
                f"{len(self._estimates):,} best models. For more, save it with rows=True."
            )
        return self._estimates[: len(models)]

    def summary(self) -> Mapping[str, Floats]:
        return {"estimates": self._estimates}

    def without_rows(self, best: Models) -> Evidence:
        return self
