from pathlib import Path

import pytest

from rodeo_agents.grading import read_download

FIRST = "2026-01-01-10-00-00"
SECOND = "2026-01-02-10-00-00"
UUID = "0b9d6c1e-58f2-4a7b-9c3d-1f2e3a4b5c6d"
METADATA = (
    "---\nsubmission_77:\n  :submitters:\n"
    "  - :name: Jo Doe\n    :sid: '007'\n  - :name: Li Wu\n    :sid:\n    :email: li@example.org\n"
)


@pytest.mark.parametrize(
    ("name", "student", "file"),
    [
        ("Jo Doe_11_assignsubmission_file/agent.py", ("Jo Doe", "11"), ""),
        ("Jo Doe_11_assignsubmission_file_agent.py", ("Jo Doe", "11"), "agent.py"),
        ("Default group_assignsubmission_file/agent.py", ("Default group", "Default group"), ""),
        ("doejo_1104_9001_agent.py", ("doejo", "1104"), "agent.py"),
        ("doejo_1104_9001_assignment_1.py", ("doejo", "1104"), "assignment_1.py"),
        ("doejo_1104_9001_20231234_agent.py", ("doejo", "1104"), "20231234_agent.py"),
        ("doejo_LATE_1104_9001_agent.py", ("doejo", "1104"), "agent.py"),
        ("anon_Qx7Lm_9001_agent.py", ("Qx7Lm", "Qx7Lm"), "agent.py"),
        ("LATE_anon_Qx7Lm_9001_agent.py", ("Qx7Lm", "Qx7Lm"), "agent.py"),
        ("team_a_501_9001_agent.py", ("team_a", "501"), "agent.py"),
        ("team_1_501_9001_agent.py", ("team_1", "501"), "agent.py"),
        ("team_1_LATE_501_9001_agent.py", ("team_1", "501"), "agent.py"),
        (f"HW_1_20231234_attempt_{FIRST}_agent.py", ("20231234", "20231234"), "agent.py"),
        (f"TP_jo_Tentative_{FIRST}_agent.py", ("jo", "jo"), "agent.py"),
        ("submission_77/agent.py", ("77", "77"), ""),
        ("jo.npz", ("jo", "jo"), "jo.npz"),
    ],
)
def test_the_student_and_the_file_are_read_from_a_platforms_name(write, name, student, file):
    write({name: ""})
    [submission] = read_download(Path("course")).submissions
    assert submission.students == [student]
    assert [upload.name for upload in submission.uploads] == [file]
    assert ("it was handed in late" in submission.notes) == ("LATE" in name)


@pytest.mark.parametrize(
    ("name", "original_name"),
    [("agent-1.py", "agent.py"), ("q-1.final.npy", "q.final.npy"), (f"a-{UUID}.py", "a.py"), ("q-table.npy", None)],
)
def test_a_file_that_was_sent_again_has_its_original_name(write, name, original_name):
    write({f"doejo_1104_9001_{name}": ""})
    assert read_download(Path("course")).submissions[0].uploads[0].original_name == original_name


def test_a_name_that_fits_two_platforms_belongs_to_the_downloads_platform(write):
    write({"doejo_1104_9001_agent.py": "", f"doejo_1104_9002_run_{FIRST}_policy.npz": ""})
    [submission] = read_download(Path("course")).submissions
    assert len(submission.uploads) == 2


def test_blackboards_last_attempt_counts_under_the_receipts_name(write):
    write(
        {
            f"HW_jo_doe_attempt_{FIRST}_old.py": "",
            f"HW_jo_doe_attempt_{SECOND}_new.py": "",
            f"HW_jo_doe_attempt_{SECOND}.txt": "Name: Jo Doe (jo_doe)\r\n",
        }
    )
    [submission] = read_download(Path("course")).submissions
    assert submission.students == [("Jo Doe", "jo_doe")]
    assert [upload.name for upload in submission.uploads] == ["new.py"]


def test_each_member_of_a_gradescope_group_has_a_row(grade, zipped, saved):
    files = {"export/submission_77/p.npz": saved["best"].content, "export/submission_metadata.yml": METADATA}
    rows = grade(zipped(files))
    assert {name: row["id"] for name, row in rows.items()} == {"Jo Doe": "007", "Li Wu": "li@example.org"}


def test_damaged_metadata_costs_only_the_names(grade, saved):
    rows = grade({"submission_77/p.npz": saved["poor"].content, "submission_metadata.yml": "{"})
    assert float(rows["77"]["gap"]) == saved["poor"].gap
    assert "name cannot be read" in rows["77"]["note"]


def test_a_student_who_only_typed_text_is_named(write):
    write({"Jo_1_assignsubmission_file/a.py": "", "Li_2_assignsubmission_onlinetext/onlinetext.html": ""})
    assert read_download(Path("course")).without_files == ["Li"]


def test_loose_files_of_one_name_are_one_students(write):
    write({"jo.ipynb": "", "jo.npz": "", "li.npz": ""})
    assert [len(submission.uploads) for submission in read_download(Path("course")).submissions] == [2, 1]


def test_an_ambiguous_layout_is_refused(rodeo, write):
    write({"jo_2026_01_agent.py": "", "li_2026_01_agent.py": ""})
    assert rodeo("grade", "course").is_refusal("one id to two students")


def test_a_zip_with_an_entry_for_its_root_is_read(grade, zipped, saved):
    assert list(grade(zipped({"/": "", "jo.npz": saved["best"].content}))) == ["jo"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_a_zip_that_does_not_say_how_its_names_are_encoded_is_read(grade, zipped, saved, encoding):
    name = "José".encode(encoding)
    stand_in = "J" * len(name)
    archive = zipped({f"{stand_in}.npz": saved["best"].content}).replace(stand_in.encode(), name)
    assert list(grade(archive)) == ["José"]


COURSES_OWN = ["HW_3_20231234_ann", "HW_3_20235678_mo"]


@pytest.mark.parametrize("suffix", [".npz", ".zip"])
def test_names_that_only_look_like_canvass_are_refused_until_the_layout_is_stated(rodeo, grade, write, saved, suffix):
    write({name + suffix: saved["best"].content for name in COURSES_OWN})
    assert rodeo("grade", "course").is_refusal("--platform canvas", "--platform plain", "of 1 student")
    assert list(grade({}, "--platform", "plain")) == COURSES_OWN
    assert len(read_download(Path("course"), "canvas").submissions) == 1


def test_a_canvas_class_in_which_some_hand_in_two_files_is_read(write):
    write({"jo_1104_1_a.npz": "", "jo_1104_2_b.npz": "", "li_1105_3_a.npz": "", "li_1105_4_a.py": ""})
    assert read_download(Path("course")).summary == "Read as a Canvas download: 4 files, from 2 students."


def test_a_folder_is_never_a_canvas_name(write):
    write({"CS_440_1234_ann/p.npz": "", "CS_440_5678_mo/p.npz": ""})
    assert read_download(Path("course")).summary == "Read as a plain folder: 2 files, from 2 students."


def test_a_platform_that_fits_no_name_is_refused(rodeo, write):
    write({"jo.npz": ""})
    assert rodeo("grade", "course", "--platform", "moodle").is_refusal("Moodle", "jo.npz")


def test_the_command_and_the_class_page_say_what_was_read(rodeo, write):
    write({"Jo_1_assignsubmission_file/a.py": "", "Li_2_assignsubmission_file/a.py": "", "mo.py": ""})
    summary = "Read as a Moodle download, and in part as a plain folder: 3 files, from 3 students."
    assert summary in rodeo("grade", "course", "--corral", "small", "--out", "out").out
    assert summary in Path("out/class.html").read_text("utf-8")
