"""Effects averaged over 100,000 rows: time, and the memory that they take beyond the fit's."""

import time
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd

import pepbayes as pb
from benchmarks.harness import machine

TERMS = "dose * sex + poly(age, 2) + a + b + c"
RESPONSES = {
    "gaussian": "score",
    "binomial": "ill",
    "poisson": "visits",
    "ordinal": "grade",
    "cox": "Surv(time, ill)",
}


def simulated(n: int) -> pd.DataFrame:
    """No two rows are alike, so none can be merged."""
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(n, 5)), columns=["dose", "age", "a", "b", "c"])
    data["sex"] = random.choice(["f", "m"], n)
    eta = 0.3 * data.dose * (1 + (data.sex == "m")) - 0.2 * data.age**2 + 0.1 * data.a
    latent = eta + random.logistic(size=n)
    return data.assign(
        score=eta + random.normal(size=n),
        ill=(latent > 0) * 1,
        visits=random.poisson(np.exp(eta)),
        grade=np.searchsorted([-1, 0, 1], latent),
        time=random.exponential(np.exp(-eta)),
    )


def main() -> None:
    """Each fit is to 5,000 of the rows, and its draws are made before the clock starts."""
    data = simulated(400_000)
    cases = [(family, 100_000) for family in RESPONSES] + [("binomial", 400_000)]
    for family, n in cases:
        fit = pb.select(f"{RESPONSES[family]} ~ {TERMS}", data[:5000], family, progress=False)
        effects = partial(fit.effects, "dose", by="sex")
        effects(data[:100])
        tracemalloc.start()
        start, cpu = time.perf_counter(), time.process_time()
        effects(data[:n])
        wall, cpu = time.perf_counter() - start, time.process_time() - cpu
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{family}, {n:,} rows: {wall:.2f} s, {cpu:.2f} CPU s, {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    print(machine())
    main()
