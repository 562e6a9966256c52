from itertools import combinations

import numpy as np
import pytest

from pepbayes.errors import FormulaError, OptionError
from pepbayes.space import census, model_priors
from pepbayes.space.model_priors import Bernoulli, BetaBinomial, Uniform
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.terms import Term, find_terms
from tests.linear.plain import prior_weight

NAMES = ["a", "b", "c", "d", "a:b", "a:c", "b:c", "a:b:c"]
PRIORS = [
    Uniform(),
    Uniform(max_size=4),
    BetaBinomial(),
    BetaBinomial(0.5, 3),
    BetaBinomial(2, 1, max_size=3),
    Bernoulli(0.2),
    Bernoulli(0.7, max_size=5),
    Bernoulli(np.linspace(0.1, 0.8, 8)),
]


def space_of(names, prior, most_columns=10_000, **options):
    terms = [
        Term(name, range(j, j + 1), frozenset(name.split(":"))) for j, name in enumerate(names)
    ]
    return ModelSpace(terms, prior, most_columns=most_columns, **options)


@pytest.mark.parametrize("heredity", [True, False])
@pytest.mark.parametrize("prior", PRIORS, ids=model_priors.describe)
def test_models_and_their_prior_against_the_definition(prior, heredity):
    space = space_of(NAMES, prior, heredity=heredity)
    subsets = [model for size in range(9) for model in combinations(NAMES, size)]
    weight = {m: w for m in subsets if (w := prior_weight(m, NAMES, prior, heredity))}
    models = space.list_models()
    named = [tuple(NAMES[j] for j in model if j >= 0) for model in models]
    assert sorted(named) == sorted(weight)
    assert census.count_models(space) == (len(weight), True)
    assert np.exp(space.log_prior(models)) == pytest.approx([weight[model] for model in named])
    inclusion = [sum(w for model, w in weight.items() if name in model) for name in NAMES]
    assert census.prior_inclusion(space) == pytest.approx(
        np.divide(inclusion, sum(weight.values()))
    )
    by_size = np.bincount(list(map(len, weight)), list(weight.values()))
    assert census.prior_size(space) == pytest.approx(by_size / by_size.sum())
    assert model_priors.resolve(model_priors.describe(prior)) == prior


def test_a_space_too_large_to_list():
    mains = list("abcdefgh")
    space = space_of(mains + [":".join(pair) for pair in combinations(mains, 2)], Uniform())
    size = np.arange(9)
    ways = np.array([len(list(combinations(mains, s))) * 2.0 ** (s * (s - 1) // 2) for s in size])
    count = census.count_models(space)
    assert (count.exact, count.value) == (False, pytest.approx(ways.sum(), rel=0.05))
    main, pair = ways @ size / 8 / ways.sum(), ways @ (size * (size - 1)) / 112 / ways.sum()
    assert census.prior_inclusion(space) == pytest.approx([main] * 8 + [pair] * 28, abs=0.01)


def test_a_kept_interaction_keeps_its_parents():
    space = space_of(NAMES, Uniform(), keep=[4])
    assert space.kept == [0, 1, 4]
    assert census.count_models(space).value == 12


def test_counts_in_words():
    assert [str(census.Count(n)) for n in (2**20, 2**50, 3 * 10**400)] == [
        "1,048,576",
        "2^50",
        "about 3.0e400",
    ]


def test_probabilities_by_term():
    by_term = Bernoulli({"b : a": 0.9}, others=0.1)
    assert census.prior_inclusion(space_of(NAMES[:2] + NAMES[4:5], by_term)) == pytest.approx(
        [0.1, 0.1, 0.009]
    )
    with pytest.raises(OptionError, match="no probability for b"):
        space_of(["a", "b"], Bernoulli({"a": 0.5}))
    with pytest.raises(OptionError, match="3 probabilities for 2"):
        space_of(["a", "b"], Bernoulli([0.1, 0.2, 0.3]))
    with pytest.raises(OptionError, match="between 0 and 1"):
        Bernoulli(1)


def test_a_misspelt_term_gets_a_suggestion():
    with pytest.raises(FormulaError, match="Did you mean 'height'"):
        find_terms(space_of(["age", "height"], Uniform()).terms, "heigth")
