"""Which of two labels reads as the event."""

import re

from pepbayes.io.table import Level

_EVENTS = (
    "yes true case event success positive pos present dead died death deceased expired fatal "
    "killed diseased disease ill sick affected infected exposed ever relapse relapsed recurrence "
    "recurred progression progressed malignant abnormal ja oui s\u00ed sim"
)
_NON_EVENTS = (
    "false control ctrl none failure negative neg absent alive living lived survived survivor "
    "surviving healthy normal censored remission benign nein nee nej n\u00e3o"
)
_WORDS = {**dict.fromkeys(_EVENTS.split(), 1), **dict.fromkeys(_NON_EVENTS.split(), -1)}
_WHOLE_LABELS = {"y": 1, "t": 1, "+ve": 1, "n": -1, "0": -1, "-ve": -1}
_SIGNS = {"+": 1, **dict.fromkeys("-\u2013\u2014\u2212", -1)}
_NEGATION = re.compile(r"(no[tn]?|never|without)([ _-].*)?|.+[ _-]free")


def reads_as_event(first: Level, second: Level) -> int | None:
    """The position of the event, or None if the labels do not say. One known label is enough."""
    if not isinstance(first, str) and not isinstance(second, str):
        return [first, second].index(1) if {first, second} in ({0, 1}, {-1, 1}) else None
    labels = str(first).lower(), str(second).lower()
    lead = _score(*labels[::-1]) - _score(*labels)
    return int(lead > 0) if lead else None


def _score(label: str, other: str) -> int:
    if label in (f"non{other}", f"un{other}") or _NEGATION.fullmatch(label):
        return -2
    words = re.findall(r"[^\W\d_]+", label)
    score = sum(_WORDS.get(word, _WORDS.get(word.removesuffix("s"), 0)) for word in words)
    score += _WHOLE_LABELS.get(label, 0) + _SIGNS.get(label.rstrip(")")[-1:], 0)
    return (score > 0) - (score < 0)
