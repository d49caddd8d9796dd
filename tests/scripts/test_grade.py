"""A course, as a learning platform hands it out."""

import csv
import json
import os
import signal
import subprocess
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

from rodeo_agents.grading import read_download
from rodeo_agents.grading.work import calls_ours, fresh_copy
from rodeo_agents.own import syntax_tree
from rodeo_env import Game, solve

from helpers import RODEO, needs_posix, wait_for

pytestmark = pytest.mark.slow
BEST = solve(Game("small")).policy
NORTH = "policy = lambda cells: 0\n"
HEAD = f"import gymnasium as gym, numpy as np, rodeo_env\nBEST = np.array({BEST.tolist()})\n"
LOADS = "import numpy as np\nQ = np.load('q.npy')\nnp.save('q.npy', 0 * Q)\n"
LOADS += "observation = 'index'\npolicy = lambda s: Q[s]\n"
FLIPPED = HEAD + (
    "class Flip(gym.ObservationWrapper):\n    def observation(self, state):\n        return 1721 - state\n"
    "env = Flip(gym.make('RodeoSmall-v0', observation='index'))\n"
)


def notebook(*sources):
    """A source may come with its tags."""
    cells = [each if isinstance(each, tuple) else (each, []) for each in sources]
    cell = {"cell_type": "code", "outputs": [], "execution_count": None}
    cells = [cell | {"source": source, "metadata": {"tags": tags}} for source, tags in cells]
    kernel = {"kernelspec": {"name": "conda-env-mine", "display_name": "mine"}}
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": kernel, "cells": cells})


def write(files, folder="course"):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def zipped(path, files):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def rows_in(path):
    return {row["student"]: row for row in csv.DictReader(Path(path).read_text("utf-8-sig").splitlines())}


def graded(rodeo, timeout):
    before = {path: path.read_bytes() for path in Path("course").rglob("*") if path.is_file()}
    done = rodeo("grade", "course", "--corral", "small", "--timeout", timeout, "--out", "out")
    assert {path: path.read_bytes() for path in Path("course").rglob("*") if path.is_file()} == before
    assert done.status == 1
    return rows_in("out/grades.csv")


def assert_rows(rows, optimal, errors):
    """`errors` has the words of each, and whether the policy is optimal despite it."""
    found = {name: (row["error"], row["gap"]) for name, row in rows.items() if name in optimal}
    assert {name for name, (error, gap) in found.items() if not error and float(gap) < 1e-8} == set(optimal), found
    for name, (words, is_optimal) in errors.items():
        row = rows[name]
        assert (words in row["error"], row["gap"], row["pen_rate"]) == (True, "", ""), row
        assert (float(row["gap_despite_error"] or 1) < 1e-8) == is_optimal, row


@needs_posix
def test_scripts(rodeo):
    guard = "if __name__ == '__main__':\n"
    write(
        {
            "Émile, Zoë/work/agent.py": LOADS,
            "Émile, Zoë/work/utils.py": "",
            "=cmd <b>.py": "print('<i>hello')\n" + NORTH,
            "Guard/test_agent.py": "from agent import policy\n",
            "Guard/agent.py": f"{HEAD}policy = np.random.randint(8, size=1722)\n{guard} policy[:] = BEST; exit(0)",
            "Else.py": f"{HEAD}{guard}    print('training')\nelse:\n    policy = BEST\n",
            "Wrapped.py": FLIPPED + "def policy(state, env=None):\n    return BEST[1721 - state]\n",
            "Wrapped table.py": FLIPPED.replace("env =", "test_env =") + "policy = BEST[::-1]\n",
            "Pools.py": f"{HEAD}import joblib\njoblib.Parallel(2)([joblib.delayed(abs)(1)])\npolicy = BEST",
            "Needs/agent.py": HEAD + "open('logs/a', 'w'), open('.env'), open('linked/data')\npolicy = BEST\n",
            "Needs/.env": "",
            "Helper/main.py": "import tools\npolicy = tools.pick\n",
            "Helper/tools.py": "def pick(cells):\n    return [][0]\n",
            "Two/a.py": NORTH,
            "Two/b.py": "def policy(cells):\n    return 2\n",
            "None/essay.pdf": "",
            "__MACOSX/._Two": "",
        }
    )
    write({"data": ""}, "elsewhere")
    Path("course/Needs/logs").mkdir()
    Path("course/Needs/linked").symlink_to(Path("elsewhere").resolve())
    Path("course/Needs/circle").symlink_to("..")
    for path in ("course/Émile, Zoë/work/q.npy", "course/table.npy"):
        np.save(path, BEST)
    rows = graded(rodeo, 120)
    assert Path("out/grades.csv").read_bytes().startswith(b"\xef\xbb\xbfstudent,id,agent,gap,")
    assert list(rows)[:4] == ["'=cmd <b>", "Else", "Émile, Zoë", "Guard"]
    optimal = ["Émile, Zoë", "Guard", "Else", "Wrapped", "Wrapped table", "Pools", "Needs", "table"]
    errors = {"Helper": "tools.py, line 2: IndexError", "None": "no candidate", "Two": "several candidates"}
    assert_rows(rows, optimal, {name: (words, False) for name, words in errors.items()})
    assert [name for name, row in rows.items() if row["note"]] == ["Else", "Guard", "Wrapped", "Wrapped table"]
    assert 'culprit">   2      return [][0]' in Path("out/feedback/Helper.html").read_text()
    page = Path("out/feedback/_cmd _b_.html").read_text()
    assert (page.count("<svg"), "1067.9%" in page, "=cmd &lt;b&gt;" in page, "&lt;i&gt;hello" in page) == (
        4,
        *[True] * 3,
    )
    page = Path("out/class.html").read_text()
    assert page.index(">Helper<") < page.index(">Guard<") < page.index("The others") < page.index(">Needs<")


@needs_posix
def test_notebooks(rodeo):
    pytest.importorskip("nbclient", reason="needs the notebooks extra")
    pool = "import multiprocessing\nwith multiprocessing.get_context('spawn').Pool(1) as pool:\n    pool.map(abs, [1])"
    features = [
        "from __future__ import annotations\ndef f(x: Undefined): pass",
        "%matplotlib inline\nsaid = !pip install nothing-of-this-name\nassert 'No matching' in said.n, said",
        "import asyncio\nawait asyncio.sleep(0)\nget_ipython()\n5",
        "assert _ == 5",
        ("1 / 0", ["raises-exception"]),
        pool,
        "%%time\nimport rodeo_env\npolicy = rodeo_env.solve(rodeo_env.Game('small'))\nprint('solved')",
    ]
    write(
        {
            "Magic/hw.ipynb": notebook(*features),
            "Magic/.ipynb_checkpoints/hw-checkpoint.ipynb": notebook("policy = 1"),
            "Broken.ipynb": notebook(HEAD, "\n%time y = 2\nz = y / 0", "policy = BEST", "input()"),
            "Captured.ipynb": notebook(HEAD + "policy = BEST", "%%capture\ntrain()"),
            "Raises.ipynb": notebook("", "def policy(cells):\n    return {}[0]"),
            "Garbled.ipynb": "policy",
        }
    )
    rows = graded(rodeo, 120)
    errors = {
        "Broken": ("cell 2, line 3: ZeroDivisionError", True),
        "Captured": ("cell 2: NameError", True),
        "Raises": ("cell 2, line 2: KeyError", False),
        "Garbled": ("save it again", False),
    }
    assert_rows(rows, ["Magic"], errors)
    assert [student for student, row in rows.items() if row["calls_ours"]] == ["Magic"]
    assert "solved" in Path("out/feedback/Magic.html").read_text()


@needs_posix
def test_nothing_stalls_the_grading(rodeo):
    pytest.importorskip("nbclient", reason="needs the notebooks extra")
    write(
        {
            "Exec/agent.py": HEAD + "policy = BEST\nexec(open('hw-packages.txt').read())\n",
            "Exec/hw-packages.txt": "while True:\n    print('x' * 99)\n",
            "Stubborn.py": "import time\nwhile True:\n    try:\n        time.sleep(9)\n    except:\n        pass\n",
            "Cell.ipynb": notebook(HEAD, "import time\ntime.sleep(600)", "policy = BEST"),
        }
    )
    late = "it timed out after 3 seconds"
    errors = {"Exec": (f"line 4: {late}", True), "Stubborn": (late, False), "Cell": (f"cell 2, line 2: {late}", True)}
    assert_rows(graded(rodeo, 3), [], errors)
    assert Path("out/feedback/Exec.html").stat().st_size < 30_000


@needs_posix
@pytest.mark.parametrize("number", [signal.SIGTERM, getattr(signal, "SIGKILL", None)])
def test_stopping_keeps_the_finished_rows_and_leaves_nothing_behind(rodeo, number, tmp_path):
    starts = "import subprocess, time\nchild = subprocess.Popen(['sleep', '200'], start_new_session=True)\n"
    write(
        {"a.py": NORTH, "b.py": f"{starts}print(child.pid, file=open({str(tmp_path / 'pid')!r}, 'w'))\ntime.sleep(200)"}
    )
    Path("scratch").mkdir()
    command = ["grade", "course", "--corral", "small", "--out", "out"]
    with subprocess.Popen([*RODEO, *command], env=os.environ | {"TMPDIR": str(tmp_path / "scratch")}) as process:
        wait_for(lambda: Path("out/grades.csv").exists() and Path("pid").exists() and Path("pid").read_text())
        sleeping = psutil.Process(int(Path("pid").read_text()))
        assert rodeo(*command).is_refusal("choose another folder")
        process.send_signal(number)
    wait_for(lambda: not list(Path("scratch").iterdir()))
    wait_for(lambda: not sleeping.is_running() or sleeping.status() == psutil.STATUS_ZOMBIE)
    assert list(rows_in("out/grades.csv")) == ["a"]
    if number == signal.SIGTERM:
        assert (process.returncode, "stopped before 1" in Path("out/class.html").read_text()) == (143, True)


WHEN = "attempt_2026-01-0{}-10-00-00".format
PLATFORMS = {
    "Moodle": (
        {
            "Jo Doe_11_assignsubmission_file/agent.py": NORTH,
            "Jo Doe_11_assignsubmission_file/q.txt": "",
            "Jo Doe_11_assignsubmission_onlinetext/onlinetext.html": "",
            "Li Wu_12_assignsubmission_file_agent.py": NORTH,
            "Li Wu_12_assignsubmission_file_q.txt": "",
            "Only Text_13_assignsubmission_onlinetext_/onlinetext.html": "",
        },
        [("Jo Doe", "11"), ("Li Wu", "12")],
    ),
    "Canvas": (
        {
            "doejo_11_501_agent.py": NORTH,
            "doejo_11_502_q.txt": "",
            "wuli_LATE_12_503_agent-1.py": NORTH,
            "wuli_LATE_12_504_q-2.txt": "",
        },
        [("doejo", "11"), ("wuli", "12")],
    ),
    "Blackboard": (
        {
            f"HW_1_jo_doe_{WHEN(1)}.txt": "Name: Jo Doe (jo_doe)\r\nAssignment: HW_1\r\n",
            f"HW_1_jo_doe_{WHEN(1)}_agent.py": NORTH,
            f"HW_1_jo_doe_{WHEN(1)}_q.txt": "",
            f"HW_1_wu_{WHEN(1)}_old.py": NORTH,
            f"HW_1_wu_{WHEN(2)}_agent.py": NORTH,
            f"HW_1_wu_{WHEN(2)}_q.txt": "",
        },
        [("Jo Doe", "jo_doe"), ("wu", "wu")],
    ),
    "Gradescope": (
        {
            "assignment_5_export/submission_77/agent.py": NORTH,
            "assignment_5_export/submission_77/q.txt": "",
            "assignment_5_export/submission_metadata.yml": "---\nsubmission_77:\n  :submitters:\n"
            "  - :name: Jo Doe\n    :sid: '007'\n  - :name: Li Wu\n    :sid:\n    :email: li@example.org\n",
        },
        [("Jo Doe", "007"), ("Li Wu", "li@example.org")],
    ),
}


@pytest.mark.parametrize("as_zip", [False, True])
@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_platforms_download(rodeo, platform, as_zip):
    files, students = PLATFORMS[platform]
    zipped("course.zip", files) if as_zip else write(files)
    submissions = read_download(Path("course.zip" if as_zip else "course")).submissions
    assert [student for each in submissions for student in each.students] == students
    for number, each in enumerate(submissions):
        [work] = fresh_copy(each.uploads, Path(f"copy{number}"))
        assert (work.name, sorted(path.name for path in work.parent.iterdir())) == ("agent.py", ["agent.py", "q.txt"])


def copied(folder="course"):
    [submission] = read_download(Path(folder)).submissions
    [work] = fresh_copy(submission.uploads, Path("copy"))
    return work.relative_to("copy").as_posix()


def test_a_students_zip_is_unpacked_and_a_models_is_not(rodeo):
    zipped("model.zip", {"data": ""})
    zipped("course/jo_1_2_hw.zip", {"hw\\agent.py": NORTH, "hw/model.zip": Path("model.zip").read_bytes()})
    assert (copied(), sorted(path.name for path in Path("copy/hw").iterdir())) == (
        "hw/agent.py",
        ["agent.py", "model.zip"],
    )


@pytest.mark.parametrize(
    ("name", "words"), [("../agent.py", "points outside"), ("/agent.py", "points outside"), ("large", "more than")]
)
def test_a_zip_that_is_refused(rodeo, monkeypatch, name, words):
    monkeypatch.setattr("rodeo_agents.grading.unpacking.LARGEST_BYTES", 5000)
    zipped("course/jo.zip", {name: " " * 10_000})
    with pytest.raises(ValueError, match=words):
        copied()
    assert [path.name for path in Path("copy").iterdir()] == ["jo.zip"]


def test_an_ambiguous_layout(rodeo):
    write({"jo_2026_01_agent.py": NORTH, "li_2026_01_agent.py": NORTH})
    assert rodeo("grade", "course").is_refusal("one id to two students")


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
def test_a_policy_at_the_top_level_makes_a_candidate(rodeo, other, is_candidate):
    write({"jo/solution.py": NORTH, "jo/other.py": other})
    if is_candidate:
        with pytest.raises(ValueError, match="several candidates"):
            copied()
    else:
        assert copied() == "solution.py"


@pytest.mark.parametrize("names", ["policy", "*", "(\n    train,\n    policy,\n)"])
def test_a_file_that_imports_the_policy_may_train_it(rodeo, names):
    write({"jo/agent.py": NORTH, "jo/main.py": f"from agent import {names}\ntrain()\n"})
    assert copied() == "main.py"


def test_a_test_file_and_a_table_of_returns_give_way(rodeo):
    write({"jo/agent.py": NORTH, "jo/test_env.py": NORTH, "li/policy.npy": "", "li/returns.npy": ""})
    jo, li = read_download(Path("course")).submissions
    assert [work.name for each in (jo, li) for work in fresh_copy(each.uploads, Path(each.students[0].name))] == [
        "agent.py",
        "policy.npy",
    ]


def test_only_our_solver_and_agents_count_as_ours():
    assert calls_ours("import rodeo_env\ndef solve(): pass\nsolve(), np.linalg.solve(a)  # HeuristicAgent(env)") is None
    assert calls_ours("from rodeo_env import solve as s\nrodeo_agents.PPOAgent(env)") == "PPOAgent, solve"


def test_submissions_are_parsed_on_several_threads():
    class Litter:
        def __del__(self):  # the collector runs this in mid-parse, which lets the other thread in
            time.sleep(1e-4)

    def parse(depth):
        if depth:
            return parse(depth - 1)
        for _ in range(30):
            litter = Litter()
            litter.cycle = litter
            del litter
            tree = syntax_tree(f"policy = {[0] * 2000}")
        return len(tree.body)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(parse, (0, 5))) == [1, 1]
