import os
import shutil
import subprocess
import sys
from pathlib import Path

import pepbayes

DRAW = """
import numpy as np
from pepbayes.linear.quadrature import draw_g
from pepbayes.core.jit import random_state
g = np.empty(1)
draw_g(np.array([[10, 12, 0.5, 0, 1, 1, 1.0]]), random_state(0), g)
print(g[0], sum(draw_g.stats.cache_hits.values()))
"""


def test_cached_kernels_follow_an_upgrade_of_a_callee_in_another_file(tmp_path):
    package = tmp_path / "pepbayes"
    shutil.copytree(Path(pepbayes.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path)}

    def draw():
        output = subprocess.check_output([sys.executable, "-c", DRAW], env=environment)
        return tuple(map(float, output.split()))

    before, hits = draw()
    assert (hits, draw()) == (0, (before, 1))
    callee = package / "core" / "jit.py"
    callee.write_text(callee.read_text().replace("2.0**-53", "2.0**-54 + 0.25"))
    after, hits = draw()
    assert after != before
    assert hits == 0
