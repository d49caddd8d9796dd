"""What a worker does. It touches no disk: a checkpoint comes in, and a checkpoint or a score goes out."""

import math
import time
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from rodeo_agents.experiments.plan import FORMAT, Run
from rodeo_agents.experiments.scoring import Score, score_policy
from rodeo_agents.learner import Learner
from rodeo_agents.own import Built
from rodeo_agents.registry import agent_class, revive
from rodeo_agents.settings import Settings
from rodeo_agents.storage import Snapshot
from rodeo_env.adapters import diagnose
from rodeo_env.core import Game
from rodeo_env.envs import RodeoProcgenVectorEnv, RodeoVectorEnv
from rodeo_env.utils import InputError, PrecisionError

LEGS = 20
FIRST_LEG = 1 / 400  # of the budget; early legs grow from this, since most of the learning is early
GROWTH = 0.5
CURVE_LEVELS = 50  # of the unseen ones
WORST_POSITIONS = 10


class Finished(NamedTuple):
    """A run's score, and any other files for its folder."""

    score: dict[str, Any]
    files: dict[str, bytes]


def train_leg(run: Run, checkpoint: Snapshot | None) -> Snapshot:
    """Train up to the next checkpoint, and add an exact point to the learning curve."""
    _compile(run.kind)
    agent, game = _revived(checkpoint) if checkpoint else _new_learner(run), run.arena.game
    usual = max(agent.settings.BUDGET, agent.settings_class().for_game(game).steps)
    seconds, begun = agent.curve[-1]["seconds"] if agent.curve else 0.0, time.thread_time()
    agent.train_until(agent.steps + leg_steps(agent.steps, agent.settings.steps, usual))
    seconds += time.thread_time() - begun
    with threadpool_limits(1):  # so that sums are taken in the same order on every machine
        number = 0 if agent.steps == agent.schedule[1] else len(agent.curve)
        found = score_policy(game, run.arena.env(CURVE_LEVELS), agent, run.arena.limit)
        agent.curve.append(curve_point(run, Built(agent, game), found, agent.steps, seconds, number))
    return agent.snapshot()


def score(run: Run, checkpoint: Snapshot | None) -> Finished:
    """A learner is scored as it ended, never as it peaked."""
    game = run.arena.game
    agent = _revived(checkpoint) if checkpoint else agent_class(run.kind)(game)
    with threadpool_limits(1):
        return Finished(
            record_of(run, score_policy(game, run.arena.env(), agent, run.arena.limit), getattr(agent, "curve", [])), {}
        )


def curve_point(run: Run, built: Built, found: Score, steps: int, seconds: float, number: int) -> dict[str, Any]:
    """The critic's error takes longer than the gap, so only some points have it: number 0 always does."""
    game, point = run.arena.game, {"steps": steps, "seconds": seconds}
    point |= {name: getattr(found.result, name) for name in ("capped_rounds", "expected_return", "gap")}
    if found.why_sampled:
        return point | {"sampled": True}
    if not run.arena.levels and number % (2 if game.n_states < 100_000 else 6) == 0:
        with suppress(InputError, PrecisionError):
            error = diagnose(built.env, built.policy, start=game.start, bounded=True, gradient=False).critic_error
            point |= {"critic_error": error} if error < math.inf else {}
    return point


def record_of(run: Run, found: Score, curve: list[dict[str, Any]]) -> dict[str, Any]:
    """Everything that the results say of one run."""
    losses = found.lost_rounds()
    finite, infinite, limit = losses.by_cell() if losses else (np.empty(0), np.empty(0), None)
    return {
        "format": FORMAT,
        "corral": run.arena.label,
        "agent": run.kind,
        "seed": run.seed,
        "steps": curve[-1]["steps"] if curve else None,
        "seconds": curve[-1]["seconds"] if curve else None,
        **found.figures(),
        "curve": curve,
        "penned_in_round": found.penned_in_round(),
        "lost_rounds": {"finite": finite.tolist(), "infinite": infinite.tolist(), "limit": limit},
        "worst": [mistake.as_dict() for mistake in losses.worst(WORST_POSITIONS)] if losses else [],
    }


def leg_steps(done: int, budget: int, usual_budget: int) -> int:
    # However large the budget, a crash loses no more than a leg of the usual one.
    return math.ceil(min(min(budget, usual_budget) / LEGS, max(budget * FIRST_LEG, done * GROWTH)))


def _revived(checkpoint: Snapshot) -> Learner:
    agent = revive(checkpoint)
    for point in agent.curve:
        if "expected_return" in point:
            continue
        # Format 1 took the gap on capped rounds. Only without `lethal` is that the gap on returns too.
        if not agent.game.lethal:
            point["expected_return"] = -point["capped_rounds"]
        elif "gap" in point:
            point["capped_gap"] = point.pop("gap")
    return agent


def _new_learner(run: Run) -> Learner:
    assert isinstance(run.settings, Settings)
    game = run.arena.game
    build, source = (
        (RodeoProcgenVectorEnv, levels.keywords)
        if (levels := run.arena.levels)
        else (RodeoVectorEnv, {"corral": game.corral, **game.options})
    )
    env = build(1, run.arena.limit, **source)
    agent = agent_class(run.kind)(env, seed=run.seed, **asdict(run.settings))
    agent.plan(agent.settings.steps)
    return agent


@cache
def _compile(kind: str) -> None:
    """Keep the compiler's time off the curve against seconds."""
    small = {} if kind == "q-learning" else {"envs": 2, "rollout_steps": 2, "batch_size": 4}
    env = RodeoProcgenVectorEnv(num_levels=2) if kind == "levels-ppo" else Game("classic-5")
    agent_class(kind)(env, seed=0, **small).learn(1)
