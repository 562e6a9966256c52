import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    n = 60
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "a": rng.normal(size=n),
            "b": rng.uniform(1, 2, n),
            "g": np.tile(["p", "q", "r"], n // 3),
            "h": np.repeat(["u", "v"], n // 2),
            "k": rng.poisson(3, n),
        }
    )
