"""Any policy as a player of one episode at a time, for whatever shows its play."""

from typing import Any

import numpy as np

from rodeo_env.core import game_of
from rodeo_env.envs import Stack, saved_state
from rodeo_env.evaluation.caller import drawn
from rodeo_env.evaluation.chain import as_probabilities
from rodeo_env.evaluation.env_adapter import EnvView
from rodeo_env.evaluation.normalisers import last_normaliser
from rodeo_env.evaluation.policy_adapter import adapt, model_of, resetter
from rodeo_env.evaluation.session import BATCH_SIZES
from rodeo_env.utils import InputError


class Player:
    """It is shown the observations of a `Game`, or of a single env that has no wrappers of the user's."""

    def __init__(self, env: Any, policy: Any, limit: int, seed: int = 0) -> None:
        self._stack, self._model, self._limit = Stack(env), model_of(policy), limit
        if self._stack.active() or not self._stack.is_single:
            raise InputError("an agent cannot be shown playing under wrappers of its own; its policy as a table can")
        self.game, self._rng = game_of(env), np.random.default_rng(seed)
        self._policy = adapt(self._model, self.game, self._stack.action_space, limit, True, may_sample=True)
        self._view = EnvView(self._stack, self.game, None, last_normaliser(self._stack, self._model))
        self._reset = resetter(self._model, strict=True) or (lambda: None)
        if caller := self._policy.caller:
            caller.carries_memory = True
            self._reset()
            self._place(self.game.start, 0)
            self.preview(np.full(BATCH_SIZES[0], self.game.start), 0)  # which shows how it is to be called

    def act(self, state: int, rounds_done: int) -> int:
        """Its action. It must be asked once for each round, in order, since it may remember."""
        caller, states, rounds_left = self._policy.caller, np.array([state]), max(1, self._limit - rounds_done)
        if not caller:
            return int(
                drawn(self._policy.answer(self._view, states, rounds_left), self._stack.action_space, self._rng)[0]
            )
        if rounds_done == 0:
            caller.forget()
            self._reset()
        self._place(state, rounds_done)
        answers = caller(*self._view.show(states, caller.wants_masks), rounds_left, rounds_done == 0)
        return int(drawn(answers, self._stack.action_space, self._rng)[0])

    def preview(self, states: np.ndarray, rounds_done: int) -> np.ndarray | None:
        """The probability of each action in other states, or None if that depends on a state that it carries."""
        caller, rounds_left = self._policy.caller, max(1, self._limit - rounds_done)
        if not caller:
            return as_probabilities(self.game, self._policy.answer(self._view, states, rounds_left))
        if caller.has_memory:
            return None
        saved = saved_state(None, self._model)
        caller.place = lambda row: self._place(int(states[row]), rounds_done)
        try:
            return as_probabilities(self.game, self._policy.answer(self._view, states, rounds_left))
        finally:
            caller.place = lambda row: None
            caller.forget()
            saved.restore(everything=True)

    def _place(self, state: int, rounds_done: int) -> None:
        """For a policy that looks at the env itself."""
        [base], (bull, robot) = self._stack.bases, self.game.decode(state)
        if not self.game.is_finished(state):
            base.reset(options={"bull": bull, "robot": robot})
            base.rounds = rounds_done
