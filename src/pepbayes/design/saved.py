"""The saved form of an encoder, which docs/formulas.md describes. Later releases must read it."""

from __future__ import annotations

import ast
import copy
import math
from typing import TYPE_CHECKING, Any

from pepbayes import families
from pepbayes.design.migration import from_version_1
from pepbayes.design.response import ResponseEncoder
from pepbayes.design.structure import RowStructure
from pepbayes.errors import DataError
from pepbayes.formula.blocks import Block
from pepbayes.formula.expressions import Expression
from pepbayes.formula.factors import Factor
from pepbayes.formula.transforms import STATE_KEYS, STATE_LISTS, State
from pepbayes.io.table import Level

if TYPE_CHECKING:
    from pepbayes.design.encoder import Encoder

VERSION = 2
_STRUCTURE: dict[str, Any] = {
    **dict.fromkeys(["absorb", "random_intercept", "cluster"], str | None),
    **dict.fromkeys(["robust", "impute"], bool),
}


def encoder_to_dict(encoder: Encoder) -> dict[str, Any]:
    response = encoder.response
    return {
        "version": VERSION,
        "formula": encoder.formula,
        "family": response.family.name,
        "link": response.family.link,
        "strata": [_save_factor(factor) for factor in response.strata],
        "response_name": response.name,
        "response": [_save_factor(part) for part in response.parts],
        "terms": [_save_block(block) for block in encoder.blocks],
        "offsets": [_save_factor(offset) for offset in response.offsets],
        "weights": response.weights and _save_factor(response.weights),
        "array_weights": response.array_weights,
        "array_offset": response.array_offset,
        **({"frequencies": response.frequencies} if response.frequencies else {}),
        **({"rows": _save_structure(encoder.structure)} if encoder.structure.names else {}),
    }


def encoder_fields(saved: Any) -> dict[str, Any]:
    """The checked fields of the encoder that `saved` describes."""
    try:
        version = _typed(_typed(saved, dict)["version"], int)
        _require(1 <= version <= VERSION, f"its version is {version}; upgrade pepbayes to read it")
        if version == 1:
            saved = from_version_1(saved) | {"link": None, "strata": []}
        parts = tuple(map(_load_factor, _typed(saved["response"], list)))
        offsets = tuple(map(_load_factor, _typed(saved["offsets"], list)))
        weights = None if saved["weights"] is None else _load_factor(saved["weights"])
        family = families.resolve(saved["family"], saved["link"])
        _require(family.accepts(parts), "wrong response")
        numbers = [*offsets, *filter(None, [weights])]
        _require(not any(factor.levels for factor in numbers), "wrong offset or weights")
        _require(not any(factor.basis for factor in [*parts, *numbers]), "a misplaced basis")
        name = _typed(saved["response_name"], str)
        arrays = _typed(saved["array_weights"], bool), _typed(saved["array_offset"], bool)
        strata = tuple(map(_load_factor, _typed(saved["strata"], list)))
        _require(family.has_strata or not strata, "wrong strata")
        family = family.fitted_to(parts, bool(offsets) or arrays[1])
        cases = _typed(saved.get("frequencies", False), str | bool)
        return {
            "formula": _typed(saved["formula"], str),
            "response": ResponseEncoder(
                name, family, parts, offsets, weights, *arrays, strata, cases
            ),
            "blocks": tuple(map(_load_block, _typed(saved["terms"], list))),
            "structure": _load_structure(saved["rows"]) if "rows" in saved else RowStructure(),
        }
    except (KeyError, ValueError, OverflowError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise DataError(f"The saved description of the columns cannot be used: {reason}.") from None


def _save_structure(structure: RowStructure) -> dict[str, Any]:
    return {key: getattr(structure, key) for key in _STRUCTURE} | {"levels": list(structure.levels)}


def _load_structure(saved: Any) -> RowStructure:
    given = {key: _typed(_typed(saved, dict)[key], kind) for key, kind in _STRUCTURE.items()}
    levels = [_typed(level, Level) for level in _typed(saved["levels"], list)]
    return RowStructure(**given, levels=levels or ())


def _save_factor(factor: Factor) -> dict[str, Any]:
    keys = ("states", "basis", "levels", "baseline", "contrasts", "indicator")
    learnt = {key: copy.deepcopy(value) for key in keys if (value := getattr(factor, key))}
    if factor.contrasts:  # as pairs, since JSON does not promise the order of keys
        learnt["contrasts"] = [list(pair) for pair in learnt["contrasts"].items()]
    return {"expression": factor.expression.text, **learnt}


def _save_block(block: Block) -> dict[str, Any]:
    return {
        "factors": [_save_factor(factor) for factor in block.factors],
        "every_level": list(block.every_level),
        "columns": [list(picks) for picks in block.columns],
        **({"cells": copy.deepcopy(block.cells)} if block.cells else {}),
        **({"centres": copy.deepcopy(block.centres)} if block.centres else {}),
    }


def _load_factor(saved: Any) -> Factor:
    expression = Expression.parse(_typed(_typed(saved, dict)["expression"], str))
    states = [_typed(state, dict) for state in _typed(saved.get("states", []), list)]
    _require(len(states) == expression.state_count, "a transformation lacks its state")
    for node, state in zip(expression.stateful_nodes, states, strict=True):
        _check_state(node, state)
    basis, baseline = _typed(saved.get("basis", 0), int), _typed(saved.get("baseline", 0), int)
    _require(0 <= basis <= 10_000, "wrong basis")
    if "levels" not in saved:
        indicator = [_typed(code, int) for code in _typed(saved.get("indicator", []), list)]
        _require(len(indicator) in (0, 2), "a wrong indicator")
        return Factor(expression, copy.deepcopy(states), basis, indicator=indicator or None)
    levels = [_typed(level, Level) for level in _typed(saved["levels"], list)]
    _require(len(set(levels)) == len(levels) > max(baseline, 1) and baseline >= 0, "wrong levels")
    contrasts = {}
    for label, values in (_typed(pair, list) for pair in _typed(saved.get("contrasts", []), list)):
        contrasts[_typed(label, str)] = _numbers(values)
        _require(len(values) == len(levels), "wrong contrasts")
    return Factor(expression, copy.deepcopy(states), 0, levels, baseline, contrasts or None)


def _check_state(node: ast.expr, state: State) -> None:
    if isinstance(node, ast.Compare):
        levels = [_typed(level, Level) for level in _typed(state["levels"], list)]
        _require(len(set(levels)) == len(levels), "wrong levels")
        return
    _require(set(state) in STATE_KEYS, "a transformation lacks its state")
    for key, value in state.items():
        _numbers(value if key in STATE_LISTS else [value])


def _load_block(saved: Any) -> Block:
    factors = tuple(map(_load_factor, _typed(_typed(saved, dict)["factors"], list)))
    every_level = tuple(_typed(every, bool) for every in _typed(saved["every_level"], list))
    _require(len(factors) == len(every_level) > 0, "a term lacks its factors")
    widths = [len(factor.labels(every)) for factor, every in zip(factors, every_level, strict=True)]
    columns = [tuple(picks) for picks in _positions(saved["columns"], widths)]
    centres = [_numbers(means) for means in _typed(saved.get("centres", []), list)]
    pairs = zip(centres, widths, strict=bool(centres))
    _require(all(len(means) in (0, width) for means, width in pairs), "wrong centres")
    if "cells" not in saved:
        return Block(factors, every_level, columns, None, centres or ())
    shape = [len(factor.levels) for factor in factors if factor.levels]
    _require(len(shape) > 1 and math.prod(shape) < 2**31, "wrong cells")
    return Block(factors, every_level, columns, _positions(saved["cells"], shape), centres or ())


def _positions(saved: Any, sizes: list[int]) -> list[list[int]]:
    rows = [[_typed(at, int) for at in _typed(row, list)] for row in _typed(saved, list)]
    inside = (0 <= at < size for row in rows for at, size in zip(row, sizes, strict=True))
    _require(bool(rows) and all(inside), "a term's columns or cells are out of range")
    return rows


def _numbers(saved: Any) -> list[float]:
    values = [float(_typed(value, int | float)) for value in _typed(saved, list)]
    _require(all(map(math.isfinite, values)), "a number is not finite")
    return values


def _typed(value: Any, kind: Any) -> Any:
    _require(isinstance(value, kind), f"an unexpected {type(value).__name__}")
    return value


def _require(condition: bool, reason: str) -> None:
    if not condition:
        raise ValueError(reason)
