import numpy as np
import pandas as pd
import pytest

import pepbayes as pb
from pepbayes.linear.tree.tasks import SKIPPED_MASS
from pepbayes.search import listing
from pepbayes.search.evidence import Job
from studies import rugged
from tests.linear import plain


def with_factors(n=70):
    data = plain.simulated(n, 12)
    random = np.random.default_rng(1)
    data["f"], data["h"] = random.choice(list("abc"), n), random.choice(list("uvwx"), n)
    data["y"] += 0.8 * (data["f"] == "b") + 0.5 * data["x0"] * data["x1"]
    return data.assign(w=random.uniform(0.5, 3, n))


FLAT = plain.simulated(40, 12)
MIXED = "y ~ x0*x1*x2 + f*x3 + h + bs(x4, df=4) + x5 + x6 + x7"
SPACES = {
    "flat": ("y ~ .", FLAT, {}),
    "uniform": ("y ~ .", FLAT, {"model_prior": "uniform"}),
    "unequal": (
        "y ~ .",
        FLAT,
        {"model_prior": pb.model_priors.Bernoulli(np.linspace(0.05, 0.9, 12))},
    ),
    "largest size": (
        "y ~ .",
        plain.simulated(40, 20),
        {"model_prior": "beta-binomial(2, 5, max_size=4)"},
    ),
    "few rows": ("y ~ .", plain.simulated(10, 12), {}),
    "dependent": ("y ~ .", FLAT.assign(x11=FLAT.x0 - FLAT.x5, x10=2 * FLAT.x1), {}),
    "heredity": (MIXED, with_factors(), {"weights": "w"}),
    "heredity, uniform": (MIXED, with_factors(), {"model_prior": "uniform", "keep": "x0"}),
    "heredity, Bernoulli": (MIXED, with_factors(), {"model_prior": "bernoulli(0.3, max_size=8)"}),
    "all pairs": ("y ~ (x0 + x1 + x2 + x3 + x4)**2", with_factors(), {}),
    "no heredity": (
        "y ~ x0*x1*x2 + f + h + x5 + x6 + x7 + x8",
        with_factors(),
        {"heredity": False, "keep": "f"},
    ),
}


def listed(fit):
    """The same fit with each model factorised on its own."""
    engine, space = fit.analysis.evidence, fit.analysis.space
    models = space.list_models()
    outcome = listing.summarise(space, models, engine.plain.log_bf(models), 1000)
    return pb.Fit(fit.analysis, outcome, Job(fit.settings))


def assert_same_averages(fit, twin):
    ours, theirs = fit.coefficients(), twin.coefficients()
    assert (abs(ours["mean"] - theirs["mean"]) <= 1e-6 * theirs["sd"]).all()
    assert ours["sd"].to_numpy() == pytest.approx(theirs["sd"].to_numpy(), rel=1e-6)
    assert np.abs(fit.joint_inclusion() - twin.joint_inclusion()).max(axis=None) < 1e-7


@pytest.mark.parametrize("name", SPACES)
def test_the_walk_matches_its_plain_twin(name):
    formula, data, options = SPACES[name]
    fit = pb.select(formula, data, prior="pep", top=200, **options)
    table = plain.posterior(fit)
    assert fit.details["models_scored"] == len(table)
    assert fit.inclusion.to_numpy() == pytest.approx(plain.inclusion(fit, table), abs=1e-8)
    assert (fit.inclusion_error == 0).all()
    top = fit.models(None)
    assert top["prob"].to_numpy() == pytest.approx(table["prob"][:200].to_numpy(), abs=1e-8)
    expected = dict(zip(table["terms"], table["log_bf"], strict=True))
    assert top["log_bf"].tolist() == pytest.approx([expected[t] for t in top["terms"]], abs=1e-7)
    sizes = table["terms"].map(len) - len(fit.kept)
    by_size = np.bincount(sizes, table["prob"], len(fit.model_size))
    assert fit.model_size["prob"].to_numpy() == pytest.approx(by_size, abs=1e-8)
    assert_same_averages(fit, listed(fit))


@pytest.mark.parametrize("prior", [name for name in pb.priors.NAMED if name != "ep"])
def test_every_prior_on_a_space_large_enough_to_skip(prior):
    data = plain.simulated(150, 17, effects=(1.0, 0.5, 0.3, 0.2))
    fit = pb.select("y ~ .", data, prior=prior, top=50)
    twin = listed(fit)
    assert fit.details["share_skipped"] > 0.4
    assert (fit.inclusion_error == SKIPPED_MASS).all()
    assert np.abs(fit.inclusion - twin.inclusion).max() < 2 * SKIPPED_MASS
    assert fit.models(50)["terms"].equals(twin.models(50)["terms"])
    assert np.abs(fit.models(50)["log_bf"] - twin.models(50)["log_bf"]).max() < 1e-7
    if prior in ("pep", "hyper-g", "eb-local", "bic"):
        assert_same_averages(fit, twin)


def test_skipped_models_hold_no_more_than_the_bound():
    fit = pb.select("y ~ .", plain.simulated(60, 17))
    models = fit.analysis.space.list_models()
    log_bf = fit.analysis.evidence.plain.log_bf(models)
    weight = np.exp(log_bf + fit.analysis.space.log_prior(models))
    skipped = np.argsort(log_bf)[: 2**17 - fit.details["models_scored"]]
    assert len(skipped) > 1000
    assert weight[skipped].sum() / weight.sum() < fit.details["skipped_mass_bound"] < 1e-7


def test_a_best_model_that_forward_selection_misses_by_far():
    data = plain.simulated(20_000, 17, effects=())
    data["x16"] = data["x15"] + 0.01 * data["x16"]
    data["y"] += 500 * (data["x16"] - data["x15"])
    fit = pb.select("y ~ .", data, model_prior="beta-binomial(max_size=4)")
    assert fit.best_model == ["x15", "x16"]
    assert np.abs(fit.inclusion - listed(fit).inclusion).max() < 1e-7


def test_models_are_drawn_from_the_whole_posterior_not_the_stored_top():
    fit = pb.select("y ~ .", plain.simulated(40, 17), top=1, draws=20_000)
    included = fit.draws()["included"]
    error = np.sqrt(fit.inclusion * (1 - fit.inclusion) / 20_000) + 1e-4
    assert (abs(included.mean() - fit.inclusion) < 4 * error).all()
    best = (included == pd.Series(fit.terms, fit.terms).isin(fit.best_model)).all(axis=1).mean()
    assert best == pytest.approx(fit.models(1)["prob"][0], abs=4 * 0.5 / np.sqrt(20_000))


def test_order_and_units_of_the_columns_do_not_matter():
    data = plain.simulated(50, 18)
    moved = (data * np.geomspace(1e-6, 1e6, 19) + 3).iloc[:, ::-1]
    first, second = pb.select("y ~ .", data), pb.select("y ~ .", moved)
    assert np.abs(first.inclusion - second.inclusion).max() < 1e-7


def test_many_terms_with_a_small_largest_size():
    fit = pb.select(
        "y ~ .", plain.simulated(60, 80), prior="pep", model_prior="uniform(max_size=2)"
    )
    assert (fit.method, fit.n_models.value) == ("enumerate", 3241)
    assert fit.inclusion.to_numpy() == pytest.approx(plain.inclusion(fit, plain.posterior(fit)))


def test_a_largest_size_bounds_the_widest_model():
    fit = pb.select(
        "y ~ .", plain.simulated(20, 18), prior="bic", model_prior="uniform(max_size=4)"
    )
    assert_same_averages(fit, listed(fit))
    assert np.isfinite(fit.coefficients(model=fit.terms[:9])["sd"]).all()


def test_inclusion_bayes_factors_are_right_or_at_their_stated_limit():
    fit = pb.select("y ~ .", plain.simulated(200, 17), model_prior="bernoulli(1e-9)")
    expected = listed(fit).inclusion_log_bf.clip(-np.log(1e6), np.log(1e6))
    assert fit.inclusion_log_bf.to_numpy() == pytest.approx(expected.to_numpy(), abs=0.01)


@pytest.mark.parametrize("allowed", [1e-8, 1e-3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": "hyper-g", "model_prior": "beta-binomial(1, 4, max_size=14)"},
        {"prior": "bic", "model_prior": pb.model_priors.Bernoulli(np.linspace(0.1, 0.9, 23))},
    ],
)
def test_skipping_and_rounding_stay_within_the_stated_mass(options, allowed, monkeypatch):
    growth = pb.datasets.growth()
    data = growth[["y", *growth.columns.drop("y")[:23]]]

    def walked(**constants):
        for name, value in constants.items():
            monkeypatch.setattr(f"pepbayes.linear.tree.tasks.{name}", value)
        return pb.select("y ~ .", data, method="enumerate", top=5, **options)

    monkeypatch.setattr("pepbayes.linear.tree.plan._WORTH_REORDERING", 2**16)
    fit, cut_only = walked(SKIPPED_MASS=allowed), walked(_PAID_SHARE=0)
    whole = walked(_SKIP_FROM=2**62)
    lost = whole.model_posterior.log_normaliser - fit.model_posterior.log_normaliser
    assert abs(lost) < allowed
    assert (fit.inclusion - whole.inclusion).abs().max() < allowed
    assert list(fit.models(5).terms) == list(whole.models(5).terms)
    assert allowed < 1e-3 or fit.details["vector_steps"] < cut_only.details["vector_steps"]


@pytest.mark.parametrize("seed", range(24))
def test_a_strong_model_of_late_terms_alone_is_not_skipped(seed, monkeypatch):
    """Its subtree hangs from the reference model, whose Bayes factor does not depend on rho."""
    problem = rugged.Problem(80, 20, (3, 3, 3), 20, blur=0.05)
    formula, data = rugged.simulate(problem, np.random.default_rng(seed))
    fit = pb.select(formula, data)
    monkeypatch.setattr("pepbayes.linear.tree.tasks._SKIP_FROM", 2**62)
    assert (fit.inclusion - pb.select(formula, data).inclusion).abs().max() < SKIPPED_MASS
