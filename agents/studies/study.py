"""The course of a study, from a request to its results."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from rodeo_agents.studies.planning.agent_specs import AgentSpec
from rodeo_agents.studies.planning.calls import call_as_python
from rodeo_agents.studies.planning.listener import Listener, Silence
from rodeo_agents.studies.planning.plan import MOST_SEEDS, Plan, Run
from rodeo_agents.studies.planning.requested_agents import agent_specs_of
from rodeo_agents.studies.planning.suites import games_of
from rodeo_agents.studies.planning.tasks import Task, run_bytes, tasks_of
from rodeo_agents.studies.planning.unseen import usual_count
from rodeo_agents.studies.publishing import baselines_for
from rodeo_agents.studies.records import Edits, Failure, Score
from rodeo_agents.studies.reporting.results import Results, mark_out_of_date, write_results
from rodeo_agents.studies.request import Request
from rodeo_agents.studies.running.driver import RunState, finish_runs
from rodeo_agents.studies.running.pools import open_pool
from rodeo_agents.studies.storing import store, versions
from rodeo_agents.studies.storing.matching import match_runs
from rodeo_agents.studies.storing.replaced import move_aside
from rodeo_agents.studies.storing.store import StoredRun, Study
from rodeo_agents.studies.storing.versions import RunInputs
from rodeo_env.core import Corral, Game
from rodeo_env.envs import LevelSet
from rodeo_env.utils import InputError, user_path, whole_number

USUAL_AGENTS = ("value-iteration", "q-learning", "ppo", "heuristic", "random")
USUAL_AGENTS_ON_LEVELS = ("ppo", "heuristic")

Begun = dict[int, StoredRun]  # the runs that the folder already holds, by their indices in the plan's runs


def compare(
    agents: Sequence[Any] | Mapping[str, Any] | None = None,
    corrals: Any = None,
    seeds: int | Sequence[int] = 1,
    steps: int | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    suite: str | None = None,
    levels: int | None = None,
    size: int | None = None,
    kind: str | Sequence[str] | None = None,
    test_levels: int | None = None,
    observation: str | None = None,
    batched: bool | None = None,
    main: bool | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    baselines: bool = False,
    resume: bool = False,
    retrain: bool = False,
    accept_edits: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    format: str = "png",
    **rules: Any,
) -> Results:
    """Train and score agents, and write a report, as `rodeo compare` does.

    It prints nothing, but warns of a failed run, an unsaved model or an edit.

    Args:
        agents: Names as the command takes them, or objects: a policy, a function that builds or trains one, or one
            of our learners' settings. A dict gives each a name of your choice. By default, the command's.
        corrals: Names, files, `Corral`s or whole `Game`s; the classic by default.
        seeds: How many seeds, counted from 0, or a list of them.
        steps: The budget of each learner that is not given its own.
        out: A new or empty folder for the report. By default, a new one under `runs/`.
        suite: `"core"` or `"unseen"`, in place of `corrals`.
        levels: Train on this many generated levels, and score on others.
        size: The side of each level; 7 by default.
        kind: One or more of `"open"`, `"rooms"` and `"maze"`; open by default.
        test_levels: How many of each kind are scored. By default 1,000, or fewer for a budget of under a million.
        observation: What agents of your own are shown; `"cells"` by default.
        batched: As for `evaluate`, for agents of your own. A line `batched = ...` in an agent's file overrides it.
        main: Whether the `__main__` block of a script among the agents is run first.
        sweep: For a setting of ours or a keyword of your builder, the values to try. Each combination gets a row.
        baselines: Put our published runs on the same games in the report.
        resume: Go on from what `out` holds. There may be more seeds, agents and games than it has.
        retrain: With `resume`, train again every run whose code or data differ from today's. The runs that this
            replaces are moved to `replaced/` in `out`.
        accept_edits: With `resume`, keep the stored runs of an agent that has been edited since.
        jobs: How many runs at a time. By default one for each core.
        scheduler: The address of a Dask scheduler to send the runs to.
        format: That of the figures: `"png"`, `"pdf"` or `"svg"`.
        **rules: Keywords of `Game`, for the corrals that are no `Game` already.

    Returns:
        A list with a row for each run, which `pandas.DataFrame` takes as it is.

    Raises:
        ValueError: An argument is wrong, a start is hopeless, or `out` holds something else.
    """
    if isinstance(corrals, str | os.PathLike | Corral | Game):
        corrals = [corrals]
    if not isinstance(seeds, Iterable):
        seeds = range(whole_number("seeds", seeds, 1, MOST_SEEDS))
    seeds = list(seeds)
    games = games_of(corrals, rules, suite, levels, size=size, kind=kind)
    on_levels = isinstance(games, LevelSet)
    if agents is None:
        agents = USUAL_AGENTS_ON_LEVELS if on_levels else USUAL_AGENTS

    # The report quotes a call that makes the same study again.
    options = {
        "corrals": corrals,
        "seeds": seeds,
        "steps": steps,
        "suite": suite,
        "levels": levels,
        "size": size,
        "kind": kind,
        "test_levels": test_levels,
        "observation": observation,
        "batched": batched,
        "main": main,
        "sweep": sweep,
        "baselines": baselines or None,
    }
    given_options = {name: value for name, value in options.items() if value is not None}
    request = Request(
        job="compare",
        command=call_as_python("rodeo_agents.compare", agents, **given_options, **rules),
        games=games,
        seeds=seeds,
        out=None if out is None else user_path(out),
        steps=steps,
        test_levels=test_levels,
        baselines=baselines,
        resume=resume,
        retrain=retrain,
        accept_edits=accept_edits,
        jobs=jobs,
        scheduler=scheduler,
        figure_format=format,
    )
    with request.claimed() as folder:
        specs = agent_specs_of(agents, steps, observation, sweep, on_levels, main, batched)
        results = run_study(request, specs, folder, Silence(), _warn)
    for failure in results.failures:
        details = failure["traceback"] or failure["error"]
        warnings.warn(f"{failure['run']} failed: {details}", RuntimeWarning, stacklevel=2)
    if results.unaccepted_edit:
        warnings.warn(results.unaccepted_edit, RuntimeWarning, stacklevel=2)
    return results


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def run_study(
    request: Request, agents: list[AgentSpec], folder: Path, listener: Listener, warn: Callable[[str], None]
) -> Results:
    """Run a study in a folder that has been claimed. `warn` is told at once of an edit, or of work that may be lost."""
    study = _open_study(request, folder, listener)
    plan = _plan(request, agents, study, listener)
    runs = plan.runs()
    published, notes = baselines_for(plan) if request.baselines else ([], [])

    # Decide which stored runs are kept. Nothing is written yet, so a refusal leaves the folder as it was.
    begun = match_runs(study, runs) if study else {}
    outdated_folders = []
    if request.retrain:
        for index in _outdated(plan.agents, runs, begun):
            outdated_folders.append(begun.pop(index).folder)
    stored_inputs = _stored_inputs(runs, begun)
    current_inputs = versions.current_inputs(_agents_at_work(runs, begun), stored_inputs)
    accepted_edits = _accepted_edits(request, stored_inputs, current_inputs, study)
    states = _run_states(runs, begun, folder, request.job)
    watcher = versions.EditWatcher(current_inputs, folder, runs_are_local=request.scheduler is None, warn=warn)

    def on_scored(run: Run, score: Score) -> None:
        for error in score.get("save_errors", ()):
            warn(f"{run.task.label} {run.name}: {error}")
        watcher.check(run, score)

    bytes_per_run = max(run_bytes(task.game) for task in plan.tasks)
    with closing(open_pool(request.jobs, request.scheduler, len(runs), bytes_per_run, listener)) as pool:
        _move_aside_old_runs(folder, outdated_folders, states, listener, warn)
        if len(begun) < len(runs):
            mark_out_of_date(folder)
        for index, stored in begun.items():
            if not stored.is_scored_again:
                store.write_record(stored.folder, states[index].run)
        earlier_defaults = study.earlier_defaults if study else {}
        planned = [run.key for run in runs]
        store.write_settings(folder, plan, request.job, request.command, earlier_defaults, accepted_edits, planned)
        finish_runs(states, pool, listener, on_scored)

    scored = [(state.run, state.score) for state in states if state.score]
    failures = [
        Failure(run=state.title, error=state.failure, traceback=state.traceback) for state in states if state.failure
    ]
    results = write_results(
        plan,
        [*scored, *published],
        folder,
        request.command,
        request.figure_format,
        [*notes, *versions.notes_on_inputs(scored)],
        failures,
        missing_runs=len(states) - len(scored),
    )
    if not request.accept_edits:
        edit = versions.unaccepted_edit(versions.inputs_of_scored(scored), accepted_edits)
        if edit:
            results.unaccepted_edit = f"while the study ran, {edit}; {versions.advice_after_an_edit(folder)}"
    return results


def _open_study(request: Request, folder: Path, listener: Listener) -> Study | None:
    """Return the study that the folder already holds, if any. Refuse one of another job (train or compare)."""
    if not (folder / store.SETTINGS).exists():
        if request.resume:
            listener.note(f"There is nothing to resume in {folder}, so this starts from the beginning.")
        return None
    study = Study(folder)
    if study.settings["job"] != request.job:
        raise InputError(f"cannot resume {folder} with this command, since `rodeo {study.settings['job']}` wrote it")
    return study


def _plan(request: Request, agents: list[AgentSpec], study: Study | None, listener: Listener) -> Plan:
    """Solve the games or the test levels, and return the plan. A study that goes on keeps its limits and defaults."""
    if isinstance(request.games, LevelSet):
        budget = max((spec.budget for spec in agents if spec.budget), default=request.steps)
        stored_count = study.test_levels if study else None
        count = request.test_levels or stored_count or usual_count(budget)
        listener.show("test levels", 0, None, "choosing and solving them")
        tasks = [Task.of_levels(request.games, count)]
    else:
        tasks = tasks_of(request.games, listener)
    plan = Plan(tasks, agents, request.seeds)
    return study.continued(plan) if study else plan


def _outdated(agents: list[AgentSpec], runs: list[Run], begun: Begun) -> list[int]:
    """Return the indices of the stored runs whose code or data differ from today's."""
    inputs_by_index = {}
    for index, stored in begun.items():
        if _holds_work(stored, runs[index]):
            inputs_by_index[index] = versions.inputs_of_run(runs[index], stored.identity, stored.score)
    return versions.outdated(agents, inputs_by_index)


def _stored_inputs(runs: list[Run], begun: Begun) -> list[RunInputs]:
    """List the code and files that the kept runs read. For a run that is scored again, list only its code."""
    all_inputs = []
    for index, stored in begun.items():
        if _holds_work(stored, runs[index]):
            score = None if stored.is_scored_again else stored.score
            all_inputs.append(versions.inputs_of_run(runs[index], stored.identity, score))
    return all_inputs


def _holds_work(stored: StoredRun, run: Run) -> bool:
    """Return whether a stored run is kept. Without a score, ours go on from a checkpoint, but a user's begin again."""
    return bool(stored.score or run.spec.kind)


def _agents_at_work(runs: list[Run], begun: Begun) -> list[AgentSpec]:
    """List the agents whose present version must agree with their stored runs: a user's, and ours with runs to make."""
    finished = {index for index, stored in begun.items() if stored.score}
    return [run.spec for index, run in enumerate(runs) if run.spec.kind is None or index not in finished]


def _accepted_edits(
    request: Request, stored_inputs: list[RunInputs], current_inputs: list[RunInputs], study: Study | None
) -> Edits:
    """Return the edits that are accepted from now on, which with `retrain` are none.

    Without `retrain` or `accept_edits`, refuse a new edit now, and not after hours of training.
    """
    if request.retrain:
        return {}  # every run that is left agrees with today's files
    accepted = study.accepted_edits if study else {}
    all_inputs = [*stored_inputs, *current_inputs]
    edit = None if request.accept_edits else versions.unaccepted_edit(all_inputs, accepted)
    if edit:
        # No undoing helps where the stored runs differ among themselves, or from a new release.
        editable = [inputs for inputs in current_inputs if versions.CODE in inputs.digests]
        fixed = [inputs for inputs in all_inputs if inputs not in editable]
        can_be_undone = not versions.unaccepted_edit(fixed, accepted)
        undo = "undo that, or " if can_be_undone else ""
        raise InputError(
            f"{edit}; {undo}add --retrain to retrain the runs made with other versions of the files, or "
            "--accept-edits to keep all the runs"
        )
    return versions.join_edits([accepted, versions.edits_among(all_inputs)])


def _run_states(runs: list[Run], begun: Begun, study_folder: Path, job: str) -> list[RunState]:
    """Return a state for each run, in the folder in which it was begun or else in a new one."""
    taken_folders = {stored.folder for stored in begun.values()}
    states = []
    for index, run in enumerate(runs):
        if index in begun:
            stored = begun[index]
            if stored.score and not stored.is_scored_again:
                run = replace(run, stored_identity=stored.identity)
            states.append(RunState(run, stored.folder, stored.is_scored_again))
        else:
            folder = study_folder if job == "train" else study_folder / "agents" / run.task.slug / run.name
            while folder in taken_folders:  # by a run that was begun under other names
                folder = folder.with_name(f"{folder.name}-new")
            states.append(RunState(run, folder))
    return states


def _move_aside_old_runs(
    folder: Path, outdated_folders: list[Path], states: list[RunState], listener: Listener, warn: Callable[[str], None]
) -> None:
    """Move away the runs that are trained again, so that nothing that they learned is written over."""
    if outdated_folders:
        aside = move_aside(folder, outdated_folders)
        listener.note(f"The runs that are trained again, {len(outdated_folders)} in all, have been moved to {aside}.")
    unreadable_folders = [state.folder for state in states if _has_unreadable_score(state)]
    if unreadable_folders:
        aside = move_aside(folder, unreadable_folders)
        warn(f"Runs whose scores cannot be read are trained again. Their files have been moved to {aside}.")


def _has_unreadable_score(state: RunState) -> bool:
    """Return whether this is a user's run whose `score.json` cannot be used, so that it must be trained again."""
    if state.run.spec.kind is not None or not (state.folder / store.SCORE).exists():
        return False
    return store.read_score(state.folder, state.run.identity) is None
