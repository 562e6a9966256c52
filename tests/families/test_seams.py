"""A family, or a likelihood, that the package has never heard of."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import pepbayes as pb
from pepbayes import families
from pepbayes.core.jit import implements
from pepbayes.families import likelihood
from pepbayes.families.base import Family
from pepbayes.families.likelihood import RowSum, row_terms
from pepbayes.likelihood.newton import newton
from tests.compiling import caller


class Waits(NamedTuple):
    y: np.ndarray


@implements(row_terms, Waits)
def _row_terms(law, work):
    value = magnitude = 0.0
    for i in range(len(law.y)):
        ratio = law.y[i] * np.exp(-work.eta[i])
        work.u[i], work.v[i] = ratio - 1, ratio
        value, magnitude = value - ratio - work.eta[i], magnitude + ratio + abs(work.eta[i])
    return value, magnitude


class Exponential(Family):
    """Waiting times, under the log link, which is not their canonical one."""

    name, title, ratio = "exponential", "Exponential", "mean"
    assumptions = "independent waiting times"
    instead_of_weights = "no weights"

    def likelihood(self, x, response):
        y, never = response.y, np.zeros(len(response.y), bool)
        return RowSum(Waits(y), x, self.size(response), never, np.log(y.mean()), -np.inf)

    def rate(self, eta, response):
        return np.exp(eta)

    def variance(self, rate, response):
        return rate**2

    def log_density(self, eta, response):
        return -response.y * np.exp(-eta) - eta


def test_a_new_family_is_one_class_and_one_line(monkeypatch, tmp_path):
    monkeypatch.setitem(families._CLASSES, "exponential", f"{__name__}.Exponential")
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.standard_normal((150, 2)), columns=["a", "b"])
    data["y"] = random.exponential(np.exp(1 + 0.5 * data.a))

    def best_fit(*names):
        x = np.c_[np.ones(150), data[list(names)]]
        loss = lambda beta: (data.y * np.exp(-x @ beta) + x @ beta).sum()  # noqa: E731
        return optimize.minimize(loss, np.zeros(x.shape[1]), tol=1e-10)

    fit = pb.select("y ~ a + b", data, "exponential", "bic")
    for terms, log_bf in fit.models()[["terms", "log_bf"]].to_numpy():
        gain = best_fit().fun - best_fit(*terms).fun
        assert log_bf == pytest.approx(gain - len(terms) * np.log(150) / 2, abs=1e-6)
    intercept, slope = best_fit("a").x
    predicted = fit.predict(data, model=["a"])["mean"]
    np.testing.assert_allclose(predicted, np.exp(intercept + slope * data.a), rtol=0.05)
    fit.save(tmp_path / "fit")
    assert pb.load(tmp_path / "fit").ratios().equals(fit.ratios())
    pb.write_report(fit, tmp_path / "report.html")
    assert "Exponential regression" in (tmp_path / "report.html").read_text()


class Choice(NamedTuple):
    """One choice among the rows for each count: no intercept, and H is no sum over rows."""

    x: np.ndarray
    y: np.ndarray


@implements(likelihood.log_likelihood, Choice)
def _log_likelihood(choice, work, columns):
    total = value = chosen = 0.0
    for i in range(len(choice.y)):
        eta = 0.0
        for j in range(len(columns)):
            eta += work.beta[j] * choice.x[columns[j], i]
        work.v[i] = np.exp(eta)
        total, value, chosen = total + work.v[i], value + choice.y[i] * eta, chosen + choice.y[i]
    for j in range(len(columns)):
        work.gradient[j] = 0.0
    for i in range(len(choice.y)):
        work.v[i] *= chosen / total
        for j in range(len(columns)):
            work.gradient[j] += (choice.y[i] - work.v[i]) * choice.x[columns[j], i]
    return value - chosen * np.log(total), 1e-12


@implements(likelihood.information, Choice)
def _information(choice, work, columns):
    for j in range(len(columns)):
        for k in range(j + 1):
            both = first = second = chosen = 0.0
            for i in range(len(choice.y)):
                a, b, v = choice.x[columns[j], i], choice.x[columns[k], i], work.v[i]
                both, first, second, chosen = (
                    both + v * a * b,
                    first + v * a,
                    second + v * b,
                    chosen + v,
                )
            work.factor[j, k] = both - first * second / chosen


@implements(likelihood.null_model, Choice)
def _null_model(choice, work):
    return -np.inf


def test_newton_fits_a_likelihood_without_an_intercept():
    random = np.random.default_rng(1)
    x = random.standard_normal((3, 30))
    y = random.multinomial(200, special.softmax(x[0] - x[2] / 2)).astype(float)
    work, columns = likelihood.work_space(x, 2), np.array([0, 2])
    run = caller(lambda *arguments: newton(*arguments, 1e-10, 0.0))
    value = run(Choice(x, y), work, columns, np.zeros(3))
    plain = optimize.minimize(lambda beta: -y @ special.log_softmax(beta @ x[columns]), [0, 0])
    assert value == pytest.approx(-plain.fun, abs=1e-7)
    np.testing.assert_allclose(work.beta, plain.x, atol=1e-4)
