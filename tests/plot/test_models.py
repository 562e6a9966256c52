import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import pepbayes as pb
from tests.plot.fits import drawn, fitted, reloaded, row_names, study, wide


def maximum_likelihood(design, columns):
    response = design.response
    x = np.column_stack([np.ones(len(response.y)), design.x[:, columns]])
    inverse_links = {"gaussian": lambda eta: eta, "binomial": special.expit, "poisson": np.exp}
    mean = inverse_links[design.family.name]

    def score(beta):
        return x.T @ (response.y - mean(x @ beta + response.offset))

    return optimize.fsolve(score, np.zeros(x.shape[1]))[1:]


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_estimates_behind_the_signs_solve_the_likelihood_equations(family, tmp_path):
    fit = fitted(family, keep="site")
    design, estimates = fit.analysis.design, reloaded(fit, tmp_path).model_estimates(4)
    for terms, row in zip(fit.models(4)["terms"], estimates.to_numpy(), strict=True):
        columns = [j for term in design.terms if term.name in terms for j in term.columns]
        expected = np.zeros(len(row))
        expected[columns] = maximum_likelihood(design, columns)
        np.testing.assert_allclose(row, expected, atol=1e-5)


def cells(ax, label):
    """The left edge and row name of each cell of one colour."""
    corners = [path.vertices for path in drawn(ax, label).get_paths()]
    return {(round(v[:, 0].min(), 9), row_names(ax)[round(v[:4, 1].mean())]) for v in corners}


def test_the_map_has_a_cell_for_each_term_of_each_model():
    fit = fitted()
    ax, best = pb.plot.model_map(fit, models=6), fit.models(6)
    lefts = (best["prob"].cumsum() - best["prob"]).round(9)
    expected = {(x, name) for x, terms in zip(lefts, best["terms"], strict=True) for name in terms}
    positive, negative, unsigned = (cells(ax, label) for label in ("Pos", "Neg", "In, with"))
    assert {(x, name.split("[")[0]) for x, name in positive | negative | unsigned} == expected
    assert {(0, "age"), (0, "dose:sex[T.M]")} <= positive
    assert (0, "loss") in negative
    assert {name for _, name in unsigned} == {"site"}
    assert ax.get_xlim()[1] == pytest.approx(best["prob"].sum())


def test_a_sign_that_changes_between_models_is_shown_changing():
    random = np.random.default_rng(0)
    a, e, noise = random.normal(size=(3, 200))
    data = pd.DataFrame({"a": a, "b": a + 0.5 * e, "y": 2 * a - (a + 0.5 * e) + 0.3 * noise})
    signs = np.sign(pb.select("y ~ a + b", data).model_estimates(4)["b"])
    assert list(signs) == [-1, 0, 1, 0]  # a + b, a, b, none


def test_sizes_are_the_posterior_and_an_exact_prior():
    fit = pb.select("y ~ dose + loss + noise + t", study(), model_prior="bernoulli(0.2)")
    ax = pb.plot.model_size(fit)
    size, prior = drawn(ax, "Prior, mean 0.8").get_data()
    assert [bar.get_height() for bar in drawn(ax, "Post")] == list(fit.model_size["prob"][size])
    np.testing.assert_allclose(prior, [math.comb(4, s) * 0.2**s * 0.8 ** (4 - s) for s in size])


def test_the_prior_of_size_respects_heredity():
    fit = pb.select("y ~ dose*noise", study(), model_prior="uniform")
    prior = drawn(pb.plot.model_size(fit), "Prior").get_ydata()
    np.testing.assert_allclose(prior, np.array([1, 2, 1, 1]) / 5)


def test_of_many_sizes_only_the_likely_ones_are_drawn():
    ax = pb.plot.model_size(wide())
    assert ax.get_xlim()[1] < 30
    np.testing.assert_allclose(drawn(ax, "Prior").get_ydata(), 1 / 79)  # sizes 0 to n - 2
