"""DQN from Stable-Baselines3."""

from typing import Any

import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.utils import ConstantSchedule

from rodeo_agents.common.network import NetworkLearner
from rodeo_agents.common.storage import fill
from rodeo_agents.settings import DQNSettings

# The arrays of the replay buffer that are saved as they are, and those that are saved as cell numbers.
PLAIN_COLUMNS = ("actions", "rewards", "dones", "timeouts")
OBSERVATION_COLUMNS = ("observations", "next_observations")


class DQNAgent(NetworkLearner):
    """Stable-Baselines3's DQN, with settings that suit the game.

    Args:
        env: A Rodeo env of one game, or a `Game`. The agent steps its own copy, and reads this env's observations.
        seed: The same seed gives the same agent.
        **settings: The fields of `rodeo_agents.settings.DQNSettings`.

    Attributes:
        model: The Stable-Baselines3 model, which sees `"features"`.

    Raises:
        ValueError: A setting is wrong, or the env is a set of levels or has wrappers that would change the game.
    """

    kind = "dqn"
    settings_class = DQNSettings
    algorithm = DQN

    def _algorithm_keywords(self) -> dict[str, Any]:
        return {
            "train_freq": self.settings.rollout_steps,
            "gradient_steps": self.settings.gradient_steps,
            "buffer_size": self.settings.buffer_size,
            "learning_starts": self.settings.warm_up,
            "target_update_interval": self.settings.target_interval,
        }

    def _stored_steps(self) -> int:
        return self.settings.buffer_size + self.settings.batch_size

    def _anneal(self, remaining: float) -> None:
        settings = self.settings
        epsilon = settings.final_epsilon + (settings.epsilon - settings.final_epsilon) * remaining
        self.model.exploration_rate = epsilon
        self.model.exploration_schedule = ConstantSchedule(epsilon)

    def _forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.model.q_net(features)

    def _arrays(self) -> dict[str, np.ndarray]:
        """Return the training state together with the replay buffer, whose features are shrunk back to cell numbers."""
        arrays = super()._arrays()
        replay = self.model.replay_buffer
        for name in PLAIN_COLUMNS:
            arrays[f"replay/{name}"] = getattr(replay, name)[: replay.size()]
        for name in OBSERVATION_COLUMNS:
            observations = getattr(replay, name)[: replay.size()]
            features = observations.reshape(-1, self._features.size)
            arrays[f"replay/{name}"] = np.array(self._features.locate(features), np.int32)
        return arrays

    def _restore(self, arrays: dict[str, np.ndarray]) -> None:
        super()._restore(arrays)
        steps_per_env = self.steps // self.settings.envs
        self.model._n_calls = steps_per_env
        replay = self.model.replay_buffer
        # An interrupted rollout leaves more rows in the buffer than `steps` accounts for.
        n_rows = len(arrays["replay/actions"])
        replay.full = n_rows >= replay.buffer_size
        replay.pos = steps_per_env % replay.buffer_size if replay.full else n_rows
        for name in PLAIN_COLUMNS:
            fill(getattr(replay, name)[: replay.size()], arrays[f"replay/{name}"])
        n_transitions = replay.size() * replay.n_envs
        for name in OBSERVATION_COLUMNS:
            cells = np.empty((2, n_transitions), np.int64)
            fill(cells, arrays[f"replay/{name}"], self.game.n_cells)
            bulls, robots = cells
            features = getattr(replay, name).reshape(-1, self._features.size)  # a view of the buffer
            features[:n_transitions] = self._features.batch(bulls, robots)
