"""A course, as a learning platform hands it out."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rodeo_agents.grading.course import fresh_copy
from rodeo_env import Game, solve

from helpers import RODEO, needs_posix, wait_for

pytestmark = pytest.mark.slow
BEST = solve(Game("small")).policy
LOADS = "import numpy as np\nQ = np.load('q.npy')\nnp.save('q.npy', 0 * Q)\n"
LOADS += "observation = 'index'\npolicy = lambda s: Q[s]\n"


def notebook(*sources):
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    return json.dumps(
        {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [cell | {"source": each} for each in sources]}
    )


COURSE = {
    "Émile, Zoë/work/agent.py": LOADS,
    "Émile, Zoë/work/utils.py": "",
    "=cmd <b>.py": "policy = lambda cells: 0\n",
    "Magic/hw.ipynb": notebook(
        "%matplotlib inline\n!pip install nothing",
        "%%time\nimport rodeo_env\npolicy = rodeo_env.solve(rodeo_env.Game('small'))",
    ),
    "Magic/.ipynb_checkpoints/hw-checkpoint.ipynb": notebook("policy = 1"),
    "Broken notebook.ipynb": notebook("x = 1", "\n%time y = 2\npolicy = x / 0"),
    "Helper/main.py": "import tools\npolicy = tools.pick\n",
    "Helper/tools.py": "def pick(cells):\n    return [][0]\n",
    "Two/a.py": "policy = lambda cells: 0\n",
    "Two/b.py": "def policy(cells):\n    return 2\n",
    "None/essay.pdf": "",
    "Slow.py": "import time\ntime.sleep(60)\npolicy = 1\n",
    "Slow part/agent.py": "from src.train import policy\n",
    "Slow part/pyvenv.cfg": "",
    "Slow part/src/train.py": "import time\ntime.sleep(60)\nglobals()['policy'] = 1\n",
    "__MACOSX/._Two": "",
}


def write_course(files):
    for name, text in files.items():
        Path("course", name).parent.mkdir(parents=True, exist_ok=True)
        Path("course", name).write_text(text)


def rows_in(path):
    return {row["student"]: row for row in csv.DictReader(Path(path).read_text("utf-8-sig").splitlines())}


@needs_posix
def test_a_course(rodeo):
    pytest.importorskip("nbformat", reason="needs the notebooks extra")
    write_course(COURSE)
    for path in ("course/Émile, Zoë/work/q.npy", "course/table.npy"):
        np.save(path, BEST)
    before = {path: path.read_bytes() for path in Path("course").rglob("*") if path.is_file()}
    assert rodeo("grade", "course", "--corral", "small", "--timeout", 3, "--out", "out").status == 1
    assert {path: path.read_bytes() for path in Path("course").rglob("*") if path.is_file()} == before
    assert Path("out/grades.csv").read_bytes().startswith(b"\xef\xbb\xbfstudent,agent,gap,")
    rows = rows_in("out/grades.csv")
    assert list(rows) == [
        "'=cmd <b>",
        "Broken notebook",
        "Émile, Zoë",
        "Helper",
        "Magic",
        "None",
        "Slow",
        "Slow part",
        "table",
        "Two",
    ]
    for student in ("Émile, Zoë", "Magic", "table"):
        assert (float(rows[student]["gap"]) < 1e-8, rows[student]["worst_mistake"]) == (True, "")
    assert [student for student, row in rows.items() if row["calls_ours"]] == ["Magic"]
    errors = {
        "Broken notebook": "cell 2, line 3: ZeroDivisionError",
        "Helper": "tools.py, line 2: IndexError",
        "None": "no candidate",
        "Slow": "line 2: it timed out after 3 seconds",
        "Slow part": "train.py, line 2: it timed out",
        "Two": "several candidates",
    }
    assert [student for student, words in errors.items() if words not in rows[student]["error"]] == []
    assert "return [][0]" in Path("out/feedback/Helper.html").read_text()
    page = Path("out/feedback/_cmd _b_.html").read_text()
    assert (page.count("<svg"), "1067.9%" in page, "=cmd &lt;b&gt;" in page) == (4, True, True)
    assert "no sandbox" in Path("out/class.html").read_text()


@needs_posix
def test_stopping_keeps_the_finished_rows(rodeo):
    write_course({"a.py": "policy = lambda cells: 0\n", "b.py": "import time\ntime.sleep(200)\npolicy = 0\n"})
    with subprocess.Popen([*RODEO, "grade", "course", "--corral", "small", "--out", "out"]) as process:
        wait_for(Path("out/grades.csv").exists)
        process.terminate()
    assert (process.returncode, list(rows_in("out/grades.csv"))) == (143, ["a"])
    assert "stopped before 1" in Path("out/class.html").read_text()


@pytest.mark.parametrize(
    ("other", "is_candidate"),
    [
        ("import solution\ndef test():\n    policy = solution.policy\n", False),
        ("model = PPO(\n    policy='MlpPolicy',\n)\n", False),
        ("if __name__ == '__main__':\n    policy = 1\n", False),
        ("import solution\npolicy = lambda cells: 0\n", True),
        ("%time Q, policy = train()\n", True),
        ("def policy(cells:\n", True),
    ],
)
def test_only_a_policy_at_the_top_level_makes_a_candidate(rodeo, other, is_candidate):
    write_course({"solution.py": "policy = lambda cells: 2\n", "other.py": other})
    if is_candidate:
        with pytest.raises(ValueError, match="several candidates"):
            fresh_copy(Path("course"), Path("copy"))
    else:
        assert fresh_copy(Path("course"), Path("copy")).name == "solution.py"


@pytest.mark.parametrize("names", ["policy", "*", "(\n    train,\n    policy,\n)"])
def test_a_file_that_imports_the_policy_may_train_it(rodeo, names):
    write_course({"agent.py": "policy = lambda cells: 2\n", "main.py": f"from agent import {names}\ntrain()\n"})
    assert fresh_copy(Path("course"), Path("copy")).name == "main.py"


@pytest.mark.skipif(sys.platform != "linux" or sys.version_info >= (3, 14), reason="needs workers that are forked")
def test_a_pool_of_processes_works_as_under_python(rodeo):
    pool = "import multiprocessing\ndef f(x): return x\n"
    write_course(
        {"a.py": pool + "with multiprocessing.Pool(1) as pool: [A] = pool.map(f, [0])\npolicy = lambda _: A\n"}
    )
    assert rodeo("grade", "course", "--corral", "small", "--timeout", 9, "--out", "out").status == 0
