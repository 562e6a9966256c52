import numpy as np
import pytest

import pepbayes as pb
from pepbayes.errors import FormulaError, OptionError
from tests.plot.fits import compared, drawn, fitted, row_names, wide


def test_bars_and_diamonds_are_posterior_and_prior_of_the_named_rows():
    fit = fitted()
    ax = pb.plot.inclusion(fit)
    kept, *free = row_names(ax)
    widths = [bar.get_width() for bar in drawn(ax, "Posterior")]
    assert kept == "age"
    assert widths == list(fit.inclusion[free]) == sorted(widths, reverse=True)
    assert list(drawn(ax, "Prior").get_xdata()) == list(fit.prior_inclusion[free])
    assert not ax.collections  # exact, so without error bars


def test_a_sampled_fit_shows_two_errors_each_way():
    fit = fitted(method="mcmc", iterations=256)
    ax = pb.plot.inclusion(fit, terms=["site"])
    ends = drawn(ax, "± 2").get_segments()[0][:, 0]
    expected = fit.inclusion["site"] + np.array([-2, 2]) * fit.inclusion_error["site"]
    np.testing.assert_allclose(ends, expected)


def test_of_many_terms_the_likeliest_are_shown_and_the_rest_counted():
    ax = pb.plot.inclusion(wide())
    assert set(row_names(ax)[:2]) == {"gene_400", "gene_7"}
    assert ax.get_ylabel() == "25 of 500 terms"


def test_kept_terms_cannot_crowd_out_the_free_ones():
    ax = pb.plot.inclusion(fitted(keep=("age", "site", "noise", "sex")), top=4)
    assert {"loss", "dose"} < set(row_names(ax))


def test_sensitivity_has_a_mark_for_each_prior_and_term():
    ax = pb.plot.prior_sensitivity(table := compared())
    for prior in ("pep", "hyper-g", "bic"):
        assert list(drawn(ax, prior).get_xdata()) == list(table.loc[row_names(ax), prior])


def test_a_changed_verdict_is_never_cut_and_is_bold():
    table = compared().copy()
    table["verdict_changes"] = table.index == "noise"
    labels = pb.plot.prior_sensitivity(table, top=2).get_yticklabels()
    assert [label.get_text() for label in labels if label.get_fontweight() == "bold"] == ["noise"]


def test_changed_verdicts_leave_room_for_the_likeliest_term():
    table = compared().assign(verdict_changes=lambda table: table.index != "age")
    assert row_names(pb.plot.prior_sensitivity(table, top=3))[0] == "age"


def test_bad_arguments_are_named():
    with pytest.raises(FormulaError, match="Did you mean 'dose'"):
        pb.plot.inclusion(fitted(), terms=["dosee"])
    with pytest.raises(OptionError, match="top must be"):
        pb.plot.inclusion(fitted(), top=0)
    with pytest.raises(OptionError, match="terms is empty"):
        pb.plot.inclusion(fitted(), terms=[])
    with pytest.raises(OptionError, match="result of pb.select, not a DataFrame"):
        pb.plot.inclusion(compared())
    with pytest.raises(OptionError, match="pb.compare_priors"):
        pb.plot.prior_sensitivity(fitted())
