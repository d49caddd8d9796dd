"""Learn what a stack of wrappers does by trying it, and refuse one that the exact model cannot follow.

A probe puts the bare env in a chosen state and resets or steps the whole stack. That shows what a policy is shown
there, and what each of its actions becomes. A replay then plays whole episodes, and requires each of their steps to
be one that the probes foretell. Only a stack that has no memory, draws nothing and leaves the game alone passes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, NoReturn

import gymnasium as gym
import numpy as np

from rodeo_env import rules as r
from rodeo_env.core import Game
from rodeo_env.envs.hooks import Hooks, Log, StepCounter
from rodeo_env.envs.levels import LevelPack, LevelSet
from rodeo_env.envs.observations import Observer
from rodeo_env.envs.stack import Stack, Step, each_part
from rodeo_env.envs.starts import Starts
from rodeo_env.rendering import Renderer
from rodeo_env.utils import NotExactError, SavedState

REPLAY_STEPS = 600
LONGEST_REPLAY = 1000  # rounds of one episode
MOST_SURVEYED, SURVEYED_IN_FULL = 30_000, 200  # states that are tried with one action, and with every action
SHORT_REPLAY = 8  # rounds of the episodes that start all over the corral
WAY_OUT = "`simulate` scores it by playing episodes"
CHANGES_GAME = "changes the game"

# From the states, the observations, the masks, the rounds done and which members still play, the actions.
Choose = Callable[[np.ndarray, Any, np.ndarray | None, int, np.ndarray], np.ndarray]


class Replay(NamedTuple):
    """The steps of some episodes: what was seen before each, and what was done."""

    states: np.ndarray
    rounds_done: np.ndarray
    observations: Any
    masks: np.ndarray | None
    actions: np.ndarray
    bare_actions: np.ndarray


def saved_state(env: Any, policy: Any = None) -> SavedState:
    return SavedState(env, policy, opaque=(Game, Observer, Starts, Renderer, StepCounter, LevelPack, LevelSet))


@contextmanager
def borrowed(stack: Stack, limit: int | None, policy: Any = None) -> Iterator[SavedState]:
    """Use the user's own objects, not copies, since their closures may refer to them. All is put back after."""
    saved = saved_state(stack.env, policy)
    undo = stack.prepare(limit)
    try:
        yield saved
    except NotExactError:
        saved.restore(everything=True)  # so that a policy with memory can go straight to `simulate`
        raise
    finally:
        undo()
        saved.restore()


class Probe:
    """Asks a borrowed stack about the states of one game."""

    def __init__(
        self, stack: Stack, saved: SavedState, game: Game, level: int | None = None, any_start: bool = False
    ) -> None:
        self._stack, self._saved, self._game, self._level, self._any_start = stack, saved, game, level, any_start
        self._states, self._resets = np.full(stack.size, game.start), 0
        self._rng = np.random.default_rng(0)
        for base in stack.bases:
            if not isinstance(base, gym.Env):
                base.reset(seed=0)  # its members have generators of their own
            base.np_random = np.random.default_rng(0)
        self._steps = np.zeros(len(stack.bases), np.int64)
        for number, base in enumerate(stack.bases):
            base.pin = partial(self._pinned, slice(number, number + 1) if len(stack.bases) > 1 else slice(None))

    def observe(self, states: np.ndarray, with_masks: bool) -> tuple[Any, np.ndarray | None]:
        """What a policy is shown in each state."""
        observations, masks = [], []
        for batch in self._batches(states):
            observations.append(each_part(np.array, self.begin(batch)))
            masks.append(self._stack.masks() if with_masks else np.zeros(len(batch)))
        return _joined(observations, len(states)), _joined(masks, len(states)) if with_masks else None

    def bare_actions(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The action that reaches the bare env, for each of the policy's in its state."""
        found = []
        for batch, chosen in zip(self._batches(states), self._batches(actions), strict=True):
            self.begin(batch)
            found.append(self._step(batch, chosen, np.ones(len(batch), bool))[1])
        self.require_no_draws()
        return np.concatenate(found)[: len(states)]

    def rewards(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the stack pays for a random action in each state, and what the game does."""
        space, paid, own = gym.vector.utils.batch_space(self._stack.action_space, self._stack.size), [], []
        space.seed(0)
        for batch in self._batches(states):
            self.begin(batch)
            step, _, onward = self._step(batch, space.sample(), np.ones(len(batch), bool))
            paid.append(step.rewards)
            own.append(r.REWARDS[r.outcomes(self._game.rules, *self._game.split(onward))])
        return np.concatenate(paid), np.concatenate(own)

    def replay(self, starts: np.ndarray, choose: Choose, rounds: int, limit: int | None, masks: bool) -> Replay:
        """Play episodes of at most `rounds`, and require that they end when the game or its `limit` does."""
        stack, steps, count = self._stack, [], 0
        while count < REPLAY_STEPS:
            states, playing = self._rng.choice(starts, stack.size), np.ones(stack.size, bool)
            observations = self.begin(states)
            for done in range(rounds):
                shown = each_part(np.array, observations), stack.masks() if masks else np.zeros(stack.size)
                actions = choose(states, shown[0], shown[1] if masks else None, done, playing)
                step, bare_actions, onward = self._step(states, actions, playing)
                record = states, np.full(stack.size, done), *shown, actions, bare_actions
                steps.append(each_part(lambda part, rows=playing: part[rows], record))
                count += int(playing.sum())
                playing = playing & ~step.terminated
                if limit != 0 and (playing & step.truncated).any() and done + 1 != limit:
                    self.refuse(f"cuts an episode off after {done + 1} rounds", "use `max_episode_steps=` for that")
                playing &= ~step.truncated
                if not playing.any():
                    break
                states, observations = np.where(playing, onward, states), step.observations
        self.require_no_draws()
        found = Replay(*_joined(steps, count))
        return found if masks else found._replace(masks=None)

    def require_foretold(self, replay: Replay, observations: bool = True) -> None:
        if not np.array_equal(self.bare_actions(replay.states, replay.actions), replay.bare_actions):
            self.refuse(f"{CHANGES_GAME}: one action in one position does not always become the same move")
        if observations:
            shown, masks = self.observe(replay.states, replay.masks is not None)
            same: list[bool] = []
            each_part(
                lambda a, b: same.append(np.allclose(a, b, atol=1e-6, equal_nan=True)), shown, replay.observations
            )
            if not all(same) or (masks is not None and not np.array_equal(masks, replay.masks)):  # type: ignore[arg-type]
                self.refuse("has memory, or adds noise: it does not always show one position in the same way")

    def check(self, starts: np.ndarray, limit: int | None, masks: bool = False, observations: bool = True) -> None:
        """Replay random actions: in long episodes from the starts, and in short ones from anywhere.

        A `limit` of 0 lets the stack cut episodes off when it likes.
        """
        space = gym.vector.utils.batch_space(self._stack.action_space, self._stack.size)
        space.seed(0)
        anywhere = self._anywhere(REPLAY_STEPS)
        draws = self._saved.draws()
        for begins, rounds in ((starts, LONGEST_REPLAY), (anywhere, SHORT_REPLAY)):
            replay = self.replay(begins, lambda *_: space.sample(), min(rounds, limit or rounds), limit, masks)
            self.require_foretold(replay, observations)
        if self._saved.draws() != draws:
            self._refuse_draws()

    def require_every_move(self) -> None:
        """With no policy to follow, try states all over the corral, and require that each open move can be made."""
        game, space = self._game, self._stack.action_space
        states = self._anywhere(MOST_SURVEYED)
        space.seed(0)
        self.bare_actions(states, np.array([space.sample() for _ in states]))
        if isinstance(space, gym.spaces.Discrete):
            states, actions = states[:SURVEYED_IN_FULL], space.start + np.arange(space.n)
            made = self.bare_actions(states.repeat(len(actions)), np.tile(actions, len(states))).reshape(
                len(states), -1
            )
            for steps, bare in zip(game.robot_steps(*game.split(states)), made, strict=True):
                if set(steps[bare]) != set(steps):
                    self.refuse(f"{CHANGES_GAME}: it offers only some of the robot's moves")

    def _anywhere(self, most: int) -> np.ndarray:
        states = self._rng.choice(self._game.n_states, min(most, self._game.n_states), replace=False)
        return states[~self._game.is_finished(states)]

    def begin(self, states: np.ndarray) -> Any:
        self._states, self._resets = states, 0
        observations = self._stack.reset()
        self._count_steps(self._stack.reset_logs)
        if self._stack.positions() != [(self._game, state) for state in states.tolist()]:
            self.refuse(f"{CHANGES_GAME}: its reset moves the players")
        return observations

    def require_no_draws(self) -> None:
        """Wrappers share the bare env's generator, from which a single env itself draws once a step."""
        for base, steps in zip(self._stack.bases, self._steps.tolist(), strict=True):
            expected = np.random.PCG64(0).advance(steps if isinstance(base, gym.Env) else 0)
            if base.np_random.bit_generator.state["state"] != expected.state["state"]:
                self._refuse_draws()

    def refuse(self, cause: str, advice: str = "") -> NoReturn:
        layers = self._stack.active()
        names = list(dict.fromkeys(type(layer).__name__ for layer in layers))
        if len(names) == 1:
            who = f"the {'subclass' if isinstance(layers[0], Hooks) else 'wrapper'} {names[0]}"
        else:
            who = f"this env, under {' and '.join(names)}," if names else "something outside the env"
        raise NotExactError(
            f"{who} {cause}, so no figure would be exact; {advice + ', or ' if advice else ''}{WAY_OUT}"
        )

    def _refuse_draws(self) -> NoReturn:
        self.refuse(f"draws random numbers of its own, which {CHANGES_GAME} or what is seen of it")

    def _step(
        self, states: np.ndarray, actions: np.ndarray, playing: np.ndarray
    ) -> tuple[Step, np.ndarray, np.ndarray]:
        """One step, which must be one round of the game. Also returns the bare actions and the next states."""
        game, rules = self._game, self._game.rules
        self._resets = 0
        step = self._stack.step(actions)
        self._count_steps(step.logs)
        positions, bare_actions, onward = self._stack.positions(), np.zeros(len(states), np.int64), states.copy()
        for number in np.flatnonzero(playing).tolist():
            rounds = before_reset(step.logs[number])
            if len(rounds) != 1:
                self.refuse(f"{CHANGES_GAME}: one of its steps plays {len(rounds)} rounds of it")
            [(bull, robot, bare_actions[number], reply)] = rounds
            moved = r.robot_step(rules, bull, robot, int(bare_actions[number]))
            onward[number] = r.state_number(game.n_cells, reply, moved)
            if step.terminated[number] != (r.outcome(rules, reply, moved) != r.PLAYING):
                self.refuse(f"{CHANGES_GAME}: its episodes do not end when the bull is penned or the robot crushed")
            goes_on = not step.terminated[number] and not step.truncated[number]
            if r.state_number(game.n_cells, bull, robot) != states[number] or (
                goes_on and positions[number] != (game, onward[number])
            ):
                self.refuse(f"{CHANGES_GAME}: it moves the players between rounds")
        return step, bare_actions, onward

    def _pinned(self, members: slice, options: Any) -> tuple[int | None, np.ndarray]:
        self._resets += 1
        chooses = bool(options) and set(options) != {"reset_mask"} and not self._any_start
        if chooses or self._resets > 4 * len(self._stack.bases):
            self.refuse(f"{CHANGES_GAME}: it chooses where episodes start", "leave it out and pass `start=`")
        return self._level, self._states[members]

    def _count_steps(self, logs: list[Log]) -> None:
        if len(logs) == len(self._steps):
            self._steps += [len(log) - log.count(None) for log in logs]

    def _batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        size = self._stack.size
        return (np.resize(rows[at : at + size], (size, *rows.shape[1:])) for at in range(0, len(rows), size))


def before_reset(log: Log) -> list[Any]:
    return log[: log.index(None)] if None in log else log


def require_game_unchanged(env: Any) -> None:
    stack = Stack(env)
    if not stack.active(observations=False):
        return
    game = stack.setup.observer.game
    try:
        with borrowed(stack, None) as saved:
            probe = Probe(stack, saved, game, any_start=True)
            probe.check(np.array([game.start]), 0, observations=False)
            probe.require_every_move()
    except NotExactError as error:
        raise NotExactError(f"{str(error).partition(';')[0]}; `env.unwrapped.game` is the game without it, and "
                            "`simulate` scores an agent on the env as it is") from None  # fmt: skip


def _joined(batches: list[Any], count: int) -> Any:
    return each_part(lambda *parts: np.concatenate(parts)[:count], *batches)
