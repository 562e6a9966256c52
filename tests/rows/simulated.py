"""Small data sets with groups, outliers and gaps."""

import numpy as np
import pandas as pd

import pepbayes as pb


def select(formula, data, *arguments, **options):
    return pb.select(formula, data, *arguments, progress=False, **options)


def panel(groups=24, seed=0, group_sd=1.0, columns=3, sizes=(1, 8)):
    """Unbalanced. `level` and `arm` are constant within a unit, and x0 and `arm` matter."""
    random = np.random.default_rng(seed)
    unit = np.arange(groups).repeat(random.integers(*sizes, groups))
    n = len(unit)
    x = random.standard_normal((n, columns)) + 0.7 * random.standard_normal((groups, columns))[unit]
    data = pd.DataFrame(x, columns=[f"x{j}" for j in range(columns)]).assign(
        level=random.standard_normal(groups)[unit],
        arm=np.array(["a", "b"])[unit % 2],
        f=random.choice(list("pqrs"), n),
        w=random.uniform(0.5, 4, n),
        unit=[f"u{j:02}" for j in unit],
    )
    mean = 0.5 * x[:, 0] + 0.2 * x[:, 1] + 0.8 * (unit % 2) + 0.6 * (data["f"] == "q")
    noise = group_sd * random.standard_normal(groups)[unit] + random.standard_normal(n)
    return data.assign(y=3 + mean + noise)


def regression(n=200, columns=5, seed=0):
    """Correlated columns, of which x0 and x2 matter, and a response for each family."""
    random = np.random.default_rng(seed)
    lags = np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
    x = random.multivariate_normal(np.zeros(columns), 0.5**lags, n, method="cholesky")
    eta = 0.6 * x[:, 0] + 0.2 * x[:, 2]
    times, ends = random.exponential(np.exp(-eta)), random.exponential(3, n)
    return pd.DataFrame(x, columns=[f"x{j}" for j in range(columns)]).assign(
        f=random.choice(list("pqr"), n),
        unit=random.integers(n // 5, size=n),
        y=1 + eta + random.standard_normal(n),
        event=(random.logistic(size=n) < eta).astype(int),
        count=random.poisson(np.exp(1 + eta)),
        cost=random.gamma(3, np.exp(eta)),
        time=np.minimum(times, ends),
        status=(times < ends).astype(int),
    )


def with_gaps(data, names, share=0.1, seed=1):
    random = np.random.default_rng(seed)
    return data.assign(**{x: data[x].mask(random.random(len(data)) < share) for x in names})


def reloaded(fit, folder, **options):
    fit.save(folder / "saved.fit", **options)
    return pb.load(folder / "saved.fit", progress=False)
