"""From the contents of a file back to a fit, refusing parts that do not agree."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pepbayes import priors
from pepbayes.analysis import Analysis
from pepbayes.core.text import Remark
from pepbayes.design import Design, Encoder
from pepbayes.design.matrix import MatrixEncoder, Named
from pepbayes.families.base import Response
from pepbayes.linear.bayes_factor import uses_training_rows
from pepbayes.linear.checks import Labels
from pepbayes.linear.evidence import LinearEvidence
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.options import Settings
from pepbayes.priors.staged import Stage
from pepbayes.results.storage import inputs
from pepbayes.results.storage.contents import (
    ALIASING,
    DERIVED,
    GROUPS,
    OUTCOME,
    POSTERIOR,
    RESPONSE,
    SETTINGS,
    SPARSE,
    Arrays,
    Saved,
)
from pepbayes.rows.groups import GroupMeans
from pepbayes.rows.node_walk import WalkedNodes
from pepbayes.rows.random_intercept import RandomInterceptEvidence
from pepbayes.rows.summary import SummaryEvidence
from pepbayes.search.evidence import Evidence
from pepbayes.search.posterior import CoefficientPosterior, ModelPosterior
from pepbayes.search.support import Mixture, Support, Trace
from pepbayes.setups import likelihood_evidence, wide_evidence
from pepbayes.space import model_priors
from pepbayes.space.columns import kind_of_space
from pepbayes.space.model_space import Aliasing, ModelSpace
from pepbayes.space.stages import Stages
from pepbayes.space.terms import Columns, Term


def require(condition: object) -> None:
    """Refuse a file whose parts do not agree."""
    if not condition:
        raise ValueError("the parts of the file do not agree")


def rebuild(document: dict[str, Any], groups: dict[str, Arrays]) -> Saved:
    """The checked fit that `of` took apart."""
    analysis = _analysis(document, groups)
    space = analysis.space
    outcome: dict[str, Any] = {name: groups["outcome"][name] for name in OUTCOME}
    require(len(outcome["inclusion"]) == space.n_free)
    require(len(outcome["prob"]) == len(outcome["models"]))
    derived: dict[str, Any] = {name: groups["outcome"].get(name) for name in DERIVED}
    require(all(each is None or each.shape == (2, space.n_free) for each in derived.values()))
    if arrays := groups.get("correlated"):
        derived["correlated"] = _sparse(arrays, space.n_free)
        require(derived["correlated"].shape[0] == space.n_free)
    # Kernels do not check their indices, so the file's must be sound.
    for models in (group["models"] for group in groups.values() if "models" in group):
        require(models.dtype == np.int32 and models.ndim == 2 and models.min(initial=-1) == -1)
        require(space.widths(models).max() <= space.room + space.aliasing.spare)
        require(models.max(initial=-1) < space.n_free)
        require(((np.diff(models) > 0) | (models[:, 1:] < 0)).all())
    log_best = outcome["log_bf"][0] + space.log_prior(outcome["models"][:1])[0]
    found = ModelPosterior(
        _support(groups, analysis.evidence),
        log_best - np.log(outcome["prob"][0]),
        **outcome,
        **derived,
        notes=_notes(document)[len(analysis.notes) :],
        details=dict(document["details"]),
    )
    single: dict[tuple[int, ...], CoefficientPosterior] = {}
    while posterior := _posterior(groups, f"single-{len(single)}-", analysis):
        require((key := tuple(j for j in posterior.models[0].tolist() if j >= 0)) not in single)
        single[key] = posterior
    settings = Settings(**{name: document["settings"][name] for name in SETTINGS})
    return Saved(
        analysis,
        found,
        settings,
        _posterior(groups, "", analysis),
        single,
        dict(document["read_options"]),
    )


def _notes(document: dict[str, Any]) -> tuple[str, ...]:
    given = enumerate([*document["data_notes"], *document["search_notes"]])
    return tuple(Remark(note) if at in document["remarks"] else note for at, note in given)


def _sparse(arrays: Arrays, columns: int) -> sparse.csr_array:
    shape = len(arrays["indptr"]) - 1, columns
    matrix = sparse.csr_array(tuple(arrays[name] for name in SPARSE), shape)
    matrix.check_format()
    return matrix


def _posterior(
    groups: dict[str, Arrays], prefix: str, analysis: Analysis
) -> CoefficientPosterior | None:
    if not (arrays := groups.get(f"{prefix}posterior")):
        return None
    draws = _sparse(groups[f"{prefix}draws"], 1 + len(analysis.columns))
    require(draws.shape[0] == len(arrays["models"]))
    return CoefficientPosterior(
        **{name: arrays[name] for name in POSTERIOR},
        coefficients=draws,
        parameters=groups.get(f"{prefix}parameters", {}),
        joint_inclusion=arrays.get("joint_inclusion"),
        nuisance=groups.get(f"{prefix}nuisance", {}),
    )


def _stages(saved: dict[str, Any] | None, space: ModelSpace) -> Stages | None:
    if saved is None:
        return None
    each = tuple(
        Stage(int(w), float(c)) for w, c in zip(saved["widths"], saved["floors"], strict=True)
    )
    of_term = np.array(saved["of_term"], np.int64)
    require(of_term.shape == (space.n_free,) and set(of_term) in (set(), set(range(len(each)))))
    require(set(saved["first"]) <= set(range(space.n_free)))
    return Stages(of_term, each, tuple(saved["first"]))


def _support(groups: dict[str, Arrays], evidence: Evidence) -> Support:
    if listed := groups.get("support"):
        return Mixture(listed["models"], listed["prob"])
    if trace := groups.get("trace"):
        return Trace(trace["models"], trace["log_posterior"])
    if nodes := groups.get("nodes"):
        return WalkedNodes(nodes["nodes"], nodes["prob"], nodes["log_normalisers"])
    if (shortcut := evidence.shortcut) is None:
        raise ValueError("the file lacks its models")
    return shortcut


def _analysis(document: dict[str, Any], groups: dict[str, Arrays]) -> Analysis:
    encoder, prior = Encoder.from_dict(document["encoder"]), priors.resolve(document["prior"])
    n, (terms, columns) = document["n"], _terms_from_json(document, encoder)
    dropped, ranks, spare, by_rank = (document["aliasing"][name] for name in ALIASING)
    require(len(ranks) in (0, len(terms)) and spare >= 0)
    space = kind_of_space(terms)(
        terms,
        model_priors.resolve(document["model_prior"]),
        keep=document["kept"],
        heredity=document["heredity"],
        most_columns=document["most_columns"],
        aliasing=Aliasing(tuple(dropped), tuple(ranks), int(spare), bool(by_rank)),
    )
    require(isinstance(terms, Columns) or space.free == document["free"])
    family = replace(encoder.response.family, dispersion=float(document["dispersion"]))
    notes = _notes(document)[: len(document["data_notes"])]
    N, design = float(document["sample_size"]), None
    if rows := groups.get("rows"):
        index = (
            _labels_from_json(labels) if (labels := document["labels"]) else pd.Index(rows["rows"])
        )
        x = _x_from_arrays(rows, encoder, len(columns))
        require(x.shape == (n, len(columns)) and len(index) == n)
        require(all(rows[name].shape == (n,) for name in RESPONSE))
        response = Response(**{name: rows[name] for name in RESPONSE})
        missing = dict(zip(document.get("imputed", ()), rows.get("missing", ()), strict=True))
        require(all(each.shape == (n,) for each in missing.values()))
        variables = inputs.rebuilt(document["inputs"], groups.get("inputs", {}), n)
        named = rows["rows"], index, terms, columns, encoder, notes
        design = Design(family, x, response, *named, inputs=variables, missing=missing)
    stages, summary = _stages(document["stages"], space), groups.get("summary", {})
    structure, means = encoder.structure, None
    if structure.group:
        means, count = (
            GroupMeans(*(groups["groups"][name] for name in GROUPS)),
            len(structure.levels),
        )
        require(means.weight.shape == means.y.shape == means.single.shape == (count,))
        require(means.x.shape == (count, *means.overall.shape) == (count, len(columns)))
    evidence: Evidence
    if "factor" in summary:
        statistics = _statistics(summary, n, structure.absorbed, space)
        names, factors = Labels(encoder.response.name, columns), summary.get("training_factors")
        require((factors is not None) == uses_training_rows(prior))
        parts = statistics, prior, space, names, stages
        if not structure.summarised:
            require(family.least_squares and not structure.random_intercept)
            evidence = LinearEvidence(*parts, factors)
        elif family.least_squares:
            evidence = SummaryEvidence(*parts).with_replicates(summary.get("replicates"))
        else:
            from pepbayes.rows.wald import WaldEvidence

            wald = WaldEvidence(*parts, family, N, design)
            evidence = wald.with_replicates(summary.get("replicates"))
    elif design and document.get("wide"):
        evidence = wide_evidence(design, prior, space, N)
    elif design and means:
        within = means.within(design, space)
        evidence = RandomInterceptEvidence.of(design, means, within, prior, space)
    elif design:
        from pepbayes.likelihood.data import standardise

        evidence = likelihood_evidence(family, prior)(
            design, standardise(design, space), N, prior, space, stages
        )
    else:
        from pepbayes.likelihood.saved import WithoutRows

        estimates = (
            summary["estimates"] if "estimates" in summary else _sparse(summary, len(columns))
        )
        evidence = WithoutRows(family, space, stages, estimates)
    relations = _sparse(groups["relations"], 1 + len(columns))
    described = encoder, columns, groups["columns"]["sd"], relations
    return Analysis(family, n, N, *described, prior, space, evidence, notes, {}, design, means)


def _statistics(summary: Arrays, n: int, absorbed: int, space: ModelSpace) -> SufficientStatistics:
    factor, width = summary["factor"], len(space.columns) + 2
    require(factor.shape == (min(n - absorbed, width), width))
    statistics = SufficientStatistics(n, space.reference_width, factor, summary["centre"], absorbed)
    if (replicates := summary.get("replicates")) is None:
        return statistics
    require(replicates.shape[1:] == factor.shape)
    least_rho = min(replace(statistics, factor=each).least_rho for each in replicates)
    return replace(statistics, rho_bound=least_rho)


def _terms_from_json(
    document: dict[str, Any], encoder: Encoder
) -> tuple[Sequence[Term], tuple[str, ...]]:
    if isinstance(encoder, MatrixEncoder):
        return Columns(encoder.names), encoder.names
    edges = [0, *accumulate(term["width"] for term in document["terms"])]
    require(edges[-1] == len(document["columns"]) and (np.diff(edges) > 0).all())
    terms = tuple(
        Term(term["name"], range(*span), frozenset(term["factors"]))
        for term, span in zip(document["terms"], pairwise(edges), strict=True)
    )
    return terms, tuple(document["columns"])


def _x_from_arrays(arrays: Arrays, encoder: Encoder, columns: int) -> Any:
    if not isinstance(encoder, MatrixEncoder):
        return arrays["x"]
    return Named.of(arrays["x"] if "x" in arrays else _sparse(arrays, columns)).rows()


def _labels_from_json(saved: dict[str, Any]) -> pd.Index:
    levels = pd.read_json(io.StringIO(saved["table"]), orient="table")
    return levels.set_index(list(levels.columns)).index.set_names(saved["names"])
