"""Every kind of analysis from the fit to the saved file, on a small and a large table.

It prints CPU seconds, to show which step is the slowest. Give names to run only those kinds.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pepbayes as pb
from benchmarks.harness import machine
from pepbayes.cli import main as command

SIZES = (300, 30_000)
TERMS = "dose * arm + site + poly(age, 2) + a + b + c"
KINDS: dict[str, tuple[str, dict[str, Any]]] = {
    "linear": (f"score ~ {TERMS}", {}),
    "logistic": (f"ill ~ {TERMS}", {"family": "binomial"}),
    "probit": (f"ill ~ {TERMS}", {"family": "binomial", "link": "probit"}),
    "negative-binomial": (f"visits ~ {TERMS}", {"family": "negative-binomial"}),
    "gamma": (f"cost ~ {TERMS}", {"family": "gamma"}),
    "ordinal": (f"grade ~ {TERMS}", {"family": "ordinal"}),
    "cox": (f"Surv(time, ill) ~ {TERMS}", {"family": "cox"}),
    "matched": (f"case ~ {TERMS} + strata(unit)", {"family": "conditional-logistic"}),
    "random": (f"score ~ {TERMS} + (1 | unit)", {}),
    "absorbed": (f"score ~ {TERMS}", {"absorb": "unit", "cluster": "unit"}),
    "clustered": (f"ill ~ {TERMS}", {"family": "binomial", "cluster": "unit"}),
}


def simulated(n: int) -> pd.DataFrame:
    """One linear predictor, with a response of each kind."""
    random = np.random.default_rng(n)
    data = pd.DataFrame(random.normal(size=(n, 5)), columns=["dose", "age", "a", "b", "c"])
    data["arm"], data["site"] = random.choice(["a", "b"], n), random.choice(list("pqrstu"), n)
    eta = (0.4 * data.dose + 0.3 * (data.arm == "b") + 2.5 / n**0.5 * data.a).to_numpy()
    utility = (eta + random.gumbel(size=n)).reshape(-1, 5)
    return data.assign(
        unit=np.arange(n) // 5,
        score=eta + random.normal(size=n) + random.normal(size=n // 5).repeat(5),
        ill=1 * (eta + random.logistic(size=n) > 0),
        visits=random.poisson(np.exp(eta) * random.gamma(2, 0.5, n)),
        cost=np.exp(eta) * random.gamma(2, 0.5, n),
        grade=np.searchsorted([-1, 0, 1], eta + random.logistic(size=n)),
        time=random.exponential(np.exp(-eta)),
        case=1 * (utility == utility.max(axis=1, keepdims=True)).ravel(),
    )


def steps(kind: str, data: pd.DataFrame, folder: Path) -> dict[str, float]:
    """The seconds of each step, in the order that a user takes them."""
    (formula, options), seconds = KINDS[kind], {}

    def timed(name: str, work: Callable[[], Any]) -> Any:
        start = time.process_time()
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            result = work()
        seconds[name] = time.process_time() - start
        return result

    fit = timed("select", lambda: pb.select(formula, data, **options))
    timed("summary", fit.summary)
    timed("coefficients", fit.coefficient_table)
    timed("predict 300", lambda: fit.predict(data[:300]))
    timed("effects", lambda: fit.effects("arm"))
    timed("report", lambda: pb.write_report(fit, folder / "report.html"))
    timed("save", lambda: fit.save(folder / "fit"))
    data.to_csv(folder / "data.csv", index=False)
    flags = [f"--{name}={value}" for name, value in options.items()]
    status = timed("command", lambda: command(["select", f"{folder}/data.csv", formula, *flags]))
    assert status == 0
    return seconds


if __name__ == "__main__":
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        for kind in sys.argv[1:] or KINDS:
            steps(kind, simulated(SIZES[0]), Path(name))  # to compile
            for n in SIZES:
                taken = steps(kind, simulated(n), Path(name)).items()
                print(f"{kind}, {n:,}:", "; ".join(f"{k} {s:.2f}" for k, s in taken), flush=True)
