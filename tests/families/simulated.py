"""Seeded data of each family, with the slope 0.6 for `a` and 0 for `b`."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, softmax

SLOPE = 0.6
KINDS = {
    "probit": ("y ~ a + b", {"family": "binomial", "link": "probit"}),
    "cloglog": ("y ~ a + b + offset(log(t))", {"family": "binomial", "link": "cloglog"}),
    "logit-offset": ("y ~ a + b + offset(log(t))", {"family": "binomial"}),
    "negative-binomial": ("y ~ a + b + offset(log(t))", {"family": "negative-binomial"}),
    "gamma": ("y ~ a + b", {"family": "gamma"}),
    "ordinal": ("y ~ a + b", {"family": "ordinal"}),
    "cox": ("Surv(time, y) ~ a + b", {"family": "cox"}),
    "cox-entry": ("Surv(entry, time, y) ~ a + b + strata(site)", {"family": "cox"}),
    "conditional-logistic": ("y ~ a + b + strata(set)", {"family": "conditional-logistic"}),
}


def simulated(kind, n=200, seed=0):
    random = np.random.default_rng(seed)
    a, b, t = *random.normal(size=(2, n)), random.uniform(0.5, 2, n)
    data = pd.DataFrame({"a": a, "b": b, "t": t, "site": random.choice(["north", "south"], n)})
    eta, uniform = SLOPE * a, random.random(n)
    if kind.startswith("cox"):
        entry = random.integers(0, 20, n) * (kind == "cox-entry")
        wait, followed = random.exponential(20 * np.exp(-eta)), random.uniform(5, 80, n)
        time = entry + np.ceil(np.minimum(wait, followed))
        return data.assign(entry=entry, time=time, y=(wait < followed) * 1)
    if kind == "conditional-logistic":
        place = (softmax(eta.reshape(-1, 4), axis=1).cumsum(axis=1) < uniform[::4, None]).sum(
            axis=1
        )
        return data.assign(set=np.arange(n) // 4, y=np.eye(4, dtype=int)[place].ravel())
    y = {
        "probit": uniform < ndtr(eta - 0.3),
        "cloglog": uniform < -np.expm1(-t * np.exp(eta - 1)),
        "logit-offset": uniform < 1 / (1 + np.exp(-eta) / t),
        "negative-binomial": random.poisson(t * np.exp(eta + 1) * random.gamma(2, 0.5, n)),
        "gamma": np.exp(eta) * random.gamma(3, 1 / 3, n),
        "ordinal": 1 + np.searchsorted([-1.5, 0, 1], eta + random.logistic(size=n)),
    }[kind]
    return data.assign(y=y * 1)
