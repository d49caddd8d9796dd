"""Join stored studies into a new one, and draw it. Nothing is trained."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rodeo_agents.common import storage
from rodeo_agents.studies.planning.agent_specs import AgentSpec, agent_spec_in
from rodeo_agents.studies.planning.listener import Listener
from rodeo_agents.studies.planning.plan import Plan, Run, RunKey
from rodeo_agents.studies.planning.selection import Selection
from rodeo_agents.studies.planning.tasks import Task, source_in, tasks_of
from rodeo_agents.studies.planning.unseen import usual_count
from rodeo_agents.studies.publishing import baselines_for
from rodeo_agents.studies.reporting.palette import placed
from rodeo_agents.studies.reporting.results import FIGURE_FORMATS, Results, write_results
from rodeo_agents.studies.running import worker
from rodeo_agents.studies.running.driver import RunState
from rodeo_agents.studies.storing import store, versions
from rodeo_agents.studies.storing.replaced import files_of_run
from rodeo_agents.studies.storing.store import StoredRun, Study
from rodeo_env.core import Game
from rodeo_env.utils import InputError, claimed_folder, one_of


def merge(
    folders: Sequence[Path],
    out: Path | None,
    command: str,
    listener: Listener,
    *,
    selection: Selection,
    baselines: bool = False,
    accept_edits: bool = False,
    figure_format: str = "png",
) -> Results:
    """`out` becomes a study of its own, with a copy of each run, so that it can grow and be merged in turn."""
    one_of("format", figure_format, FIGURE_FORMATS)
    studies = [Study(folder) for folder in folders]
    with claimed_folder(out, "report", is_all_or_nothing=True) as out:
        stored = [run for study in studies for run in study.runs]
        firsts = {run.name: run for run in stored[::-1]}
        specs = placed(agent_spec_in(firsts[run.name].record) for run in stored)  # before --only leaves some out
        if not baselines:
            selection.require_known(list(specs.values()))
        stored = [run for run in stored if selection.keeps(specs[run.name])]
        if specs and not stored:
            raise InputError(f"--only must keep at least one of the studies' own rows: {', '.join(specs)}")
        if not any(map(_is_trained, stored)):
            raise InputError(f"{' and '.join(map(str, folders))}: no run has finished; go on with --resume first")
        for each in stored:
            _require_comparable(firsts[each.name], each)
        tasks, seeds = _tasks(stored, listener), sorted({run.identity["seed"] for run in stored} - {None}) or [0]
        plan = Plan(list(dict.fromkeys(tasks)), [each for each in specs.values() if selection.keeps(each)], seeds)
        published, notes = baselines_for(plan) if baselines else ([], [])
        rivals = list({run.spec.name: run.spec for run, _ in published}.values())
        shown = selection.applied([*specs.values(), *rivals])
        plan = replace(plan, agents=[each for each in shown.values() if not each.is_published])
        runs = [_run_of(each, task, shown[each.name], plan) for each, task in zip(stored, tasks, strict=True)]
        readings = versions.readings_of((run, each.score) for run, each in zip(runs, stored, strict=True) if each.score)
        accepted = _accepted(readings, studies, accept_edits)
        work = _copied(runs, stored, out)
        commands = "\n".join(
            dict.fromkeys([*(c for s in studies for c in s.settings["command"].splitlines()), command])
        )
        defaults = {kind: kept for study in studies for kind, kept in study.earlier_defaults.items()}
        planned = dict.fromkeys([*_planned(studies, selection, specs, shown), *(job.run.key for job in work)])
        store.write_settings(out, plan, "compare", commands, defaults, accepted, planned)
        scored = [(job.run, job.score) for job in work if job.score]
        missing_runs = len(planned) - len(scored)
        notes += versions.notes_on_inputs(scored)
        notes += [f"{job.title} is left out, since its saved agent is damaged." for job in work if job.failure]
        if len(work) < len(stored) and versions.edits_among(readings):
            notes.append("Where two studies hold the same run in different versions, that of the first is kept.")
        scored += [
            (replace(run, spec=shown[run.spec.name]), score) for run, score in published if run.spec.name in shown
        ]
        plan = replace(plan, agents=list(shown.values()))
        return write_results(plan, scored, out, commands, figure_format, notes, missing_runs=missing_runs)


def _accepted(readings: list[versions.RunInputs], studies: list[Study], accept_edits: bool) -> versions.Edits:
    """Return the edits that the merged study accepts, or refuse a new one."""
    accepted = versions.joined(study.accepted for study in studies)
    if not accept_edits and (edit := versions.unaccepted_edit(readings, accepted)):
        raise InputError(
            f"{edit}; first bring each study up to date, by running its command with --resume --retrain, "
            "or pass --accept-edits to keep them all"
        )
    return versions.joined([accepted, versions.edits_among(readings)])


def _planned(
    studies: list[Study], selection: Selection, begun: dict[str, AgentSpec], shown: dict[str, AgentSpec]
) -> list[RunKey]:
    """List the runs that the studies planned for the rows that are kept, under those rows' new names."""
    planned = []
    for key in (key for study in studies for key in study.planned):
        if key.agent in shown:
            planned.append(key._replace(agent=shown[key.agent].name))
        elif key.agent not in begun and selection.keeps_name(key.agent):
            planned.append(key)
    return planned


def _run_of(stored: StoredRun, task: Task, spec: AgentSpec, plan: Plan) -> Run:
    run = plan.run(task, spec, stored.identity["seed"])
    if spec.kind and not stored.score and _is_trained(stored):
        return run  # today's code will score it
    return replace(run, stored_identity=run.identity | {"agent": stored.identity["agent"]})


def _copied(runs: list[Run], stored: list[StoredRun], out: Path) -> list[RunState]:
    """A run that two studies hold counts once."""
    work: dict[Path, RunState] = {}
    for run, each in sorted(zip(runs, stored, strict=True), key=lambda pair: not _is_trained(pair[1])):
        job = RunState(run, out / "agents" / run.task.slug / run.name)
        if work.setdefault(job.folder, job) is not job:
            continue
        for name in files_of_run(each.folder):
            (job.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(each.folder / name, job.folder / name)
        store.write_record(job.folder, run)
        job.recover()
        if not job.is_over and _is_trained(each) and run.spec.kind:
            job.save(worker.score(run, job.checkpoint))
    return list(work.values())


def _is_trained(run: StoredRun) -> bool:
    if run.score or not storage.holds_agent(run.folder):
        return True
    header = storage.read(run.folder).header
    return header["steps"] >= header["schedule"][1]


def _tasks(stored: list[StoredRun], listener: Listener) -> list[Task]:
    """That of each run."""
    sources: list[Any] = [source_in(run.identity["game"], run.record["corral_name"]) for run in stored]
    firsts: dict[Any, StoredRun] = {}
    for source, run in zip(sources, stored, strict=True):
        first = firsts.setdefault(source, run)
        _refuse(first, run, "they were not scored alike", first.identity["game"], run.identity["game"])
    if all(isinstance(source, Game) for source in firsts):
        tasks = tasks_of(list(firsts), listener)
    elif len(firsts) == 1:
        count = stored[0].identity["game"]["test_levels"] or usual_count(stored[0].identity["agent"].get("steps"))
        tasks = [Task.of_levels(sources[0], count)]
    else:
        first, other, *_ = firsts.values()
        raise InputError(
            f"{first.folder} and {other.folder} cannot be in one report, which holds either games or one set of levels"
        )
    limited = {
        s: replace(task, limit=firsts[s].identity["game"]["limit"]) for s, task in zip(firsts, tasks, strict=True)
    }
    return [limited[source] for source in sources]


def _require_comparable(first: StoredRun, other: StoredRun) -> None:
    """Two runs under one name. Our learners' settings may follow the game, so the first's are taken on the other's."""
    spec, game = agent_spec_in(first.record), source_in(other.identity["game"], other.record["corral_name"])
    was = spec.identity(game if isinstance(game, Game) else game.game_at(game.numbers[0]))
    states_observation = any(each.record["agent"].get("states_observation") for each in (first, other))
    was, now = (store.apart_from_code(each, states_observation) for each in (was, other.identity["agent"]))
    _refuse(first, other, f"they are other agents, and both are called {first.name}", was, now)


def _refuse(first: StoredRun, other: StoredRun, cause: str, was: dict[str, Any], now: dict[str, Any]) -> None:
    if changes := list(store.differences(was, now)):
        raise InputError(f"{first.folder} and {other.folder} cannot be compared, since {cause}: {'; '.join(changes)}")
