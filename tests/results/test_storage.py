import io
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pepbayes as pb
from pepbayes.errors import DataError, OptionError
from pepbayes.results import storage
from tests.families.simulated import KINDS, simulated
from tests.linear import plain
from tests.results.recomputed import recomputed
from tests.support import case

# Files that released versions wrote, each beside what it gave then. They are never rewritten.
RELEASED = sorted((Path(__file__).parent / "saved").glob("*/*.pepbayes"))

FITS = {
    "gaussian": ("y ~ group*x1 + bs(x2, df=4)", case("factor_baseline"), {"keep": "x1"}),
    "gaussian-tree": (
        "y ~ .",
        plain.simulated(40, 12),
        {"model_prior": "bernoulli(0.3)", "top": 20},
    ),
    "gaussian-chains": (
        "y ~ x1 + poly(x2, 2) + offset(x3)",
        case("weights"),
        {"weights": "w", "method": "mcmc", "iterations": 400},
    ),
    "gaussian-ep": ("y ~ .", case("factor_baseline"), {"prior": "ep(subsets=8)"}),
    "binomial": (
        "cbind(successes, trials - successes) ~ x1 + x2 + scale(x3)",
        case("grouped_binomial"),
        {"family": "binomial"},
    ),
    "poisson": (
        "y ~ x1 + x2 + x3 + offset(log(exposure))",
        case("exposure"),
        {"family": "poisson"},
    ),
}


WALKING = pb.datasets.walking()
# Further kinds, whose round trips are tested with their features.
MORE_SAMPLES = {
    **{
        kind: (KINDS[kind][0], simulated(kind, 60), KINDS[kind][1])
        for kind in ("cloglog", "gamma", "ordinal", "cox-entry", "conditional-logistic")
    },
    "negative-binomial-with-rows": (
        KINDS["negative-binomial"][0],
        simulated("negative-binomial", 60),
        KINDS["negative-binomial"][1],
    ),
    "random-intercept": ("distance ~ therapy * week + (1 | patient)", WALKING, {}),
    "absorbed": ("distance ~ week + sleep", WALKING, {"absorb": "patient", "cluster": "patient"}),
    "wide": (
        "y ~ .",
        plain.simulated(100, 401).round(2).assign(y=lambda rows: rows.x0 + rows.x1 > 0.5 * rows.x2),
        {
            "family": "binomial",
            "model_prior": "beta-binomial(max_size=3)",
            "iterations": 256,
            "top": 5,
        },
    ),
    "imputed": (
        "y ~ a + b",
        simulated("probit").assign(b=lambda rows: rows.b.mask(rows.index % 7 == 6)),
        {"family": "binomial", "missing": "impute"},
    ),
}


def fitted(name):
    formula, data, options = (FITS | MORE_SAMPLES)[name]
    return pb.select(formula, data, draws=200, **options), data


def as_read(fit, new):
    """What a user reads off a fit, as plain values."""
    return {
        "result": json.loads(json.dumps(fit.to_dict(top=None))),
        "coefficients": fit.coefficients()[["mean", "sd", "lower", "upper"]].to_numpy().tolist(),
        "predictions": fit.predict(new)[["mean", "lower", "upper"]].to_numpy().tolist(),
    }


@pytest.fixture
def path(tmp_path):
    fitted("gaussian")[0].save(tmp_path / "fit.pepbayes")
    return tmp_path / "fit.pepbayes"


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    contents[member] = change(contents[member])
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)


def array_bytes(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("rows", [False, True])
def test_a_loaded_fit_gives_the_same_numbers(name, rows, tmp_path):
    fit, data = fitted(name)
    fit.save(tmp_path / "first", rows=rows)
    pb.load(tmp_path / "first").save(tmp_path / "second", rows=rows)
    loaded = pb.load(tmp_path / "second")
    assert (str(loaded), loaded.to_dict(None)) == (str(fit), fit.to_dict(None))
    assert loaded.joint_inclusion().equals(fit.joint_inclusion())
    any_model = rows or fit.family == "gaussian"
    for model in ("average", "best", "median", *[fit.terms[1:2]] * any_model):
        assert loaded.coefficients(model=model).equals(fit.coefficients(model=model))
        options = {"model": model, "interval": "observation"}
        assert loaded.predict(data[:5], **options).equals(fit.predict(data[:5], **options))


@pytest.mark.parametrize("file", RELEASED, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_files_of_every_format_version_still_open(file):
    then = json.loads(file.with_suffix(".json").read_text())
    fit, new = pb.load(file), pd.DataFrame(then["new"])
    now = as_read(fit, new)
    for key in ("coefficients", "predictions"):
        np.testing.assert_allclose(now[key], then[key], rtol=1e-9, atol=1e-12)
    for key in (
        "formula",
        "prior",
        "model_prior",
        "inclusion",
        "inclusion_error",
        "models",
        "notes",
    ):
        assert now["result"][key] == then["result"][key]
    pinned = json.loads(file.with_suffix(".recomputed.json").read_text())
    afresh = recomputed(fit, new)
    assert afresh.keys() == pinned.keys()
    for name, values in afresh.items():
        np.testing.assert_allclose(values, pinned[name], rtol=1e-9, atol=1e-12, err_msg=name)


def test_an_old_file_opens_with_settings_beyond_todays_limits(tmp_path):
    def raised(text):
        document = json.loads(text)
        document["settings"] |= {"chains": 10**6, "top": 10**12, "max_iterations": 10**30}
        return json.dumps(document)

    (path := tmp_path / "fit").write_bytes(RELEASED[0].read_bytes())
    rewrite(path, "fit.json", raised)
    assert pb.load(path).coefficients().equals(pb.load(RELEASED[0]).coefficients())


def test_the_present_format_has_a_file_for_each_kind_of_fit():
    present = {file.stem for file in RELEASED if file.parent.name == f"v{storage.FORMAT_VERSION}"}
    assert present == {*FITS, *MORE_SAMPLES}


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"plot {i % 20}" for i in range(24)], name="plot"),
        pd.date_range("2020-01-01", periods=24),
        pd.MultiIndex.from_product([["a", "b"], range(12)], names=["site", None]),
    ],
)
def test_saved_rows_keep_their_labels(index, tmp_path):
    formula, data, options = FITS["binomial"]
    fit = pb.select(formula, data.set_index(index), draws=200, **options)
    fit.save(tmp_path / "fit", rows=True)
    loaded = pb.load(tmp_path / "fit").predict()
    assert (list(loaded.index), loaded.index.names) == (list(index), index.names)


@pytest.mark.parametrize("name", FITS)
def test_a_saved_fit_holds_no_rows(name, tmp_path):
    fit, data = fitted(name)
    fit.save(tmp_path / "fit")
    with zipfile.ZipFile(tmp_path / "fit") as archive:
        arrays = [np.load(archive.open(each)) for each in archive.namelist() if each != "fit.json"]
    measured = data.select_dtypes(float).to_numpy()
    measured = measured[measured % 1 != 0]
    assert sum(np.isin(measured, array).sum() for array in arrays) == 0
    assert not any(len(data) in array.shape for array in arrays)
    with pytest.raises(DataError, match="none of its rows"):
        pb.load(tmp_path / "fit").predict()


def test_without_rows_other_models_are_refused(tmp_path):
    fit = fitted("poisson")[0]
    fit.save(tmp_path / "fit")
    with pytest.raises(DataError, match="rows=True"):
        pb.load(tmp_path / "fit").coefficients(model=["x3"])


def test_damage_anywhere_is_noticed_or_harmless(path):
    whole, data = path.read_bytes(), case("factor_baseline")[:2]
    expected, refused = as_read(pb.load(path), data), 0
    for place in range(0, len(whole), len(whole) // 150):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                assert as_read(pb.load(path), data) == expected
            except DataError:
                refused += 1
    assert refused > 250


def test_a_newer_file_or_none(path):
    rewrite(path, "fit.json", lambda text: json.dumps(json.loads(text) | {"format_version": 99}))
    with pytest.raises(DataError, match="version 99.*Upgrade"):
        pb.load(path)
    with pytest.raises(DataError, match="No such file"):
        pb.load(path.with_name("absent"))


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("place", ["array", "expression", "prior"])
def test_loading_runs_no_code(place, path):
    sprung = path.with_name("sprung")
    code = f"__import__('os').mkdir({str(sprung)!r})".encode()
    if place == "array":
        rewrite(path, "outcome/prob.npy", lambda _: array_bytes(np.array([Trap(sprung)])))
    elif place == "expression":
        rewrite(path, "fit.json", lambda text: text.replace(b'"bs(x2, df=4)"', b'"' + code + b'"'))
    else:
        rewrite(path, "fit.json", lambda text: text.replace(b'"staged-pep', b'"pep(' + code + b")"))
    with pytest.raises(DataError, match="damaged"):
        pb.load(path).predict(case("factor_baseline"))
    assert not sprung.exists()


def test_a_model_outside_the_space_is_damage(path):
    rewrite(path, "support/models.npy", lambda _: array_bytes(np.array([[0, 70]], np.int32)))
    with pytest.raises(DataError, match="damaged"):
        pb.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    before, fit = path.read_bytes(), fitted("gaussian-tree")[0]
    monkeypatch.setattr(np.lib.format, "write_array", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fit.save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])
    with pytest.raises(OptionError, match="folder does not exist"):
        fit.save(path.parent / "absent" / "fit")
