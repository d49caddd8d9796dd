"""A policy's results with no time limit. They need its sparse matrix and linear solves, so they can be slow."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from rodeo_env.core import Game, as_matrix, successors
from rodeo_env.evaluation.policy_table import PolicyTable
from rodeo_env.markov import Effort, LeakyChain, can_reach
from rodeo_env.utils import require_memory

# The solves hold several copies of the matrix.
BYTES_PER_STATE = 300
BYTES_PER_ENTRY = 80


class LongRun:
    """A policy's chain as a sparse matrix. Each array has an entry or a row for each of `states`.

    Attributes:
        effort: The most work that a solve may take.
        states: Unfinished states, which lead to no unfinished ones outside this array.
        weights: The probability of each of the robot's moves.
        moves: The matrix of transition probabilities among `states`.
        penned: The probability that the bull is penned in the next round.
        crushed: The probability of a crush in the next round.
        start: The probability of beginning in each state.
    """

    def __init__(
        self, game: Game, table: PolicyTable, states: np.ndarray, starts: np.ndarray, effort: Effort | None = None
    ) -> None:
        count = len(states)
        self.effort = effort or Effort()
        n_moves = int(np.count_nonzero(table.weights)) or count
        n_entries = 4 * n_moves
        self.effort.require(n_entries)
        needed = BYTES_PER_STATE * count + BYTES_PER_ENTRY * n_entries + 8 * game.n_states
        require_memory(needed, f"Solving for a policy with no time limit over {count:,} states")

        self.states = states
        self.weights = table.rows(game, states)
        row_lengths, next_states, probabilities = successors(game, states, self.weights)
        # After the columns of `states` come one that all penned states share, and one for the crush.
        column_of = np.full(game.n_states + 1, count, np.int64)
        column_of[states] = np.arange(count)
        column_of[-1] = count + 1  # the crush is the last state
        matrix = as_matrix(row_lengths, column_of[next_states], probabilities, count + 2)
        self.moves: sparse.csr_array = matrix[:, :count]
        self.penned, self.crushed = matrix[:, count:].toarray().T
        self.start = np.zeros(count)
        self.start[column_of[starts]] = 1 / len(starts)

    @cached_property
    def may_finish(self) -> np.ndarray:
        """Whether the game has any chance of ending, from each state."""
        return can_reach(self.moves, self.penned + self.crushed > 0)

    @cached_property
    def rounds_played(self) -> float:
        """The expected rounds until a pen or a crush. It is infinite if the game cannot end from one of `states`."""
        if not self.may_finish.all():
            return math.inf
        rounds_by_state = self.leaky(self.may_finish).total(np.ones(len(self.states)))
        return float(self.start @ rounds_by_state)

    def probability(self, ending: np.ndarray) -> float:
        """Return the probability that the game ever ends in one way. `ending` is `self.penned` or `self.crushed`."""
        if not ending.any():
            return 0.0
        is_possible = can_reach(self.moves, ending > 0)
        if is_possible.all() and np.array_equal(ending, self.penned + self.crushed):
            return 1.0
        by_state = self.leaky(is_possible).total(ending)
        return min(1.0, float(self.start @ by_state))

    def visits(self) -> np.ndarray:
        """Return the expected visits to each state: infinite in a loop that the policy enters and never leaves."""
        _, component = csgraph.connected_components(self.moves, connection="strong")
        sources, targets = self.moves.nonzero()
        to_other_component = sources[component[sources] != component[targets]]
        to_ending = np.flatnonzero(self.penned + self.crushed)
        exits = np.concatenate([to_other_component, to_ending])
        is_transient = np.isin(component, component[exits])
        is_reached = can_reach(self.moves.T, self.start > 0)
        finite_visits = self.leaky(is_transient & is_reached).visits(self.start)
        return np.where(is_transient | ~is_reached, finite_visits, math.inf)

    def leaky(self, keep: np.ndarray) -> LeakyChain:
        """Return the linear system over the states in the mask `keep`, from which all other transitions leak."""
        return LeakyChain(self.moves, self.penned + self.crushed, keep, self.effort)
