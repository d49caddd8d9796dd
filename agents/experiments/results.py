"""Write what an experiment found."""

import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import rodeo_env
from rodeo_agents.experiments import plots, summary
from rodeo_agents.experiments.driver import Job
from rodeo_agents.experiments.page import Picture, as_page
from rodeo_agents.experiments.plan import FORMAT, SETTINGS, Plan, read_document
from rodeo_env.plots import figure_bytes
from rodeo_env.utils import to_json, write_atomically

LIBRARIES = ("gymnasium", "numpy", "numba", "scipy", "torch", "stable-baselines3", "sb3-contrib")
BULKY = ("format", "lost_rounds", "penned_in_round", "worst", "digest")  # these stay in each run's own score.json


class Results(list[dict[str, Any]]):
    """A row for each run that finished, so that `pandas.DataFrame(results)` is the table of them.

    Attributes:
        summary: A row for each agent on each game, with the medians over its seeds.
        across_games: With several games, a row for each agent with its interquartile mean gap.
        failures: The name, the error and the traceback of each run that failed.
        folder: Where the report, the tables and the trained agents are.
    """

    def __init__(self, plan: Plan, groups: list[summary.Group], document: dict[str, Any], folder: Path) -> None:
        super().__init__({name: value for name, value in run.items() if name != "curve"} for run in document["runs"])
        self.plan, self.groups, self.document, self.folder = plan, groups, document, folder
        self.summary, self.across_games, self.failures = (
            document[key] for key in ("summary", "across_games", "failures")
        )


def publish(plan: Plan, jobs: list[Job], folder: Path) -> Results:
    scores = [job.score for job in jobs if job.score]
    groups = summary.gather(plan, scores)
    failures = [{"run": job.title, "error": job.failure, "traceback": job.traceback} for job in jobs if job.failure]
    results: dict[str, Any] = {
        "format": FORMAT,
        "command": read_document(folder / SETTINGS)["command"],
        "versions": _versions(),
        "settings": plan.as_dict(),
        "summary": [group.record for group in groups],
        "across_games": summary.across_games(plan, groups),
        "runs": [
            {key: value for key, value in score.items() if key not in BULKY} | summary.milestones(score)
            for score in scores
        ],
        "failures": failures,
    }
    document = to_json(results)
    if groups:
        write_atomically(folder / "results.json", document + "\n")
        write_atomically(folder / "results.csv", summary.as_csv(groups))
        write_atomically(folder / "results.md", summary.as_markdown(plan, groups, results["across_games"]))
        drawn = []
        for plot in plots.plots(plan, groups):
            drawn.append(Picture(plot, figure_bytes(plot.figure)))
            write_atomically(folder / f"{plot.name}.png", drawn[-1].png)
            plot.figure.clear()  # a suite has dozens
        write_atomically(folder / "report.html", as_page(plan, groups, drawn, results))
    return Results(plan, groups, results, folder)


def _versions() -> dict[str, str]:
    versions = {"rodeo": rodeo_env.__version__, "python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
