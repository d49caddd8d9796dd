"""The runs that a study trains again. They are kept in a folder of their own, which no report reads."""

import itertools
import shutil
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from rodeo_agents.studies.storing.store import REPORT_FILES, SCORE, SETTINGS

REPLACED = "replaced"
STUDY_FILES = (".*", SETTINGS, REPLACED, *REPORT_FILES)  # patterns of the names that belong to no one run


def files_of_run(run_folder: Path) -> Iterator[Path]:
    """List a run's own files, by their paths from its folder. After `rodeo train` that is the study's folder too."""
    for path in sorted(run_folder.rglob("*")):
        name = path.relative_to(run_folder)
        belongs_to_study = any(fnmatch(name.parts[0], pattern) for pattern in STUDY_FILES)
        if path.is_file() and not belongs_to_study:
            yield name


def move_aside(study: Path, run_folders: Sequence[Path]) -> Path:
    """Move runs, and the report that shows them, to a new folder in the study, and return that folder.

    If this is interrupted, each run is still in the study as a whole, or else has moved as a whole.
    """
    candidates = (study / REPLACED / str(number) for number in itertools.count(1))
    aside = next(candidate for candidate in candidates if not candidate.exists())
    aside.mkdir(parents=True)
    for pattern in REPORT_FILES:
        for path in list(study.glob(pattern)):
            path.rename(aside / path.name)
    for run_folder in run_folders:
        if run_folder == study:
            _move_files(study, aside)
        else:
            target = aside / run_folder.relative_to(study)
            target.parent.mkdir(parents=True, exist_ok=True)
            run_folder.rename(target)
    return aside


def _move_files(study: Path, aside: Path) -> None:
    """Move the one run that `rodeo train` keeps in the study's own folder."""
    names = list(files_of_run(study))
    for name in names:
        (aside / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(study / name, aside / name)
    (study / SCORE).unlink(missing_ok=True)  # from here on, the study no longer holds the run
    for name in names:
        (study / name).unlink(missing_ok=True)
