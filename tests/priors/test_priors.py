import numpy as np
import pytest

from pepbayes import priors
from pepbayes.errors import OptionError

WITH_OPTIONS = [
    priors.PEP(delta=np.float64(2.5), n_star=30, baseline="jeffreys"),
    priors.EP(subsets=[[0, 1, 2], [3, 4, 5]]),
    priors.DRPEP(delta="hyper-n", a=4, normalised=False),
    priors.CRPEP(delta=7, delta0=2, g0=400),
    priors.PCEP(g0=np.inf),
]


@pytest.mark.parametrize("name", priors.NAMED)
def test_a_name_describes_its_prior(name):
    assert priors.describe(priors.resolve(name)) == name


@pytest.mark.parametrize("prior", WITH_OPTIONS)
def test_options_survive_as_text(prior):
    assert priors.resolve(priors.describe(prior)) == prior


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pep(delta=-1)", "between"),
        ("pep(delta=1e170)", "between"),
        ("dr-pep(g0='n')", "must be a number"),
        ("pep(delta='m')", "Unknown power"),
        ("pep(delta='hyper')", "Unknown power 'hyper'"),
        ("pep(delta=n)", "text in quotes"),
        ("pep(__import__('os').getcwd())", "Cannot read"),
        ("pep(n_star=2.5)", "whole number"),
        ("ep(subsets=[[1, 1, 2]])", "distinct"),
        ("dr-pep-hyper-delta(g0=4)", "fixed delta"),
        ("cr-pep(a=4)", "hyper-prior"),
        ("bic(2)", "argument"),
        (3, "is a name"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(OptionError, match=cause):
        priors.resolve(text)
