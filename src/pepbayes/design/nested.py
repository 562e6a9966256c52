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
from pepbayes.options import Model, Space


def nested_design(
    full: str, reduced: str, data: Any, family: str = Model.family, **options: Any
) -> tuple[Design, list[int]]:
    """The reduced model's terms, then what the full model adds; and the positions of the former.

    One model is nested in another when its columns lie in the other's span, however written.
    """
    large, small = build_designs(
        [full, reduced], data, picked(Model, options | {"family": family}), Space()
    )
    _check_same_response(large, small)
    n, known = small.x.shape
    rank, reduced_rank = (len(independent_columns(each.x, centre=True)) for each in (large, small))
    if len(large.columns) >= n and rank == n - 1 and large.family.least_squares:
        raise DataError(
            f"Too few rows: the full model has {len(large.columns) + 1} coefficients for {n} rows."
        )
    both = np.hstack([small.x, large.x])
    added = [at - known for at in independent_columns(both, centre=True) if at >= known]
    if reduced_rank + len(added) > rank:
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
        response=small.response,
        codes={**large.codes, **small.codes},
        terms=terms,
        columns=names + more_names,
        encoder=replace(small.encoder, formula=full, blocks=tuple(blocks)),
        notes=tuple(dict.fromkeys(large.notes + small.notes)),
    )
    return design, list(range(len(small.terms)))


def _check_same_response(large: Design, small: Design) -> None:
    one, other = large.response, small.response
    if set(large.encoder.response.strata_names) != set(small.encoder.response.strata_names):
        raise FormulaError("The models have different strata. Write the same in both.")
    parts = ("y", "trials", "start", "stop")
    if not all(np.array_equal(getattr(one, name), getattr(other, name)) for name in parts):
        raise FormulaError(
            f"The models have different responses, {large.encoder.response.name!r} and "
            f"{small.encoder.response.name!r}."
        )
    # Then the full model is the same under either offset, and the test takes the reduced one's.
    apart = other.offset - one.offset
    same = np.ptp(apart) <= 1e-12 * np.abs(one.offset).max()
    if not same and len(large.columns) in independent_columns(np.c_[large.x, apart], centre=True):
        raise FormulaError(
            "The models have different offsets, and the full one has no terms that make up the "
            "difference. Write the same offset in both."
        )


def _terms_with(design: Design, columns: Collection[int]) -> str:
    return listing([term.name for term in design.terms if set(columns).intersection(term.columns)])
