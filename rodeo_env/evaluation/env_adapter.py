"""What a user's env shows a policy in each state, and what it makes of the policy's actions."""

from collections.abc import Callable
from itertools import count
from typing import Any

import gymnasium as gym
import numpy as np

from rodeo_env.core import Game
from rodeo_env.envs import Observer, Probe, Stack, each_part, make_observer
from rodeo_env.evaluation.caller import are_probabilities


class EnvView:
    """One game of a borrowed env."""

    def __init__(
        self, stack: Stack, game: Game, probe: Probe | None, normalise: Callable[[Any], Any] | None = None
    ) -> None:
        self.game, self.observer = game, make_observer(game, stack.setup.observer.kind)
        self._stack, self._probe, self._normalise = stack, probe, normalise
        self._through = probe if stack.active() else None
        self.changes_actions = bool(stack.active(observations=False))
        self.is_bare = not self._through and not normalise
        self.remembers = False
        self._probed: dict[int, int] = {}
        self._rows: dict[int, int] = {}
        self._shown: Any = None

    def show(self, states: np.ndarray, with_masks: bool) -> tuple[Any, np.ndarray | None]:
        if self._through and self.remembers:
            observations, masks = self._remembered(self._through, states, with_masks)
        elif self._through:
            observations, masks = self._through.observe(states, with_masks)
        else:
            cells = self.game.split(states)
            observations = self.observer.batch(*cells)
            masks = self.game.action_masks(*cells).view(bool) if with_masks else None
        return self.normalised(observations), masks

    def normalised(self, observations: Any) -> Any:
        return self._normalise(observations) if self._normalise else observations

    def bare_answers(self, states: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """The game's own actions, or their probabilities, for the policy's."""
        space: Any = self._stack.action_space
        if are_probabilities(answers, space) and np.count_nonzero(answers) == len(answers):
            answers = answers.argmax(axis=1) + space.start
        if not self.changes_actions or not self._probe:
            return answers
        if not isinstance(space, gym.spaces.Discrete):
            return self._probe.bare_actions(states, answers)
        if answers.ndim == 1:
            return self._bare_actions(states, answers - space.start)
        rows, actions = np.nonzero(answers)
        bare = np.zeros((len(states), self.game.n_actions))
        np.add.at(bare, (rows, self._bare_actions(states[rows], actions)), answers[rows, actions])
        return bare

    def _bare_actions(self, states: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """For actions that are counted from 0. Each pair of a state and an action is probed once."""
        assert self._probe
        space: Any = self._stack.action_space
        pairs, inverse = np.unique(states * space.n + numbers, return_inverse=True)
        if new := [pair for pair in pairs.tolist() if pair not in self._probed]:
            fresh, actions = np.divmod(new, space.n)
            self._probed.update(zip(new, self._probe.bare_actions(fresh, actions + space.start).tolist(), strict=True))
        return np.array([self._probed[pair] for pair in pairs.tolist()])[inverse]

    def _remembered(self, probe: Probe, states: np.ndarray, with_masks: bool) -> tuple[Any, np.ndarray | None]:
        """A policy that depends on the time is shown each state once for every round."""
        if new := [state for state in np.unique(states).tolist() if state not in self._rows]:
            observations, masks = probe.observe(np.array(new), with_masks)
            shown = observations, np.zeros(len(new)) if masks is None else masks
            self._shown = each_part(lambda *parts: np.concatenate(parts), self._shown, shown) if self._rows else shown
            self._rows.update(zip(new, count(len(self._rows))))
        rows = [self._rows[state] for state in states.tolist()]
        observations, masks = each_part(lambda part: part[rows], self._shown)
        return observations, masks if with_masks else None


class LiveView:
    """What an env shows now, in the middle of play, of members that are on one game."""

    def __init__(self, observer: Observer, is_bare: bool, observations: Any, masks: np.ndarray | None = None) -> None:
        self.game, self.observer, self.is_bare = observer.game, observer, is_bare
        self._shown = observations, masks

    def show(self, states: np.ndarray, with_masks: bool) -> tuple[Any, np.ndarray | None]:
        return self._shown
