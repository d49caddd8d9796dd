"""The native vector environment behind `gym.make_vec`. A member is one of its sub-envs."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rodeo_env import rules as r
from rodeo_env.core import Game
from rodeo_env.envs.hooks import Hooks, Round, clock, seed_for_new_env
from rodeo_env.envs.single import RodeoEnv
from rodeo_env.rendering import METADATA
from rodeo_env.utils import InputError, whole_number
from rodeo_env.utils.jit import compiled, inlined
from rodeo_env.utils.pcg64 import seed_streams, uniform

NO_LIMIT = 2**62  # stands for no time limit in compiled code
_NO_DRAWS = np.empty(0)  # tells a step to draw the bulls' moves from the envs' own generators
# The rows of `RodeoVectorEnv.episodes`.
BULLS, ROBOTS, ROUNDS, ENDED = range(4)
# The rows of the flags that a step returns.
TERMINATED, TRUNCATED, BLOCKED, SUCCESSES, CRUSHES, STEPPED = range(6)
# The row of flags behind each key of `info`.
STEP_KEYS = {"blocked": BLOCKED, "is_success": SUCCESSES, "crushed": CRUSHES}


class RodeoVectorEnv(Hooks, VectorEnv):
    """Many episodes of one game, stepped in one compiled loop.

    It takes `RodeoEnv`'s keywords. Given the same seeds and actions, it returns what a
    `SyncVectorEnv` of single envs would, in each of the three autoreset modes.

    Args:
        num_envs: How many episodes.
        max_episode_steps: The time limit. As in `gym.make`, None keeps the id's and −1 removes it.
        autoreset_mode: `"NextStep"`, `"SameStep"` or `"Disabled"`.
        render_mode: As for `RodeoEnv`.
        **keywords: `RodeoEnv`'s.

    Raises:
        ValueError: A keyword is unknown or out of range.
    """

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}
    single_class: ClassVar[type[RodeoEnv]] = RodeoEnv
    usual_limit = 200

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **keywords: Any,
    ) -> None:
        self.num_envs = whole_number("num_envs", num_envs, 1)
        limit = self.usual_limit if max_episode_steps is None else max_episode_steps
        self.max_episode_steps = None if limit == -1 else whole_number("max_episode_steps", limit, 1)
        try:
            self.autoreset_mode = AutoresetMode(autoreset_mode)
        except ValueError:
            modes = ", ".join(mode.value for mode in AutoresetMode)
            raise InputError(f"autoreset_mode must be one of {modes}, not {autoreset_mode!r}") from None
        self.metadata = METADATA | {"autoreset_mode": self.autoreset_mode}

        self._single = self.single_class(render_mode=render_mode, **keywords)
        self.game = self._single.game
        self.observer = self._single.observer
        self.starts = self._single.starts
        self.render_mode = render_mode

        self.single_observation_space = self._single.observation_space
        self.single_action_space = self._single.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        seed = seed_for_new_env()
        if seed is not None:
            self.action_space.seed(seed)

        # These two arrays are the whole of the episodes' state. `streams` is empty until the first reset.
        self.episodes = np.zeros((4, self.num_envs), np.int64)
        self.streams = seed_streams([])
        self._logs = {}
        self._set_attributes: dict[str, list[Any]] = {}

    @property
    def rules(self) -> r.Rules:
        """The tables that the compiled step reads."""
        return self.game.rules

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Begin an episode in each env.

        Args:
            seed: One for each env, or the first env's, from which the others count up.
            options: Those of a single env, for all. `reset_mask` picks the envs to reset.

        Returns:
            The observations and the infos.

        Raises:
            ValueError: A seed or an option is wrong.
        """
        chosen = np.ones(self.num_envs, bool)
        if isinstance(options, dict) and "reset_mask" in options:
            options = dict(options)
            chosen = np.array(options.pop("reset_mask"))
            if chosen.dtype != bool or chosen.shape != (self.num_envs,):
                raise InputError(f"reset_mask must be {self.num_envs} booleans, not {chosen!r}")
            if not chosen.all():
                self._require_reset()

        choice = self._choose(options)
        self._seed(seed, chosen)
        self.reset_at = clock()
        self.restart(chosen, choice)
        if self.pin:
            level, states = self.pin(options)
            self._move_to_pinned(chosen, level, states)
        if self.render_mode == "human":
            self.render()

        no_flags = np.zeros((STEPPED, self.num_envs), bool)
        info = self._info(no_flags, chosen)
        info["action_mask"] *= chosen[:, None]
        return self.observe(), info

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Play one round in each env.

        Args:
            actions: One for each env.

        Returns:
            The observations, the rewards, `terminated`, `truncated` and the infos.

        Raises:
            ValueError: There is not one valid action for each env.
        """
        rewards, flags = self.advance(actions)
        info: dict[str, Any] = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            ended = self.episodes[ENDED] > 0
            if ended.any():
                info = self._final_info(flags, ended)
                self.restart(ended)
                flags[BLOCKED:, ended] = False  # their info is now a reset's; `terminated` and `truncated` stay
        info |= self._info(flags, np.ones(self.num_envs, bool))
        if self.render_mode == "human":
            self.render()
        return self.observe(), rewards, flags[TERMINATED], flags[TRUNCATED], info

    def advance(self, actions: Any) -> tuple[np.ndarray, np.ndarray]:
        """Play one round in each env, and return the rewards and the rows of flags.

        This is the bare step, for adapters. It builds no observations and does no same-step reset. Under next-step
        autoreset, an env that has ended is restarted instead of stepped.
        """
        self._require_reset()
        moves = np.asarray(actions)
        if moves.shape != (self.num_envs,) or moves.dtype.kind not in "iu":
            raise InputError(f"actions must be {self.num_envs} whole numbers, not {moves.dtype} of shape {moves.shape}")
        moves = np.ascontiguousarray(moves, np.int64)
        # Seen as unsigned, a negative action is a huge one, so one pass checks both ends.
        unsigned_moves = moves.view(np.uint64)
        if unsigned_moves.max() >= self.game.n_actions:
            bad_action = moves[unsigned_moves.argmax()]
            raise InputError(f"each action must be from 0 to {self.game.n_actions - 1}, not {bad_action}")
        if self.on_step:
            self.on_step(self.num_envs, self.reset_at)

        limit = self.max_episode_steps or NO_LIMIT
        restarts = self.autoreset_mode is AutoresetMode.NEXT_STEP
        starts = self._starts_for_step(restarts)
        before: Sequence[list[int]] = ()  # the bulls' cells, the robots' cells and the actions
        draws = _NO_DRAWS
        if self._logs or self.luck:
            before = np.vstack([self.own_cells(), moves]).tolist()
            if self.luck:
                draws = np.array(list(map(self.luck, *before)))

        rewards = np.empty(self.num_envs)
        flags = np.zeros((STEPPED + 1, self.num_envs), bool)
        _advance(self.rules, self.episodes, self.streams, starts, moves, draws, limit, restarts, rewards, flags)
        if self._logs:
            self._log_rounds(before, flags)
        return rewards, flags

    def _log_rounds(self, before: Sequence[list[int]], flags: np.ndarray) -> None:
        """Append each member's round, or None if it was reset, to each log that `take_log` has opened.

        `before` holds the bulls' cells and the robots' cells before the step, and the actions.
        """
        bulls, robots, actions = before
        next_bulls, next_robots = self.own_cells().tolist()
        outcomes = flags[SUCCESSES] * r.PENNED + flags[CRUSHES] * r.CRUSHED  # with neither flag, 0 is `PLAYING`
        for logs in self._logs.values():
            rounds = map(Round, bulls, robots, actions, next_robots, next_bulls, outcomes.tolist())
            for log, played, has_stepped in zip(logs, rounds, flags[STEPPED].tolist(), strict=True):
                log.append(played if has_stepped else None)

    def restart(self, chosen: np.ndarray, choice: Any = None) -> None:
        """Begin new episodes in the chosen envs: at `choice`, which `_choose` returns, or else at the usual starts."""
        self._begin(chosen, choice)
        for logs in self._logs.values():
            for env in np.flatnonzero(chosen).tolist():
                logs[env].append(None)

    def positions(self) -> list[tuple[Game, int]]:
        """Return each member's game and state number."""
        states = self.game.join(self.episodes[BULLS], self.episodes[ROBOTS])
        return [(self.game, state) for state in states.tolist()]

    def own_cells(self) -> np.ndarray:
        """Return a row of the bulls' cells and a row of the robots', numbered as in each member's own game."""
        return self.episodes[BULLS : ROBOTS + 1]

    def member_infos(self) -> dict[str, np.ndarray]:
        """Return the entries of `info` that depend only on each member's position. Here that is `action_mask`."""
        return {"action_mask": self._masks()}

    def call(self, name: str, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        """Return each member's attribute of this name, or its method's result, as `SyncVectorEnv.call` does.

        Raises:
            AttributeError: A single env has no such attribute.
            ValueError: The method is `reset`, `step` or `close`, which are for the whole vector.
        """
        if name in ("reset", "step", "close"):
            raise InputError(f"call `{name}` on the vector env itself")
        if name in self._set_attributes:
            return tuple(self._set_attributes[name])
        results = []
        for single in self._as_singles():
            attribute = getattr(single, name)
            results.append(attribute(*arguments, **keywords) if callable(attribute) else attribute)
        return tuple(results)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Return each member's attribute of this name, as `call` does: a method is called."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Keep a value of your own for each member: one for all, or a list or a tuple with one each.

        Raises:
            ValueError: The attribute is one of the env's own, which its members share, or the list has another length.
        """
        values = list(values) if isinstance(values, list | tuple) else [values] * self.num_envs
        if hasattr(self._single, name) or len(values) != self.num_envs:
            raise InputError(
                f"set_attr takes a new name and {self.num_envs} values; to change {name!r} for single members, "
                'make the env with vectorization_mode="sync"'
            )
        self._set_attributes[name] = values

    def observe(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the present observations of the chosen members, by default all."""
        return self.observer.batch(self.episodes[BULLS, chosen], self.episodes[ROBOTS, chosen])

    def action_masks(self) -> np.ndarray:
        """Return which actions are not blocked, with a row for each env. If every one is blocked, all are allowed."""
        self.note_read()
        self._require_reset()
        return self._masks().view(bool)

    def render(self) -> Any:
        """Return a frame for each env, or under `"human"` draw the first env in the window."""
        self._require_reset()
        n_rendered = 1 if self.render_mode in ("human", None) else self.num_envs
        frames = tuple(single.render() for single in islice(self._as_singles(), n_rendered))
        return None if frames[0] is None else frames

    def close_extras(self, **keywords: Any) -> None:
        """Close the window, if there is one."""
        if hasattr(self, "_single"):  # it is missing if a keyword was refused
            self._single.close()

    def _as_singles(self) -> Iterator[RodeoEnv]:
        """Yield `_single`, the same env each time, after moving it to each member's position in turn."""
        self.note_read()
        if not len(self.streams):  # no member has a position before the first reset
            for _ in range(self.num_envs):
                yield self._single
            return
        for member, (game, _) in enumerate(self.positions()):
            bull, robot = self.own_cells()[:, member].tolist()
            self._single.stand(game, bull, robot, int(self.episodes[ROUNDS, member]))
            yield self._single

    def _choose(self, options: dict[str, Any] | None) -> Any:
        """Check a reset's options, and return the starts that they ask for, in the form that `_begin` takes."""
        return self.starts.choose(options)

    def _begin(self, chosen: np.ndarray, choice: Any) -> None:
        """Put the chosen members at the start of an episode. With no `choice`, they start as usual."""
        starts = self.starts.states if choice is None else choice
        _restart(self.game.n_cells, self.episodes, self.streams, starts, chosen)

    def _move_to_pinned(self, chosen: np.ndarray, level: int | None, states: np.ndarray) -> None:
        """Put the chosen members where the `pin` hook has asked for them."""
        self.episodes[BULLS : ROBOTS + 1, chosen] = self.game.split(states[chosen])

    def _starts_for_step(self, restarts: bool) -> np.ndarray:
        """Return the states from which a step restarts ended members.

        If `restarts` is set, a subclass may place those members itself, and return an empty array.
        """
        return self.starts.states

    def _reseed(self, members: Any, seeds: list[Any]) -> None:
        self.streams[members] = seed_streams(seeds)

    def _masks(self) -> np.ndarray:
        """Return the action masks as `info` holds them. Unlike `action_masks`, this is not noted as a policy's read."""
        return r.action_masks(self.rules, self.episodes[BULLS], self.episodes[ROBOTS], self.game.can_wait)

    def _info(self, flags: np.ndarray, present: np.ndarray) -> dict[str, Any]:
        """Build Gymnasium's batched info, in which `_key` marks the members that have a value for `key`."""
        info = {"action_mask": self._masks(), "_action_mask": present}
        for key, row in STEP_KEYS.items():
            info[key] = flags[row]
            info[f"_{key}"] = present.copy()
        return info

    def _final_info(self, flags: np.ndarray, ended: np.ndarray) -> dict[str, Any]:
        """Build the part of the info that keeps the last observation and info of each episode that has ended."""
        final_obs = np.full(self.num_envs, None, object)
        for env, observation in zip(np.flatnonzero(ended), self.observe(ended), strict=True):
            final_obs[env] = observation
        final_info = self._info(flags & ended, ended.copy())
        final_info["action_mask"] *= ended[:, None]
        return {"final_obs": final_obs, "_final_obs": ended.copy(), "final_info": final_info, "_final_info": ended}

    def _seed(self, seed: Any, chosen: np.ndarray) -> None:
        """Seed every member's generator on the first reset, and later only the chosen ones that are given a seed."""
        seeds: list[Any]
        if seed is None:
            seeds = [None] * self.num_envs
        elif isinstance(seed, list | tuple | np.ndarray):
            seeds = [None if entry is None else whole_number("seed", entry) for entry in seed]
            if len(seeds) != self.num_envs:
                raise InputError(f"seed must list {self.num_envs} seeds, not {len(seeds)}")
        else:
            super().reset(seed=whole_number("seed", seed))
            seeds = list(range(seed, seed + self.num_envs))

        if not len(self.streams):
            self.streams = np.empty((self.num_envs, 4), np.uint64)
            first_seeds = [seed_for_new_env() if entry is None else entry for entry in seeds]
            self._reseed(slice(None), first_seeds)
        elif seed is not None:
            members = [env for env in np.flatnonzero(chosen) if seeds[env] is not None]
            self._reseed(members, [seeds[env] for env in members])

    def _require_reset(self) -> None:
        if not len(self.streams):
            raise gym.error.ResetNeeded("call reset() first")


@inlined
def _begin_episode(n_cells: int, episodes: np.ndarray, streams: np.ndarray, starts: np.ndarray, env: int) -> None:
    """Begin one env's episode at a state drawn from `starts`, or where it stands if `starts` is empty."""
    if len(starts):
        index = int(uniform(streams, env) * len(starts)) if len(starts) > 1 else 0
        bull, robot = r.state_cells(n_cells, starts[index])
        episodes[BULLS, env] = bull
        episodes[ROBOTS, env] = robot
    episodes[ROUNDS, env] = 0
    episodes[ENDED, env] = 0


@compiled
def _restart(n_cells: int, episodes: np.ndarray, streams: np.ndarray, starts: np.ndarray, chosen: np.ndarray) -> None:
    for env in range(len(chosen)):
        if chosen[env]:
            _begin_episode(n_cells, episodes, streams, starts, env)


@compiled
def _advance(
    rules: r.Rules,
    episodes: np.ndarray,
    streams: np.ndarray,
    starts: np.ndarray,
    actions: np.ndarray,
    draws: np.ndarray,
    limit: int,
    restarts: bool,
    rewards: np.ndarray,
    flags: np.ndarray,
) -> None:
    """Play one round of `episodes` in place, and fill in `rewards` and the rows of `flags`, which begin as False.

    If `restarts`, an env that has ended begins a new episode instead. `draws`, unless it is empty, decides the bulls'
    moves in place of `streams`.
    """
    num_envs = len(actions)
    bulls = episodes[BULLS]
    robots = episodes[ROBOTS]
    rounds = episodes[ROUNDS]
    playing = np.ones(num_envs, np.bool_)
    outcomes = np.zeros(num_envs, np.int8)
    flags[STEPPED] = True

    # Several short loops beat one long one here: the processor overlaps their iterations.
    for env in range(num_envs):
        if not episodes[ENDED, env]:
            continue
        if restarts:
            _begin_episode(len(rules.cells), episodes, streams, starts, env)
            playing[env] = False
            flags[STEPPED, env] = False
        elif r.outcome(rules, bulls[env], robots[env]) != r.PLAYING:
            outcomes[env] = r.outcome(rules, bulls[env], robots[env])
            playing[env] = False
            uniform(streams, env)  # a single env draws on every step too

    # The robots move.
    for env in range(num_envs):
        if playing[env]:
            bull = bulls[env]
            robot = robots[env]
            action = actions[env]
            is_blocked = r.is_blocked(rules, bull, robot, action)
            robots[env] = r.robot_step(rules, bull, robot, action)
            flags[BLOCKED, env] = is_blocked

    # The bulls reply.
    for env in range(num_envs):
        if playing[env]:
            draw = draws[env] if len(draws) else uniform(streams, env)
            robot = robots[env]
            bull = r.bull_step(rules, bulls[env], robot, draw)
            outcomes[env] = r.outcome(rules, bull, robot)
            bulls[env] = bull

    for env in range(num_envs):
        rounds[env] += playing[env]
        rewards[env] = r.reward(outcomes[env]) if playing[env] else 0.0
    for env in range(num_envs):
        outcome = outcomes[env]
        flags[SUCCESSES, env] = outcome == r.PENNED
        flags[CRUSHES, env] = outcome == r.CRUSHED
        flags[TERMINATED, env] = outcome != r.PLAYING
    for env in range(num_envs):
        flags[TRUNCATED, env] = rounds[env] >= limit
        episodes[ENDED, env] = flags[TERMINATED, env] | flags[TRUNCATED, env]
