"""Skip a subtree whose whole mass is bounded, and charge that bound to the task's allowance.

No model below a node fits better than the fullest, but each further column is charged for. So the
subtree's mass is at most the fullest model's Bayes factor at the node's own width, times the sum
over s of the prior weight and the least charge. Most subtrees lie far above or below any threshold,
so paying only for those that are skipped affords a much higher one than a fixed cut does.

A tail that is too heavy to skip may still be light enough for single precision, which is twice as
quick. Its rounding is charged likewise.
"""

from __future__ import annotations

import numpy as np

from pepbayes.core import vectorised
from pepbayes.core.jit import compiled
from pepbayes.core.lanes import LANES, Lanes, below, count_bits, load, only, store
from pepbayes.linear.table import LOG_BF
from pepbayes.linear.tree.plan import Tree
from pepbayes.linear.tree.state import (
    ALLOWED,
    LANE_PRIOR,
    LEFT,
    MODEL,
    MOST,
    WEIGHT,
    WIDTH,
    Work,
)
from pepbayes.linear.tree.weights import CENTRE, CHARGE, HIGH, LOW, WeightApproximation, in_window

_EAGERNESS = 16.0  # the threshold over the even share; few subtrees come near it
_LOOSENESS = 16.0  # of a tail's bound over its mass, as a rule


@compiled(inline=True)
def set_threshold(tree: Tree, w: Work, batches_left: int) -> None:
    """From what is left for each tail that is still to come."""
    tails = batches_left * float(1 << max(tree.tail.depth - tree.decided, 0))
    w.allowance[MOST] = _EAGERNESS * w.allowance[LEFT] / tails


@compiled()
def mass_bound(
    tree: Tree, approx: WeightApproximation, w: Work, d: int, least_rho: Lanes, live: int
) -> float:
    """For the node at depth d, below which all terms are like the tail's. It may be infinite."""
    limits = approx.limits[w.path[d, WIDTH]]
    if not (w.allowance[LEFT] > 0 and limits[HIGH] > 0) or live & below(least_rho, limits[LOW]):
        return np.inf
    rho = only(below(least_rho, limits[HIGH]), least_rho - limits[HIGH]) + limits[HIGH]
    z = (rho - limits[CENTRE]) / (rho + limits[CENTRE])
    bf = in_window(approx, w.path[d, WIDTH], z, LOG_BF)
    return _charged_prior(tree, approx, w, d) * _sum(w, only(live, bf * load(w.rows, LANE_PRIOR)))


@compiled(inline=True)
def pays_to_skip(w: Work, bound: float) -> bool:
    """Whether the allowance takes on this mass."""
    if not bound <= min(w.allowance[MOST], w.allowance[LEFT]):
        return False
    w.allowance[LEFT] -= bound
    return True


@compiled(inline=True)
def is_light(approx: WeightApproximation, w: Work, bound: float) -> bool:
    """Whether a tail may be weighed in single precision."""
    affordable = min(_LOOSENESS * w.allowance[MOST], w.allowance[LEFT])
    return bound < w.top_weight[0] and bound * approx.single_error <= affordable


@compiled(inline=True)
def pay_for_rounding(approx: WeightApproximation, w: Work, total: Lanes) -> None:
    w.allowance[LEFT] -= approx.single_error * _sum(w, total)


@compiled(inline=True)
def _sum(w: Work, values: Lanes) -> float:
    store(w.rows, WEIGHT, values)
    return vectorised.total(w.rows[WEIGHT, :LANES])


@compiled(inline=True)
def _charged_prior(tree: Tree, approx: WeightApproximation, w: Work, d: int) -> float:
    """The prior weight of the subtree's models, each times the charge for its further columns."""
    m, width, same_order = len(tree.parents) - d, w.path[d, WIDTH], tree.same_order[d]
    chosen = count_bits(w.path[d, MODEL] & same_order)
    allowed = count_bits(w.path[d, ALLOWED] & same_order)
    factor, total = w.prior[d], 0.0
    for i in range(m):
        factor *= tree.urn[1, allowed - chosen + i] * tree.urn[2, allowed + i]
    for s in range(m):
        total += factor * tree.tail.by_size[m, s]
        charge = approx.limits[width + s, CHARGE] if width + s < len(approx.limits) else 0.0
        factor *= charge * tree.urn[0, chosen + s] / tree.urn[1, allowed - chosen + m - s - 1]
    return total + factor * tree.tail.by_size[m, m]
