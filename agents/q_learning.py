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

BYTES_PER_ENTRY = 16  # a value and a count of visits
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
        n_states = self.game.n_states
        n_actions = self.game.n_actions
        require_memory(COPIES_WHEN_SAVING * BYTES_PER_ENTRY * n_states * n_actions, f"A Q-table of {n_states:,} states")
        self.table = np.full((n_states, n_actions), 0.0 - self.settings.initial_rounds)
        self.visits = np.zeros((n_states, n_actions), np.int64)
        # The episode in progress, in arrays so that the compiled loop can update it.
        self._cells = np.zeros(2, np.int64)  # the bull's and the robot's
        self._rounds_left = np.zeros(1, np.int64)
        self._stream = seed_streams([self.seed])

    def start_from(self, rounds: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> None:
        """Fill the table from an estimate of the rounds left, which is capped so that no value is infinite.

        Args:
            rounds: A function that takes arrays of the bull's and the robot's cell numbers, and returns the estimates.
        """
        states = unfinished_states(self.game)
        estimates = rounds(*self.game.split(states))
        capped_estimates = np.minimum(estimates, r.CRUSH_COST + self.game.n_cells)
        self.table[states] = -capped_estimates[:, None]

    def _probabilities(self, bulls: np.ndarray, robots: np.ndarray, deterministic: bool) -> np.ndarray:
        actions = np.nanargmax(self._action_values(bulls, robots), axis=1)
        return one_hot(self.game, actions)

    def critic(self) -> Critic:
        """Return the table's action values, in the form that `diagnose` reads."""

        def action_values(observations: Any) -> np.ndarray:
            bulls, robots, _ = self.observer.read(observations)
            return self._action_values(bulls, robots)

        return Critic(self.settings.gamma, 1.0, action_values, True)

    def _action_values(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """Return the table's row for each position, with NaN for the blocked actions."""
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
            bound = self.game.n_cells if name == "cells" else None
            fill(array, arrays[name], bound)


@inlined
def _greedy(table: np.ndarray, state: int, moves: int) -> tuple[int, float]:
    """Return the best of the actions whose bits are set in `moves`, and its value."""
    best_action = 0
    best_value = -np.inf
    for action in range(table.shape[1]):
        value = table[state, action] if (moves >> action) & 1 else -np.inf
        if value > best_value:
            best_action = action
            best_value = value
    return best_action, best_value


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
    """Run `steps` steps of ε-greedy Q-learning, updating `table` and `visits` in place.

    `cells`, `rounds_left` and the random `stream` carry the episode in progress from one call to the next. A new
    episode begins in a state that is drawn from `starts`.
    """
    n_cells = len(rules.cells)
    bull = cells[0]
    robot = cells[1]
    time_left = rounds_left[0]
    # These three are kept from one step to the next. A state of -1 says that they must be worked out again.
    state = -1
    moves = 0
    greedy_action = 0
    for _ in range(steps):
        if time_left <= 0 or bull == robot:
            start = starts[int(uniform(stream, 0) * len(starts))]
            bull, robot = r.state_cells(n_cells, start)
            time_left = episode_steps
            state = -1
        if state < 0:
            state = r.state_number(n_cells, bull, robot)
            moves = r.robot_moves(rules, bull, robot) or 1  # a bitmask; with no open move, 1 allows just action 0
            greedy_action = _greedy(table, state, moves)[0]

        # One draw decides both whether to explore and, scaled up again, which open move to take.
        draw = uniform(stream, 0)
        action = r.NTH[moves, int(draw / epsilon * r.COUNT[moves])] if draw < epsilon else greedy_action

        previous_state = state
        bull, robot = r.play_round(rules, bull, robot, action, uniform(stream, 0))
        outcome = r.outcome(rules, bull, robot)
        target = r.reward(outcome)
        if outcome == r.PLAYING:
            # It bootstraps at the time limit too: the limit is ours, and the game would have gone on.
            state = r.state_number(n_cells, bull, robot)
            moves = r.robot_moves(rules, bull, robot) or 1
            greedy_action, best_value = _greedy(table, state, moves)
            target += gamma * best_value
            time_left -= 1
        else:
            time_left = 0

        step_size = patience / (patience + visits[previous_state, action])
        table[previous_state, action] += step_size * (target - table[previous_state, action])
        visits[previous_state, action] += 1
        if state == previous_state:
            state = -1  # the update may have changed this state's greedy action
    cells[0] = bull
    cells[1] = robot
    rounds_left[0] = time_left
