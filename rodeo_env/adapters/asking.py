"""Ask a policy about chosen states, in the quickest way that gives what plain play would."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from typing import Any

import numpy as np

from rodeo_env.adapters.actor import Actor
from rodeo_env.adapters.batches import are_same
from rodeo_env.adapters.policies import NUMBERS_PER_BATCH, ByState, Function
from rodeo_env.adapters.probe import Probe
from rodeo_env.utils import NotExactError

BATCH_SIZES = (32, 512, 8192)  # few, since a jitted policy compiles once for each
SAME = 1e-4  # probabilities that are closer than this differ only by rounding


class Way(IntEnum):
    PLAIN = 0  # reset the env to each state, and hand the policy what it returns
    ROWS = 1  # make a bare env's observations without it, and hand them over one by one
    BATCHES = 2


class Asker:
    """`twin` takes the batches in the policy's place: one written for single observations may keep a batch as a key."""

    def __init__(self, actor: Actor, probe: Probe, way: Way | None = None, twin: Function | None = None) -> None:
        one_by_one = Way.ROWS if actor.env.is_bare and not actor.batched else Way.PLAIN
        self.actor, self.probe, self.way, self.twin = actor, probe, one_by_one if way is None else way, twin
        numbers = int(np.prod(actor.env.wrapped.observation_space.shape or (1,)))
        self._sizes = [size for size in BATCH_SIZES if size * numbers <= NUMBERS_PER_BATCH] or [2]

    def answers(self, states: np.ndarray, rounds_left: int | None = None) -> Any:
        """A short cut that fails, or in which the policy looks at the env itself, is given up for good."""
        policy, env = self.actor.policy, self.actor.env
        if isinstance(policy, ByState):
            return policy.answers(self.probe.game, states, rounds_left)
        if self.way:
            env.was_read = False
            try:
                parts = (self._in_batches if self.way is Way.BATCHES else self._in_rows)(policy, states, rounds_left)
                if not env.was_read:
                    return policy.reader.joined(parts)
            except NotExactError:
                raise
            except Exception:  # if the fault is the policy's, it comes again below
                pass
            self.way = Way.PLAIN
        answers = [
            self.actor.answer(self.probe.begin(group), None, rounds_left, False)[0][: len(group)]
            for group in self.probe.groups(states)
        ]
        return policy.reader.joined(answers)

    def shown(self, states: np.ndarray, with_masks: bool = False) -> tuple[Any, np.ndarray | None]:
        """A batch of what the policy is shown, and its masks."""
        if observer_for := self.actor.policy.observer_for:
            return observer_for(self.probe.game).batch(*self.probe.game.split(states)), None
        observations, masks = self.probe.batch(states, with_masks)
        return self.actor.normalise(observations) if self.actor.normalise else observations, masks

    def _in_batches(self, policy: Function, states: np.ndarray, rounds_left: int | None) -> list[Sequence[Any]]:
        """They are of a few fixed sizes, filled up with repeats."""
        parts, first = [], 0
        while first < len(states):
            size = next((size for size in self._sizes if 4 * size >= len(states) - first), self._sizes[-1])
            batch, first = states[first : first + size], first + size
            observations, masks = self.shown(np.resize(batch, size), self.actor.wants_masks)
            parts.append((self.twin or policy).ask(observations, size, masks, rounds_left)[0][: len(batch)])
        return parts

    def _in_rows(self, policy: Function, states: np.ndarray, rounds_left: int | None) -> list[Sequence[Any]]:
        answers: list[Any] = []
        for at in range(0, len(states), self._sizes[-1]):
            observations, masks = self.shown(states[at : at + self._sizes[-1]], self.actor.wants_masks)
            rows = observations.tolist() if observations.ndim == 1 else observations
            for row, mask in zip(rows, [None] * len(rows) if masks is None else masks, strict=True):
                answers += policy.ask(row, None, mask, rounds_left)[0]
        return [answers]


def answers_batches_alike(actor: Actor, trial: Function, probe: Probe, states: np.ndarray) -> bool | None:
    """Whether `trial`, the policy or a copy, answers a batch as it does each observation. None if it takes no batch."""
    actor, rounds_left = replace(actor, policy=trial), actor.env.limit
    together = Asker(actor, probe, Way.BATCHES)
    alone, answers = Asker(actor, probe).answers(states, rounds_left), together.answers(states, rounds_left)
    if together.way is not Way.BATCHES:
        return None
    if isinstance(alone, list) or isinstance(answers, list):
        return are_same(*([getattr(each, "action", each) for each in part] for part in (alone, answers)))
    return alone.shape == answers.shape and np.allclose(alone, answers, SAME, SAME, equal_nan=True)
