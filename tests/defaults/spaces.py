"""Seeded problems with terms of several widths, aliased columns and heredity."""

import numpy as np
import pandas as pd

FORMULAS = {
    "widths": "y ~ x1 + x2 + x3 + x4 + a + b + c + e + poly(x5, 2)",
    "heredity": "y ~ a * x1 + b * x2 + a:b + x1:x2 + x3 + x4",
    "covered": "y ~ region + site + dose + C(dose) + x1 + x2 + x3",
    "sum": "y ~ x1 + x2 + total + x3 + a + b + x4",
    "empty cell": "y ~ a * sparse + x1 + x2 + x3",
    "clear factor": "y ~ strong + a + b + x1 + x2 + x3 + x4",
}


def table(family="gaussian", n=150, seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(n, 5)), columns=[f"x{j}" for j in range(1, 6)])
    counts = {"a": 3, "b": 3, "c": 4, "e": 6, "site": 6, "sparse": 2, "strong": 5}
    codes = {name: random.integers(0, count, n) for name, count in counts.items()}
    codes["region"] = codes["site"] // 3
    codes["sparse"][codes["a"] == 2] = 0
    data["dose"], data["total"] = random.integers(0, 4, n), data.x1 + data.x2
    eta = 0.25 * data.x1 + 0.2 * data.x2 + 0.15 * data.dose + 0.25 * data.x1 * (codes["a"] == 1)
    eta += 0.3 * codes["a"] + 0.4 * (codes["b"] == 1) + 0.5 * (codes["site"] % 3 == 0)
    eta += 0.5 * codes["strong"] - 1.8
    data["y"] = {
        "gaussian": eta + 0.7 * random.normal(size=n),
        "binomial": random.binomial(1, 1 / (1 + np.exp(-2 * eta))),
        "poisson": random.poisson(np.exp(eta)),
    }[family]
    return data.assign(**{name: [f"L{code}" for code in own] for name, own in codes.items()})
