"""A policy as the plain loop calls it. All is decided before it is made, and its state is passed in and out."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rodeo_env.adapters.batches import are_same, brief, member, stacked
from rodeo_env.adapters.borrowed_env import BorrowedEnv
from rodeo_env.adapters.policies import ByState, Policy
from rodeo_env.envs import make_observer
from rodeo_env.utils import NotExactError


@dataclass(frozen=True)
class Actor:
    env: BorrowedEnv
    policy: Policy
    rng: np.random.Generator
    batched: bool = True
    reset: Callable[[], Any] | None = None
    normalise: Callable[[Any], Any] | None = None  # a model's own normaliser, where the env does not apply it

    @property
    def width(self) -> int:
        """What takes one observation may remember, so it must not be shown several members in turn."""
        return self.env.wrapped.size if self.batched else 1

    @property
    def wants_masks(self) -> bool:
        return "action_masks" in self.policy.names

    def initial_state(self) -> Any:
        if self.reset:
            self.reset()

    def act(self, observation: Any, state: Any) -> tuple[Sequence[Any], Any]:
        """An answer for each member that counts, to what the env has just returned."""
        env = self.env
        return self.answer(observation, state, env.limit and max(1, env.limit - env.rounds), env.rounds == 0)

    def answer(self, observation: Any, state: Any, rounds_left: int | None, is_first: bool) -> tuple[Any, Any]:
        policy, wrapped = self.policy, self.env.wrapped
        if isinstance(policy, ByState):
            return self._by_state(policy, observation, rounds_left), None
        if self.batched and wrapped.is_single:
            observation = stacked(wrapped.observation_space, [observation])
        elif not self.batched and not wrapped.is_single:
            observation = member(wrapped.observation_space, observation, 0)
        masks = self.env.masks()[slice(None) if self.batched else 0] if self.wants_masks else None
        shown = self.normalise(observation) if self.normalise else observation
        return policy.ask(shown, wrapped.size if self.batched else None, masks, rounds_left, state, is_first)

    def draw(self, answers: Sequence[Any]) -> Any:
        """The action for the env's `step`."""
        env = self.env
        if env.wrapped.is_single:
            return env.reader.action(answers[0], self.rng.random())
        return env.for_all(list(map(env.reader.action, answers, self.rng.random(env.wrapped.size).tolist())))

    def _by_state(self, policy: ByState, observation: Any, rounds_left: int | None) -> Sequence[Any]:
        positions, members, answers = self.env.positions(), defaultdict(list), dict[int, Any]()
        if policy.observer_for and not self.env.is_bare:
            self._require_plain(observation, *positions[0])
        for number, (game, state) in enumerate(positions):
            # A member whose episode is over is stepped all the same, and a crush has no row in a table.
            members[game].append((number, game.start if game.is_finished(state) else state))
        for game, rows in members.items():
            numbers, states = zip(*rows, strict=True)
            answers.update(zip(numbers, policy.answers(game, np.array(states), rounds_left), strict=True))
        return [answers[number] for number in range(len(positions))]

    def _require_plain(self, observation: Any, game: Any, state: int) -> None:
        """An agent that reads another kind of observation than the env's would never meet what the wrappers show."""
        wrapped, kind = self.env.wrapped, self.env.wrapped.setup.observer.kind
        [shown] = self.env.members(wrapped.observation_space, observation, 1)
        plain = make_observer(game, kind).batch(*game.split(np.array([state])))[0]
        if not game.is_finished(state) and not are_same(shown, plain):
            raise NotExactError(
                f"this agent does not read {kind!r} observations, so it cannot be shown what the env's wrappers make "
                f"of them, such as {brief(shown)}",
                f"build or load the agent on an env with `observation={kind!r}`",
            )
