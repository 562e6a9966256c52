"""What a fit found, in words for a reader who is not a statistician."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pepbayes.results import sensitivity, summary
from pepbayes.results.figures import probability
from pepbayes.results.fit import Fit

_MOST_NAMED = 15
_NOTABLE_LOG_BF = np.log(3)
LIKELY = 0.75
_GRADES = (
    (0.95, "Very likely to matter", "above 0.95"),
    (LIKELY, "Likely to matter", "0.75 to 0.95"),
    (0.5, "More likely than not, but uncertain", "0.5 to 0.75"),
    (0.25, "Less likely than not, but uncertain", "0.25 to 0.5"),
)


class Finding(NamedTuple):
    """A statement in bold, its explanation, and the terms that it is about."""

    lead: str
    text: str = ""
    terms: Sequence[str] = ()

    @property
    def named(self) -> Sequence[str]:
        return self.terms[:_MOST_NAMED]

    @property
    def unnamed(self) -> int:
        return len(self.terms[_MOST_NAMED:])


def count(number: int, noun: str) -> str:
    """Such as "1 term" or "1,200 terms"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def outcome(fit: Fit) -> str:
    """What the model predicts."""
    return fit.analysis.family.outcome(fit.response, fit.event)


def headline(fit: Fit) -> str:
    """The answer in a sentence."""
    free = fit.inclusion.drop(fit.kept).dropna()
    if free.empty:
        return "Every term was kept in the model, so there was nothing to select."
    likely, sure = int((free > 0.5).sum()), int((free > 0.95).sum())
    aim = f"to help predict {outcome(fit)}" + (", beyond the kept terms" if fit.kept else "")
    start = f"Of {count(len(free), 'candidate term')},"
    sets = len(summary.shared_sets(fit)[1])
    group = "a set" if sets == 1 else f"each of {sets} sets"
    shared = f" In {group} of correlated terms, at least one is very likely to help." * (sets > 0)
    if not sure:
        return f"{start} {_are(likely)} more likely than not {aim}.{shared}"
    if sure == len(free) > 1:
        return f"All {sure:,} candidate terms are very likely {aim}."
    others = f" Another {_are(likely - sure)} more likely than not." if likely > sure else ""
    return f"{start} {_are(sure)} very likely {aim}.{others}{shared}"


def _are(number: int) -> str:
    return f"{number:,} are" if number > 1 else "1 is" if number else "none is"


def findings(fit: Fit, directions: list[Finding], comparison: pd.DataFrame | None) -> list[Finding]:
    """The terms by strength of support, their directions, and how settled all this is."""
    found = _by_support(fit)
    at = int(bool((fit.inclusion.drop(fit.kept) > 0.95).any()))  # after the very likely terms
    for row in summary.shared_sets(fit)[1][::-1].itertuples():
        text = (
            f"(probability {probability(row.prob)}). They are so alike that the data cannot say "
            "which, and so each alone has less support:"
        )
        found.insert(at, Finding("At least one of these is very likely to matter", text, row.terms))
    if fit.kept:
        found.append(Finding("Kept in every model", "by choice, and so not tested:", fit.kept))
    structure = fit.analysis.encoder.structure
    if fit.not_estimable:
        cause = f"the {structure.absorb} or other terms" if structure.absorb else "other terms"
        found.append(
            Finding("Not estimable", f"because {cause} determine them:", fit.not_estimable)
        )
    found += directions
    if (share := fit.intraclass_correlation) is not None:
        text = (
            f"Differences from one {structure.group} to another make up about {share:.0%} of what "
            "the terms leave unexplained (the intraclass correlation). The results allow for them."
        )
        found.append(Finding("Rows come in groups.", text))
    best = fit.model_posterior.prob[0]
    lead = "One model stands out." if best > 0.5 else "No single model stands out."
    text = (
        f"The best has probability {probability(best)}. The results here average over all models."
    )
    found.append(Finding(lead, text))
    if comparison is not None:
        priors = comparison.shape[1] - 1
        if changing := list(comparison.index[comparison["verdict_changes"]]):
            text = f"for these, which are above 0.5 under only some of {priors} priors:"
            found.append(Finding("The choice of prior matters", text, changing))
        else:
            text = f"The same terms are above 0.5 under each of the {priors} that were compared."
            found.append(Finding("The priors agree.", text))
    elif len(fit.terms) > len(fit.kept):
        sentence = sensitivity.sentence(fit.quick_sensitivity(), fit.analysis.family)
        found.append(
            Finding(
                "The prior.", sentence.replace("the median model", "the set of terms above 0.5")
            )
        )
    return found


def _by_support(fit: Fit) -> list[Finding]:
    rest = fit.inclusion.drop(fit.kept).dropna().sort_values(ascending=False, kind="stable")
    log_bf, found = fit.inclusion_log_bf, []
    likely = rest.index[rest > LIKELY]
    for least, lead, span in _GRADES:
        if terms := list(rest.index[rest > least]):
            found.append(Finding(lead, f"(probability {span}):", terms))
        rest = rest[rest <= least]
    if len(rest):
        # A low probability may be the prior's doing, and is then no evidence against the term.
        against = int((log_bf[rest.index] < -_NOTABLE_LOG_BF).sum())
        share = "each" if against == len(rest) else f"{against:,} of these {len(rest):,}"
        text = f"(probability 0.25 or less; the data count against {share}):"
        found.append(Finding("Little support", text, list(rest.index)))
    if assumed := [name for name in likely if log_bf[name] < _NOTABLE_LOG_BF]:
        text = "The data did not so much as triple the odds of:"
        found.append(Finding("Some of the support is the prior's.", text, assumed))
    return found
