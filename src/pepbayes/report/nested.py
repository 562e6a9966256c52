"""The report of a test."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from pepbayes.errors import DataError
from pepbayes.plot.choice import TOP
from pepbayes.plot.forest import intervals
from pepbayes.report import methods
from pepbayes.report.findings import Finding, count
from pepbayes.report.parts import Paragraph, Part, Picture, TablePart
from pepbayes.results import nested
from pepbayes.results.nested import NestedTest

_ASIDE = (
    "A Bayes factor is how many times as probable the data are under one model as under the "
    "other. From 3 it is called positive, from 20 strong and from 150 very strong. Unlike a "
    "p-value it can favour the smaller model. It does not show that a variable causes anything."
)


def contents(test: NestedTest) -> dict[str, Any]:
    """What the template needs."""
    full = test.full + nested.restriction_text(test)
    error = f", with a numerical error of {test.log_bf_error:.1g}" * bool(test.log_bf_error)
    findings = [
        Finding("Full model:", terms=[full]),
        Finding("Reduced model:", terms=[test.reduced]),
        Finding(
            "From even odds,",
            f"the full model has probability {nested.chance_text(test.prob)}. The log Bayes "
            f"factor is {test.log_bf:.2f}{error}.",
        ),
    ]
    if reach := nested.reach_text(test):
        findings.append(Finding("How much is explained.", reach))
    return {
        "title": f"Does {test.full} fit better than {test.reduced}?"
        if len(test.full + test.reduced) < 50
        else "A test of two nested models",
        "subtitle": f"{nested.family_of(test).title} regression on {count(test.n, 'row')}",
        "formula": full,
        "leads": [],
        "headline": nested.verdict_text(test),
        "findings": findings,
        "aside": _ASIDE,
        "sections": {"How large the effect is": _estimates(test)},
        "methods": methods.of_test(test),
    }


def _estimates(test: NestedTest) -> list[Part]:
    try:
        table = test.estimates()
    except DataError as refusal:
        return [Paragraph(f"There are no estimates. {refusal}")]
    values, ratio = table[["mean", "lower", "upper"]].to_numpy()[:TOP], nested.family_of(test).ratio
    if ratio:
        values = np.exp(values.clip(None, 700))
    label = f"{f'{ratio.capitalize()} ratio' if ratio else 'Coefficient'} (95% interval)"
    names = test.added[:TOP]
    return [
        Picture.of(
            "Each added coefficient with its 95% interval",
            "What the full model adds. The dashed line is no effect.",
            partial(
                intervals,
                names=names,
                values=values,
                label=label,
                ratios=bool(ratio),
                total=len(table),
            ),
            len(names),
        ),
        TablePart(
            "The added coefficients, if the full model holds."
            + " The side that was tested does not confine them."
            * (test.alternative != "two-sided"),
            nested.estimate_columns(test, 0.95).to_dict("list"),
            folded=len(table) > TOP,
        ),
    ]
