"""From a plan to its results."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rodeo_agents.choice import open_agent
from rodeo_agents.experiments.driver import Job, finish
from rodeo_agents.experiments.listener import Listener, Silence
from rodeo_agents.experiments.plan import Entrant, Plan, run_bytes
from rodeo_agents.experiments.pools import open_pool
from rodeo_agents.experiments.results import Results, publish
from rodeo_agents.experiments.suites import suite_games
from rodeo_agents.own import OwnAgent
from rodeo_agents.registry import AGENTS, require_installed
from rodeo_agents.settings import Settings
from rodeo_env.core import Corral, Game
from rodeo_env.envs import KINDS
from rodeo_env.utils import InputError, fresh_folder, one_of, whole_number

USUAL_AGENTS = ("value-iteration", "q-learning", "ppo", "heuristic", "random")
MOST_SEEDS = 10_000


def compare(
    agents: Sequence[Any] | Mapping[str, Any] = USUAL_AGENTS,
    corrals: Any = None,
    seeds: int | Sequence[int] = 1,
    steps: int | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    suite: str | None = None,
    observation: str = "cells",
    resume: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    **rules: Any,
) -> Results:
    """`rodeo compare` as a function. It prints nothing, apart from a warning if a run fails.

    Args:
        agents: Names as the command takes them, or objects: a policy, a function that builds one from `env`, `seed`
            or `make_env`, or one of our learners' settings. A dict gives each a name of your choice.
        corrals: Names, files, `Corral`s or whole `Game`s; the classic by default.
        seeds: How many seeds, counted from 0, or a list of them.
        steps: The budget of each learner that is not given its own.
        out: A new or empty folder for the report. By default, a new one under `runs/`.
        suite: A fixed list of games in place of `corrals`, such as `"core"`.
        observation: What agents of your own are shown.
        resume: Go on from what `out` holds.
        jobs: How many runs at a time. By default one for each core.
        scheduler: The address of a Dask scheduler to send the runs to.
        **rules: Keywords of `Game`, for the corrals that are no `Game` already.

    Returns:
        A list with a row for each run, which `pandas.DataFrame` takes as it is.

    Raises:
        ValueError: An argument is wrong, a start is hopeless, or `out` holds something else.
    """
    if suite is not None and (corrals is not None or rules):
        raise InputError("a suite sets the corrals and the rules, so leave those out")
    corrals = (
        [corrals or "classic"] if corrals is None or isinstance(corrals, str | os.PathLike | Corral | Game) else corrals
    )
    games = (
        suite_games(suite) if suite else [each if isinstance(each, Game) else Game(each, **rules) for each in corrals]
    )
    numbers = seeds if isinstance(seeds, Iterable) else range(whole_number("seeds", seeds, 1, MOST_SEEDS))
    plan = Plan.of(games, entrants(agents, steps, observation), list(numbers), Silence())
    folder = fresh_folder("compare") if out is None else Path(out)
    command = f"rodeo_agents.compare({list(plan.agents)}, seeds={plan.seeds}, steps={steps})"
    results = run_experiment(plan, folder, "compare", command, Silence(), resume, jobs, scheduler)
    for failure in results.failures:
        warnings.warn(f"{failure['run']} failed: {failure['traceback'] or failure['error']}", RuntimeWarning, 2)
    return results


def entrants(agents: Sequence[Any] | Mapping[str, Any], steps: int | None, observation: str) -> dict[str, Entrant]:
    """Each agent under its name, with `steps` as the budget of those that have none."""
    steps = None if steps is None else whole_number("steps", int(steps) if steps == steps // 1 else steps, 1)
    own: dict[str, Any] = {"observation": one_of("observation", observation, KINDS)} | (
        {"steps": steps} if steps else {}
    )
    kinds = {entry.settings_class: kind for kind, entry in AGENTS.items()}
    listed = [agents] if isinstance(agents, str) or not isinstance(agents, Mapping | Sequence) else agents
    found: dict[str, Entrant] = {}
    for name, agent in listed.items() if isinstance(listed, Mapping) else ((None, each) for each in listed):
        agent = os.fspath(agent) if isinstance(agent, os.PathLike) else agent
        if isinstance(agent, str) and agent in AGENTS:
            require_installed(agent)
            settings_class = AGENTS[agent].settings_class
            found[agent] = settings_class(steps=steps) if settings_class else None
        elif isinstance(agent, Settings):
            found[kinds[type(agent)]] = replace(agent, steps=agent.steps or steps)
        elif isinstance(agent, str):
            opened = open_agent(agent)
            found[name or agent] = (
                replace(opened, **own) if isinstance(opened, OwnAgent) else OwnAgent(agent, thing=opened, **own)
            )
        else:
            name = name or getattr(agent, "__name__", type(agent).__name__)
            name = f"{name} ({len(found) + 1})" if name in found else name
            found[name] = OwnAgent(name, thing=agent, **own)
    if not found:
        raise InputError("there must be at least one agent")
    return found


def run_experiment(
    plan: Plan,
    folder: Path,
    job: str,
    command: str,
    listener: Listener,
    resume: bool = False,
    jobs: int | None = 1,
    scheduler: str | None = None,
) -> Results:
    """The job `"train"` keeps its one run in the folder itself, and `"compare"` each run in a folder of its own."""
    with closing(
        open_pool(jobs, scheduler, len(plan.runs()), max(run_bytes(arena.game) for arena in plan.arenas), listener)
    ) as pool:
        plan = plan.claim(folder, job, command, resume, listener)
        try:
            lock = FileLock(folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"another command is still writing to {folder}") from None
        with lock:
            work = [
                Job(run, folder if job == "train" else folder / "agents" / run.arena.slug / run.name)
                for run in plan.runs()
            ]
            finish(work, pool, listener)
            return publish(plan, work, folder)
