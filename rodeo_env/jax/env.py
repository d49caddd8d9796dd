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

from rodeo_env.adapters import WrappedEnv
from rodeo_env.envs import Features, Observer
from rodeo_env.jax import spaces
from rodeo_env.jax.score import level_return, require_room
from rodeo_env.jax.tables import Params, params_of, row_and_column
from rodeo_env.rules import PLAYING, REWARDS
from rodeo_env.utils import InputError, one_of, whole_number

OBSERVATION_KINDS = ("cells", "index", "features", "grid")  # those that `get_obs` works out


class State(NamedTuple):
    """The state of an episode. A cell is `row * width + column`, and `level` counts from the set's first."""

    level: jax.Array
    bull: jax.Array
    robot: jax.Array
    time: jax.Array


def make(env_id: str = "Rodeo-v0", **keywords: Any) -> tuple["JaxEnv", Params]:
    """Make the JAX form of an env.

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
    one_of("in JAX, observation", observer.kind, OBSERVATION_KINDS)
    if levels:
        numbers = levels.finite_numbers()
        params = params_of(observer.game, map(levels.game_at, numbers), len(numbers), None, wrapped.limit)
        first_level = levels.numbers[0]
    else:
        params = params_of(observer.game, [observer.game], 1, starts.states, wrapped.limit)
        first_level = None
    return JaxEnv(observer, first_level, params), params


class JaxEnv:
    """A Rodeo env whose methods are pure, and work under `jit`, `vmap` and `scan`. Get one from `make`.

    Wherever `params` is None or left out, it is `default_params`.

    Attributes:
        default_params: The parameters that `make` returned with the env.
        num_actions: 8, or 9 with `can_wait`.
    """

    def __init__(self, observer: Observer, first_level: int | None, params: Params) -> None:
        self._observer = observer
        self._first_level = first_level  # None for an env of one game
        self.default_params = params
        self.num_actions = observer.game.n_actions

    def reset(self, key: jax.Array, params: Params | None = None) -> tuple[jax.Array, State]:
        """Return the first observation and the state of a new episode."""
        params = params or self.default_params
        state = _draw_start(key, params)
        return self.get_obs(state, params), state

    def step(
        self, key: jax.Array, state: State, action: Any, params: Params | None = None
    ) -> tuple[jax.Array, State, jax.Array, jax.Array, dict[str, jax.Array]]:
        """Play one round, and begin a new episode if it ends this one.

        Nothing can raise under `jit`, so an action that is out of range plays the nearest one, and is paid NaN.

        Returns:
            The observation, the state, the reward, `done` and the info. The info has `terminated`, `truncated`, the
            `action_mask` of the observation, and `final_observation`, which is what the step led to before any reset.
        """
        params = params or self.default_params
        valid_action = jnp.clip(action, 0, self.num_actions - 1)
        reached = _play_round(key, state, valid_action, params)
        outcome = params.outcomes[params.bull_case(reached.level, reached.bull, reached.robot)]
        reward = jnp.where(valid_action == action, jnp.asarray(REWARDS)[outcome], jnp.nan)

        limit = params.max_steps_in_episode
        terminated = outcome != PLAYING
        truncated = reached.time >= limit if limit else jnp.array(False)
        done = terminated | truncated
        new_start = _draw_start(jax.random.fold_in(key, 1), params)
        next_state = jax.tree.map(partial(jnp.where, done), new_start, reached)

        info = {
            "terminated": terminated,
            "truncated": truncated,
            "final_observation": self.get_obs(reached, params),
            "action_mask": self.action_mask(next_state, params),
        }
        return self.get_obs(next_state, params), next_state, reward, done, info

    def action_mask(self, state: State, params: Params | None = None) -> jax.Array:
        """Return which actions are not blocked in a state, such as the one after a reset."""
        params = params or self.default_params
        return params.masks[params.robot_case(state.level, state.bull, state.robot)]

    def get_obs(self, state: State, params: Params | None = None) -> jax.Array:
        """Return the observation that the Gymnasium env gives in this state."""
        params = params or self.default_params
        kind = self._observer.kind
        if kind == "index":
            return _index_observation(state, params, self._observer.game.n_cells)
        if kind == "grid":
            return _grid_observation(state, params)
        height, width = params.boards.shape[2:]
        cells = jnp.stack([*row_and_column(state.bull, width), *row_and_column(state.robot, width)])
        return cells if kind == "cells" else _features_observation(cells, height, width)

    def expected_return(
        self, policy: Callable[[Any], Any], params: Params | None = None, level: Any = None
    ) -> jax.Array:
        """Compute a policy's exact mean return under the time limit. It can be differentiated, and mapped.

        Args:
            policy: A function from one observation to the probability of each action. If its answers are not
                probabilities, the return is NaN.
            params: The env's parameters.
            level: On a set of levels, the number of one. By default the mean over all of them. A number that is a JAX
                array is not checked.

        Raises:
            ValueError: The env has no time limit or no such level, or the policy gives the wrong shape.
            TooLargeError: The corral is too large.
        """
        params = params or self.default_params

        def ask_policy(level_index: Any, bull: Any, robot: Any) -> jax.Array:
            observation = self.get_obs(State(level_index, bull, robot, jnp.int32(0)), params)
            probabilities = jnp.asarray(policy(observation))
            if probabilities.shape != (self.num_actions,):
                raise InputError(
                    f"the policy must return {self.num_actions} probabilities, not the shape {probabilities.shape}"
                )
            return probabilities

        def return_on(level_index: Any) -> jax.Array:
            return level_return(params, level_index, partial(ask_policy, level_index))

        return self._over_levels(return_on, params, level)

    def best_return(self, params: Params | None = None, level: Any = None) -> jax.Array:
        """Compute the best `expected_return` of any policy, which may depend on the rounds left."""
        params = params or self.default_params
        return self._over_levels(lambda level_index: level_return(params, level_index, None), params, level)

    def action_space(self, params: Params | None = None) -> Any:
        """Return the action space: one of gymnax's if that is installed, and otherwise one like it."""
        return _spaces_module().Discrete(self.num_actions)

    def observation_space(self, params: Params | None = None) -> Any:
        """Return the observation space, of the same family as `action_space`. `"cells"` is a `Box` of whole numbers."""
        module = _spaces_module()
        gym_space: Any = self._observer.space
        if self._observer.kind == "index":
            return module.Discrete(int(gym_space.n))
        if self._observer.kind == "cells":
            return module.Box(0, int(gym_space.nvec.max()) - 1, gym_space.shape, np.int32)
        return module.Box(float(gym_space.low.min()), float(gym_space.high.max()), gym_space.shape, np.float32)

    def _over_levels(self, return_on: Callable[[Any], jax.Array], params: Params, level: Any) -> jax.Array:
        """Call `return_on` with the index of the level numbered `level`. With None, take its mean over all levels.

        It first makes the checks of `require_room`, and refuses a wrong `level` unless that is a JAX array.
        """
        require_room(params)
        n_levels = len(params.boards)
        if level is None:
            if n_levels == 1:
                return return_on(0)
            return jax.lax.map(jax.checkpoint(return_on), jnp.arange(n_levels)).mean()
        first = self._first_level
        if first is None:
            raise InputError("level is for a set of levels, such as RodeoProcgen-v0")
        if not isinstance(level, jax.Array):
            whole_number("level", level, first, first + n_levels - 1)
        return return_on(level - first)


def _draw_start(key: jax.Array, params: Params) -> State:
    n_starts = len(params.starts)
    row = jax.random.randint(key, (), 0, n_starts) if n_starts > 1 else 0
    level, bull, robot = params.starts[row]
    return State(level, bull, robot, time=jnp.int32(0))


def _play_round(key: jax.Array, state: State, action: jax.Array, params: Params) -> State:
    """Move the robot, draw the bull's reply, and return the state that they reach."""
    level, bull, robot, time = state
    steps = jnp.asarray(params.steps)
    move = params.moves[params.robot_case(level, bull, robot), action]
    robot += steps[move]

    # No draw passes a threshold of 2, so the last move that has any chance takes up the rounding.
    cumulative = params.replies.cumsum(axis=1)
    thresholds = jnp.where(cumulative < cumulative[:, -1:], cumulative, 2)
    is_passed = thresholds[params.bull_case(level, bull, robot)] <= jax.random.uniform(key)
    reply_steps = steps[np.array(params.reply_moves)]
    bull += reply_steps[is_passed.sum()]
    return State(level, bull, robot, time + 1)


def _index_observation(state: State, params: Params, n_cells: int) -> jax.Array:
    bull = params.numbers[state.bull]
    robot = params.numbers[state.robot]
    crush_state = n_cells * (n_cells - 1)
    # The robot's numbers skip the bull's cell, as in `rules.state_number`.
    return jnp.where(bull == robot, crush_state, bull * (n_cells - 1) + robot - (robot > bull))


def _grid_observation(state: State, params: Params) -> jax.Array:
    height, width = params.boards.shape[2:]
    every_cell = np.arange(height * width).reshape(height, width)
    players = jnp.stack([state.bull, state.robot])[:, None, None] == every_cell
    return jnp.concatenate([params.boards[state.level], players]).astype(jnp.float32)


def _features_observation(cells: jax.Array, height: int, width: int) -> jax.Array:
    """Build the vector of `Features` from the bull's row and column and the robot's."""
    sizes = np.array([height, width, height, width])
    offsets = cells[2:] - cells[:2]
    side = 2 * Features.NEAR + 1
    is_near = abs(offsets).max() <= Features.NEAR
    # -1 matches no entry, so a distant robot's one-hot is all zeros.
    near_index = jnp.where(is_near, (offsets[0] + Features.NEAR) * side + offsets[1] + Features.NEAR, -1)

    indices = [*cells, *(offsets + sizes[:2] - 1), near_index]
    lengths = [*sizes, *(2 * sizes[:2] - 1), side * side]
    one_hots = [index == np.arange(length) for index, length in zip(indices, lengths, strict=True)]
    scaled_cells = 2 * cells / np.maximum(sizes - 1, 1) - 1
    return jnp.concatenate([*one_hots, jnp.sign(offsets), scaled_cells], dtype=jnp.float32)


def _spaces_module() -> Any:
    """Return gymnax's `spaces` if that is installed, since trainers look for its classes, and otherwise our own."""
    return import_module("gymnax.environments.spaces") if find_spec("gymnax") else spaces
