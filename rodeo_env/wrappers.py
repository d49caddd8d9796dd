"""Gymnasium wrappers."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from rodeo_env.env import RodeoEnv
from rodeo_env.exact.optimum import optimum


class RegretWrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Puts `regret` in each step's `info`: the expected rounds that the action cost over the best one.

    It is infinite for a move that risks a hopeless state, and zero once the state is hopeless.
    Over an episode with no time limit, the regrets' sum has the mean `expected_rounds` − T*.
    Wrap it inside any wrapper that changes actions.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        if not isinstance(env.unwrapped, RodeoEnv):
            raise ValueError(f"RegretWrapper needs a single Rodeo env, not {env}")
        self._rodeo = env.unwrapped
        self._solution = optimum(self._rodeo.game)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        game, state = self._rodeo.game, self._rodeo.state
        if self._solution.game != game:
            self._solution = optimum(game)
        observation, reward, terminated, truncated, info = self.env.step(action)
        regret = self._solution.regrets(np.array([state]))[0, action] if state < game.n_states else 0.0
        return observation, reward, terminated, truncated, info | {"regret": float(regret)}
