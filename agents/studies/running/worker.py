"""What a worker does. It touches no disk: a checkpoint comes in, and a checkpoint or a score goes out."""

import math
import platform
import time
from contextlib import suppress
from functools import cache, partial
from importlib import metadata
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import psutil
from llvmlite.binding import get_host_cpu_name
from threadpoolctl import threadpool_limits

import rodeo_env
from rodeo_agents.common.learner import Learner
from rodeo_agents.common.migrations import upgrade_curve
from rodeo_agents.common.registry import AGENTS, agent_class, revive
from rodeo_agents.common.storage import Snapshot
from rodeo_agents.scoring.scores import EPISODES, Evaluation, score_or_refuse, score_policy
from rodeo_agents.studies.planning import unseen
from rodeo_agents.studies.planning.tasks import Task
from rodeo_agents.user_code import BoundPolicy
from rodeo_env.adapters import diagnose
from rodeo_env.core import Game
from rodeo_env.envs import RodeoProcgenEnv, RodeoProcgenVectorEnv, RodeoVectorEnv
from rodeo_env.utils import InputError, PrecisionError

if TYPE_CHECKING:
    from rodeo_agents.studies.planning.plan import Run

SEGMENTS = 20
FIRST_SEGMENT = 1 / 400  # of the budget; early segments grow from this, since most of the learning is early
GROWTH = 0.5
EARLIEST_POINT = 10_000  # steps; a large budget gets points from here on, where it can be compared with a small one
WORST_POSITIONS = 10
CRITIC_METRICS = (
    "critic_error",
    "critic_bias",
    "overestimation",
    "q_star_error",
    "explained_variance",
    "best_move_share",
)
LIBRARIES = ("gymnasium", "numpy", "numba", "scipy", "torch", "stable-baselines3", "sb3-contrib")


class Finished(NamedTuple):
    """A run's score, and any other files for its folder."""

    score: dict[str, Any]
    files: dict[str, bytes]


def train_segment(run: "Run", checkpoint: Snapshot | None) -> Snapshot:
    """Train up to the next checkpoint, and add exact points to the learning curve."""
    _compile(run.spec.kind)
    agent, task = _revived(checkpoint) if checkpoint else _new_learner(run), run.task
    budget, built = agent.settings.steps, BoundPolicy(agent, our_env(task))
    usual = max(agent.settings.BUDGET, agent.settings_class().for_game(task.game).steps)
    first, end = segment_steps(0, budget, usual), agent.steps + segment_steps(agent.steps, budget, usual)
    earlier = [
        stop for halvings in range(40, 0, -1) if (stop := first >> halvings) >= EARLIEST_POINT and not checkpoint
    ]
    for stop in [*earlier, end]:
        seconds, begun = agent.curve[-1]["seconds"] if agent.curve else 0.0, time.thread_time()
        agent.train_until(stop)
        seconds += time.thread_time() - begun
        number = 0 if agent.steps == agent.schedule[1] else sum(point["steps"] >= first for point in agent.curve)
        with threadpool_limits(1):  # so that sums are taken in the same order on every machine
            found = score_for_curve(task, built)
            agent.curve.append(curve_point(task, built, found, agent.steps, seconds, number if stop == end else 1))
    return agent.snapshot()


def score(run: "Run", checkpoint: Snapshot | None) -> Finished:
    """A learner is scored as it ended, never as it peaked."""
    env = our_env(run.task)
    agent = _revived(checkpoint) if checkpoint else agent_class(run.spec.kind or "")(env)
    with threadpool_limits(1):
        built = BoundPolicy(agent, env)
        found = final_score(run.task, built)
        return Finished(record_of(run.task, built, found, getattr(agent, "curve", [])), {})


def our_env(task: Task) -> Any:
    """What an agent of ours is scored on."""
    return RodeoProcgenEnv(**task.source.keywords) if task.test else task.game


def final_score(task: Task, built: BoundPolicy, **keywords: Any) -> Evaluation:
    if task.test:
        return unseen.score_on_levels(built, task.test.numbers, task.limit, **keywords)
    return score_or_refuse(built, task.game.start, task.limit, **keywords)


def score_for_curve(task: Task, built: BoundPolicy, episodes: int = EPISODES) -> Evaluation:
    if task.test:
        return unseen.score_on_levels(built, task.test.first(unseen.CURVE_LEVELS), task.limit, episodes=episodes)
    return score_policy(built, task.game.start, task.limit, episodes=episodes)


def curve_point(
    task: Task, built: BoundPolicy, found: Evaluation, steps: int | None, seconds: float, number: int
) -> dict[str, Any]:
    """The critic's error takes longer than the gap, so only some points have it: number 0 always does."""
    game, point = task.game, {"steps": steps, "seconds": seconds}
    point |= {name: getattr(found.result, name) for name in ("capped_rounds", "expected_return", "gap")}
    if found.why_sampled:
        return point | {"sampled": True}
    if not task.test and number % (2 if game.n_states < 100_000 else 6) == 0:
        with suppress(InputError):  # most agents have no critic that can be read unasked
            point |= critic_metrics(task, built)
    return point


def critic_metrics(task: Task, built: BoundPolicy, **critic: Any) -> dict[str, float]:
    """Return what `diagnose` finds, without any metric that is infinite or cannot be worked out.

    `critic` has the keywords of `diagnose` that describe the critic. Without them, the agent's own is read.
    """
    keywords: Any = built.keywords | critic | {"start": task.game.start, "bounded": True, "gradient": False}
    try:
        metrics = diagnose(built.env, built.policy, **keywords).as_dict()
    except PrecisionError:  # with a discount of 1, for a policy that seldom leaves a loop
        return {}
    if not math.isfinite(metrics["critic_error"]):
        return {}
    return {name: metrics[name] for name in CRITIC_METRICS if math.isfinite(metrics.get(name, math.nan))}


def record_of(task: Task, built: BoundPolicy, found: Evaluation, curve: list[dict[str, Any]]) -> dict[str, Any]:
    """Everything that the results say of one run, but for its names."""
    losses = found.lost_rounds()
    finite, infinite, limit = losses.by_cell() if losses else (np.empty(0), np.empty(0), None)
    on_levels = partial(unseen.score_on_levels, built, limit=task.limit)
    return {
        "steps": curve[-1]["steps"] if curve else None,
        "seconds": curve[-1]["seconds"] if curve else None,
        **found.figures(),
        **(unseen.by_kind(task.test, found, on_levels) if task.test else {}),
        "curve": curve,
        "penned_in_round": found.penned_in_round(),
        "lost_rounds": {"finite": finite.tolist(), "infinite": infinite.tolist(), "limit": limit},
        "worst": [mistake.as_dict() for mistake in losses.worst(WORST_POSITIONS)] if losses else [],
        "machine": f"{platform.machine()} {get_host_cpu_name()}, {psutil.cpu_count()} cores",
        "versions": software(),
    }


def segment_steps(done: int, budget: int, usual_budget: int) -> int:
    # However large the budget, a crash loses no more than a segment of the usual one.
    return math.ceil(min(min(budget, usual_budget) / SEGMENTS, max(budget * FIRST_SEGMENT, done * GROWTH)))


@cache
def software() -> dict[str, str]:
    found = {"rodeo": rodeo_env.__version__, "python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found


def _revived(checkpoint: Snapshot) -> Learner:
    agent = revive(checkpoint)
    upgrade_curve(agent.curve, agent.game)
    return agent


def _new_learner(run: "Run") -> Learner:
    task = run.task
    source = task.source.keywords if task.test else {"corral": task.game.corral, **task.game.options}
    env = (RodeoProcgenVectorEnv if task.test else RodeoVectorEnv)(1, task.limit, **source)
    agent = agent_class(run.spec.kind or "")(env, seed=run.seed, **run.spec.settings_given)
    agent.plan(agent.settings.steps)
    return agent


@cache
def _compile(kind: str) -> None:
    """Keep the compiler's time off the curve against seconds."""
    small = {"envs": 2, "rollout_steps": 2, "batch_size": 4} if AGENTS[kind].needs_torch else {"steps": 8}
    env = RodeoProcgenVectorEnv(num_levels=2) if kind == "levels-ppo" else Game("classic-5")
    agent_class(kind)(env, seed=0, **small).learn(8)
