"""The columns of wide data that no model can use. Other dependencies rule out single models."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from pepbayes.core.matrix import Matrix
from pepbayes.core.rank import independent_columns
from pepbayes.design import Design
from pepbayes.errors import DataError, listing
from pepbayes.linear.aliasing import Dependencies
from pepbayes.space.model_space import Aliasing, ModelSpace
from pepbayes.wide.evidence import row_weights
from pepbayes.wide.screen import Reference, Survey


def find(design: Design, space: ModelSpace) -> tuple[Dependencies, Survey]:
    """In one pass over the columns, for a space without aliasing."""
    x, kept = Matrix.of(design.x), space.kept_columns
    useful = kept[independent_columns(x[:, kept], centre=True)] if len(kept) else kept
    with np.errstate(over="ignore", invalid="ignore"):
        survey = Survey.of(x, Reference(x[:, useful], row_weights(design)), sketched=True)
    if not (finite := np.isfinite(survey.sd)).all():
        raise DataError(
            f"{design.columns[finite.argmin()]!r} has values too large to fit. Rescale it."
        )
    dropped = np.setdiff1d(np.flatnonzero(survey.determined), useful).tolist()
    if len(dropped) + len(useful) == x.shape[1]:
        raise DataError("Every column is constant, or lies within the span of the kept ones.")
    names = listing([design.columns[j] for j in dropped])
    cause = "constant" + ", or within the span of the kept terms" * bool(len(useful))
    notes = [f"Not estimable, because {cause}: {names}."] * bool(dropped)
    relations = sparse.csr_array((0, 1 + x.shape[1]))
    return Dependencies(Aliasing(tuple(dropped)), relations, notes), survey
