"""For Stable-Baselines3: a `VecEnv` over the native vector env, a small CNN, and a callback that logs the exact gap."""

import time
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn
from torch import Tensor, nn

from rodeo_env.adapters import WrappedEnv, diagnose, evaluate, simulate
from rodeo_env.envs import (
    BLOCKED,
    CRUSHES,
    ENDED,
    ROUNDS,
    STEP_KEYS,
    SUCCESSES,
    TERMINATED,
    TRUNCATED,
    RodeoVectorEnv,
)
from rodeo_env.rules import PLAYING, REWARDS
from rodeo_env.utils import InputError, NotExactError, PrecisionError, flag, whole_number

__all__ = ["CNN_ARGUMENTS", "ExactGapCallback", "GridCnn", "RodeoVecEnv"]


class GridCnn(BaseFeaturesExtractor):
    """Convolutions that fit a corral. Stable-Baselines3's own need an image of 36 × 36 or more.

    Args:
        observation_space: That of `"grid"` observations.
        features_dim: The size of its output.
        channels: The filters in each of its two convolutions.
    """

    def __init__(self, observation_space: gym.spaces.Box, features_dim: int = 128, channels: int = 16) -> None:
        super().__init__(observation_space, features_dim)
        planes, height, width = observation_space.shape
        self.layers = nn.Sequential(
            nn.Conv2d(planes, channels, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(channels, channels, 3, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(channels * height * width, features_dim),
            nn.ReLU(),
        )

    def forward(self, grids: Tensor) -> Tensor:
        return self.layers(grids)


CNN_ARGUMENTS = {"features_extractor_class": GridCnn, "normalize_images": False}
"""The `policy_kwargs` that make `CnnPolicy` use `GridCnn`."""


class RodeoVecEnv(VecEnv):
    """The native vector env as a `VecEnv`: `RodeoVecEnv("Rodeo-v0", num_envs=256, observation="features")`.

    Finished episodes carry `info["episode"]`, so Stable-Baselines3 logs returns with no `VecMonitor`.

    Args:
        env_id: An id, or a native vector env that has been made already, such as `make_env(num_envs=256)`.
        num_envs: How many episodes to play side by side.
        **keywords: Those of `gym.make_vec`.

    Raises:
        ValueError: A keyword is wrong.
    """

    def __init__(self, env_id: str | RodeoVectorEnv = "Rodeo-v0", num_envs: int = 1, **keywords: Any) -> None:
        made = gym.make_vec(env_id, num_envs, **keywords) if isinstance(env_id, str) else env_id
        if not isinstance(made, RodeoVectorEnv):
            raise InputError(f"{env_id} has no native Rodeo vector env; use Stable-Baselines3's make_vec_env")
        self.vector_env, made.autoreset_mode, self._begun = made, AutoresetMode.SAME_STEP, time.time()
        super().__init__(made.num_envs, made.single_observation_space, made.single_action_space)

    def reset(self) -> np.ndarray:
        env, own = self.vector_env, [number for number, options in enumerate(self._options) if options]
        if own and not len(env.streams):
            env.reset()  # some members cannot be reset before all have been
        # Each member is reset once, so that it draws what a single env would.
        for chosen, options in (
            ([n for n in range(self.num_envs) if n not in own], {}),
            *(([n], self._options[n]) for n in own),
        ):
            env.reset(seed=self._seeds, options=options | {"reset_mask": np.isin(np.arange(self.num_envs), chosen)})
        self._reset_seeds()
        self._reset_options()
        self._note_resets(np.arange(self.num_envs))
        return env.observe()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        env = self.vector_env
        rewards, flags = env.advance(self._actions)
        cut_off = flags[TRUNCATED] & ~flags[TERMINATED]
        columns = (column.tolist() for column in (flags[BLOCKED], flags[SUCCESSES], flags[CRUSHES], cut_off))
        infos: list[dict[str, Any]] = [
            {"blocked": blocked, "is_success": won, "crushed": lost, "TimeLimit.truncated": cut}
            for blocked, won, lost, cut in zip(*columns, strict=True)
        ]
        for key, values in env.member_infos().items():
            for info, value in zip(infos, values, strict=True):
                info[key] = value
        ended, seconds = env.episodes[ENDED] > 0, round(time.time() - self._begun, 6)
        for number, observation in zip(np.flatnonzero(ended), env.observe(ended), strict=True):
            rounds = int(env.episodes[ROUNDS, number])
            infos[number]["terminal_observation"] = observation
            infos[number]["episode"] = {
                "r": float(rewards[number]) + (rounds - 1) * REWARDS[PLAYING],
                "l": rounds,
                "t": seconds,
            }
        env.restart(ended)
        self._note_resets(np.flatnonzero(ended))
        return env.observe(), rewards.astype(np.float32), ended, infos

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name in ("render_mode", "metadata", "spec", "action_masks"):
            return [getattr(self.vector_env, attr_name) for _ in self._get_indices(indices)]
        return self._picked(self.vector_env.get_attr(attr_name), indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        values, chosen = [None] * self.num_envs, set(self._get_indices(indices))
        with suppress(AttributeError):
            values = self.get_attr(attr_name)
        self.vector_env.set_attr(attr_name, [value if number in chosen else old for number, old in enumerate(values)])

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        env = self.vector_env
        return self._picked(
            env.action_masks() if method_name == "action_masks" else env.call(method_name, *args, **kwargs), indices
        )

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        """It does a `Monitor`'s work, which tells `evaluate_policy` to take the returns from `info`."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def get_images(self) -> list[np.ndarray | None]:
        return self.env_method("render")

    def close(self) -> None:
        self.vector_env.close()

    def _picked(self, results: Any, indices: VecEnvIndices) -> list[Any]:
        return [results[number] for number in self._get_indices(indices)]

    def _note_resets(self, members: np.ndarray) -> None:
        standing = self.vector_env.member_infos() if len(members) else {}
        for number in members.tolist():
            self.reset_infos[number] = dict.fromkeys(STEP_KEYS, False) | {
                key: each[number] for key, each in standing.items()
            }


class ExactGapCallback(BaseCallback):
    """Logs `exact/gap`, `exact/capped_rounds` and `exact/pen_rate` every so many steps, and at the end.

    A model that cannot be scored exactly, such as one with memory, is simulated. Its figures go under `sampled/`
    instead, with `gap_low` and `gap_high`, the ends of the gap's 95% interval.

    Args:
        env: The model is scored on this, from its start. The model's own normaliser is applied.
        every: The steps between two scores.
        deterministic: Score the greedy actions; if False, the distribution that the model samples from.
        episodes: How many are played for a sampled score.
        diagnose: Log the figures of `diagnose` too, under `diagnosis/`. If they are refused, as while a normaliser
            still clips the rewards, they are left out with a warning.
        reward_scale: As for `diagnose`.

    Attributes:
        history: A dict for each score, with `steps`, the figures, and `sampled`, which is True or False.
    """

    def __init__(
        self,
        env: Any,
        every: int = 10_000,
        deterministic: bool = True,
        episodes: int = 100,
        diagnose: bool = False,
        reward_scale: float | None = None,
    ) -> None:
        super().__init__()
        self._env, self._every, self._deterministic = env, whole_number("every", every, 1), deterministic
        self._episodes, self._is_sampled = whole_number("episodes", episodes, 2), False
        self._diagnoses, self._reward_scale = flag("diagnose", diagnose), reward_scale
        WrappedEnv(env)  # anything but a Rodeo env is refused now, and not after the first steps
        self.history: list[dict[str, float]] = []

    def _on_training_start(self) -> None:
        self._scored_at = self.model.num_timesteps

    def _on_step(self) -> bool:
        if self.num_timesteps // self._every > self._scored_at // self._every:
            self._log()
        return True

    def _on_training_end(self) -> None:
        # The last update comes after the last step, so that step's figures are out of date.
        if self.history and self.history[-1]["steps"] == self.num_timesteps:
            self.history.pop()
        self._log()

    def _log(self) -> None:
        figures = self._figures()
        self._scored_at = self.num_timesteps
        diagnosis = self._diagnosis() if self._diagnoses else {}
        self.history.append({"steps": self.num_timesteps, **figures, **diagnosis, "sampled": self._is_sampled})
        for name, figure in diagnosis.items():
            self.logger.record(f"diagnosis/{name}", figure)
        for name, figure in figures.items():
            self.logger.record(f"{'sampled' if self._is_sampled else 'exact'}/{name}", figure)
        self.logger.dump(self.num_timesteps)

    def _diagnosis(self) -> dict[str, float]:
        try:
            return diagnose(self._env, self.model, reward_scale=self._reward_scale, bounded=True).as_dict()
        except (InputError, PrecisionError) as error:
            gym.logger.warn(f"no diagnosis is logged: {error}")
            return {}

    def _figures(self) -> dict[str, float]:
        names = ("gap", "capped_rounds", "pen_rate")
        if not self._is_sampled:
            try:
                report = evaluate(self._env, self.model, deterministic=self._deterministic, progress=_silently)
                return {name: getattr(report, name) for name in names}
            except NotExactError:
                self._is_sampled = True
        result = simulate(
            self._env,
            self.model,
            self._episodes,
            len(self.history),
            deterministic=self._deterministic,
            progress=_silently,
        )
        low, high = result.interval
        return {name: getattr(result, name) for name in names} | {"gap_low": low, "gap_high": high}


def _silently(*_: object) -> None:
    """A line of progress would break into the model's own log."""
