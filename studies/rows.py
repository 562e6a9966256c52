"""False inclusion, power and coverage under each row option, beside the plain fit.

Every fit takes the default priors. A data set has strong, weak and useless terms. *False* is how
often some useless term passes 0.5 or 0.9, *power* how often a weak one passes 0.5, and *cover* how
often the averaged 95% interval of a strong one holds its true slope.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import expit

import pepbayes as pb
from studies import drawing

DRAWS, IMPUTATIONS = 1000, 400
METHODS: dict[str, dict[str, Any]] = {
    "plain": {},
    "(1 | unit)": {},
    "absorb": {"absorb": "unit"},
    "absorb, cluster": {"absorb": "unit", "cluster": "unit"},
    "cluster": {"cluster": "unit"},
    "robust": {"errors": "robust"},
    "impute": {"missing": "impute", "imputations": IMPUTATIONS},
}
MEASURES = ["false_50", "false_90", "power", "cover", "advised"]


class Sample(NamedTuple):
    data: pd.DataFrame  # the terms, the response and any unit
    strong: dict[str, float]  # true slopes; NaN where the fit estimates something else
    weak: list[str]
    family: str = "gaussian"


def table(x: np.ndarray, **others: Any) -> pd.DataFrame:
    return pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(x.shape[1])]).assign(**others)


def correlated(random: np.random.Generator, rows: int, count: int, rho: float = 0.5) -> np.ndarray:
    """Normal values whose correlation along a row is rho^|i - j|."""
    lags = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
    return random.standard_normal((rows, count)) @ np.linalg.cholesky(rho**lags).T


def grouped_columns(random: np.random.Generator, unit: np.ndarray) -> np.ndarray:
    """Five columns that are constant within groups, and five with half their variance between."""
    x = random.standard_normal((unit.max() + 1, 10))[unit]
    x[:, 5:] = (x[:, 5:] + random.standard_normal((len(unit), 5))) / np.sqrt(2)
    return x


def groups(
    random: np.random.Generator, count: int, size: int, ratio: float, proxy: float = 0
) -> Sample:
    """Slopes are 8 and 3.5 standard errors. x10 may be a proxy for the groups' effects."""
    unit, effects = np.arange(count).repeat(size), random.standard_normal(count)
    x, between = grouped_columns(random, unit), count * size / (1 + ratio * size)
    if proxy:
        own = proxy * effects + np.sqrt(1 - proxy**2) * random.standard_normal(count)
        x[:, 9] = (own[unit] + random.standard_normal(len(unit))) / np.sqrt(2)
    within = (count * (size - 1) + between * (1 + 1 / size)) / 2
    slopes = np.zeros(10)
    slopes[[0, 1, 5, 6]] = np.outer(1 / np.sqrt([between, within]), [8, 3.5]).ravel()
    y = x @ slopes + np.sqrt(ratio) * effects[unit] + random.standard_normal(len(unit))
    return Sample(table(x, y=y, unit=unit), {"x1": slopes[0], "x6": slopes[5]}, ["x2", "x7"])


def serial(random: np.random.Generator, count: int) -> Sample:
    """A panel of ten periods, in which errors and columns have the serial correlation 0.8."""
    unit = np.arange(count).repeat(10)
    *x, errors = (correlated(random, count, 10, 0.8).ravel() for _ in range(11))
    strong, weak = np.array([8, 3.5]) * 1.5 / np.sqrt(len(unit))
    y = strong * x[0] + weak * x[1] + random.standard_normal(count)[unit] + errors
    return Sample(table(np.transpose(x), y=y, unit=unit), {"x1": strong}, ["x2"])


def clustered(random: np.random.Generator, family: str) -> Sample:
    """A group effect leaves Poisson slopes as they are, but flattens the average logistic one."""
    unit = np.arange(50).repeat(10)
    x, effects = grouped_columns(random, unit), random.standard_normal(50)[unit]
    eta = 0.5 * (x[:, 0] + x[:, 5])
    if family == "binomial":
        y, slope = (random.random(500) < expit(eta + effects)).astype(int), np.nan
    else:
        y, slope = random.poisson(np.exp(eta + np.sqrt(0.5) * effects)), 0.5
    return Sample(table(x, y=y, unit=unit), {"x1": slope, "x6": slope}, ["x1", "x6"], family)


def unruly(random: np.random.Generator, kind: str, outliers: int = 0) -> Sample:
    x, errors, slopes = correlated(random, 200, 10), random.standard_normal(200), np.zeros(10)
    slopes[[0, 3]] = np.array([8, 3.5]) / np.sqrt(200)
    sd = np.ones(200)
    if kind == "mean":
        sd = np.exp(x @ slopes / np.std(x @ slopes) / 2)
    if kind == "marked":
        x[:, 8] = np.arange(200) < 20
        sd += 2 * x[:, 8]
    if kind == "skewed":
        x = np.exp(0.8 * x)
        sd, x = x[:, 8], x / x.std(axis=0)
    errors *= sd / np.sqrt(np.mean(sd**2))
    x[:outliers, 8], errors[:outliers] = 6, 8
    return Sample(table(x, y=x @ slopes + errors), {"x1": slopes[0]}, ["x4"])


def incomplete(random: np.random.Generator, case: str, family: str = "gaussian") -> Sample:
    """Skewed, binary and categorical terms among normal ones. x11 is a real factor."""
    n, strong = (200, 1.0) if family == "gaussian" else (500, 0.5)
    unit = {"binomial": 2.2, "poisson": 0.8, "cox": 1.2}.get(family, 1) / np.sqrt(n)
    x = correlated(random, n, 12)
    x[:, 4], x[:, 6], x[:, 7] = np.exp(0.8 * x[:, 4]), np.sign(x[:, 6]), x[:, 7] > 0.84
    levels = np.digitize(x[:, 10:], [0, 0.84])
    eta = strong * x[:, 0] + unit * (3.5 * (x[:, 3] + x[:, 6]) + np.array([0, 6, 10])[levels[:, 0]])
    times, ends = random.exponential(np.exp(-eta)), random.exponential(2, n)
    response = {
        "gaussian": {"y": eta + random.standard_normal(n)},
        "binomial": {"y": (random.random(n) < expit(eta)).astype(int)},
        "poisson": {"y": random.poisson(np.exp(eta))},
        "cox": {"y": np.minimum(times, ends), "status": (times < ends).astype(int)},
    }[family]
    chance = np.full((n, 12), 0.08 if case == "A" else 0.02)
    if case == "B":
        chance[response["y"] > np.median(response["y"])] = 0.14
    if case == "C":
        chance[:, [0, 1, 8]] = 0.4
    if case == "D":
        chance[x[:, 0] > 0.5, 0] = 0.9
    labels = np.array(list("abc"))[levels]
    data = table(x[:, :10], x11=labels[:, 0], x12=labels[:, 1]).mask(
        random.random((n, 12)) < chance
    )
    return Sample(data.assign(**response), {"x1": strong}, ["x4", "x7"], family)


class Design(NamedTuple):
    draw: Callable[[np.random.Generator], Sample]
    methods: tuple[str, ...]  # beside the plain fit
    data_sets: int


def _design(draw: Any, methods: str, data_sets: int, **given: Any) -> Design:
    return Design(partial(draw, **given), tuple(methods.split("; ")), data_sets)


DESIGNS = {
    "30 groups of 10, ICC 0.5": _design(groups, "(1 | unit)", 120, count=30, size=10, ratio=1),
    "30 groups of 10, ICC 0": _design(groups, "(1 | unit)", 60, count=30, size=10, ratio=0),
    "30 groups of 100, ICC 0.09": _design(groups, "(1 | unit)", 60, count=30, size=100, ratio=0.1),
    "10 groups of 30, ICC 0.5": _design(groups, "(1 | unit)", 60, count=10, size=30, ratio=1),
    "150 pairs, a proxy for their effects": _design(
        groups, "(1 | unit); absorb", 60, count=150, size=2, ratio=1, proxy=0.7
    ),
    "Serial panel of 30": _design(serial, "absorb; absorb, cluster", 100, count=30),
    "Serial panel of 60": _design(serial, "absorb; absorb, cluster", 100, count=60),
    "Logistic, 50 groups of 10": _design(clustered, "cluster", 100, family="binomial"),
    "Poisson, 50 groups of 10": _design(clustered, "cluster", 100, family="poisson"),
    "Well behaved": _design(unruly, "robust", 200, kind="plain"),
    "SD grows with the mean": _design(unruly, "robust", 100, kind="mean"),
    "A tenth of rows with triple SD": _design(unruly, "robust", 100, kind="marked"),
    "SD as a skewed column": _design(unruly, "robust", 100, kind="skewed"),
    "One outlying row": _design(unruly, "robust", 100, kind="plain", outliers=1),
    "Two outlying rows": _design(unruly, "robust", 100, kind="plain", outliers=2),
    "8% of each term missing": _design(incomplete, "impute", 100, case="A"),
    "More missing where y is high": _design(incomplete, "impute", 60, case="B"),
    "Three terms 40% missing": _design(incomplete, "impute", 60, case="C"),
    "High values missing": _design(incomplete, "impute", 60, case="D"),
    "Logistic, 8% missing": _design(incomplete, "impute", 40, case="A", family="binomial"),
    "Poisson, 8% missing": _design(incomplete, "impute", 40, case="A", family="poisson"),
    "Cox, 8% missing": _design(incomplete, "impute", 40, case="A", family="cox"),
}


class Task(NamedTuple):
    design: str
    data_set: int


def tasks(tiny: bool) -> list[Task]:
    counts = {name: 1 if tiny else design.data_sets for name, design in DESIGNS.items()}
    return [Task(name, i) for name, count in counts.items() for i in range(count)]


def run(task: Task, random: np.random.Generator) -> list[dict[str, Any]]:
    design = DESIGNS[task.design]
    sample = design.draw(random)
    return [measures(sample, method, task.data_set) for method in ("plain", *design.methods)]


def measures(sample: Sample, method: str, data_set: int) -> dict[str, Any]:
    """Terms that the groups absorb count in none of them."""
    terms = [name for name in sample.data if name.startswith("x")]
    left = "Surv(y, status)" if sample.family == "cox" else "y"
    formula = f"{left} ~ {' + '.join(terms + [method] * method.startswith('('))}"
    options = METHODS[method] | {"draws": DRAWS, "seed": data_set, "progress": False, "threads": 1}
    fit = pb.select(formula, sample.data, sample.family, **options)
    inclusion, truth = fit.inclusion.dropna(), pd.Series(sample.strong).dropna()
    useless = inclusion.drop([*sample.strong, *sample.weak, "x11"], errors="ignore").max()
    truth, cover = truth[truth.index.isin(inclusion.index)], np.nan
    if len(truth) and data_set % 2 == 0:  # the coefficients cost more than the search
        found = fit.coefficients().loc[truth.index]
        cover = truth.between(found["lower"], found["upper"]).mean()
    return {
        "method": method,
        "false_50": float(useless > 0.5),
        "false_90": float(useless > 0.9),
        "power": (inclusion.filter(sample.weak) > 0.5).mean(),
        "cover": cover,
        "advised": float(any("errors='robust'" in note for note in fit.notes)),
    }


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Shares, with their standard errors. `advised` counts the note that names robust errors."""
    each = results.groupby(["design", "method"], sort=False)
    shares = each[MEASURES].mean().join(each[MEASURES].sem().add_suffix("_error"))
    return shares.assign(data_sets=each.size())


def draw(results: pd.DataFrame) -> dict[str, Figure]:
    summary, figure = 100 * summarise(results), Figure((9, 7))
    titles = {"false_50": "a useless term above 0.5", "power": "power", "cover": "coverage"}
    rows = summary.index.get_level_values("design").map(list(DESIGNS).index).to_numpy()
    method = summary.index.get_level_values("method")
    marks = {
        "plain fit": (method == "plain", "o", drawing.ORANGE, -0.2),
        "absorb": (method == "absorb", "s", "#777777", 0.0),
        "the other option": (~method.isin(["plain", "absorb"]), "D", drawing.BLUE, 0.2),
    }
    axes = figure.subplots(1, 3, sharey=True)
    for ax, (name, title) in zip(axes, titles.items(), strict=True):
        for label, (own, marker, colour, shift) in marks.items():
            x, error = summary[name][own], 2 * summary[f"{name}_error"][own]
            style = {"fmt": marker, "color": colour, "markersize": 4, "label": label}
            ax.errorbar(x, rows[own] + shift, xerr=error, **style)
        ax.set(xlim=(-3, 103), xlabel=f"{title}, %")
    axes[2].axvline(95, color="#bbbbbb", zorder=0)
    names = [f"{name}: {max(design.methods, key=len)}" for name, design in DESIGNS.items()]
    axes[0].set_yticks(range(len(DESIGNS)), names)
    axes[0].invert_yaxis()
    drawing.legend(figure, 3)
    return {"rows": figure}
