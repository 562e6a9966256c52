"""Families of responses. Each is one module, with one line in `_CLASSES`."""

from importlib import import_module
from typing import TYPE_CHECKING

from pepbayes.core.checks import check_choice
from pepbayes.errors import OptionError

if TYPE_CHECKING:
    from pepbayes.families.base import Family

_CLASSES = {
    "gaussian": "pepbayes.families.gaussian.Gaussian",
    "binomial": "pepbayes.families.binomial.Binomial",
    "poisson": "pepbayes.families.poisson.Poisson",
    "negative-binomial": "pepbayes.families.negative_binomial.NegativeBinomial",
    "gamma": "pepbayes.families.gamma.Gamma",
    "ordinal": "pepbayes.families.ordinal.Ordinal",
    "cox": "pepbayes.families.cox.Cox",
    "conditional-logistic": "pepbayes.families.conditional.ConditionalLogistic",
}
_LINKS = {
    "binomial": {
        "logit": _CLASSES["binomial"],
        "probit": "pepbayes.families.links.Probit",
        "cloglog": "pepbayes.families.links.Cloglog",
    }
}


def resolve(name: str, link: str | None = None) -> "Family":
    """The family of that name, with its usual link unless another is given."""
    check_choice("family", name, _CLASSES)
    if link is not None:
        if name not in _LINKS:
            raise OptionError(f"link applies only to the binomial family, not to {name!r}.")
        check_choice("link", link, _LINKS[name])
    module, _, kind = (_CLASSES[name] if link is None else _LINKS[name][link]).rpartition(".")
    return getattr(import_module(module), kind)()
