"""An env in the manner of gymnax. It only gathers from the tables and draws, so it states no rule."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from rodeo_env import rules as r
from rodeo_env.adapters import WrappedEnv
from rodeo_env.envs import Features, Observer
from rodeo_env.jax import spaces
from rodeo_env.jax.score import level_return, require_room
from rodeo_env.jax.tables import Params, params_of, row_and_column
from rodeo_env.utils import InputError, one_of, whole_number

SHOWN_KINDS = ("cells", "index", "features", "grid")  # those that `get_obs` works out


class State(NamedTuple):
    """A cell is `row * width + column`, and `level` counts from the set's first."""

    level: jax.Array
    bull: jax.Array
    robot: jax.Array
    time: jax.Array


def make(env_id: str = "Rodeo-v0", **keywords: Any) -> tuple["JaxEnv", Params]:
    """The JAX form of an env.

    Args:
        env_id: Any of Rodeo's Gymnasium ids. A set of levels must be finite, and all of them are made now.
        **keywords: Those of `gym.make`.

    Returns:
        The env, and the parameters that its methods take.

    Raises:
        ValueError: A keyword is wrong.
        TooLargeError: The tables cannot fit in memory.
    """
    wrapped = WrappedEnv(gym.make(env_id, **keywords))
    observer, starts, levels, _ = wrapped.setup
    one_of("in JAX, observation", observer.kind, SHOWN_KINDS)
    if levels:
        numbers = levels.finite_numbers()
        params = params_of(observer.game, map(levels.game_at, numbers), len(numbers), None, wrapped.limit)
    else:
        params = params_of(observer.game, [observer.game], 1, starts.states, wrapped.limit)
    return JaxEnv(observer, levels.numbers[0] if levels else None, params), params


class JaxEnv:
    """Its methods are pure, and work under `jit`, `vmap` and `scan`. Get one from `make`.

    Wherever `params` is None or left out, it is `default_params`.

    Attributes:
        default_params: Those that `make` returned with it.
        num_actions: 8, or 9 with `can_wait`.
    """

    def __init__(self, observer: Observer, first_level: int | None, params: Params) -> None:
        self._observer, self._first_level = observer, first_level
        self.default_params, self.num_actions = params, observer.game.n_actions

    def reset(self, key: jax.Array, params: Params | None = None) -> tuple[jax.Array, State]:
        """The first observation and the state of a new episode."""
        params = params or self.default_params
        state = _start(key, params)
        return self.get_obs(state, params), state

    def step(
        self, key: jax.Array, state: State, action: Any, params: Params | None = None
    ) -> tuple[Any, State, Any, Any, dict[str, Any]]:
        """Play one round, and begin a new episode if it ends this one.

        Nothing can raise under `jit`, so an action that is out of range plays the nearest one, and is paid NaN.

        Returns:
            The observation, the state, the reward, `done` and the info. That has `terminated`, `truncated`, the
            `action_mask` of the observation, and `final_observation`, which is what the step led to before any reset.
        """
        params = params or self.default_params
        level, bull, robot, time = state
        steps, valid = jnp.asarray(params.steps), jnp.clip(action, 0, self.num_actions - 1)
        robot += steps[params.moves[params.robot_case(level, bull, robot), valid]]
        # The last move that has any chance takes up the rounding.
        below = params.replies.cumsum(axis=1)
        thresholds = jnp.where(below < below[:, -1:], below, 2)[params.bull_case(level, bull, robot)]
        passed = thresholds <= jax.random.uniform(key)
        bull += steps[np.array(params.reply_moves)][passed.sum()]
        outcome, reached = params.outcomes[params.bull_case(level, bull, robot)], State(level, bull, robot, time + 1)
        limit = params.max_steps_in_episode
        terminated, truncated = outcome != r.PLAYING, reached.time >= limit if limit else jnp.array(False)
        done, fresh = terminated | truncated, _start(jax.random.fold_in(key, 1), params)
        state = jax.tree.map(partial(jnp.where, done), fresh, reached)
        info = {"terminated": terminated, "truncated": truncated, "final_observation": self.get_obs(reached, params)}
        reward = jnp.where(valid == action, jnp.asarray(r.REWARDS)[outcome], jnp.nan)
        return self.get_obs(state, params), state, reward, done, info | {"action_mask": self.action_mask(state, params)}

    def action_mask(self, state: State, params: Params | None = None) -> jax.Array:
        """Which actions are not blocked, as after a reset."""
        params = params or self.default_params
        return params.masks[params.robot_case(state.level, state.bull, state.robot)]

    def get_obs(self, state: State, params: Params | None = None) -> jax.Array:
        """What the Gymnasium env shows in this state."""
        params = params or self.default_params
        kind, (height, width) = self._observer.kind, params.boards.shape[2:]
        if kind == "index":
            count, bull, robot = self._observer.game.n_cells, params.numbers[state.bull], params.numbers[state.robot]
            return jnp.where(bull == robot, count * (count - 1), bull * (count - 1) + robot - (robot > bull))
        if kind == "grid":
            every_cell = np.arange(height * width).reshape(height, width)
            players = jnp.stack([state.bull, state.robot])[:, None, None] == every_cell
            return jnp.concatenate([params.boards[state.level], players]).astype(jnp.float32)
        cells = jnp.stack([*row_and_column(state.bull, width), *row_and_column(state.robot, width)])
        return cells if kind == "cells" else _features(cells, height, width)

    def expected_return(
        self, policy: Callable[[Any], Any], params: Params | None = None, level: Any = None
    ) -> jax.Array:
        """A policy's exact mean return under the time limit. It can be differentiated, and mapped over policies.

        Args:
            policy: From one observation, the probability of each action. If they are none, the return is NaN.
            params: The env's.
            level: On a set of levels, the number of one. By default the mean over all of them.

        Raises:
            ValueError: The env has no time limit, or the policy's answer has another shape.
            TooLargeError: The corral is too large.
        """
        params = params or self.default_params

        def probabilities(slot: Any, bull: Any, robot: Any) -> jax.Array:
            chances = jnp.asarray(policy(self.get_obs(State(slot, bull, robot, jnp.int32(0)), params)))
            if chances.shape != (self.num_actions,):
                raise InputError(
                    f"the policy must return {self.num_actions} probabilities, not the shape {chances.shape}"
                )
            return chances

        return self._mean(lambda slot: level_return(params, slot, partial(probabilities, slot)), params, level)

    def best_return(self, params: Params | None = None, level: Any = None) -> jax.Array:
        """The best `expected_return` of any policy, which may depend on the rounds left."""
        params = params or self.default_params
        return self._mean(lambda slot: level_return(params, slot, None), params, level)

    def action_space(self, params: Params | None = None) -> Any:
        """A space of gymnax's if that is installed, since trainers look for its classes, and else one like it."""
        return _spaces().Discrete(self.num_actions)

    def observation_space(self, params: Params | None = None) -> Any:
        """As `action_space`. `"cells"` is a `Box` of whole numbers."""
        space: Any = self._observer.space
        if self._observer.kind == "index":
            return _spaces().Discrete(int(space.n))
        if self._observer.kind == "cells":
            return _spaces().Box(0, int(space.nvec.max()) - 1, space.shape, np.int32)
        return _spaces().Box(float(space.low.min()), float(space.high.max()), space.shape, np.float32)

    def _mean(self, of_level: Callable[[Any], jax.Array], params: Params, level: Any) -> jax.Array:
        require_room(params)
        first, count = self._first_level, len(params.boards)
        if level is None:
            return of_level(0) if count == 1 else jax.lax.map(jax.checkpoint(of_level), jnp.arange(count)).mean()
        if first is None:
            raise InputError("level is for a set of levels, such as RodeoProcgen-v0")
        if not isinstance(level, jax.Array):
            whole_number("level", level, first, first + count - 1)
        return of_level(level - first)


def _start(key: jax.Array, params: Params) -> State:
    row = jax.random.randint(key, (), 0, len(params.starts)) if len(params.starts) > 1 else 0
    return State(*params.starts[row], time=jnp.int32(0))  # type: ignore[misc]


def _features(cells: jax.Array, height: int, width: int) -> jax.Array:
    offsets, sizes, side = cells[2:] - cells[:2], np.array([height, width, height, width]), 2 * Features.NEAR + 1
    near = jnp.where(
        abs(offsets).max() <= Features.NEAR, (offsets[0] + Features.NEAR) * side + offsets[1] + Features.NEAR, -1
    )
    hot = zip([*cells, *(offsets + sizes[:2] - 1), near], [*sizes, *(2 * sizes[:2] - 1), side * side], strict=True)
    parts = [
        *(value == np.arange(size) for value, size in hot),
        jnp.sign(offsets),
        2 * cells / np.maximum(sizes - 1, 1) - 1,
    ]
    return jnp.concatenate(parts, dtype=jnp.float32)


def _spaces() -> Any:
    return import_module("gymnax.environments.spaces") if find_spec("gymnax") else spaces
