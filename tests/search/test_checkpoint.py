import numpy as np
import pytest

from pepbayes.errors import OptionError
from pepbayes.search.checkpoint import Checkpoint

STATE = {"done": 3, "scores": np.arange(12.0).reshape(4, 3)}


def test_damage_to_any_byte_is_refused_or_harmless(tmp_path):
    path = tmp_path / "state"
    Checkpoint(path, "problem").save(STATE)
    whole, refused = path.read_bytes(), 0
    for place in range(len(whole)):
        for bits in (0x01, 0x08, 0xFF):
            path.write_bytes(whole[:place] + bytes([whole[place] ^ bits]) + whole[place + 1 :])
            try:
                np.testing.assert_equal(Checkpoint(path, "problem").state, STATE)
            except OptionError:
                refused += 1
    assert refused > len(whole)


@pytest.mark.parametrize(
    "change", [lambda state: state.pop("done"), lambda state: state.update(scores=np.zeros(99))]
)
def test_a_sound_archive_with_other_arrays_is_refused(tmp_path, change):
    path = tmp_path / "state.npz"
    Checkpoint(path, "problem").save(STATE)
    with np.load(path) as arrays:
        state = dict(arrays)
    change(state)
    np.savez(path, **state)
    with pytest.raises(OptionError, match="not a readable checkpoint"):
        Checkpoint(path, "problem")
