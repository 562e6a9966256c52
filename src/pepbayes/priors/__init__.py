"""Priors on regression coefficients: small frozen objects, each also known by a name."""

from functools import partial
from typing import Any

from pepbayes.core.checks import from_text, to_text
from pepbayes.errors import OptionError
from pepbayes.priors.base import Comparison, GLaw, GMixture, Prior
from pepbayes.priors.comparison import (
    AIC,
    BIC,
    Benchmark,
    Criterion,
    EBLocal,
    GPrior,
    HyperG,
    Robust,
    ZellnerSiow,
)
from pepbayes.priors.pep import CRPEP, DRPEP, EP, PCEP, PEP, ConditionalPEP, Intrinsic
from pepbayes.priors.staged import StagedPEP

__all__ = [
    "AIC",
    "BIC",
    "CRPEP",
    "DRPEP",
    "EP",
    "NAMED",
    "PCEP",
    "PEP",
    "Benchmark",
    "Comparison",
    "ConditionalPEP",
    "Criterion",
    "EBLocal",
    "GLaw",
    "GMixture",
    "GPrior",
    "HyperG",
    "Intrinsic",
    "Prior",
    "Robust",
    "StagedPEP",
    "ZellnerSiow",
    "describe",
    "resolve",
]

NAMED: dict[str, "partial[Any]"] = {
    "staged-pep": partial(StagedPEP),
    "pep": partial(PEP),
    "pep-jeffreys": partial(PEP, baseline="jeffreys"),
    "intrinsic": partial(Intrinsic),
    "ep": partial(EP),
    "pcep": partial(PCEP),
    "dr-pep": partial(DRPEP),
    "cr-pep": partial(CRPEP),
    "dr-pep-hyper-delta": partial(DRPEP, delta="hyper"),
    "cr-pep-hyper-delta": partial(CRPEP, delta="hyper"),
    "dr-pep-hyper-delta-n": partial(DRPEP, delta="hyper-n"),
    "cr-pep-hyper-delta-n": partial(CRPEP, delta="hyper-n"),
    "g": partial(GPrior),
    "benchmark": partial(Benchmark),
    "hyper-g": partial(HyperG),
    "hyper-g-n": partial(HyperG, scale="n"),
    "zellner-siow": partial(ZellnerSiow),
    "robust": partial(Robust),
    "eb-local": partial(EBLocal),
    "bic": partial(BIC),
    "aic": partial(AIC),
}


def resolve(prior: "str | Prior") -> Prior:
    """The prior that a name such as "pep" or "pep(delta=50)" stands for; a prior is itself."""
    if isinstance(prior, Prior):
        return prior
    if not isinstance(prior, str):
        raise OptionError(f"A prior is a name such as 'pep' or a pb.priors object, not {prior!r}.")
    return from_text("prior", prior, NAMED)


def describe(prior: Prior) -> str:
    """The shortest text from which `resolve` rebuilds the prior, or else its `repr`."""
    texts = [
        to_text(name, prior, make()) for name, make in NAMED.items() if make.func is type(prior)
    ]
    return min(texts, key=lambda text: (text.count("="), len(text)), default=repr(prior))
