"""Estimators for scikit-learn, which is imported only when one of them is asked for."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pepbayes.estimators.wrappers import PEPClassifier, PEPRegressor, PEPSelector

__all__ = ["PEPClassifier", "PEPRegressor", "PEPSelector"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if find_spec("sklearn") is None:
        raise ModuleNotFoundError(
            f"{name} needs scikit-learn. Install it with: pip install scikit-learn", name="sklearn"
        )
    return getattr(import_module(f"{__name__}.wrappers"), name)
