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

    def __getstate__(self) -> dict[str, Any]:
        # The policy keeps the last distribution that it made, whose tensors torch refuses to copy.
        self.model.policy.action_dist.distribution = None
        return vars(self)

    def critic(self) -> Critic:
        """Return the network's value estimates, in the form that `diagnose` reads.

        Raises:
            ValueError: The game is lethal and `crush_cost` is set, so the values are not in the env's rewards.
        """
        if self._env.price_crush:
            raise InputError(
                "this agent's critic does not estimate the env's returns, since it was trained with a different cost "
                "for a crush; train it with crush_cost=0 to diagnose it"
            )
        return super().critic()

    def _price_crush(self, observations: np.ndarray) -> np.ndarray:
        """Return the rewards by which to learn crushes: the discounted value just before each, less `crush_cost`.

        So a crushing move is always rated below its position, and no outlier of −1,001 swamps the other advantages.
        """
        with torch.no_grad():
            values = self.model.policy.predict_values(torch.from_numpy(observations)).flatten().numpy()
        return self.settings.gamma * values - self.settings.crush_cost * self.settings.reward_scale

    def _probabilities(self, bulls: np.ndarray, robots: np.ndarray, deterministic: bool) -> np.ndarray:
        if deterministic:
            return super()._probabilities(bulls, robots, deterministic)
        return softmax(self._scores(bulls, robots), axis=1)

    def _algorithm_keywords(self) -> dict[str, Any]:
        return {
            "n_steps": self.settings.rollout_steps,
            "n_epochs": self.settings.epochs,
            "gae_lambda": self.settings.gae_lambda,
            "clip_range": self.settings.clip_range,
            "vf_coef": self.settings.value_weight,
        }

    def _stored_steps(self) -> int:
        return self.stride

    def _anneal(self, remaining: float) -> None:
        self.model.ent_coef = self.settings.entropy * remaining**2

    def _forward(self, features: torch.Tensor) -> torch.Tensor:
        policy = self.model.policy
        latent = policy.mlp_extractor.forward_actor(features)
        return policy.action_net(latent)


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
        """Return the network's estimates in the form that `diagnose` reads, with blocked actions always masked.

        Raises:
            ValueError: The game is lethal and `crush_cost` is set, so the values are not in the env's rewards.
        """
        unmasked = super().critic()

        def probabilities(observations: Any, masks: np.ndarray | None) -> Any:
            assert unmasked.probabilities
            bulls, robots, _ = self.observer.read(observations)
            return unmasked.probabilities(observations, self.game.action_masks(bulls, robots))

        return unmasked._replace(probabilities=probabilities)

    def _train(self, count: int) -> None:
        self.model.normalize_advantage = True
        super()._train(count)
        # If the model is loaded with one env, a rollout may be one sample, which MaskablePPO would normalise to NaN.
        self.model.normalize_advantage = self.settings.rollout_steps > 1

    def _scores(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        masks = self.game.action_masks(bulls, robots)
        return np.where(masks, super()._scores(bulls, robots), -np.inf)
