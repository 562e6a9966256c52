import pepbayes as pb
from tests.linear import plain

NAMES = {"x0": "<script>", "x1": "[red]", "x2": "$x$", "x3": "\x1b[2Jwiped"}


def test_names_stay_text():
    fit = pb.select("y ~ .", plain.simulated(50, 4).rename(columns=NAMES))
    text, page = str(fit), fit._repr_html_()
    assert all(name in text for name in ("<script>", "[red]", "$x$", "\\x1b[2Jwiped"))
    assert "\x1b" not in text
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_a_long_list_of_terms_is_cut_and_says_so():
    fit = pb.select("y ~ .", plain.simulated(50, 8))
    text = fit.summary(terms=3)
    assert f"5 more terms, none above {fit.inclusion.nlargest(4).min():.3f}." in text
    assert "Enumerated all 256 models, exactly." in text
    assert max(map(len, text.splitlines())) <= 100
