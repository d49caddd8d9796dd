"""The native vector environment behind `gym.make_vec`."""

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

NO_LIMIT = 2**62
_NO_DRAWS = np.empty(0)
# The rows of `RodeoVectorEnv.episodes`, and of the flags that a step returns.
BULLS, ROBOTS, ROUNDS, ENDED = range(4)
TERMINATED, TRUNCATED, BLOCKED, SUCCESSES, CRUSHES, STEPPED = range(6)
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
        single = self._single = self.single_class(render_mode=render_mode, **keywords)
        self.game, self.observer, self.starts = single.game, single.observer, single.starts
        self.render_mode = render_mode
        self.single_observation_space = single.observation_space
        self.single_action_space = single.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        if (seed := seed_for_new_env()) is not None:
            self.action_space.seed(seed)
        # These two arrays are the whole of the episodes' state.
        self.episodes = np.zeros((4, self.num_envs), np.int64)
        self.streams = seed_streams([])
        self._logs = {}
        self._set_attributes: dict[str, list[Any]] = {}

    @property
    def rules(self) -> r.Rules:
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
            self._pinned(chosen, *self.pin(options))
        if self.render_mode == "human":
            self.render()
        info = self._info(np.zeros((STEPPED, self.num_envs), bool), chosen)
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
        if self.autoreset_mode is AutoresetMode.SAME_STEP and (ended := self.episodes[ENDED] > 0).any():
            info = self._final_info(flags, ended)
            self.restart(ended)
            flags[BLOCKED:, ended] = False
        info |= self._info(flags, np.ones(self.num_envs, bool))
        if self.render_mode == "human":
            self.render()
        return self.observe(), rewards, flags[TERMINATED], flags[TRUNCATED], info

    def advance(self, actions: Any) -> tuple[np.ndarray, np.ndarray]:
        """The bare step, for adapters: the rewards and the rows of flags. It does no same-step reset."""
        self._require_reset()
        moves = np.asarray(actions)
        if moves.shape != (self.num_envs,) or moves.dtype.kind not in "iu":
            raise InputError(f"actions must be {self.num_envs} whole numbers, not {moves.dtype} of shape {moves.shape}")
        # Seen as unsigned, a negative action is a huge one, so one pass checks both ends.
        moves = np.ascontiguousarray(moves, np.int64)
        if moves.view(np.uint64).max() >= self.game.n_actions:
            bad = moves[moves.view(np.uint64).argmax()]
            raise InputError(f"each action must be from 0 to {self.game.n_actions - 1}, not {bad}")
        if self.on_step:
            self.on_step(self.num_envs, self.reset_at)
        limit, restarts = self.max_episode_steps or NO_LIMIT, self.autoreset_mode is AutoresetMode.NEXT_STEP
        starts = self._starts_for_step(restarts)
        before = np.vstack([self.own_cells(), moves]).tolist() if self._logs or self.luck else ()
        draws = np.array(list(map(self.luck, *before))) if self.luck else _NO_DRAWS
        rewards, flags = _advance(self.rules, self.episodes, self.streams, starts, moves, draws, limit, restarts)
        for logs in self._logs.values():
            outcomes = flags[SUCCESSES] * r.PENNED + flags[CRUSHES] * r.CRUSHED
            rounds = map(Round, *before, *self.own_cells()[::-1].tolist(), outcomes.tolist())
            for log, played, stepped in zip(logs, rounds, flags[STEPPED].tolist(), strict=True):
                log.append(played if stepped else None)
        return rewards, flags

    def restart(self, chosen: np.ndarray, choice: Any = None) -> None:
        """Begin new episodes in the chosen envs: where a reset's options have chosen, or else as usual."""
        self._begin(chosen, choice)
        for logs in self._logs.values():
            for env in np.flatnonzero(chosen).tolist():
                logs[env].append(None)

    def positions(self) -> list[tuple[Game, int]]:
        return [(self.game, state) for state in self.game.join(self.episodes[BULLS], self.episodes[ROBOTS]).tolist()]

    def own_cells(self) -> np.ndarray:
        """The bulls' and the robots' cell numbers, each in its own game."""
        return self.episodes[BULLS : ROBOTS + 1]

    def member_infos(self) -> dict[str, np.ndarray]:
        """The parts of `info` that describe where each member now stands."""
        return {"action_mask": self._masks()}

    def call(self, name: str, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        """Each member's attribute of this name, or what its method returns, as `SyncVectorEnv.call` gives them.

        Raises:
            AttributeError: A single env has no such attribute.
            ValueError: The method is `reset`, `step` or `close`, which are for the whole vector.
        """
        if name in ("reset", "step", "close"):
            raise InputError(f"call `{name}` on the vector env itself")
        if name in self._set_attributes:
            return tuple(self._set_attributes[name])
        found = (getattr(single, name) for single in self._as_singles())
        return tuple(each(*arguments, **keywords) if callable(each) else each for each in found)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """As `call`."""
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
        return self.observer.batch(self.episodes[BULLS, chosen], self.episodes[ROBOTS, chosen])

    def action_masks(self) -> np.ndarray:
        """A row for each env: which actions are not blocked."""
        self.note_read()
        self._require_reset()
        return self._masks().view(bool)

    def render(self) -> Any:
        """A frame for each env. The `human` window shows the first."""
        self._require_reset()
        shown = islice(self._as_singles(), 1 if self.render_mode in ("human", None) else None)
        frames = tuple(single.render() for single in shown)
        return None if frames[0] is None else frames

    def close_extras(self, **keywords: Any) -> None:
        if hasattr(self, "_single"):  # it is not if a keyword was refused
            self._single.close()

    def _as_singles(self) -> Iterator[RodeoEnv]:
        """The one single env that this holds, standing in turn as each member does."""
        self.note_read()
        single, positions = self._single, self.positions() if len(self.streams) else [None] * self.num_envs
        for member, position in enumerate(positions):
            if position:
                bull, robot = self.own_cells()[:, member].tolist()
                single.stand(position[0], bull, robot, int(self.episodes[ROUNDS, member]))
            yield single

    def _choose(self, options: dict[str, Any] | None) -> Any:
        return self.starts.choose(options)

    def _begin(self, chosen: np.ndarray, choice: Any) -> None:
        _restart(
            self.game.n_cells, self.episodes, self.streams, self.starts.states if choice is None else choice, chosen
        )

    def _pinned(self, chosen: np.ndarray, level: int | None, states: np.ndarray) -> None:
        self.episodes[BULLS : ROBOTS + 1, chosen] = self.game.split(states[chosen])

    def _starts_for_step(self, restarts: bool) -> np.ndarray:
        """The states among which a step restarts the members that have ended; none if they are in place already."""
        return self.starts.states

    def _reseed(self, members: Any, seeds: list[Any]) -> None:
        self.streams[members] = seed_streams(seeds)

    def _masks(self) -> np.ndarray:
        return r.action_masks(self.rules, self.episodes[BULLS], self.episodes[ROBOTS], self.game.can_wait)

    def _info(self, flags: np.ndarray, present: np.ndarray) -> dict[str, Any]:
        info = {"action_mask": self._masks(), "_action_mask": present}
        for key, row in STEP_KEYS.items():
            info[key], info[f"_{key}"] = flags[row], present.copy()
        return info

    def _final_info(self, flags: np.ndarray, ended: np.ndarray) -> dict[str, Any]:
        final_obs = np.full(self.num_envs, None, object)
        for env, observation in zip(np.flatnonzero(ended), self.observe(ended), strict=True):
            final_obs[env] = observation
        final = self._info(flags & ended, ended.copy())
        final["action_mask"] *= ended[:, None]
        return {"final_obs": final_obs, "_final_obs": ended.copy(), "final_info": final, "_final_info": ended}

    def _seed(self, seed: Any, chosen: np.ndarray) -> None:
        seeds: list[Any]
        if seed is None:
            seeds = [None] * self.num_envs
        elif isinstance(seed, list | tuple | np.ndarray):
            seeds = [None if each is None else whole_number("seed", each) for each in seed]
            if len(seeds) != self.num_envs:
                raise InputError(f"seed must list {self.num_envs} seeds, not {len(seeds)}")
        else:
            super().reset(seed=whole_number("seed", seed))
            seeds = list(range(seed, seed + self.num_envs))
        if not len(self.streams):
            self.streams = np.empty((self.num_envs, 4), np.uint64)
            self._reseed(slice(None), [seed_for_new_env() if each is None else each for each in seeds])
        elif seed is not None:
            given = [env for env in np.flatnonzero(chosen) if seeds[env] is not None]
            self._reseed(given, [seeds[env] for env in given])

    def _require_reset(self) -> None:
        if not len(self.streams):
            raise gym.error.ResetNeeded("call reset() first")


@inlined
def _begin(n_cells: int, episodes: np.ndarray, streams: np.ndarray, starts: np.ndarray, env: int) -> None:
    if len(starts):
        pick = int(uniform(streams, env) * len(starts)) if len(starts) > 1 else 0
        episodes[BULLS, env], episodes[ROBOTS, env] = r.state_cells(n_cells, starts[pick])
    episodes[ROUNDS, env] = episodes[ENDED, env] = 0


@compiled
def _restart(n_cells: int, episodes: np.ndarray, streams: np.ndarray, starts: np.ndarray, chosen: np.ndarray) -> None:
    for env in range(len(chosen)):
        if chosen[env]:
            _begin(n_cells, episodes, streams, starts, env)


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
) -> tuple[np.ndarray, np.ndarray]:
    # Several short loops beat one long one here: the processor overlaps their iterations.
    count, bulls, robots, rounds = len(actions), episodes[BULLS], episodes[ROBOTS], episodes[ROUNDS]
    rewards, flags = np.empty(count), np.zeros((6, count), np.bool_)
    playing, results = np.ones(count, np.bool_), np.zeros(count, np.int8)
    flags[STEPPED] = True
    for env in range(count):
        if not episodes[ENDED, env]:
            continue
        if restarts:
            _begin(len(rules.cells), episodes, streams, starts, env)
            playing[env] = flags[STEPPED, env] = False
        elif r.outcome(rules, bulls[env], robots[env]) != r.PLAYING:
            playing[env], results[env] = False, r.outcome(rules, bulls[env], robots[env])
            uniform(streams, env)  # a single env draws on every step too
    for env in range(count):
        if playing[env]:
            before = bulls[env], robots[env], actions[env]
            flags[BLOCKED, env], robots[env] = r.is_blocked(rules, *before), r.robot_step(rules, *before)
    for env in range(count):
        if playing[env]:
            draw, robot = draws[env] if len(draws) else uniform(streams, env), robots[env]
            bull = r.bull_step(rules, bulls[env], robot, draw)
            results[env], bulls[env] = r.outcome(rules, bull, robot), bull
    for env in range(count):
        rounds[env] += playing[env]
        rewards[env] = r.reward(results[env]) if playing[env] else 0.0
    for env in range(count):
        flags[SUCCESSES, env], flags[CRUSHES, env] = results[env] == r.PENNED, results[env] == r.CRUSHED
        flags[TERMINATED, env] = results[env] != r.PLAYING
    for env in range(count):
        flags[TRUNCATED, env] = rounds[env] >= limit
        episodes[ENDED, env] = flags[TERMINATED, env] | flags[TRUNCATED, env]
    return rewards, flags
