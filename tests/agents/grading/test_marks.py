import io
import json
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from rodeo_agents.grading import gradebook
from rodeo_agents.pages.rendering import _with_code
from rodeo_agents.user_code.calls_ours import calls_ours
from rodeo_env import Game, save_policy

from helpers import needs_posix


def test_the_mark_is_the_gap_that_the_student_saw(grade, saved):
    row = grade({"jo/work/any name.zip": saved["poor"].content})["jo"]
    assert (row["agent"], float(row["gap"]), row["error"]) == ("work/any name.zip", saved["poor"].gap, "")


def test_no_process_is_started(grade, saved, monkeypatch):
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *_, **__: pytest.fail("a process was started"))
    assert grade({"jo/p.npz": saved["best"].content, "jo/agent.py": "1 / 0"})["jo"]["error"] == ""


def test_a_policy_file_is_found_in_nested_zips(grade, saved, zipped):
    inner = zipped({"hw\\p.npz": saved["best"].content})
    assert grade({"jo/a.zip": zipped({"b.zip": inner})})["jo"]["agent"] == "a.zip/b.zip/hw/p.npz"


def test_a_virtual_environments_folders_are_left_out(grade, saved):
    files = {"jo/pyvenv.cfg": "", "jo/lib/p.npz": saved["best"].content, "jo/p.npz": saved["poor"].content}
    assert grade(files)["jo"]["agent"] == "p.npz"


def test_identical_copies_count_once(grade, saved, zipped):
    content = saved["poor"].content
    row = grade({"jo/p.npz": content, "jo/all.zip": zipped({"q.npz": content})})["jo"]
    assert float(row["gap"]) == saved["poor"].gap


def test_files_that_differ_are_listed_with_their_gaps(grade, saved):
    row = grade({"jo/a.npz": saved["best"].content, "jo/b.npz": saved["poor"].content})["jo"]
    assert row["gap"] == ""
    assert row["error"] == "there are 2 policy files that differ: a.npz (gap 0.000%), b.npz (gap 1067.9%)"


@pytest.mark.parametrize(("name", "length"), [("final.npz", 200), ("rodeo-policy (1).npz", 0), ("hw.zip", 5)])
def test_a_damaged_file_beside_a_sound_one_gives_no_mark(grade, saved, name, length):
    row = grade({"jo/a.npz": saved["poor"].content, f"jo/{name}": saved["best"].content[:length]})["jo"]
    assert row["gap"] == ""
    assert row["error"].startswith(name)
    assert "a.npz (gap 1067.9%)" in row["error"]


def test_a_file_for_another_game_is_named_only_if_there_is_no_other(grade, saved):
    other = saved["other"].content
    rows = grade({"jo/a.npz": other, "jo/b.npz": saved["best"].content, "li/a.npz": other})
    assert (rows["jo"]["agent"], rows["jo"]["error"]) == ("b.npz", "")
    assert rows["li"]["error"].startswith("a.npz is for another game")


def test_without_a_policy_file_the_page_says_what_to_hand_in(grade):
    row = grade({"jo/agent.py": "", "jo/policy.npy": ""})["jo"]
    assert row["error"] == "there is no policy file, only agent.py, policy.npy"
    assert "rodeo_env.save_policy(env, policy)" in Path("out/feedback/jo.html").read_text()


def test_the_page_draws_the_worst_mistakes(grade, saved):
    grade({"jo.npz": saved["poor"].content})
    assert Path("out/feedback/jo.html").read_text().count("<svg") == 4


def test_names_stay_text(grade, saved, zipped):
    rows = grade(zipped({"=a <b>.npz": saved["best"].content}))
    assert list(rows) == ["'=a <b>"]
    for page in ("out/class.html", "out/feedback/_a _b_.html"):
        assert "=a &lt;b&gt;" in Path(page).read_text()


def test_a_message_with_code_is_escaped_once():
    assert _with_code("use `a < b`") == "use <code>a &lt; b</code>"


def test_the_class_page_begins_with_those_who_have_no_mark(grade, saved):
    grade({"al.npz": saved["best"].content, "bo.npz": saved["poor"].content, "cy.py": ""})
    page = Path("out/class.html").read_text()
    assert page.index(">cy<") < page.index(">bo<") < page.index("The others") < page.index(">al<")


def test_students_of_one_name_have_a_page_each(grade):
    grade({"Jo_1_assignsubmission_file/a.py": "", "jo_2_assignsubmission_file/a.py": ""})
    assert sorted(path.name for path in Path("out/feedback").iterdir()) == ["Jo (1).html", "jo (2).html"]


def test_only_a_notebooks_code_cells_are_searched_for_our_solver(grade):
    def notebook(kind):
        return json.dumps({"cells": [{"cell_type": kind, "source": ["# check\n", "rodeo_env.solve(env)"]}]})

    rows = grade({"jo.ipynb": notebook("code"), "li.ipynb": notebook("markdown"), "mo.py": "rodeo_env.solve(env)"})
    assert [row["calls_ours"] for row in rows.values()] == ["solve", "", "solve"]


def test_only_our_solver_and_agents_count_as_ours():
    assert calls_ours("import rodeo_env\ndef solve(): pass\nsolve(), np.linalg.solve(a)  # HeuristicAgent(env)") is None
    assert calls_ours("from rodeo_env import solve as s\nrodeo_agents.PPOAgent(env)") == "PPOAgent, solve"


@pytest.mark.parametrize(
    ("code", "used"),
    [
        ("from mysolver import solve\nsolve(env)", None),
        ("from mysolver import *\nsolve(env)", None),
        ("import numpy.linalg as la\nla.solve(A, b)", None),
        ("from scipy.linalg import solve as s\ns(A, b)", None),
        ("from rodeo_env import solve\ndef solve(env): pass\nsolve(env)", None),
        ("from rodeo_env import solve, evaluate\nmine.solve(env)", None),
        ("import rodeo_env as r\nr.solve(env)", "solve"),
        ("%pip list\nfrom rodeo_env import (\n    Game,\n    solve,\n)\nsolve(Game())", "solve"),
        ("from rodeo_env import solver\nsolver.cached_solution(game)", "solve"),
        ("from rodeo_agents import *\nHeuristicAgent(env)", "HeuristicAgent"),
        ("import gymnasium, rodeo_env\nprint(rodeo_env.solve(env).policy)", "solve"),
    ],
)
def test_a_name_is_ours_only_if_it_comes_from_our_packages(code, used):
    assert calls_ours(f"import rodeo_env\n{code}") == used


@pytest.mark.parametrize(
    "name", ["../../../../a.py", "runs/2026-10-01 12:30:05/why?.png", "x" * 300, "P.NPZ", "p.npz/a"]
)
def test_no_path_in_a_submission_costs_the_mark(grade, zipped, saved, name):
    work = {"p.npz": saved["poor"].content, name: " "}
    download = {"jo.zip": zipped(work)} | {f"li/{name}": content for name, content in work.items()}
    assert [float(row["gap"]) for row in grade(zipped(download)).values()] == [saved["poor"].gap] * 2


def test_without_run_nothing_is_written_but_the_results(grade, zipped, saved, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "no-such-folder")
    work = zipped({"p.npz": saved["best"].content, "agent.py": "", "video.mp4": "x" * 10**7})
    assert grade(zipped({"jo.zip": work}))["jo"]["error"] == ""


def test_only_policy_files_and_code_count_towards_the_limit(grade, zipped, saved, monkeypatch):
    monkeypatch.setattr("rodeo_agents.grading.searching.MAX_BYTES", 20_000)
    monkeypatch.setattr("rodeo_agents.grading.searching.MAX_FILES", 5)
    pictures = {f"{number}.png": " " * 30_000 for number in range(10)}
    policy = {"p.npz": saved["best"].content}
    rows = grade({"jo.zip": zipped(policy | pictures), "li.zip": zipped(policy | {"a.py": " " * 30_000})})
    assert rows["jo"]["error"] == ""
    assert "policy files and code take more than" in rows["li"]["error"]


def test_zips_that_are_too_large_or_too_deep_to_search_are_refused(grade, zipped, monkeypatch):
    monkeypatch.setattr("rodeo_agents.grading.searching.MAX_BYTES_SEARCHED", 20_000)
    deep = zipped({})
    for _ in range(10):
        deep = zipped({"a.zip": deep})
    rows = grade({"jo.zip": zipped({"a.zip": " " * 30_000}), "li.zip": deep})
    assert "the submission holds more than" in rows["jo"]["error"]
    assert "more than 8 deep" in rows["li"]["error"]


@pytest.mark.parametrize("save", [np.savez, np.save])
def test_a_students_own_arrays_under_the_usual_name_are_no_damaged_policy_file(grade, saved, save):
    arrays = io.BytesIO()
    save(arrays, np.zeros(3))
    own = arrays.getvalue()
    rows = grade({"jo/rodeo-policy.npz": own, "jo/final.npz": saved["poor"].content, "li/rodeo-policy.npz": own})
    assert float(rows["jo"]["gap"]) == saved["poor"].gap
    assert "holds other arrays" in rows["li"]["error"]


def test_an_unzipped_policy_file_and_another_kind_of_archive_get_their_own_reasons(grade, saved):
    with zipfile.ZipFile(io.BytesIO(saved["best"].content)) as archive:
        files = {f"jo/{name}": archive.read(name) for name in archive.namelist()}
    rows = grade(files | {"li.tar.gz": "", "mo.tar.gz": "", "mo.npz": saved["best"].content})
    assert "has been unzipped into rodeo_policy_format.npy" in rows["jo"]["error"]
    assert "li.tar.gz was not opened, since it is not a zip; hand in rodeo-policy.npz" in rows["li"]["error"]
    assert rows["mo"]["error"] == ""


@needs_posix
def test_a_link_that_leads_in_a_circle_is_left_out(grade, write, saved):
    write({"jo/p.npz": saved["best"].content, "li/p.npz": saved["poor"].content})
    Path("course/jo/circle").symlink_to("..")
    assert grade({})["jo"]["agent"] == "p.npz"


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_a_damaged_byte_gives_the_right_mark_or_an_error(grade, zipped, saved, compression):
    sound = zipped({"hw/agent.py": "pass", "hw/p.npz": saved["poor"].content}, compression)
    files = {}
    for place in np.random.default_rng(0).choice(len(sound), 20, replace=False):
        damaged = bytearray(sound)
        damaged[place] ^= 0xFF
        files[f"{place}.zip"] = bytes(damaged)
    rows = grade(files)
    assert len(rows) == len(files)
    assert all(row["error"] or float(row["gap"]) == saved["poor"].gap for row in rows.values())


def test_a_zip_whose_damage_hides_a_file_gives_no_mark(grade, zipped, saved):
    archive = bytearray(zipped({"a.npz": saved["best"].content, "b.npz": saved["poor"].content}))
    first_entry = archive.rindex(b"a.npz") - 46
    archive[first_entry + 32] = 255  # the length of its comment
    assert "its list of files is damaged" in grade({"jo.zip": bytes(archive)})["jo"]["error"]


def test_a_page_that_cannot_be_written_keeps_its_mark(grade, saved, monkeypatch):
    def write(path, content, write=gradebook.write_atomically):
        if path.name == "jo.html":
            raise OSError("no room")
        write(path, content)

    monkeypatch.setattr(gradebook, "write_atomically", write)
    rows = grade({"jo.npz": saved["poor"].content, "li.npz": saved["poor"].content})
    assert [float(row["gap"]) for row in rows.values()] == [saved["poor"].gap] * 2
    assert rows["jo"]["note"] == "its page could not be written: OSError: no room"


def test_the_results_may_not_lie_among_the_submissions(rodeo, write):
    write({"jo.py": ""})
    assert rodeo("grade", "course", "--out", "course/out").is_refusal("among the submissions")


def test_a_lecturer_who_leaves_out_the_corral_is_told(rodeo, write, saved):
    write({"jo/p.npz": saved["best"].content})
    assert "Did you give --corral" in rodeo("grade", "course", "--out", "out").err
    assert "on the corral small" in Path("out/grades.csv").read_text("utf-8-sig")


def test_the_page_of_a_policy_that_samples_says_that_its_mistakes_are_drawn(grade, tmp_path):
    game = Game("small")
    save_policy(game, np.full((game.n_states, 8), 1 / 8), tmp_path / "p.npz")
    grade({"jo/p.npz": (tmp_path / "p.npz").read_bytes()})
    assert "chooses its moves at random" in Path("out/feedback/jo.html").read_text("utf-8")
