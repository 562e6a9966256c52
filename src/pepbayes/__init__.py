"""Objective Bayesian variable selection, tests and model averaging with PEP priors.

Names are imported when first used, so that `import pepbayes` and `pepbayes --help` are quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pepbayes import datasets, errors, estimators, options, plot, priors, theory
    from pepbayes.api import bayes_factor, compare_priors, select, select_matrix, select_summary
    from pepbayes.errors import PepBayesError
    from pepbayes.io.reader import read_table
    from pepbayes.linear.bayes_factor import log_bayes_factor
    from pepbayes.report import export_table, write_report
    from pepbayes.results.fit import Fit, load
    from pepbayes.results.nested import NestedTest
    from pepbayes.space import model_priors

__version__ = "0.2.0"

__all__ = [
    "Fit",
    "NestedTest",
    "PepBayesError",
    "bayes_factor",
    "compare_priors",
    "datasets",
    "errors",
    "estimators",
    "export_table",
    "load",
    "log_bayes_factor",
    "model_priors",
    "options",
    "plot",
    "priors",
    "read_table",
    "select",
    "select_matrix",
    "select_summary",
    "theory",
    "write_report",
]

_HOMES = {
    "Fit": "results.fit",
    "NestedTest": "results.nested",
    "PepBayesError": "errors",
    "bayes_factor": "api",
    "compare_priors": "api",
    "export_table": "report",
    "load": "results.fit",
    "log_bayes_factor": "linear.bayes_factor",
    "read_table": "io.reader",
    "select": "api",
    "select_matrix": "api",
    "select_summary": "api",
    "write_report": "report",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"pepbayes.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"pepbayes.{'space.' * (name == 'model_priors')}{name}")
    raise AttributeError(f"module 'pepbayes' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
