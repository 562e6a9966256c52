import numpy as np
import pytest

import pepbayes as pb
from pepbayes.errors import OptionError

DATA = pb.datasets.growth().iloc[:, :4]
HUGE = 10**400


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("prior", f"pep(delta={HUGE})", "delta must be a number between"),
        ("prior", f"hyper-g(a={HUGE})", "a must be a number between"),
        ("prior", f"pep(n_star={10**20})", "n_star must be at most"),
        ("prior", "ep(subsets=1000000000)", "subsets must be at most"),
        ("prior", "dr-pep(normalised='no')", "True or False"),
        ("prior", "g({[1]: 2})", "Cannot read the options"),
        ("prior", f"g({'-' * 5000}1)", "Cannot read the options"),
        ("prior", f"g({'-' * 50_000}1)", "Cannot read the options"),
        ("model_prior", f"bernoulli({HUGE})", "between 0 and 1"),
        ("model_prior", "bernoulli([[0.1], [0.1, 0.2]])", "between 0 and 1"),
        ("model_prior", "beta-binomial(1e-320, 1e-320)", "a must be a number between"),
        ("model_prior", "beta-binomial(1, 1e308)", "b must be a number between"),
        ("precision", HUGE, "precision must be"),
        ("chains", 1_000_000, "chains must be at most 1,024"),
        ("threads", 1_000_000, "threads must be at most"),
        ("draws", 10**12, "draws must be at most"),
        ("top", 10**12, "top must be at most"),
        ("iterations", HUGE, "iterations must be at most"),
        ("max_iterations", HUGE, "max_iterations must be at most"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_absurd_option_gets_a_short_refusal(option, value, message):
    with pytest.raises(OptionError, match=message) as caught:
        pb.select("y ~ .", DATA, **{option: value})
    assert len(str(caught.value)) < 300


def test_numpy_probabilities_survive_as_text():
    prior = pb.model_priors.Bernoulli(list(np.array([0.25, 0.5])))
    assert pb.model_priors.resolve(pb.model_priors.describe(prior)) == prior
