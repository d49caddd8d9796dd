"""A policy as the plain loop calls it. It never changes, and the agent's memory is passed in and out."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from rodeo_env.adapters.calling.policies import MASKS, ByState, Policy
from rodeo_env.adapters.protocol import EnvAction, Observation, PolicyLike
from rodeo_env.adapters.reading.answers import Answer, Answers
from rodeo_env.adapters.reading.batches import are_same, member, shortened, stacked
from rodeo_env.adapters.reading.borrowed_env import BorrowedEnv
from rodeo_env.core import Game
from rodeo_env.envs import make_observer
from rodeo_env.utils import NotExactError


class QueryMode(Enum):
    """How a function is asked about chosen states."""

    PLAIN = auto()  # reset the env to each state, and hand over what it returns
    ROWS = auto()  # make the observations first, and hand over one state's in each call
    BATCHES = auto()  # hand over thousands in each call


@dataclass(frozen=True)
class Actor:
    env: BorrowedEnv
    agent: PolicyLike  # as the user gave it
    policy: Policy
    rng: np.random.Generator  # ours, for the draws from returned probabilities
    reset: Callable[[], object] | None = None
    normalise: Callable[[Observation], Observation] | None = None  # a model's own, where the env does not apply it
    batched: bool = True  # whether plain play hands it a batch
    way: QueryMode = QueryMode.PLAIN

    @cached_property
    def width(self) -> int:
        """The env's members that count. What takes one observation may remember, so it is not shown several in turn."""
        return self.env.wrapped.size if self.batched else 1

    @cached_property
    def wants_masks(self) -> bool:
        return bool(self.policy.names & MASKS)

    def act(self, observation: Observation, memory: object) -> tuple[Answers, object]:
        """An answer for each member that counts, to what the env has just returned."""
        env = self.env
        return self.answer(observation, memory, env.limit and max(1, env.limit - env.rounds), env.rounds == 0)

    def answer(
        self, observation: Observation, memory: object, rounds_left: int | None, is_first: bool
    ) -> tuple[Answers, object]:
        policy, wrapped = self.policy, self.env.wrapped
        if isinstance(policy, ByState):
            return self._by_state(policy, observation, rounds_left), None
        if self.batched and wrapped.is_single:
            observation = stacked(wrapped.observation_space, [observation])
        elif not self.batched and not wrapped.is_single:
            observation = member(wrapped.observation_space, observation, 0)
        masks = None
        if self.wants_masks:
            masks = self.env.masks() if self.batched else self.env.masks()[0]
        shown = self.normalise(observation) if self.normalise else observation
        return policy.call(shown, wrapped.size if self.batched else None, masks, rounds_left, memory, is_first)

    def draw(self, answers: Answers) -> EnvAction:
        """The action for the env's `step`."""
        env = self.env
        if env.wrapped.is_single:
            return env.reader.action(answers[0], self.rng.random())
        return env.for_all(list(map(env.reader.action, answers, self.rng.random(env.wrapped.size).tolist())))

    def _by_state(self, policy: ByState, observation: Observation, rounds_left: int | None) -> Answers:
        positions, members, answers = self.env.positions(), defaultdict(list), dict[int, Answer]()
        if not self.env.is_bare:
            self._require_plain_sight(policy, observation, *positions[0])
        for number, (game, state) in enumerate(positions):
            # A member whose episode is over is stepped all the same, and a crush has no row in a table.
            members[game].append((number, game.start if game.is_finished(state) else state))
        for game, rows in members.items():
            numbers, states = zip(*rows, strict=True)
            answers.update(zip(numbers, policy.answers(game, np.array(states), rounds_left), strict=True))
        return [answers[number] for number in range(len(positions))]

    def _require_plain_sight(self, policy: ByState, observation: Observation, game: Game, state: int) -> None:
        """A policy that is read by state number never meets what the wrappers show, which it may be meant for."""
        wrapped, kind = self.env.wrapped, self.env.wrapped.setup.observer.kind
        [shown] = self.env.members(wrapped.observation_space, observation, 1)
        if game.is_finished(state):
            return
        if policy.is_table and _is_one_number(shown) and not are_same(np.ravel(shown), [state]):
            raise NotExactError(
                f"a table is read by state number, and the env's wrappers show state {state} as {shortened(shown)}",
                "pass `lambda obs: table[obs]` if it is by what they show, or `lambda _: table[env.unwrapped.state]` "
                "if it is by state number",
            )
        if policy.observer_for:
            unwrapped = make_observer(game, kind).batch(*game.split(np.array([state])))[0]
            if not are_same(shown, unwrapped):
                raise NotExactError(
                    f"this agent does not read {kind!r} observations, so it cannot be shown what the env's wrappers "
                    f"make of them, such as {shortened(shown)}",
                    f"build or load the agent on an env with `observation={kind!r}`",
                )


def _is_one_number(shown: Observation) -> bool:
    if isinstance(shown, np.ndarray):
        return shown.size == 1 and shown.dtype.kind in "iu"
    return isinstance(shown, int | np.integer)
