"""The actor: a policy together with its env and all else that is needed to call it.

The terms are defined in the docstrings of `calling` and `reading`.
"""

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
    """The ways to ask a function about chosen states, from the slowest to the fastest."""

    PLAIN = auto()  # reset the env to each state, and pass what it returns, as plain play would
    ROWS = auto()  # make the observations first, and pass one state's in each call
    BATCHES = auto()  # make the observations first, and pass up to thousands in each call


@dataclass(frozen=True)
class Actor:
    """A policy that is ready to play on a borrowed env. It never changes, and the agent's memory is passed in and out.

    Attributes:
        env: The env that it plays on.
        agent: The object that the user gave.
        policy: The agent in its standard form.
        rng: Our own generator, for drawing actions from the probabilities that the policy returns.
        reset: The function to call as each episode begins, if there is one.
        normalise: A model's own normalisation of observations, if the env does not apply it.
        batched: Whether plain play hands the policy a batch, rather than one observation.
        is_rowwise: Whether each row's answer is known to depend on that row alone, so that states may share a batch.
        takes_both: Whether the policy accepts one observation as well as the batches of its vector env, and the user
            has not said which it is written for.
        query_mode: The mode in which the policy is queried about chosen states.
    """

    env: BorrowedEnv
    agent: PolicyLike
    policy: Policy
    rng: np.random.Generator
    reset: Callable[[], object] | None = None
    normalise: Callable[[Observation], Observation] | None = None
    batched: bool = True
    is_rowwise: bool = False
    takes_both: bool = False
    query_mode: QueryMode = QueryMode.PLAIN

    @cached_property
    def width(self) -> int:
        """The number of the env's members that the policy plays at once.

        A policy that takes one observation may have memory, so it plays one member, and is not shown several in turn.
        """
        return self.env.wrapped.size if self.batched else 1

    @cached_property
    def wants_masks(self) -> bool:
        """Whether the policy takes action masks."""
        return bool(self.policy.names & MASKS)

    def act(self, observation: Observation, memory: object) -> tuple[Answers, object]:
        """Return the policy's answers and next memory, for what the env has just returned in its present episode."""
        env = self.env
        rounds_left = max(1, env.limit - env.rounds) if env.limit else None
        return self.answer(observation, memory, rounds_left, is_first=env.rounds == 0)

    def answer(
        self, observation: Observation, memory: object, rounds_left: int | None, is_first: bool
    ) -> tuple[Answers, object]:
        """Call the policy on what the env has just returned, as if the episode stood at a given time.

        The observation is put into a batch or taken out of one, according to what the policy takes.

        Returns:
            An answer for each member that the policy plays, and the agent's next memory.
        """
        policy = self.policy
        wrapped = self.env.wrapped
        if isinstance(policy, ByState):
            return self._answer_by_state(policy, observation, rounds_left), None
        if self.batched and wrapped.is_single:
            observation = stacked(wrapped.observation_space, [observation])
        elif not self.batched and not wrapped.is_single:
            observation = member(wrapped.observation_space, observation, 0)
        masks = None
        if self.wants_masks:
            masks = self.env.masks() if self.batched else self.env.masks()[0]
        if self.normalise:
            observation = self.normalise(observation)
        batch_size = wrapped.size if self.batched else None
        return policy.call(observation, batch_size, masks, rounds_left, memory, is_first)

    def draw(self, answers: Answers) -> EnvAction:
        """Turn the policy's answers into the argument of the env's `step`, sampling from any probabilities."""
        env = self.env
        if env.wrapped.is_single:
            return env.reader.action(answers[0], self.rng.random())
        draws = self.rng.random(env.wrapped.size).tolist()
        actions = list(map(env.reader.action, answers, draws))
        return env.for_all(actions)

    def _answer_by_state(self, policy: ByState, observation: Observation, rounds_left: int | None) -> Answers:
        """Return the answer for each member's present state, with one call for each game that is being played.

        Raises `NotExactError` if the policy may be meant for what the wrappers show, and not for state numbers.
        """
        positions = self.env.positions()
        if not self.env.is_bare:
            self._require_unchanged_observation(policy, observation, *positions[0])
        members_by_game = defaultdict(list)
        for index, (game, state) in enumerate(positions):
            # A member whose episode is over is stepped all the same, and a crush has no row in a table.
            playable_state = game.start if game.is_finished(state) else state
            members_by_game[game].append((index, playable_state))
        answer_by_member: dict[int, Answer] = {}
        for game, members in members_by_game.items():
            indices, states = zip(*members, strict=True)
            answers = policy.answers(game, np.array(states), rounds_left)
            answer_by_member.update(zip(indices, answers, strict=True))
        return [answer_by_member[index] for index in range(len(positions))]

    def _require_unchanged_observation(self, policy: ByState, observation: Observation, game: Game, state: int) -> None:
        """Refuse a policy that is read by state number, if it may be meant for what the wrappers show in its place."""
        wrapped = self.env.wrapped
        kind = wrapped.setup.observer.kind
        [observed] = self.env.members(wrapped.observation_space, observation, 1)
        if game.is_finished(state):
            return
        if policy.is_table and _is_one_integer(observed) and not are_same(np.ravel(observed), [state]):
            raise NotExactError(
                f"a table is read by state number, and the env's wrappers show state {state} as {shortened(observed)}",
                "pass `lambda obs: table[obs]` if it is indexed by observation, "
                "or `lambda _: table[env.unwrapped.state]` if it is indexed by state number",
            )
        if policy.observer_for:
            cells = game.split(np.array([state]))
            unwrapped = make_observer(game, kind).batch(*cells)[0]
            if not are_same(observed, unwrapped):
                raise NotExactError(
                    f"this agent does not read {kind!r} observations, so it cannot be shown what the env's wrappers "
                    f"make of them, such as {shortened(observed)}",
                    f"build or load the agent on an env with `observation={kind!r}`",
                )


def _is_one_integer(observation: Observation) -> bool:
    if isinstance(observation, np.ndarray):
        return observation.size == 1 and observation.dtype.kind in "iu"
    return isinstance(observation, int | np.integer)
