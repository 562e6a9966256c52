"""Checks on options, and the `name(option=value)` text form of priors and model priors."""

import ast
import dataclasses
import functools
import inspect
import math
import numbers
import re
import reprlib
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, TypeVar, cast

from pepbayes.errors import OptionError, listing, suggestion

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def check_number(name: str, value: Any, above: float = 0.0, below: float = math.inf) -> None:
    """Refuse anything but a number strictly between `above` and `below`."""
    number = math.nan
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        with suppress(OverflowError):  # a whole number may be too large for a float
            number = float(value)
    if not above < number < below:
        bounds = f"above {above:g}" if below == math.inf else f"between {above:g} and {below:g}"
        raise OptionError(f"{name} must be a number {bounds}, not {reprlib.repr(value)}.")


def check_scale(name: str, value: Any) -> None:
    """Refuse anything but None or a positive number that arithmetic can square without overflow."""
    if value is not None:
        check_number(name, value, above=1e-30, below=1e30)


def check_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> None:
    """Refuse anything but a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise OptionError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if int(value) > most:
        raise OptionError(f"{name} must be at most {most:,}, not {reprlib.repr(int(value))}.")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Refuse anything but one of `choices`, and suggest the nearest."""
    if not isinstance(value, str) or value not in choices:
        raise OptionError(
            f"Unknown {name} {value!r}.{suggestion(str(value), choices)} "
            f"The choices are {listing(list(choices), most=30)}."
        )


def accepts(*groups: type) -> Callable[[F], F]:
    """Let a function's `**options` be the fields of some dataclasses, and show them as keywords."""

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        known = {name: p for name, p in signature.parameters.items() if p.kind != p.VAR_KEYWORD}
        for group in groups:
            for name, parameter in inspect.signature(group).parameters.items():
                keyword = parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=parameter.empty)
                known.setdefault(name, keyword)

        @functools.wraps(function)
        def checked(*arguments: Any, **options: Any) -> Any:
            for name in options:
                check_choice("option", name, known)
            return function(*arguments, **options)

        cast(Any, checked).__signature__ = signature.replace(parameters=list(known.values()))
        return cast(F, checked)

    return decorate


def picked(group: type[T], options: Mapping[str, Any]) -> T:
    """A dataclass, from those of the options that are its fields."""
    names = cast(Any, group).__dataclass_fields__
    return group(**{name: value for name, value in options.items() if name in names})


def from_text(kind: str, text: str, makers: Mapping[str, Callable[..., T]]) -> T:
    """Build the object that `text`, such as "pep" or "pep(delta=50)", describes."""
    match = re.fullmatch(r"\s*([^()]*?)\s*(\(.*\))?\s*", text, flags=re.DOTALL)
    name = match[1].lower().replace("_", "-") if match else text
    check_choice(kind, name, makers)
    try:
        call: Any = ast.parse(f"f{(match and match[2]) or '()'}", mode="eval").body
        values = [ast.literal_eval(value) for value in call.args]
        named = {option.arg: ast.literal_eval(option.value) for option in call.keywords}
    except (SyntaxError, ValueError, AttributeError, TypeError, RecursionError, MemoryError):
        raise OptionError(
            f"Cannot read the options in {text[:200]!r}. "
            "Write them as name=value, with text in quotes."
        ) from None
    try:
        return makers[name](*values, **named)
    except TypeError as error:
        reason = str(error).split("() ", 1)[-1]
        raise OptionError(f"The {kind} {name!r} {reason}.") from None


def to_text(name: str, options: Any, base: Any = None) -> str:
    """The dataclass `options` as `name`, plus all its fields or those that differ from `base`'s."""
    values = {field.name: getattr(options, field.name) for field in dataclasses.fields(options)}
    changed = [
        f"{key}={(value.item() if hasattr(value, 'item') else value)!r}"
        for key, value in values.items()
        if base is None or value != getattr(base, key)
    ]
    return f"{name}({', '.join(changed)})" if changed else name
