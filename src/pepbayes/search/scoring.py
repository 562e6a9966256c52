"""What a chain asks of a *scorer*.

A scorer is a named tuple of arrays that starts at the empty model and has the four methods below,
through `jit.implements`. `search.cache` makes one from any score.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled


def propose(scorer: Any, terms: Ints, count: int) -> float:
    """The log Bayes factor after flipping terms[:count], or -inf; the scorer stays where it is."""
    return scorer.propose(terms, count)


def accept(scorer: Any, terms: Ints, count: int) -> None:
    """Move to the model that was proposed last."""
    scorer.accept(terms, count)


def settle(scorer: Any, random: np.ndarray) -> float:
    """Do any upkeep or moves of the scorer's own between sweeps; return its log Bayes factor."""
    return scorer.settle(random)


def propose_each(scorer: Any, dropped: int, added: Ints, log_weight: Floats, terms: Ints) -> None:
    """Add to each finite log_weight[i] the log Bayes factor with added[i] in place of `dropped`.

    These terms have one column each, and `dropped` may be -1 for none. `terms` is work space.
    """
    scorer.propose_each(dropped, added, log_weight, terms)


@compiled()
def propose_swap(scorer: Any, dropped: int, added: int, terms: Ints) -> float:
    """`propose` for one term in place of another, or of none."""
    terms[0], terms[1] = added, dropped
    return propose(scorer, terms, 2 if dropped >= 0 else 1)


def propose_in_turn(
    scorer: Any, dropped: int, added: Ints, log_weight: Floats, terms: Ints
) -> None:
    """`propose_each` for a scorer that has no quicker way."""
    for i in range(len(added)):
        if log_weight[i] > -np.inf:
            log_weight[i] += propose_swap(scorer, dropped, added[i], terms)
