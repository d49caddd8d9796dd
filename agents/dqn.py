"""DQN from Stable-Baselines3."""

from typing import Any

import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.utils import ConstantSchedule

from rodeo_agents.common.network import NetworkLearner
from rodeo_agents.common.storage import fill
from rodeo_agents.settings import DQNSettings

PLAIN_COLUMNS = ("actions", "rewards", "dones", "timeouts")
OBSERVED_COLUMNS = ("observations", "next_observations")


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

    def _keywords(self) -> dict[str, Any]:
        own = self.settings
        return {
            "train_freq": own.rollout_steps,
            "gradient_steps": own.gradient_steps,
            "buffer_size": own.buffer_size,
            "learning_starts": own.warm_up,
            "target_update_interval": own.target_interval,
        }

    def _stored_steps(self) -> int:
        return self.settings.buffer_size + self.settings.batch_size

    def _anneal(self, remaining: float) -> None:
        own, model = self.settings, self.model
        model.exploration_rate = own.final_epsilon + (own.epsilon - own.final_epsilon) * remaining
        model.exploration_schedule = ConstantSchedule(model.exploration_rate)

    def _forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.model.q_net(features)

    def _arrays(self) -> dict[str, np.ndarray]:
        """The replay buffer goes too, with its features shrunk back to cell numbers."""
        replay = self.model.replay_buffer
        arrays = {f"replay/{name}": getattr(replay, name)[: replay.size()] for name in PLAIN_COLUMNS}
        for name in OBSERVED_COLUMNS:
            features = getattr(replay, name)[: replay.size()].reshape(-1, self._features.size)
            arrays[f"replay/{name}"] = np.array(self._features.locate(features), np.int32)
        return super()._arrays() | arrays

    def _restore(self, arrays: dict[str, np.ndarray]) -> None:
        super()._restore(arrays)
        replay, calls = self.model.replay_buffer, self.steps // self.settings.envs
        self.model._n_calls = calls
        replay.pos, replay.full = calls % replay.buffer_size, calls >= replay.buffer_size
        for name in PLAIN_COLUMNS:
            fill(getattr(replay, name)[: replay.size()], arrays[f"replay/{name}"])
        for name in OBSERVED_COLUMNS:
            cells = np.empty((2, replay.size() * replay.n_envs), np.int64)
            fill(cells, arrays[f"replay/{name}"], self.game.n_cells)
            getattr(replay, name).reshape(-1, self._features.size)[: cells.shape[1]] = self._features.batch(*cells)
