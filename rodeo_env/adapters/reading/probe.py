"""Learn what an env's wrappers do by trying them: put the bare env in a state, and reset or step the whole."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
from gymnasium import Space

from rodeo_env.adapters.inspection.generators import Generator, generators_among, global_sources
from rodeo_env.adapters.inspection.references import reachable
from rodeo_env.adapters.protocol import EnvAction, Observation
from rodeo_env.adapters.reading.answers import Answers
from rodeo_env.adapters.reading.batches import stacked
from rodeo_env.adapters.reading.borrowed_env import BorrowedEnv
from rodeo_env.envs import Hooks, make_observer
from rodeo_env.evaluation import moves_of
from rodeo_env.utils import NotExactError

CHANGES_GAME = "changes the game"


class Probe:
    """For the states of one game. The bull's luck is ours meanwhile, so any draw from the env's generator shows."""

    def __init__(self, env: BorrowedEnv, level: int | None, any_start: bool, allows_cuts: bool) -> None:
        setup = env.wrapped.setup
        self.env, self.reader, self.observer = env, env.reader, setup.observer
        if setup.level_set:
            level = setup.level_set.numbers[0] if level is None else level
            self.observer = make_observer(setup.level_set.game_at(level), setup.observer.kind)
        self.game, self._level, self._any_start, self._allows_cuts = self.observer.game, level, any_start, allows_cuts
        self._states, self._resets = np.full(env.wrapped.size, self.game.start), 0
        self._known: dict[int, int] = {}
        self.rng = np.random.default_rng(0)

    @property
    def starts(self) -> np.ndarray:
        """The states that the env's own episodes begin at."""
        return self.env.wrapped.bases[0].starts.states if self._level is None else np.array([self.game.start])

    def aim(self, states: np.ndarray) -> None:
        """The env's resets begin at these states from now on."""
        size = self.env.wrapped.size
        self._states, self._resets = states if len(states) == size else np.resize(states, size), 0

    def begin(self, states: np.ndarray) -> Observation:
        """What the env returns when it is reset to these states, of which there is at most one for each member."""
        self.aim(states)
        observation = self.env.reset(len(states))[0]
        self.require_begun()
        return observation

    def require_begun(self) -> None:
        self._resets = 0
        if any(each.start != state for each, state in zip(self.env.episodes, self._states.tolist(), strict=False)):
            self.refuse(f"{CHANGES_GAME}: its reset moves the players")

    def steer(self, luck: Callable[[int, int, int], float] | None = None) -> None:
        for base in self.env.wrapped.bases:
            base.luck = luck or (lambda *_: self.rng.random())

    def members(self, observation: Observation, count: int = 0) -> list[Observation]:
        """Copies, since an env may use its buffer again."""
        return self.env.members(self.env.wrapped.observation_space, copy.deepcopy(observation), count)

    def show(self, states: np.ndarray, with_masks: bool = False) -> tuple[list[Observation], list[np.ndarray | None]]:
        """What the env returns in each state, and its masks there."""
        observations, masks = [], list[np.ndarray | None]()
        for group in self.groups(states):
            observations += self.members(self.begin(group))
            masks.extend(self.env.masks()[: len(group)] if with_masks else [None] * len(group))
        return observations, masks

    def rows(self, states: np.ndarray, with_masks: bool) -> tuple[Sequence[Observation], Sequence[np.ndarray | None]]:
        """What `show` gives, but made without the env if that is bare."""
        if not self.env.is_bare:
            return self.show(states, with_masks)
        observations, masks = self.batch(states, with_masks)
        rows = observations.tolist() if observations.ndim == 1 else observations
        return rows, [None] * len(states) if masks is None else list(masks)

    def batch(self, states: np.ndarray, with_masks: bool = False) -> tuple[Observation, np.ndarray | None]:
        if self.env.is_bare:
            cells = self.game.split(states)
            return self.observer.batch(*cells), self.game.action_masks(*cells).view(bool) if with_masks else None
        observations, masks = self.show(states, with_masks)
        return stacked(self.env.wrapped.observation_space, observations), np.array(masks) if with_masks else None

    def step(self, states: np.ndarray, actions: Sequence[EnvAction]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For an action in each state: the action that reaches the bare env, the reward, and the round's outcome."""
        env, found = self.env, []
        for group, chosen in zip(self.groups(states), self.groups(actions), strict=True):
            self.begin(group)
            rewards = np.ravel(env.step(env.for_all(chosen))[1])
            self.require_plain_rounds()
            found += [(each.steps[0].action, rewards[at], each.outcome) for at, each in enumerate(env.episodes)]
        bare, paid, outcomes = map(np.array, zip(*found, strict=True))
        return bare, paid, outcomes

    def bare_answers(self, states: np.ndarray, answers: Answers) -> np.ndarray:
        """The game's own actions, or their probabilities, for the policy's answers."""
        if isinstance(answers, list):
            if any(isinstance(each, np.ndarray) for each in answers):
                raise NotExactError("the policy gives probabilities, and actions that are not of the env's space too")
            return self.step(states, [self.reader.action(each, 0) for each in answers])[0]
        if answers.ndim == 2 and np.count_nonzero(answers) == len(answers):
            answers = answers.argmax(axis=1)
        if not self.env.changes_actions:
            return answers
        if answers.ndim == 1:
            return self._bare_actions(states, answers)
        rows, actions = np.nonzero(answers)
        bare = np.zeros((len(states), self.game.n_actions))
        np.add.at(bare, (rows, self._bare_actions(states[rows], actions)), answers[rows, actions])
        return bare

    def moves(self, states: np.ndarray, answers: Answers) -> np.ndarray:
        """The probability of each move that the robot really makes, for the policy's answers."""
        return moves_of(self.game, states, self.bare_answers(states, answers))

    def generators(self, agent: object = None) -> list[Generator]:
        """All that the env, its wrappers or an agent could draw from."""
        own = [base.np_random for base in self.env.wrapped.bases]
        return generators_among(reachable([*global_sources(), *own, *self.env.wrapped.layers, agent], [self]))

    def random_actions(self, count: int) -> list[EnvAction]:
        return [self._space.sample() for _ in range(count)]

    @cached_property
    def _space(self) -> Space[Any]:
        space = copy.deepcopy(self.reader.space)
        space.seed(0)
        return space

    def anywhere(self, most: int) -> np.ndarray:
        states = self.rng.choice(self.game.n_states, min(most, self.game.n_states), replace=False)
        return states[~self.game.is_finished(states)]

    def groups(self, rows: Any) -> Iterator[Any]:
        size = self.env.wrapped.size
        return (rows[at : at + size] for at in range(0, len(rows), size))

    def require_plain_rounds(self) -> None:
        cut_at = self.env.cut_at
        if cut_at and not self._allows_cuts:
            self.refuse(f"cuts an episode off after {cut_at} rounds", f"pass `limit={cut_at}` if that is a time limit")
        if self.env.flaw:
            self.refuse(f"{CHANGES_GAME}: {self.env.flaw}")

    def refuse(self, cause: str, advice: str = "") -> NoReturn:
        layers = self.env.wrapped.active()
        names = list(dict.fromkeys(type(layer).__name__ for layer in layers))
        if len(names) == 1:
            who = f"the {'subclass' if isinstance(layers[0], Hooks) else 'wrapper'} {names[0]}"
        else:
            who = f"this env, under {' and '.join(names)}," if names else "the policy, which steps the env itself,"
        raise NotExactError(
            f"{who} {cause}",
            f"{advice}, or else {NotExactError.SIMULATE}" if advice else None,
            "pass the env without that wrapper, or with one whose output depends on the present position alone"
            if names
            else "let the policy leave the env alone",
        )

    def _bare_actions(self, states: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Each pair of a state and an action is tried once."""
        pairs, inverse = np.unique(states * self.reader.count + numbers, return_inverse=True)
        if new := [pair for pair in pairs.tolist() if pair not in self._known]:
            fresh, actions = np.divmod(new, self.reader.count)
            bare = self.step(fresh, (actions + self.reader.first).tolist())[0]
            self._known.update(zip(new, bare.tolist(), strict=True))
        return np.array([self._known[pair] for pair in pairs.tolist()])[inverse]

    def _pinned(self, members: slice, options: dict[str, Any] | None) -> tuple[int | None, np.ndarray]:
        self._resets += 1
        chooses = bool(set(options or ()) - {"reset_mask"}) and not self._any_start
        if chooses or self._resets > 4 * len(self.env.wrapped.bases):
            self.refuse(f"{CHANGES_GAME}: it chooses where episodes start", "leave it out and pass `start=`")
        return self._level, self._states[members]


@contextmanager
def probing(
    env: BorrowedEnv, level: int | None = None, *, any_start: bool = True, allows_cuts: bool = False
) -> Iterator[Probe]:
    """Of a set of levels, the first is probed unless another is named.

    With `any_start` a wrapper may choose where episodes begin, and with `allows_cuts` it may end them when it likes.
    """
    probe, bases = Probe(env, level, any_start, allows_cuts), env.wrapped.bases
    for number, base in enumerate(bases):
        base.pin = partial(probe._pinned, slice(number, number + 1) if len(bases) > 1 else slice(None))
    probe.steer()
    try:
        yield probe
    finally:
        for base in bases:
            base.pin = base.luck = None
