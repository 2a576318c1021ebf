import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT


@pytest.mark.slow
def test_the_wheel_runs_a_sweep_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall("site-packages")
    [entry_points] = Path("site-packages").glob("*/entry_points.txt")
    assert "varicast = varicast.cli:main" in entry_points.read_text()

    script = (
        "import varicast.cli, varicast.config.paths as c; print(c.CONF_DIR); "
        "raise SystemExit(varicast.cli.main(['train', 'model=naive', '-m', 'pred_len=24,48']))"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site-packages")}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, "Warning" in done.stderr) == (0, False)
    assert done.stdout.startswith(str(tmp_path / "site-packages"))
    assert len(list(Path("multirun_outputs").glob("default/*/result.json"))) == 2
