"""What a worker does. It touches no disk: a checkpoint comes in, and a checkpoint or a score goes out."""

import math
import time
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from typing import Any

from threadpoolctl import threadpool_limits

from rodeo_agents.experiments.plan import FORMAT, Run
from rodeo_agents.learner import Learner
from rodeo_agents.registry import agent_class, revive
from rodeo_agents.storage import Snapshot
from rodeo_env.core import Game
from rodeo_env.envs import RodeoVectorEnv
from rodeo_env.evaluation import Report, diagnose, evaluate
from rodeo_env.utils import InputError, PrecisionError, TooLargeError

LEGS = 20
FIRST_LEG = 1 / 400  # of the budget; early legs grow from this, since most of the learning is early
GROWTH = 0.5
WORST_POSITIONS = 10


def train_leg(run: Run, checkpoint: Snapshot | None) -> Snapshot:
    """Train up to the next checkpoint, and add an exact point to the learning curve."""
    _compile(run.kind)
    agent = _revived(checkpoint) if checkpoint else _new_learner(run)
    seconds, begun = agent.curve[-1]["seconds"] if agent.curve else 0.0, time.thread_time()
    agent.train_until(
        agent.steps + _leg_steps(agent.steps, agent.settings, agent.settings_class().for_game(agent.game).steps)
    )
    seconds += time.thread_time() - begun
    with threadpool_limits(1):  # so that sums are taken in the same order on every machine
        report = evaluate(run.arena.game, agent, limit=run.arena.limit)
    figures = {name: getattr(report, name) for name in ("capped_rounds", "expected_return", "gap")}
    if agent.steps == agent.schedule[1] or len(agent.curve) % _checkpoints_per_diagnosis(run.arena.game) == 0:
        with threadpool_limits(1), suppress(InputError, PrecisionError):
            error = diagnose(run.arena.game, agent, bounded=True, gradient=False).critic_error
            figures |= {"critic_error": error} if error < math.inf else {}
    agent.curve.append({"steps": agent.steps, "seconds": seconds, **figures})
    return agent.snapshot()


def score(run: Run, checkpoint: Snapshot | None) -> dict[str, Any]:
    """Everything that the results say of one run. A learner is scored as it ended, never as it peaked."""
    game, limit = run.arena.game, run.arena.limit
    agent = _revived(checkpoint) if checkpoint else agent_class(run.kind)(game)
    curve = getattr(agent, "curve", [])
    with threadpool_limits(1):
        report = evaluate(game, agent, limit=limit)
        figures = report.as_dict(bounded=True)
        details: dict[str, Any] = {"lost_rounds": None, "worst": []}
        with suppress(TooLargeError):  # they take more memory than the gap, which must not be lost with them
            details = _losses(report)
    return {
        "format": FORMAT,
        "corral": run.arena.label,
        "agent": run.kind,
        "seed": run.seed,
        "steps": curve[-1]["steps"] if curve else None,
        "seconds": curve[-1]["seconds"] if curve else None,
        **figures,
        "curve": curve,
        "penned_in_round": report.rounds_distribution().tolist(),
        **details,
    }


def _checkpoints_per_diagnosis(game: Game) -> int:
    return 2 if game.n_states < 100_000 else 6


def _losses(report: Report) -> dict[str, Any]:
    losses = report.lost_rounds()
    finite, infinite, limit = losses.by_cell()
    return {
        "lost_rounds": {"finite": finite.tolist(), "infinite": infinite.tolist(), "limit": limit},
        "worst": [mistake.as_dict() for mistake in losses.worst(WORST_POSITIONS)],
    }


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
    assert run.settings
    game = run.arena.game
    env = RodeoVectorEnv(1, run.arena.limit, corral=game.corral, **game.options)
    agent = agent_class(run.kind)(env, seed=run.seed, **asdict(run.settings))
    agent.plan(agent.settings.steps)
    return agent


def _leg_steps(done: int, settings: Any, usual: int) -> int:
    # However large the budget, a crash loses no more than a leg of the default one.
    longest = min(settings.steps, max(settings.BUDGET, usual)) / LEGS
    return math.ceil(min(longest, max(settings.steps * FIRST_LEG, done * GROWTH)))


@cache
def _compile(kind: str) -> None:
    """Keep the compiler's time off the curve against seconds."""
    small = {} if kind == "q-learning" else {"envs": 2, "rollout_steps": 2, "batch_size": 4}
    agent_class(kind)(Game("classic-5"), seed=0, **small).learn(1)
