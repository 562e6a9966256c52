"""Saved fits: a zip archive of JSON and NumPy arrays, described in docs/saved-fits.md."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from dataclasses import asdict
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pepbayes import __version__, priors
from pepbayes.analysis import Problem
from pepbayes.core.files import atomic_write
from pepbayes.design import Design, Encoder
from pepbayes.errors import DataError
from pepbayes.io.record import upgrade_record
from pepbayes.linear.checks import Labels
from pepbayes.linear.evidence import GaussianEngine
from pepbayes.search.evidence import Engine, Settings
from pepbayes.search.posterior import CoefficientPosterior, Mixture, ModelPosterior, Trace
from pepbayes.space import model_priors
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.terms import Term

FORMAT = "pepbayes fit"
FORMAT_VERSION = 1

_OUTCOME = [
    "inclusion",
    "inclusion_error",
    "log_odds",
    "size_prob",
    "size_error",
    "models",
    "log_bf",
    "log_bf_error",
    "prob",
    "prob_error",
]
_POSTERIOR = ["mean", "sd", "mean_error", "sd_error", "inclusion", "models"]
_ROWS = ["x", "y", "weights", "offset", "rows"]

Arrays = dict[str, np.ndarray]


class Saved(NamedTuple):
    """The contents of a file."""

    problem: Problem
    outcome: ModelPosterior
    settings: Settings
    averaged: CoefficientPosterior | None
    read_options: dict[str, Any]


def write(path: str | os.PathLike[str], saved: Saved) -> None:
    """Write atomically."""
    with (
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(
            "fit.json", json.dumps(_document(saved), indent=1, default=np.generic.item)
        )
        for group, arrays in _groups(saved).items():
            for name, array in arrays.items():
                with archive.open(f"{group}/{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def _document(saved: Saved) -> dict[str, Any]:
    problem, outcome, space = saved.problem, saved.outcome, saved.problem.space
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "family": problem.family,
        "n": problem.n,
        "encoder": problem.encoder.to_dict(),
        "columns": problem.columns,
        "terms": [
            {"name": term.name, "width": len(term.columns), "factors": sorted(term.factors)}
            for term in space.terms
        ],
        "kept": space.kept,
        "free": space.free,
        "heredity": space.heredity,
        "most_columns": space.most_columns,
        "prior": priors.describe(problem.prior),
        "model_prior": model_priors.describe(space.prior),
        "settings": asdict(saved.settings),
        "read_options": saved.read_options,
        "method": outcome.method,
        "details": outcome.details,
        "data_notes": problem.notes,
        "search_notes": outcome.notes,
    }


def _groups(saved: Saved) -> dict[str, Arrays]:
    problem, outcome, _, averaged, _ = saved
    groups = {"outcome": {name: getattr(outcome, name) for name in _OUTCOME}}
    if isinstance(problem.engine, GaussianEngine):
        groups["summary"] = problem.engine.to_arrays()
    else:
        groups["rows"] = {name: getattr(problem.design, name) for name in _ROWS}
    for group, part in (("support", outcome.support), ("trace", outcome.trace)):
        if part is not None:
            groups[group] = part._asdict()
    if averaged is not None:
        draws = averaged.coefficients
        groups["posterior"] = {name: getattr(averaged, name) for name in _POSTERIOR}
        groups["draws"] = {"data": draws.data, "indices": draws.indices, "indptr": draws.indptr}
        groups["parameters"] = averaged.parameters
        if averaged.joint_inclusion is not None:
            groups["posterior"]["joint_inclusion"] = averaged.joint_inclusion
    return groups


def read(path: str | os.PathLike[str]) -> Saved:
    """Read and check a file."""
    name = repr(os.fspath(path))
    try:
        with zipfile.ZipFile(path) as archive:
            document = json.loads(archive.read("fit.json"))
            _require(document["format"] == FORMAT)
            if document["format_version"] <= FORMAT_VERSION:
                return _rebuild(document, _read_groups(archive))
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DataError(f"Cannot open {name}: {error.strerror}.") from None
    except (
        zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, LookupError, TypeError,
        AttributeError, RuntimeError, MemoryError,
    ) as error:  # fmt: skip
        raise DataError(f"{name} is damaged, or is not a saved pepbayes fit.") from error
    raise DataError(
        f"{name} has format version {document['format_version']}, which is newer than this "
        f"pepbayes can read ({FORMAT_VERSION}). Upgrade pepbayes."
    )


def _read_groups(archive: zipfile.ZipFile) -> dict[str, Arrays]:
    groups: dict[str, Arrays] = {}
    for entry in archive.namelist():
        if entry != "fit.json":
            group, name = entry.removesuffix(".npy").split("/")
            with archive.open(entry) as member:
                groups.setdefault(group, {})[name] = np.lib.format.read_array(
                    member, allow_pickle=False
                )
                _require(not member.read(1))  # reading to the end also verifies the checksum
    return groups


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("the parts of the file do not agree")


def _rebuild(document: dict[str, Any], groups: dict[str, Arrays]) -> Saved:
    problem = _problem(document, groups)
    outcome = ModelPosterior(
        document["method"],
        **groups["outcome"],
        support=Mixture(**groups["support"]) if "support" in groups else None,
        trace=Trace(**groups["trace"]) if "trace" in groups else None,
        notes=tuple(document["search_notes"]),
        details=dict(document["details"]),
    )
    _require(
        len(outcome.inclusion) == problem.space.n_free and len(outcome.prob) == len(outcome.models)
    )
    # Kernels do not check their indices, so the file's must be sound.
    for models in (group["models"] for group in groups.values() if "models" in group):
        _require(models.dtype == np.int32 and models.ndim == 2 and models.min(initial=-1) == -1)
        _require(problem.space.widths(models).max() <= problem.space.rules.max_width)
        _require(models.max(initial=-1) < problem.space.n_free)
        _require(((np.diff(models) > 0) | (models[:, 1:] < 0)).all())
    averaged = None
    if "posterior" in groups:
        arrays, draws = groups["posterior"], groups["draws"]
        shape = len(arrays["models"]), 1 + len(problem.columns)
        coefficients = sparse.csr_array((draws["data"], draws["indices"], draws["indptr"]), shape)
        coefficients.check_format()
        averaged = CoefficientPosterior(
            **arrays, coefficients=coefficients, parameters=groups.get("parameters", {})
        )
    return Saved(
        problem,
        outcome,
        Settings(**document["settings"]),
        averaged,
        upgrade_record(record)
        if set(record := document["read_options"]) == {"missing", "as_text"}
        else dict(record),
    )


def _problem(document: dict[str, Any], groups: dict[str, Arrays]) -> Problem:
    family, n, columns = document["family"], document["n"], tuple(document["columns"])
    encoder, prior = Encoder.from_dict(document["encoder"]), priors.resolve(document["prior"])
    edges = [0, *accumulate(term["width"] for term in document["terms"])]
    _require(edges[-1] == len(columns) and (np.diff(edges) > 0).all())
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
    _require(space.free == document["free"])
    notes, design = tuple(document["data_notes"]), None
    engine: Engine
    if family == "gaussian":
        _require(groups["summary"]["factor"].shape == (min(n, len(columns) + 2), len(columns) + 2))
        labels = Labels(encoder.response, columns)
        engine = GaussianEngine.from_arrays(groups["summary"], n, prior, space, labels)
    else:
        from pepbayes.likelihood.evidence import GLMEngine

        x, *by_row = (groups["rows"][name] for name in _ROWS)
        _require(x.shape == (n, len(columns)) and all(values.shape == (n,) for values in by_row))
        index = pd.Index(groups["rows"]["rows"])
        design = Design(
            family,
            **groups["rows"],
            index=index,
            terms=terms,
            columns=columns,
            encoder=encoder,
            notes=notes,
        )
        engine = GLMEngine(design, prior, space)
    return Problem(family, n, encoder, columns, prior, space, engine, notes, design)
