"""The report, put together."""

from __future__ import annotations

from typing import Any

import jinja2
import pandas as pd

from pepbayes.errors import DataError, OptionError
from pepbayes.plot.checks import FEWEST_IN_A_GROUP
from pepbayes.plot.choice import check_fit, compared_terms
from pepbayes.report import findings, methods, sections
from pepbayes.report.parts import Paragraph, Part
from pepbayes.results.fit import Fit
from pepbayes.results.summary import printable


def render(fit: Fit, comparison: pd.DataFrame | None, data: Any, title: str | None) -> str:
    """See `write_report`."""
    check_fit(fit)
    if comparison is not None:
        _check_comparison(fit, comparison)
    body: dict[str, list[Part]] = {"Which terms matter": sections.terms(fit)}
    try:
        coefficients = fit.coefficients()
    except DataError as error:
        coefficients = None
        reason = f"This fit has no coefficients, and so no predictions to check. {error}"
        body["How large the effects are"] = [Paragraph(reason)]
    else:
        body["How large the effects are"] = sections.effects(fit, coefficients)
    body["The best models"] = sections.models(fit)
    if comparison is not None:
        body["Whether the prior matters"] = sections.sensitivity(fit, comparison)
    if coefficients is not None:
        body["How well the model fits"] = sections.checks(fit, data)
    if fit.method == "mcmc":
        body["Whether the search converged"] = sections.chains(fit)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pepbayes.report", "template"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        title=" ".join(str(title or "").split()) or f"Which variables predict {fit.response}?",
        subtitle=f"{fit.analysis.family.title} regression on {findings.count(fit.n, 'row')}",
        formula=" ".join(fit.formula.split()),
        headline=findings.headline(fit),
        findings=findings.findings(fit, coefficients, comparison),
        notes=fit.notes,
        sections=body,
        methods=methods.paragraphs(fit),
        group_size=FEWEST_IN_A_GROUP,
    )


def _check_comparison(fit: Fit, comparison: pd.DataFrame) -> None:
    compared_terms(comparison, None)
    if set(comparison.index) != set(fit.terms) or comparison.attrs.get("n", fit.n) != fit.n:
        raise OptionError(
            "The comparison has other terms or rows than the fit. "
            "Run pb.compare_priors with the fit's formula and data."
        )
