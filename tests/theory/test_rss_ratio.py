import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pepbayes import theory
from pepbayes.errors import OptionError


@pytest.fixture
def design():
    x = np.random.default_rng(0).normal(size=(40, 3)) @ np.triu(np.ones((3, 3)))
    return pd.DataFrame(x, columns=["age", "dose", "weight"])


def test_distance_is_the_quadratic_form_of_the_paper(design):
    b, x = np.array([1, 0.5, -2]), design.to_numpy()
    small = np.column_stack([np.ones(40), x[:, 0]])
    hat = small @ np.linalg.inv(small.T @ small) @ small.T
    expected = pytest.approx(b @ x.T @ (np.eye(40) - hat) @ x @ b / (40 * 2**2))
    assert theory.distance(x, b, [0], sigma=2) == expected
    assert theory.distance(design, {"weight": -2, "dose": 0.5}, "age", sigma=2) == expected
    assert theory.distance(design, pd.Series(b, design.columns)[::-1], ["age"], 2) == expected
    assert theory.distance(np.c_[np.full(40, 0.1), x], [7, *b], [0, 1], sigma=2) == expected
    assert theory.distance(x * [1e-20, 1, 1] + [0, 1e6, 0], b, [0], sigma=2) == expected


def test_a_truth_inside_the_reduced_model_is_at_distance_zero(design):
    assert theory.distance(design, {"age": 3}, ["age"]) == 0


def test_an_indicator_column_counts_as_numbers(design):
    treated = design.assign(treated=np.arange(40) < 20)
    assert theory.distance(treated, {"treated": 1}) == pytest.approx(0.25)


def test_distance_names_what_is_wrong(design):
    for arguments, message in [
        ((design, {"doze": 1}), "Did you mean 'dose'"),
        ((design, [1, 2, 3], ["height"]), "no column 'height'"),
        ((design, [1, 2]), "each of the design's 3 columns"),
        ((design.assign(age="old"), [1, 2, 3]), "column 'age' must be finite numbers"),
        ((design.assign(dose=np.nan), [1, 2, 3]), "column 'dose' must be finite numbers"),
        (([[1, 2], [3]], [1, 2]), "must be"),
        ((design, [1, 2, 3], [], 0), "sigma must be"),
    ]:
        with pytest.raises(OptionError, match=message):
            theory.distance(*arguments)


def test_under_the_reduced_model_the_ratio_is_central_beta():
    q, law = np.array([1e-20, 0.3, 1 - 1e-9]), stats.beta(47, 2)
    np.testing.assert_allclose(theory.rss_ratio_quantile(q, 100, 6, 2), law.ppf(q), rtol=1e-10)
    assert theory.rss_ratio_cdf(0.9, 100, 6, 2) == pytest.approx(law.cdf(0.9))


@pytest.mark.parametrize("eps", [0, 0.5])
def test_the_ratio_concentrates_at_its_limit(eps):
    for full, r in ((6, None), (10**7 // 4, 4)):
        spread = theory.rss_ratio_quantile([0.01, 0.99], 10**7, full, 2, eps)
        np.testing.assert_allclose(spread, theory.rss_ratio_limit(eps, r), atol=1e-3)
    assert theory.rss_ratio_limit(eps, 4) == pytest.approx(3 / (4 * (1 + eps)))
