"""Our own runs on the suites, which the package carries so that nobody has to train them again."""

import json
import lzma
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rodeo_agents.common import migrations
from rodeo_agents.studies.planning import unseen
from rodeo_agents.studies.planning.agent_specs import AgentSpec, agent_spec_in
from rodeo_agents.studies.planning.plan import Plan, Run, RunKey, Scored
from rodeo_agents.studies.planning.suites import CORE, PUBLISHED_BUDGETS, SUITE_NAMES, UNSEEN
from rodeo_agents.studies.reporting.results import row_of
from rodeo_agents.studies.storing.store import Study, key_of, with_numbers
from rodeo_env.core import Game
from rodeo_env.envs import LevelSet
from rodeo_env.utils import InputError, one_of, to_json, write_atomically

FOLDER = Path(__file__).with_name("published_runs")
BUDGETS = {"core": PUBLISHED_BUDGETS, "unseen": ()}
NONE_PUBLISHED = (
    "there are no published baselines for these games; they are for those of --suite core, and for --suite unseen "
    f"with up to {unseen.TEST_LEVELS:,} test levels"
)


def published(suite: str = "core", steps: int | None = None) -> list[dict[str, Any]]:
    """Our own results on a suite.

    Args:
        suite: `"core"` or `"unseen"`.
        steps: On the core suite, 100,000 or 1,000,000. Left out, each learner has its default budget.

    Returns:
        A row for each run, like those of `compare`, with its `curve`, its `settings`, and the `versions` and the
        `machine` that it was made with. The seconds are that machine's.

    Raises:
        ValueError: There are no runs for that suite or that budget.
    """
    one_of("suite", suite, SUITE_NAMES)
    if steps is not None and steps not in BUDGETS[suite]:
        raise InputError(f"for the suite {suite}, steps must be one of {[*BUDGETS[suite], None]}, not {steps!r}")
    return [
        row_of(with_numbers(run["score"]))
        | {"settings": run["identity"]["agent"], "published": True, "plans": agent_spec_in(run).plans}
        | {name: run["score"][name] for name in ("versions", "machine")}
        for run in _read(suite, steps)
    ]


def require_baselines(games: Sequence[Game] | LevelSet, test_levels: int | None) -> None:
    if isinstance(games, LevelSet):
        is_published = games == LevelSet.of(**UNSEEN) and (test_levels or 0) <= unseen.TEST_LEVELS
    else:
        is_published = any(Game(**keywords) in games for keywords in CORE)
    if not is_published:
        raise InputError(NONE_PUBLISHED)


def baselines_for(plan: Plan) -> tuple[list[Scored], list[str]]:
    """The published runs on the plan's games and for its budget, without their seconds, and what to say of them."""
    test, tasks = plan.tasks[0].test, {_game_of(each.identity): each for each in plan.tasks}
    budget = max(filter(None, (each.given_budget for each in plan.agents)), default=None)
    agents, scored, larger = dict[str, AgentSpec](), [], defaultdict(set)
    for steps, run in _nearest("unseen" if test else "core", budget):
        task = tasks.get(_game_of(run["identity"]["game"]))
        if task is None or (test and test.count > unseen.TEST_LEVELS):
            continue
        spec = agents.setdefault(run["agent"]["name"], replace(agent_spec_in(run), is_published=True))
        untimed = {"seconds": None, "curve": [point | {"seconds": None} for point in run["score"]["curve"]]}
        score = with_numbers(run["score"]) | untimed
        if test:
            score = unseen.on_first_levels(score, test)
        scored.append((Run(task, spec, f"{spec.family}-published", run["identity"]["seed"]), score))
        if steps != budget and score["steps"] not in (None, budget):
            larger[steps].add(spec.family)
    if not scored:
        raise InputError(NONE_PUBLISHED)
    notes = []
    for steps, names in larger.items():
        made_for = f"the nearest larger budget, {steps:,} steps" if steps else "the default budget"
        notes.append(
            f"Where {' or '.join(sorted(names))} has no published runs for {budget:,} steps, "
            f"these are the ones made for {made_for}."
        )
    if test and test.count < unseen.TEST_LEVELS:
        notes.append(
            f"The published gaps are on this study's {test.count:,} test levels of each kind. Their curves are on the "
            f"first {unseen.CURVE_LEVELS}, and their distributions of rounds on {unseen.TEST_LEVELS:,}."
        )
    return scored, notes


def publish(studies: Sequence[Path], suite: str, steps: int | None) -> None:
    """Put finished studies in the package, in place of the published runs of the same agents."""
    runs: list[dict[str, Any]] = [run.record | {"score": run.score} for study in studies for run in Study(study).runs]
    if not all(run["score"] for run in runs):
        raise InputError("some runs are not finished")
    earlier = _read_as_stored(suite, steps) if _path(suite, steps).exists() else []
    renewed = {run["agent"]["name"] for run in runs}
    runs += [run for run in earlier if run["agent"]["name"] not in renewed]
    places = {_key_of_run(run): place for place, run in enumerate(earlier)}
    runs.sort(key=lambda run: places.get(_key_of_run(run), len(places)))
    write_atomically(_path(suite, steps), lzma.compress(to_json(runs, indent=None).encode()))


def _key_of_run(run: dict[str, Any]) -> RunKey:
    return RunKey.of(run["identity"]["game"], run["agent"]["name"], run["identity"]["seed"])


def _nearest(suite: str, budget: int | None) -> Iterator[tuple[int | None, dict[str, Any]]]:
    """For each agent, the runs of the smallest published budget that is no smaller, each with that budget."""
    found: dict[str, int | None] = {}
    for steps in [*(each for each in BUDGETS[suite] if budget and each >= budget), None]:
        for run in _read(suite, steps):
            if found.setdefault(run["agent"]["name"], steps) == steps:
                yield steps, run


def _game_of(identity: dict[str, Any]) -> str:
    return key_of({name: value for name, value in identity.items() if name != "test_levels"})


def _path(suite: str, steps: int | None) -> Path:
    return FOLDER / (f"{suite}-{steps:.0f}.json.xz" if steps else f"{suite}.json.xz")


def _read(suite: str, steps: int | None) -> list[dict[str, Any]]:
    return list(map(migrations.upgraded_record, _read_as_stored(suite, steps)))


def _read_as_stored(suite: str, steps: int | None) -> list[dict[str, Any]]:
    return json.loads(lzma.decompress(_path(suite, steps).read_bytes()))
