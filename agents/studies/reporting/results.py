"""Write a study's report as JSON, CSV, Markdown, LaTeX and HTML, and return its results."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from rodeo_agents.studies.planning.plan import Plan, Scored
from rodeo_agents.studies.records import Failure, PlanRecord, Score
from rodeo_agents.studies.reporting import legends, summary, tables
from rodeo_agents.studies.reporting.digits import counted
from rodeo_agents.studies.reporting.headline import headline, unfinished_notice
from rodeo_agents.studies.reporting.latex import as_latex
from rodeo_agents.studies.reporting.summary import Group
from rodeo_agents.studies.running.worker import CRITIC_METRICS, software
from rodeo_agents.studies.storing import versions
from rodeo_agents.studies.storing.store import FIGURE_FORMATS, FORMAT
from rodeo_env.utils import csv_text, printable, to_json, write_atomically

# These stay in each run's own score.json.
BULKY_KEYS = {
    "format",
    "lost_rounds",
    "penned_in_round",
    "worst",
    "worst_levels",
    "by_level",
    "digest",
    "inputs",
    "lf_digests",
    "observation",
    "versions",
    "machine",
}
CURVE_COLUMNS = ("steps", "seconds", "gap", "expected_return", "capped_rounds", *CRITIC_METRICS, "sampled")
OUT_OF_DATE = (
    "This report is out of date, as are the tables and the plots in its folder. The study has been given more runs, "
    "which are not finished. If it was stopped, continue it with --resume."
)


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
        super().__init__()
        for run in document["runs"]:
            self.append({name: value for name, value in run.items() if name != "curve"})
        self.document = document
        self.folder = folder
        self.summary = document["summary"]
        self.across_games = document["across_games"]
        self.failures = document["failures"]
        self.unaccepted_edit: str | None = None
        self.tables: list[tables.Table] = []
        for game_groups in summary.by_game(groups).values():
            self.tables += tables.game_tables(game_groups)
        self.tables += tables.overall_tables(groups, self.across_games)


def write_results(
    plan: Plan,
    scored: Sequence[Scored],
    folder: Path,
    command: str,
    figure_format: str,
    notes: Sequence[str] = (),
    failures: Sequence[Failure] = (),
    missing_runs: int = 0,
) -> Results:
    """Write every file of a study's report into `folder`, and return the results.

    Args:
        plan: The study's games, agents and seeds.
        scored: Each run that has finished, with its score.
        folder: The study's folder.
        command: The command that would repeat the study.
        figure_format: The file format of the plots.
        notes: Sentences to add to the report's own notes.
        failures: The runs that failed.
        missing_runs: The number of planned runs that have no score. Any makes the study unfinished.
    """
    scored, version_notes = versions.numbered(scored)
    specs = {spec.name: spec for spec in plan.agents}
    specs |= {run.spec.name: run.spec for run, _ in scored}
    is_finished = missing_runs == 0
    groups = summary.group_scores(plan.tasks, list(specs.values()), scored, is_finished)
    across = summary.across_games(groups, is_finished)

    finished_runs = sum(not run.spec.is_published for run, _ in scored)
    unfinished = unfinished_notice(finished_runs, missing_runs)
    summary_lines = [unfinished] if unfinished else []
    summary_lines += headline(groups, across)
    all_notes = [*version_notes, *notes, *legends.published_protocol(groups), *_caveats(plan, scored)]
    all_notes += [*_budget_notes(groups), *_run_notes(groups)]
    run_rows = _run_rows(groups)
    document = {
        "format": FORMAT,
        "command": command,
        "versions": _software_versions(scored),
        "settings": _settings_as_run(plan, scored),
        "headline": "\n".join(summary_lines),
        "unfinished": unfinished,
        "notes": all_notes,
        "test_layouts": _test_layouts(plan),
        "summary": [group.record for group in groups],
        "across_games": across,
        "runs": run_rows,
        "failures": list(failures),
    }
    results = Results(groups, document, folder)

    write_atomically(folder / "results.json", to_json(document) + "\n")
    write_atomically(folder / "results.csv", csv_text(_all_keys(results.summary), results.summary))
    write_atomically(folder / "curves.csv", _curves_csv(run_rows))
    write_atomically(folder / "results.md", tables.as_markdown(summary_lines, results.tables, all_notes))
    latex = as_latex(groups, across, all_notes, unfinished) if groups else f"% {summary_lines[0]}\n"
    write_atomically(folder / "results.tex", latex)

    # Imported late, or each process of a user's would load Matplotlib.
    from rodeo_agents.studies.reporting.page import write_page

    write_page(groups, document, folder, _plot_formats(folder, figure_format))
    return results


def mark_out_of_date(folder: Path) -> None:
    """Put a notice at the top of any report in a study's folder, for as long as the study has more runs to make."""
    notice = OUT_OF_DATE.encode()
    for name, marker, paragraph in (
        ("report.html", b"<body>\n", b'<p class="verdict failed">' + notice + b"</p>\n"),
        ("results.md", b"", b"**" + notice + b"**\n\n"),
    ):
        with suppress(FileNotFoundError):
            report = (folder / name).read_bytes()
            if notice not in report:
                write_atomically(folder / name, report.replace(marker, marker + paragraph, 1))


def row_of(score: Score) -> dict[str, Any]:
    """Return a run's row of results: its score without the bulky parts, and the steps to each gap of `MILESTONES`."""
    row = {key: value for key, value in score.items() if key not in BULKY_KEYS}
    return row | summary.milestones(score)


def _settings_as_run(plan: Plan, scored: Sequence[Scored]) -> PlanRecord:
    """Return the plan's settings, with the observations on which users' agents were scored.

    The plan has only the observation that such an agent was offered, and its code may have asked for another.
    """
    settings = plan.as_dict()
    for name, given in settings["agents"].items():
        if "observation" in given:
            kinds = {score["observation"] for run, score in scored if run.spec.name == name and "observation" in score}
            settings["agents"][name] = given | {"observation": " and ".join(sorted(kinds)) or "not recorded"}
    return settings


def _run_rows(groups: list[Group]) -> list[dict[str, Any]]:
    """Return a row for each run, with the names and the swept settings that its group has in this report."""
    rows = []
    for group in groups:
        labels = {key: value for key, value in group.record.items() if key.startswith(("swept_", "published", "plans"))}
        for score in group.scores:
            renamed = score.copy()
            renamed["corral"] = group.task.label
            renamed["agent"] = group.spec.name
            rows.append(row_of(renamed) | labels)
    return rows


def _all_keys(rows: Sequence[Mapping[str, object]]) -> list[str]:
    """Return every key that any of the rows has, in the order of their first appearance."""
    return list(dict.fromkeys(chain.from_iterable(rows)))


def _curves_csv(runs: list[dict[str, Any]]) -> str:
    """Return `curves.csv`, which has a row for each point of each run's learning curve."""
    name_columns = ["corral", "agent", "seed"]
    label_columns = [key for key in _all_keys(runs) if key.startswith(("swept_", "published", "version"))]
    rows = []
    for run in runs:
        run_cells = {column: run.get(column) for column in [*name_columns, *label_columns]}
        run_cells["sampled"] = False  # only a point that was sampled has this key
        rows += [run_cells | point for point in run["curve"]]
    return csv_text([*name_columns, *CURVE_COLUMNS, *label_columns], rows)


def _plot_formats(folder: Path, requested: str) -> set[str]:
    """Return the formats in which to write the plots: the requested one, and any in which the folder already has plots.

    The existing plots are redrawn too, or they would show old results.
    """
    # Every game has a rounds plot, so that one stands for them all.
    return {suffix for suffix in FIGURE_FORMATS if suffix == requested or any(folder.glob(f"*-rounds.{suffix}"))}


def _test_layouts(plan: Plan) -> dict[str, dict[str, int]]:
    """Count, for each kind of test level, the distinct walls and the levels that mirror a training level.

    The counts are the fields of `unseen.Layouts`. The result is empty unless the study is on generated levels.
    """
    counts = {}
    for task in plan.tasks:
        if task.test:
            # Not strict, since given corrals have a kind but no counts.
            for (kind, _), layouts in zip(task.test.by_kind, task.test.layouts, strict=False):
                counts[kind] = layouts._asdict()
    return counts


def _software_versions(scored: Sequence[Scored]) -> dict[str, str]:
    """Return the version of each package that made the runs. A grown or a merged study may have several of each.

    Published runs are left out. If no other run recorded its versions, return the installed ones.
    """
    recorded = [score["versions"] for run, score in scored if "versions" in score and not run.spec.is_published]
    by_package: dict[str, set[str]] = {}
    for run_versions in recorded or [software()]:
        for package, version in run_versions.items():
            by_package.setdefault(package, set()).add(version)
    return {package: " and ".join(sorted(used)) for package, used in by_package.items()}


def _caveats(plan: Plan, scored: Sequence[Scored]) -> list[str]:
    """Return notes on seconds that are missing or cannot be compared, and on test levels that are not unseen."""
    notes = []
    machines = summary.machines(scored)
    if len(machines) > 1:
        listed = "; ".join(machines)
        notes.append(f"The runs come from several machines ({listed}), so their seconds cannot be compared.")
    if any(run.spec.is_published for run, _ in scored):
        notes.append("Published agents come with Rodeo. They ran on another machine, so they have no seconds here.")
    for task in plan.tasks:
        if task.test and task.test.repeating:
            kinds = " and ".join(task.test.repeating)
            notes.append(
                f"The test levels are not unseen: this size has too few layouts of {kinds}, "
                "so they repeat the walls of training levels."
            )
    return notes


def _budget_notes(groups: list[Group]) -> list[str]:
    """Return a note for each learner whose runs took over 10% more or fewer steps than its budget."""
    notes = []
    for group in groups:
        if group.budget and group.off_budget_scores:
            steps_taken = [f"seed {score['seed']} took {score['steps']:,}" for score in group.off_budget_scores]
            notes.append(
                f"{group.title} on {group.task.label} is off its budget of {counted(group.budget, 'step')} by over "
                f"10%: {'; '.join(steps_taken)}."
            )
    return notes


def _run_notes(groups: list[Group]) -> list[str]:
    """Return a note for each cause of a sampled score, of a model that was not saved, or of a missing curve point."""
    counts: Counter[tuple[str, str]] = Counter()
    for group in groups:
        for score in group.scores:
            remarks = [*score.get("save_errors", ()), *score.get("curve_errors", ())]
            if "why_sampled" in score:
                remarks.append(f"the score was sampled, since {score['why_sampled']}.")
            for remark in remarks:
                counts[group.title, remark] += 1
    notes = []
    for (title, remark), count in counts.items():
        notes.append(f"In {counted(count, 'run')} of {title}, {printable(remark)}")
    return notes
