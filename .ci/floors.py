"""Run `short_analysis.py` on the lowest version of each dependency that pyproject.toml allows."""

import subprocess
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def lowest_versions() -> list[str]:
    """The requirements, with each floor as a pin. One under a marker only narrows another."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [group for name, group in project["optional-dependencies"].items() if name != "dev"]
    required = [line for group in (project["dependencies"], *extras) for line in group]
    if unbounded := [line for line in required if ">=" not in line and ";" not in line]:
        raise SystemExit(f"These requirements have no floor: {unbounded}")
    return [line.replace(">=", "==") for line in required]


with tempfile.TemporaryDirectory() as folder:
    venv.create(folder, with_pip=True)
    python = Path(folder, "bin", "python")
    install = "-m", "pip", "install", "--quiet", "--no-compile", ROOT, *lowest_versions()
    subprocess.run([python, *install], check=True)
    subprocess.run([python, "-I", ROOT / ".ci" / "short_analysis.py"], cwd=folder, check=True)
