import re
import subprocess
import sys

import pytest

from helpers import ROOT, needs_train

SHORT = {
    "hand_written_policy.py": [],
    "sb3_model.py": ["--steps", "4096"],
    "torch_network.py": ["--updates", "20"],
    "unseen_levels.py": ["--levels", "2", "--steps", "1", "--scored", "2"],
}


@needs_train
@pytest.mark.slow
@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_each_example_prints_a_gap(path, tmp_path):
    done = subprocess.run([sys.executable, path, *SHORT[path.name]], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert re.search(r"gap[\s\S]*\d\.\d%", done.stdout)
