"""Join stored studies into a new one, and write its report. Nothing is trained."""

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
from rodeo_agents.studies.records import Edits
from rodeo_agents.studies.reporting.palette import placed
from rodeo_agents.studies.reporting.results import Results, write_results
from rodeo_agents.studies.running import worker
from rodeo_agents.studies.running.driver import RunState
from rodeo_agents.studies.storing import store, versions
from rodeo_agents.studies.storing.matching import apart_from_code, differences
from rodeo_agents.studies.storing.replaced import files_of_run
from rodeo_agents.studies.storing.store import FIGURE_FORMATS, StoredRun, Study
from rodeo_env.core import Game
from rodeo_env.envs import LevelSet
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
    """Merge the studies in `folders`, and write the report, as `rodeo report` does.

    `out` becomes a study of its own, with a copy of each run, so that it can grow and be merged in turn.
    """
    one_of("format", figure_format, FIGURE_FORMATS)
    studies = [Study(folder) for folder in folders]
    with claimed_folder(out, "report", is_all_or_nothing=True) as out:
        specs, stored_runs = _agents_and_runs(studies, selection, baselines)
        tasks = _task_of_each_run(stored_runs, listener)
        seeds = {stored.identity["seed"] for stored in stored_runs}
        plan = Plan(
            tasks=list(dict.fromkeys(tasks)),
            agents=[spec for spec in specs.values() if selection.keeps(spec)],
            seeds=sorted(seed for seed in seeds if seed is not None) or [0],
        )

        published, notes = baselines_for(plan) if baselines else ([], [])
        published_specs = {run.spec.name: run.spec for run, _ in published}
        selected = selection.apply([*specs.values(), *published_specs.values()])
        plan = replace(plan, agents=[spec for spec in selected.values() if not spec.is_published])
        pairs = [
            (_merged_run(stored, task, selected[stored.name], plan), stored)
            for stored, task in zip(stored_runs, tasks, strict=True)
        ]
        inputs = versions.inputs_of_scored((run, stored.score) for run, stored in pairs if stored.score)
        accepted_edits = _accepted_edits(inputs, studies, accept_edits)

        states = _copy_runs(pairs, out)
        commands = _all_commands(studies, command)
        planned = _planned_runs(studies, selection, specs, selected)
        planned += [state.run.key for state in states]
        planned = list(dict.fromkeys(planned))
        earlier_defaults: dict[str, dict[str, Any]] = {}
        for study in studies:
            earlier_defaults |= study.earlier_defaults
        store.write_settings(out, plan, "compare", commands, earlier_defaults, accepted_edits, planned)

        scored = [(state.run, state.score) for state in states if state.score]
        missing_runs = len(planned) - len(scored)
        notes += versions.notes_on_inputs(scored)
        notes += [f"{state.title} is left out, since its saved agent is damaged." for state in states if state.failure]
        if len(states) < len(stored_runs) and versions.edits_among(inputs):
            notes.append("Where two studies hold the same run in different versions, the first study's run is kept.")
        for run, score in published:
            if run.spec.name in selected:
                scored.append((replace(run, spec=selected[run.spec.name]), score))
        plan = replace(plan, agents=list(selected.values()))
        return write_results(plan, scored, out, commands, figure_format, notes, missing_runs=missing_runs)


def _agents_and_runs(
    studies: list[Study], selection: Selection, baselines: bool
) -> tuple[dict[str, AgentSpec], list[StoredRun]]:
    """Return the agents that have a stored run, by name, and the runs that the selection keeps.

    Refuse runs that conflict, and a selection that keeps no trained run or, without `baselines`, has an unknown name.
    """
    all_runs: list[StoredRun] = []
    for study in studies:
        all_runs += study.runs
    first_by_name: dict[str, StoredRun] = {}
    for stored in all_runs:
        first_by_name.setdefault(stored.name, stored)
    # Colours are given out before --only leaves some agents out, so that each keeps its own.
    specs = placed(agent_spec_in(first_by_name[stored.name].record) for stored in all_runs)
    if not baselines:
        selection.require_known(list(specs.values()))

    kept_runs = [stored for stored in all_runs if selection.keeps(specs[stored.name])]
    if specs and not kept_runs:
        raise InputError(f"--only must keep at least one of the studies' own rows: {', '.join(specs)}")
    if not any(map(_is_trained, kept_runs)):
        folders = " and ".join(str(study.folder) for study in studies)
        raise InputError(f"{folders}: no run has finished; continue with --resume first")
    for stored in kept_runs:
        _require_same_agent(first_by_name[stored.name], stored)
    return specs, kept_runs


def _task_of_each_run(stored_runs: list[StoredRun], listener: Listener) -> list[Task]:
    """Solve the games and return each run's task, with its stored time limit. Refuse runs that cannot be merged."""
    sources = [_source_of(stored) for stored in stored_runs]
    first_by_source: dict[Game | LevelSet, StoredRun] = {}
    for source, stored in zip(sources, stored_runs, strict=True):
        first = first_by_source.setdefault(source, stored)
        _require_equal(
            first, stored, "they were scored with different settings", first.identity["game"], stored.identity["game"]
        )

    games = [source for source in first_by_source if isinstance(source, Game)]
    if len(games) == len(first_by_source):
        tasks = tasks_of(games, listener)
    elif len(first_by_source) == 1 and isinstance(sources[0], LevelSet):
        identity = stored_runs[0].identity
        count = identity["game"]["test_levels"] or usual_count(identity["agent"].get("steps"))
        tasks = [Task.of_levels(sources[0], count)]
    else:
        first, other, *_ = first_by_source.values()
        raise InputError(
            f"{first.folder} and {other.folder} cannot be in one report, which holds either games or one set of levels"
        )

    task_by_source = {}
    for (source, first), task in zip(first_by_source.items(), tasks, strict=True):
        task_by_source[source] = replace(task, limit=first.identity["game"]["limit"])
    return [task_by_source[source] for source in sources]


def _merged_run(stored: StoredRun, task: Task, spec: AgentSpec, plan: Plan) -> Run:
    """Return a stored run as a run of the merged study. It keeps its agent's identity, unless it is scored now."""
    run = plan.run(task, spec, stored.identity["seed"])
    if spec.kind and not stored.score and _is_trained(stored):
        return run  # today's code will score it
    return replace(run, stored_identity=run.identity | {"agent": stored.identity["agent"]})


def _accepted_edits(inputs: list[versions.RunInputs], studies: list[Study], accept_edits: bool) -> Edits:
    """Return the edits that the merged study accepts. Without `accept_edits`, refuse one that no study accepted."""
    accepted = versions.join_edits(study.accepted_edits for study in studies)
    if not accept_edits:
        edit = versions.unaccepted_edit(inputs, accepted)
        if edit:
            raise InputError(
                f"{edit}; first bring each study up to date, by running its command with --resume --retrain, or pass "
                "--accept-edits to keep all the runs"
            )
    return versions.join_edits([accepted, versions.edits_among(inputs)])


def _copy_runs(pairs: list[tuple[Run, StoredRun]], out: Path) -> list[RunState]:
    """Copy the runs into the merged study, and score any of ours that is trained but has no score.

    A run that two studies hold is copied once: from the first in which it is trained, or else from the first.
    """
    states: dict[Path, RunState] = {}
    trained_first = sorted(pairs, key=lambda pair: not _is_trained(pair[1]))
    for run, stored in trained_first:
        folder = out / "agents" / run.task.slug / run.name
        if folder in states:
            continue
        for name in files_of_run(stored.folder):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(stored.folder / name, folder / name)
        store.write_record(folder, run)
        state = RunState(run, folder)
        state.recover()
        if not state.is_over and _is_trained(stored) and run.spec.kind:
            state.save(worker.score(run, state.checkpoint))
        states[folder] = state
    return list(states.values())


def _all_commands(studies: list[Study], command: str) -> str:
    """Return the commands that made the studies, and then this one, a line each and without repeats."""
    lines = []
    for study in studies:
        lines += study.settings["command"].splitlines()
    return "\n".join(dict.fromkeys([*lines, command]))


def _planned_runs(
    studies: list[Study], selection: Selection, begun: dict[str, AgentSpec], selected: dict[str, AgentSpec]
) -> list[RunKey]:
    """List the runs that the studies planned for the rows that are kept, under those rows' new names.

    `begun` has every agent with a stored run, and `selected` those that are kept. Both are keyed by the old names.
    """
    planned = []
    for study in studies:
        for key in study.planned:
            if key.agent in selected:
                planned.append(key._replace(agent=selected[key.agent].name))
            elif key.agent not in begun and selection.keeps_name(key.agent):
                planned.append(key)
    return planned


def _is_trained(stored: StoredRun) -> bool:
    """Return whether a run has no training left to go on with: it has a score, its final checkpoint, or none at all."""
    if stored.score or not storage.holds_agent(stored.folder):
        return True
    return worker.is_trained(storage.read(stored.folder))


def _source_of(stored: StoredRun) -> Game | LevelSet:
    return source_in(stored.identity["game"], stored.record["corral_name"])


def _require_same_agent(first: StoredRun, other: StoredRun) -> None:
    """Refuse two runs whose agents have one name, but differ in more than their code."""
    # Our learners' settings may follow the game, so the first's are worked out on the other's game.
    first_spec = agent_spec_in(first.record)
    source = _source_of(other)
    game = source if isinstance(source, Game) else source.game_at(source.numbers[0])
    states_observation = any(stored.record["agent"].get("states_observation") for stored in (first, other))
    first_agent = apart_from_code(first_spec.identity(game), states_observation)
    other_agent = apart_from_code(other.identity["agent"], states_observation)
    _require_equal(first, other, f"two different agents are both called {first.name}", first_agent, other_agent)


def _require_equal(
    first: StoredRun, other: StoredRun, cause: str, of_first: dict[str, Any], of_other: dict[str, Any]
) -> None:
    """Refuse to compare two runs if these parts of their identities differ."""
    changes = list(differences(of_first, of_other))
    if changes:
        raise InputError(f"{first.folder} and {other.folder} cannot be compared, since {cause}: {'; '.join(changes)}")
