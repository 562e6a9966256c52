import sys
import threading

from pepbayes.core import progress
from pepbayes.core.progress import Progress


def test_a_job_that_reports_nothing_is_shown(monkeypatch):
    lines, said = [], threading.Event()
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_say", lambda text: (lines.append(text), said.set()))
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    with Progress("Outer", True), Progress("Inner", True):
        assert said.wait(30)
    assert lines[0].strip().startswith("Inner: ")
    assert lines[0].strip().endswith(" s so far")
