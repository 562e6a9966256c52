"""What the default prior costs beside `pep`, in CPU seconds on one thread."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import pepbayes as pb
from benchmarks.harness import best_of, machine

select = partial(pb.select, "y ~ .", threads=1, progress=False)


def with_factors(n: int, columns: int, levels: tuple[int, ...]) -> pd.DataFrame:
    """Three columns and every other factor have effects."""
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.standard_normal((n, columns))).add_prefix("x")
    y = data.iloc[:, :3] @ [0.5, 0.3, 0.15] + random.standard_normal(n)
    for j, count in enumerate(levels):
        level = random.permutation(n) % count
        data[f"g{j}"] = pd.Categorical(level)
        y += random.normal(0, 0.4 * (j % 2 == 0), count)[level]
    return data.assign(y=y)


def compare(label: str, work: Callable[..., object], repeats: int = 3) -> None:
    ours, pep = (
        best_of(partial(work, prior=prior), repeats, cpu=True) for prior in ("staged-pep", "pep")
    )
    print(f"{label}: {ours:.3g} s; pep {pep:.3g} s; ratio {ours / pep:.2f}")


def main() -> None:
    print(machine())
    growth, mixed = pb.datasets.growth(), with_factors(300, 21, (3, 4, 5, 8, 12))
    for terms, repeats in ((19, 20), (28, 3)):
        work = partial(select, growth.iloc[:, : terms + 1], method="enumerate")
        compare(f"Enumerating {terms} single columns", work, repeats)
    compare("Sampling 41 single columns", partial(select, growth, method="mcmc", iterations=40_000))
    compare("Enumerating 26 terms with five factors", partial(select, mixed, method="enumerate"), 1)
    compare("Sampling them", partial(select, mixed, method="mcmc", iterations=20_000))
    wide = with_factors(5000, 5, (1000,))
    compare("Selection with a factor of 1,000 levels", partial(select, wide), 1)
    compare(
        "The same, with coefficients", lambda prior: select(wide, prior=prior).coefficients(), 1
    )


if __name__ == "__main__":
    main()
