"""Which of a binary response's two labels is the event."""

import re
from typing import Any

import numpy as np

from pepbayes.errors import OptionError, listing, suggestion
from pepbayes.formula.expressions import Expression
from pepbayes.io.settings import option
from pepbayes.io.table import Level, Rows, match_levels, normal_level

# No word is listed that studies take either way, such as "failure" or "remission".
_EVENTS = (
    "yes true case event success positive pos present dead died death deceased expired fatal "
    "killed diseased disease ill sick affected infected exposed ever relapse relapsed recurrence "
    "recurred progression progressed malignant abnormal ja oui s\u00ed sim"
)
_NON_EVENTS = (
    "false control ctrl none negative neg absent alive living lived survived survivor "
    "surviving healthy normal censored benign nein nee nej n\u00e3o"
)
_WORDS = {**dict.fromkeys(_EVENTS.split(), 1), **dict.fromkeys(_NON_EVENTS.split(), -1)}
_WHOLE_LABELS = {"y": 1, "t": 1, "+ve": 1, "+": 1, "n": -1, "0": -1, "-ve": -1, "-": -1}
_DEATH = {"dead", "died", "death", "deceased"}  # the event, whatever words go with them
_NEGATIONS = {"no", "not", "non", "never", "without", "free"}


def find_event(response: Expression, levels: list[Level], event: Any, rows: Rows) -> int:
    """The position of the event among two levels: as given, as they read, or else the later."""
    codes = _codes(response, levels, rows)
    if event is None:
        position = _guess(levels, codes)
        return 1 if position is None else position
    event = event.item() if isinstance(event, np.generic) else event
    for known in (levels, codes) if isinstance(event, Level) else ():
        if (position := int(match_levels([event], known)[0])) >= 0:
            return position
    raise OptionError(
        f"The event {event!r} is not a label of {response.name!r}."
        f"{suggestion(str(event), map(str, levels))} Its labels are {listing(levels)}."
    )


def event_note(response: Expression, levels: list[Level], event: Any, rows: Rows) -> str:
    """Say which of the levels (other, event) is the event, and how to reverse it."""
    by_order = event is None and _guess(levels, _codes(response, levels, rows)) is None
    return (
        f"The event is {response.name} = {levels[1]!r}, against {levels[0]!r}"
        f"{'. Chosen by sort order alone' * by_order}; {option('event', str(levels[0]))} "
        "reverses it."
    )


def _codes(response: Expression, levels: list[Level], rows: Rows) -> list[Level]:
    """The codes behind the levels, if those are a Stata or SPSS file's value labels."""
    stored = rows.table.facts(response.variables[0]).get("codes", {})
    codes = {normal_level(label): normal_level(code) for label, code in stored.items()}
    return [codes[level] for level in levels] if codes.keys() >= set(levels) else []


def _guess(levels: list[Level], codes: list[Level]) -> int | None:
    for pair in (codes, levels):
        if set(pair) in ({0, 1}, {-1, 1}):
            return pair.index(1)
    if not any(isinstance(level, str) for level in levels):
        return None
    first, second = (re.sub("[\u2013\u2014\u2212]", "-", str(level).lower()) for level in levels)
    lead = _score(second, first) - _score(first, second)
    return int(lead > 0) if lead else None


def _score(label: str, other: str) -> int:
    """1 if a label reads as an event, -1 as none and -2 as a denial; 0 if that is in doubt."""
    words, others = (set(re.findall(r"[^\W\d_]+", each)) for each in (label, other))
    if label in (f"non{other}", f"un{other}") or (words - others) & _NEGATIONS:
        return -2
    sign = label.rstrip(")")[-1:]
    if {sign, other.rstrip(")")[-1:]} == {"+", "-"} and words == others:  # ER+ and ER-
        return _WHOLE_LABELS[sign]
    if label in _WHOLE_LABELS:
        return _WHOLE_LABELS[label]
    # Any word that is not known may turn the meaning, as in "poor control" or "stable disease".
    own = (words - others) & _DEATH or words - others
    scores = {_WORDS.get(word, _WORDS.get(word.removesuffix("s"), 0)) for word in own}
    return scores.pop() if len(scores) == 1 else 0
