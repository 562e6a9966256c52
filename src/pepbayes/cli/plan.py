"""`pepbayes plan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import pepbayes as pb
from pepbayes.cli import options
from pepbayes.cli.options import OUTPUT
from pepbayes.cli.output import check_outputs, show, show_json
from pepbayes.core.files import atomic_write
from pepbayes.errors import OptionError
from pepbayes.options import Coefficients

if TYPE_CHECKING:
    from pepbayes.theory import Plan

_PLOT_ENDINGS = (".png", ".pdf", ".svg")


def plan(
    *,
    full: int,
    reduced: int,
    n: Annotated[int | None, Parameter(name=["--n", "-n"])] = None,
    effect: float | None = None,
    partial_r2: Annotated[float | None, Parameter(name="--partial-r2")] = None,
    threshold: float = 10,
    power: float = 0.8,
    prior: str = str(Coefficients.prior),
    json: options.Json = False,
    plot: Annotated[Path | None, Parameter(group=OUTPUT)] = None,
) -> None:
    """Plan a test of two nested linear models: its power, its errors and the rows it needs.

    Give the rows, the effect, or both. Whichever is missing is solved for.

    Args:
        full: Columns of the larger model, with the intercept.
        reduced: Columns of the smaller model, with the intercept.
        n: Rows.
        effect: eps, or Cohen's f^2: the variance that the extra columns explain, over that of
            the errors.
        partial_r2: The effect as a partial R^2, eps / (1 + eps), in place of --effect.
        threshold: The Bayes factor that counts as evidence, either way.
        power: The chance of evidence to aim for.
        prior: The prior on coefficients, such as intrinsic or 'pep(delta=50)'.
        plot: Draw the power curves in this .png, .pdf or .svg file.
    """
    from pepbayes.core.progress import announce_compilation

    check_outputs([plot])
    if plot and plot.suffix.lower() not in _PLOT_ENDINGS:
        raise OptionError(f"Cannot write {str(plot)!r}: a plot's name ends in .png, .pdf or .svg.")
    with announce_compilation(shown=True):
        result = pb.theory.plan(
            full=full,
            reduced=reduced,
            n=n,
            effect=effect,
            partial_r2=partial_r2,
            threshold=threshold,
            power=power,
            prior=prior,
        )
    if json:
        show_json(result.to_dict())
    else:
        show(result.summary())
    if plot:
        _draw(result, plot)


def _draw(result: "Plan", path: Path) -> None:
    from matplotlib.figure import Figure

    panels = 2 if result.n else 1
    figure = Figure((5 * panels, 3.8), layout="constrained")
    pb.plot.power(result, figure.add_subplot(1, panels, 1))
    if result.n:
        pb.plot.power(result, figure.add_subplot(1, panels, 2), against="effect")
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:], dpi=130)
