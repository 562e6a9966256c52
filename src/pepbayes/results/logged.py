"""A response that the formula takes the logarithm of, and the way back to its own scale."""

from __future__ import annotations

import ast
from typing import NamedTuple

import numpy as np

from pepbayes.analysis import Analysis
from pepbayes.core.arrays import Floats
from pepbayes.errors import OptionError
from pepbayes.families.base import Response
from pepbayes.formula.trees import called, unquote

_BASES = {"log": np.e, "log1p": np.e, "log2": 2.0, "log10": 10.0}


class Logged(NamedTuple):
    """The response is log(y + shift) / log_base, with normal errors."""

    name: str  # of y
    log_base: float
    shift: float

    def value(self, logged: Floats) -> Floats:
        return np.exp(self.log_base * logged) - self.shift

    def mean(self, rate: Floats, response: Response, sigma: Floats) -> Floats:
        """The mean of y, which is log-normal, and so above the exponential of the mean log."""
        return self.value(rate + self.log_base * sigma**2 / (2 * response.weights))


def logged_response(analysis: Analysis) -> Logged | None:
    """None unless this is a linear model of a logarithm, such as log(y), log10(y) or log(y + 1)."""
    tree = analysis.encoder.response.parts[0].expression.tree
    if not (analysis.family.least_squares and isinstance(tree, ast.Call)):
        return None
    if (function := called(tree).removeprefix("np.")) not in _BASES:
        return None
    inner, *others = [*tree.args, *(option.value for option in tree.keywords)]
    base, shift = _BASES[function], float(function == "log1p")
    match others:
        case [ast.Constant(float() | int() as given)]:
            base = given
        case [_, *_]:
            return None
    match inner:
        case ast.BinOp(y, ast.Add(), ast.Constant(float() | int() as added)):
            inner, shift = y, shift + added
        case ast.BinOp(ast.Constant(float() | int() as added), ast.Add(), y):
            inner, shift = y, shift + added
    return Logged(unquote(ast.unparse(inner)), float(np.log(base)), shift)


def require_logged(analysis: Analysis) -> Logged:
    if (logged := logged_response(analysis)) is None:
        raise OptionError(
            "The original scale is for a linear model of a logarithm, such as log(y), but the "
            f"response is {analysis.encoder.response.name!r}."
        )
    return logged
