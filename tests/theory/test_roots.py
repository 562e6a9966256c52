import numpy as np

from pepbayes.theory.roots import crossing


def test_each_element_gets_its_own_root_or_an_end():
    cubes = np.array([-1.0, 1e-9, 8.0, 999.0, 2000.0])
    roots = crossing(lambda x: x**3 - cubes, 0.0, 10.0)
    np.testing.assert_allclose(roots, [0, 1e-3, 2, 999 ** (1 / 3), np.inf], rtol=1e-11)


def test_a_flat_stretch_at_zero_is_followed_to_its_end():
    np.testing.assert_allclose(crossing(lambda x: np.maximum(x - 3, 0), 0.0, 10.0), 3, rtol=1e-11)
