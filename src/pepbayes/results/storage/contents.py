"""A fit as a JSON document and folders of arrays, in the present format.

The names in the file are written out here, so that renaming a field cannot change the format.
"""

from __future__ import annotations

import io
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pepbayes import __version__, priors
from pepbayes.analysis import Analysis, likelihood_evidence
from pepbayes.core.checks import to_text
from pepbayes.design import Design, Encoder
from pepbayes.errors import OptionError
from pepbayes.families.base import Response
from pepbayes.linear.checks import Labels
from pepbayes.linear.evidence import LinearEvidence
from pepbayes.options import Settings
from pepbayes.search.evidence import Evidence
from pepbayes.search.posterior import CoefficientPosterior, ModelPosterior
from pepbayes.search.support import Mixture, Support, Trace
from pepbayes.space import model_priors
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.terms import Term

FORMAT = "pepbayes fit"
FORMAT_VERSION = 2

_SETTINGS = ["seed", "top", "draws", "precision", "chains", "iterations", "max_iterations"]
_BY_TERM_AND_SIZE = ["inclusion", "inclusion_error", "log_odds", "size_prob", "size_error"]
_OUTCOME = [*_BY_TERM_AND_SIZE, "models", "log_bf", "log_bf_error", "prob", "prob_error"]
_POSTERIOR = ["mean", "sd", "mean_error", "sd_error", "inclusion", "models"]
_RESPONSE = ["y", "offset", "weights", "trials"]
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
    analysis, found, settings, averaged, read_options = saved
    space, design = analysis.space, analysis.design
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "family": analysis.family.name,
        "n": analysis.n,
        "encoder": analysis.encoder.to_dict(),
        "columns": analysis.columns,
        "terms": [
            {"name": term.name, "width": len(term.columns), "factors": sorted(term.factors)}
            for term in space.terms
        ],
        "kept": space.kept,
        "free": space.free,
        "heredity": space.heredity,
        "most_columns": space.most_columns,
        "prior": prior_text(analysis.prior),
        "model_prior": prior_text(space.prior),
        "settings": {name: getattr(settings, name) for name in _SETTINGS},
        "read_options": read_options,
        "method": found.support.method,
        "details": found.details,
        "data_notes": analysis.notes,
        "search_notes": found.notes,
        "labels": None,
    }
    groups = {"outcome": _arrays(found, _OUTCOME), **found.support.arrays()}
    if summary := analysis.evidence.summary():
        groups["summary"] = dict(summary)
    elif design:
        groups["rows"] = {"x": design.x, "rows": design.rows, **_arrays(design.response, _RESPONSE)}
        document["labels"] = _labels_to_json(design.index)
    if averaged is not None:
        groups["posterior"] = _arrays(averaged, _POSTERIOR)
        groups["draws"] = _arrays(averaged.coefficients, ["data", "indices", "indptr"])
        groups["parameters"] = averaged.parameters
        if averaged.joint_inclusion is not None:
            groups["posterior"]["joint_inclusion"] = averaged.joint_inclusion
    return document, groups


def _arrays(source: Any, names: list[str]) -> Arrays:
    return {name: getattr(source, name) for name in names}


def _labels_to_json(index: pd.Index) -> dict[str, Any]:
    levels = pd.DataFrame({str(j): index.get_level_values(j) for j in range(index.nlevels)})
    table = levels.to_json(
        orient="table", index=False, date_unit="ns", double_precision=15, default_handler=str
    )
    return {"names": [name if name is None else str(name) for name in index.names], "table": table}


def _labels_from_json(saved: dict[str, Any]) -> pd.Index:
    levels = pd.read_json(io.StringIO(saved["table"]), orient="table")
    return levels.set_index(list(levels.columns)).index.set_names(saved["names"])


def require(condition: object) -> None:
    """Refuse a file whose parts do not agree."""
    if not condition:
        raise ValueError("the parts of the file do not agree")


def rebuild(document: dict[str, Any], groups: dict[str, Arrays]) -> Saved:
    """The checked fit that `of` took apart."""
    analysis = _analysis(document, groups)
    space, outcome = analysis.space, {name: groups["outcome"][name] for name in _OUTCOME}
    require(len(outcome["inclusion"]) == space.n_free)
    require(len(outcome["prob"]) == len(outcome["models"]))
    # Kernels do not check their indices, so the file's must be sound.
    for models in (group["models"] for group in groups.values() if "models" in group):
        require(models.dtype == np.int32 and models.ndim == 2 and models.min(initial=-1) == -1)
        require(space.widths(models).max() <= space.rules.max_width)
        require(models.max(initial=-1) < space.n_free)
        require(((np.diff(models) > 0) | (models[:, 1:] < 0)).all())
    log_best = outcome["log_bf"][0] + space.log_prior(outcome["models"][:1])[0]
    found = ModelPosterior(
        _support(groups, analysis.evidence),
        log_best - np.log(outcome["prob"][0]),
        **outcome,
        notes=tuple(document["search_notes"]),
        details=dict(document["details"]),
    )
    averaged = None
    if "posterior" in groups:
        arrays, draws = groups["posterior"], groups["draws"]
        shape = len(arrays["models"]), 1 + len(analysis.columns)
        coefficients = sparse.csr_array((draws["data"], draws["indices"], draws["indptr"]), shape)
        coefficients.check_format()
        averaged = CoefficientPosterior(
            **{name: arrays[name] for name in _POSTERIOR},
            coefficients=coefficients,
            parameters=groups.get("parameters", {}),
            joint_inclusion=arrays.get("joint_inclusion"),
        )
    settings = Settings(**{name: document["settings"][name] for name in _SETTINGS})
    return Saved(analysis, found, settings, averaged, dict(document["read_options"]))


def _support(groups: dict[str, Arrays], evidence: Evidence) -> Support:
    if listed := groups.get("support"):
        return Mixture(listed["models"], listed["prob"])
    if trace := groups.get("trace"):
        return Trace(trace["models"], trace["log_posterior"])
    if (shortcut := evidence.shortcut) is None:
        raise ValueError("the file lacks its models")
    return shortcut


def _analysis(document: dict[str, Any], groups: dict[str, Arrays]) -> Analysis:
    n, columns = document["n"], tuple(document["columns"])
    encoder, prior = Encoder.from_dict(document["encoder"]), priors.resolve(document["prior"])
    edges = [0, *accumulate(term["width"] for term in document["terms"])]
    require(edges[-1] == len(columns) and (np.diff(edges) > 0).all())
    terms = tuple(
        Term(term["name"], range(*span), frozenset(term["factors"]))
        for term, span in zip(document["terms"], pairwise(edges), strict=True)
    )
    space = ModelSpace(
        terms,
        model_priors.resolve(document["model_prior"]),
        keep=document["kept"],
        heredity=document["heredity"],
        most_columns=document["most_columns"],
    )
    require(space.free == document["free"])
    family, notes, design = encoder.response.family, tuple(document["data_notes"]), None
    evidence: Evidence
    if summary := groups.get("summary"):
        require(summary["factor"].shape == (min(n, len(columns) + 2), len(columns) + 2))
        evidence = LinearEvidence(summary, n, prior, space, Labels(encoder.response.name, columns))
    else:
        rows, labels = groups["rows"], document["labels"]
        index = _labels_from_json(labels) if labels else pd.Index(rows["rows"])
        require(rows["x"].shape == (n, len(columns)) and len(index) == n)
        require(all(rows[name].shape == (n,) for name in _RESPONSE))
        response = Response(**{name: rows[name] for name in _RESPONSE})
        design = Design(
            family, rows["x"], response, rows["rows"], index, terms, columns, encoder, notes
        )
        evidence = likelihood_evidence(family, prior)(design, prior, space)
    return Analysis(family, n, encoder, columns, prior, space, evidence, notes, design)
