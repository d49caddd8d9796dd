"""Tabular Q-learning, compiled. It sees sampled steps, rewards and masks, and nothing else."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rodeo_agents.common.learner import Learner
from rodeo_agents.common.storage import fill
from rodeo_agents.settings import QLearningSettings
from rodeo_env import rules as r
from rodeo_env.adapters import Critic
from rodeo_env.core import one_hot, unfinished_states
from rodeo_env.utils import require_memory
from rodeo_env.utils.jit import compiled, inlined
from rodeo_env.utils.pcg64 import seed_streams, uniform

BYTES_PER_ENTRY = 16
COPIES_WHEN_SAVING = 3


class QLearningAgent(Learner):
    """Tabular Q-learning, compiled. Blocked actions are never tried.

    Args:
        env: A Rodeo env of one game, or a `Game`. The agent steps its own copy, and reads this env's observations.
        seed: The same seed gives the same agent.
        **settings: The fields of `rodeo_agents.settings.QLearningSettings`.

    Attributes:
        table: The estimated return by state and action, so minus the rounds.

    Raises:
        ValueError: A setting is wrong, or the env is a set of levels or has wrappers that would change the game.
    """

    kind = "q-learning"
    settings_class = QLearningSettings
    steps_per_call = 2_000_000

    def __init__(self, env: Any, *, seed: int | None = None, **settings: Any) -> None:
        super().__init__(env, seed=seed, **settings)
        shape = self.game.n_states, self.game.n_actions
        require_memory(COPIES_WHEN_SAVING * BYTES_PER_ENTRY * shape[0] * shape[1], f"A Q-table of {shape[0]:,} states")
        self.table, self.visits = np.full(shape, 0.0 - self.settings.initial_rounds), np.zeros(shape, np.int64)
        self._cells = np.zeros(2, np.int64)
        self._rounds_left = np.zeros(1, np.int64)
        self._stream = seed_streams([self.seed])

    def start_from(self, rounds: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> None:
        """Fill the table from an estimate of the rounds left, given arrays of cell numbers."""
        states = unfinished_states(self.game)
        guess = rounds(*self.game.split(states))
        self.table[states] = -np.minimum(guess, r.CRUSH_COST + self.game.n_cells)[:, None]

    def _probabilities(self, bulls: np.ndarray, robots: np.ndarray, deterministic: bool) -> np.ndarray:
        return one_hot(self.game, np.nanargmax(self._action_values(bulls, robots), axis=1))

    def critic(self) -> Critic:
        return Critic(self.settings.gamma, 1.0, lambda shown: self._action_values(*self.observer.read(shown)[:2]), True)

    def _action_values(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        returns = self.table.take(self.game.join(bulls, robots), axis=0, mode="clip")
        return np.where(self.game.action_masks(bulls, robots), returns, np.nan)

    def _train(self, count: int) -> None:
        settings = self.settings
        _learn(
            self.game.rules,
            self.table,
            self.visits,
            self._starts.states,
            self._cells,
            self._rounds_left,
            self._stream,
            count,
            self._episode_steps,
            settings.epsilon,
            settings.patience,
            settings.gamma,
        )

    def _arrays(self) -> dict[str, np.ndarray]:
        return {
            "table": self.table,
            "visits": self.visits,
            "cells": self._cells,
            "rounds_left": self._rounds_left,
            "stream": self._stream,
        }

    def _restore(self, arrays: dict[str, np.ndarray]) -> None:
        for name, array in self._arrays().items():
            fill(array, arrays[name], self.game.n_cells if name == "cells" else None)


@inlined
def _greedy(table: np.ndarray, state: int, moves: int) -> tuple[int, float]:
    action, best = 0, -np.inf
    for move in range(table.shape[1]):
        value = table[state, move] if moves >> move & 1 else -np.inf
        if value > best:
            action, best = move, value
    return action, best


@compiled
def _learn(
    rules: r.Rules,
    table: np.ndarray,
    visits: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
    rounds_left: np.ndarray,
    stream: np.ndarray,
    steps: int,
    episode_steps: int,
    epsilon: float,
    patience: float,
    gamma: float,
) -> None:
    n_cells = len(rules.cells)
    bull, robot, left = cells[0], cells[1], rounds_left[0]
    state, moves, greedy = -1, 0, 0
    for _ in range(steps):
        if left <= 0 or bull == robot:
            bull, robot = r.state_cells(n_cells, starts[int(uniform(stream, 0) * len(starts))])
            left, state = episode_steps, -1
        if state < 0:
            # With no open move, action 0 stands for them all.
            state, moves = r.state_number(n_cells, bull, robot), r.robot_moves(rules, bull, robot) or 1
            greedy = _greedy(table, state, moves)[0]
        draw = uniform(stream, 0)
        action = r.NTH[moves, int(draw / epsilon * r.COUNT[moves])] if draw < epsilon else greedy

        bull, robot = r.play_round(rules, bull, robot, action, uniform(stream, 0))
        result = r.outcome(rules, bull, robot)
        target, before = r.reward(result), state
        if result == r.PLAYING:
            # This holds at the time limit too: the limit is ours, and the game would have gone on.
            state, moves = r.state_number(n_cells, bull, robot), r.robot_moves(rules, bull, robot) or 1
            greedy, best = _greedy(table, state, moves)
            target += gamma * best
            left -= 1
        else:
            left = 0

        rate = patience / (patience + visits[before, action])
        table[before, action] += rate * (target - table[before, action])
        visits[before, action] += 1
        if state == before:
            state = -1  # the update may have changed this state's greedy action
    cells[0], cells[1], rounds_left[0] = bull, robot, left
