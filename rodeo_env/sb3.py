"""For Stable-Baselines3: a `VecEnv` over the native vector env, a small CNN, and a callback that logs the exact gap."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn
from torch import Tensor, nn

from rodeo_env.envs import BLOCKED, CRUSHES, ENDED, ROUNDS, SUCCESSES, TERMINATED, TRUNCATED, RodeoVectorEnv, Stack
from rodeo_env.evaluation import diagnose, evaluate, simulate
from rodeo_env.utils import InputError, NotExactError, PrecisionError, flag, whole_number

NATIVE = ("rodeo_env:RodeoVectorEnv",)


class GridCnn(BaseFeaturesExtractor):
    """Convolutions that fit a corral. Stable-Baselines3's own need an image of 36 × 36 or more."""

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


CNN_ARGUMENTS = {"features_extractor_class": GridCnn, "normalize_images": False}  # CnnPolicy's `policy_kwargs`


class RodeoVecEnv(VecEnv):
    """`RodeoVecEnv("Rodeo-v0", num_envs=256, observation="features")`: an id and `gym.make_vec`'s keywords.

    It also takes a native vector env that has been made already, as `RodeoVecEnv(make_env(num_envs=256))`.

    Finished episodes carry `info["episode"]`, so Stable-Baselines3 logs returns with no `VecMonitor`.
    """

    def __init__(self, env_id: str | RodeoVectorEnv = "Rodeo-v0", num_envs: int = 1, **keywords: Any) -> None:
        if isinstance(env_id, RodeoVectorEnv):
            self.vector_env, env_id.autoreset_mode = env_id, AutoresetMode.SAME_STEP
            super().__init__(env_id.num_envs, env_id.single_observation_space, env_id.single_action_space)
            return
        if gym.spec(env_id.rpartition(":")[2]).vector_entry_point not in NATIVE:
            raise InputError(f"{env_id} has no native Rodeo vector env; use Stable-Baselines3's make_vec_env")
        made = gym.make_vec(env_id, num_envs, **keywords, autoreset_mode=AutoresetMode.SAME_STEP)
        assert isinstance(made, RodeoVectorEnv)
        self.vector_env = made
        super().__init__(num_envs, made.single_observation_space, made.single_action_space)

    def reset(self) -> np.ndarray:
        env = self.vector_env
        observations, _ = env.reset(seed=self._seeds)
        for number, options in enumerate(self._options):
            if options:
                only = np.arange(self.num_envs) == number
                observations, _ = env.reset(options=options | {"reset_mask": only})
        self._reset_seeds()
        self._reset_options()
        unplayed = {"blocked": False, "is_success": False, "crushed": False}
        self.reset_infos = [{"action_mask": mask} | unplayed for mask in env.action_masks().view(np.int8)]
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        env = self.vector_env
        rewards, flags = env.advance(self._actions)
        cut_off = flags[TRUNCATED] & ~flags[TERMINATED]
        columns = (column.tolist() for column in (flags[BLOCKED], flags[SUCCESSES], flags[CRUSHES], cut_off))
        infos: list[dict[str, Any]] = [
            {
                "action_mask": mask,
                "blocked": blocked,
                "is_success": won,
                "crushed": lost,
                "TimeLimit.truncated": cut,
            }
            for mask, blocked, won, lost, cut in zip(env.action_masks().view(np.int8), *columns, strict=True)
        ]
        ended = env.episodes[ENDED] > 0
        for number, observation in zip(np.flatnonzero(ended), env.observe(ended), strict=True):
            rounds = int(env.episodes[ROUNDS, number])
            infos[number]["terminal_observation"] = observation
            infos[number]["episode"] = {"r": float(rewards[number]) - (rounds - 1), "l": rounds}
        env.restart(ended)
        return env.observe(), rewards.astype(np.float32), ended, infos

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self.vector_env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if indices is not None:
            raise InputError("these envs share their attributes, so `indices` must be None")
        setattr(self.vector_env, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        if method_name not in ("action_masks", "render"):
            raise AttributeError(f"only action_masks and render can be called for each env, not {method_name}")
        results = getattr(self.vector_env, method_name)(*args, **kwargs)
        return [None if results is None else results[number] for number in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def get_images(self) -> list[np.ndarray | None]:
        return self.env_method("render")

    def close(self) -> None:
        self.vector_env.close()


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

    Attributes:
        history: A dict for each score, with `steps`, the figures, and `sampled`, which is True or False.
    """

    def __init__(
        self, env: Any, every: int = 10_000, deterministic: bool = True, episodes: int = 100, diagnose: bool = False
    ) -> None:
        super().__init__()
        self._env, self._every, self._deterministic = env, whole_number("every", every, 1), deterministic
        self._episodes, self._is_sampled = whole_number("episodes", episodes, 2), False
        self._diagnoses = flag("diagnose", diagnose)
        Stack(env)  # anything but a Rodeo env is refused now, and not after the first steps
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
            return diagnose(self._env, self.model, bounded=True).as_dict()
        except (InputError, PrecisionError) as error:
            gym.logger.warn(f"no diagnosis is logged: {error}")
            return {}

    def _figures(self) -> dict[str, float]:
        names = ("gap", "capped_rounds", "pen_rate")
        if not self._is_sampled:
            try:
                report = evaluate(self._env, self.model, deterministic=self._deterministic)
                return {name: getattr(report, name) for name in names}
            except NotExactError:
                self._is_sampled = True
        result = simulate(self._env, self.model, self._episodes, len(self.history), deterministic=self._deterministic)
        low, high = result.interval
        return {name: getattr(result, name) for name in names} | {"gap_low": low, "gap_high": high}
