"""Exact returns under the time limit, by backward induction on an array of [robot, bull] cells."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rodeo_env.jax.tables import Params
from rodeo_env.rules import PLAYING, REWARDS, STAY, STEPS
from rodeo_env.solver import MAX_HORIZON
from rodeo_env.utils import InputError, require_memory, whole_number

BYTES_PER_PAIR = 400  # the weights and their gradients
POSITIONS_AT_ONCE = 2048  # that the policy is asked about

# A policy as a function: from the bull's cell and the robot's, the probability of each action.
CellPolicy = Callable[[Any, Any], jax.Array]


def require_room(params: Params) -> None:
    """Refuse an exact return that has no time limit, has too long a one, or cannot fit in memory."""
    if params.max_steps_in_episode is None:
        raise InputError("an exact return needs a time limit; make the env with `max_episode_steps=`")
    whole_number("the time limit of an exact return", params.max_steps_in_episode, 1, MAX_HORIZON)
    height, width = params.boards.shape[2:]
    per_pair = BYTES_PER_PAIR + 8 * math.isqrt(params.max_steps_in_episode)
    require_memory(per_pair * (height * width) ** 2, f"An exact return in JAX on {height} × {width} cells")


def level_return(params: Params, level: Any, policy: CellPolicy | None) -> jax.Array:
    """Compute a policy's exact mean return on one level, or the best possible return if `policy` is None.

    The return is NaN if the policy's answers are not probabilities.
    """
    n_cells = math.prod(params.boards.shape[2:])
    robots, bulls = jnp.indices((n_cells, n_cells), jnp.int32)
    bull_cases = params.bull_case(level, bulls, robots)
    is_floor = ~params.boards[level, 0].ravel()  # board 0 is the walls
    outcomes = params.outcomes[bull_cases]
    is_playing = is_floor[robots] & is_floor[bulls] & (outcomes == PLAYING)
    rewards = jnp.asarray(REWARDS)[outcomes]
    reply_probabilities = jnp.moveaxis(params.replies[bull_cases], 2, 0)
    moves = params.moves[params.robot_case(level, bulls, robots)]
    makes_move = moves == jnp.arange(len(STEPS))[:, None, None, None]  # by [move, robot, bull, action]
    is_start = params.starts[:, 0] == level  # a start is (level, bull, robot)

    if policy is None:
        can_make_move = makes_move.any(axis=3)
    else:
        # Where the game is over, the policy is shown the start: it need not know what else to do.
        _, start_bull, start_robot = params.starts[is_start.argmax()]
        shown_bulls = jnp.where(is_playing, bulls, start_bull).ravel()
        shown_robots = jnp.where(is_playing, robots, start_robot).ravel()
        probabilities, is_valid = _ask_policy(policy, shown_bulls, shown_robots, reply_probabilities.dtype)
        move_probabilities = (makes_move * probabilities.reshape(n_cells, n_cells, -1)).sum(axis=3)

    def backup(values: jax.Array) -> jax.Array:
        """Return the values with one more round to play."""
        # Means are taken of differences, so that a weight's rounding is not multiplied by a whole return.
        after_reply = rewards + jnp.where(is_playing, values, 0)
        by_reply = _shifted(after_reply, params.steps[list(params.reply_moves)], axis=1)
        after_move = after_reply + sum(
            probability * (value - after_reply)
            for probability, value in zip(reply_probabilities, by_reply, strict=True)
        )
        by_move = _shifted(after_move, params.steps, axis=0)
        if policy is None:
            options = (
                jnp.where(is_open, value, -jnp.inf) for is_open, value in zip(can_make_move, by_move, strict=True)
            )
            return reduce(jnp.maximum, options)
        return after_move + sum(move_probabilities[move] * (by_move[move] - after_move) for move in range(STAY))

    assert params.max_steps_in_episode
    values = _apply_repeatedly(backup, jnp.zeros_like(rewards), params.max_steps_in_episode)
    start_values = values[params.starts[:, 2], params.starts[:, 1]]  # by [robot, bull]
    mean = jnp.where(is_start, start_values, 0).sum() / is_start.sum()
    return mean if policy is None else jnp.where(is_valid, mean, jnp.nan)


def _ask_policy(policy: CellPolicy, bulls: jax.Array, robots: jax.Array, dtype: Any) -> tuple[jax.Array, jax.Array]:
    """Return the policy's answer for each position, scaled to sum to 1, and whether all were probabilities."""
    ask = jax.checkpoint(lambda cells: policy(*cells))
    answers = jax.lax.map(ask, (bulls, robots), batch_size=POSITIONS_AT_ONCE)
    # Scores that are no probabilities would give a plausible return, and nothing can raise under `jit`.
    epsilon = float(jnp.finfo(jnp.result_type(answers, float)).eps)
    tolerance = max(1e-3, 4 * epsilon)
    answers = answers.astype(dtype)
    totals = answers.sum(axis=1, keepdims=True)
    is_valid = (abs(totals - 1) < tolerance).all() & (answers >= 0).all()
    return answers / totals, is_valid


def _shifted(table: jax.Array, steps: np.ndarray, axis: int) -> list[jax.Array]:
    """Return the table as seen from each step away along one axis. What lies off the corral has no weight."""
    margin = int(abs(steps).max())
    n_cells = len(table)
    padding = [(0, 0), (0, 0)]
    padding[axis] = (margin, margin)
    padded = jnp.pad(table, padding)
    return [jax.lax.slice_in_dim(padded, margin + step, margin + step + n_cells, axis=axis) for step in steps.tolist()]


def _apply_repeatedly(function: Callable[[jax.Array], jax.Array], values: jax.Array, times: int) -> jax.Array:
    """Apply a function to its own result `times` times.

    The loop runs in blocks that a gradient works out again, so that its memory grows only with the root of `times`.
    """

    def loop(body: Callable[[jax.Array], jax.Array], count: int, initial: jax.Array) -> jax.Array:
        step = jax.checkpoint(lambda carry, _: (body(carry), None), prevent_cse=False)
        final, _ = jax.lax.scan(step, initial, length=count)
        return final

    block_size = math.isqrt(times)
    n_blocks, remainder = divmod(times, block_size)
    apply_block = partial(loop, function, block_size)
    values = loop(apply_block, n_blocks, values)
    return loop(function, remainder, values)
