"""Write what a study found."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rodeo_agents.studies.planning.plan import Plan, Scored
from rodeo_agents.studies.reporting import summary, tables
from rodeo_agents.studies.reporting.headline import headline, unfinished_notice
from rodeo_agents.studies.reporting.latex import as_latex
from rodeo_agents.studies.reporting.summary import Group
from rodeo_agents.studies.running.worker import CRITIC_METRICS, software
from rodeo_agents.studies.storing import versions
from rodeo_agents.studies.storing.store import FORMAT
from rodeo_env.utils import csv_text, printable, to_json, write_atomically

FIGURE_FORMATS = ("png", "pdf", "svg")
REPORT_FILES = ("results.*", "curves.csv", "report.html", *(f"*.{each}" for each in FIGURE_FORMATS))
# These stay in each run's own score.json.
BULKY = {"format", "lost_rounds", "penned_in_round", "worst", "worst_levels", "by_level", "digest", "inputs"}
BULKY |= {"versions", "machine"}
CURVE_COLUMNS = ("steps", "seconds", "gap", "expected_return", "capped_rounds", *CRITIC_METRICS, "sampled")


class Results(list[dict[str, Any]]):
    """A row for each run that finished, so that `pandas.DataFrame(results)` is the table of them.

    Attributes:
        summary: A row for each agent on each game, with the medians over its seeds.
        across_games: With several games, a row for each agent with its interquartile mean gap.
        failures: The name, the error and the traceback of each run that failed.
        unaccepted_edit: What was edited while the study ran, if anything.
        folder: Where the report, the tables and the trained agents are.
    """

    def __init__(self, groups: list[Group], document: dict[str, Any], folder: Path) -> None:
        super().__init__({name: value for name, value in run.items() if name != "curve"} for run in document["runs"])
        self.document, self.folder = document, folder
        self.summary, self.across_games = document["summary"], document["across_games"]
        self.failures = document["failures"]
        self.unaccepted_edit: str | None = None
        self.tables = [table for own in summary.by_game(groups).values() for table in tables.tables_of(own)]
        self.tables += tables.tables_across(groups, self.across_games)


def write_results(
    plan: Plan,
    scored: Sequence[Scored],
    folder: Path,
    command: str,
    figure_format: str,
    notes: Sequence[str] = (),
    failures: Sequence[dict[str, Any]] = (),
    missing_runs: int = 0,
) -> Results:
    """Write the report. `missing_runs` counts the planned runs that have no score, which make a study unfinished."""
    scored, on_versions = versions.numbered(scored)
    agents = list({each.name: each for each in [*plan.agents, *(run.spec for run, _ in scored)]}.values())
    groups = summary.gather(plan.tasks, agents, scored, is_finished=not missing_runs)
    across = summary.across_games(groups, is_finished=not missing_runs)
    unfinished = unfinished_notice(sum(not run.spec.is_published for run, _ in scored), missing_runs)
    summary_lines = [unfinished] if unfinished else []
    summary_lines += headline(groups, across)
    document: dict[str, Any] = {
        "format": FORMAT,
        "command": command,
        "versions": _software(scored),
        "settings": plan.as_dict(),
        "headline": "\n".join(summary_lines),
        "unfinished": unfinished,
        "notes": [*on_versions, *notes, *_notes(plan, scored), *_on_budgets(groups), *_on_lost_work(groups)],
        "test_layouts": {
            kind: layouts._asdict()
            for test in filter(None, (task.test for task in plan.tasks))
            for (kind, _), layouts in zip(test.by_kind, test.layouts, strict=False)
        },
        "summary": [group.record for group in groups],
        "across_games": across,
        "runs": [
            row_of(score | {"corral": group.task.label, "agent": group.spec.name})
            | {name: value for name, value in group.record.items() if name.startswith(("swept_", "published", "plans"))}
            for group in groups
            for score in group.scores
        ],
        "failures": list(failures),
    }
    results = Results(groups, document, folder)
    columns = list(dict.fromkeys(name for record in results.summary for name in record))
    write_atomically(folder / "results.json", to_json(document) + "\n")
    write_atomically(folder / "results.csv", csv_text(columns, results.summary))
    write_atomically(folder / "curves.csv", _curves_csv(document["runs"]))
    write_atomically(folder / "results.md", tables.as_markdown(summary_lines, results.tables, document["notes"]))
    table = as_latex(groups, across, document["notes"], unfinished) if groups else f"% {summary_lines[0]}\n"
    write_atomically(folder / "results.tex", table)
    from rodeo_agents.studies.reporting.page import (
        write_page,  # late, or each process of a user's would load Matplotlib
    )

    # A figure that an earlier command wrote in another format must not stay behind, out of date.
    formats = {each for each in FIGURE_FORMATS if each == figure_format or any(folder.glob(f"*-rounds.{each}"))}
    write_page(groups, document, folder, formats)
    return results


def row_of(score: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in score.items() if key not in BULKY} | summary.milestones(score)


def _curves_csv(runs: list[dict[str, Any]]) -> str:
    labels = dict.fromkeys(name for run in runs for name in run if name.startswith(("swept_", "published", "version")))
    names = ["corral", "agent", "seed", *labels]
    rows = (
        {name: run.get(name) for name in names} | {"sampled": False} | point for run in runs for point in run["curve"]
    )
    return csv_text([*names[:3], *CURVE_COLUMNS, *labels], rows)


def _software(scored: Sequence[Scored]) -> dict[str, str]:
    """The versions with which the runs were made. A grown or a merged study may have several of each."""
    known = [score["versions"] for run, score in scored if "versions" in score and not run.spec.is_published]
    known = known or [software()]
    return {name: " and ".join(sorted({each[name] for each in known if name in each})) for own in known for name in own}


def _notes(plan: Plan, scored: Sequence[Scored]) -> list[str]:
    notes = []
    if len(machines := summary.machines(scored)) > 1:
        notes.append(
            f"The runs come from several machines ({'; '.join(machines)}), so their seconds cannot be compared."
        )
    if any(run.spec.is_published for run, _ in scored):
        notes.append("Published agents come with Rodeo. They ran on another machine, so they have no seconds here.")
    for test in (task.test for task in plan.tasks if task.test and task.test.repeating):
        notes.append(
            f"The test levels are not unseen: this size has too few layouts of {' and '.join(test.repeating)}, "
            "so they repeat the walls of training levels."
        )
    return notes


def _on_budgets(groups: list[Group]) -> list[str]:
    """Return a note for each learner whose runs took over 10% more or fewer steps than its budget."""
    notes = []
    for group in groups:
        if group.off_budget_scores:
            taken = [f"seed {score['seed']} took {score['steps']:,}" for score in group.off_budget_scores]
            notes.append(
                f"{group.title} on {group.task.label} is off its budget of {group.budget:,} steps "
                f"by over 10%: {'; '.join(taken)}."
            )
    return notes


def _on_lost_work(groups: list[Group]) -> list[str]:
    """Return a note for each cause of a model that was not saved, or of a curve that lacks points."""
    counts: dict[tuple[str, str], int] = defaultdict(int)
    for group in groups:
        for score in group.scores:
            for error in [*score.get("save_errors", ()), *score.get("curve_errors", ())]:
                counts[group.title, error] += 1
    return [
        f"In {count} {'run' if count == 1 else 'runs'} of {title}, {printable(error)}"
        for (title, error), count in counts.items()
    ]
