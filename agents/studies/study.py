"""From a request for a study to its results."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rodeo_agents.studies.planning.agent_specs import AgentSpec, agent_specs_of
from rodeo_agents.studies.planning.calls import call
from rodeo_agents.studies.planning.listener import Listener, Silence
from rodeo_agents.studies.planning.plan import MOST_SEEDS, Plan, Run
from rodeo_agents.studies.planning.suites import games_of
from rodeo_agents.studies.planning.tasks import Task, run_bytes, tasks_of
from rodeo_agents.studies.planning.unseen import usual_count
from rodeo_agents.studies.publishing import baselines_for, require_baselines
from rodeo_agents.studies.reporting.results import FIGURE_FORMATS, Results, write_results
from rodeo_agents.studies.running.driver import RunState, finish
from rodeo_agents.studies.running.pools import open_pool
from rodeo_agents.studies.storing import store, versions
from rodeo_agents.studies.storing.replaced import move_aside
from rodeo_env.core import Corral, Game
from rodeo_env.envs import LevelSet
from rodeo_env.utils import InputError, claimed_folder, one_of, require_empty_folder, whole_number

USUAL_AGENTS = ("value-iteration", "q-learning", "ppo", "heuristic", "random")
USUAL_AGENTS_ON_LEVELS = ("ppo", "heuristic")


@dataclass(frozen=True, kw_only=True)
class Request:
    """All that `compare` takes but the agents. Bad options are refused as it is made, before any slow work.

    The job `"train"` keeps its one run in the study's folder itself, and `"compare"` each run in a folder of its own.
    """

    job: str
    command: str
    games: Sequence[Game] | LevelSet
    seeds: Sequence[int]
    out: Path | None = None
    steps: int | None = None
    test_levels: int | None = None
    baselines: bool = False
    resume: bool = False
    retrain: bool = False
    accept_edits: bool = False
    jobs: int | None = 1
    scheduler: str | None = None
    figure_format: str = "png"

    def __post_init__(self) -> None:
        seeds = list(dict.fromkeys(whole_number("seed", seed, 0, 2**32 - 1) for seed in self.seeds))
        object.__setattr__(self, "seeds", seeds)
        if not self.games or not seeds:
            raise InputError("there must be at least one corral and one seed")
        if self.test_levels is not None:
            if not isinstance(self.games, LevelSet):
                raise InputError("--test-levels needs --levels, or --suite unseen")
            whole_number("test_levels", self.test_levels, 1, 100_000)
        if self.jobs not in (None, -1):
            whole_number("jobs", self.jobs, 1)
        if self.scheduler is not None and not self.scheduler.strip():
            raise InputError("--scheduler needs an address, such as tcp://127.0.0.1:8786")
        if self.resume and self.out is None:
            raise InputError("--resume needs the folder to go on from, as --out DIR")
        if self.accept_edits and not self.resume:
            raise InputError("--accept-edits is for a study that goes on, so it needs --resume")
        if self.retrain and not self.resume:
            raise InputError("--retrain is for a study that goes on, so it needs --resume")
        if self.retrain and self.accept_edits:
            raise InputError("--retrain replaces the runs of an edited agent, and --accept-edits keeps them; give one")
        one_of("format", self.figure_format, FIGURE_FORMATS)
        if self.baselines:
            require_baselines(self.games, self.test_levels)

    def claimed(self) -> AbstractContextManager[Path]:
        """The study's folder."""
        is_begun = self.out is not None and (self.out / store.SETTINGS).exists()
        if self.out and is_begun and not self.resume:
            require_empty_folder(self.out, ", or add --resume to go on")
        return claimed_folder(self.out, self.job, may_hold_work=is_begun)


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
    """`rodeo compare` as a function. It prints nothing, but warns of a failed run, an unsaved model or an edit.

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
    corrals = [corrals] if isinstance(corrals, str | os.PathLike | Corral | Game) else corrals
    seeds = list(seeds) if isinstance(seeds, Iterable) else list(range(whole_number("seeds", seeds, 1, MOST_SEEDS)))
    games = games_of(corrals, rules, suite, levels, size=size, kind=kind)
    if agents is None:
        agents = USUAL_AGENTS_ON_LEVELS if isinstance(games, LevelSet) else USUAL_AGENTS
    given = dict(corrals=corrals, seeds=seeds, steps=steps, suite=suite, levels=levels, size=size, kind=kind)  # noqa: C408
    given |= dict(test_levels=test_levels, observation=observation, main=main, sweep=sweep, baselines=baselines or None)  # noqa: C408
    request = Request(
        job="compare",
        command=call("rodeo_agents.compare", agents, **{k: v for k, v in given.items() if v is not None}, **rules),
        games=games,
        seeds=seeds,
        out=None if out is None else Path(out),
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
        specs = agent_specs_of(agents, steps, observation, sweep, isinstance(games, LevelSet), main)
        results = run_study(request, specs, folder, Silence(), _warn)
    for failure in results.failures:
        warnings.warn(f"{failure['run']} failed: {failure['traceback'] or failure['error']}", RuntimeWarning, 2)
    if results.unaccepted_edit:
        warnings.warn(results.unaccepted_edit, RuntimeWarning, 2)
    return results


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, 2)


def run_study(
    request: Request, agents: list[AgentSpec], folder: Path, listener: Listener, warn: Callable[[str], None]
) -> Results:
    """Run a study in a folder that has been claimed. `warn` is told at once of an edit, or of work that may be lost."""
    study = store.Study(folder) if (folder / store.SETTINGS).exists() else None
    if study and study.settings["job"] != request.job:
        raise InputError(f"cannot resume {folder} with this command, since `rodeo {study.settings['job']}` wrote it")
    if request.resume and not study:
        listener.note(f"There is nothing to resume in {folder}, so this starts from the beginning.")
    plan = _plan(request, agents, study, listener)
    runs, (published, notes) = plan.runs(), baselines_for(plan) if request.baselines else ([], [])
    begun = study.matched(runs) if study else {}
    outdated = _outdated(plan, begun) if request.retrain else []
    replaced = [begun.pop(number).folder for number in outdated]
    earlier = _stored_readings(runs, begun)
    today = versions.readings_now(_agents_at_work(runs, begun), earlier)
    accepted = _accepted(request, earlier, today, study.accepted if study else {})
    work = _jobs(runs, begun, folder, request.job)
    watcher = versions.EditWatcher(today, folder, request.scheduler is None, warn)

    def on_scored(run: Run, score: dict[str, Any]) -> None:
        for error in score.get("save_errors", ()):
            warn(f"{run.task.label} {run.name}: {error}")
        watcher.check(run, score)

    needed = max(run_bytes(task.game) for task in plan.tasks)
    with closing(open_pool(request.jobs, request.scheduler, len(runs), needed, listener)) as pool:
        if replaced:
            aside = move_aside(folder, replaced)
            listener.note(f"The runs that are trained again, {len(replaced)} in all, have been moved to {aside}.")
        if unreadable := [each.folder for each in work if _has_unreadable_score(each)]:
            aside = move_aside(folder, unreadable)
            warn(f"Runs whose scores cannot be read are trained again. Their files have been moved to {aside}.")
        for number, stored in begun.items():
            if not stored.is_scored_again:
                store.write_record(stored.folder, work[number].run)
        defaults = study.earlier_defaults if study else {}
        store.write_settings(folder, plan, request.job, request.command, defaults, accepted, (run.key for run in runs))
        finish(work, pool, listener, on_scored)
    scored = [(each.run, each.score) for each in work if each.score]
    failures = [{"run": e.title, "error": e.failure, "traceback": e.traceback} for e in work if e.failure]
    results = write_results(
        plan,
        [*scored, *published],
        folder,
        request.command,
        request.figure_format,
        [*notes, *versions.notes_on_inputs(scored)],
        failures,
        missing_runs=len(work) - len(scored),
    )
    if not request.accept_edits and (edit := versions.unaccepted_edit(versions.readings_of(scored), accepted)):
        results.unaccepted_edit = f"while the study ran, {edit}; {versions.advice_after_an_edit(folder)}"
    return results


def _plan(request: Request, agents: list[AgentSpec], study: store.Study | None, listener: Listener) -> Plan:
    if isinstance(request.games, LevelSet):
        budget = max(filter(None, (each.budget for each in agents)), default=request.steps)
        count = request.test_levels or (study and study.test_levels) or usual_count(budget)
        listener.show("test levels", 0, None, "choosing and solving them")
        tasks = [Task.of_levels(request.games, count)]
    else:
        tasks = tasks_of(request.games, listener)
    plan = Plan(tasks, agents, request.seeds)
    return study.continued(plan) if study else plan


def _outdated(plan: Plan, begun: dict[int, store.StoredRun]) -> list[int]:
    """Return the numbers of the stored runs whose code or data differ from today's."""
    runs = plan.runs()
    readings = {}
    for number, stored in begun.items():
        if _holds_work(stored, runs[number]):
            inputs = (stored.score or {}).get("inputs", {})
            readings[number] = versions.reading_of(runs[number], stored.identity, inputs)
    return versions.outdated(plan.agents, readings)


def _stored_readings(runs: list[Run], begun: dict[int, store.StoredRun]) -> list[versions.RunInputs]:
    """List what the stored runs read, as far as new runs must agree with it."""
    readings = []
    for number, stored in begun.items():
        if _holds_work(stored, runs[number]):
            inputs = {} if stored.is_scored_again else (stored.score or {}).get("inputs", {})
            readings.append(versions.reading_of(runs[number], stored.identity, inputs))
    return readings


def _holds_work(stored: store.StoredRun, run: Run) -> bool:
    """Say whether a stored run goes into the results. Ours go on from a checkpoint, and a user's begin again."""
    return bool(stored.score or run.spec.kind)


def _agents_at_work(runs: list[Run], begun: dict[int, store.StoredRun]) -> list[AgentSpec]:
    """List the agents whose present version must agree with their stored runs: a user's, and ours with runs to make."""
    finished = {number for number, stored in begun.items() if stored.score}
    return [run.spec for number, run in enumerate(runs) if run.spec.kind is None or number not in finished]


def _accepted(
    request: Request, earlier: list[versions.RunInputs], today: list[versions.RunInputs], accepted: versions.Edits
) -> versions.Edits:
    """Return the edits that are accepted from now on. Refuse any other now, and not after hours of training."""
    if request.retrain:
        return {}  # every run that is left agrees with today's files
    readings = [*earlier, *today]
    if not request.accept_edits and (edit := versions.unaccepted_edit(readings, accepted)):
        # No undoing helps where the stored runs differ among themselves, or from a new release.
        editable = [each for each in today if versions.CODE in each.digests]
        is_undone = not versions.unaccepted_edit([each for each in readings if each not in editable], accepted)
        undo = "undo that, or " if is_undone else ""
        raise InputError(
            f"{edit}; {undo}add --retrain to train again the runs that differ from today's files, "
            "or --accept-edits to keep them all"
        )
    return versions.joined([accepted, versions.edits_among(readings)])


def _has_unreadable_score(job: RunState) -> bool:
    """Say whether a user's run must be trained again, which would write over what it learned."""
    if job.run.spec.kind is not None or not (job.folder / store.SCORE).exists():
        return False
    return store.read_score(job.folder, job.run.identity) is None


def _jobs(runs: list[Run], begun: dict[int, store.StoredRun], folder: Path, job: str) -> list[RunState]:
    taken, work = {stored.folder for stored in begun.values()}, []
    for number, run in enumerate(runs):
        if stored := begun.get(number):
            if stored.score and not stored.is_scored_again:
                run = replace(run, stored_identity=stored.identity)
            work.append(RunState(run, stored.folder, stored.is_scored_again))
            continue
        place = folder if job == "train" else folder / "agents" / run.task.slug / run.name
        while place in taken:  # by a run that was begun under other names
            place = place.with_name(f"{place.name}-new")
        work.append(RunState(run, place))
    return work
