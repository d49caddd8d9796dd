"""Exact returns under the time limit, by backward induction on an array of [robot, bull] cells."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp

from rodeo_env import rules as r
from rodeo_env.jax.tables import Params
from rodeo_env.solver import MAX_HORIZON
from rodeo_env.utils import InputError, require_memory, whole_number

BYTES_PER_PAIR = 400  # the weights and their gradients
POSITIONS_AT_ONCE = 2048


def require_room(params: Params) -> None:
    if params.max_steps_in_episode is None:
        raise InputError("an exact return needs a time limit; make the env with `max_episode_steps=`")
    whole_number("the time limit of an exact return", params.max_steps_in_episode, 1, MAX_HORIZON)
    height, width = params.boards.shape[2:]
    per_pair = BYTES_PER_PAIR + 8 * math.isqrt(params.max_steps_in_episode)
    require_memory(per_pair * (height * width) ** 2, f"An exact return in JAX on {height} × {width} cells")


def level_return(params: Params, level: Any, probabilities: Callable[[Any, Any], jax.Array] | None) -> jax.Array:
    """`probabilities` are the policy's for a bull's cell and a robot's. With None, the robot plays its best."""
    count = math.prod(params.boards.shape[2:])
    robots, bulls = jnp.indices((count, count), jnp.int32)
    case, is_floor = params.bull_case(level, bulls, robots), ~params.boards[level, 0].ravel()
    outcomes = params.outcomes[case]
    goes_on, rewards = is_floor[robots] & is_floor[bulls] & (outcomes == r.PLAYING), jnp.asarray(r.REWARDS)[outcomes]
    replies = jnp.moveaxis(params.replies[case], 2, 0)
    is_made = params.moves[params.robot_case(level, bulls, robots)] == jnp.arange(len(r.STEPS))[:, None, None, None]
    is_start = params.starts[:, 0] == level
    if probabilities is None:
        weights = is_made.any(axis=3)
    else:
        # Where the game is over, the policy is shown the start: it need not know what else to do.
        _, first_bull, first_robot = params.starts[is_start.argmax()]
        asked = jnp.where(goes_on, bulls, first_bull).ravel(), jnp.where(goes_on, robots, first_robot).ravel()
        chances = jax.lax.map(jax.checkpoint(lambda pair: probabilities(*pair)), asked, batch_size=POSITIONS_AT_ONCE)
        # Scores that are no probabilities would give a plausible figure, and nothing can raise under `jit`.
        allowed = max(1e-3, 4 * float(jnp.finfo(jnp.result_type(chances, float)).eps))
        chances = chances.astype(replies.dtype)
        totals = chances.sum(axis=1, keepdims=True)
        is_sound = (abs(totals - 1) < allowed).all() & (chances >= 0).all()
        weights = (is_made * (chances / totals).reshape(count, count, -1)).sum(axis=3)

    def earlier(values: jax.Array) -> jax.Array:
        """Means are taken of differences, so that a weight's rounding is not multiplied by a whole return."""
        reached = rewards + jnp.where(goes_on, values, 0)
        onward = _shifted(reached, params.steps[list(params.reply_moves)], 1)
        after = reached + sum(chance * (each - reached) for chance, each in zip(replies, onward, strict=True))
        moved = _shifted(after, params.steps, 0)
        if probabilities is None:
            return reduce(
                jnp.maximum, (jnp.where(made, each, -jnp.inf) for made, each in zip(weights, moved, strict=True))
            )
        return after + sum(weights[move] * (moved[move] - after) for move in range(r.STAY))

    assert params.max_steps_in_episode
    values = _repeated(earlier, jnp.zeros_like(rewards), params.max_steps_in_episode)
    mean = jnp.where(is_start, values[params.starts[:, 2], params.starts[:, 1]], 0).sum() / is_start.sum()
    return mean if probabilities is None else jnp.where(is_sound, mean, jnp.nan)


def _shifted(table: jax.Array, steps: Any, axis: int) -> list[jax.Array]:
    """The table as seen from each step away. What lies off the corral has no weight."""
    most, count = int(abs(steps).max()), len(table)
    padded = jnp.pad(table, [(most, most) if each == axis else (0, 0) for each in range(2)])
    return [jax.lax.slice_in_dim(padded, most + step, most + step + count, axis=axis) for step in steps.tolist()]


def _repeated(work: Callable[[jax.Array], jax.Array], values: jax.Array, times: int) -> jax.Array:
    """In blocks that a gradient works out again, so that its memory grows only with the square root of `times`."""

    def loop(body: Callable[[jax.Array], jax.Array], count: int, start: jax.Array) -> jax.Array:
        step = jax.checkpoint(lambda each, _: (body(each), None), prevent_cse=False)
        return jax.lax.scan(step, start, length=count)[0]

    block = math.isqrt(times)
    return loop(work, times % block, loop(partial(loop, work, block), times // block, values))
