"""PPO from Stable-Baselines3, and its masked variant from sb3-contrib."""

from typing import Any, ClassVar

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from scipy.special import softmax
from stable_baselines3 import PPO

from rodeo_agents.common.network import NetworkLearner
from rodeo_agents.settings import MaskablePPOSettings, PPOSettings
from rodeo_env.adapters import Critic
from rodeo_env.utils import InputError


class PPOAgent(NetworkLearner):
    """Stable-Baselines3's PPO, with settings that suit the game.

    Args:
        env: A Rodeo env of one game, or a `Game`. The agent steps its own copy, and reads this env's observations.
        seed: The same seed gives the same agent.
        **settings: The fields of `rodeo_agents.settings.PPOSettings`.

    Attributes:
        model: The Stable-Baselines3 model, which sees `"features"`.

    Raises:
        ValueError: A setting is wrong, or the env is a set of levels or has wrappers that would change the game.
    """

    kind = "ppo"
    settings_class: ClassVar[type[Any]] = PPOSettings
    algorithm: ClassVar[type[Any]] = PPO

    def __init__(self, env: Any, *, seed: int | None = None, **settings: Any) -> None:
        super().__init__(env, seed=seed, **settings)
        if self.game.lethal and self.settings.crush_cost:
            self._env.price_crush = self._price_crush

    def critic(self) -> Critic:
        if self._env.price_crush:
            raise InputError(
                "this agent's critic cannot be put in the env's rewards, since it learned a crush at another price; "
                "train it with crush_cost=0 to diagnose it"
            )
        return super().critic()

    def _price_crush(self, before: np.ndarray) -> np.ndarray:
        """A crushing move is always rated below its position, and no outlier of −1,001 swamps the other advantages."""
        with torch.no_grad():
            values = self.model.policy.predict_values(torch.from_numpy(before)).flatten().numpy()
        return self.settings.gamma * values - self.settings.crush_cost * self.settings.reward_scale

    def _probabilities(self, bulls: np.ndarray, robots: np.ndarray, deterministic: bool) -> np.ndarray:
        if deterministic:
            return super()._probabilities(bulls, robots, deterministic)
        return softmax(self._scores(bulls, robots), axis=1)

    def _keywords(self) -> dict[str, Any]:
        own = self.settings
        return {
            "n_steps": own.rollout_steps,
            "n_epochs": own.epochs,
            "gae_lambda": own.gae_lambda,
            "clip_range": own.clip_range,
            "vf_coef": own.value_weight,
        }

    def _stored_steps(self) -> int:
        return self.stride

    def _anneal(self, remaining: float) -> None:
        self.model.ent_coef = self.settings.entropy * remaining**2

    def _forward(self, features: torch.Tensor) -> torch.Tensor:
        policy = self.model.policy
        return policy.action_net(policy.mlp_extractor.forward_actor(features))


class MaskablePPOAgent(PPOAgent):
    """PPO that never picks a blocked action.

    Args:
        env: A Rodeo env of one game, or a `Game`. The agent steps its own copy, and reads this env's observations.
        seed: The same seed gives the same agent.
        **settings: The fields of `rodeo_agents.settings.MaskablePPOSettings`.

    Attributes:
        model: The Stable-Baselines3 model, which sees `"features"`.

    Raises:
        ValueError: A setting is wrong, or the env is a set of levels or has wrappers that would change the game.
    """

    kind = "maskable-ppo"
    settings_class = MaskablePPOSettings
    algorithm = MaskablePPO

    def critic(self) -> Critic:
        unmasked = super().critic()

        def probabilities(shown: Any, masks: np.ndarray | None) -> Any:
            assert unmasked.probabilities
            return unmasked.probabilities(shown, self.game.action_masks(*self.observer.read(shown)[:2]))

        return unmasked._replace(probabilities=probabilities)

    def _scores(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        return np.where(self.game.action_masks(bulls, robots), super()._scores(bulls, robots), -np.inf)
