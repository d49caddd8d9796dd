"""The cost of each step's action, while an agent trains."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from rodeo_env.adapters.reading.wrapped_env import WrappedEnv
from rodeo_env.core import Game
from rodeo_env.envs import RodeoEnv
from rodeo_env.solver import cached_solution, horizon_optimum
from rodeo_env.utils import InputError, NotExactError


class RegretWrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """A wrapper that puts `regret` in each step's `info`: what the move really made cost over the best one.

    Under a time limit inside this wrapper, the best move is that for the rounds left. Regrets are then finite, and
    an episode's sum has the mean `best_return − expected_return`. With no limit the sum has the mean
    `expected_rounds` − T*: a move that risks a hopeless state costs infinity, and one in a hopeless state nothing.

    Args:
        env: A single Rodeo env, under any wrappers.

    Raises:
        ValueError: The env is a vector env, or no Rodeo env.
        NotExactError: A step did not play a round of the game, as when a subclass replaces `step`.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        if not isinstance(env.unwrapped, RodeoEnv):
            raise InputError(f"RegretWrapper needs a single Rodeo env, not {env}")
        self._rodeo = env.unwrapped
        self._limit = WrappedEnv(env).limit
        self._regrets(self._rodeo.game, self._rodeo.game.start, 0)  # a game that is too large is refused now

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Reset the env, and add a `regret` of 0 to its info."""
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, info | {"regret": 0.0}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Step the env, and add to its info the regret of all the rounds that the step played."""
        game = self._rodeo.game
        rounds_done = self._rodeo.rounds
        # The wrappers below may change or repeat the action, so the rounds are read from the env's own log.
        reader = f"regret {id(self)}"
        self._rodeo.take_log(reader)
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
        finally:
            [log] = self._rodeo.take_log(reader, keep_logging=False)
        if not log:
            raise NotExactError("this step played no round of the game, so it has no regret")

        regret = 0.0
        for played in log:
            if played is None:  # a reset
                continue
            state = game.join(np.array([played.bull]), np.array([played.robot]))[0]
            regret += self._regrets(game, state, rounds_done)[played.action]
            rounds_done += 1
        return observation, reward, terminated, truncated, info | {"regret": float(regret)}

    def _regrets(self, game: Game, state: int, rounds_done: int) -> np.ndarray:
        """Return each action's cost over the best one, in this state and at this time."""
        states = np.array([state])
        if self._limit is None:
            return cached_solution(game).regrets(states)[0]
        rounds_left = self._limit - rounds_done
        return horizon_optimum(game, self._limit).regrets(states, rounds_left)[0]
