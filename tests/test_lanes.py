import numpy as np
from scipy import stats

from pepbayes.core import lanes
from pepbayes.core.jit import kernel, random_state, uniform
from pepbayes.core.lanes import below, count_bits, first_bit, load, only, store


@kernel
def _arithmetic(rows):
    a, b = load(rows, 0), load(rows, 1)
    smaller = below(a, b)
    store(rows, 2, only(smaller, (2 * a - b) / (b + 1.0)))
    return count_bits(smaller), first_bit(smaller)


@kernel
def _fill(state, out):
    for i in range(len(out)):
        out[i] = uniform(state)


def test_lanes_act_as_numpy_does():
    rows = lanes.zeros(3)
    a, b = rows[:2] = np.random.default_rng(0).random((2, lanes.LANES))
    assert _arithmetic(rows) == ((a < b).sum(), (a < b).argmax())
    np.testing.assert_allclose(rows[2], np.where(a < b, (2 * a - b) / (b + 1), 0), atol=1e-15)
    assert rows.ctypes.data % 64 == 0


def test_the_generator_is_splitmix64():
    first = np.empty(1)
    _fill(np.array([1234567], np.uint64), first)
    assert first[0] == (6457827717110365317 >> 11) / 2**53
    draws = np.empty(20_000)
    _fill(random_state(1, 2), draws)
    assert stats.kstest(draws, "uniform").pvalue > 0.01


def test_single_lanes_stay_single():
    rows = lanes.zeros(3, np.float32)
    rows[:2] = np.random.default_rng(0).random((2, lanes.LANES))
    a, b = rows[:2]
    _arithmetic(rows)
    np.testing.assert_array_equal(rows[2], np.where(a < b, (2 * a - b) / (b + 1), 0))
    assert rows.ctypes.data % 64 == 0
