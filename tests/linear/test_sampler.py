import numpy as np
import pytest
from arviz_stats.base import array_stats

import pepbayes as pb
from benchmarks.wide_data import spectra
from pepbayes.errors import OptionError
from pepbayes.linear import scorer
from pepbayes.search import diagnostics
from pepbayes.search.legs import Proposals, Task, run_leg
from pepbayes.space import rules
from pepbayes.space.models import from_lists
from tests.linear import plain
from tests.linear.test_tree import SPACES


def twins():
    data = plain.simulated(60, 10)
    return data.assign(x9=data["x0"] + 1e-3 * data["x9"], x8=data["x1"] + 1e-6 * data["x8"])


def interaction_alone():
    data = plain.simulated(200, 6, effects=(), correlation=0)
    return data.assign(y=data["y"] + 0.42 * data["x0"] * data["x1"])


def difference_alone():
    data = plain.simulated(200, 8, effects=())
    return data.assign(x7=data["x6"] + 0.01 * data["x7"], y=data["y"] + 0.6 * data["x7"])


def rivals_of_a_product():
    data = plain.simulated(150, 10, effects=(), correlation=0)
    product = data["x0"] * data["x1"]
    rivals = {name: product + 0.1 * data[name] for name in ("x2", "x3")}
    return data.assign(y=data["y"] + 0.6 * product, **rivals)


HARD = {
    "an interaction of kept terms, with rivals": (
        "y ~ . + x0:x1",
        rivals_of_a_product(),
        {"keep": ["x0", "x1"]},
    ),
    "columns that matter only together": (
        "y ~ .",
        difference_alone(),
        {"model_prior": "bernoulli(0.001)"},
    ),
    "nearly identical columns": ("y ~ .", twins(), {}),
    "an interaction without main effects": (
        "y ~ (x0 + x1 + x2)**2 + x3 + x4",
        interaction_alone(),
        {},
    ),
}


def assert_within_errors(estimate, truth, error, slack=1e-4):
    assert (
        np.abs(np.asarray(estimate) - np.asarray(truth)) <= 4.5 * np.asarray(error) + slack
    ).all()


@pytest.mark.parametrize("name", [*SPACES, *HARD])
def test_against_enumeration_in_standard_errors(name):
    formula, data, options = (SPACES | HARD)[name]
    exact = pb.select(formula, data, **options)
    fit = pb.select(formula, data, method="mcmc", **options)
    assert (fit.details["stopped_by"], fit.best_model) == ("precision", exact.best_model)
    assert 0 < fit.inclusion_error.max() <= 0.005
    assert_within_errors(fit.inclusion, exact.inclusion, fit.inclusion_error)
    assert_within_errors(
        fit.model_size["prob"], exact.model_size["prob"], fit.model_size["error"], 3e-4
    )
    assert_within_errors(
        fit.models(3)["prob"], exact.models(3)["prob"], fit.models(3)["prob_error"]
    )
    assert_within_errors(
        fit.joint_inclusion(), exact.joint_inclusion(), fit.joint_inclusion_error(), 1e-3
    )
    ours, theirs = fit.coefficients(), exact.coefficients()
    assert_within_errors(
        ours["mean"], theirs["mean"], ours["mean_error"].fillna(0), 0.01 * theirs["sd"].to_numpy()
    )


@pytest.mark.parametrize("prior", [name for name in pb.priors.NAMED if name != "ep"])
def test_every_prior(prior):
    data = plain.simulated(50, 6)
    fit = pb.select("y ~ .", data, prior=prior, method="mcmc")
    assert_within_errors(
        fit.inclusion, pb.select("y ~ .", data, prior=prior).inclusion, fit.inclusion_error
    )


@pytest.mark.parametrize("with_gram", [True, False])
@pytest.mark.parametrize("name", ["heredity", "dependent", "nearly identical columns"])
def test_the_running_score_matches_a_fresh_fit(name, with_gram, monkeypatch):
    if not with_gram:
        monkeypatch.setattr(scorer, "_MOST_COLUMNS_FOR_GRAM", 0)
    formula, data, options = (SPACES | HARD)[name]
    fit = pb.select(formula, data, method="mcmc", iterations=8000, **options)
    trace = fit.model_posterior.support
    models, recorded = trace.models, trace.log_posterior
    fresh = fit.analysis.evidence.plain.log_bf(models) + fit.analysis.space.log_prior(models)
    assert np.ptp(recorded.ravel() - fresh) < 1e-5


def test_spectra_are_scored_accurately_and_mostly_without_fresh_fits():
    fit = pb.select("y ~ .", spectra(np.random.default_rng(0)), iterations=1024)
    trace, evidence = fit.model_posterior.support, fit.analysis.evidence
    fresh = evidence.score(trace.models) + fit.analysis.space.log_prior(trace.models)
    assert np.ptp(trace.log_posterior.ravel() - fresh) < 1e-4
    task = Task((0,), trace.models[-1][trace.models[-1] >= 0], 1000)
    leg = run_leg(evidence.sampler(), evidence.space.rules, Proposals(np.empty((0, 2), int)), task)
    assert leg.seconds < 0.05  # as the scorer counts its work; with fresh fits, ten times as much


def test_wide_data():
    data = plain.simulated(120, 2500, effects=(1.5, -1.5, 1.2, 1.0), correlation=0)
    fit = pb.select("y ~ .", data)
    assert fit.method == "mcmc"
    assert fit.median_model == ["x0", "x1", "x2", "x3"]
    assert fit.prior_inclusion.to_numpy() == pytest.approx(59 / 2500)
    assert fit.coefficients()["mean"][1:5].to_numpy() == pytest.approx([1.5, -1.5, 1.2, 1], abs=0.3)
    assert np.isfinite(fit.predict(data.head(3))).all(axis=None)


def test_a_budget_that_ends_first_is_reported():
    fit = pb.select("y ~ .", pb.datasets.growth(), max_iterations=1000)
    assert (fit.details["stopped_by"], fit.details["iterations"]) == ("budget", 1000)
    assert fit.inclusion_error.max() > 0.005
    assert any("budget" in note for note in fit.notes)


def test_diagnostics():
    data = plain.simulated(300, 8)
    table = pb.select("y ~ .", data, method="mcmc").diagnostics()
    assert table.loc["x0"].isna().all()  # always in
    assert table["r_hat"].dropna().between(0.99, 1.01).all()
    assert (table["ess"].dropna() > 1000).all()
    with pytest.raises(OptionError, match="no chains"):
        pb.select("y ~ .", data).diagnostics()


def total_and_parts():
    data = plain.simulated(500, 300, effects=(), correlation=0)
    gap = np.random.default_rng(1).standard_normal(500)
    return data.assign(total=data["x0"] + data["x1"] + 0.1 * gap, y=data["y"] + gap)


@pytest.mark.parametrize("seed", range(3))
def test_modes_that_no_small_step_leads_to(seed):
    assert pb.select("y ~ .", total_and_parts(), seed=seed).median_model == ["x0", "x1", "total"]
    dense = plain.simulated(80, 68, effects=[3] * 68, correlation=0)
    assert len(pb.select("y ~ .", dense, seed=seed).median_model) == 68


@pytest.mark.parametrize("seed", range(3))
def test_chains_cross_between_separate_modes(seed):
    data = plain.simulated(300, 16, effects=(), correlation=0)
    level = np.random.default_rng(1).integers(4, size=300)
    coded = data.assign(
        f=np.array(list("abcd"))[level], y=data["y"] + np.array([0, 3, -3, 6])[level]
    )
    coded = coded.assign(**{f"d{i}": 1.0 * (level == i) for i in (1, 2, 3)})
    rivals = data.assign(y=data["y"] + data["x0"] * data["x1"] + data["x2"] * data["x3"])
    for formula, frame, model_prior in (
        ("y ~ .", coded, "uniform"),
        ("y ~ . + x0:x1 + x2:x3", rivals, "beta-binomial(max_size=4)"),
    ):
        exact = pb.select(formula, frame, model_prior=model_prior)
        fit = pb.select(formula, frame, model_prior=model_prior, method="mcmc", seed=seed)
        assert fit.details["stopped_by"] == "precision"
        assert_within_errors(fit.inclusion, exact.inclusion, fit.inclusion_error, 1e-3)


def test_a_column_never_visited_is_not_called_exact():
    table = pb.select("y ~ .", plain.simulated(200, 600)).coefficients()
    unseen = table["inclusion"] == 0
    assert unseen.any()
    assert table["mean_error"].isna().equals(unseen)


def test_r_hat_is_that_of_arviz():
    values = np.random.default_rng(0).normal(size=(3, 4, 101)).cumsum(axis=2)
    assert diagnostics.r_hat(values) == pytest.approx(array_stats.rhat(values, method="split"))
    stuck_apart = np.arange(4.0)[None, :, None] * np.ones((1, 4, 50))
    assert diagnostics.r_hat(stuck_apart) == np.inf


@pytest.mark.parametrize("most", [5001, 23_456, 70_003])
def test_rounds_of_any_length_end_at_the_budget(most):
    data = plain.simulated(60, 6)
    fit = pb.select("y ~ .", data, method="mcmc", chains=3, precision=1e-5, max_iterations=most)
    assert most <= fit.details["iterations"] < most + 3
    each = fit.details["iterations"] // 3
    assert fit.model_posterior.support.log_posterior.shape == (3, min(each, 4096))
    assert_within_errors(fit.inclusion, pb.select("y ~ .", data).inclusion, fit.inclusion_error)


@pytest.mark.parametrize(
    ("formula", "model_prior"),
    [
        ("y ~ (x0 + x1 + x2)**2 + x3 + x4", "beta-binomial"),
        ("y ~ x0:x1 + x2 + x3 + x4", "beta-binomial"),
        ("y ~ x0 + x1 + x2 + x3 + x4", "beta-binomial(1, 3, max_size=2)"),
        ("y ~ x0 + x1 + x2 + x3 + x4", "bernoulli({'x0': 0.1, 'x3': 0.8}, others=0.4)"),
    ],
)
def test_the_prior_of_each_swap_is_that_of_its_model(formula, model_prior):
    space = pb.select(formula, plain.simulated(60, 5), model_prior=model_prior).analysis.space
    terms, found = np.arange(space.n_free), np.empty(space.n_free)
    for padded in space.list_models():
        model, at = set(padded[padded >= 0]), rules.empty_position(space.rules)
        rules.flip_all(space.rules, at, padded)
        own = space.log_prior(padded[None])[0] - rules.log_urn_weight(space.rules, at)
        for dropped in (-1, *model):
            rules.fill_weights_with_each(space.rules, at, dropped, terms, found)
            swapped = from_lists([sorted(model - {dropped} | {j}) for j in terms])
            expected = np.where(np.isin(terms, padded), -np.inf, space.log_prior(swapped))
            np.testing.assert_allclose(own + found, expected)


def nearly_perfect():
    return plain.simulated(150, 200, effects=(30, -30, 20), correlation=0)


def test_chains_tabulate_only_as_far_as_they_go():
    fit = pb.select("y ~ .", nearly_perfect(), iterations=2000)
    trace, evidence = fit.model_posterior.support, fit.analysis.evidence
    fresh = evidence.score(trace.models) + fit.analysis.space.log_prior(trace.models)
    assert np.ptp(trace.log_posterior.ravel() - fresh) < 1e-5
    assert min(rho for _, rho in evidence.tables._made) > 1e6 * evidence.tables.least_rho
    alone = pb.select("y ~ .", nearly_perfect(), iterations=2000, threads=1)
    assert alone.inclusion.equals(fit.inclusion)


@pytest.mark.parametrize("effects", [(30, -30, 20), (1,) * 45])
def test_a_stretch_that_leaves_its_table_is_run_again(effects):
    data = plain.simulated(250, 260, effects=effects, correlation=0)
    evidence = pb.select("y ~ .", data, prior="pep", iterations=128).analysis.evidence
    task = Task((0,), np.empty(0, int), 200, draws=200)
    leg = run_leg(evidence.sampler(), evidence.space.rules, Proposals(np.empty((0, 2), int)), task)
    assert set(range(len(effects))) <= set(leg.end)
    fresh = evidence.score(leg.models) + evidence.space.log_prior(leg.models)
    assert np.ptp(leg.log_posterior - fresh) < 1e-5
