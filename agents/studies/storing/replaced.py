"""The runs that a study trains again. They are kept in a folder of their own, which no report reads."""

import itertools
import shutil
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from rodeo_agents.studies.reporting.results import REPORT_FILES
from rodeo_agents.studies.storing.store import SCORE, SETTINGS

REPLACED = "replaced"


def files_of_run(place: Path) -> Iterator[Path]:
    """List a run's own files, by their paths from its folder. After `rodeo train` that is the study's folder too."""
    for path in sorted(place.rglob("*")):
        name = path.relative_to(place)
        is_the_studys = any(fnmatch(name.parts[0], pattern) for pattern in (".*", SETTINGS, REPLACED, *REPORT_FILES))
        if path.is_file() and not is_the_studys:
            yield name


def move_aside(study: Path, places: Sequence[Path]) -> Path:
    """Move runs, and the report that shows them, to a new folder in the study, and return that folder.

    If this is interrupted, each run is still in the study as a whole, or else has moved as a whole.
    """
    candidates = (study / REPLACED / str(number) for number in itertools.count(1))
    aside = next(each for each in candidates if not each.exists())
    aside.mkdir(parents=True)
    for path in {path for pattern in REPORT_FILES for path in study.glob(pattern)}:
        path.rename(aside / path.name)
    for place in places:
        if place == study:
            _move_files(study, aside)
        else:
            target = aside / place.relative_to(study)
            target.parent.mkdir(parents=True, exist_ok=True)
            place.rename(target)
    return aside


def _move_files(study: Path, aside: Path) -> None:
    names = list(files_of_run(study))
    for name in names:
        (aside / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(study / name, aside / name)
    (study / SCORE).unlink(missing_ok=True)  # from here on, the study no longer holds the run
    for name in names:
        (study / name).unlink(missing_ok=True)
