import contextlib
import io

import pytest

import pepbayes as pb

DATA = pb.datasets.growth().iloc[:, :4]


def results(data):
    fit = pb.select("y ~ .", data, prior="pep")
    full = f"y ~ {data.columns[1]}"
    test = pb.bayes_factor(full, "y ~ 1", data, prior="ep(subsets=16)")
    assert test.log_bf_error
    return [fit, fit.summary(), test, test.summary()]


def stream(encoding):
    return io.TextIOWrapper(io.BytesIO(), encoding)


def test_our_own_words_are_ascii_and_so_suit_any_file():
    plan = pb.theory.plan(full=4, reduced=2, n=50, effect=0.2)
    for result in [*results(DATA), plan]:
        assert str(result).isascii()


@pytest.mark.parametrize(
    ("encoding", "shown"), [("ascii", r"\xc2ge\u03b2"), ("cp1252", r"Âge\u03b2"), ("utf-8", "Âgeβ")]
)
def test_names_are_spelt_out_where_standard_output_lacks_them(encoding, shown):
    for result in results(DATA.rename(columns={DATA.columns[1]: "Âgeβ"})):
        with contextlib.redirect_stdout(stream(encoding)) as output:
            print(result, repr(result), f"{result}", flush=True)
        assert output.buffer.getvalue().decode(encoding).count(shown) >= 3
