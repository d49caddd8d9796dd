"""What a user's env is made of: single or vector, Gymnasium's or Stable-Baselines3's, with all of its wrappers."""

import math
import re
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from rodeo_env.adapters.protocol import FROM_ENV, EnvLike, Limit, Start
from rodeo_env.core import Corral, Game, game_of, layers_of, members_of
from rodeo_env.envs import Hooks, RodeoEnv, RodeoVectorEnv, Setup
from rodeo_env.rules import OPTIONS
from rodeo_env.solver import MAX_HORIZON, Progress, cached_solution
from rodeo_env.utils import InputError, whole_number

SHORTEST_INHERITED_LIMIT = 2  # times T*
# These lists only save time. Code of any other class is judged by what it does.
_LIBRARIES = ("gymnasium", "stable_baselines3", "rodeo_env")
RECORDERS = {"Autoreset", "HumanRendering", "RecordVideo", "RenderCollection", "VecVideoRecorder"}
PASSES_ALL_ON = RECORDERS | {
    *("Wrapper", "VectorWrapper", "VecEnv", "VecEnvWrapper", "SyncVectorEnv", "DummyVecEnv", "RodeoVecEnv"),
    *("OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "DictInfoToList", "VecCheckNan", "RegretWrapper"),
    *("Monitor", "VecMonitor", "RecordEpisodeStatistics"),
}
_CHANGES_REWARDS = {"RewardWrapper", "VectorRewardWrapper", "NormalizeReward"}
_CHANGES_OBSERVATIONS = {"ObservationWrapper", "VectorObservationWrapper", "NormalizeObservation", "VecNormalize"}
METHODS = ("reset", "step", "step_async", "step_wait")


class WrappedEnv:
    """It only reads the env. `BorrowedEnv` plays on it."""

    def __init__(self, given: EnvLike) -> None:
        env: Any = given  # Gymnasium's single and vector envs and Stable-Baselines3's share no type
        if isinstance(given, Game | Corral):
            game = game_of(given)
            env = RodeoEnv(game.corral, **game.options)
        self.env, self.outer = env, layers_of(env)
        self._members = [layers_of(member) for member in members_of(self.outer[-1])] or [[]]
        self.is_single, self.is_sb3 = isinstance(env, gym.Env), hasattr(type(env), "env_method")
        self.is_remote = any(hasattr(self.outer[-1], pipes) for pipes in ("parent_pipes", "remotes"))
        self.bases: list[Any] = [] if self.is_remote else [(member or self.outer)[-1] for member in self._members]
        if not (self.has("take_log") if self.is_remote else all(isinstance(base, Hooks) for base in self.bases)):
            raise InputError(f"expected a Game or a Rodeo env, not {env!r:.60}")
        self.size: int = 1 if self.is_single else env.num_envs
        prefix = "" if self.is_single or self.is_sb3 else "single_"
        self.observation_space: gym.Space[Any] = getattr(env, f"{prefix}observation_space")
        self.action_space: gym.Space[Any] = getattr(env, f"{prefix}action_space")
        self.layers = self.outer + [layer for member in self._members for layer in member]
        self._limits = self._read_limits()  # now, since borrowing the env changes them

    @cached_property
    def setup(self) -> Setup:
        setups = self.each("setup")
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

    def chosen_limit(self, limit: Limit) -> int | None:
        limit = self.limit if limit is FROM_ENV else limit
        if limit is None or limit == np.inf:
            return None
        if isinstance(limit, int) and limit > MAX_HORIZON:
            raise InputError(f"limit must be at most {MAX_HORIZON:,}; for no limit, pass limit=None")
        return whole_number("limit", limit, 1, MAX_HORIZON)

    def require_fair_limit(self, game: Game, starts: np.ndarray, progress: Progress | None = None) -> None:
        """Under too short a limit, a policy that never pens the bull would seem nearly as good as the best."""
        if self.inherits_limit and self.limit:
            t_star = float(cached_solution(game, progress).values[starts].mean())
            if self.limit < SHORTEST_INHERITED_LIMIT * t_star < math.inf:
                raise InputError(
                    f"the id's time limit of {self.limit} is too short for {game.corral.name}, whose T* is "
                    f"{t_star:.1f}, and would flatter any policy; make the env with "
                    "`max_episode_steps=time_limit(game)`, or pass `limit=`"
                )

    def chosen_starts(self, start: Start) -> np.ndarray | None:
        """The state numbers for a `start=`, or None where it was left out."""
        if start is None:
            return None
        if self.setup.level_set or self.is_remote:
            raise InputError("start cannot be given for a set of levels, or for envs in other processes")
        if isinstance(start, dict):
            return self.setup.starts.choose(start)
        try:
            bull, robot = self.setup.observer.game.decode(int(start)) if isinstance(start, int | np.integer) else start
        except (TypeError, ValueError):
            raise InputError(f"start must be (bull, robot), reset options or a state number, not {start!r}") from None
        return self.setup.starts.choose({"bull": bull, "robot": robot})

    def active(self, *, observations: bool = True, rewards: bool = False) -> list[Any]:
        """The layers, outermost first, that may change the game or, if asked, its observations or rewards."""
        harmless = PASSES_ALL_ON | (set() if rewards else _CHANGES_REWARDS)
        harmless |= set() if observations else _CHANGES_OBSERVATIONS

        def is_active(layer: object) -> bool:
            if isinstance(layer, Hooks):
                return not type(layer).__module__.startswith("rodeo_env.") or any(map(vars(layer).get, METHODS))
            has_masks = hasattr(type(layer), "action_masks") or "action_masks" in vars(layer)
            return (observations and has_masks) or not implementing_classes(layer) <= harmless

        return [layer for layer in self.layers if is_active(layer)]

    def normalisers(self) -> list[list[Any]]:
        """For each member, the layers that scale its observations by running statistics, innermost first."""
        return [[layer for layer in self.outer + member if is_normaliser(layer)][::-1] for member in self._members]

    def each(self, hook: str, *arguments: Any) -> list[Any]:
        """What one of the bare envs' hooks answers, for each member."""
        if self.is_remote:
            return [answer for [answer] in self.call(hook, *arguments)]
        return [answer for base in self.bases for answer in getattr(base, hook)(*arguments)]

    def call(self, name: str, *arguments: Any) -> list[Any]:
        holder = self.outer[-1]
        return list((holder.env_method if self.is_sb3 else holder.call)(name, *arguments))

    @cached_property
    def remote_wrappers(self) -> list[str]:
        """The class names of the wrappers in another process, outermost first. Only their text can be fetched."""
        if not self.is_remote:
            return []
        return re.findall(r"<(\w+)", self.call("__repr__")[0].partition("<Rodeo")[0])

    def has(self, name: str) -> bool:
        return all(self.call("has_wrapper_attr", name))

    def _read_limits(self) -> list[int | None]:
        if self.is_remote:
            return self.call("get_wrapper_attr", "_max_episode_steps") if self.has("_max_episode_steps") else [None]
        return [min(filter(None, map(_own_limit, self.outer + member)), default=None) for member in self._members]


def implementing_classes(layer: object) -> set[str]:
    """The classes whose code runs when a layer is reset or stepped. A class of the user's own is named "?"."""
    methods = (getattr(layer, name) for name in METHODS if hasattr(type(layer), name))
    return {method.__qualname__.partition(".")[0] if _is_from_library(method) else "?" for method in methods}


def library_classes(layer: object) -> set[str]:
    """Return the names of Gymnasium's, Stable-Baselines3's and our own classes of which a layer is an instance."""
    return {base.__name__ for base in type(layer).__mro__ if _is_from_library(base)}


def is_normaliser(layer: Any) -> bool:
    """Return whether a layer is a library's wrapper that scales observations by their running statistics."""
    return "NormalizeObservation" in library_classes(layer) or (is_vec_normalize(layer) and layer.norm_obs)


def is_vec_normalize(layer: object) -> bool:
    return "VecNormalize" in library_classes(layer)


def is_updating(normaliser: Any) -> bool:
    """Return whether a normaliser still learns from each observation."""
    return normaliser.training if is_vec_normalize(normaliser) else normaliser.update_running_mean


def set_updating(normaliser: Any, updates: bool) -> None:
    if is_vec_normalize(normaliser):
        normaliser.training = updates
    else:
        normaliser.update_running_mean = updates


def _is_from_library(code: object) -> bool:
    return str(getattr(code, "__module__", "")).partition(".")[0] in _LIBRARIES


def _own_limit(layer: object) -> int | None:
    if isinstance(layer, gym.wrappers.TimeLimit):
        return layer._max_episode_steps
    return layer.max_episode_steps if isinstance(layer, RodeoVectorEnv) else None
