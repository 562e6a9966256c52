"""What holds for every plot."""

import io
from functools import partial
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import pytest
from matplotlib.figure import Figure

import pepbayes as pb
from pepbayes.plot import style
from pepbayes.results.summary import printable
from tests.plot.fits import AWKWARD, awkward, fitted, reloaded, row_names, study, wide

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def plots(fit):
    names = ["inclusion", "model_map", "model_size", "coefficients"]
    names += ["residuals", "calibration"] * (fit.analysis.design is not None)
    names += ["convergence"] * (fit.method == "mcmc")
    calls = [partial(getattr(pb.plot, name), fit) for name in names]
    return [*calls, partial(pb.plot.posterior, fit, fit.analysis.columns[-1])]


def long_names():
    long = "household income in thousands of dollars, adjusted for inflation, wave {}"
    data = study()[["y", "dose", "loss", "noise"]]
    return pb.select("y ~ .", data.set_axis(["y", *map(long.format, range(3))], axis=1), draws=500)


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: reloaded(fitted("binomial"), folder),
        lambda folder: fitted("poisson"),
        lambda folder: reloaded(wide(), folder),
        lambda folder: long_names(),
        lambda folder: pb.select("y ~ age", study(), keep="age", draws=500),
    ],
    ids=["binomial", "poisson", "500 terms", "long names", "nothing to select"],
)
def test_everything_lies_within_the_figure_and_no_names_overlap(make, tmp_path):
    for plot in plots(make(tmp_path)):
        ax = plot()
        ax.figure.draw_without_rendering()
        page, box = ax.figure.bbox.padded(1), ax.get_tightbbox()
        assert page.contains(*box.min), plot.func.__name__
        assert page.contains(*box.max), plot.func.__name__
        labels = [label.get_window_extent() for label in ax.get_yticklabels()]
        assert not any(label.count_overlaps(labels) > 1 for label in labels)


def test_given_axes_are_used_and_returned_without_pyplot():
    for plot in plots(fitted(method="mcmc", iterations=256)):
        ax = Figure().add_subplot()
        assert plot(ax=ax) is ax
        assert ax.has_data()
    assert not plt.get_fignums()


def test_names_stay_text():
    fit, comparison = awkward()
    by_row = [pb.plot.inclusion(fit), pb.plot.model_map(fit), pb.plot.coefficients(fit)]
    expected = [(ax, map(printable, AWKWARD)) for ax in by_row]
    expected += [
        (pb.plot.prior_sensitivity(comparison), map(printable, AWKWARD)),
        (pb.plot.posterior(fit, "$x$"), ["Coefficient of $x$"]),
        (pb.plot.calibration(fit), [r"Observed $\y$ <b>"]),
        (pb.plot.residuals(fit), [r"Fitted $\y$ <b>"]),
    ]
    for ax, texts in expected:
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(svg := io.BytesIO(), format="svg")
        assert set(texts) <= set(ElementTree.fromstring(svg.getvalue()).itertext())


def test_long_names_that_differ_at_the_end_stay_different():
    assert len(set(row_names(pb.plot.inclusion(long_names())))) == 3


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0.00"), (1e-9, "<0.01"), (0.5, "0.50"), (0.996, ">0.99")]
)
def test_rounding_makes_no_certainty(value, text):
    assert style.probability(value) == text
