"""The report, put together."""

from __future__ import annotations

from typing import Any

import jinja2
import pandas as pd

from pepbayes.core.text import Remark, printable
from pepbayes.errors import DataError, OptionError
from pepbayes.plot.checks import FEWEST_IN_A_GROUP
from pepbayes.plot.choice import check_fit, compared_terms
from pepbayes.report import findings, methods, nested, sections
from pepbayes.report.parts import Paragraph, Part
from pepbayes.report.variables import Variables
from pepbayes.results.fit import Fit
from pepbayes.results.nested import NestedTest
from pepbayes.results.variables import Variable

_ASIDE = (
    "A term is a variable, or something made from variables. Its inclusion probability is the "
    "chance that it belongs in the model, given these data and these other candidates. It does not "
    "show that the term causes anything, nor how large its effect is. Terms that carry the same "
    "information share their probability, so a low one does not prove a term irrelevant."
)


def render(
    result: Fit | NestedTest,
    comparison: pd.DataFrame | None,
    data: Any,
    title: str | None,
    exposure: str | None,
) -> str:
    """See `write_report`."""
    if not isinstance(result, NestedTest):
        page = _contents(result, comparison, data, exposure)
    elif comparison is None and data is None and exposure is None:
        page = nested.contents(result)
    else:
        raise OptionError("comparison, data and exposure are for a selection, not for a test.")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pepbayes.report", "template"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) in (str, Remark) else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page["title"] = " ".join(str(title or "").split()) or page["title"]
    page["formula"] = " ".join(page["formula"].split())
    return environment.get_template("report.html").render(
        page,
        warnings=[note for note in result.notes if not isinstance(note, Remark)],
        remarks=[note for note in result.notes if isinstance(note, Remark)],
        group_size=FEWEST_IN_A_GROUP,
    )


def _contents(
    fit: Fit, comparison: pd.DataFrame | None, data: Any, exposure: str | None
) -> dict[str, Any]:
    check_fit(fit)
    title = f"Which variables predict {fit.response}?"
    if exposure is not None:
        title = f"How does {fit.response} vary with {Variable.of(fit.analysis, exposure).name}?"
    if comparison is not None:
        _check_comparison(fit, comparison)
    body: dict[str, list[Part]] = {"Which terms matter": sections.terms(fit)}
    variables = None
    try:
        table = fit.coefficient_table(if_included=True)
    except DataError as error:
        reason = f"This fit has no coefficients, and so no predictions to check. {error}"
        body["How large the effects are"] = [Paragraph(reason)]
    else:
        variables = Variables(fit, table, data, exposure)
        body["How large the effects are"] = [*variables.pictures(), *sections.effects(fit, table)]
    body["The best models"] = sections.models(fit)
    priors = fit.quick_sensitivity() if comparison is None else comparison
    if comparison is not None or (priors is not None and priors["verdict_changes"].any()):
        body["Whether the prior matters"] = sections.sensitivity(fit, priors)
    if variables:
        body["How well the model fits"] = sections.checks(fit, data)
    if fit.method == "mcmc":
        body["Whether the search converged"] = sections.chains(fit)
    return {
        "title": title,
        "subtitle": f"{fit.analysis.family.title} regression on {findings.count(fit.n, 'row')}",
        "formula": fit.formula,
        "leads": variables.leads() if variables else [],
        "headline": findings.headline(fit),
        "findings": findings.findings(fit, variables.directions() if variables else [], comparison),
        "aside": _ASIDE,
        "sections": body,
        "methods": methods.of_selection(fit),
    }


def _check_comparison(fit: Fit, comparison: pd.DataFrame) -> None:
    compared_terms(comparison, None)
    if set(comparison.index) != set(fit.terms) or comparison.attrs.get("n", fit.n) != fit.n:
        raise OptionError(
            "The comparison has other terms or rows than the fit. "
            "Run pb.compare_priors with the fit's formula and data."
        )
