"""Credible sets, against sums over every model."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import pepbayes as pb
from tests.support import public


def rivals(others=3, n=200, seed=0, binary=False):
    """a1, a2 and a3 measure one cause, and b is a second."""
    random = np.random.default_rng(seed)
    z, b = random.normal(size=(2, n))
    data = pd.DataFrame({f"a{i}": z + 0.05 * random.normal(size=n) for i in (1, 2, 3)})
    data = data.assign(b=b, **{f"x{j}": random.normal(size=n) for j in range(others)})
    y = 1 * (random.random(n) < expit(1.5 * (z + b))) if binary else z + b + random.normal(size=n)
    return data.assign(y=y)


def union(fit, terms):
    models = fit.models(None)
    return models.prob[[not set(terms).isdisjoint(each) for each in models.terms]].sum()


def shared(fit, level=0.95):
    sets = fit.credible_sets(level)
    return sets[sets.terms.map(len) > 1]


def test_police_spending_in_two_years_is_one_finding():
    data = public("uscrime")
    fit = pb.select("y ~ .", data, top=2**14)
    (row,) = shared(fit).itertuples()
    assert row.terms == ("Po1", "Po2")
    assert row.prob == pytest.approx(union(fit, row.terms), abs=1e-7)
    assert row.min_correlation == pytest.approx(data.Po1.corr(data.Po2))
    assert "Po1, Po2" in fit.summary()
    assert fit.to_dict()["credible_sets"][0]["terms"] == ["Po1", "Po2"]


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_listed_sampled_and_saved_fits_agree(family, tmp_path):
    data = rivals(seed=2, binary=family == "binomial")
    listed = pb.select("y ~ .", data, family)
    sets = listed.credible_sets(0.99)
    assert sorted(map(sorted, sets.terms)) == [["a1", "a2", "a3"], ["b"]]
    assert list(sets.prob) == pytest.approx([union(listed, terms) for terms in sets.terms])
    assert sets.min_correlation.min() == pytest.approx(data.iloc[:, :3].corr().min(axis=None))
    sampled = pb.select("y ~ .", data, family, method="mcmc")
    (row,) = shared(sampled, 0.7).itertuples()
    assert 0 < row.prob_error < 0.01
    assert abs(row.prob - union(listed, row.terms)) < 4 * row.prob_error
    for fit in (listed, sampled):
        fit.save(tmp_path / "fit")
        for level in (0.7, 0.99):
            opened = pb.load(tmp_path / "fit").credible_sets(level)
            pd.testing.assert_frame_equal(opened, fit.credible_sets(level))


@pytest.mark.parametrize("miss", [0.05, 0.0])
def test_after_an_enumeration_too_large_to_list(miss, monkeypatch):
    """Short chains serve, unless they miss the exact inclusion probabilities."""
    monkeypatch.setattr("pepbayes.search.credible._LARGEST_MISS", miss)
    fit = pb.select("y ~ .", rivals(others=14, seed=3), seed=1)
    (row,) = shared(fit, 0.7).itertuples()
    (first, second), joint = row.terms, fit.joint_inclusion(list(row.terms))
    exact = joint.loc[first, first] + joint.loc[second, second] - joint.loc[first, second]
    assert abs(row.prob - exact) < 4 * row.prob_error < 0.04


def test_correlated_terms_that_do_not_stand_in_for_each_other_form_no_set():
    random = np.random.default_rng(1)
    x = random.normal(size=(300, 12)) + 1.2 * random.normal(size=(300, 1))
    data = pd.DataFrame(x).add_prefix("x").assign(y=random.normal(size=300))
    fit = pb.select("y ~ .", data, prior="g(0.01)", model_prior="uniform")
    assert union(fit, fit.terms) > 0.2
    assert fit.inclusion.sum() > 5
    assert fit.credible_sets().empty
    assert list(fit.credible_sets()) == ["terms", "prob", "min_correlation", "prob_error"]
    assert "share their probability" not in fit.summary()


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ . - g + (1 | g)", {}), ("y ~ .", {"absorb": "g"}), ("y ~ .", {"cluster": "g"})],
)
def test_grouped_rows(formula, options, tmp_path):
    data = rivals(others=9, seed=2).assign(g=[f"g{i % 40}" for i in range(200)])
    fit = pb.select(formula, data, **options)
    fit.save(tmp_path / "fit")
    for each in (fit, pb.load(tmp_path / "fit")):
        (row,) = shared(each, 0.99).itertuples()
        assert sorted(row.terms) == ["a1", "a2", "a3"]
    quick, whole = (fit.predict(data, interval=kind)["mean"] for kind in ("none", "mean"))
    np.testing.assert_allclose(quick, whole)


def test_the_summary_and_the_report_show_a_set(tmp_path):
    fit = pb.select("y ~ .", rivals(seed=2))
    assert fit.median_model == ["b"]
    assert "a2, a3" in fit.summary()
    pb.write_report(fit, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "a2, a3" in page
    assert "In a set of correlated terms, at least one is very likely" in page


def test_factors_have_their_largest_canonical_correlation():
    random = np.random.default_rng(2)
    first = random.integers(3, size=120)
    second = np.where(np.arange(120) < 2, (first + 1) % 3, first)
    y = (first + second) / 2 + random.normal(size=120)
    data = pd.DataFrame({"f": pd.Categorical(first), "g": pd.Categorical(second), "y": y})
    (row,) = shared(pb.select("y ~ f + g", data, prior="pep"), 0.999).itertuples()
    counts = pd.crosstab(first, second).to_numpy()
    scaled = counts / np.sqrt(np.outer(counts.sum(axis=1), counts.sum(axis=0)))
    assert row.min_correlation == pytest.approx(np.linalg.svd(scaled)[1][1])


def test_kept_terms_are_in_no_set_and_the_level_is_checked():
    fit = pb.select("y ~ .", rivals(), keep=["a1", "b"])
    assert fit.credible_sets().empty
    with pytest.raises(ValueError, match="level"):
        fit.credible_sets(95)
