"""The report's entry point, which leaves matplotlib and Jinja2 unimported until it is called."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from pepbayes.core.files import atomic_write, check_writable

if TYPE_CHECKING:
    import pandas as pd

    from pepbayes.results.fit import Fit
    from pepbayes.results.nested import NestedTest


def write_report(
    fit: Fit | NestedTest,
    path: str | os.PathLike[str],
    *,
    comparison: pd.DataFrame | None = None,
    data: Any = None,
    title: str | None = None,
    exposure: str | None = None,
) -> None:
    """Write one self-contained HTML page: the finding in words, tables, plots, notes and methods.

    The page names columns and factor levels, but shows no single row of the data.

    Args:
        fit: The result of `pb.select`, `pb.load` or `pb.bayes_factor`. A test takes only a title.
        path: The file to write. An old one stays until the new one is whole.
        comparison: A table from `pb.compare_priors`, for the same formula and data.
        data: Rows with the response to check the fit against, such as held-out ones. By default
            the fitted rows. A fit that was saved without them also averages its effects over these.
        title: The page's heading.
        exposure: The variable whose effect leads the page; by default the kept ones.
    """
    from pepbayes.report.page import render

    check_writable(path)
    page = render(fit, comparison, data, title, exposure)
    with atomic_write(path) as file:
        file.write(page.encode())
