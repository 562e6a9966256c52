"""A fit as a JSON document and folders of arrays, in the present format.

The names in the file are written out here, so that renaming a field cannot change the format.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pepbayes import __version__, priors
from pepbayes.analysis import Analysis
from pepbayes.core.checks import to_text
from pepbayes.core.matrix import Matrix
from pepbayes.core.text import Remark
from pepbayes.errors import OptionError
from pepbayes.options import Settings
from pepbayes.results.storage import inputs
from pepbayes.search.posterior import CoefficientPosterior, ModelPosterior
from pepbayes.space import model_priors
from pepbayes.space.terms import Columns
from pepbayes.wide.evidence import WideEvidence

FORMAT = "pepbayes fit"
FORMAT_VERSION = 2

SETTINGS = ["seed", "top", "draws", "precision", "chains", "iterations", "max_iterations"]
_BY_TERM_AND_SIZE = ["inclusion", "inclusion_error", "log_odds", "size_prob", "size_error"]
OUTCOME = [*_BY_TERM_AND_SIZE, "models", "log_bf", "log_bf_error", "prob", "prob_error"]
DERIVED = ["matched", "reweighted"]  # each optional, with the shape (2, free terms)
POSTERIOR = ["mean", "sd", "mean_error", "sd_error", "inclusion", "models"]
ALIASING = ["dropped", "ranks", "spare", "by_rank"]
SPARSE = ["data", "indices", "indptr"]
RESPONSE = ["y", "offset", "weights", "trials", "start", "stop", "stratum"]
GROUPS = ["weight", "x", "y", "single", "overall"]
_NAMES = {make.func: name for name, make in reversed(priors.NAMED.items())} | {
    kind: name for name, kind in model_priors.NAMED.items()
}

Arrays = dict[str, np.ndarray]


class Saved(NamedTuple):
    """The contents of a file."""

    analysis: Analysis
    model_posterior: ModelPosterior
    settings: Settings
    averaged: CoefficientPosterior | None
    single: dict[tuple[int, ...], CoefficientPosterior]  # by the free terms of each model
    read_options: dict[str, Any]


def prior_text(prior: Any) -> str:
    """A prior or model prior with every option spelt out, so that no default decides it."""
    if type(prior) not in _NAMES:
        raise OptionError(
            f"This fit cannot be saved: its prior {type(prior).__name__} is a class of your own, "
            "and a saved fit holds no code. Use pickle to keep it."
        )
    return to_text(_NAMES[type(prior)], prior)


def check_priors(analysis: Analysis) -> None:
    """Refuse, before any work, priors that a file cannot describe."""
    for prior in (analysis.prior, analysis.space.prior):
        prior_text(prior)


def of(saved: Saved) -> tuple[dict[str, Any], dict[str, Arrays]]:
    """The document, and the arrays by folder."""
    analysis, found, settings, averaged, single, read_options = saved
    space, design, stages = analysis.space, analysis.design, analysis.evidence.stages
    notes = *analysis.notes, *found.notes
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "family": analysis.family.name,
        "n": analysis.n,
        "dispersion": analysis.family.dispersion,
        "sample_size": analysis.sample_size,
        "aliasing": {name: getattr(space.aliasing, name) for name in ALIASING},
        "stages": stages
        and {
            "of_term": stages.of_term.tolist(),
            "widths": [prior.width for prior in stages.priors],
            "floors": [prior.floor for prior in stages.priors],
            "first": stages.first,
        },
        "encoder": analysis.encoder.to_dict(),
        **({} if isinstance(space.terms, Columns) else _terms_to_json(analysis)),
        "kept": space.kept,
        "heredity": space.heredity,
        "most_columns": space.most_columns,
        "prior": prior_text(analysis.prior),
        "model_prior": prior_text(space.prior),
        "settings": {name: getattr(settings, name) for name in SETTINGS},
        "read_options": read_options,
        "method": found.support.method,
        "details": analysis.details | found.details,
        "data_notes": analysis.notes,
        "remarks": [at for at, note in enumerate(notes) if isinstance(note, Remark)],
        "search_notes": found.notes,
        "labels": None,
        "wide": isinstance(analysis.evidence, WideEvidence),
        "inputs": None,
    }
    groups = {"outcome": _arrays(found, OUTCOME), **found.support.arrays()}
    groups["outcome"] |= {name: a for name, a in _arrays(found, DERIVED).items() if a is not None}
    if found.correlated is not None:
        groups["correlated"] = _arrays(found.correlated, SPARSE)
    groups["columns"] = {"sd": analysis.column_sd}
    groups["relations"] = _arrays(analysis.relations, SPARSE)
    if summary := analysis.evidence.summary():
        groups["summary"] = dict(summary)
    if design:
        groups["rows"] = {"rows": design.rows, **_arrays(design.response, RESPONSE)}
        groups["rows"] |= _x_to_arrays(design.x)
        document["labels"] = _labels_to_json(design.index)
        document["inputs"], groups["inputs"] = inputs.taken_apart(design.inputs)
        if design.missing:
            document["imputed"] = list(design.missing)
            groups["rows"]["missing"] = np.array([*design.missing.values()])
    if analysis.groups:
        groups["groups"] = _arrays(analysis.groups, GROUPS)
    posteriors = {f"single-{i}-": each for i, each in enumerate(single.values())}
    for prefix, posterior in (posteriors | ({"": averaged} if averaged else {})).items():
        groups[f"{prefix}posterior"] = _arrays(posterior, POSTERIOR)
        groups[f"{prefix}draws"] = _arrays(posterior.coefficients, SPARSE)
        groups[f"{prefix}parameters"] = posterior.parameters
        groups[f"{prefix}nuisance"] = posterior.nuisance
        if posterior.joint_inclusion is not None:
            groups[f"{prefix}posterior"]["joint_inclusion"] = posterior.joint_inclusion
    return document, groups


def _terms_to_json(analysis: Analysis) -> dict[str, Any]:
    """The terms of a matrix are left out, since its encoder names them."""
    terms = [
        {"name": term.name, "width": len(term.columns), "factors": sorted(term.factors)}
        for term in analysis.space.terms
    ]
    return {"columns": analysis.columns, "terms": terms, "free": analysis.space.free}


def _x_to_arrays(x: Any) -> Arrays:
    """In its own type, and by rows if it is sparse."""
    values = Matrix.of(x).values
    return _arrays(values.tocsr(), SPARSE) if sparse.issparse(values) else {"x": values}


def _arrays(source: Any, names: list[str]) -> Arrays:
    return {name: getattr(source, name) for name in names}


def _labels_to_json(index: pd.Index) -> dict[str, Any]:
    levels = pd.DataFrame({str(j): index.get_level_values(j) for j in range(index.nlevels)})
    table = levels.to_json(
        orient="table", index=False, date_unit="ns", double_precision=15, default_handler=str
    )
    return {"names": [name if name is None else str(name) for name in index.names], "table": table}
