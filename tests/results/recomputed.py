"""What a loaded fit works out afresh, rather than reads from its file."""


def recomputed(fit, new):
    """Plain values. Each released file has those of its release beside it, as *.recomputed.json."""
    values = {
        "prior_inclusion": fit.prior_inclusion,
        "inclusion_log_bf": fit.inclusion_log_bf.dropna(),
        "joint_inclusion": fit.joint_inclusion(),
        "model_estimates": fit.model_estimates(3),
        "column_sd": fit.column_sd,
        "log_density": fit.log_predictive_density(new),
        "residuals": fit.residuals(new),
    }
    models = {"best": "best", "median": "median", "one": fit.terms[1:2], "full": fit.terms}
    for name, model in models.items():
        table = fit.coefficients(model=model)
        values[f"{name} coefficients"] = table[["mean", "sd", "lower", "upper"]]
        for interval in ("mean", "observation"):
            table = fit.predict(new, model=model, interval=interval)
            values[f"{name} {interval}"] = table[["mean", "lower", "upper"]]
    return {name: table.to_numpy().tolist() for name, table in values.items()}
