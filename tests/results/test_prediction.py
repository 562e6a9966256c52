import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pepbayes as pb
from pepbayes.errors import DataError, OptionError
from tests.linear import plain
from tests.support import case


@pytest.fixture(scope="module")
def factor_fit():
    return pb.select("y ~ group + x1 + x2", case("factor_baseline"))


def test_prediction_intervals_cover():
    covered = []
    for seed in range(150):
        data = plain.simulated(90, 6, seed)
        new = data[50:]
        ends = pb.select("y ~ .", data[:50], draws=2000).predict(new, interval="observation")
        covered.append(new["y"].between(ends["lower"], ends["upper"]).mean())
    assert 0.93 < np.mean(covered) < 0.97


def test_one_model_under_bic_gives_the_classical_t_law():
    data = plain.simulated(22, 1, effects=(1.0,)).assign(w=np.linspace(0.5, 4, 22))
    old, new = data[:20], data[20:]
    fit = pb.select("y ~ x0", old, prior="bic", weights="w", draws=40_000)
    x, at = (np.column_stack([np.ones(len(d)), d["x0"]]) for d in (old, new))
    inverse = np.linalg.inv(x.T * old["w"].to_numpy() @ x)
    b = inverse @ x.T @ (old["w"] * old["y"])
    variance = old["w"] @ (old["y"] - x @ b) ** 2 / 18
    leverage = (at @ inverse * at).sum(axis=1)
    for kind, spread in (("mean", leverage), ("observation", leverage + 1 / new["w"])):
        law = stats.t(18, at @ b, np.sqrt(variance * spread))
        table = fit.predict(new, 0.9, model=["x0"], interval=kind)
        assert table["mean"].to_numpy() == pytest.approx(at @ b)
        assert (abs(table["lower"] - law.ppf(0.05)) < 4 * table["interval_error"]).all()
        assert (abs(table["upper"] - law.ppf(0.95)) < 4 * table["interval_error"]).all()
    density = fit.log_predictive_density(new, model=["x0"])
    assert density["log_density"].to_numpy() == pytest.approx(law.logpdf(new["y"]))
    with pytest.raises(DataError, match="weights"):
        fit.predict(new[["x0"]], interval="observation")
    given = fit.predict(new[["x0"]], interval="observation", weights=new["w"])
    assert given.equals(fit.predict(new, interval="observation"))


def test_rows_line_up_and_nothing_unknown_becomes_a_number(factor_fit):
    new = pd.DataFrame(
        {"group": ["a", None, "c"], "x1": [0.5, 1, 2], "x2": [1, 2, np.nan]}, index=list("rst")
    )
    table = factor_fit.predict(new, interval="observation")
    assert table.index.equals(new.index)
    assert table.notna().sum(axis=1).tolist() == [5, 0, 0]
    alone = factor_fit.predict(new[:1], interval="observation")
    assert alone.to_numpy() == pytest.approx(table[:1].to_numpy())
    assert factor_fit.predict(new[["x1"]], model=["x1"]).notna().all(axis=None)
    assert factor_fit.predict(new[:0]).empty
    with pytest.raises(DataError, match="'z'"):
        factor_fit.predict(new.assign(group="z"))
    with pytest.raises(DataError, match="x2"):
        factor_fit.predict(new.drop(columns="x2"))


def test_named_models(factor_fit):
    for name in ("best", "median"):
        terms = getattr(factor_fit, f"{name}_model")
        assert factor_fit.predict(model=name).equals(factor_fit.predict(model=terms))
    with pytest.raises(OptionError, match="Unknown model"):
        factor_fit.predict(model="x1")


def test_draws_go_to_arviz():
    import arviz_stats

    fit = pb.select("y ~ .", plain.simulated(40, 4), method="mcmc", keep="x3")
    tree = fit.to_arviz()
    assert dict(tree["posterior"].sizes) == {"chain": 4, "draw": 2500, "column": 5, "term": 4}
    assert set(tree["posterior"].data_vars) == {"coefficients", "included", "sigma", "g"}
    assert arviz_stats.rhat(tree, var_names="sigma")["sigma"] < 1.01
    draws = fit.draws()
    assert ((draws["coefficients"].iloc[:, 1:] != 0).to_numpy() == draws["included"]).all(axis=None)


def test_binomial_scales_and_counts():
    data = case("grouped_binomial")
    fit = pb.select("cbind(successes, trials - successes) ~ x1 + x2 + x3", data, "binomial")
    new = data.head(4)
    eta = (
        fit.draws()["coefficients"].to_numpy()
        @ np.column_stack([np.ones(4), new[["x1", "x2", "x3"]]]).T
    )
    chance, trials = special.expit(eta), new["trials"].to_numpy()
    assert fit.predict(new, scale="rate")["mean"].to_numpy() == pytest.approx(chance.mean(axis=0))
    assert fit.predict(new)["mean"].to_numpy() == pytest.approx(trials * chance.mean(axis=0))
    assert fit.predict(new[["x1", "x2", "x3"]], trials=trials).equals(fit.predict(new))
    assert fit.predict(new.drop(columns="successes")).equals(fit.predict(new))
    link = fit.predict(new, scale="link")
    assert special.expit(link["upper"]).to_numpy() == pytest.approx(
        fit.predict(new, scale="rate")["upper"]
    )
    below = np.array([stats.binom.cdf(count, trials, chance).mean(axis=0) for count in range(40)])
    counts = fit.predict(new, interval="observation")
    assert counts["lower"].tolist() == (below < 0.025).sum(axis=0).tolist()
    assert counts["upper"].tolist() == (below < 0.975).sum(axis=0).tolist()
    density = stats.binom.pmf(new["successes"], trials, chance).mean(axis=0)
    assert fit.log_predictive_density(new)["log_density"].to_numpy() == pytest.approx(
        np.log(density)
    )


def test_poisson_counts_and_ratios():
    data = case("exposure")
    fit = pb.select("y ~ x1 + x2 + x3 + offset(log(exposure))", data, "poisson")
    new, draws = data.head(3), fit.draws()["coefficients"].to_numpy()
    mean = new["exposure"].to_numpy() * np.exp(
        draws @ np.column_stack([np.ones(3), new[["x1", "x2", "x3"]]]).T
    )
    below = np.array([stats.poisson.cdf(count, mean).mean(axis=0) for count in range(120)])
    counts = fit.predict(new, interval="observation")
    assert counts["lower"].tolist() == (below < 0.025).sum(axis=0).tolist()
    assert counts["upper"].tolist() == (below < 0.975).sum(axis=0).tolist()
    density = stats.poisson.pmf(new["y"], mean).mean(axis=0)
    assert fit.log_predictive_density(new)["log_density"].to_numpy() == pytest.approx(
        np.log(density)
    )
    ratio = fit.ratios().loc["x1"]
    assert [ratio["lower"], ratio["upper"]] == pytest.approx(
        np.exp(np.quantile(draws[:, 1], [0.025, 0.975])), rel=1e-3
    )


@pytest.mark.parametrize("keep", [[], ["x0"]])
def test_the_density_of_an_outlier(keep):
    data = plain.simulated(50, 3)
    new = pd.DataFrame({"x0": [0.0, 1.0, 30.0, np.nan], "y": [20.0, -500.0, 0.0, 1.0]})
    line = stats.linregress(data["x0"], data["y"])
    variance = ((data["y"] - line.intercept - line.slope * data["x0"]) ** 2).sum() / 48
    spread = variance * (1 + 1 / 50) + (line.stderr * (new["x0"] - data["x0"].mean())) ** 2
    exact = stats.t.logpdf(new["y"], 48, line.intercept + line.slope * new["x0"], np.sqrt(spread))
    fit = pb.select("y ~ x0", data, prior="bic", keep=keep)
    density = fit.log_predictive_density(new, model=["x0"])["log_density"]
    np.testing.assert_allclose(density, exact, rtol=1e-9)


@pytest.mark.parametrize("prior", ["pep", "hyper-g", "ep(subsets=8)"])
def test_the_averaged_density_agrees_with_the_draws(prior):
    data = plain.simulated(36, 4)
    fit, new = pb.select("y ~ .", data[:30], prior=prior, keep="x3"), data[30:]
    draws = fit.draws()
    mean = draws["coefficients"].to_numpy() @ np.column_stack([np.ones(6), new.iloc[:, :4]]).T
    each = stats.norm.pdf(new["y"], mean, draws["parameters"][["sigma"]])
    density = np.exp(fit.log_predictive_density(new)["log_density"])
    assert (abs(density - each.mean(axis=0)) < 4 * each.std(axis=0) / 100).all()


def test_weights_of_new_rows_go_by_name_or_in_order(factor_fit):
    new = case("factor_baseline")[:3].assign(w=[1, 100, np.nan])
    table = factor_fit.predict(new, interval="observation", weights="w")
    width = table["upper"] - table["lower"]
    assert (width[0] > 3 * width[1], np.isnan(width[2])) == (True, True)
    with pytest.raises(DataError, match="order"):
        factor_fit.predict(new, interval="observation", weights=new["w"][::-1])


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_means_without_intervals_hold_far_from_the_data(family):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"a": 1e6 + random.normal(size=300), "b": random.normal(size=300)})
    data["y"] = 1 * (data.a - 1e6 + random.logistic(size=300) > 0)
    fit = pb.select("y ~ a + b", data, family, draws=1003, method="mcmc")
    new = pd.DataFrame({"a": 1e6 + np.append(np.linspace(-300, 300, 2101), np.nan), "b": 1.0})
    quick, whole = fit.predict(new, interval="none"), fit.predict(new)
    assert list(quick) == ["mean", "mean_error"]
    np.testing.assert_allclose(quick["mean"], whole["mean"], rtol=3e-6)
    np.testing.assert_allclose(quick.mean_error, whole.mean_error, rtol=1e-3, atol=1e-7)
    assert fit.predict(new[-1:], interval="none").isna().all(axis=None)
