import base64
import html
import re

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

import pepbayes as pb
from pepbayes.errors import DataError, OptionError
from pepbayes.results.figures import Estimate
from tests.plot.fits import FORMULAS, awkward, compared, fitted, reloaded, study, wide
from tests.support import case

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def write(tmp_path):
    def page(fit, **options):
        pb.write_report(fit, tmp_path / "report.html", **options)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return page


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def pictures(page):
    return [base64.b64decode(code).decode() for code in re.findall(r'base64,([^"]*)', page)]


def test_a_page_has_the_fits_numbers_notes_and_methods(write, tmp_path):
    data = study().assign(noise=lambda d: d.noise.mask(d.index < 3))
    fit = pb.select(FORMULAS["gaussian"], data, seed=41, draws=500)
    page = write(fit)
    text, row = words(page), fit.coefficients().loc["loss"]
    assert f"noise {fit.inclusion['noise']:.3f} 0.500" in text
    assert f"loss {row['mean']:.3f} ({row['lower']:.3f} to {row['upper']:.3f})" in text
    assert f"{' + '.join(fit.best_model)} {fit.models(1)['prob'][0]:.3f}" in text
    for fact in "Dropped 3 of 240", "seed was 41", f"pepbayes {pb.__version__}", "causes anything":
        assert fact in text
    assert f"NumPy {np.__version__}" in text
    for source in page, *pictures(page):
        assert str(tmp_path) not in source
        assert not re.search(r"<script|<link|@import|(src|href)=\"(?!data:|#)", source)


@pytest.mark.parametrize(("family", "ratio"), [("binomial", "Odds"), ("poisson", "Rate")])
def test_the_other_families_have_ratios(family, ratio, write):
    fit = fitted(family)
    text = words(write(fit)).split(f"{ratio} ratios")[1]
    row = fit.coefficient_table().loc["loss"]
    assert f"loss {Estimate.of(*row[['mean', 'lower', 'upper']]).centre} " in text
    assert f" {Estimate.of(*fit.ratios().loc['loss', ['ratio', 'lower', 'upper']])}" in text


def test_the_exposure_leads_even_without_rows(write, tmp_path):
    fit = reloaded(fitted(), tmp_path)
    text = words(write(fit, exposure="loss"))
    assert text.index("loss. Difference in the mean of y: -0.") < text.index("candidate terms")
    assert "age. Difference" not in text
    fit = reloaded(pb.select("y ~ poly(loss, 2)", study(), draws=200), tmp_path)
    assert "Its effect is not given. This fit was saved" in words(write(fit, exposure="loss"))
    assert "loss. Difference in the mean" in words(write(fit, exposure="loss", data=study()))
    with pytest.raises(OptionError, match="Did you mean 'loss'"):
        write(fit, exposure="los")


def test_a_fit_without_terms_has_a_page(write):
    assert "nothing to select" in write(pb.select("y ~ 1", study(), draws=200))


def test_the_warning_box_holds_only_warnings(write, tmp_path):
    page = write(reloaded(fitted("binomial"), tmp_path))
    assert "Before you rely on this" not in page
    assert page.index("The event is ill") > page.index("<h2>Methods")
    data = study().assign(noise=lambda d: d.noise.mask(d.index < 3))
    page = write(pb.select("ill ~ noise", data, "binomial", draws=200))
    box = page.split('class="notes"')[1].split("</section>")[0]
    assert ("Dropped 3" in box, "The event" in box) == (True, False)


def test_a_kept_factor_is_folded_away(write):
    data = study().assign(clinic=[f"c{i % 40}" for i in range(240)])
    page = write(pb.select("y ~ clinic + age + loss", data, keep="clinic", draws=200))
    assert page.index('"row">loss</th><td>-') < page.index("The 39 columns of clinic")
    assert page.index("The 39 columns of clinic") < page.index("clinic (c1 vs c0)")


def test_the_methods_say_what_the_default_prior_is(write):
    counts = pb.select("visits ~ loss", study(), "poisson", draws=200)
    text = words(write(counts))
    assert f"N = {round(counts.sample_size, 1):,.12g}" in text
    assert f"The dispersion, shared by all models, was {counts.dispersion:.3g}" in text
    assert 'prior="cr-pep"' in text
    text = words(write(fitted()))
    for fact in "software's own", "not been published", "close proxy", 'prior="pep"', "Matched BF":
        assert fact in text
    assert "software's own" not in words(write(pb.select("y ~ loss", study(), prior="pep")))


def test_verdicts_that_rest_on_the_prior_are_shown_unasked(write):
    changes = fitted().prior_sensitivity()["verdict_changes"]
    assert list(changes.index[changes]) == ["noise"]
    text = words(write(fitted()))
    assert "gains noise" in text
    assert "Whether the prior matters" in text


def test_a_test_as_a_page(write):
    test = pb.bayes_factor("ill ~ loss", "ill ~ 1", study(), "binomial", alternative="less")
    page = write(test, title="<b>Loss")
    for fact in test.evidence.capitalize(), "with loss < 0", "Odds ratio", "one-sided", "<b>Loss":
        assert fact in words(page)
    assert ("<b>" in page, len(pictures(page))) == (False, 1)
    assert "partial R^2" in words(write(pb.bayes_factor("y ~ 1", "y ~ 0", study())))
    with pytest.raises(OptionError, match="not for a test"):
        write(test, exposure="loss")


def test_a_loaded_wide_fit_lists_every_term_and_says_what_it_could_not_check(write, tmp_path):
    page = write(reloaded(wide(), tmp_path))
    assert len(set(re.findall(r'"row">gene_\d+<', page))) == 500
    assert "holds none of its rows" in page
    assert "Whether the search converged" in page
    assert len(page) < 1_000_000


def test_without_coefficients_the_page_says_why_and_gives_the_rest(write):
    fit = pb.select("y ~ .", case("separated"), "binomial", "bic")
    with pytest.raises(DataError) as refusal:
        fit.coefficients()
    page = write(fit)
    assert str(refusal.value) in words(page)
    assert len(pictures(page)) == 3


def test_no_single_row_can_be_read_off(write):
    """Exchanging the residuals of rows with like predictions changes nothing on the page."""
    fit, data = fitted(), study().rename("patient {}".format)
    lowest = fit.residuals(data)["fitted"].nsmallest(2).index
    twin = data.copy()
    twin.loc[lowest, "y"] = (data.loc[lowest, "y"] - fit.residuals(data)["fitted"][lowest])[
        ::-1
    ].values
    twin.loc[lowest, "y"] += fit.residuals(data)["fitted"][lowest]
    assert not np.allclose(twin["y"], data["y"])
    page = write(fit, data=data)
    assert "patient" not in page
    drawings = [
        [re.findall(r' (?:d|x|y)="[^"]*"', svg) for svg in pictures(p)]
        for p in (page, write(fit, data=twin))
    ]
    assert drawings[0] == drawings[1]


def test_too_few_rows_are_not_plotted(write):
    assert "with 12 rows, groups would be too small" in write(fitted(), data=study()[:12])


def test_the_users_matplotlib_neither_changes_the_page_nor_is_changed(write):
    fit = pb.select("y ~ 年齢", study().rename(columns={"age": "年齢"}), draws=200)
    page, figures = write(fit), plt.get_fignums()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        settings = dict(matplotlib.rcParams.copy())
        assert write(fit) == page
        assert dict(matplotlib.rcParams.copy()) == settings
    assert plt.get_fignums() == figures
    assert "年齢" in pictures(page)[0]


def test_a_failure_leaves_the_old_report(tmp_path):
    (path := tmp_path / "report.html").write_text("old")
    with pytest.raises(OptionError, match="other terms or rows"):
        pb.write_report(fitted(), path, comparison=awkward()[1])
    with pytest.raises(OptionError, match="result of pb.select"):
        pb.write_report(compared(), path)
    with pytest.raises(DataError, match="lack the column 'y'"):
        pb.write_report(fitted(), path, data=study().drop(columns="y"))
    with pytest.raises(OptionError, match="it is a folder"):
        pb.write_report(fitted(), tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
