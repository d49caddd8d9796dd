import io
import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest

from helpers import RODEO, needs_posix, wait_for

pytestmark = [needs_posix, pytest.mark.slow]


@pytest.fixture
def save(rodeo, saved):
    """A command that saves the poor policy."""
    Path("poor").write_bytes(saved["poor"].content)
    return f"cp '{Path('poor').resolve()}' new.npz"


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_file_that_the_command_saves_is_scored(grade, saved, save):
    row = grade({"jo/p.npz": saved["best"].content}, "--run", save)["jo"]
    assert (float(row["gap"]), float(row["run_gap"])) == (saved["best"].gap, saved["poor"].gap)
    assert [path.name for path in Path("course/jo").iterdir()] == ["p.npz"]


def test_the_policy_files_are_removed_first(grade, saved, zipped):
    files = {"jo/p.npz": saved["best"].content, "jo/hw.zip": zipped({"q.npz": saved["best"].content})}
    row = grade(files, "--run", 'test -z "$(find . -type f)"')["jo"]
    assert row["run_error"] == "the command saved no policy file"


def test_the_command_starts_where_the_code_is(grade, zipped, save):
    work = {"hw/agent.py": "", "hw/lib/tools.py": "", "hw/model.zip": zipped({"data": ""})}
    files = {"jo/report.pdf": "", "jo/code.zip": zipped(work), "li/report.pdf": ""}
    files |= {f"li/{name}": content for name, content in work.items()}
    rows = grade(files, "--run", f"test -f agent.py && test -f model.zip && {save}")
    assert [row["run_error"] for row in rows.values()] == ["", ""]


def test_a_file_that_canvas_has_numbered_has_both_names(grade, save):
    rows = grade({"jo_1104_9001_q-3.npy": ""}, "--run", f"test -f q-3.npy && test -f q.npy && {save}")
    assert rows["jo"]["run_error"] == ""


def test_a_command_that_fails_has_no_gap(grade, save):
    row = grade({"jo.py": ""}, "--run", f"{save}; printf '<i>\\nno caf\\351.txt\\n---\\n'; exit 3")["jo"]
    assert (row["run_gap"], row["run_error"]) == ("", "the command ended with the exit status 3: no caf\ufffd.txt")
    assert "&lt;i&gt;" in Path("out/feedback/jo.html").read_text()


def test_python_is_that_of_this_environment(grade, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    row = grade({"jo/a.py": "import sys; sys.exit(sys.prefix)"}, "--run", "python a.py")["jo"]
    assert row["run_error"].endswith(sys.prefix)


def test_a_notebook_runs_whatever_kernel_it_names(grade, saved, save):
    pytest.importorskip("nbclient", reason="needs the notebooks extra")
    cell = {"cell_type": "code", "outputs": [], "execution_count": None, "metadata": {}, "source": f"!{save}"}
    kernel = {"kernelspec": {"name": "conda-env-mine", "display_name": "mine"}}
    notebook = json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": kernel, "cells": [cell]})
    row = grade({"jo.ipynb": notebook}, "--run", "jupyter execute --kernel_name=python3 *.ipynb")["jo"]
    assert float(row["run_gap"]) == saved["poor"].gap


def test_an_endless_command_times_out(grade):
    row = grade({"jo.py": ""}, "--run", "yes", "--timeout", 0.1)["jo"]
    assert row["run_error"] == "the command timed out after 0.1 seconds"
    assert Path("out/feedback/jo.html").stat().st_size < 30_000


def test_what_the_command_started_ends_with_it(grade, tmp_path):
    grade({"jo.py": ""}, "--run", f"sleep 200 >/dev/null 2>&1 & echo $! > '{tmp_path}/pid'")
    assert has_ended(int(Path("pid").read_text()))


@pytest.mark.parametrize("number", [getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP", "SIGKILL")])
def test_stopping_keeps_the_finished_rows_and_leaves_nothing_behind(write, tmp_path, number):
    write({"jo/run.sh": "", "li/run.sh": f"touch $TMPDIR/mine; sleep 200 & echo $! > '{tmp_path}/pid'; wait"})
    Path("scratch").mkdir()
    command = [*RODEO, "grade", "course", "--corral", "small", "--out", "out", "--run", "sh run.sh"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path / "scratch")}) as process:
        wait_for(lambda: Path("out/grades.csv").exists() and Path("pid").exists() and Path("pid").read_text())
        process.send_signal(number)
    wait_for(lambda: not any(Path("scratch").iterdir()))
    assert has_ended(int(Path("pid").read_text()))
    assert [line[:3] for line in Path("out/grades.csv").read_text().splitlines()[1:]] == ["jo,"]


def test_an_empty_command_is_refused(rodeo):
    assert rodeo("grade", "course", "--run", " ").is_refusal("--run is empty")


def test_a_file_that_its_code_does_not_give_is_noted_and_listed_first(grade, saved, save):
    rows = grade({"al/a.py": "", "bo/p.npz": saved["poor"].content, "cy/p.npz": saved["best"].content}, "--run", save)
    assert "takes 11.7 times the rounds" in rows["cy"]["note"]
    assert "not seeded" in rows["cy"]["note"]
    assert rows["al"]["note"] == rows["bo"]["note"] == ""
    page = Path("out/class.html").read_text()
    assert page.index(">cy<") < page.index(">al<") < page.index(">bo<")


def test_the_class_page_says_whose_each_reason_is(grade):
    grade({"jo/a.py": ""}, "--run", "true")
    page = Path("out/class.html").read_text()
    assert "the file: there is no policy file" in page
    assert "the run: the command saved no policy file" in page


def test_a_name_that_cannot_be_copied_costs_at_most_the_run(grade, zipped, saved, save):
    files = {"jo/p.npz": saved["poor"].content, "li/p.npz": saved["poor"].content}
    rows = grade(zipped(files | {"jo/../../a.py": "", "li/" + "x" * 300: ""}), "--run", save)
    assert [float(row["gap"]) for row in rows.values()] == [saved["poor"].gap] * 2
    assert "points outside" in rows["jo"]["run_error"]
    assert rows["li"]["run_error"] == ""


def test_a_copy_that_is_too_large_costs_only_the_run(grade, saved, save, monkeypatch):
    monkeypatch.setattr("rodeo_agents.grading.unpacking.MAX_BYTES", 20_000)
    row = grade({"jo/p.npz": saved["poor"].content, "jo/data": " " * 30_000}, "--run", save)["jo"]
    assert float(row["gap"]) == saved["poor"].gap
    assert "was not run, since the submission holds more than" in row["run_error"]


def test_a_policys_arrays_that_are_zipped_with_the_code_leave_it_to_run(grade, zipped, saved, save):
    with zipfile.ZipFile(io.BytesIO(saved["poor"].content)) as archive:
        arrays = {name: archive.read(name) for name in archive.namelist()}
    row = grade({"jo.zip": zipped(arrays | {"agent.py": ""})}, "--run", f"test -f agent.py && {save}")["jo"]
    assert float(row["gap"]) == float(row["run_gap"]) == saved["poor"].gap


@pytest.mark.parametrize("name", ["hw.ipynb", "hw-1.ipynb"])
def test_a_notebook_that_canvas_has_numbered_is_there_once(grade, save, name):
    rows = grade({"jo_1104_9001_hw-1.ipynb": "{}"}, "--run", f'test "$(echo *.ipynb)" = {name} && {save}')
    assert rows["jo"]["run_error"] == ""


def test_the_command_runs_in_utf_8_mode(grade):
    row = grade({"jo/a.py": "import sys; sys.exit(f'mode {sys.flags.utf8_mode}')"}, "--run", "python a.py")["jo"]
    assert row["run_error"].endswith("mode 1")
