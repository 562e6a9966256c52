"""How diffuse a prior is, and how much evidence it can give: the properties in Ntzoufras (2017)."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pepbayes import priors
from pepbayes.errors import OptionError
from pepbayes.linear.bayes_factor import LEAST_RSS_RATIO, log_bayes_factor, uses_training_rows
from pepbayes.priors import Comparison, Prior
from pepbayes.theory import arguments


def log_volume_multiplier(
    n: ArrayLike, full: ArrayLike, reduced: ArrayLike = 1, prior: str | Prior = "dr-pep"
) -> Any:
    """log phi, where the prior covariance of all the coefficients has determinant phi / |X'X|.

    The error variance is taken as 1. For the g-prior phi = g^p. For a conditional PEP prior
    phi = g^(p - d) g_null^d, with the scales of `ConditionalPEP.scales`. A flat baseline would make
    g_null infinite, so unless the prior sets g0 its baseline here is the g-prior with g0 = n^2.
    A larger multiplier means a stronger preference for small models. Arrays broadcast.
    """
    chosen = priors.resolve(prior)
    rows, p, d = arguments.together(arguments.counts("n", n), *arguments.columns(full, reduced))
    if isinstance(chosen, priors.GPrior):
        return arguments.plain(p * np.log(chosen.g or rows))
    if not isinstance(chosen, priors.ConditionalPEP) or chosen.random_power:
        raise OptionError(
            f"The prior {priors.describe(chosen)!r} has no fixed covariance, and so no volume "
            "multiplier. Those that have are g, pcep, dr-pep and cr-pep."
        )
    scales = np.vectorize(
        lambda size: replace(chosen, g0=chosen.g0 or size**2).scales(size), otypes=[float, float]
    )
    g, g_null = scales(rows)
    return arguments.plain((p - d) * np.log(g) + d * np.log(g_null))


def log_information_limit(
    n: ArrayLike, full: ArrayLike, reduced: ArrayLike, prior: str | Prior = "pep"
) -> Any:
    """The limit of log BF as the full model's fit becomes perfect. Arrays broadcast.

    It is log E[(1 + g)^((n - p)/2)] under the prior of g. A prior is information consistent
    where this is infinite, and otherwise no data can give more evidence.
    """
    chosen = priors.resolve(prior)
    rows, p, d = arguments.sizes(n, full, reduced)
    if uses_training_rows(chosen):  # n* <= n real rows: the tail is at least as heavy as PEP's
        return arguments.plain(np.full(rows.shape, np.inf))
    near = log_bayes_factor(rows, p, d, np.sqrt(LEAST_RSS_RATIO), chosen)
    nearer = log_bayes_factor(rows, p, d, LEAST_RSS_RATIO, chosen)
    if not isinstance(chosen, priors.GMixture) or isinstance(
        chosen, priors.EBLocal | priors.StagedPEP
    ):
        return arguments.plain(np.full(rows.shape, np.inf))

    law = chosen.g_law(Comparison(rows, p, d, np.ones_like(rows), p - d))
    moment = np.add(rows - p, law.extra_rows) / 2
    if not np.any(law.scale):
        return arguments.plain(moment * np.log1p(law.shift))
    # g has moments below order beta. If they suffice, BF nears its limit like rho^spare,
    # so two values of it give the limit.
    spare = np.subtract(law.beta, moment)
    log_w = np.where(spare > 0, spare, 1.0) * np.log(LEAST_RSS_RATIO) / 2
    limit = nearer + np.log(np.expm1(log_w + np.minimum(near - nearer, 0)) / np.expm1(log_w))
    return arguments.plain(np.where(spare > 0, limit, np.inf))
