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

recall = pb.datasets.recall()
learning = pb.select("words ~ method * C(delay, levels=['hour', 'day', 'week'])", recall)
visits = pb.datasets.visits().eval("seen = visits > 0")
terms = "diseases + health + deductible + log_coinsurance"
seen = pb.select(f"seen ~ {terms}", visits, "binomial", keep=terms)
figure = Figure((14, 4), layout="constrained")
left, middle, right = figure.subplots(1, 3)
pb.plot.curve(seen, "diseases", left, by="deductible")
pb.plot.interaction(learning, "delay", "method", middle)
pb.plot.forest(seen, right)
figure.savefig(Path(__file__).with_name("means.png"), dpi=90, metadata={"Software": None})
