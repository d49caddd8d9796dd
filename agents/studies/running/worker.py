"""The training and scoring that a worker does.

A worker touches no disk: a checkpoint comes in, and a checkpoint or a score goes out. A learner trains in segments,
each of which ends in a checkpoint.
"""

import math
import platform
import time
from contextlib import suppress
from dataclasses import asdict
from functools import cache, partial
from importlib import metadata
from typing import Any, NamedTuple, cast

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
from rodeo_agents.studies.planning.agent_specs import LearnerSpec
from rodeo_agents.studies.planning.plan import Run
from rodeo_agents.studies.planning.tasks import Task
from rodeo_agents.studies.records import CurvePoint, LostRoundsRecord, Measurements
from rodeo_agents.user_code import BoundPolicy
from rodeo_env.adapters import diagnose
from rodeo_env.core import Game
from rodeo_env.envs import RodeoProcgenEnv, RodeoProcgenVectorEnv, RodeoVectorEnv
from rodeo_env.evaluation import LostRounds
from rodeo_env.utils import InputError, PrecisionError

SEGMENTS = 20  # a segment is at most the budget divided by this
FIRST_SEGMENT = 1 / 400  # of the budget; early segments grow from this, since most of the learning is early
GROWTH = 0.5  # an early segment is this share of the steps so far
EARLIEST_POINT = 10_000  # steps; a large budget gets points from here on, where it can be compared with a small one
WORST_POSITIONS = 10  # how many mistakes a score lists
LARGE_GAME_STATES = 100_000  # from here on, fewer points of a curve have the critic's metrics
CRITIC_METRICS = (
    "critic_error",
    "critic_bias",
    "overestimation",
    "q_star_error",
    "explained_variance",
    "best_move_share",
)
LIBRARIES = ("gymnasium", "numpy", "numba", "scipy", "torch", "stable-baselines3", "sb3-contrib")  # of `software`


class Finished(NamedTuple):
    """The measurements of a finished run, and any other files for its folder, by name."""

    measurements: Measurements
    files: dict[str, bytes]


def is_trained(checkpoint: Snapshot) -> bool:
    """Return whether a checkpoint is from the end of its learner's training, which is step `schedule[1]`."""
    return checkpoint.header["steps"] >= checkpoint.header["schedule"][1]


def train_segment(run: Run, checkpoint: Snapshot | None) -> Snapshot:
    """Train one of our learners up to its next checkpoint, and add exact points to its learning curve."""
    _compile(run.spec.kind)
    task = run.task
    agent = _revived(checkpoint) if checkpoint else _new_learner(run)
    policy = BoundPolicy(agent, our_env(task))
    budget = agent.settings.steps
    usual_budget = max(agent.settings.BUDGET, agent.settings_class().for_game(task.game).steps)
    first_end = segment_steps(0, budget, usual_budget)
    end = agent.steps + segment_steps(agent.steps, budget, usual_budget)
    stops = [end] if checkpoint else [*_early_stops(first_end), end]
    for stop in stops:
        seconds = agent.curve[-1]["seconds"] if agent.curve else 0.0
        started = time.thread_time()
        agent.train_until(stop)
        seconds += time.thread_time() - started

        if stop != end:
            with_critic = False
        elif agent.steps == agent.schedule[1]:
            with_critic = True
        else:
            segments_done = sum(point["steps"] >= first_end for point in agent.curve)
            with_critic = is_critic_due(task, segments_done)
        with threadpool_limits(1):  # so that sums are taken in the same order on every machine
            evaluation = score_for_curve(task, policy)
            point = curve_point(task, policy, evaluation, agent.steps, seconds, with_critic)
            agent.curve.append(cast(dict[str, Any], point))
    return agent.snapshot()


def score(run: Run, checkpoint: Snapshot | None) -> Finished:
    """Score one of our agents. A learner is scored as it ended, never as it peaked."""
    env = our_env(run.task)
    agent = _revived(checkpoint) if checkpoint else agent_class(run.spec.kind or "")(env)
    with threadpool_limits(1):
        policy = BoundPolicy(agent, env)
        evaluation = final_score(run.task, policy)
        curve: Any = getattr(agent, "curve", [])
        return Finished(measure(run.task, policy, evaluation, curve), files={})


def our_env(task: Task) -> Any:
    """Return the game, or the env of levels, on which an agent of ours is scored."""
    return RodeoProcgenEnv(**task.source.keywords) if task.test else task.game


def final_score(task: Task, policy: BoundPolicy, **keywords: Any) -> Evaluation:
    """Score a policy on the task's game, or on all of its test levels. The keywords are those of `score_policy`."""
    if task.test:
        return unseen.score_on_levels(policy, task.test.numbers, task.limit, **keywords)
    return score_or_refuse(policy, task.game.start, task.limit, **keywords)


def score_for_curve(task: Task, policy: BoundPolicy, episodes: int = EPISODES) -> Evaluation:
    """Score a policy on the task's game, or on the first few of its test levels."""
    if task.test:
        return unseen.score_on_levels(policy, task.test.first(unseen.CURVE_LEVELS), task.limit, episodes=episodes)
    return score_policy(policy, task.game.start, task.limit, episodes=episodes)


def is_critic_due(task: Task, point_number: int) -> bool:
    """Return whether this point of a curve gets the critic's metrics. They take longer than the gap, so not all do."""
    interval = 2 if task.game.n_states < LARGE_GAME_STATES else 6
    return point_number % interval == 0


def curve_point(
    task: Task, policy: BoundPolicy, evaluation: Evaluation, steps: int | None, seconds: float, with_critic: bool
) -> CurvePoint:
    """Make a point of a learning curve. `with_critic` adds the critic's metrics, where they can be worked out."""
    result = evaluation.result
    point = CurvePoint(
        steps=steps,
        seconds=seconds,
        capped_rounds=result.capped_rounds,
        expected_return=result.expected_return,
        gap=result.gap,
    )
    if evaluation.why_sampled:
        point["sampled"] = True
    elif with_critic and not task.test:
        with suppress(InputError):  # most agents have no critic that can be read unasked
            point = with_critic_metrics(point, critic_metrics(task, policy))
    return point


def with_critic_metrics(point: CurvePoint, metrics: dict[str, Any]) -> CurvePoint:
    """Return a copy of a point that has these metrics of a critic, in place of any that it had."""
    others = {name: value for name, value in point.items() if name not in CRITIC_METRICS}
    return cast(CurvePoint, others | metrics)


def critic_metrics(task: Task, policy: BoundPolicy, **critic: Any) -> dict[str, float]:
    """Return what `diagnose` finds, without any metric that is infinite or cannot be worked out.

    If `critic_error` is such a metric, return none at all.

    `critic` has the keywords of `diagnose` that describe the critic. Without them, the agent's own is read.
    """
    keywords: Any = policy.keywords | critic | {"start": task.game.start, "bounded": True, "gradient": False}
    try:
        metrics = diagnose(policy.env, policy.policy, **keywords).as_dict()
    except PrecisionError:  # with a discount of 1, for a policy that seldom leaves a loop
        return {}
    if not math.isfinite(metrics["critic_error"]):
        return {}
    return {name: metrics[name] for name in CRITIC_METRICS if math.isfinite(metrics.get(name, math.nan))}


def measure(task: Task, policy: BoundPolicy, evaluation: Evaluation, curve: list[CurvePoint]) -> Measurements:
    """Work out everything that the results say of a run, from its final evaluation and its learning curve."""
    losses = evaluation.lost_rounds()
    lost_rounds = _lost_rounds_record(losses)
    measurements: dict[str, Any] = {
        "steps": curve[-1]["steps"] if curve else None,
        "seconds": curve[-1]["seconds"] if curve else None,
        **evaluation.metrics(),
    }
    if evaluation.why_sampled:
        measurements["why_sampled"] = evaluation.why_sampled
    if task.test:
        score_on = partial(unseen.score_on_levels, policy, limit=task.limit)
        measurements.update(unseen.level_details(task.test, evaluation, score_on))
    measurements["curve"] = curve
    measurements["penned_in_round"] = evaluation.penned_in_round()
    measurements["lost_rounds"] = lost_rounds
    mistakes = losses.worst(WORST_POSITIONS) if losses else []
    measurements["worst"] = [mistake.as_dict() for mistake in mistakes]
    measurements["machine"] = f"{platform.machine()} {get_host_cpu_name()}, {psutil.cpu_count()} cores"
    measurements["versions"] = software()
    return cast(Measurements, measurements)


def segment_steps(steps_done: int, budget: int, usual_budget: int) -> int:
    """Return the length of the next segment of training. `usual_budget` is the learner's default budget."""
    # However large the budget, a crash loses no more than a segment of the usual one.
    longest = min(budget, usual_budget) / SEGMENTS
    growing = max(budget * FIRST_SEGMENT, steps_done * GROWTH)
    return math.ceil(min(longest, growing))


@cache
def software() -> dict[str, str]:
    """Return the versions of Rodeo, of Python, and of the installed libraries that could change a result."""
    versions = {"rodeo": rodeo_env.__version__, "python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def _early_stops(first_end: int) -> list[int]:
    """List the first segment's extra points, from `EARLIEST_POINT` steps on: ..., a quarter of it, and a half."""
    stops = [first_end >> halvings for halvings in range(40, 0, -1)]
    return [stop for stop in stops if stop >= EARLIEST_POINT]


def _lost_rounds_record(losses: LostRounds | None) -> LostRoundsRecord:
    if not losses:
        return {"finite": [], "infinite": [], "limit": None}
    finite, infinite, limit = losses.by_cell()
    return {"finite": finite.tolist(), "infinite": infinite.tolist(), "limit": limit}


def _revived(checkpoint: Snapshot) -> Learner:
    """Return the learner that a checkpoint holds, with its curve in today's format."""
    agent = revive(checkpoint)
    upgrade_curve(agent.curve, agent.game)
    return agent


def _new_learner(run: Run) -> Learner:
    task = run.task
    env: RodeoProcgenVectorEnv | RodeoVectorEnv
    if task.test:
        env = RodeoProcgenVectorEnv(1, task.limit, **task.source.keywords)
    else:
        env = RodeoVectorEnv(1, task.limit, corral=task.game.corral, **task.game.options)
    assert isinstance(run.spec, LearnerSpec)
    settings = run.spec.settings_on(task.game)
    agent = agent_class(run.spec.kind or "")(env, seed=run.seed, **asdict(settings))
    agent.plan(agent.settings.steps)
    return agent


@cache
def _compile(kind: str) -> None:
    """Train a throwaway learner for a few steps, to keep the compiler's time off the curve against seconds."""
    small = {"envs": 2, "rollout_steps": 2, "batch_size": 4} if AGENTS[kind].needs_torch else {"steps": 8}
    env = RodeoProcgenVectorEnv(num_levels=2) if kind == "levels-ppo" else Game("classic-5")
    agent_class(kind)(env, seed=0, **small).learn(8)
