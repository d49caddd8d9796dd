"""Draw the plots of results.md from the published runs of the default budgets."""

from dataclasses import replace
from pathlib import Path

from rodeo_agents.studies.planning.listener import Silence
from rodeo_agents.studies.planning.plan import Plan
from rodeo_agents.studies.planning.suites import games_of
from rodeo_agents.studies.planning.tasks import tasks_of
from rodeo_agents.studies.publishing import baselines_for
from rodeo_agents.studies.reporting.plots import plots
from rodeo_agents.studies.reporting.summary import group_scores
from rodeo_env.plots import saved

FOLDER = Path(__file__).parent / "images"
FILES = {  # by the plot's name in a study
    "all-games-gap": "suite-gap.png",
    "all-games-profiles": "suite-profiles.png",
    "classic-learning-steps": "learning.png",
}


def draw() -> None:
    """Save the plots. The runs are drawn as a study's own, since published ones get muted colours."""
    games = games_of(None, {}, "core")
    tasks = tasks_of(games, Silence())
    published, _ = baselines_for(Plan(tasks, [], []))
    specs = {run.spec.name: replace(run.spec, is_published=False) for run, _ in published}
    scored = [(replace(run, spec=specs[run.spec.name]), score) for run, score in published]
    groups = group_scores(tasks, list(specs.values()), scored, is_finished=True)
    remaining = dict(FILES)
    for plot in plots(groups):
        if plot.name in remaining:
            saved(plot.figure, FOLDER / remaining.pop(plot.name))
        if not remaining:
            return
    raise RuntimeError(f"a study has no plot named {' or '.join(remaining)}")


if __name__ == "__main__":
    draw()
