"""The baseline of a Cox model: for each draw of the slopes, a draw of the cumulative hazard.

    hazard up to a time = sum over the stratum's events so far of G_r / S_r,    G_r ~ Exponential(1)

It is kept at *knots*. Each is one event time or, if those are many, several, over which it rises
evenly.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from pepbayes.core.arrays import Floats
from pepbayes.families.base import Response
from pepbayes.families.partial import Partial

MOST_STRATA = 100
_KNOTS, _FEWEST_KNOTS = 300, 20  # in all, and in a stratum


def draw(
    response: Response, etas: Iterable[Floats], random: np.random.Generator
) -> dict[str, Floats]:
    """The log hazard by draw and knot; each knot's first and last time, stratum and its end."""
    strata, member = np.unique(response.stratum, return_inverse=True)
    if len(strata) > MOST_STRATA:
        return {}
    partial = Partial.of(np.empty((0, len(member))), response)
    time, own = response.stop[partial.event_row], member[partial.event_row]
    starts = np.flatnonzero(np.diff(partial.event_slot, prepend=-1))
    knots, most = [], max(_KNOTS // len(strata), _FEWEST_KNOTS)
    for slots in np.split(starts, np.flatnonzero(np.diff(own[starts])) + 1):
        share = (slots - slots[0]) * most // (own == own[slots[0]]).sum()
        knots.append(slots if len(slots) <= most else slots[np.diff(share, prepend=-1) > 0])
    first = np.concatenate(knots)

    def log_jumps(eta: Floats) -> Floats:
        log_g = np.log(random.standard_exponential(len(time)))
        return np.logaddexp.reduceat(log_g - partial.log_risk_sums(eta + response.offset), first)

    by_stratum = np.split(np.array([*map(log_jumps, etas)]), np.cumsum([*map(len, knots)]), axis=1)
    end = np.full(len(strata), -np.inf)
    np.maximum.at(end, member, response.stop)
    return {
        "draws": np.hstack([np.logaddexp.accumulate(each, axis=1) for each in by_stratum[:-1]]),
        "first": time[first],
        "last": time[np.append(first[1:], len(time)) - 1],
        "stratum": strata[own[first]],
        "strata": strata,
        "end": end,
        "quartiles": np.quantile(time, [0.25, 0.5, 0.75], method="inverted_cdf"),
    }


def hazard(baseline: Mapping[str, Floats], eta: Floats, time: Floats, stratum: Floats) -> Floats:
    """Draws of each row's cumulative hazard. It is NaN after the stratum's last follow-up."""
    found = np.full(eta.shape, np.nan)
    for code, end in zip(baseline["strata"], baseline["end"], strict=True):
        rows, knots = np.flatnonzero((stratum == code) & (time <= end)), baseline["stratum"] == code
        first, last = (np.append(-np.inf, baseline[name][knots]) for name in ("first", "last"))
        log_hazard = np.pad(baseline["draws"].T[knots], ((1, 0), (0, 0)), constant_values=-np.inf)
        knot = first.searchsorted(time[rows], "right") - 1
        reached = np.exp(np.minimum(log_hazard[knot] + eta[rows], 300))
        if len(inside := np.flatnonzero(time[rows] < last[knot])):
            k, row = knot[inside], rows[inside]
            before = np.exp(np.minimum(log_hazard[k - 1] + eta[row], 300))
            share = (time[row] - first[k]) / (last[k] - first[k])
            reached[inside] = before + share[:, None] * (reached[inside] - before)
        found[rows] = reached
    return found
