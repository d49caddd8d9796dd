"""Write what a study found."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rodeo_agents.experiments import summary, tables
from rodeo_agents.experiments.plan import Plan
from rodeo_agents.experiments.store import FORMAT
from rodeo_agents.experiments.summary import Group, Scored
from rodeo_agents.experiments.worker import versions
from rodeo_env.utils import csv_text, to_json, write_atomically

# These stay in each run's own score.json.
BULKY = ("format", "lost_rounds", "penned_in_round", "worst", "worst_levels", "digest", "inputs", "versions", "machine")


class Results(list[dict[str, Any]]):
    """A row for each run that finished, so that `pandas.DataFrame(results)` is the table of them.

    Attributes:
        summary: A row for each agent on each game, with the medians over its seeds.
        across_games: With several games, a row for each agent with its interquartile mean gap.
        failures: The name, the error and the traceback of each run that failed.
        folder: Where the report, the tables and the trained agents are.
    """

    def __init__(self, groups: list[Group], document: dict[str, Any], folder: Path) -> None:
        super().__init__({name: value for name, value in run.items() if name != "curve"} for run in document["runs"])
        self.document, self.folder = document, folder
        self.summary, self.across_games, self.failures = (
            document[key] for key in ("summary", "across_games", "failures")
        )
        by_game = ([each for each in groups if each.arena == arena] for arena in dict.fromkeys(g.arena for g in groups))
        self.tables = [table for own in by_game for table in tables.tables_of(own)]
        self.tables += tables.tables_across(groups, self.across_games)


def write_results(
    plan: Plan,
    scored: Sequence[Scored],
    folder: Path,
    command: str,
    failures: Sequence[dict[str, Any]] = (),
    notes: Sequence[str] = (),
) -> Results:
    agents = list({each.name: each for each in [*plan.agents, *(run.entrant for run, _ in scored)]}.values())
    groups = summary.gather(plan.arenas, agents, scored)
    document: dict[str, Any] = {
        "format": FORMAT,
        "command": command,
        "versions": _versions(scored),
        "settings": plan.as_dict(),
        "notes": [*notes, *_notes(plan, scored)],
        "summary": [group.record for group in groups],
        "across_games": summary.across_games(groups),
        "runs": [
            row_of(score | {"corral": group.arena.label, "agent": group.entrant.name})
            | {name: value for name, value in group.record.items() if name.startswith(("swept_", "published"))}
            for group in groups
            for score in group.scores
        ],
        "failures": list(failures),
    }
    results = Results(groups, document, folder)
    if groups:
        from rodeo_agents.experiments import plots  # late, since every process of a user's would load Matplotlib
        from rodeo_agents.experiments.page import Picture, as_page
        from rodeo_env.plots import figure_bytes

        columns = list(dict.fromkeys(name for record in results.summary for name in record))
        write_atomically(folder / "results.json", to_json(document) + "\n")
        write_atomically(folder / "results.csv", csv_text(columns, results.summary))
        write_atomically(folder / "results.md", tables.as_markdown(results.tables, document["notes"]))
        drawn = []
        for plot in plots.plots(groups):
            drawn.append(Picture(plot, figure_bytes(plot.figure)))
            write_atomically(folder / f"{plot.name}.png", drawn[-1].png)
            plot.figure.clear()  # a suite has dozens
        write_atomically(folder / "report.html", as_page(groups, drawn, document))
    return results


def row_of(score: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in score.items() if key not in BULKY} | summary.milestones(score)


def _versions(scored: Sequence[Scored]) -> dict[str, str]:
    """Those with which the runs were made. A grown or a merged study may have several of each."""
    known = [score["versions"] for run, score in scored if "versions" in score and not run.entrant.is_published]
    known = known or [versions()]
    return {name: " and ".join(sorted({each[name] for each in known if name in each})) for own in known for name in own}


def _notes(plan: Plan, scored: Sequence[Scored]) -> list[str]:
    notes = []
    if len(machines := summary.machines(scored)) > 1:
        notes.append(f"The runs come from several machines ({'; '.join(machines)}), so no seconds are ranked.")
    if any(run.entrant.is_published for run, _ in scored):
        notes.append("Published agents come with Rodeo. They ran on another machine, so they have no seconds here.")
    for test in (arena.test for arena in plan.arenas if arena.test and arena.test.repeating):
        notes.append(
            f"The test levels are not unseen: this size has too few layouts of {' and '.join(test.repeating)}, "
            "so they repeat the walls of training levels."
        )
    return notes
