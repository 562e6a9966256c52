"""Draws of each row's missing cells given its others, under a multivariate normal law."""

import numpy as np

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.cholesky import cholesky, solve_lower, solve_transposed
from pepbayes.core.jit import kernel


def redraw(
    values: Floats, missing: Bools, mean: Floats, precision: Floats, random: np.random.Generator
) -> None:
    """Overwrite the missing cells, m, given the observed ones, o, in each chain:

        N(mean_m - P_mm^-1 P_mo (values_o - mean_o), P_mm^-1)

    `values` has the shape (chains, rows, columns), and `missing` covers its first rows.
    """
    chains, _, d = values.shape
    normal = random.standard_normal((chains, np.count_nonzero(missing)))
    room = np.empty(d, np.int64), np.empty((d, d)), np.empty(d)
    _redraw(values, missing, mean, precision, normal, *room)


@kernel
def _redraw(
    values: Floats,
    missing: Bools,
    means: Floats,
    precisions: Floats,
    normal: Floats,
    cells: Ints,
    factor: Floats,
    shift: Floats,
) -> None:
    for chain in range(len(values)):
        mean, precision, used = means[chain], precisions[chain], 0
        for i in range(len(missing)):
            row, m = values[chain, i], 0
            for j in range(len(row)):
                if missing[i, j]:
                    cells[m], row[j] = j, mean[j]
                    m += 1
            for a in range(m):
                shift[a] = 0.0
                for j in range(len(row)):
                    shift[a] -= precision[cells[a], j] * (row[j] - mean[j])
                for b in range(m):
                    factor[a, b] = precision[cells[a], cells[b]]
            cholesky(factor, m)
            solve_lower(factor, m, shift)
            for a in range(m):
                shift[a] += normal[chain, used + a]
            solve_transposed(factor, m, shift)
            for a in range(m):
                row[cells[a]] += shift[a]
            used += m
