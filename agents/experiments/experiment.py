"""From a plan to its results."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

from rodeo_agents.experiments import store
from rodeo_agents.experiments.arena import Arena, arenas_of, run_bytes
from rodeo_agents.experiments.calls import call
from rodeo_agents.experiments.driver import Job, finish
from rodeo_agents.experiments.entrants import Entrant, entrants_of
from rodeo_agents.experiments.listener import Listener, Silence
from rodeo_agents.experiments.plan import MOST_SEEDS, Plan
from rodeo_agents.experiments.pools import open_pool
from rodeo_agents.experiments.publishing import baselines_for
from rodeo_agents.experiments.results import Results, write_results
from rodeo_agents.experiments.suites import games_of
from rodeo_agents.experiments.unseen import usual_count
from rodeo_env.core import Corral, Game
from rodeo_env.envs import LevelSet
from rodeo_env.utils import InputError, claimed_folder, require_empty_folder, whole_number

USUAL_AGENTS = ("value-iteration", "q-learning", "ppo", "heuristic", "random")
USUAL_AGENTS_ON_LEVELS = ("ppo", "heuristic")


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
    jobs: int | None = None,
    scheduler: str | None = None,
    **rules: Any,
) -> Results:
    """`rodeo compare` as a function. It prints nothing, apart from a warning if a run fails.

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
        jobs: How many runs at a time. By default one for each core.
        scheduler: The address of a Dask scheduler to send the runs to.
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
    command = call("rodeo_agents.compare", agents, **{k: v for k, v in given.items() if v is not None}, **rules)
    with study_folder(None if out is None else Path(out), "compare", resume) as folder:
        entered = entrants_of(agents, steps, observation, sweep, isinstance(games, LevelSet), main)
        plan = plan_of(games, entered, seeds, test_levels, steps, Silence())
        results = run_experiment(plan, folder, "compare", command, Silence(), resume, jobs, scheduler, baselines)
    for failure in results.failures:
        warnings.warn(f"{failure['run']} failed: {failure['traceback'] or failure['error']}", RuntimeWarning, 2)
    return results


def plan_of(
    games: Sequence[Game] | LevelSet,
    agents: list[Entrant],
    seeds: Sequence[int],
    test_levels: int | None,
    steps: int | None,
    listener: Listener,
) -> Plan:
    if not isinstance(games, LevelSet):
        if test_levels is not None:
            raise InputError("--test-levels needs --levels, or --suite unseen")
        return Plan(arenas_of(games, listener), agents, seeds)
    budget = max(filter(None, (each.budget for each in agents)), default=steps)
    count = usual_count(budget) if test_levels is None else whole_number("test_levels", test_levels, 1, 100_000)
    listener.show("test levels", 0, None, "choosing and solving them")
    return Plan([Arena.of_levels(games, count)], agents, seeds)


def run_experiment(
    plan: Plan,
    folder: Path,
    job: str,
    command: str,
    listener: Listener,
    resume: bool = False,
    jobs: int | None = 1,
    scheduler: str | None = None,
    baselines: bool = False,
) -> Results:
    """The job `"train"` keeps its one run in the folder itself, and `"compare"` each run in a folder of its own."""
    is_begun, study = (folder / store.SETTINGS).exists(), None
    if resume and is_begun:
        study = store.Study(folder)
        if study.settings["job"] != job:
            raise InputError(
                f"cannot resume {folder} with this command, since `rodeo {study.settings['job']}` wrote it"
            )
        plan = study.continued(plan)
    elif resume:
        listener.note(f"There is nothing to resume in {folder}, so this starts from the beginning.")
    runs, published = plan.runs(), baselines_for(plan) if baselines else []
    begun, work = study.folders_of(runs) if study else {}, []
    taken = set(begun.values())
    for number, run in enumerate(runs):
        place = begun.get(number) or (folder if job == "train" else folder / "agents" / run.arena.slug / run.name)
        while number not in begun and place in taken:  # by a run that was begun under other names
            place = place.with_name(f"{place.name}-new")
        work.append(Job(run, place))
    needed = max(run_bytes(arena.game) for arena in plan.arenas)
    with closing(open_pool(jobs, scheduler, len(runs), needed, listener)) as pool:
        for number in begun:
            store.write_record(work[number].folder, runs[number])
        store.write_settings(folder, plan, job, command, study.earlier_defaults if study else {})
        finish(work, pool, listener)
        failures = [
            {"run": each.title, "error": each.failure, "traceback": each.traceback} for each in work if each.failure
        ]
        return write_results(
            plan, [*((e.run, e.score) for e in work if e.score), *published], folder, command, failures
        )


def study_folder(out: Path | None, job: str, resume: bool) -> AbstractContextManager[Path]:
    is_begun = out is not None and (out / store.SETTINGS).exists()
    if out and is_begun and not resume:
        require_empty_folder(out, ", or add --resume to go on")
    return claimed_folder(out, job, may_hold_work=is_begun)
