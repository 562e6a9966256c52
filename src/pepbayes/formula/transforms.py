"""The functions that a formula may call. Nothing else is ever run.

A function that learns from the data takes `state`: empty when fitting, when it is filled with
plain numbers, and given back for new rows. These keys are part of the saved-file format.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from pepbayes.core.arrays import Bools, Floats
from pepbayes.core.checks import check_choice, check_count

State: TypeAlias = dict[str, Any]
STATE_KEYS = (
    {"value"},
    {"center", "scale"},
    {"raw"},
    {"breaks"},
    {"quantiles"},
    {"alpha", "norms2"},
    {"lower", "upper", "knots"},
    {"lower", "upper", "knots", "means"},
)
STATE_LISTS = ("alpha", "norms2", "knots", "means", "breaks", "quantiles")  # others: one number
MOST_BASIS_COLUMNS = 200


class OutsideRange(Exception):
    """Values that a spline or a set of intervals does not cover."""

    def __init__(self, where: Bools, reason: str) -> None:
        super().__init__(reason)
        self.where = where


def _summary(statistic: Callable[[Floats], Any], state: State, x: Floats) -> float:
    if not state:
        state["value"] = float(statistic(x))
    return np.float64(state["value"])


def _center(state: State, x: Floats) -> Floats:
    return x - _summary(np.mean, state, x)


def _scale(
    state: State, x: Floats, center: bool = True, scale: bool = True, ddof: int = 1
) -> Floats:
    if not state:
        shift = float(x.mean() if center is True else center)
        spread = np.sqrt(np.sum((x - shift) ** 2) / (len(x) - ddof)) if scale is True else scale
        state.update(center=shift, scale=float(spread) or 1.0)
    return (x - state["center"]) / state["scale"]


def _poly(state: State, x: Floats, degree: int = 1, raw: bool = False) -> Floats:
    from formulaic.transforms import poly

    _check_width("degree", degree, x, not state)
    if raw:
        state["raw"] = True
        return poly(x, degree, raw=True)
    learnt = {key: dict(enumerate(values)) for key, values in state.items()}
    basis = np.asarray(poly(x, degree, _state=learnt))
    for key, values in learnt.items():
        state[key] = [float(values[k]) for k in range(len(values))]
    return basis


def _spline(
    kind: str,
    state: State,
    x: Floats,
    df: int | None = None,
    knots: list[float] | None = None,
    degree: int = 3,
    *,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "raise",
    constraints: str | None = None,
) -> Floats:
    """A basis of `df` columns that leaves out the constant, which the intercept supplies."""
    from formulaic.transforms.basis_spline import basis_spline
    from formulaic.transforms.cubic_spline import cubic_spline

    check_choice("extrapolation", extrapolation, ("raise", "extend", "clip"))
    if constraints is not None:
        check_choice("constraints", constraints, ("center",))
    if kind != "bs" and degree != 3:
        raise ValueError(f"{kind} is always cubic")
    fitting = not state
    _check_width("degree", degree, x, fitting and kind == "bs")
    if fitting:
        lower = float(x.min() if lower_bound is None else lower_bound)
        upper = float(x.max() if upper_bound is None else upper_bound)
        without_knots = {"bs": degree, "cr": 1, "cc": 0}[kind]
        inner = _inner_knots(x, df, knots, without_knots, lower, upper)
        if (width := len(inner) + without_knots) > MOST_BASIS_COLUMNS:
            raise ValueError(f"the knots give {width:,} columns, of at most {MOST_BASIS_COLUMNS}")
        state.update(lower=lower, upper=upper, knots=inner)
    lower, upper = state["lower"], state["upper"]
    if extrapolation == "raise" and (outside := (x < lower) | (x > upper)).any():
        raise OutsideRange(
            outside,
            f"{x[np.argmax(outside)]:g} is outside the spline's range, {lower:g} to {upper:g}. Fit "
            "it with a wider lower_bound and upper_bound, or with extrapolation='extend'",
        )
    shape = {"knots": state["knots"], "lower_bound": lower, "upper_bound": upper, "_state": {}}
    if kind == "bs":
        make = partial(basis_spline, degree=degree, include_intercept=True)
    else:
        make = partial(cubic_spline, cyclic=kind == "cc")
    basis = np.column_stack(list(make(x, extrapolation=extrapolation, **shape).values())[1:])
    if constraints is None:
        return basis
    if fitting:
        state["means"] = basis.mean(axis=0).tolist()
    return basis - state["means"]


def _inner_knots(
    x: Floats, df: Any, knots: Any, without_knots: int, lower: float, upper: float
) -> list[float]:
    if df is not None and knots is not None:
        raise ValueError("give df or knots, not both")
    if df is not None:
        check_count("df", df, least=max(without_knots, 1))
        _check_width("df", df, x, fitting=True)
        inside = x[(x >= lower) & (x <= upper)]
        shares = np.linspace(0, 1, df - without_knots + 2)
        knots = np.quantile(inside, shares)
        if len(np.unique(knots)) < len(knots):  # ties would stack knots on each other
            knots = np.quantile(np.unique(inside), shares)
        knots = knots[1:-1]
    elif knots is None and without_knots < 2:
        raise ValueError("give df or knots")
    inner = [] if knots is None else sorted(np.atleast_1d(knots).astype(float).tolist())
    if not all(lower < knot < upper for knot in inner):
        raise ValueError(f"the knots must lie strictly between {lower:g} and {upper:g}")
    return inner


def _check_width(name: str, width: Any, x: Floats, fitting: bool) -> None:
    check_count(name, width)
    if width > MOST_BASIS_COLUMNS:
        raise ValueError(f"{name} can be at most {MOST_BASIS_COLUMNS}")
    if fitting and width >= (distinct := len(np.unique(x))):
        raise ValueError(f"{name} must be below the number of distinct values, {distinct}")


def _log(x: Floats, base: float | None = None) -> Floats:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _round(x: Floats, decimals: float = 0) -> Floats:
    if np.ndim(decimals) or decimals % 1:
        raise ValueError("decimals must be one whole number")
    return np.round(x, int(decimals))


def _where(condition: Floats, yes: Floats, no: Floats) -> Floats:
    return np.where(np.isnan(condition), np.nan, np.where(condition, yes, no))


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    # A ufunc would take a further argument as the array to overwrite.
    return lambda x: function(x)


def _binary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, y: function(x, y)


_UNARY_NAMES = (
    "abs absolute arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh deg2rad exp exp2 "
    "expm1 floor log10 log1p log2 radians reciprocal sign sin sinh sqrt square tan tanh trunc"
)
_NUMPY: dict[str, Callable[..., Any]] = {
    **{name: _unary(getattr(np, name)) for name in _UNARY_NAMES.split()},
    **{name: _binary(getattr(np, name)) for name in ("hypot", "maximum", "minimum", "power")},
    "clip": lambda x, lower, upper: np.clip(x, lower, upper),
    "log": _log,
    "round": _round,
    "where": _where,
}
_R_NAMES = {
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{"ceiling": "ceil", "ifelse": "where", "pmax": "maximum", "pmin": "minimum"},
}
ELEMENTWISE = {
    **_NUMPY,
    **{f"np.{name}": function for name, function in _NUMPY.items()},
    **{name: _NUMPY[same] for name, same in _R_NAMES.items()},
}
LEARNT_NUMBERS: dict[str, Callable[..., Any]] = {
    "center": _center,
    "scale": _scale,
    "poly": _poly,
    **{kind: partial(_spline, kind) for kind in ("bs", "cr", "cc")},
    **{
        prefix + name: partial(_summary, getattr(np, name))
        for name in ("mean", "median", "min", "max")
        for prefix in ("", "np.")
    },
    "sd": partial(_summary, partial(np.std, ddof=1)),
    "np.std": partial(_summary, np.std),
}
