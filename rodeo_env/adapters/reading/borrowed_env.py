"""Play on a user's env, and record what really happens in the game under its wrappers.

The env is borrowed and not copied, since the user's closures may refer to it. It is restored afterwards.
The terms are defined in the docstring of `reading`.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode

from rodeo_env import rules
from rodeo_env.adapters.inspection.generators import generators_among
from rodeo_env.adapters.protocol import EnvAction, Observation
from rodeo_env.adapters.reading import wrapper_setup
from rodeo_env.adapters.reading.answers import ActionReader
from rodeo_env.adapters.reading.batches import member, stacked
from rodeo_env.adapters.reading.restoring import parts_of_env, restore_on_exit
from rodeo_env.adapters.reading.wrapped_env import PASSES_ALL_ON, WrappedEnv, is_normaliser, is_updating
from rodeo_env.core import Game
from rodeo_env.envs import Hooks, Log, clock
from rodeo_env.evaluation import Episode
from rodeo_env.utils import NotExactError

_LOG_NAME = "borrower"  # the name under which a base env keeps a log of its rounds for us
_MOVES_PLAYERS = "it moves the players between rounds"


class BorrowedEnv:
    """A user's env, single or vector, behind one `reset` and `step`, with a record of each episode. See `borrowed`.

    Observations and rewards are passed on as the user's env returns them. A vector env's members begin together and
    are all played to their end, so that short episodes are not favoured. The members whose episodes are recorded are
    said to be *counted*.

    Attributes:
        wrapped: The description of the env's layers.
        limit: The time limit that is in force, or None.
        parts: The layers and the objects that they hold, all of which will be restored.
        episodes: The episode of each counted member since the last reset, as its base env played it.
        rounds: The number of rounds that have been played since the last reset.
        flaw: A phrase for the first way, since the last reset, in which a step was not one round of the game.
        cut_at: The round in which a wrapper ended an episode early, if one has since the last reset.
        reads: How often the policy has looked at a Rodeo env.
        copies: How often the policy has copied a Rodeo env.
        wrapper_names: The class names of the wrappers that may change observations or actions.
        normaliser_names: The names of the normalisers, with any that is a model's own or is in another process.
        updating_normalisers: The normalisers that were still learning before they were frozen for scoring.
        is_bare: Whether the env is known to show just what its base env does.
        changes_actions: Whether a layer may change the actions or the rules.
        reader: The converter of a policy's answers for this env's action space.
    """

    def __init__(self, wrapped: WrappedEnv, limit: int | None, parts: list[object]) -> None:
        self.wrapped = wrapped
        self.limit = limit
        self.parts = parts

        self.episodes: list[Episode] = []
        self.rounds = 0
        self.flaw: str | None = None
        self.cut_at: int | None = None
        self.reads = 0
        self.copies = 0
        self._borrowed_at = clock()
        self._expected_cells: list[tuple[int, int]] = []  # where each member's last round left the bull and the robot

        self.wrapper_names = _wrapper_names(wrapped)
        normalisers = [layer for layer in wrapped.layers if is_normaliser(layer)]
        self.normaliser_names = class_names(normalisers)
        self.updating_normalisers: list[Any] = [layer for layer in normalisers if is_updating(layer)]
        if remote_normaliser := wrapper_setup.remote_normaliser(wrapped):
            self.normaliser_names.append("NormalizeObservation")
            if wrapper_setup.remote_attribute(wrapped, "update_running_mean"):
                self.updating_normalisers.append(remote_normaliser)

        self.is_bare = not wrapped.active() and not wrapped.is_remote
        self.changes_actions = bool(wrapped.active(observations=False)) or wrapped.is_remote
        self.reader = ActionReader(wrapped.action_space, self.changes_actions)
        self._checks_position = self.changes_actions and wrapped.size == 1 and not wrapped.is_remote
        self._needs_resets = not wrapped.is_single and _autoreset_mode(wrapped) is AutoresetMode.DISABLED

    def reset(self, n_counted: int, seed: int | None = None) -> tuple[Observation, dict[str, Any]]:
        """Reset every member, start to record the first `n_counted`, and return the env's observation and info."""
        wrapped = self.wrapped
        info: dict[str, Any]
        if wrapped.is_sb3:
            if seed is not None:
                wrapped.env.seed(seed)
            observation = wrapped.env.reset()
            info = {}
        else:
            observation, info = wrapped.env.reset(seed=seed)
        wrapped.call_hook("take_log", _LOG_NAME)  # discard any earlier rounds
        positions = wrapped.call_hook("positions")[:n_counted]
        self.episodes = [Episode(*position) for position in positions]
        self._expected_cells = [rules.state_cells(episode.game.n_cells, episode.start) for episode in self.episodes]
        self.rounds = 0
        self.flaw = None
        self.cut_at = None
        return observation, info

    def seed_wrappers(self, seed: np.random.SeedSequence) -> None:
        """Seed the spaces and generators that the layers hold, which a seeded reset does not reach."""
        seeders = [generator.seed for generator in generators_among(self.parts)]
        seeders += [part.seed for part in self.parts if isinstance(part, Space)]
        numbers = seed.generate_state(len(seeders)).tolist()
        for seeder, number in zip(seeders, numbers, strict=True):
            seeder(number)

    def step(self, action: EnvAction) -> tuple[Observation, Any, bool, bool, Any]:
        """Step the env, and record the rounds that were played.

        Returns:
            Gymnasium's five values. `terminated` is True once every counted episode is over, for whatever reason,
            and `truncated` is always False.
        """
        wrapped = self.wrapped
        truncated: Any
        if wrapped.is_sb3:
            observation, reward, dones, info = wrapped.env.step(action)
            truncated = np.array([member_info.get("TimeLimit.truncated", False) for member_info in info])
            terminated = dones & ~truncated
        else:
            observation, reward, terminated, truncated, info = wrapped.env.step(action)
        if wrapped.is_single:
            terminated = (terminated,)
            truncated = (truncated,)
        elif self._needs_resets:
            dones = terminated | truncated
            if dones.any():
                observation = wrapped.env.reset(options={"reset_mask": dones})[0]

        logs = wrapped.call_hook("take_log", _LOG_NAME)
        are_all_over = True
        for index, episode in enumerate(self.episodes):
            if not episode.is_over:
                self._record_step(index, episode, logs[index], terminated[index], truncated[index])
                are_all_over &= episode.is_over
        return observation, reward, are_all_over, False, info

    def positions(self) -> list[tuple[Game, int]]:
        """Return the game and the present state number of each counted member."""
        return self.wrapped.call_hook("positions")[: len(self.episodes)]

    def masks(self) -> np.ndarray:
        """Return the action masks of the outermost layer that has any, with a row for each member."""
        wrapped = self.wrapped
        if wrapped.is_single:
            action_masks = wrapped.env.get_wrapper_attr("action_masks")
            return np.array([action_masks()], bool)
        if wrapped.is_sb3:
            return np.array(wrapped.env.env_method("action_masks"), bool)
        for layer in wrapped.outer:
            if hasattr(layer, "action_masks"):
                return np.array(layer.action_masks(), bool)
        return np.array(wrapped.call_members("action_masks"), bool)

    def members(self, space: Space[Any], batch: Observation, count: int = 0) -> list[Observation]:
        """Split the env's observation or action into one for each counted member, or for each of the first `count`.

        A single env's is returned as a list of one, whatever `count` is.
        """
        if self.wrapped.is_single:
            return [batch]
        return [member(space, batch, index) for index in range(count or len(self.episodes))]

    def for_all(self, actions: Sequence[EnvAction]) -> EnvAction:
        """Combine the first members' actions into the argument of `step`, repeating them for any further members."""
        if self.wrapped.is_single:
            return actions[0]
        repeated = list(islice(cycle(actions), self.wrapped.size))
        return stacked(self.wrapped.action_space, repeated)

    def note_read(self, base: Hooks, is_copy: bool) -> None:
        """Record that the policy has looked at a base env, or has copied it.

        Raises:
            NotExactError: `base` has not been reset since this env was borrowed, so it tells the policy nothing.
        """
        self.reads += 1
        self.copies += is_copy
        for episode in self.episodes:
            episode.may_be_foreseen |= is_copy
        if base.reset_at < self._borrowed_at:
            raise NotExactError(
                "the policy reads its position or its masks from an env of its own, which is not the one being played",
                "score it on that env, or give it a parameter named `action_masks`",
            )

    def _record_step(self, index: int, episode: Episode, log: Log, terminated: bool, truncated: bool) -> None:
        """Add one step's rounds to a member's episode, and set `flaw` or `cut_at` if the step broke the rules.

        `log` has the rounds that the base env played. `terminated` and `truncated` are as the wrappers returned them.
        """
        # None marks a reset, so any rounds after it belong to the next episode.
        rounds: Any = log[: log.index(None)] if None in log else log
        if len(rounds) != 1:
            self._note_flaw(f"one of its steps plays {len(rounds)} rounds of the game")
            if not rounds:
                episode.rounds += 1  # a step that plays no round still costs one
        for played in rounds:
            if episode.outcome == rules.PLAYING and episode.rounds != self.limit:
                if (played.bull, played.robot) != self._expected_cells[index]:
                    self._note_flaw(_MOVES_PLAYERS)
                self._expected_cells[index] = (played.reply, played.moved)
                episode.steps.append(played)
                episode.times.append(episode.rounds)
                episode.rounds += 1
                episode.outcome = played.outcome

        is_finished = episode.outcome != rules.PLAYING
        is_at_limit = episode.rounds == self.limit
        episode.is_over = bool(is_finished or is_at_limit or terminated or truncated)
        self.rounds = episode.rounds

        if terminated != is_finished and not (terminated and is_at_limit):
            self._note_flaw("its episodes do not end when the bull is penned or the robot crushed")
            if terminated:
                self._record_forced_ending(index, episode)
        elif truncated and not is_at_limit and not is_finished:
            self.cut_at = episode.rounds
        elif self._checks_position and not episode.is_over:
            state = self.wrapped.call_hook("positions")[index][1]
            if state != rules.state_number(episode.game.n_cells, *self._expected_cells[index]):
                self._note_flaw(_MOVES_PLAYERS)

    def _record_forced_ending(self, index: int, episode: Episode) -> None:
        """Take the outcome from where the players stand, for an episode that something other than a round ended.

        If the game is not over in that position, `cut_at` is set.
        """
        game, state = self.positions()[index]
        bull, robot = rules.state_cells(game.n_cells, state)
        episode.outcome = rules.outcome(game.rules, bull, robot)
        if episode.outcome == rules.PLAYING:
            self.cut_at = episode.rounds

    def _note_flaw(self, flaw: str) -> None:
        if self.flaw is None:
            self.flaw = flaw


@contextmanager
def borrowed(
    wrapped: WrappedEnv, limit: int | None, agent: object = None, starts: np.ndarray | None = None
) -> Iterator[BorrowedEnv]:
    """Set a user's env up for scoring, yield it as a `BorrowedEnv`, and restore it afterwards.

    Meanwhile its normalisers are frozen, and nothing records or draws it.

    Args:
        wrapped: The env.
        limit: The time limit to play under, or None for no limit.
        agent: The user's agent. A wrapper may hold it, but it is no part of the env, and is not restored.
        starts: The state numbers that episodes begin at, in place of the env's own.
    """
    parts = parts_of_env(wrapped, agent)
    with ExitStack() as undo:
        for part in parts:
            restore_on_exit(part, undo)
        env = BorrowedEnv(wrapped, limit, parts)
        wrapper_setup.set_up_local_layers(wrapped, limit)
        undo.callback(wrapped.call_hook, "take_log", _LOG_NAME, False)  # stop the logging
        if wrapped.is_remote:
            wrapper_setup.set_up_remote_layers(wrapped, limit, undo)
        if starts is not None:
            for base in wrapped.bases:
                base.starts = copy.copy(wrapped.setup.starts)
                base.starts.states = starts
        yield env


def class_names(layers: Sequence[object]) -> list[str]:
    """Return the names of these layers' classes, in order and without repeats."""
    return list(dict.fromkeys(type(layer).__name__ for layer in layers))


def _wrapper_names(wrapped: WrappedEnv) -> list[str]:
    """Return the names of the wrappers that may change observations or actions."""
    remote_names = [name for name in wrapped.remote_wrappers if name not in PASSES_ALL_ON]
    return [*class_names(wrapped.active()), *remote_names]


def _autoreset_mode(wrapped: WrappedEnv) -> AutoresetMode | None:
    vector_env = wrapped.outer[-1]
    metadata = getattr(vector_env, "metadata", {})
    return getattr(vector_env, "autoreset_mode", None) or metadata.get("autoreset_mode")
