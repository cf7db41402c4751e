import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_checkout_runs_without_an_editable_install(tmp_path, data):
    """In the checkout, its own `transformer` shadows an installed one."""
    for name in ("transformer", "tools", "cnfg"):
        shutil.copytree(ROOT / name, tmp_path / name)
    # -S leaves out the editable install's finder, and PYTHONPATH brings the libraries back.
    places = [sysconfig.get_path("purelib"), *(path for path in sys.path if "-packages" in path)]
    result = subprocess.run(
        [sys.executable, "-S", "-m", "transformer", "train", data, "--out", "run", "--config", "x"],
        cwd=tmp_path,
        env={"PYTHONPATH": ":".join(places)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2 and "neither a preset (ape, " in result.stderr
