"""Priors that users write themselves."""

import pickle

import numpy as np
import pytest

import pepbayes as pb
from pepbayes.errors import OptionError
from tests.linear import plain
from tests.support import case

DATA = plain.simulated(50, 4)


class Sceptical(pb.model_priors.ModelPrior):
    def term_weights(self, terms):
        return np.linspace(0.1, 0.4, len(terms)), np.ones(len(terms))


class Tilted(pb.model_priors.Uniform):
    term_weights = Sceptical.term_weights


class Halved(pb.priors.GMixture):
    def g_law(self, model):
        return pb.priors.GLaw(0.0, model.n / 2, alpha=1.0, beta=0.5)


@pytest.mark.parametrize("prior", [Sceptical(), Tilted()])
@pytest.mark.parametrize("formula", ["y ~ .", "y ~ x0 * x1 + x2"])
def test_a_model_prior_has_its_own_weights(prior, formula):
    fit, even = (pb.select(formula, DATA, model_prior=each) for each in (prior, "uniform"))
    weight = dict(zip(fit.terms, np.linspace(0.1, 0.4, 4), strict=True))
    models = even.models(None)
    before = np.array([np.prod([weight[term] for term in terms]) for terms in models["terms"]])
    holds = np.array([[term in terms for terms in models["terms"]] for term in fit.terms])
    for found, mass in ((fit.prior_inclusion, before), (fit.inclusion, before * models["prob"])):
        np.testing.assert_allclose(found, holds @ mass / mass.sum(), atol=1e-9)
    assert type(prior).__name__ in str(fit)


def test_weights_that_are_not_positive_are_refused():
    class Broken(pb.model_priors.ModelPrior):
        def term_weights(self, terms):
            return np.zeros(len(terms)), np.ones(len(terms))

    with pytest.raises(OptionError, match="must be positive"):
        pb.select("y ~ .", DATA, model_prior=Broken())


@pytest.mark.parametrize(
    ("data", "family"), [(DATA, "gaussian"), (case("logistic_intervals"), "binomial")]
)
def test_a_law_of_g_serves_as_a_named_one_does(data, family):
    named = pb.priors.HyperG(scale=len(data) / 2)
    own, theirs = (pb.select("y ~ .", data, family, prior) for prior in (Halved(), named))
    np.testing.assert_allclose(own.inclusion, theirs.inclusion, atol=1e-9)


@pytest.mark.parametrize("options", [{"prior": Halved()}, {"model_prior": Tilted()}])
def test_saving_is_refused_and_pickling_works(options, tmp_path):
    fit = pb.select("y ~ .", DATA, **options)
    with pytest.raises(OptionError, match="a class of your own"):
        fit.save(tmp_path / "fit")
    assert not list(tmp_path.iterdir())
    assert pickle.loads(pickle.dumps(fit)).prior_inclusion.equals(fit.prior_inclusion)
