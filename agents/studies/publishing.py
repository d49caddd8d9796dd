"""Our own runs on the suites, which the package carries so that nobody has to train them again."""

import json
import lzma
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from rodeo_agents.common import migrations
from rodeo_agents.studies.planning import unseen
from rodeo_agents.studies.planning.agent_specs import AgentSpec, agent_spec_in
from rodeo_agents.studies.planning.plan import Plan, Run, RunKey, Scored
from rodeo_agents.studies.planning.suites import CORE, PUBLISHED_BUDGETS, SUITE_NAMES, UNSEEN
from rodeo_agents.studies.records import GameIdentity, RunRecord, Score
from rodeo_agents.studies.reporting.digits import counted
from rodeo_agents.studies.reporting.results import row_of
from rodeo_agents.studies.storing.matching import key_of
from rodeo_agents.studies.storing.store import Study, decoded_score
from rodeo_env.core import Game
from rodeo_env.envs import LevelSet
from rodeo_env.utils import InputError, one_of, to_json, write_atomically

FOLDER = Path(__file__).with_name("published_runs")
BUDGETS = {"core": PUBLISHED_BUDGETS, "unseen": ()}  # by suite, beside each learner's default
NONE_PUBLISHED = (
    "there are no published baselines for these games; they exist for the games of --suite core, and for --suite "
    f"unseen with up to {unseen.TEST_LEVELS:,} test levels"
)


class PublishedRun(RunRecord):
    """A run as the package carries it: its `run.json`, with its `score.json` inside."""

    score: Score


def published(suite: str = "core", steps: int | None = None) -> list[dict[str, Any]]:
    """Return our own results on a suite.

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
    rows = []
    for run in _read(suite, steps):
        score = decoded_score(run["score"])
        details = {
            "settings": run["identity"]["agent"],
            "published": True,
            "plans": agent_spec_in(run).plans,
            "versions": score["versions"],
            "machine": score["machine"],
        }
        rows.append({**row_of(score), **details})
    return rows


def require_baselines(games: Sequence[Game] | LevelSet, test_levels: int | None) -> None:
    """Refuse games or levels of which none has published runs, or more test levels than those runs were scored on."""
    if isinstance(games, LevelSet):
        is_published = games == LevelSet.of(**UNSEEN) and (test_levels or 0) <= unseen.TEST_LEVELS
    else:
        is_published = any(Game(**keywords) in games for keywords in CORE)
    if not is_published:
        raise InputError(NONE_PUBLISHED)


def baselines_for(plan: Plan) -> tuple[list[Scored], list[str]]:
    """Return the published runs on the plan's games and for its budget, without their seconds, and notes on them.

    The budget is the largest that an agent was given; see `_runs_of_nearest_budget`. Refuse a plan that no run fits.
    """
    test = plan.tasks[0].test
    suite = "unseen" if test else "core"
    tasks = {_game_key(task.identity): task for task in plan.tasks}
    budget = max((spec.given_budget for spec in plan.agents if spec.given_budget), default=None)
    specs: dict[str, AgentSpec] = {}
    scored = []
    agents_by_other_budget = defaultdict(set)
    for published_budget, run in _runs_of_nearest_budget(suite, budget):
        task = tasks.get(_game_key(run["identity"]["game"]))
        if task is None or (test and test.count > unseen.TEST_LEVELS):
            continue
        spec = specs.setdefault(run["agent"]["name"], replace(agent_spec_in(run), is_published=True))
        score = _without_seconds(decoded_score(run["score"]))
        if test:
            score = unseen.on_first_levels(score, test)
        scored.append((Run(task, spec, f"{spec.family}-published", run["identity"]["seed"]), score))
        if published_budget != budget and score["steps"] not in (None, budget):
            agents_by_other_budget[published_budget].add(spec.family)
    if not scored:
        raise InputError(NONE_PUBLISHED)

    notes = []
    with_runs = {run.task.label for run, _ in scored}
    without_runs = [task.label for task in plan.tasks if task.label not in with_runs]
    if without_runs:
        notes.append(
            f"There are no published runs on {' or '.join(without_runs)}, so the published agents are left out of the "
            "results over all games. They are in the tables of the other games."
        )
    for other_budget, names in agents_by_other_budget.items():
        made_for = f"the nearest larger budget, {other_budget:,} steps" if other_budget else "the default budget"
        notes.append(
            f"Where {' or '.join(sorted(names))} has no published runs for a {budget:,}-step budget, the report uses "
            f"the runs made for {made_for}."
        )
    if test and test.count < unseen.TEST_LEVELS:
        notes.append(
            f"The published gaps are on this study's {counted(test.count, 'test level')} of each kind. The published "
            f"curves are on the first {unseen.CURVE_LEVELS}, and the distributions of rounds on "
            f"{unseen.TEST_LEVELS:,}."
        )
    return scored, notes


def publish(studies: Sequence[Path], suite: str, steps: int | None) -> None:
    """Put studies in the package, in place of the published runs of the same agents. Refuse a run with no score."""
    runs: list[PublishedRun] = []
    for folder in studies:
        for stored in Study(folder).runs:
            if not stored.score:
                raise InputError("some runs are not finished")
            runs.append({**stored.record, "score": stored.score})
    path = _path(suite, steps)
    earlier_runs = _read_as_stored(path) if path.exists() else []
    replaced_agents = {run["agent"]["name"] for run in runs}
    runs += [run for run in earlier_runs if run["agent"]["name"] not in replaced_agents]
    # A run keeps the position that it had, and new ones go last.
    positions = {_run_key(run): position for position, run in enumerate(earlier_runs)}
    runs.sort(key=lambda run: positions.get(_run_key(run), len(positions)))
    write_atomically(path, lzma.compress(to_json(runs, indent=None).encode()))


def _runs_of_nearest_budget(suite: str, budget: int | None) -> Iterator[tuple[int | None, PublishedRun]]:
    """Yield (published budget, run) for each agent's runs of the smallest published budget that is at least `budget`.

    Without such runs, or without a `budget`, an agent falls back on its default budget, which is given as None.
    """
    large_enough = [steps for steps in BUDGETS[suite] if budget and steps >= budget]
    budget_by_agent: dict[str, int | None] = {}
    for steps in [*large_enough, None]:
        for run in _read(suite, steps):
            chosen_budget = budget_by_agent.setdefault(run["agent"]["name"], steps)
            if chosen_budget == steps:
                yield steps, run


def _without_seconds(score: Score) -> Score:
    curve = [point | {"seconds": None} for point in score["curve"]]
    return score | {"seconds": None, "curve": curve}


def _run_key(run: PublishedRun) -> RunKey:
    return RunKey.of(run["identity"]["game"], run["agent"]["name"], run["identity"]["seed"])


def _game_key(identity: GameIdentity) -> str:
    """Return a key for a task that is the same whatever its number of test levels."""
    return key_of({name: value for name, value in identity.items() if name != "test_levels"})


def _path(suite: str, steps: int | None) -> Path:
    name = f"{suite}-{steps:.0f}" if steps else suite
    return FOLDER / f"{name}.json.xz"


def _read(suite: str, steps: int | None) -> list[PublishedRun]:
    """Return the published runs of one budget, in today's format."""
    runs = _read_as_stored(_path(suite, steps))
    return [cast(PublishedRun, migrations.upgraded_record(dict(run))) for run in runs]


def _read_as_stored(path: Path) -> list[PublishedRun]:
    return json.loads(lzma.decompress(path.read_bytes()))
