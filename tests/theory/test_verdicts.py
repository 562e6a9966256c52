import itertools

import pytest

from pepbayes import priors, theory
from pepbayes.errors import OptionError

CASES = itertools.product(["n", "n-p", "p", 1, 50], ["fixed", "growing"], [0, 0.2, 2])


@pytest.mark.parametrize(("delta", "dimension", "eps"), list(CASES))
def test_each_verdict_is_what_the_exact_chances_do_at_a_huge_n(delta, dimension, eps):
    n, truth = 10**8, "full" if eps else "reduced"
    r, full = (2, n // 2) if dimension == "growing" else (None, 6)
    verdict = theory.consistency(delta, dimension, truth, r=r, effect=eps)
    wrong = theory.power(n, full, 2, eps, 1, priors.PEP(delta=delta))
    assert verdict.consistent == ((1 - wrong if eps else wrong) < 1e-9)


def test_the_table_marks_where_the_paper_differs():
    table = theory.consistency_table()
    assert len(table) == 16
    assert set(table.index[~table["agrees"]]) == {
        *((delta, "growing", "full") for delta in ("n", "n-p", "p", "constant")),
        ("p", "fixed", "reduced"),
        ("constant", "fixed", "reduced"),
        ("constant", "growing", "reduced"),
    }
    settled = table.dropna(subset=["consistent", "published_consistent"])
    assert len(settled) == 10
    opposed = settled[settled["consistent"] != settled["published_consistent"]]
    assert not opposed["agrees"].any()
    # Both call this case inconsistent, but the paper has a constant for its random limit.
    assert list(settled.index[~settled["agrees"]].difference(opposed.index)) == [
        ("p", "fixed", "reduced")
    ]


def test_theorem_7_under_the_reduced_model():
    below, above = (theory.consistency(delta, "growing", "reduced", r=2) for delta in (1, 5))
    assert (below.consistent, below.published_consistent, below.agrees) == (True, False, False)
    assert (above.consistent, above.published_consistent, above.agrees) == (True, True, True)
    assert "mean 1" in " ".join(str(below).split())


def test_theorem_7_under_the_full_model():
    verdict = theory.consistency(5, "growing", "full", r=2, partial_r2=0.5)
    assert (verdict.consistent, verdict.published_consistent) == (False, True)
    assert "1.09" in verdict.exact
    assert "(1 + eps)^r" in verdict.reason
    assert theory.consistency(5, "growing", "full", r=2).consistent is None


def test_the_powers_may_be_written_as_the_prior_writes_them():
    assert theory.consistency("n - k") == theory.consistency("n-p")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"delta": "2n"}, "Unknown power"),
        ({"delta": -1}, "delta must be"),
        ({"delta": [1, 2]}, "single number"),
        ({"dimension": "grow"}, "Did you mean 'growing'"),
        ({"truth": "null"}, "Unknown truth"),
        ({"r": 2}, "needs dimension='growing'"),
        ({"effect": 1}, "truth='reduced'"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(OptionError, match=message):
        theory.consistency(**arguments)
