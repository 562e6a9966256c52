"""The variables behind a design's columns, which effects need, in a fit saved with its rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pepbayes.io.table import Column, Labels


def taken_apart(inputs: Mapping[str, Column] | None) -> tuple[Any, dict[str, np.ndarray]]:
    """Each variable's name and any levels; and its values or codes, by its place."""
    if inputs is None:
        return None, {}
    described, arrays = [], {}
    for place, (name, column) in enumerate(inputs.items()):
        described.append([name, column.levels if isinstance(column, Labels) else None])
        arrays[str(place)] = column.codes if isinstance(column, Labels) else column
    return described, arrays


def rebuilt(described: Any, arrays: Mapping[str, np.ndarray], n: int) -> dict[str, Column] | None:
    if described is None:
        return None
    inputs: dict[str, Column] = {}
    for place, (name, levels) in enumerate(described):
        values = arrays[str(place)]
        if values.shape != (n,) or (levels and not np.isin(values, range(len(levels))).all()):
            raise ValueError("a variable does not agree with the rows")
        inputs[name] = Labels(values.astype(np.int32), levels) if levels else values.astype(float)
    return inputs
