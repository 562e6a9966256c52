"""Cox's partial likelihood, with Efron's rule for ties, in strata and with delayed entry.

A *slot* is one event time of one stratum, with the events D and the rows R at risk:

    l = sum_D eta - sum_r log S_r,    S_r = sum_R e^eta - (r / |D|) sum_D e^eta,    r < |D|

The sums over R come from *runs* through the slots, in which rows join and never leave. Nothing is
subtracted, and each run is scaled by its largest eta so far, so no spread of eta costs precision.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pepbayes.core import vectorised
from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.jit import compiled, implements, kernel
from pepbayes.families import likelihood
from pepbayes.families.base import Response
from pepbayes.families.likelihood import Work

# Rows of `Work.own`, after those that hold each column's mean over the risk sets.
_JOINING, _DECAY, _SHARE, _EVENT, SUM, TOP, _BY_SLOT, _TIED = range(-8, 0)


class Slots(NamedTuple):
    """Slots go by stratum and then time. Row i is at risk in slots first[i] to last[i], if any."""

    first: Ints
    last: Ints
    opening: Ints  # the first slot of each row's stratum
    events: Ints  # the rows with an event, by slot

    @staticmethod
    def of(response: Response) -> Slots:
        events = np.flatnonzero(response.y)
        times = np.unique(response.stop[events])
        stratum = np.unique(response.stratum, return_inverse=True)[1] * (len(times) + 1)
        start, stop = (
            stratum + times.searchsorted(each, "right") for each in (response.start, response.stop)
        )
        keys = np.unique(stop[events])
        first, after, opening = (keys.searchsorted(key, "right") for key in (start, stop, stratum))
        return Slots(first, after - 1, opening, events[np.argsort(after[events], kind="stable")])

    @property
    def total(self) -> int:
        return int(self.last[self.events[-1]]) + 1


class Steps(NamedTuple):
    """The runs, one after another. At a step a row may join, and a slot may take the sum so far."""

    row: Ints
    joins: Bools
    slot: Ints  # or a spare one after the last
    opens_run: Bools

    @staticmethod
    def of(slots: Slots) -> Steps:
        row, entry, end = _pieces(slots)
        run, distance = 2 * end + (entry < end), np.abs(entry - end)
        length = np.zeros(2 * slots.total, np.int64)
        np.maximum.at(length, run, distance + 1)
        read_run = np.repeat(np.arange(len(length)), length)
        read_distance = np.arange(len(read_run)) - (length.cumsum() - length)[read_run]
        read_slot = read_run // 2 + read_distance * (1 - 2 * (read_run % 2))

        run, distance = np.append(run, read_run), np.append(distance, read_distance)
        order = np.lexsort((-distance, run))
        joins, opens_run = order < len(row), np.diff(run[order], prepend=-1) > 0
        slot = np.append(np.full(len(row), slots.total), read_slot)[order]
        # A slot takes its sum in the same step as the last row to join before it.
        merged = np.flatnonzero(joins[:-1] & ~joins[1:])
        slot[merged] = slot[merged + 1]
        steps = np.pad(row, (0, len(read_run)))[order], joins, slot, opens_run
        return Steps(*(np.delete(values, merged + 1) for values in steps))


def _pieces(slots: Slots) -> tuple[Ints, Ints, Ints]:
    """Each row's time at risk, as one or two pieces: the row, and the slots of entry and end.

    A row that is there from its stratum's start joins a run back to that start. Any other is cut
    at the roundest slot number in its span, so that few runs serve all.
    """
    rows = np.flatnonzero(slots.first <= slots.last)
    first, last = slots.first[rows], slots.last[rows]
    cut = (first > slots.opening[rows]) & (first < last)
    bits = np.frexp((first ^ last)[cut])[1] - 1
    end = first.copy()
    end[cut] = last[cut] >> bits << bits
    return np.append(rows, rows[cut]), np.append(last, first[cut]), np.append(end, end[cut] - 1)


class Partial(NamedTuple):
    """The likelihood. Arrays by event follow `Slots.events`."""

    x: Floats
    offset: Floats
    steps: Steps
    event_row: Ints
    event_slot: Ints
    fraction: Floats  # r / |D|
    weight: Floats  # of each event's part of l: 1, except in a test of proportional hazards
    ones: Floats  # by row
    places: Ints  # 0, 1, 2, ...
    null_value: float
    room: int

    @staticmethod
    def of(x: Floats, response: Response) -> Partial:
        slots = Slots.of(response)
        steps, slot = Steps.of(slots), slots.last[slots.events]
        fraction = (np.arange(len(slot)) - slot.searchsorted(slot)) / np.bincount(slot)[slot]
        events = slots.events, slot, fraction, np.ones(len(slot))
        room = max(len(steps.row), len(slot), len(x)) + 1
        rest = np.ones(len(response.y)), np.arange(len(x)), -np.inf, room
        return Partial(x, np.array(response.offset), steps, *events, *rest)

    def log_risk_sums(self, eta: Floats) -> Floats:
        """log S_r by event, for an eta that includes the offset."""
        work = likelihood.work_space(self.x, 0, self)
        work.eta[:] = eta
        _fill_risk_sums(self, work)
        return np.log(work.own[SUM, : len(self.weight)]) + work.own[TOP, self.event_slot]


@compiled()
def _scale(p: Partial, work: Work) -> None:
    """From work.eta: each slot's largest eta, and in its units e^eta and S_r."""
    steps, eta, own, count = p.steps, work.eta, work.own, p.event_slot[-1] + 1
    joining, decay, share, event, top = (
        own[_JOINING],
        own[_DECAY],
        own[_SHARE],
        own[_EVENT],
        own[TOP],
    )
    for t in range(count + 1):
        top[t] = -np.inf
    largest = 0.0
    for s in range(len(steps.row)):
        value, decay[s] = eta[steps.row[s]] if steps.joins[s] else -np.inf, 1.0
        if steps.opens_run[s] or value > largest:
            decay[s], largest = 0.0 if steps.opens_run[s] else math.exp(largest - value), value
        joining[s], share[s] = value - largest, largest
        top[steps.slot[s]] = max(top[steps.slot[s]], largest)
    for s in range(len(steps.row)):
        share[s] -= top[steps.slot[s]]
    for e in range(len(p.weight)):
        event[e] = eta[p.event_row[e]] - top[p.event_slot[e]]
    vectorised.exponentiate(joining[: len(steps.row)])
    vectorised.exponentiate(share[: len(steps.row)])
    vectorised.exponentiate(event[: len(p.weight)])
    _risk_sums(p, work, p.ones, own[SUM])


@compiled()
def _risk_sums(p: Partial, work: Work, x: Floats, out: Floats) -> None:
    """As S_r, with x e^eta in place of e^eta."""
    row, slot, own = p.steps.row, p.steps.slot, work.own
    joining, decay, share, event = own[_JOINING], own[_DECAY], own[_SHARE], own[_EVENT]
    at_risk, tied, running = own[_BY_SLOT], own[_TIED], 0.0
    for t in range(p.event_slot[-1] + 2):
        at_risk[t] = tied[t] = 0.0
    for s in range(len(row)):
        running = running * decay[s] + joining[s] * x[np.uintp(row[s])]
        at_risk[np.uintp(slot[s])] += share[s] * running
    for e in range(len(p.weight)):
        tied[np.uintp(p.event_slot[e])] += event[e] * x[np.uintp(p.event_row[e])]
    for e in range(len(p.weight)):
        at = np.uintp(p.event_slot[e])
        out[e] = at_risk[at] - p.fraction[e] * tied[at]


@compiled()
def _expect_events(p: Partial, work: Work) -> None:
    """Set v to each row's expected events: `_risk_sums` in reverse, on 1 / S_r."""
    row, slot, own, v = p.steps.row, p.steps.slot, work.own, work.v
    hazard, tied, running = own[_BY_SLOT], own[_TIED], 0.0
    for t in range(p.event_slot[-1] + 2):
        hazard[t] = tied[t] = 0.0
    for e in range(len(p.weight)):
        jump = p.weight[e] / own[SUM, e]
        hazard[p.event_slot[e]] += jump
        tied[p.event_slot[e]] += p.fraction[e] * jump
    for i in range(len(v)):
        v[i] = 0.0
    for s in range(len(row) - 1, -1, -1):
        running += own[_SHARE, s] * hazard[slot[s]]
        v[row[s]] += own[_JOINING, s] * running
        running *= own[_DECAY, s]
    for e in range(len(p.weight)):
        v[p.event_row[e]] -= own[_EVENT, e] * tied[p.event_slot[e]]


@kernel
def _fill_risk_sums(p: Partial, work: Work) -> None:
    _scale(p, work)


@implements(likelihood.log_likelihood, Partial)
def _log_likelihood(p: Partial, work: Work, columns: Ints) -> tuple[float, float]:
    """l is that of the weights 1."""
    eta, u = work.eta, work.u
    for i in range(len(eta)):
        eta[i] = p.offset[i]
    vectorised.add_columns(p.x, columns, work.beta, eta)
    _scale(p, work)
    _expect_events(p, work)
    for i in range(len(u)):
        u[i] = -work.v[i]
    value, magnitude, part, product = 0.0, 0.0, 0.0, 1.0
    for e in range(len(p.weight)):
        i = p.event_row[e]
        u[i] += p.weight[e]
        part, magnitude = part + eta[i] - work.own[TOP, p.event_slot[e]], magnitude + abs(eta[i])
        product *= work.own[SUM, e]
        if e % 16 == 15:  # scaled sums are moderate, so several share one logarithm
            value, part, product = value + (part - math.log(product)), 0.0, 1.0
    value += part - math.log(product)
    for j in range(len(columns)):
        work.gradient[j] = vectorised.dot(p.x[columns[j]], u)
    return value, 1e-13 * (magnitude - value)


@implements(likelihood.information, Partial)
def _information(p: Partial, work: Work, columns: Ints) -> None:
    """X' diag(v) X, less the outer product of each risk set's mean."""
    own, count = work.own, len(p.weight)
    for j in range(len(columns)):
        _risk_sums(p, work, p.x[columns[j]], own[j])
    weight = own[_TIED][:count]
    for e in range(count):
        weight[e] = -p.weight[e] / own[SUM, e] ** 2
    vectorised.cross_products(p.x, columns, work.v, work.factor)
    for j in range(len(columns)):
        own[_BY_SLOT, j] = work.factor[j, j]
    vectorised.add_cross_products(own, p.places[: len(columns)], weight, work.factor)
    # Under monotone likelihood the two parts can cancel, and what is left is no curvature.
    for j in range(len(columns)):
        if work.factor[j, j] < 1e-13 * own[_BY_SLOT, j]:
            for k in range(len(columns)):
                work.factor[max(j, k), min(j, k)] = 0.0


@implements(likelihood.null_model, Partial)
def _null_model(p: Partial, work: Work) -> float:
    return p.null_value


@implements(likelihood.is_separated, Partial)
def _is_separated(p: Partial, work: Work, columns: Ints, tolerance: float) -> bool:
    return likelihood.keeps_moving(p, work, columns)
