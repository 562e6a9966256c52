"""Two nested models as one design, for a test between them."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from pepbayes.core.checks import picked
from pepbayes.core.rank import independent_columns
from pepbayes.design.build import build_designs, describe_blocks
from pepbayes.design.design import Design
from pepbayes.errors import DataError, FormulaError, listing
from pepbayes.options import Model


def nested_design(
    full: str, reduced: str, data: Any, family: str = Model.family, **options: Any
) -> tuple[Design, list[int]]:
    """The reduced model's terms, then what the full model adds; and the positions of the former.

    One model is nested in another when its columns lie in the other's span, however written.
    """
    large, small = build_designs([full, reduced], data, picked(Model, options | {"family": family}))
    _check_same_response(large, small)
    for role, design in (("full", large), ("reduced", small)):
        _check_rank(role, design)
    known = len(small.columns)
    both = np.hstack([small.x, large.x])
    added = [at - known for at in independent_columns(both, centre=True) if at >= known]
    if known + len(added) > len(large.columns):
        if not added:
            raise FormulaError(f"The models are swapped: give the larger one, {reduced!r}, first.")
        outside = independent_columns(np.hstack([large.x, small.x]), centre=True)
        extra = _terms_with(small, [at - len(large.columns) for at in outside])
        raise FormulaError(f"The models are not nested: {full!r} does not contain {extra}.")
    if not added:
        raise FormulaError(f"{full!r} and {reduced!r} are the same model.")

    blocks = list(small.encoder.blocks)
    taken = {term.name for term in small.terms}
    for term, block in zip(large.terms, large.encoder.blocks, strict=True):
        if columns := [
            block.columns[at - term.columns.start] for at in added if at in term.columns
        ]:
            blocks.append(replace(block, columns=columns))
    terms, names = describe_blocks(blocks[: len(taken)])
    more_terms, more_names = describe_blocks(blocks[len(taken) :])
    for term in more_terms:
        # One interaction can be coded more fully in the larger model, and so be on both sides.
        name = f"{term.name} (added)" if term.name in taken else term.name
        span = range(term.columns.start + known, term.columns.stop + known)
        terms += (replace(term, name=name, columns=span),)
    design = replace(
        large,
        x=np.asfortranarray(both[:, [*range(known), *(known + at for at in added)]]),
        terms=terms,
        columns=names + more_names,
        encoder=replace(large.encoder, blocks=tuple(blocks)),
        notes=tuple(dict.fromkeys(large.notes + small.notes)),
    )
    return design, list(range(len(small.terms)))


def _check_same_response(large: Design, small: Design) -> None:
    one, other = large.response, small.response
    if not (np.array_equal(one.y, other.y) and np.array_equal(one.trials, other.trials)):
        raise FormulaError(
            f"The models have different responses, {large.encoder.response.name!r} and "
            f"{small.encoder.response.name!r}."
        )
    if np.abs(one.offset - other.offset).max() > 1e-12 * np.abs(one.offset).max():
        raise FormulaError("The models have different offsets. Write the same one in both.")


def _check_rank(role: str, design: Design) -> None:
    n, width = design.x.shape
    if width >= n:
        raise DataError(
            f"Too few rows: the {role} model has {width + 1} coefficients for {n} rows."
        )
    if redundant := set(range(width)).difference(independent_columns(design.x, centre=True)):
        raise DataError(
            f"The {role} model is rank deficient: the terms before "
            f"{_terms_with(design, redundant)} already span some of its columns. Remove one."
        )


def _terms_with(design: Design, columns: Collection[int]) -> str:
    return listing([term.name for term in design.terms if set(columns).intersection(term.columns)])
