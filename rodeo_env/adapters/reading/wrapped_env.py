"""A description of a user's env and all of its wrappers: single or vector, Gymnasium's or Stable-Baselines3's."""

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
from rodeo_env.utils import InputError, is_instance_of, whole_number

SHORTEST_INHERITED_LIMIT = 2  # times T*, the best policy's expected rounds
STEPPING_METHODS = ("reset", "step", "step_async", "step_wait")  # the methods through which a layer takes part in play
USERS_CLASS = "?"  # stands for any class that is no library's, among the names of classes

# The sets below name classes of these libraries. They only save time: code of any other class is judged by what it
# does.
_LIBRARIES = ("gymnasium", "stable_baselines3", "rodeo_env")
# Wrappers that draw, film or restart episodes, and so are bypassed while an env is borrowed.
RECORDERS = {"Autoreset", "HumanRendering", "RecordVideo", "RenderCollection", "VecVideoRecorder"}
# Classes that pass observations, actions and rewards on unchanged.
PASSES_ALL_ON = RECORDERS | {
    "DictInfoToList",
    "DummyVecEnv",
    "Monitor",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RegretWrapper",
    "RodeoVecEnv",
    "SyncVectorEnv",
    "TimeLimit",
    "VecCheckNan",
    "VecEnv",
    "VecEnvWrapper",
    "VecMonitor",
    "VectorWrapper",
    "Wrapper",
}
_CHANGES_REWARDS = {"RewardWrapper", "VectorRewardWrapper", "NormalizeReward"}
_CHANGES_OBSERVATIONS = {"ObservationWrapper", "VectorObservationWrapper", "NormalizeObservation", "VecNormalize"}


class WrappedEnv:
    """A read-only view of the layers of a user's env. `BorrowedEnv` plays on it.

    Args:
        given: A Rodeo env under any wrappers, or a `Game` or a `Corral`, for which a new env is made.

    Attributes:
        env: The outermost layer.
        outer: The layers from `env` inwards, down to the base env or to the vector env that holds the members.
        layers: The outer layers, and then those of each member that is in this process.
        bases: The base envs that are in this process. Rodeo's own vector env is one base env for all of its members.
        is_single: Whether the env is not a vector env.
        is_sb3: Whether it has Stable-Baselines3's vector interface, rather than Gymnasium's.
        is_remote: Whether its members run in other processes.
        size: The number of members.
        observation_space: The observation space of one member, outside all of the wrappers.
        action_space: The action space of one member, outside all of the wrappers.

    Raises:
        ValueError: There is no Rodeo env under the wrappers.
    """

    def __init__(self, given: EnvLike) -> None:
        env: Any = given  # Gymnasium's single and vector envs and Stable-Baselines3's share no type
        if isinstance(given, Game | Corral):
            game = game_of(given)
            env = RodeoEnv(game.corral, **game.options)
        self.env = env
        self.outer = layers_of(env)
        innermost = self.outer[-1]
        # An env that holds no separate envs has one member, with no layers of its own.
        self._member_layers = [layers_of(member) for member in members_of(innermost)] or [[]]
        self.is_single = isinstance(env, gym.Env)
        self.is_sb3 = _is_sb3_env(env)
        self.is_remote = isinstance(innermost, gym.vector.AsyncVectorEnv) or _is_sb3_env(innermost, "SubprocVecEnv")

        self.bases: list[Any] = []
        if self.is_remote:
            is_rodeo = self._members_have("take_log")
        else:
            self.bases = [layers[-1] if layers else innermost for layers in self._member_layers]
            is_rodeo = all(isinstance(base, Hooks) for base in self.bases)
        if not is_rodeo:
            raise InputError(f"expected a Game or a Rodeo env, not {env!r:.60}")

        self.size: int = 1 if self.is_single else env.num_envs
        prefix = "" if self.is_single or self.is_sb3 else "single_"
        self.observation_space: gym.Space[Any] = getattr(env, f"{prefix}observation_space")
        self.action_space: gym.Space[Any] = getattr(env, f"{prefix}action_space")
        self.layers = list(self.outer)
        for layers in self._member_layers:
            self.layers += layers
        self._limits = self._read_limits()  # now, since borrowing the env changes them

    @cached_property
    def setup(self) -> Setup:
        """The game, observer and starts that the base envs were made with. Members that differ are refused."""
        setups = self.call_hook("setup")
        variants = {(setup.level_set or setup.observer.game, setup.starts.random) for setup in setups}
        if len(variants) > 1 or len(set(self._limits)) > 1:
            raise InputError("this vector env's members differ in their game, start or time limit; pass one of them")
        return setups[0]

    @property
    def limit(self) -> int | None:
        """The env's own time limit, or None if it has none."""
        return self._limits[0]

    @cached_property
    def inherits_limit(self) -> bool:
        """Whether the env has a registered id's time limit, although it was made with another game than that id's."""
        spec = self.setup.spec
        if not spec:
            return False
        registered = gym.registry.get(spec.id)
        if not registered or registered.max_episode_steps != self.limit:
            return False
        game_keywords = ("corral", "corrals", "size", "kind", "density", *OPTIONS)
        return any(spec.kwargs.get(name) != registered.kwargs.get(name) for name in game_keywords)

    def chosen_limit(self, limit: Limit) -> int | None:
        """Validate a user's `limit=`, and return the time limit that it stands for, or None for no limit."""
        if limit is FROM_ENV:
            limit = self.limit
        if limit is None or limit == np.inf:
            return None
        if isinstance(limit, int) and limit > MAX_HORIZON:
            raise InputError(f"limit must be at most {MAX_HORIZON:,}; for no limit, pass limit=None")
        return whole_number("limit", limit, 1, MAX_HORIZON)

    def require_fair_limit(self, game: Game, starts: np.ndarray, progress: Progress | None = None) -> None:
        """Raise an `InputError` if the env has inherited a time limit that is too short for this game.

        Under such a limit, a policy that never pens the bull would seem nearly as good as the best. If the limit is
        inherited (see `inherits_limit`), the game is solved to find out.
        """
        if not self.inherits_limit or not self.limit:
            return
        t_star = float(cached_solution(game, progress).values[starts].mean())
        if self.limit < SHORTEST_INHERITED_LIMIT * t_star < math.inf:
            raise InputError(
                f"the id's time limit of {self.limit} is too short for {game.corral.name}, whose T* is "
                f"{t_star:.1f}, and would flatter any policy; make the env with "
                "`max_episode_steps=time_limit(game)`, or pass `limit=`"
            )

    def chosen_starts(self, start: Start) -> np.ndarray | None:
        """Validate a user's `start=`, and return the state numbers that it stands for, or None if it was left out."""
        if start is None:
            return None
        if self.setup.level_set or self.is_remote:
            raise InputError("start cannot be given for a set of levels, or for envs in other processes")
        if isinstance(start, dict):
            return self.setup.starts.choose(start)
        try:
            if isinstance(start, int | np.integer):
                bull, robot = self.setup.observer.game.decode(int(start))
            else:
                bull, robot = start
        except (TypeError, ValueError):
            raise InputError(f"start must be (bull, robot), reset options or a state number, not {start!r}") from None
        return self.setup.starts.choose({"bull": bull, "robot": robot})

    def active(self, *, observations: bool = True, rewards: bool = False) -> list[Any]:
        """Return the layers that may change the actions, the rules or, by default, the observations, outermost first.

        Args:
            observations: Whether to include layers that change only the observations or the action masks.
            rewards: Whether to include layers that change only the rewards.
        """
        harmless = set(PASSES_ALL_ON)
        if not rewards:
            harmless |= _CHANGES_REWARDS
        if not observations:
            harmless |= _CHANGES_OBSERVATIONS

        def is_active(layer: object) -> bool:
            if isinstance(layer, Hooks):
                is_users_subclass = not type(layer).__module__.startswith("rodeo_env.")
                has_replaced_method = any(vars(layer).get(name) for name in STEPPING_METHODS)
                return is_users_subclass or has_replaced_method
            has_masks = hasattr(type(layer), "action_masks") or "action_masks" in vars(layer)
            if observations and has_masks:
                return True
            return not implementing_classes(layer) <= harmless

        return [layer for layer in self.layers if is_active(layer)]

    @property
    def has_own_stepping(self) -> bool:
        """Whether a user has written some layer's `step` or `reset`, so that the two may show a state differently."""
        return any(USERS_CLASS in implementing_classes(layer) for layer in self.layers)

    def normalisers(self) -> list[list[Any]]:
        """Return a list for each member, of the layers that normalise its observations, innermost first."""
        normalisers = []
        for member_layers in self._member_layers:
            innermost_first = reversed(self.outer + member_layers)
            normalisers.append([layer for layer in innermost_first if is_normaliser(layer)])
        return normalisers

    def call_hook(self, hook: str, *arguments: Any) -> list[Any]:
        """Call a method of `Hooks` on every base env, in any process, and return one result for each member."""
        if self.is_remote:
            return [result for [result] in self.call_members(hook, *arguments)]
        results: list[Any] = []
        for base in self.bases:
            results += getattr(base, hook)(*arguments)
        return results

    def call_members(self, name: str, *arguments: Any) -> list[Any]:
        """Call a method of each member through the vector env that holds it, and return the results."""
        vector_env = self.outer[-1]
        call = vector_env.env_method if self.is_sb3 else vector_env.call
        return list(call(name, *arguments))

    def set_on_members(self, name: str, values: list[Any]) -> None:
        """Give each member its own value of an attribute, on the outermost of its layers that has that attribute."""
        vector_env = self.outer[-1]
        if self.is_sb3:
            for index, value in enumerate(values):
                vector_env.env_method("set_wrapper_attr", name, value, indices=index)
        else:
            vector_env.set_attr(name, values)

    @cached_property
    def remote_wrappers(self) -> list[str]:
        """The class names of the first member's wrappers, outermost first, if it is in another process."""
        if not self.is_remote:
            return []
        # The wrappers themselves cannot be fetched, but their text can: "<TimeLimit<OrderEnforcing<RodeoEnv...".
        description = self.call_members("__repr__")[0]
        wrappers_text = description.partition("<Rodeo")[0]
        return re.findall(r"<(\w+)", wrappers_text)

    def _members_have(self, attribute: str) -> bool:
        return all(self.call_members("has_wrapper_attr", attribute))

    def _read_limits(self) -> list[int | None]:
        """Return each member's time limit, which in this process is the shortest that any of its layers sets."""
        if self.is_remote:
            if not self._members_have("_max_episode_steps"):
                return [None]
            return self.call_members("get_wrapper_attr", "_max_episode_steps")
        return [_shortest_limit(self.outer + member_layers) for member_layers in self._member_layers]


def implementing_classes(layer: object) -> set[str]:
    """Return the names of the classes whose code runs when a layer is reset or stepped. See `USERS_CLASS`."""
    names = set()
    for method_name in STEPPING_METHODS:
        if hasattr(type(layer), method_name):
            method = getattr(layer, method_name)
            names.add(method.__qualname__.partition(".")[0] if _is_from_library(method) else USERS_CLASS)
    return names


def library_classes(layer: object) -> set[str]:
    """Return the names of Gymnasium's, Stable-Baselines3's and our own classes of which a layer is an instance."""
    return {base.__name__ for base in type(layer).__mro__ if _is_from_library(base)}


def is_env(value: object) -> bool:
    """Return whether a value is an env or a vector env of Gymnasium, or a vector env of Stable-Baselines3."""
    return isinstance(value, gym.Env | gym.vector.VectorEnv) or _is_sb3_env(value)


def is_normaliser(layer: Any) -> bool:
    """Return whether a layer is a library's wrapper that scales observations by their running statistics."""
    return "NormalizeObservation" in library_classes(layer) or (is_vec_normalize(layer) and layer.norm_obs)


def is_vec_normalize(layer: object) -> bool:
    """Return whether a layer is Stable-Baselines3's `VecNormalize`, even one that scales only the rewards."""
    return "VecNormalize" in library_classes(layer)


def is_updating(normaliser: Any) -> bool:
    """Return whether a normaliser still learns from each observation."""
    return normaliser.training if is_vec_normalize(normaliser) else normaliser.update_running_mean


def set_updating(normaliser: Any, updates: bool) -> None:
    """Let a normaliser learn from each observation, or freeze it."""
    if is_vec_normalize(normaliser):
        normaliser.training = updates
    else:
        normaliser.update_running_mean = updates


def _is_sb3_env(value: object, class_name: str = "VecEnv") -> bool:
    return is_instance_of(value, "stable_baselines3.common.vec_env", class_name)


def _is_from_library(code: object) -> bool:
    package = str(getattr(code, "__module__", "")).partition(".")[0]
    return package in _LIBRARIES


def _shortest_limit(layers: list[Any]) -> int | None:
    """Return the shortest time limit that any of these layers sets, or None if none does."""
    limits: list[int | None] = []
    for layer in layers:
        if isinstance(layer, gym.wrappers.TimeLimit):
            limits.append(layer._max_episode_steps)
        elif isinstance(layer, RodeoVectorEnv):
            limits.append(layer.max_episode_steps)
    return min((limit for limit in limits if limit), default=None)
