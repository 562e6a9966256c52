import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import pepbayes as pb
from pepbayes.errors import DataError, OptionError
from pepbayes.estimators import PEPClassifier, PEPRegressor, PEPSelector


@pytest.fixture
def data():
    random = np.random.default_rng(1)
    X = pd.DataFrame(random.normal(size=(80, 4)), columns=list("abcd"))
    return X, (3 + 2 * X["a"] - X["c"] + random.normal(size=80)).rename("y")


class RoundingPoisson(PEPRegressor):
    """scikit-learn's checks give regressors fractions, which are not counts."""

    def _training_data(self, X, y, family):
        X, y = super()._training_data(X, y, family)
        return X, y.round()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        PEPRegressor(),
        RoundingPoisson("poisson"),
        PEPClassifier(),
        PEPSelector(),
        PEPSelector("binomial"),
    ],
    ids=repr,
)
def test_passes_the_checks_of_scikit_learn(estimator):
    # Its 15 repeated rows of 30 columns are a perfect fit, and it shuffles them, which changes the
    # Monte Carlo draws. The equivalence has a test of its own below.
    repeats = "check_sample_weight_equivalence_on_dense_data"
    results = check_estimator(estimator, on_skip=None, expected_failed_checks={repeats: "above"})
    others = {result["check_name"] for result in results if result["status"] != "passed"}
    assert len(results) > 40
    assert others <= {repeats, "check_array_api_input"}  # skipped unless SCIPY_ARRAY_API is set


def test_sample_weights_are_cases_or_else_precisions(data):
    X, y = data
    weights = np.arange(len(y)) % 3
    repeated = X.index.repeat(weights)
    for estimator, target in ((PEPRegressor(), y), (PEPClassifier(), y > 3)):
        expected = estimator.fit(X.loc[repeated], target[repeated]).inclusion_
        assert estimator.fit(X, target, weights).inclusion_ == pytest.approx(expected)
    with pytest.raises(DataError, match="weights_are='precisions'"):
        PEPRegressor().fit(X, y, weights + 0.5)
    fitted = PEPRegressor(weights_are="precisions").fit(X, y, weights + 0.5)
    fit = pb.select("y ~ .", X.assign(y=y), weights=weights + 0.5)
    assert fitted.inclusion_ == pytest.approx(fit.inclusion.to_numpy())


def test_a_feature_can_be_the_exposure(data):
    random = np.random.default_rng(2)
    X = data[0].assign(years=random.uniform(1, 9, 80))
    y = random.poisson(X.years * np.exp(X.a / 2))
    fitted = PEPRegressor("poisson", exposure="years").fit(X, y)
    fit = pb.select("y ~ a + b + c + d + offset(log(years))", X.assign(y=y), "poisson")
    assert fitted.inclusion_ == pytest.approx([*fit.inclusion, 0])
    assert fitted.predict(X.assign(years=2 * X.years)) == pytest.approx(2 * fitted.predict(X))
    selector = PEPSelector("poisson", exposure=4).fit(X, y)
    assert list(selector.get_feature_names_out()) == ["a", "years"]
    with pytest.raises(OptionError, match="exposure is for counts"):
        PEPRegressor(exposure="years").fit(X, y)


@pytest.mark.parametrize("model", ["average", "best", "median"])
def test_regressor_is_select(data, model):
    X, y = data
    fitted = PEPRegressor(prior="intrinsic", keep=["b"], model=model).fit(X, y)
    fit = pb.select("y ~ .", X.assign(y=y), prior="intrinsic", keep="b")
    expected = fit.predict(X, 0.8, model=model, interval="observation")
    assert fitted.inclusion_ == pytest.approx(fit.inclusion.to_numpy())
    assert fitted.predict(X) == pytest.approx(expected["mean"].to_numpy())
    assert fitted.predict_interval(X, 0.8) == pytest.approx(expected[["lower", "upper"]].to_numpy())


def test_poisson_regressor_is_select(data):
    X, y = data[0], np.random.default_rng(2).poisson(np.exp(data[1] / 4))
    fit = pb.select("y ~ .", X.assign(y=y), "poisson")
    predicted = PEPRegressor("poisson").fit(X, y).predict(X)
    assert predicted == pytest.approx(fit.predict()["mean"].to_numpy())
    with pytest.raises(DataError, match="must hold counts"):
        PEPRegressor("poisson").fit(X, y + 0.5)


def test_classifier_follows_the_order_of_its_classes(data):
    X, y = data[0], np.where(data[1] > 3, "case", "control")  # select would take "case" as event
    fitted = PEPClassifier().fit(X, y)
    fit = pb.select("y ~ .", X.assign(y=y), "binomial", event="control")
    assert list(fitted.classes_) == ["case", "control"]
    assert fitted.predict_proba(X)[:, 1] == pytest.approx(fit.predict()["mean"].to_numpy())
    assert fitted.coef_[0, 0] < 0
    assert fitted.score(X, y) > 0.8


def test_selector_gives_the_median_model(data):
    selector = PEPSelector().set_output(transform="pandas")
    assert list(selector.fit_transform(*data)) == selector.fit_.median_model == ["a", "c"]
    assert list(PEPSelector(keep=[3]).fit(*data).get_feature_names_out()) == ["a", "c", "d"]


def test_grid_search_over_a_pipeline(data):
    pipeline = make_pipeline(StandardScaler(), PEPSelector(), LinearRegression())
    grid = {"pepselector__threshold": [0.01, 0.5], "pepselector__prior": ["pep", pb.priors.BIC()]}
    search = GridSearchCV(pipeline, grid, error_score="raise").fit(*data)
    assert search.best_params_["pepselector__threshold"] == 0.5
    assert search.best_score_ > 0.7


@pytest.mark.parametrize("estimator", [PEPRegressor(), PEPClassifier()], ids=repr)
def test_folds_in_which_a_one_hot_column_is_constant(data, estimator):
    X = data[0].assign(group=["rare"] + ["p", "q"] * 39 + ["p"])
    y = data[1] > 3 if isinstance(estimator, PEPClassifier) else data[1]
    encoder = OneHotEncoder(categories=[["p", "q", "rare"]], sparse_output=False)
    columns = make_column_transformer((encoder, ["group"]), remainder="passthrough")
    pipeline = make_pipeline(columns, estimator)
    assert cross_val_score(pipeline, X, y, cv=KFold(3), error_score="raise").min() > 0.6


@pytest.mark.parametrize(
    ("with_flat", "without"),
    [
        ({}, {}),
        ({"keep": ["flat", "b"]}, {"keep": ["b"]}),
        (
            {"model_prior": "bernoulli([0.9, 0.1, 0.2, 0.3, 0.4])"},
            {"model_prior": "bernoulli([0.1, 0.2, 0.3, 0.4])"},
        ),
        (
            {"model_prior": "bernoulli({'flat': 0.9, 'b': 0.7}, others=0.2)"},
            {"model_prior": "bernoulli([0.2, 0.7, 0.2, 0.2])"},
        ),
    ],
)
def test_a_constant_feature_changes_nothing(data, with_flat, without):
    X, y = data
    wider = PEPRegressor(**with_flat).fit(X.assign(flat=7.0)[["flat", *X]], y)
    plain = PEPRegressor(**without).fit(X, y)
    assert wider.inclusion_ == pytest.approx([0, *plain.inclusion_])
    assert wider.coef_ == pytest.approx([0, *plain.coef_])
    assert wider.intercept_ == pytest.approx(plain.intercept_)


def test_only_constant_features_predict_the_mean(data):
    X, y = np.ones((80, 2)), data[1]
    assert PEPRegressor().fit(X, y).predict(X) == pytest.approx(y.mean())
    assert PEPClassifier().fit(X, y > 2).predict_proba(X)[:, 1] == pytest.approx(
        (y > 2).mean(), abs=0.02
    )


@pytest.mark.parametrize(
    "names",
    [
        ["y", "y_", "Intercept", "id"],
        ["a b", "a  b", " a b", "a`b"],
        ["log(x)", "a:b", "x ~ 1", "."],
        ["Unnamed: 0", "TRUE", "1", "class"],
        ["año", "\x1b[31m", "line\nbreak", 'it\'s "so"'],
        ["", "x0", "c", "d"],
        ["a\\", "`", "np.pi", "offset(a)"],
    ],
    ids=repr,
)
def test_awkward_feature_names_change_nothing(data, names):
    X, y = data
    renamed = X.set_axis(names, axis=1)
    fitted = PEPRegressor(keep=[names[1]]).fit(renamed, y)
    plain = PEPRegressor(keep=[1]).fit(X.to_numpy(), y)
    assert fitted.inclusion_ == pytest.approx(plain.inclusion_)
    assert fitted.predict_interval(renamed) == pytest.approx(plain.predict_interval(X.to_numpy()))


@pytest.mark.parametrize("slopes", [[0, 0, 0, 0], [2, 0, -1, 0]])
def test_a_response_without_noise_is_solved_exactly(data, slopes):
    X, y = data[0], 5.0 + data[0] @ slopes
    with pytest.warns(UserWarning, match="no Bayes factors"):
        fitted = PEPRegressor().fit(X, y)
    assert [fitted.intercept_, *fitted.coef_] == pytest.approx([5, *slopes])
    assert np.isnan(fitted.inclusion_).all()
    assert fitted.predict_interval(X) == pytest.approx(np.column_stack([y, y]))
    with pytest.raises(DataError, match="constant|perfect fit on a and c"):
        PEPSelector().fit(X, y)


def test_a_sampled_fit_is_repeatable_and_pickles(data):
    first, again, other = (
        PEPRegressor(method="mcmc", random_state=seed).fit(*data) for seed in (1, 1, 2)
    )
    assert list(first.inclusion_) == list(again.inclusion_) != list(other.inclusion_)
    restored = pickle.loads(pickle.dumps(first))
    assert np.array_equal(restored.predict_interval(data[0]), first.predict_interval(data[0]))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (PEPRegressor("binomial"), "is for PEPClassifier"),
        (PEPRegressor(model="mean"), "Unknown model"),
        (PEPRegressor(keep=[4]), "position from 0 to 3"),
        (PEPRegressor(keep=[True, False]), "neither the name"),
        (PEPRegressor(keep="aa"), "Did you mean 'a'"),
        (PEPSelector(threshold=1), "threshold must be"),
    ],
)
def test_bad_options_are_named(data, estimator, message):
    with pytest.raises(OptionError, match=message):
        estimator.fit(*data)


def test_without_scikit_learn_only_the_estimators_are_refused():
    code = (
        "import sys; sys.modules['sklearn'] = None\n"
        "import pepbayes as pb; print(pb.estimators.__name__); pb.estimators.PEPRegressor"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout == "pepbayes.estimators\n"
    assert run.stderr.endswith("needs scikit-learn. Install it with: pip install scikit-learn\n")
