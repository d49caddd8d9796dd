"""A user's env while we play on it. It is their own object, since their closures may refer to it, and is put back."""

import copy
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode

from rodeo_env import rules as r
from rodeo_env.adapters.inspection.generators import generators_among, global_sources
from rodeo_env.adapters.inspection.references import reachable
from rodeo_env.adapters.protocol import EnvAction, Observation
from rodeo_env.adapters.reading.answers import ActionReader
from rodeo_env.adapters.reading.batches import member, stacked
from rodeo_env.adapters.reading.wrapped_env import (
    METHODS,
    PASSES_ALL_ON,
    RECORDERS,
    WrappedEnv,
    implementing_classes,
    is_normaliser,
    is_updating,
    library_classes,
)
from rodeo_env.core import Game, layers_of
from rodeo_env.envs import Hooks, Log, RodeoVectorEnv, clock
from rodeo_env.evaluation import Episode
from rodeo_env.utils import InputError, NotExactError, is_users

_READER = "borrower"
LARGEST_KEPT = 2**25  # bytes; a larger array that a wrapper holds is taken to be constant


class BorrowedEnv:
    """It has a single env's `reset` and `step`, passes on what the user's env returns, and notes what really happens.

    A vector env's members begin together and are all played to their end, so that short episodes are not favoured.
    """

    def __init__(self, wrapped: WrappedEnv, limit: int | None, parts: list[object]) -> None:
        self.wrapped, self.limit, self.parts = wrapped, limit, parts
        self.episodes: list[Episode] = []  # since the last reset, for each member that counts
        self.rounds = 0
        self.flaw: str | None = None  # the first way in which a step of theirs was not one round of the game
        self.cut_at: int | None = None  # the round in which an episode was cut off early
        self.reads = self.copies = 0  # how often the policy has looked at an env, and how often it has copied one
        self.wrapper_names = _wrapper_names(wrapped)
        normalisers = list(filter(is_normaliser, wrapped.layers))
        self.updating_normalisers: list[Any] = list(filter(is_updating, normalisers))  # before they were frozen for us
        self.normaliser_names = class_names(normalisers)  # with any of a model's own, or in another process
        self.is_bare = not wrapped.active() and not wrapped.is_remote
        self.changes_actions = bool(wrapped.active(observations=False)) or wrapped.is_remote
        self.reader = ActionReader(wrapped.action_space, self.changes_actions)
        self._is_watched = self.changes_actions and wrapped.size == 1 and not wrapped.is_remote
        self._borrowed_at, self._cells = clock(), list[tuple[int, int]]()
        holder = wrapped.outer[-1]
        mode = getattr(holder, "autoreset_mode", None) or getattr(holder, "metadata", {}).get("autoreset_mode")
        self._needs_resets = not wrapped.is_single and mode is AutoresetMode.DISABLED

    def reset(self, members: int, seed: int | None = None) -> tuple[Observation, dict[str, Any]]:
        """Only the first `members` of a vector env count. The others repeat their actions."""
        env = self.wrapped.env
        if self.wrapped.is_sb3 and seed is not None:
            env.seed(seed)
        observation, info = (env.reset(), {}) if self.wrapped.is_sb3 else env.reset(seed=seed)
        self.wrapped.each("take_log", _READER)
        self.episodes = [Episode(*position) for position in self.wrapped.each("positions")[:members]]
        self._cells = [r.state_cells(each.game.n_cells, each.start) for each in self.episodes]
        self.rounds, self.flaw, self.cut_at = 0, None, None
        return observation, info

    def seed_wrappers(self, seed: np.random.SeedSequence) -> None:
        """Seed the spaces and generators that the layers hold, which a seeded reset does not reach."""
        spaces = [part for part in self.parts if isinstance(part, Space)]
        seeders = [each.seed for each in generators_among(self.parts)] + [each.seed for each in spaces]
        for seeder, number in zip(seeders, seed.generate_state(len(seeders)).tolist(), strict=True):
            seeder(number)

    def step(self, action: EnvAction) -> tuple[Observation, Any, bool, bool, Any]:
        wrapped = self.wrapped
        truncated: Any
        if wrapped.is_sb3:
            observation, reward, ended, info = wrapped.env.step(action)
            truncated = np.array([each.get("TimeLimit.truncated", False) for each in info])
            terminated = ended & ~truncated
        else:
            observation, reward, terminated, truncated, info = wrapped.env.step(action)
        if wrapped.is_single:
            terminated, truncated = (terminated,), (truncated,)
        elif self._needs_resets and (terminated | truncated).any():
            observation = wrapped.env.reset(options={"reset_mask": terminated | truncated})[0]
        logs, is_over = wrapped.each("take_log", _READER), True
        for number, episode in enumerate(self.episodes):
            if not episode.is_over:
                self._note(number, episode, logs[number], terminated[number], truncated[number])
                is_over &= episode.is_over
        return observation, reward, is_over, False, info

    def positions(self) -> list[tuple[Game, int]]:
        return self.wrapped.each("positions")[: len(self.episodes)]

    def masks(self) -> np.ndarray:
        """A row for each member, from the outermost layer that has any."""
        wrapped = self.wrapped
        if wrapped.is_single:
            return np.array([wrapped.env.get_wrapper_attr("action_masks")()], bool)
        if wrapped.is_sb3:
            return np.array(wrapped.env.env_method("action_masks"), bool)
        whole = next((layer for layer in wrapped.outer if hasattr(layer, "action_masks")), None)
        return np.array(whole.action_masks() if whole else wrapped.call("action_masks"), bool)

    def members(self, space: Space[Any], batch: Observation, count: int = 0) -> list[Observation]:
        """From what the env returns or takes, the part of each member that counts, or of the first `count`."""
        if self.wrapped.is_single:
            return [batch]
        return [member(space, batch, at) for at in range(count or len(self.episodes))]

    def for_all(self, actions: Sequence[EnvAction]) -> EnvAction:
        """What `step` takes, with the actions repeated for any further members."""
        if self.wrapped.is_single:
            return actions[0]
        return stacked(self.wrapped.action_space, list(islice(cycle(actions), self.wrapped.size)))

    def bypass(self, layer: object) -> None:
        """Let one of the libraries' wrappers pass everything on, until the env is put back."""
        inner = layers_of(layer)[1]
        vars(layer).update({name: getattr(inner, name) for name in METHODS if hasattr(type(layer), name)})

    def note_read(self, base: Hooks, is_copy: bool) -> None:
        """A policy has looked at an env. One that has stood still since before this was borrowed tells it nothing."""
        self.reads, self.copies = self.reads + 1, self.copies + is_copy
        for episode in self.episodes:
            episode.may_be_foreseen |= is_copy
        if base.reset_at < self._borrowed_at:
            raise NotExactError(
                "the policy reads its position or its masks from an env of its own, which is not the one being played",
                "score it on that env, or give it a parameter named `action_masks`",
            )

    def _note(self, number: int, episode: Episode, log: Log, terminated: bool, truncated: bool) -> None:
        rounds: Any = log[: log.index(None)] if None in log else log
        if len(rounds) != 1:
            self.flaw = self.flaw or f"one of its steps plays {len(rounds)} rounds of it"
            episode.rounds += not rounds  # a step that plays no round still costs one
        for played in rounds:
            if episode.outcome == r.PLAYING and episode.rounds != self.limit:
                if (played.bull, played.robot) != self._cells[number]:
                    self.flaw = self.flaw or "it moves the players between rounds"
                self._cells[number] = played.reply, played.moved
                episode.steps.append(played)
                episode.times.append(episode.rounds)
                episode.rounds, episode.outcome = episode.rounds + 1, played.outcome
        is_finished, is_late = episode.outcome != r.PLAYING, episode.rounds == self.limit
        episode.is_over, self.rounds = bool(is_finished or is_late or terminated or truncated), episode.rounds
        if terminated != is_finished and not (terminated and is_late):
            self.flaw = self.flaw or "its episodes do not end when the bull is penned or the robot crushed"
            if terminated:  # something else than a round has ended it
                game, state = self.positions()[number]
                episode.outcome = r.outcome(game.rules, *r.state_cells(game.n_cells, state))
                if episode.outcome == r.PLAYING:
                    self.cut_at = episode.rounds
        elif truncated and not is_late and not is_finished:
            self.cut_at = episode.rounds
        elif self._is_watched and not episode.is_over:
            now = self.wrapped.each("positions")[number][1]
            if now != r.state_number(episode.game.n_cells, *self._cells[number]):
                self.flaw = self.flaw or "it moves the players between rounds"


@contextmanager
def borrowed(
    wrapped: WrappedEnv, limit: int | None, agent: object = None, starts: np.ndarray | None = None
) -> Iterator[BorrowedEnv]:
    """Freeze the normalisers, silence what records or draws, and set the time limit. All is put back afterwards.

    A wrapper may hold the `agent`, which is no part of the env. `starts` are state numbers, in place of the env's own.
    """
    held = reachable([agent], wrapped.layers)
    agents = [each for each in held if is_users(type(each)) or hasattr(type(each), "predict")]
    parts = reachable(wrapped.layers, [*agents, *global_sources()], through_code=False)
    with ExitStack() as undo:
        for part in parts:
            _keep(part, undo)
        env = BorrowedEnv(wrapped, limit, parts)
        _prepare(env, undo)
        if starts is not None:
            for base in wrapped.bases:
                base.starts = copy.copy(wrapped.setup.starts)
                base.starts.states = starts
        yield env


def _keep(part: object, undo: ExitStack) -> None:
    for generator in generators_among([part]):
        undo.callback(generator.set, generator.get())
    if isinstance(part, dict | list | set | deque):
        undo.callback(_refill, part, copy.copy(part) if isinstance(part, dict) else list(part))
    elif isinstance(part, np.ndarray) and part.flags.writeable and part.nbytes <= LARGEST_KEPT:
        undo.callback(lambda saved: None if np.array_equal(part, saved) else np.copyto(part, saved), part.copy())


def _refill(container: Any, saved: Any) -> None:
    def identities(items: Any) -> list[int]:
        return [*map(id, items), *map(id, items.values() if isinstance(items, dict) else ())]

    if identities(container) != identities(saved):
        container.clear()
        (container.update if isinstance(container, dict | set) else container.extend)(saved)


def class_names(layers: Sequence[object]) -> list[str]:
    return list(dict.fromkeys(type(layer).__name__ for layer in layers))


def _wrapper_names(wrapped: WrappedEnv) -> list[str]:
    """Return the names of the wrappers that may change observations or actions."""
    remote = [name for name in wrapped.remote_wrappers if name not in PASSES_ALL_ON]
    return [*class_names(wrapped.active()), *remote]


def _prepare(env: BorrowedEnv, undo: ExitStack) -> None:
    """Set up the libraries' wrappers, which are known by their classes. A user's own wrapper is left as it is."""
    wrapped = env.wrapped
    settings: dict[str, dict[str, Any]] = {
        "TimeLimit": {"_max_episode_steps": env.limit or sys.maxsize},
        "NormalizeObservation": {"_update_running_mean": False},
        "NormalizeReward": {"_update_running_mean": False},
        "VecNormalize": {"training": False},
        "Monitor": {"results_writer": None, "allow_early_resets": True},
        "VecMonitor": {"results_writer": None},
        "VecEnv": {"_seeds": [None] * wrapped.size, "_options": [{}] * wrapped.size},
    }
    for layer in wrapped.layers[::-1]:
        for name in library_classes(layer) & settings.keys():
            vars(layer).update(settings[name])
        if implementing_classes(layer) & RECORDERS and implementing_classes(layer) <= PASSES_ALL_ON:
            env.bypass(layer)
    for base in wrapped.bases:
        base.on_step = None
        if base.render_mode == "human":
            base.render_mode = None
        if isinstance(base, RodeoVectorEnv):
            base.max_episode_steps = env.limit
    undo.callback(wrapped.each, "take_log", _READER, False)
    if wrapped.is_remote:
        _prepare_remote(env, undo)


def _prepare_remote(env: BorrowedEnv, undo: ExitStack) -> None:
    """In another process an attribute is set on the outermost wrapper that has it, so that must be a library's."""
    wrapped = env.wrapped

    def set_meanwhile(name: str, value: object) -> None:
        undo.callback(wrapped.call, "set_wrapper_attr", name, wrapped.call("get_wrapper_attr", name)[0])
        wrapped.call("set_wrapper_attr", name, value)

    running = [name for name in wrapped.remote_wrappers if name in ("NormalizeObservation", "NormalizeReward")]
    if running[:1] == ["NormalizeObservation"]:
        env.normaliser_names.append("NormalizeObservation")
        if wrapped.call("get_wrapper_attr", "update_running_mean")[0]:
            env.updating_normalisers.append(remote_normaliser(wrapped))
        set_meanwhile("update_running_mean", False)
    limit = env.limit or sys.maxsize
    if wrapped.limit is not None and limit > wrapped.limit:
        if not all(name in PASSES_ALL_ON or hasattr(gym.wrappers, name) for name in wrapped.remote_wrappers):
            raise InputError(
                f"the time limit of {wrapped.limit} cannot be raised in another process, under wrappers of your own; "
                "make the envs with a larger `max_episode_steps=`, or pass a single env"
            )
        set_meanwhile("_max_episode_steps", limit)


def remote_normaliser(wrapped: WrappedEnv) -> SimpleNamespace | None:
    """The statistics of the first member's normaliser, if the members are in other processes and have one."""
    if "NormalizeObservation" not in wrapped.remote_wrappers:
        return None
    return SimpleNamespace(**{name: wrapped.call("get_wrapper_attr", name)[0] for name in ("obs_rms", "epsilon")})
