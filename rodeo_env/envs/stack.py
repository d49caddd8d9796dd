"""A user's env with all of its wrappers: single or vector, Gymnasium's or Stable-Baselines3's, behind one interface."""

import sys
from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array

from rodeo_env.core import Corral, Game, layers_of, members_of
from rodeo_env.envs.hooks import Hooks, Log, Setup
from rodeo_env.rules import OPTIONS
from rodeo_env.utils import InputError

# These lists only save time. Code of any other class is judged by what it does, in `probe`.
_LIBRARIES = ("gymnasium", "stable_baselines3", "rodeo_env")
_ONLOOKERS = {"Autoreset", "HumanRendering", "RecordVideo", "RenderCollection", "VecVideoRecorder"}
_PASSES_ALL_ON = _ONLOOKERS | {
    *("Wrapper", "VectorWrapper", "VecEnv", "VecEnvWrapper", "SyncVectorEnv", "DummyVecEnv", "RodeoVecEnv"),
    *("OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "DictInfoToList", "VecCheckNan", "RegretWrapper"),
    *("Monitor", "VecMonitor", "RecordEpisodeStatistics"),
}
_CHANGES_REWARDS = {"RewardWrapper", "VectorRewardWrapper", "NormalizeReward"}
_CHANGES_OBSERVATIONS = {"ObservationWrapper", "VectorObservationWrapper", "NormalizeObservation", "VecNormalize"}
_METHODS = ("reset", "step", "step_async", "step_wait")
_READER = "stack"


class Step(NamedTuple):
    observations: Any
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    logs: list[Log]  # what the bare envs did meanwhile


class Stack:
    """Whatever the env is, it is stepped here as a vector of `size` members."""

    def __init__(self, env: Any) -> None:
        if isinstance(env, Game | Corral):
            from rodeo_env.envs.single import RodeoEnv

            game = env if isinstance(env, Game) else Game(env)
            env = RodeoEnv(game.corral, **game.options)
        self.env = env
        self._outer = layers_of(env)
        self._members = [layers_of(member) for member in members_of(self._outer[-1])] or [[]]
        self.is_single, self._is_sb3 = isinstance(env, gym.Env), hasattr(type(env), "env_method")
        self.is_remote = any(hasattr(self._outer[-1], pipes) for pipes in ("parent_pipes", "remotes"))
        self.bases: list[Any] = [] if self.is_remote else [(member or self._outer)[-1] for member in self._members]
        is_ours = all(self._call("has_wrapper_attr", "take_log")) if self.is_remote else True
        if not is_ours or not all(isinstance(base, Hooks) for base in self.bases):
            raise InputError(f"expected a Game or a Rodeo env, not {env!r:.60}")
        self.size: int = 1 if self.is_single else env.num_envs
        prefix = "" if self.is_single or self._is_sb3 else "single_"
        self.observation_space: gym.Space[Any] = getattr(env, f"{prefix}observation_space")
        self.action_space: gym.Space[Any] = getattr(env, f"{prefix}action_space")
        self.layers = self._outer + [layer for member in self._members for layer in member]
        self._bypassed: list[Any] = []

    @cached_property
    def setup(self) -> Setup:
        setups = self._each("setup")
        kinds = {(each.level_set or each.observer.game, each.starts.random) for each in setups}
        if len(kinds) > 1 or len(set(self._limits)) > 1:
            raise InputError("this vector env's members differ in their game, start or time limit; pass one of them")
        return setups[0]

    @property
    def limit(self) -> int | None:
        return self._limits[0]

    @cached_property
    def inherits_limit(self) -> bool:
        """Whether the time limit is that of an id whose game has been replaced by another."""
        spec = self.setup.spec
        registered = spec and gym.registry.get(spec.id)
        if not spec or not registered or registered.max_episode_steps != self.limit:
            return False
        names = ("corral", "corrals", "size", "kind", "density", *OPTIONS)
        return any(spec.kwargs.get(name) != registered.kwargs.get(name) for name in names)

    def active(self, *, observations: bool = True, rewards: bool = False) -> list[Any]:
        """The layers, outermost first, that may change the game or, if asked, its observations or rewards."""
        harmless = _PASSES_ALL_ON | (set() if rewards else _CHANGES_REWARDS)
        harmless |= set() if observations else _CHANGES_OBSERVATIONS

        def is_active(layer: Any) -> bool:
            if isinstance(layer, Hooks):
                return not type(layer).__module__.startswith("rodeo_env.") or any(map(vars(layer).get, _METHODS))
            if any(layer is other for other in self._bypassed):
                return False
            has_masks = hasattr(type(layer), "action_masks") or "action_masks" in vars(layer)
            return (observations and has_masks) or not _authors(layer) <= harmless

        return [layer for layer in self.layers if is_active(layer)]

    def normalisers(self) -> list[list[Any]]:
        """For each member, the layers that scale its observations by running statistics, innermost first."""
        return [[layer for layer in self._outer + member if is_normaliser(layer)][::-1] for member in self._members]

    def remote_normaliser(self) -> Any:
        """The statistics of the first member's normaliser, if the members are in other processes and have one."""
        if not self.is_remote or not self._has("obs_rms"):
            return None
        return SimpleNamespace(**{name: self._call("get_wrapper_attr", name)[0] for name in ("obs_rms", "epsilon")})

    def prepare(self, limit: int | None) -> Callable[[], None]:
        """Freeze the normalisers, silence what records or draws, and set the time limit.

        The caller puts the env back with a `SavedState`, and with what this returns for members in other processes.
        """
        steps = limit or sys.maxsize
        for layer in self.layers[::-1]:
            changes: dict[str, Any] = {"_max_episode_steps": steps, "_update_running_mean": False}
            changes |= {"results_writer": None, "allow_early_resets": True}
            if "ret_rms" in vars(layer):
                changes["training"] = False
            vars(layer).update({name: value for name, value in changes.items() if name in vars(layer)})
            if _authors(layer) & _ONLOOKERS:
                self.bypass(layer)
        if self._is_sb3:  # what it has been told to pass to its next reset
            holder = next(layer for layer in self._outer if "venv" not in vars(layer))
            holder._seeds, holder._options = [None] * self.size, [{}] * self.size
        for base in self.bases:
            base.on_step, base.render_mode = None, None if base.render_mode == "human" else base.render_mode
            if hasattr(base, "max_episode_steps"):
                base.max_episode_steps = limit
        remote = {"_max_episode_steps": steps, "update_running_mean": False} if self.is_remote else {}
        before = {name: self._call("get_wrapper_attr", name)[0] for name in remote if self._has(name)}
        for name in before:
            self._call("set_wrapper_attr", name, remote[name])

        def undo() -> None:
            self._each("take_log", _READER, False)
            for name, value in before.items():
                self._call("set_wrapper_attr", name, value)

        return undo

    def bypass(self, layer: Any) -> None:
        inner = layers_of(layer)[1]
        vars(layer).update({name: getattr(inner, name) for name in _METHODS if hasattr(type(layer), name)})
        self._bypassed.append(layer)

    def reset(self, seed: int | None = None) -> Any:
        if self._is_sb3:
            if seed is not None:
                self.env.seed(seed)
            observations = self.env.reset()
        else:
            observations = self._as_batch(self.env.reset(seed=seed)[0])
        self.reset_logs: list[Log] = self._each("take_log", _READER)
        return observations

    def step(self, actions: np.ndarray) -> Step:
        if self._is_sb3:
            observations, rewards, ended, infos = self.env.step(actions)
            truncated = np.array([info.get("TimeLimit.truncated", False) for info in infos])
            terminated = ended & ~truncated
        else:
            observations, rewards, *endings, _ = self.env.step(member(actions, 0) if self.is_single else actions)
            terminated, truncated = (np.array(ending, bool).reshape(-1) for ending in endings)
            if self._needs_resets and (terminated | truncated).any():
                observations = self.env.reset(options={"reset_mask": terminated | truncated})[0]
            observations = self._as_batch(observations)
        return Step(
            observations, np.array(rewards, float).reshape(-1), terminated, truncated, self._each("take_log", _READER)
        )

    def masks(self) -> np.ndarray:
        """The action masks, from the outermost layer that has any."""
        if self.is_single:
            return np.array([self.env.get_wrapper_attr("action_masks")()], bool)
        if self._is_sb3:
            return np.array(self.env.env_method("action_masks"), bool)
        whole = next((layer for layer in self._outer if hasattr(layer, "action_masks")), None)
        return np.array(whole.action_masks() if whole else self._call("action_masks"), bool)

    def positions(self) -> list[tuple[Game, int]]:
        return self._each("positions")

    @cached_property
    def _needs_resets(self) -> bool:
        return not self.is_single and self.env.metadata.get("autoreset_mode") is AutoresetMode.DISABLED

    @cached_property
    def _limits(self) -> list[int | None]:
        if self.is_remote:
            return self._call("get_wrapper_attr", "_max_episode_steps") if self._has("_max_episode_steps") else [None]
        return [
            min(filter(None, map(_own_limit, self._outer + member)), default=None) for member in self._members
        ]  # fmt: skip

    def _as_batch(self, observations: Any) -> Any:
        if not self.is_single:
            return observations
        if isinstance(observations, dict | tuple):
            space = self.observation_space
            empty: Any = create_empty_array(space, 1)
            return concatenate(space, [observations], empty)
        return np.array(observations)[None]

    def _each(self, hook: str, *arguments: Any) -> list[Any]:
        if self.is_remote:
            return [answer for [answer] in self._call(hook, *arguments)]
        return [answer for base in self.bases for answer in getattr(base, hook)(*arguments)]

    def _call(self, name: str, *arguments: Any) -> list[Any]:
        holder = self._outer[-1]
        return list((holder.env_method if self._is_sb3 else holder.call)(name, *arguments))

    def _has(self, name: str) -> bool:
        return all(self._call("has_wrapper_attr", name))


def changes_nothing(wrapper_name: str) -> bool:
    """For a wrapper of which only the name can be seen."""
    return wrapper_name in _PASSES_ALL_ON or wrapper_name.startswith("Rodeo")


def each_part(function: Callable[..., Any], *batches: Any) -> Any:
    """Apply a function to the arrays of batches of observations, which may be dicts or tuples of arrays."""
    first = batches[0]
    if isinstance(first, dict):
        return {key: each_part(function, *(batch[key] for batch in batches)) for key in first}
    if isinstance(first, tuple):
        return tuple(each_part(function, *parts) for parts in zip(*batches, strict=True))
    return function(*batches)


def member(batch: Any, number: int) -> Any:
    """One member's observation or action, in the form that a single env has."""
    return each_part(lambda part: part[number].item() if part.ndim == 1 else part[number], batch)


def _authors(layer: Any) -> set[str]:
    """The classes whose code runs when a layer is reset or stepped. A class of the user's own is named "?"."""
    methods = (getattr(layer, name) for name in _METHODS if hasattr(type(layer), name))
    return {
        method.__qualname__.partition(".")[0] if str(getattr(method, "__module__", "")).startswith(_LIBRARIES) else "?"
        for method in methods
    }


def _own_limit(layer: Any) -> int | None:
    if isinstance(layer, gym.wrappers.TimeLimit):
        return layer._max_episode_steps
    return getattr(layer, "max_episode_steps", None) if isinstance(layer, Hooks) else None


def is_normaliser(layer: Any) -> bool:
    return "obs_rms" in vars(layer) and vars(layer).get("norm_obs", True)
