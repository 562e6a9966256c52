"""What a loaded fit works out afresh, rather than reads from its file."""

from contextlib import suppress
from functools import partial

from pepbayes.errors import DataError


def recomputed(fit, new):
    """Plain values. Each released file has those of its release beside it, as *.recomputed.json.

    What a fit refuses, for want of its rows or in its family, is left out.
    """
    asked = {
        "prior_inclusion": lambda: fit.prior_inclusion,
        "inclusion_log_bf": fit.inclusion_log_bf.dropna,
        "joint_inclusion": fit.joint_inclusion,
        "model_estimates": partial(fit.model_estimates, 3),
        "column_sd": lambda: fit.column_sd,
        "log_density": partial(fit.log_predictive_density, new),
        "residuals": partial(fit.residuals, new),
    }
    models = {"best": "best", "median": "median", "one": fit.terms[1:2], "full": fit.terms}
    for name, model in models.items():
        asked[f"{name} coefficients"] = partial(_columns, fit.coefficients, ["sd"], model=model)
        for interval in ("mean", "observation"):
            options = {"new": new, "model": model, "interval": interval}
            asked[f"{name} {interval}"] = partial(_columns, fit.predict, [], **options)
    values = {}
    for name, table in asked.items():
        with suppress(DataError):
            values[name] = table().to_numpy().tolist()
    return values


def _columns(method, others, **options):
    return method(**options)[["mean", *others, "lower", "upper"]]
