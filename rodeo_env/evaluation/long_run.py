"""A policy's figures with no time limit. They need its sparse matrix and linear solves, so they can be slow."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from rodeo_env.core import Game, as_matrix, successors
from rodeo_env.evaluation.policy_table import PolicyTable
from rodeo_env.markov import Effort, LeakyChain, can_reach
from rodeo_env.utils import require_memory

BYTES_PER_STATE, BYTES_PER_ENTRY = 300, 80  # the solves hold several copies of the matrix


class LongRun:
    """Arrays run over `states`, which are unfinished and lead to no other unfinished ones."""

    def __init__(
        self, game: Game, table: PolicyTable, states: np.ndarray, starts: np.ndarray, effort: Effort | None = None
    ) -> None:
        count, self.effort = len(states), effort or Effort()
        entries = 4 * (int(np.count_nonzero(table.weights)) or count)
        self.effort.require(entries)
        needed = BYTES_PER_STATE * count + BYTES_PER_ENTRY * entries + 8 * game.n_states
        require_memory(needed, f"Solving for a policy with no time limit over {count:,} states")
        self.states, self.weights = states, table.rows(game, states)  # by move
        counts, targets, probabilities = successors(game, states, self.weights)
        column = np.full(game.n_states + 1, count, np.int64)  # penned states share one column
        column[states], column[-1] = np.arange(count), count + 1
        matrix = as_matrix(counts, column[targets], probabilities, count + 2)
        self.moves: sparse.csr_array = matrix[:, :count]
        self.penned, self.crushed = matrix[:, count:].toarray().T  # the probability of each, in the next round
        self.start = np.zeros(count)
        self.start[column[starts]] = 1 / len(starts)

    @cached_property
    def may_finish(self) -> np.ndarray:
        return can_reach(self.moves, self.penned + self.crushed > 0)

    @cached_property
    def rounds_played(self) -> float:
        """The expected rounds until the game ends, either way."""
        if not self.may_finish.all():
            return math.inf
        return float(self.start @ self.leaky(self.may_finish).total(np.ones(len(self.states))))

    def probability(self, ending: np.ndarray) -> float:
        """The probability of ever ending in this way: pass `penned` or `crushed`."""
        if not ending.any():
            return 0.0
        possible = can_reach(self.moves, ending > 0)
        if possible.all() and np.array_equal(ending, self.penned + self.crushed):
            return 1.0
        return min(1.0, float(self.start @ self.leaky(possible).total(ending)))

    def visits(self) -> np.ndarray:
        """The expected visits to each state: infinite in a loop that the policy enters and never leaves."""
        _, group = csgraph.connected_components(self.moves, connection="strong")
        sources, targets = self.moves.nonzero()
        leaving = np.r_[sources[group[sources] != group[targets]], np.flatnonzero(self.penned + self.crushed)]
        passing, reached = np.isin(group, group[leaving]), can_reach(self.moves.T, self.start > 0)
        return np.where(passing | ~reached, self.leaky(passing & reached).visits(self.start), math.inf)

    def leaky(self, keep: np.ndarray) -> LeakyChain:
        return LeakyChain(self.moves, self.penned + self.crushed, keep, self.effort)
