"""Normal errors: y ~ N(eta + offset, sigma^2 / weight). Its evidence comes from least squares."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import ndtri

from pepbayes.core.arrays import Floats
from pepbayes.core.montecarlo import interval
from pepbayes.families.base import Family, Response
from pepbayes.io.settings import option


class Gaussian(Family):
    name, title = "gaussian", "Linear"
    assumptions = "independent rows, and normal errors of one variance (over any precision weights)"
    published_prior = "pep"
    compared_priors = ("pep", "intrinsic", "g", "hyper-g", "robust", "bic")
    least_squares, least_rows = True, 3

    def constant(self, response: Response) -> str | None:
        y, offset = response.y, response.offset
        if not offset.any():
            return super().constant(response)
        same = np.ptp(y - offset) <= 4 * np.spacing(np.abs(y).max())
        return "minus its offset is constant" if same else None

    def advice(self, response: Response, offsets: Sequence[str]) -> str | None:
        y = response.y
        if ((y == 0) | (y == 1)).all():
            what, meant = "holds only 0 and 1", "binomial"
        elif any(text.startswith("log(") for text in offsets) and ((y >= 0) & (y % 1 == 0)).all():
            what, meant = "holds counts, and the offset is a logarithm", "poisson"
        else:
            return None
        return (
            f"This is a linear model, but the response {what}. You probably meant "
            f"{option('family', meant)}."
        )

    def imputation_columns(self, response: Response) -> list[Floats]:
        return [response.y - response.offset]

    def rate(self, eta: Floats, response: Response) -> Floats:
        return eta + response.offset

    def variance(self, rate: Floats, response: Response) -> Floats:
        """In units of sigma^2 / weight."""
        return np.ones_like(rate)

    def observation_interval(
        self, rate: Floats, response: Response, level: float, draws: Mapping[str, Floats]
    ) -> Floats:
        errors = draws["sigma"] * ndtri(draws["uniform"]) / np.sqrt(response.weights)
        return interval(rate + errors, level)
