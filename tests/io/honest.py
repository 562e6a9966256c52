"""Seeded tables in which every row is data, of the kinds likeliest to add up by chance."""

import numpy as np


def imputed(rng, n):
    values = rng.normal(50, 10, n).round(1)
    values[rng.integers(n)] = np.nan
    return np.nan_to_num(values, nan=np.nanmean(values))


KINDS = {
    "normal": lambda rng, n: rng.normal(size=n).round(rng.integers(1, 5)),
    "ages": lambda rng, n: rng.normal(50, 12, n).round(),
    "binary": lambda rng, n: rng.random(n) < rng.uniform(0.05, 0.6),
    "ratings": lambda rng, n: rng.integers(1, 6, n),
    "counts": lambda rng, n: rng.poisson(rng.uniform(0.3, 8), n),
    "skewed counts": lambda rng, n: rng.negative_binomial(0.5, 0.05, n),
    "amounts": lambda rng, n: rng.lognormal(5, 1.5, n).round(rng.integers(0, 3)),
    "changes": lambda rng, n: rng.normal(3, 4, n).round(),
    "walk": lambda rng, n: (100 + rng.normal(size=n).cumsum()).round(rng.integers(0, 3)),
    "cumulative": lambda rng, n: rng.poisson(1, n).cumsum(),
    "time": lambda rng, n: np.arange(n) * rng.choice([1, 0.5, np.pi]),
    "doses": lambda rng, n: np.resize([100, 200, 300], n),
    "doubling": lambda rng, n: np.resize([1, 1, 2, 4, 8, 16], n),
    "by subject": lambda rng, n: np.repeat(rng.normal(70, 9, n).round(1), 4)[:n],
    "centre point": lambda rng, n: np.r_[rng.permutation(np.resize([10, 20], n - 1)), 15],
    "imputed": imputed,
    "groups": lambda rng, n: np.sort(rng.choice(list("abcd"), n, p=[0.5, 0.3, 0.17, 0.03])),
}


def honest_table(rng):
    """The kinds of its columns, and the columns: a measured response, then one to six others."""
    n = rng.choice([6, 10, 20, 40, 100, 300])
    response = rng.choice(list(KINDS)[:7])
    kinds = [str(kind) for kind in (response, *rng.choice(list(KINDS), rng.integers(1, 7)))]
    columns = [KINDS[kind](rng, n) for kind in kinds]
    columns = [each.astype(object if each.dtype.kind == "U" else float) for each in columns]
    if rng.random() < 0.3:
        for column in columns[1:]:
            column[rng.random(n) < 0.05] = np.nan
    return kinds, columns
