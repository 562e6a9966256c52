"""Two nested models as one design, for a test between them."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pepbayes import families
from pepbayes.core.arrays import Floats
from pepbayes.core.checks import picked
from pepbayes.core.rank import independent_columns, less_first_rows
from pepbayes.design.build import build_designs, describe_blocks
from pepbayes.design.design import Design
from pepbayes.errors import DataError, FormulaError, OptionError, listing
from pepbayes.formula.parsing import Formula
from pepbayes.options import Model, Space

_OPTIONS_WITHOUT_INTERCEPT = ("family", "weights", "offset", "frequencies")
_FROM_THE_OFFSET = (
    "The models' offsets differ, so estimates are departures from the reduced model's."
)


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
    _check_offsets(large, small, large.x, centre=True)
    (n, known), structure = small.x.shape, large.encoder.structure
    x, x0, k = _unabsorbed(large), _unabsorbed(small), len(large.columns) + structure.absorbed
    rank, reduced_rank = (len(independent_columns(each, centre=True)) for each in (x, x0))
    if k >= n and rank + structure.absorbed == n - 1 and large.family.least_squares:
        raise DataError(f"Too few rows: the full model has {k + 1} coefficients for {n} rows.")
    both = np.hstack([x0, x])
    added = [at - known for at in independent_columns(both, centre=True) if at >= known]
    if reduced_rank + len(added) > rank:
        if not added:
            raise _swapped(reduced)
        outside = independent_columns(np.hstack([x, x0]), centre=True)
        extra = _terms_with(small, [at - len(large.columns) for at in outside])
        raise FormulaError(f"The models are not nested: {full!r} does not contain {extra}.")
    if not added:
        beside = f", given a fixed effect for each {structure.absorb}" * bool(structure.absorb)
        raise FormulaError(f"{full!r} and {reduced!r} are the same model{beside}.")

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
        x=np.asfortranarray(np.hstack([small.x, large.x[:, added]])),
        response=small.response,
        codes={**large.codes, **small.codes},
        terms=terms,
        columns=names + more_names,
        encoder=replace(small.encoder, formula=full, blocks=tuple(blocks)),
        notes=_notes(large, small),
    )
    return design, list(range(len(small.terms)))


def _unabsorbed(design: Design) -> Floats:
    """What any absorbed groups leave of the columns."""
    if not design.encoder.structure.absorb:
        return design.x
    return less_first_rows(design.x.T, design.response.stratum).T


class Uncentred(NamedTuple):
    """Two nested linear models, of which one or both have no intercept."""

    design: Design  # of the reduced model
    x: Floats  # the reduced model's columns, then those that the full one adds, with any intercept
    reduced_columns: int
    added: list[str]


def has_intercepts(*formulas: str) -> bool:
    return all(Formula.parse(text).has_intercept for text in formulas)


def uncentred_design(full: str, reduced: str, data: Any, model: Model) -> Uncentred:
    """As `nested_design`, for a test such as the one-sample test, "y ~ 1" against "y ~ 0"."""
    if not (family := families.resolve(model.family)).least_squares:
        raise FormulaError(f"A {family.name} model needs its intercept: '0 +' is for linear tests.")
    for name, value in vars(model).items():
        if name not in _OPTIONS_WITHOUT_INTERCEPT and value != getattr(Model, name):
            raise OptionError(f"{name} does not apply to a test without an intercept.")
    large, small = build_designs([full, reduced], data, model, Space(), need_intercept=False)
    (x, names), (x0, _) = _independent(large, full), _independent(small, reduced)
    _check_same_response(large, small)
    _check_offsets(large, small, x, centre=False)
    (n, k), k0, both = x.shape, x0.shape[1], np.hstack([x0, x])
    if k >= n:
        raise DataError(f"Too few rows: the full model has {k} coefficients for {n} rows.")
    added = [at for at in independent_columns(both) if at >= k0]
    if not added:
        same = FormulaError(f"{full!r} and {reduced!r} are the same model.")
        raise _swapped(reduced) if k0 > k else same
    if k0 + len(added) > k:
        raise FormulaError(f"The models are not nested: {full!r} does not contain {reduced!r}.")
    design = replace(small, notes=_notes(large, small))
    return Uncentred(design, both[:, [*range(k0), *added]], k0, [names[at - k0] for at in added])


def _independent(design: Design, formula: str) -> tuple[Floats, list[str]]:
    """A model's independent columns, with any intercept, and their names."""
    x, names = design.x, list(design.columns)
    if has_intercepts(formula):
        x, names = np.column_stack([np.ones(len(x)), x]), ["Intercept", *names]
    else:
        for block in design.encoder.blocks:
            if len(block.factors) > 1 or block.factors[0].levels:
                raise FormulaError(
                    f"A model without an intercept takes only numbers, not the factor or "
                    f"interaction {block.name!r}. Write a product as I(a * b)."
                )
    kept = independent_columns(x)
    return x[:, kept], [names[at] for at in kept]


def _swapped(reduced: str) -> FormulaError:
    return FormulaError(f"The models are swapped: give the larger one, {reduced!r}, first.")


def _notes(large: Design, small: Design) -> tuple[str, ...]:
    same = np.array_equal(large.response.offset, small.response.offset)
    return tuple(dict.fromkeys(large.notes + small.notes + (() if same else (_FROM_THE_OFFSET,))))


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


def _check_offsets(large: Design, small: Design, x: Floats, centre: bool) -> None:
    """The full model x must be the same under either offset. The test takes the reduced one's."""
    offset = large.response.offset
    apart = small.response.offset - offset
    same = (np.ptp(apart) if centre else np.abs(apart).max()) <= 1e-12 * np.abs(offset).max()
    if not same and x.shape[1] in independent_columns(np.c_[x, apart], centre):
        raise FormulaError(
            "The models have different offsets, and the full one has no terms that make up the "
            "difference. Write the same offset in both."
        )


def _terms_with(design: Design, columns: Collection[int]) -> str:
    return listing([term.name for term in design.terms if set(columns).intersection(term.columns)])
