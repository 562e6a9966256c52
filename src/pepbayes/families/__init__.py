"""Families of responses. Each is one module, with one line in `_CLASSES`."""

from importlib import import_module
from typing import TYPE_CHECKING

from pepbayes.core.checks import check_choice

if TYPE_CHECKING:
    from pepbayes.families.base import Family

_CLASSES = {
    "gaussian": "pepbayes.families.gaussian.Gaussian",
    "binomial": "pepbayes.families.binomial.Binomial",
    "poisson": "pepbayes.families.poisson.Poisson",
}


def resolve(name: str) -> "Family":
    """The family of that name."""
    check_choice("family", name, _CLASSES)
    module, _, kind = _CLASSES[name].rpartition(".")
    return getattr(import_module(module), kind)()
