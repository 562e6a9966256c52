"""Format 1, read as the present format.

Those files leave the defaults of their release implicit. They are all spelt out here, so that a new
default never changes an old fit.
"""

from functools import partial
from typing import Any

import numpy as np

from pepbayes import priors
from pepbayes.core.checks import from_text
from pepbayes.io.record import upgrade_record
from pepbayes.options import MOST_CHAINS, MOST_DRAWS, MOST_ITERATIONS, MOST_MODELS
from pepbayes.results.storage.contents import Arrays, prior_text
from pepbayes.space import model_priors

_PEP = {"delta": None, "n_star": None, "baseline": "reference", "subsets": None}
_INTRINSIC = {**_PEP, "delta": 1, "n_star": "minimal"}
_CR = {"delta": None, "a": 3, "delta0": None, "g0": None}
_DR = {**_CR, "normalised": True}
_POWERS = {"": None, "-hyper-delta": "hyper", "-hyper-delta-n": "hyper-n"}
_DEFAULTS: dict[str, Any] = {
    "pep": _PEP,
    "pep-jeffreys": {**_PEP, "baseline": "jeffreys"},
    "intrinsic": _INTRINSIC,
    "ep": {**_INTRINSIC, "subsets": 200},
    "pcep": _DR,
    **{f"dr-pep{ending}": {**_DR, "delta": delta} for ending, delta in _POWERS.items()},
    **{f"cr-pep{ending}": {**_CR, "delta": delta} for ending, delta in _POWERS.items()},
    "g": {"g": None},
    "hyper-g": {"a": 3, "scale": 1},
    "hyper-g-n": {"a": 3, "scale": "n"},
    **{name: {} for name in ("benchmark", "zellner-siow", "robust", "eb-local", "bic", "aic")},
}
_PRIORS = {name: partial(priors.NAMED[name], **given) for name, given in _DEFAULTS.items()}
_MODEL_PRIORS: dict[str, Any] = {
    "beta-binomial": partial(model_priors.BetaBinomial, a=1, b=1, max_size=None),
    "bernoulli": partial(model_priors.Bernoulli, probability=0.5, others=None, max_size=None),
    "uniform": partial(model_priors.Uniform, max_size=None),
}
# That release set no upper limits on these.
_LIMITS = {"top": MOST_MODELS, "draws": MOST_DRAWS, "chains": MOST_CHAINS}
_LIMITS |= dict.fromkeys(["iterations", "max_iterations"], MOST_ITERATIONS)


def upgrade(document: dict[str, Any], groups: dict[str, Arrays]) -> None:
    """Change the contents in place."""
    for key, makers in (("prior", _PRIORS), ("model_prior", _MODEL_PRIORS)):
        document[key] = prior_text(from_text(key, document[key], makers))
    # There was one g and no dispersion, and a model with dependent columns had probability 0.
    # Interactions were raw products: the encoder has no centres.
    document |= {"stages": None, "dispersion": 0.0, "sample_size": document["n"], "labels": None}
    document |= {"remarks": [], "inputs": None}
    document["aliasing"] = {"dropped": [], "ranks": [], "spare": 0, "by_rank": False}
    for name, most in _LIMITS.items():
        if (document["settings"][name] or 0) > most:
            document["settings"][name] = most
    document["read_options"] = upgrade_record(document["read_options"])
    nothing = np.zeros(0, np.int32)
    groups["relations"] = {"data": np.zeros(0), "indices": nothing, "indptr": np.zeros(1, np.int32)}
    if rows := groups.get("rows"):
        # `weights` held the trials, or else the exposures. N was the trials, or the rows of counts.
        sizes, ones = rows["weights"], np.ones(len(rows["y"]))
        if document["family"] == "poisson":
            rows |= {"weights": ones, "trials": ones, "offset": np.log(sizes)}
        else:
            rows |= {"weights": ones, "trials": sizes}
            document["sample_size"] = sizes.sum()
        rows |= {"start": -np.inf * ones, "stop": 0 * ones, "stratum": 0 * ones}
        mean = np.average(rows["x"], axis=0, weights=sizes)
        sd = np.sqrt(np.average((rows["x"] - mean) ** 2, axis=0, weights=sizes))
    else:
        factor, widths = groups["summary"]["factor"], [term["width"] for term in document["terms"]]
        own = np.split(np.arange(sum(widths)), np.cumsum(widths))
        order = np.concatenate([nothing, *(own[j] for j in document["kept"] + document["free"])])
        sd = (np.hypot.reduce(factor[1:, 1:-1], axis=0) / abs(factor[0, 0]))[np.argsort(order)]
    groups["columns"] = {"sd": sd}
