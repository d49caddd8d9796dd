"""Write what an experiment found."""

import platform
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import rodeo_env
from rodeo_agents.experiments import plots, summary
from rodeo_agents.experiments.driver import Job
from rodeo_agents.experiments.page import as_page
from rodeo_agents.experiments.plan import FORMAT, SETTINGS, Plan, read_document
from rodeo_env.plots import figure_bytes
from rodeo_env.utils import to_json, write_atomically

LIBRARIES = ("gymnasium", "numpy", "numba", "scipy", "torch", "stable-baselines3", "sb3-contrib")
BULKY = ("format", "lost_rounds", "penned_in_round", "worst")  # these stay in each run's own score.json


@dataclass(frozen=True)
class Results:
    plan: Plan
    groups: list[summary.Group]
    document: dict[str, Any]  # what results.json holds
    folder: Path


def publish(plan: Plan, jobs: list[Job], folder: Path) -> Results:
    scores = [job.score for job in jobs if job.score]
    groups = summary.gather(plan, scores)
    failures = [{"run": job.title, "error": job.failure, "traceback": job.traceback} for job in jobs if job.failure]
    results = {
        "format": FORMAT,
        "command": read_document(folder / SETTINGS)["command"],
        "versions": _versions(),
        "settings": plan.as_dict(),
        "summary": [group.record for group in groups],
        "runs": [{key: value for key, value in score.items() if key not in BULKY} for score in scores],
        "failures": failures,
    }
    document = to_json(results)
    if groups:
        write_atomically(folder / "results.json", document + "\n")
        write_atomically(folder / "results.csv", summary.as_csv(groups))
        write_atomically(folder / "results.md", summary.as_markdown(plan, groups))
        drawn: dict[str, list[tuple[plots.Plot, bytes]]] = {}
        for arena in dict.fromkeys(group.arena for group in groups):
            for plot in plots.plots(arena, [group for group in groups if group.arena == arena]):
                image = figure_bytes(plot.figure)
                write_atomically(folder / f"{plot.name}.png", image)
                drawn.setdefault(arena.slug, []).append((plot, image))
        write_atomically(folder / "report.html", as_page(plan, groups, drawn, results))
    return Results(plan, groups, results, folder)


def _versions() -> dict[str, str]:
    versions = {"rodeo": rodeo_env.__version__, "python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
