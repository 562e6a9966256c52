import itertools
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import pepbayes as pb
from pepbayes.rows import node_walk
from pepbayes.space.models import from_lists
from tests.rows.simulated import panel, reloaded, select
from tests.support import public, reference

FORMULA = "y ~ x0 + x1 + x2 + level + arm + f + (1 | unit)"
CASES = reference("groups")["cases"]


@pytest.fixture
def walked(monkeypatch):
    """Small spaces take the route of large ones."""
    monkeypatch.setattr(node_walk.NodeWalk, "seconds", lambda self, n_models: 0.0)


@pytest.mark.parametrize("case", CASES, ids=["free", "kept"])
@pytest.mark.parametrize("route", ["listed", "walked"])
def test_the_reference_values(case, route, request):
    if route == "walked":
        request.getfixturevalue("walked")
    data = public("cars93")
    fit = select(case["formula"], data, prior=case["prior"], keep=case["keep"])
    assert ("nodes_searched" in fit.details) == (route == "walked")

    def check(found, expected):
        assert_allclose(found, expected, rtol=0, atol=case["tolerance"])

    check(fit.inclusion[list(case["inclusion"])], list(case["inclusion"].values()))
    for (_, found), model in zip(fit.models(5).iterrows(), case["top_models"], strict=True):
        assert set(found["terms"]) == {*model["terms"], *case["keep"]}
        check([found["log_bf"], found["prob"]], [model["log_bf"], model["prob"]])
    check(fit.intraclass_correlation, case["mean_intraclass_correlation"])
    means = case["coefficient_means"]
    check(fit.coefficients()["mean"][list(means)], list(means.values()))
    expected = pd.DataFrame(case["predicted_means"])
    new = data.iloc[expected["row"] - 1]
    check(fit.predict(new)["mean"], expected["own_group"])
    check(fit.predict(new.assign(Manufacturer="new"))["mean"], expected["unseen_group"])


def dense_log_weight(data, kept, ratio, weights):
    """Minus half of the REML criterion, from n by n matrices."""
    z = pd.get_dummies(data["unit"]).to_numpy(float)
    inverse = np.linalg.inv(np.diag(weights.mean() / weights) + ratio * z @ z.T)
    x, y = np.column_stack([np.ones(len(data)), data[kept]]), data["y"].to_numpy()
    products = x.T @ inverse @ x
    residual = y - x @ np.linalg.solve(products, x.T @ inverse @ y)
    logs = np.linalg.slogdet(inverse)[1] - np.linalg.slogdet(products)[1]
    return (logs - (len(y) - x.shape[1]) * np.log(residual @ inverse @ residual)) / 2


def transformed_fit(data, ratio, weights, **options):
    """Given lambda: a weighted fit to the rows mean + (row - mean) / sqrt(w)."""
    columns = pd.get_dummies(data[["x0", "level", "x1", "y"]].assign(f=data["f"]), drop_first=True)
    relative, unit = pd.Series(weights / weights.mean()), data["unit"]
    size = relative.groupby(unit).transform("sum")
    mean = columns.mul(relative, axis=0).groupby(unit).transform("sum").div(size, axis=0)
    w = 1 / (1 + ratio * size)
    rows = mean + (columns - mean).div(np.sqrt(w), axis=0)
    return rows, w * relative


@pytest.mark.parametrize("weighted", [False, True])
def test_the_default_prior_against_dense_matrices_and_another_rule(weighted):
    data = panel(12, group_sd=0.7)
    weights = data["w"].to_numpy() if weighted else np.ones(len(data))
    options = {"keep": "x1", "weights": weights} if weighted else {"keep": "x1"}
    fit = select("y ~ x0 + level + x1 + f + (1 | unit)", data, **options)
    assert not fit.first
    models = [tuple(set(terms) - {"x1"}) for terms in fit.models(None)["terms"]]
    angles, rule = special.roots_legendre(60)
    ratios, terms = np.tan((angles + 1) * np.pi / 4) ** 2, []
    for ratio, share in zip(ratios, rule, strict=True):
        rows, w = transformed_fit(data, ratio, weights)
        log_bf = [staged_log_bf(rows, w.to_numpy(), model) for model in models]
        terms.append(np.log(share) + dense_log_weight(data, ["x1"], ratio, weights) + log_bf)
    log_evidence = special.logsumexp(terms, axis=0)
    assert_allclose(
        fit.models(None)["log_bf"], log_evidence - log_evidence[models.index(())], atol=1e-6
    )
    prob = special.softmax(terms, axis=0) @ fit.models(None)["prob"]
    assert fit.intraclass_correlation == pytest.approx(prob @ (ratios / (1 + ratios)), abs=1e-6)


def staged_log_bf(rows, w, model):
    from pepbayes.linear.staged import log_bf_of_one
    from pepbayes.priors.staged import Stage

    singles = [name for name in model if name != "f"]
    wide = ["f_q", "f_r", "f_s"] * ("f" in model)

    def rss(names):
        x = np.column_stack([np.ones(len(w)), rows[["x1", *names]]]) * np.sqrt(w)[:, None]
        return np.linalg.lstsq(x.astype(float), rows["y"].to_numpy(float) * np.sqrt(w))[1][0]

    rho = np.array([rss([]), rss(singles), rss(singles + wide)]) / rss([])
    ranks = np.array([len(singles), len(wide)])
    return log_bf_of_one([Stage(1), Stage(3)], ranks, -np.diff(rho), rho[-1], len(w), 2)


def conflicting_slopes():
    """The slopes within and between groups differ, which gives lambda two modes."""
    random = np.random.default_rng(0)
    unit = np.arange(40).repeat(2)
    between, within = 3 * random.standard_normal(40)[unit], np.tile([-0.25, 0.25], 40)
    y = between - within + 0.04 * random.standard_normal(80)
    return pd.DataFrame({"x": between + within, "unit": unit, "y": y})


@pytest.mark.parametrize("make", [conflicting_slopes, lambda: panel(3, sizes=(4, 9)), panel])
def test_bisection_finds_the_sum_over_every_node(make):
    data = make().rename(columns={"x0": "x"})
    evidence = select("y ~ x + (1 | unit)", data).analysis.evidence
    models, nodes = from_lists([[], [0]]), evidence.nodes
    terms = np.array(
        [nodes.log_weight(i) + evidence.at(i).score(models) for i in range(len(nodes))]
    )
    assert_allclose(evidence.score(models), special.logsumexp(terms, axis=0), rtol=0, atol=2e-8)
    if make is conflicting_slopes:
        modes = terms[1:-1, 1][np.diff(np.sign(np.diff(terms[:, 1]))) < 0]
        assert len(modes := np.append(modes, terms[0, 1] * (terms[0, 1] > terms[1, 1]))) >= 2
        assert terms[:, 1].max() - np.sort(modes)[-2] < 15


@pytest.fixture(scope="module")
def data():
    return panel()


@pytest.fixture(scope="module")
def fit(data):
    return select(FORMULA, data)


def test_the_walk_agrees_with_the_list_under_several_stages(data, fit, walked):
    other = select(FORMULA, data)
    assert other.details["nodes_searched"] > 10
    assert_allclose(other.inclusion, fit.inclusion, atol=1e-7)
    assert_allclose(other.model_size["prob"], fit.model_size["prob"], atol=1e-7)
    assert_allclose(
        other.models(64)[["log_bf", "prob"]], fit.models(64)[["log_bf", "prob"]], atol=1e-7
    )
    assert_allclose(other.joint_inclusion(), fit.joint_inclusion(), atol=1e-7)
    assert_allclose(
        other.coefficients()[["mean", "sd"]], fit.coefficients()[["mean", "sd"]], atol=1e-7
    )
    assert_allclose(other.predict()["mean"], fit.predict()["mean"], atol=1e-7)
    check_draws(other)


def check_draws(fit):
    table, draws = fit.coefficients(), fit.draws()
    values, correlation = draws["coefficients"], draws["parameters"]["intraclass_correlation"]
    assert (abs(values.mean() - table["mean"]) < 4 * table["sd"] / 100).all()
    assert_allclose(
        values.std()[table["inclusion"] > 0.5], table["sd"][table["inclusion"] > 0.5], rtol=0.04
    )
    assert abs(correlation.mean() - fit.intraclass_correlation) < 4 * correlation.sem()
    assert ((values["x1"] != 0) == draws["included"]["x1"]).all()


def test_draws_have_the_exact_moments(fit):
    check_draws(fit)


def test_the_interval_of_the_intraclass_correlation(data):
    fit = select("y ~ x0 + (1 | unit)", data, keep="x0")
    angles = np.linspace(0, np.pi / 2, 1001)[:-1] + np.pi / 4000
    weights = [dense_log_weight(data, ["x0"], np.tan(a) ** 2, np.ones(len(data))) for a in angles]
    ends = np.interp([0.025, 0.975], special.softmax(weights).cumsum(), np.sin(angles) ** 2)
    found = fit.details["intraclass_lower"], fit.details["intraclass_upper"]
    assert_allclose(found, ends, atol=0.003)
    assert f"({found[0]:.2f} to {found[1]:.2f})" in str(fit.notes).replace("95% interval ", "")


def test_chains_agree_with_enumeration(data, fit):
    sampled = select(FORMULA, data, method="mcmc")
    assert (abs(sampled.inclusion - fit.inclusion) < 4 * sampled.inclusion_error + 1e-6).all()
    assert sampled.intraclass_correlation == pytest.approx(fit.intraclass_correlation, abs=0.005)
    table = sampled.coefficients()
    assert (abs(table["mean"] - fit.coefficients()["mean"]) < 4 * table["mean_error"] + 1e-3).all()


def test_more_columns_than_rows():
    data = panel(10, columns=40, sizes=(3, 4)).assign(y=lambda d: d["y"] + 3 * d["x0"])
    formula = "y ~ . - arm - f - w + (1 | unit)"
    exact, sampled = (
        select(formula, data, model_prior="beta-binomial(max_size=2)", method=method)
        for method in ("enumerate", "mcmc")
    )
    assert exact.inclusion["x0"] > 0.99
    assert (abs(sampled.inclusion - exact.inclusion) < 5 * sampled.inclusion_error + 1e-4).all()


def test_a_walk_resumes_from_its_checkpoint(data, fit, walked, tmp_path, monkeypatch):
    calls, walk = itertools.count(), node_walk.NodeWalk._with_node

    def failing(self, *arguments):
        if next(calls) == 5:
            raise KeyboardInterrupt
        return walk(self, *arguments)

    monkeypatch.setattr(node_walk.NodeWalk, "_with_node", failing)
    with pytest.raises(KeyboardInterrupt):
        select(FORMULA, data, checkpoint=tmp_path / "state")
    resumed = select(FORMULA, data, checkpoint=tmp_path / "state")
    assert next(calls) < 6 + resumed.details["nodes_searched"]
    assert_allclose(resumed.inclusion, fit.inclusion, atol=1e-7)


def test_units_order_and_the_scale_of_weights_change_nothing(data):
    fit = select(FORMULA, data, weights="w")
    other = data.sample(frac=1, random_state=0)
    other = other.assign(y=1e6 + 1e3 * other["y"], level=1e5 + other["level"], w=50 * other["w"])
    other = select(FORMULA, other, weights="w")
    assert_allclose(other.inclusion, fit.inclusion, atol=1e-7)
    assert other.intraclass_correlation == pytest.approx(fit.intraclass_correlation, abs=1e-7)


def test_predictions_against_the_dense_normal_law():
    """With many groups the parameters are nearly known, and a new row's law is that of kriging."""
    data = panel(1500, sizes=(1, 5))
    fit = select("y ~ x0 + (1 | unit)", data)
    sigma, tau = fit.draws()["parameters"][["sigma", "group_sd"]].mean()
    intercept, slope = fit.coefficients()["mean"]
    own = data[data["unit"] == "u03"]
    new = pd.DataFrame({"x0": 0.5, "unit": ["u03", "unseen"], "y": 4.0})
    gain = tau**2 * np.linalg.solve(sigma**2 * np.eye(len(own)) + tau**2, np.ones(len(own)))
    mean = (
        intercept + slope * 0.5 + np.array([gain @ (own["y"] - intercept - slope * own["x0"]), 0])
    )
    sd = np.sqrt(sigma**2 + tau**2 * np.array([1 - gain.sum(), 1]))
    found = fit.predict(new, interval="observation")
    assert_allclose(found["mean"], mean, atol=0.002)
    assert (abs(found["upper"] - mean - 1.96 * sd) < 4 * found["interval_error"]).all()
    density = fit.log_predictive_density(new)["log_density"]
    assert_allclose(density, stats.norm(mean, sd).logpdf(4.0), atol=0.003)


def test_a_test_is_a_selection_between_two_models(data):
    def test(**options):
        full, reduced = "y ~ x0 + arm + (1 | unit)", "y ~ x0 + (1 | unit)"
        return pb.bayes_factor(full, reduced, data, progress=False, **options)

    found, fit = test(), select("y ~ x0 + arm + (1 | unit)", data, keep="x0")
    assert found.log_bf == pytest.approx(fit.inclusion_log_bf["arm"], abs=1e-7)
    assert found.published_log_bf == pytest.approx(test(prior="pep").log_bf, abs=1e-7)
    assert found.partial_r2 is None
    greater, less = (test(alternative=side) for side in ("greater", "less"))
    assert greater.bf + less.bf == pytest.approx(2 * found.bf)
    evidence = fit.analysis.evidence
    against = evidence.log_bf_against_the_estimate(np.zeros(1, np.int32))
    assert abs(against - less.log_bf) < 4 * less.log_bf_error + 1e-9


def test_priors_are_compared_without_those_that_are_not_derived(data, fit):
    table = pb.compare_priors(FORMULA, data, progress=False)
    assert list(table) == [
        "staged-pep",
        "pep",
        "intrinsic",
        "g",
        "hyper-g",
        "robust",
        "verdict_changes",
    ]
    assert_allclose(fit.prior_sensitivity()["hyper-g"], table["hyper-g"], atol=1e-7)


def test_few_groups_for_their_columns_are_noted(fit):
    assert not any("only" in note for note in fit.notes)
    assert any("only 5 groups" in note for note in select(FORMULA, panel(5, sizes=(6, 9))).notes)


@pytest.mark.parametrize("route", ["listed", "walked"])
def test_a_saved_fit_predicts_alike_and_holds_no_row(data, route, tmp_path, request):
    if route == "walked":
        request.getfixturevalue("walked")
    fit = select(FORMULA, data)
    loaded = reloaded(fit, tmp_path)
    alone = data.groupby("unit")["y"].transform("size") == 1
    with zipfile.ZipFile(tmp_path / "saved.fit") as archive:
        held = b"".join(map(archive.read, archive.namelist()))
    assert alone.any()
    assert not any(value.tobytes() in held for value in data[["y", "x0"]].to_numpy().ravel())
    assert str(loaded) == str(fit)
    new = pd.concat([data, data.assign(unit="new")], ignore_index=True)
    for model in ("average", "best"):
        one, other = (each.predict(new, model=model) for each in (fit, loaded))
        assert_allclose(one["mean"], other["mean"])
        assert_allclose(one.drop(data.index[alone]), other.drop(data.index[alone]))
    assert_allclose(loaded.joint_inclusion(), fit.joint_inclusion())
    with pytest.raises(ValueError, match="rows=True"):
        loaded.coefficients(model=["x2"])
    whole = reloaded(fit, tmp_path, rows=True)
    assert_allclose(whole.predict(model=["x2"]), fit.predict(model=["x2"]))
