"""Rows of totals, means and other summaries, recognised by their arithmetic.

A cell that equals a statistic of other rows is evidence: minus the log of the probability that it
does so by chance. A row is a summary if the evidence of its cells, less the log of the number of
places in which it was looked for, passes `_THRESHOLD`. Subtotals that follow on from each other,
and summaries that stand together, pool their evidence.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from pepbayes.core.arrays import Bools, Floats, Ints

MOST_FOUND = 30  # the search ends once it has more than these
_THRESHOLD = np.log(1e5)
_LEAST_EVIDENCE = np.log(150)  # of a row that only adds to others
_LEAST_CHANCE = 5e-4  # of one cell in an ordinary row, which may have been imputed by the mean
_MOST_COLUMNS = 24
_MOST_WINDOWS = 300_000  # runs of rows that may start anywhere, the shortest first
_MOST_ROWS = 2**20  # as in a spreadsheet; a longer table is searched only at its ends
_MOST_ROWS_ALL_TRIED = 100_000
_MOST_TOGETHER = 10
_TEXT_TYPES = ("object", "str", "string", "category")
# A label that names the statistic settles a table too small for arithmetic alone.
_STATISTICS: dict[str, Callable[[Floats], Any]] = {
    "mean|average": np.mean,
    "median": np.median,
    "sd|std": partial(np.std, ddof=1),
    "std|sd": np.std,
    "variance": partial(np.var, ddof=1),
    "min(imum)?": np.min,
    "max(imum)?": np.max,
    "count": len,
}
# An end row with such a label need not add up: cells may be suppressed, or a mean weighted.
_LABEL = re.compile(r"((grand |sub-? ?)?totals?|overall|mean)\s*:?", re.I)

# For a column and the candidates that are left: the sum, and one other statistic.
_Targets = Callable[["_Column", Ints], tuple[Floats, Floats]]


def summary_rows(columns: list[Any], rows: Ints) -> Ints:
    """Those of `rows` that summarise others."""
    spread = np.linspace(0, len(columns) - 1, min(len(columns), 20 * _MOST_COLUMNS), dtype=int)
    columns = [columns[at] for at in spread]
    found = rows[:0]
    while len(rows) > 2 and len(found) <= MOST_FOUND:  # a grand total shows once subtotals are gone
        table = _Rows.of(columns, rows)
        upturned, last = table.upturned(), len(rows) - 1
        below = {*table.footer(), *table.subtotals()}
        above = {*upturned.footer(), *upturned.subtotals()}
        new = sorted(below | {last - row for row in above}) or table.scattered()
        new = new or [*(last - row for row in upturned.labelled()), *table.labelled()]
        if not new:
            break
        found, rows = np.union1d(found, rows[new]), np.delete(rows, new)
    return found


@dataclass
class _Column:
    values: Floats  # NaN where a cell holds no number

    @cached_property
    def running(self) -> tuple[Floats, Floats]:
        """The sum and the count of the numbers above each row, and above the end."""
        known = ~np.isnan(self.values)
        return np.r_[0, np.cumsum(np.where(known, self.values, 0))], np.r_[0, np.cumsum(known)]

    @cached_property
    def ordered(self) -> Floats:
        return np.sort(self.values[~np.isnan(self.values)])

    @cached_property
    def grid(self) -> tuple[Ints, int, float]:
        """The numbers as multiples of their twelfth digit, a divisor of most, and that digit."""
        unit = 10.0 ** (np.ceil(np.log10(np.abs(self.ordered[[0, -1]]).max())) - 12)
        whole = np.round(self.ordered / unit).astype(np.int64)
        distinct = np.unique(whole)[:1000]
        divisors = np.gcd(distinct, np.roll(distinct, 1))
        return whole, int(np.quantile(divisors, 0.4, method="lower")), unit

    def evidence(self, rows: Ints, errors: Floats, oddness: Floats) -> Floats:
        """Minus the log probability that these cells come this near to a statistic by chance."""
        cells, previous = self.values[rows], self.values[rows - 1]
        # The step from the row above is the scale of chance, even in a series that changes slowly.
        step = np.abs(cells - np.where(np.isnan(previous), self.ordered.mean(), previous))
        first, n = self.ordered.searchsorted(cells), len(self.ordered)
        ties = self.ordered.searchsorted(cells, "right") - first - 1
        whole, divisor, unit = self.grid
        near = np.maximum(np.gcd(whole[first], divisor) * unit, 2 * errors) / step
        # A mean has more digits than the data, which is itself rare.
        finer = np.where(whole[first] % divisor, np.mean(whole % divisor > 0), 1)
        least = np.maximum(ties / n, _LEAST_CHANCE * np.exp(-oddness))
        chance = np.maximum(2 * near * finer, least)  # of fitting the sum or the other statistic
        # Only a sum lies beyond nearly all other cells, and that too is rare by chance.
        further = np.where(cells > 0, n - first, first + ties + 1)
        beyond = further <= max(1, n // 10)
        chance = np.where(beyond, np.maximum(near * further, ties) / n, chance)
        # Doses and sizes often double, and then equal the sum of two like rows.
        return np.where(cells == 2 * previous, 0, -np.log(np.fmin(chance, 1)))


@dataclass
class _Rows:
    """A table whose summaries are looked for below the rows that they summarise."""

    numbers: list[_Column]
    labels: list[Any]
    oddness: Floats  # the evidence in a row's blanks and lone labels, where those are rare

    @staticmethod
    def of(columns: list[Any], rows: Ints) -> _Rows:
        numbers: list[_Column] = []
        labels: list[Any] = []
        oddness = np.zeros(len(rows))
        for whole in columns:
            column = whole if len(whole) == len(rows) else whole[rows]
            if column.dtype.kind in "fiu":
                if len(numbers) >= _MOST_COLUMNS:
                    continue
                values = pd.Series(column, copy=False).to_numpy(float, na_value=np.nan)
                odd = [np.isnan(values)]
            elif str(column.dtype) in _TEXT_TYPES and len(labels) < _MOST_COLUMNS:
                labels.append(column)
                codes, cells = pd.factorize(column)
                values = np.full(len(cells) + 1, np.nan)
                if isinstance(column, np.ndarray):  # where a label stands among numbers
                    values[:-1] = [x if type(x) is float else np.nan for x in cells]
                values, once = values[codes], np.bincount(codes + 1)[codes + 1] == 1
                alone = (codes != np.roll(codes, 1)) & (codes != np.roll(codes, -1))
                mixed = np.isfinite(values).mean() > 0.5
                odd = [np.isnan(values)] if mixed else [once | (codes < 0), alone]
            else:
                continue
            for marked in (each for each in odd if 0 < each.mean() < 0.4):
                oddness = np.maximum(oddness, -np.log(marked.mean()) * marked)
            if 1e-100 < np.fmax.reduce(values) / 2 - np.fmin.reduce(values) / 2 < 1e100:
                numbers.append(_Column(values))
        return _Rows(numbers, labels, oddness)

    def __len__(self) -> int:
        return len(self.oddness)

    @cached_property
    def suspect(self) -> Bools:
        """The rows to try. In a long table: its ends, odd rows, and those with an extreme cell."""
        suspect = (self.oddness > 0) | (len(self) <= _MOST_ROWS_ALL_TRIED)
        suspect[-_MOST_TOGETHER:] = True
        for column in () if suspect.all() else self.numbers:
            size = np.abs(column.values)
            suspect |= size > np.quantile(np.nan_to_num(size[::97]), 0.995)
        return suspect

    def upturned(self) -> _Rows:
        numbers = [_Column(column.values[::-1]) for column in self.numbers]
        return _Rows(numbers, [column[::-1] for column in self.labels], self.oddness[::-1])

    def footer(self) -> list[int]:
        """Last rows that hold statistics of all those above."""
        n = len(self)
        ends = range(max(n - _MOST_TOGETHER, 3), n)
        ends_tried = (end for end in ends if n < 10_000 or end == n - 1 or self.oddness[end])
        for end in ends_tried:
            rows, evidence = self._statistics_after(0, end)
            if evidence - 2 * np.log(n - end - len(rows) + 1) > _THRESHOLD:
                return rows
        return []

    def subtotals(self) -> set[int]:
        """Rows that hold sums or means of a run of rows just above."""
        if (n := len(self)) > _MOST_ROWS:
            return set()
        longest = min(_MOST_WINDOWS // n, n)
        starts, lengths = np.indices((n, longest)).reshape(2, -1)
        inside = starts + lengths + 1 < n
        links = set(self._windows(starts[inside], (starts + lengths + 1)[inside]))
        found: set[int] = set()
        anchors, ends = {0}, np.arange(n)
        while True:  # longer runs start at the top, or after a summary that is known
            known = np.array(sorted(anchors))
            starts = known[known.searchsorted(ends, "right") - 1]
            long = ends - starts > longest
            links.update(self._windows(starts[long], ends[long]))
            for start, end in _chains(links, anchors, np.log(n * max(longest, 1)), self.oddness):
                if end not in found and len(found) <= MOST_FOUND:
                    together = self._statistics_after(start, end)[0] if end - start > 1 else []
                    found.update([end, *together])
            if (following := {0, *(row + 1 for row in found)}) == anchors:
                return found
            anchors = following

    def scattered(self) -> list[int]:
        """Rows that hold sums or means of all the others, wherever sorting has put them."""

        def targets(column: _Column, left: Ints) -> tuple[Floats, Floats]:
            sums = np.nansum(column.values) - column.values[left]
            return sums, sums / (np.count_nonzero(~np.isnan(column.values)) - 1)

        if not 3 < (n := len(self)) <= _MOST_ROWS:
            return []
        rows, evidence = self._compare(np.arange(n), np.full(n, n - 1), targets)
        return rows[evidence - np.log(n) > _THRESHOLD].tolist()

    def labelled(self) -> list[int]:
        """The last row with numbers, if it alone is labelled as a total or a mean."""
        for row in range(len(self) - 1, max(len(self) - _MOST_TOGETHER, 1), -1):
            for column in self.labels:
                if _LABEL.fullmatch(str(column[row])) and np.sum(column == column[row]) == 1:
                    return [row]
            if any(np.isfinite(column.values[row]) for column in self.numbers):
                break
        return []

    def _windows(self, starts: Ints, ends: Ints) -> Iterator[tuple[int, int, float]]:
        """Each end, start and evidence where row `end` may summarise rows `start` to `end - 1`."""

        def targets(column: _Column, left: Ints) -> tuple[Floats, Floats]:
            sums, counts = (each[ends[left]] - each[starts[left]] for each in column.running)
            return sums, sums / counts

        left, evidence = self._compare(ends, ends - starts, targets)
        ends, starts = ends[left], starts[left]
        for at in np.argsort(evidence)[-_MOST_TOGETHER:]:  # other statistics may follow a mean
            if evidence[at] > _LEAST_EVIDENCE and self.oddness[ends[at] : ends[at] + 2].all():
                evidence[at] = max(evidence[at], self._statistics_after(starts[at], ends[at])[1])
        return zip(ends.tolist(), starts.tolist(), evidence.tolist(), strict=True)

    def _statistics_after(self, start: int, end: int) -> tuple[list[int], float]:
        """The rows from `end` on that each hold a statistic of rows `start` to `end - 1`."""
        names, total = list(_STATISTICS), 0.0
        rows: list[int] = []

        def targets(column: _Column, left: Ints) -> tuple[Floats, Floats]:
            values = column.values[start:end]
            values = values[~np.isnan(values)]
            others = [_STATISTICS[names[at]](values) if len(values) > 1 else np.nan for at in left]
            return np.full(len(left), values.sum()), np.array(others, float)

        for row in range(end, min(end + _MOST_TOGETHER, len(self))):
            same = np.ones(len(names), int)
            left, evidence = self._compare(row * same, (end - start) * same, targets)
            cells = " ".join(str(column[row]) for column in self.labels).lower()
            named = any(re.search(rf"\b({names[at]})\b", cells) for at in left)
            if not len(left):
                break
            certain = named or (rows and self.oddness[row])
            if not certain and (evidence.max() < _LEAST_EVIDENCE or self._repeats(row, start, end)):
                break
            rows.append(row)
            total += (
                max(np.logaddexp.reduce(evidence) - np.log(len(names)), 0) + 2 * _THRESHOLD * named
            )
        return rows, total

    def _repeats(self, row: int, start: int, end: int) -> bool:
        """Whether a row has the numbers of another: one coincidence, however many its cells."""
        same = np.ones(end - start, bool)
        for column in self.numbers:
            same &= (column.values[start:end] == column.values[row]) | np.isnan(column.values[row])
        return bool(same.any())

    def _compare(self, rows: Ints, lengths: Ints, targets: _Targets) -> tuple[Ints, Floats]:
        """The candidates whose row fits its targets (of `lengths` rows), and their evidence."""
        left = np.flatnonzero(self.suspect[rows])
        hits, sums, misses = np.zeros((3, len(rows)), np.int8)
        matched = []
        with np.errstate(all="ignore"):
            for column in self.numbers:
                if not len(left):
                    break
                at = rows[left]
                cells, (total, other) = column.values[at], targets(column, left)
                # A sum of rounded numbers is not quite the rounded sum.
                is_sum = _rounds_to(total, cells, 0.5 + 0.6 * np.sqrt(lengths[left]), 0.01)
                hit = is_sum | _rounds_to(other, cells, 0.5, 0.07)
                # A cell that goes on counting, as a row number does, says nothing either way.
                step, earlier = cells - column.values[at - 1], column.values[at - 2]
                counting = np.abs(cells - 2 * step - earlier) < 1e-6 * np.abs(step)
                errors = np.fmin(np.abs(total - cells), np.abs(other - cells))
                matched.append((column, left[hit & ~counting], errors[hit & ~counting]))
                hits[left] += hit
                sums[left] += hit & is_sum & (np.abs(cells) > np.abs(cells - step))
                misses[left] += ~(hit | counting | np.isnan(cells))
                left = left[misses[left] <= hits[left] + 1]
            # Data may have means in some cells, as imputed values do, but hardly sums.
            marked = (sums[left] > 0) | (self.oddness[rows[left]] > 0)
            whole = (misses[left] == 0) & (hits[left] >= min(2, max(len(self.numbers), 1)))
            left = left[whole | (marked & (hits[left] > misses[left]))]
            evidence = self.oddness[rows[left]] - 3.0 * misses[left]
            for column, candidates, errors in matched:
                if (kept := np.isin(candidates, left)).any():
                    at = rows[candidates[kept]]
                    each = column.evidence(at, errors[kept], self.oddness[at])
                    evidence[left.searchsorted(candidates[kept])] += each
        return left, evidence


def _rounds_to(exact: Floats, cells: Floats, units: Any, most: float) -> Any:
    """Whether cells are within so many `units` of their last digit; whole ones, within `most`."""
    error = np.abs(exact - cells) - 1e-5 * np.abs(cells)
    fits = error <= 1e-12 * np.abs(exact)
    near = np.flatnonzero(~fits & (error <= units))
    unit = 10.0 ** np.ceil(np.log10((error / units)[near]))
    digits, whole = cells[near] / unit, cells[near] % 1 == 0
    close = ~whole | (error[near] <= most * np.abs(cells[near]))
    fits[near] = (np.abs(digits - np.round(digits)) < 1e-6) & close
    return fits


def _chains(
    links: set[tuple[int, int, float]], anchors: set[int], log_places: float, oddness: Floats
) -> list[tuple[int, int]]:
    """The start and end of each run whose subtotal is borne out, with those that lead up to it."""
    best: dict[int, tuple[float, int]] = {}  # by the row after a subtotal: evidence, and its start
    for end, start, evidence in sorted(links):
        before = best[start][0] if start in best else 0 if start in anchors else -np.inf
        if end - start > 1:
            total = max(
                before + evidence - np.log(min((end - start) ** 2, len(oddness))),
                evidence - log_places,
            )
        else:  # a group of one row repeats it, as data may do too
            total = before if oddness[end] else -np.inf
        if total > best.get(end + 1, (-1e-9, 0))[0]:
            best[end + 1] = total, start
    runs: list[tuple[int, int]] = []
    taken = np.zeros(len(oddness), bool)
    for after, (total, start) in sorted(best.items(), key=lambda item: -item[1][0]):
        # The last subtotal of a chain has no later one to bear it out.
        own = total - best[start][0] if start in best and after < len(oddness) else total
        while (
            total > _THRESHOLD and own > _LEAST_EVIDENCE and after in best and not taken[after - 1]
        ):
            runs.append((start := best[after][1], after - 1))
            taken[start:after], after = True, start
    return sorted(runs)
