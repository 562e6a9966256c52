"""The further families beside one fit in R for each subset, and a Cox fit's growth with n."""

import numpy as np
import pandas as pd

import pepbayes as pb
from benchmarks.harness import best_of, machine, r_has, run_r

TERMS, SUBSETS = 12, 100
PEERS = {
    "cox": ("Surv(time, y)", "survival", "coxph"),
    "ordinal": ("factor(y)", "MASS", "polr"),
    "negative-binomial": ("y", "MASS", "glm.nb"),
}
R_CALL = """
    library({package}); set.seed(1)
    subsets <- replicate({subsets}, c("1", paste0("x", 0:{last})[runif({last} + 1) < 0.5]), FALSE)
    taken <- system.time(for (terms in subsets)
        {function}(as.formula(paste("{response} ~", paste(terms, collapse = "+"))), data = data))
    list(seconds = taken[[1]] + taken[[2]])
"""


def simulated(family: str, n: int, p: int = TERMS) -> pd.DataFrame:
    """Predictors with correlation 0.3, five of which have effects from strong to doubtful."""
    random = np.random.default_rng(0)
    x = np.sqrt(0.7) * random.standard_normal((n, p)) + np.sqrt(0.3) * random.normal(size=(n, 1))
    eta, data = x[:, :5] @ [0.8, -0.6, 0.4, -0.25, 0.15], pd.DataFrame(x).add_prefix("x")
    if family == "cox":
        wait, followed = random.exponential(np.exp(-eta)), random.exponential(2, n)
        return data.assign(time=np.minimum(wait, followed), y=1 * (wait < followed))
    if family == "ordinal":
        return data.assign(y=np.searchsorted([-1.5, 0, 1], eta + random.logistic(size=n)))
    return data.assign(y=random.poisson(np.exp(eta + 1) * random.gamma(2, 0.5, n)))


def enumeration() -> None:
    print(f"\nAll {2**TERMS:,} models on 500 rows, one thread; R is timed on {SUBSETS} subsets")
    for family, (response, package, function) in PEERS.items():
        data = simulated(family, 500)
        ours = seconds_to_select(response, data, family)
        line = f"  {family}: {ours:.3f} s"
        if r_has(package):
            names = {"package": package, "function": function, "response": response}
            code = R_CALL.format(subsets=SUBSETS, last=TERMS - 1, **names)
            theirs = run_r(code, data)["seconds"] * 2**TERMS / SUBSETS
            line += f"; {function}: {theirs:.1f} s, {theirs / ours:.0f} times as long"
        print(line)


def seconds_to_select(response: str, data: pd.DataFrame, family: str) -> float:
    options = {"method": "enumerate", "threads": 1, "progress": False}
    return best_of(lambda: pb.select(f"{response} ~ .", data, family, **options), 3, cpu=True)


def growth() -> None:
    print("\nAll 64 Cox models")
    small, large = (
        seconds_to_select("Surv(time, y)", simulated("cox", n, 6), "cox") for n in (10**4, 10**5)
    )
    print(
        f"  10,000 rows: {small:.3f} s; 100,000 rows: {large:.2f} s, {large / small:.1f} times as "
        "long. n log n would give 12.5."
    )


if __name__ == "__main__":
    print(machine())
    enumeration()
    growth()
