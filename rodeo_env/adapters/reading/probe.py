"""A probe, which learns what an env's wrappers do by putting the base env in a state and trying the whole env.

The *pinned* states are those at which the probe makes each reset begin. The docstring of `reading` has the other terms.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NoReturn, Protocol, TypeAlias

import numpy as np
from gymnasium import Space

from rodeo_env.adapters.inspection.generators import Generator, generators_among, global_sources
from rodeo_env.adapters.inspection.references import reachable
from rodeo_env.adapters.protocol import EnvAction, Observation
from rodeo_env.adapters.reading.answers import Answers
from rodeo_env.adapters.reading.batches import stacked
from rodeo_env.adapters.reading.borrowed_env import BorrowedEnv, class_names
from rodeo_env.envs import Hooks, make_observer
from rodeo_env.evaluation import moves_of
from rodeo_env.utils import NotExactError

CHANGES_GAME = "changes the game"  # the words with which several refusals begin
MOST_RESETS_PER_BASE = 4  # wrappers that reset a base env more often than this at a time are choosing a start

# From the bull's cell, the robot's cell and the action, the number in [0, 1) that decides the bull's move.
Luck: TypeAlias = Callable[[int, int, int], float]


class StepWatcher(Protocol):
    """An onlooker of `Probe.step`. The env's `episodes` tell it where each counted member is."""

    def after_reset(self, observation: Observation) -> None:
        """Take note of what the env has returned from a reset."""

    def after_step(self, observation: Observation, actions: Sequence[EnvAction]) -> None:
        """Take note of what the env has returned from the step that followed, with these actions."""


class Probe:
    """A tool that puts a borrowed env in chosen states of one game, and sees what its wrappers do. See `probing`.

    The probe supplies the bull's luck, so any draw from the env's own generator must be a wrapper's or the policy's.

    Attributes:
        env: The borrowed env.
        reader: The env's converter of a policy's answers.
        observer: The maker of the base env's observations of the game.
        game: The game that is probed.
        rng: The generator of the probe's own random choices, which has a fixed seed.
        watcher: If it is set, it is shown what the env returns within `step`.
    """

    def __init__(self, env: BorrowedEnv, level: int | None, any_start: bool, allows_cuts: bool) -> None:
        setup = env.wrapped.setup
        self.env = env
        self.reader = env.reader
        self.observer = setup.observer
        if setup.level_set:
            if level is None:
                level = setup.level_set.numbers[0]
            self.observer = make_observer(setup.level_set.game_at(level), setup.observer.kind)
        self.game = self.observer.game
        self.rng = np.random.default_rng(0)
        self.watcher: StepWatcher | None = None
        self._level = level
        self._any_start = any_start
        self._allows_cuts = allows_cuts
        self._pinned_states = np.full(env.wrapped.size, self.game.start)  # where each member's resets put it
        self._n_resets = 0  # of base envs, since the pinned states were last set or checked
        self._bare_action_cache: dict[int, int] = {}

    @property
    def starts(self) -> np.ndarray:
        """The states that the env's own episodes begin at."""
        if self._level is None:
            return self.env.wrapped.bases[0].starts.states
        return np.array([self.game.start])

    def pin_starts(self, states: np.ndarray) -> None:
        """Make the env's resets begin at these states from now on, repeating them for any further members."""
        size = self.env.wrapped.size
        self._pinned_states = states if len(states) == size else np.resize(states, size)
        self._n_resets = 0

    def reset_to(self, states: np.ndarray) -> Observation:
        """Reset the env to these states, of which there is at most one for each member, and return its observation.

        The states stay pinned for later resets. An env whose wrappers choose or change the start is refused.
        """
        self.pin_starts(states)
        observation = self.env.reset(len(states))[0]
        self.require_pinned_starts()
        return observation

    def require_pinned_starts(self) -> None:
        """Refuse the env if its present episodes did not begin at the pinned states.

        This also restarts the count of resets, by which `_on_base_reset` finds a wrapper that resets repeatedly.
        """
        self._n_resets = 0
        for episode, state in zip(self.env.episodes, self._pinned_states.tolist(), strict=False):
            if episode.start != state:
                self.refuse(f"{CHANGES_GAME}: its reset moves the players")

    def set_luck(self, luck: Luck | None = None) -> None:
        """Let a function decide the bull's moves from now on. By default they are drawn from the probe's generator."""
        for base in self.env.wrapped.bases:
            base.luck = luck or self._random_luck

    def member_observations(self, observation: Observation, count: int = 0) -> list[Observation]:
        """Split the env's observation into one for each member that is being recorded, or each of the first `count`.

        A single env gives a list of one, whatever `count` is. The items are copies, since an env may reuse its buffer.
        """
        return self.env.members(self.env.wrapped.observation_space, copy.deepcopy(observation), count)

    def observe(
        self, states: np.ndarray, with_masks: bool = False
    ) -> tuple[list[Observation], list[np.ndarray | None]]:
        """Reset the env to each state, and return lists of its observations and of its masks (None unless asked)."""
        observations: list[Observation] = []
        masks: list[np.ndarray | None] = []
        for group in self.groups(states):
            observations += self.member_observations(self.reset_to(group))
            if with_masks:
                masks.extend(self.env.masks()[: len(group)])
            else:
                masks.extend([None] * len(group))
        return observations, masks

    def observe_rows(
        self, states: np.ndarray, with_masks: bool
    ) -> tuple[Sequence[Observation], Sequence[np.ndarray | None]]:
        """Return what `observe` does, but compute it without any reset if the env is bare."""
        if not self.env.is_bare:
            return self.observe(states, with_masks)
        observations, masks = self.observe_batch(states, with_masks)
        rows = observations.tolist() if observations.ndim == 1 else observations
        if masks is None:
            return rows, [None] * len(states)
        return rows, list(masks)

    def observe_batch(self, states: np.ndarray, with_masks: bool = False) -> tuple[Observation, np.ndarray | None]:
        """Return the env's observations in these states as one batch, and its masks there (None unless asked).

        Unless the env is bare, it is reset to each state.
        """
        if self.env.is_bare:
            cells = self.game.split(states)
            batch = self.observer.batch(*cells)
            masks = self.game.action_masks(*cells).view(bool) if with_masks else None
        else:
            observations, mask_rows = self.observe(states, with_masks)
            batch = stacked(self.env.wrapped.observation_space, observations)
            masks = np.array(mask_rows) if with_masks else None
        return batch, masks

    def step(self, states: np.ndarray, actions: Sequence[EnvAction]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Reset the env to each state, and take one step with the matching action.

        The env is refused if `require_plain_rounds` fails after a step.

        Returns:
            Three arrays: the actions that reached the base env, the rewards that the wrappers returned, and the
            outcomes of the rounds.
        """
        env = self.env
        bare_actions = []
        rewards = []
        outcomes = []
        for group, group_actions in zip(self.groups(states), self.groups(actions), strict=True):
            observation = self.reset_to(group)
            if self.watcher:
                self.watcher.after_reset(observation)
            observation, reward, *_ = env.step(env.for_all(group_actions))
            self.require_plain_rounds()
            if self.watcher:
                self.watcher.after_step(observation, group_actions)
            group_rewards = (reward,) if env.wrapped.is_single else np.ravel(reward)
            for index, episode in enumerate(env.episodes):
                bare_actions.append(episode.steps[0].action)
                rewards.append(group_rewards[index])
                outcomes.append(episode.outcome)
        return np.array(bare_actions), np.ravel(rewards), np.array(outcomes)

    def bare_answers(self, states: np.ndarray, answers: Answers) -> np.ndarray:
        """Translate a policy's answers in these states into the game's own actions, as the wrappers would.

        If a wrapper may change actions, they are tried by `step`, which resets the env and may refuse it.

        Returns:
            An action for each state or, if any answer is a real choice among actions, a row of probabilities for each.
        """
        if isinstance(answers, list):
            if any(isinstance(answer, np.ndarray) for answer in answers):
                raise NotExactError("the policy mixes probabilities with actions outside the env's action space")
            env_actions = [self.reader.action(answer, 0) for answer in answers]
            return self.step(states, env_actions)[0]
        is_one_hot = answers.ndim == 2 and np.count_nonzero(answers) == len(answers)
        if is_one_hot:
            answers = answers.argmax(axis=1)
        if not self.env.changes_actions:
            return answers
        if answers.ndim == 1:
            return self._bare_actions(states, answers)
        rows, actions = np.nonzero(answers)
        bare_actions = self._bare_actions(states[rows], actions)
        probabilities = np.zeros((len(states), self.game.n_actions))
        np.add.at(probabilities, (rows, bare_actions), answers[rows, actions])
        return probabilities

    def moves(self, states: np.ndarray, answers: Answers) -> np.ndarray:
        """Return the probability of each move that the robot really makes, given a policy's answers in these states.

        Like `bare_answers`, this may reset, step or refuse the env.
        """
        return moves_of(self.game, states, self.bare_answers(states, answers))

    def generators(self, agent: object = None) -> list[Generator]:
        """Return the random generators that the env, its wrappers or an agent could draw from, global ones included."""
        wrapped = self.env.wrapped
        env_generators = [base.np_random for base in wrapped.bases]
        roots = [*global_sources(), *env_generators, *wrapped.layers, agent]
        return generators_among(reachable(roots, stops=[self]))

    def random_actions(self, count: int) -> list[EnvAction]:
        """Sample actions from the env's action space, without drawing from that space's own generator."""
        return [self._seeded_action_space.sample() for _ in range(count)]

    def anywhere(self, most: int) -> np.ndarray:
        """Draw up to `most` distinct states of the game at random, and return those that are not finished."""
        states = self.rng.choice(self.game.n_states, min(most, self.game.n_states), replace=False)
        return states[~self.game.is_finished(states)]

    def groups(self, items: Any) -> Iterator[Any]:
        """Cut a sequence into slices that have one item for each member. The last may be shorter."""
        size = self.env.wrapped.size
        return (items[first : first + size] for first in range(0, len(items), size))

    def require_plain_rounds(self) -> None:
        """Refuse the env if, since the last reset, a step was not one round of the game or an episode was cut off.

        A cut is tolerated if the probe was made with `allows_cuts`.
        """
        cut_at = self.env.cut_at
        if cut_at and not self._allows_cuts:
            self.refuse(f"cuts an episode off after {cut_at} rounds", f"pass `limit={cut_at}` if that is a time limit")
        if self.env.flaw:
            self.refuse(f"{CHANGES_GAME}: {self.env.flaw}")

    def refuse(self, cause: str, advice: str = "") -> NoReturn:
        """Raise a `NotExactError` that blames the env's active layers or, if it has none, the policy.

        Args:
            cause: What the culprit does, as a phrase that starts with a verb.
            advice: A remedy to offer before that of calling `simulate`.
        """
        layers = self.env.wrapped.active()
        names = class_names(layers)
        exact_advice = (
            "pass the env without that wrapper, or with one whose output depends on the present position alone"
        )
        if not names:
            culprit = "the policy, which steps the env itself,"
            exact_advice = "let the policy leave the env alone"
        elif len(names) > 1:
            culprit = f"this env, under {' and '.join(names)},"
        elif isinstance(layers[0], Hooks):
            culprit = f"the subclass {names[0]}"
        else:
            culprit = f"the wrapper {names[0]}"
        full_advice = f"{advice}, or else {NotExactError.SIMULATE}" if advice else None
        raise NotExactError(f"{culprit} {cause}", full_advice, exact_advice)

    @cached_property
    def _seeded_action_space(self) -> Space[Any]:
        space = copy.deepcopy(self.reader.space)
        space.seed(0)
        return space

    def _random_luck(self, bull: int, robot: int, action: int) -> float:
        return self.rng.random()

    def _bare_actions(self, states: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Return the action that reaches the base env for each state and action number. Each pair is tried once."""
        cache = self._bare_action_cache
        # Each pair of a state and an action is packed into one integer, which `divmod` unpacks below.
        pairs, inverse = np.unique(states * self.reader.count + numbers, return_inverse=True)
        new_pairs = [pair for pair in pairs.tolist() if pair not in cache]
        if new_pairs:
            new_states, new_numbers = np.divmod(new_pairs, self.reader.count)
            env_actions = (new_numbers + self.reader.first).tolist()
            bare_actions = self.step(new_states, env_actions)[0]
            cache.update(zip(new_pairs, bare_actions.tolist(), strict=True))
        return np.array([cache[pair] for pair in pairs.tolist()])[inverse]

    def _on_base_reset(self, members: slice, options: dict[str, Any] | None) -> tuple[int | None, np.ndarray]:
        """Return the level and the states that a base env must reset to, and count the reset.

        The env is refused if a wrapper seems to choose the start: by resetting many times over or, unless the probe
        was made with `any_start`, by passing reset options. `members` are the members that this base env plays.
        """
        self._n_resets += 1
        has_start_options = bool(set(options or ()) - {"reset_mask"})
        resets_repeatedly = self._n_resets > MOST_RESETS_PER_BASE * len(self.env.wrapped.bases)
        if (has_start_options and not self._any_start) or resets_repeatedly:
            self.refuse(f"{CHANGES_GAME}: it chooses where episodes start", "leave it out and pass `start=`")
        return self._level, self._pinned_states[members]


@contextmanager
def probing(
    env: BorrowedEnv, level: int | None = None, *, any_start: bool = True, allows_cuts: bool = False
) -> Iterator[Probe]:
    """Yield a `Probe`, which meanwhile controls where the env's episodes begin and how the bull moves.

    Args:
        env: A borrowed env in this process.
        level: The level to probe, if the env plays a set of levels. By default it is the first.
        any_start: Whether to tolerate a wrapper that passes reset options to choose a start. They are ignored.
        allows_cuts: Whether to tolerate a wrapper that ends episodes early.
    """
    probe = Probe(env, level, any_start, allows_cuts)
    bases = env.wrapped.bases
    for index, base in enumerate(bases):
        # A lone base env plays all of the members.
        members = slice(index, index + 1) if len(bases) > 1 else slice(None)
        base.pin = partial(probe._on_base_reset, members)
    probe.set_luck()
    try:
        yield probe
    finally:
        for base in bases:
            base.pin = None
            base.luck = None
