"""Draw the figures of docs/plots-and-reports.md: python docs/figures/plots/draw.py"""

from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

import pepbayes as pb

data = pb.datasets.growth()
fit = pb.select("y ~ .", data)
comparison = pb.compare_priors("y ~ .", data, ["pep", "intrinsic", "hyper-g", "benchmark"])
pairs = {
    "terms": (partial(pb.plot.inclusion, fit, top=14), partial(pb.plot.model_map, fit, top=14)),
    "effects": (
        partial(pb.plot.coefficients, fit, top=12),
        partial(pb.plot.posterior, fit, "Muslim"),
    ),
    "priors": (
        partial(pb.plot.prior_sensitivity, comparison, top=14),
        partial(pb.plot.model_size, fit),
    ),
    "checks": (partial(pb.plot.residuals, fit), partial(pb.plot.calibration, fit)),
    "chains": (
        partial(pb.plot.convergence, fit),
        partial(pb.plot.convergence, fit, show="inclusion"),
    ),
}
for name, plots in pairs.items():
    figure = Figure((11, 4.2), layout="constrained")
    for plot, ax in zip(plots, figure.subplots(1, 2), strict=True):
        plot(ax=ax)
    figure.savefig(Path(__file__).with_name(f"{name}.png"), dpi=100, metadata={"Software": None})
