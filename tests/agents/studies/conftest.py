import io
import json
import shutil
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import pytest

from rodeo_agents.studies.reporting.results import write_results

from helpers import ROOT, InlinePool, call_rodeo


@pytest.fixture(scope="session")
def rodeo_in():
    """Run a command from a given folder, for a fixture that several tests share.

    Unless `in_full` is set, it starts no workers and draws no plots.
    """

    def run(folder, *arguments, in_full=False):
        out = io.StringIO()
        err = io.StringIO()
        capture = SimpleNamespace(readouterr=lambda: (out.getvalue(), err.getvalue()))
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
            patch.chdir(folder)
            if not in_full:
                patch.setattr("rodeo_agents.studies.study.open_pool", lambda *arguments: InlinePool())
                patch.setattr("rodeo_agents.studies.reporting.plots.plots", lambda groups: ())
            return call_rodeo(arguments, capture, patch)

    return run


@pytest.fixture
def unrendered_pictures(monkeypatch):
    """Let the plots be drawn, but not turned into pixels."""
    monkeypatch.setattr(
        "rodeo_agents.studies.reporting.page.finished_files", lambda figure, kinds: dict.fromkeys(kinds, b"")
    )


@pytest.fixture
def released(rodeo):
    """Copy here the studies that a release stored, and return the arguments of the command that made one of them."""

    def copy(name, version):
        # These folders were written once, and must never be written again.
        folder = "format-2/studies" if version == 2 else f"format-{version}"
        shutil.copytree(ROOT / "tests" / "saved" / folder, ".", dirs_exist_ok=True)
        settings = json.loads(Path(name, "settings.json").read_text())
        return settings["command"].split()[1:]

    return copy


@pytest.fixture
def missing_runs(rodeo, no_pictures, monkeypatch):
    """Run `rodeo report`, and return how many runs its report is told are missing."""
    counts = []

    def write(*arguments, missing_runs):
        counts.append(missing_runs)
        return write_results(*arguments, missing_runs=missing_runs)

    def report(*arguments):
        done = rodeo("report", *arguments)
        assert done.status == 0, done.err
        return counts.pop()

    monkeypatch.setattr("rodeo_agents.studies.merging.write_results", write)
    return report
