"""For Stable-Baselines3: a `VecEnv` over the native vector env, a small CNN, and a callback that logs the exact gap.

A member is one of the sub-envs of a vector env.
"""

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
        """Return the features of a batch of grids."""
        return self.layers(grids)


CNN_ARGUMENTS = {"features_extractor_class": GridCnn, "normalize_images": False}
"""The `policy_kwargs` that make `CnnPolicy` use `GridCnn`."""


class RodeoVecEnv(VecEnv):
    """The native vector env as a `VecEnv`: `RodeoVecEnv("Rodeo-v0", num_envs=256, observation="features")`.

    Finished episodes carry `info["episode"]`, so Stable-Baselines3 logs returns with no `VecMonitor`.

    Args:
        env_id: An id, or a native vector env that has been made already, such as `make_env(num_envs=256)`.
            Such an env is switched to same-step autoreset, and `num_envs` and `keywords` are then ignored.
        num_envs: How many episodes to play side by side.
        **keywords: Those of `gym.make_vec`.

    Raises:
        ValueError: A keyword is wrong.
    """

    def __init__(self, env_id: str | RodeoVectorEnv = "Rodeo-v0", num_envs: int = 1, **keywords: Any) -> None:
        vector_env = gym.make_vec(env_id, num_envs, **keywords) if isinstance(env_id, str) else env_id
        if not isinstance(vector_env, RodeoVectorEnv):
            raise InputError(f"{env_id} has no native Rodeo vector env; use Stable-Baselines3's make_vec_env")
        vector_env.autoreset_mode = AutoresetMode.SAME_STEP
        vector_env.metadata = vector_env.metadata | {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.vector_env = vector_env
        self._begun = time.time()
        super().__init__(vector_env.num_envs, vector_env.single_observation_space, vector_env.single_action_space)
        self.metadata = vector_env.metadata  # from which a recorder takes the frame rate

    def reset(self) -> np.ndarray:
        """Reset every member, with any seeds and options that have been set, and return the observations."""
        env = self.vector_env
        members = np.arange(self.num_envs)
        has_options = np.array([bool(options) for options in self._options])
        if has_options.any() and not len(env.streams):
            env.reset()  # some members cannot be reset before all have been
        # Each member is reset once, so that it draws what a single env would.
        env.reset(seed=self._seeds, options={"reset_mask": ~has_options})
        for member in np.flatnonzero(has_options):
            options = self._options[member] | {"reset_mask": members == member}
            env.reset(seed=self._seeds, options=options)
        self._reset_seeds()
        self._reset_options()
        self._update_reset_infos(members)
        return env.observe()

    def step_async(self, actions: np.ndarray) -> None:
        """Keep the actions for `step_wait`."""
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        """Step every member, restart those that ended, and return the observations, rewards, dones and infos."""
        env = self.vector_env
        rewards, flags = env.advance(self._actions)
        cut_off = flags[TRUNCATED] & ~flags[TERMINATED]
        columns = (column.tolist() for column in (flags[BLOCKED], flags[SUCCESSES], flags[CRUSHES], cut_off))
        infos: list[dict[str, Any]] = [
            {"blocked": blocked, "is_success": is_success, "crushed": crushed, "TimeLimit.truncated": truncated}
            for blocked, is_success, crushed, truncated in zip(*columns, strict=True)
        ]
        for key, values in env.member_infos().items():
            for info, value in zip(infos, values, strict=True):
                info[key] = value

        ended = env.episodes[ENDED] > 0
        ended_members = np.flatnonzero(ended)
        seconds = round(time.time() - self._begun, 6)
        for member, observation in zip(ended_members, env.observe(ended), strict=True):
            rounds = int(env.episodes[ROUNDS, member])
            episode_return = float(rewards[member]) + (rounds - 1) * REWARDS[PLAYING]
            infos[member]["terminal_observation"] = observation
            infos[member]["episode"] = {"r": episode_return, "l": rounds, "t": seconds}
        env.restart(ended)
        self._update_reset_infos(ended_members)
        if env.render_mode == "human":
            env.render()
        return env.observe(), rewards.astype(np.float32), ended, infos

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return an attribute of each chosen member."""
        if attr_name in ("render_mode", "metadata", "spec", "action_masks"):
            return [getattr(self.vector_env, attr_name) for _ in self._get_indices(indices)]
        return self._select(self.vector_env.get_attr(attr_name), indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set an attribute of the chosen members. The others keep their value, or get None if they had none.

        A name that the env itself has raises `ValueError`.
        """
        chosen = set(self._get_indices(indices))
        old_values = [None] * self.num_envs
        with suppress(AttributeError):
            old_values = self.get_attr(attr_name)
        values = [value if member in chosen else old_value for member, old_value in enumerate(old_values)]
        self.vector_env.set_attr(attr_name, values)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        """Call a method on all of the members, and return the results of the chosen ones."""
        if method_name == "action_masks":
            return self._select(self.vector_env.action_masks(), indices)
        results = self.vector_env.call(method_name, *args, **kwargs)
        return self._select(results, indices)

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        """Return, for each chosen member, whether it counts as wrapped in a class. Only `Monitor` does.

        This env does a `Monitor`'s work, and saying so tells `evaluate_policy` to take the returns from `info`.
        """
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def render(self, mode: str | None = None) -> np.ndarray | None:
        """Draw the first member in the window under `"human"`, and otherwise render as any `VecEnv` does."""
        if self.render_mode == "human" and mode in (None, "human"):
            return self.vector_env.render()
        return super().render(mode)

    def get_images(self) -> list[np.ndarray | None]:
        """Render each member."""
        return self.env_method("render")

    def close(self) -> None:
        """Close the native vector env."""
        self.vector_env.close()

    def _select(self, results: Any, indices: VecEnvIndices) -> list[Any]:
        return [results[number] for number in self._get_indices(indices)]

    def _update_reset_infos(self, members: np.ndarray) -> None:
        """Fill in `reset_infos` for members that have just been reset."""
        if not len(members):
            return
        infos_by_key = self.vector_env.member_infos()
        for member in members.tolist():
            info: dict[str, Any] = dict.fromkeys(STEP_KEYS, False)
            for key, values in infos_by_key.items():
                info[key] = values[member]
            self.reset_infos[member] = info


class ExactGapCallback(BaseCallback):
    """A callback that logs `exact/gap`, `exact/capped_rounds` and `exact/pen_rate` periodically, and at the end.

    A model that cannot be scored exactly, such as one with memory, is simulated. Its metrics go under `sampled/`
    instead, with `gap_low` and `gap_high`, the ends of the gap's 95% interval.

    Args:
        env: The model is scored on this, from its start. The model's own normaliser is applied.
        every: The steps between two scores.
        deterministic: Score the greedy actions; if False, the distribution that the model samples from.
        episodes: How many are played for a sampled score.
        diagnose: Log the metrics of `diagnose` too, under `diagnosis/`. If they are refused, as while a normaliser
            still clips the rewards, they are left out with a warning.
        reward_scale: As for `diagnose`.
        batched: As for `evaluate`. A model gets large batches unless this is False.

    Attributes:
        history: A dict for each score, with `steps`, the metrics, and `sampled`, which is True or False.
    """

    def __init__(
        self,
        env: Any,
        every: int = 10_000,
        deterministic: bool = True,
        episodes: int = 100,
        diagnose: bool = False,
        reward_scale: float | None = None,
        batched: bool | None = None,
    ) -> None:
        super().__init__()
        self._env = env
        self._every = whole_number("every", every, 1)
        self._deterministic = deterministic
        self._episodes = whole_number("episodes", episodes, 2)
        self._is_sampled = False
        self._diagnoses = flag("diagnose", diagnose)
        self._reward_scale = reward_scale
        self._batched = None if batched is None else flag("batched", batched)
        WrappedEnv(env)  # anything but a Rodeo env is refused now, and not after the first steps
        self.history: list[dict[str, float]] = []

    def _on_training_start(self) -> None:
        self._scored_at = self.model.num_timesteps

    def _on_step(self) -> bool:
        if self.num_timesteps // self._every > self._scored_at // self._every:
            self._log()
        return True

    def _on_training_end(self) -> None:
        # The last update comes after the last step, so that step's metrics are out of date.
        if self.history and self.history[-1]["steps"] == self.num_timesteps:
            self.history.pop()
        self._log()

    def _log(self) -> None:
        """Score the model, and add the metrics to `history` and to the model's log."""
        metrics = self._score()
        self._scored_at = self.num_timesteps
        diagnosis = self._diagnosis() if self._diagnoses else {}
        self.history.append({"steps": self.num_timesteps, **metrics, **diagnosis, "sampled": self._is_sampled})
        for name, value in diagnosis.items():
            self.logger.record(f"diagnosis/{name}", value)
        section = "sampled" if self._is_sampled else "exact"
        for name, value in metrics.items():
            self.logger.record(f"{section}/{name}", value)
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)

    def _diagnosis(self) -> dict[str, float]:
        """Return the metrics of `diagnose`, or warn and return none if it refuses."""
        try:
            diagnosis = diagnose(
                self._env, self.model, reward_scale=self._reward_scale, batched=self._batched, bounded=True
            )
            return diagnosis.as_dict()
        except (InputError, PrecisionError) as error:
            gym.logger.warn(f"no diagnosis is logged: {error}")
            return {}

    def _score(self) -> dict[str, float]:
        """Return the model's exact metrics. Once `evaluate` refuses, set `_is_sampled` and simulate from then on."""
        names = ("gap", "capped_rounds", "pen_rate")
        keywords: dict[str, Any] = {
            "deterministic": self._deterministic,
            "batched": self._batched,
            "progress": _ignore_progress,
        }
        if not self._is_sampled:
            try:
                report = evaluate(self._env, self.model, **keywords)
                return {name: getattr(report, name) for name in names}
            except NotExactError:
                self._is_sampled = True
        seed = len(self.history)
        simulation = simulate(self._env, self.model, self._episodes, seed, **keywords)
        metrics = {name: getattr(simulation, name) for name in names}
        metrics["gap_low"], metrics["gap_high"] = simulation.interval
        return metrics


def _ignore_progress(*_: object) -> None:
    """Ignore a report of progress, whose line would break into the model's own log."""
