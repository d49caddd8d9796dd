import csv
import io
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from rodeo_env import Game, save_policy, solve


class Saved(NamedTuple):
    content: bytes
    gap: float


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The best and a poor policy file for `small`, and one for another game."""
    game = Game("small")
    other = Game("small", sight=1)
    files = {}
    for name, its_game, table in [
        ("best", game, solve(game).policy),
        ("poor", game, np.zeros(game.n_states, int)),
        ("other", other, np.zeros(other.n_states, int)),
    ]:
        path = tmp_path_factory.mktemp("saved") / "policy.npz"
        gap = save_policy(its_game, table, path).gap
        files[name] = Saved(path.read_bytes(), gap)
    return files


@pytest.fixture
def zipped():
    def zipped(files, compression=zipfile.ZIP_DEFLATED):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in files.items():
                archive.writestr(zipfile.ZipInfo(name), content, compression)
        return buffer.getvalue()

    return zipped


@pytest.fixture
def write(rodeo):
    def write(files):
        for name, content in files.items():
            path = Path("course", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    return write


@pytest.fixture
def grade(rodeo, write):
    """Grade these files, or a zip's bytes, and return the rows by student."""

    def grade(files, *options):
        if isinstance(files, bytes):
            Path("course").write_bytes(files)
        else:
            write(files)
        done = rodeo("grade", "course", "--corral", "small", "--out", "out", *options)
        rows = list(csv.DictReader(Path("out/grades.csv").read_text("utf-8-sig").splitlines()))
        assert done.status == int(any(not row["gap"] and not row["run_gap"] for row in rows))
        return {row["student"]: row for row in rows}

    return grade
