"""Policy iteration, which finishes the games that sweeps are slow on. Its cost does not depend on how play mixes.

It is written as Newton's method: a step solves for the greedy policy's Bellman residuals, and adds the result to the
values. So the steps need not be accurate. The proof rests on the last residuals, which are summed from differences of
values. Rounding then acts as a tiny relative change in each probability, and a value of a chain on n states changes
by at most 2n times as much (O'Cinneide, 1993), however many rounds it stands for.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from rodeo_env.core import Game, action_rows
from rodeo_env.rules import CRUSH_COST
from rodeo_env.solver.bellman import ROUNDING
from rodeo_env.utils import InputError, require_memory

BYTES_PER_STATE = 3000  # every action's rows, and the factors of one policy's
MOST_ROUNDS = 1e12  # beyond this, a float cannot tell a best move from one that wastes part of a round
DAMPING = 0.01 / MOST_ROUNDS  # gives a policy that never finishes a huge value, and no singular matrix
MOST_STEPS = 200
MOST_CORRECTIONS = 5


class _Choices:
    """Each action of each state with a finite value above zero, as a row. All other states count as the end."""

    def __init__(self, game: Game, values: np.ndarray, discount: float, crush_ends: bool) -> None:
        self.states = np.flatnonzero((values > 0) & (values < np.inf))
        rows = sparse.vstack([action_rows(game, self.states, action) for action in range(game.n_actions)], "csr")
        self.costs = 1 + rows @ np.append(np.where(values < np.inf, 0, np.inf), CRUSH_COST if crush_ends else np.inf)
        self.moves = discount * rows[:, self.states]
        self._leaks = (1 - discount) + discount * (rows @ np.append(values == 0, True))
        self._sources = np.repeat(np.arange(len(self.costs)), np.diff(self.moves.indptr))
        self._homes = np.arange(len(self.costs)) % len(self.states)

    def advantages(self, costs: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each row, how much more than its state's value it would cost."""
        own = values[self._homes]
        rises = self.moves.data * (values[self.moves.indices] - own[self._sources])
        return costs - self._leaks * own + np.bincount(self._sources, rises, len(costs))

    def solve(self, costs: np.ndarray, values: np.ndarray, slack: float) -> tuple[np.ndarray, float]:
        """The optimal values for these costs, and the largest residual with its rounding."""
        count, chosen = len(values), np.empty(0, int)
        for _ in range(MOST_STEPS):
            advantages = self.advantages(costs, values)
            best = advantages.reshape(-1, count).argmin(axis=0) * count + np.arange(count)
            residual, rounding = np.abs(advantages[best]).max(), 4 * ROUNDING * np.abs(values).max()
            if residual <= max(slack, rounding):
                break
            # Keep the policy, and with it the factors, unless some move is really better.
            if not len(chosen) or (advantages[chosen] - advantages[best]).max() > max(slack, rounding) / 2:
                chosen, total = best, _factored(self.moves[best])
            values = values + total(advantages[chosen])
        return values, residual + rounding


def _factored(moves: sparse.csr_array) -> Callable[[np.ndarray], np.ndarray]:
    """From a cost for each visit, the expected total from each state.

    Under one policy most states are in no loop. With each put before those that it leads to, only the loops fill in.
    """
    order = np.argsort(-connected_components(moves, connection="strong")[1], kind="stable")
    system = sparse.eye_array(len(order)) * (1 + DAMPING) - moves[order][:, order]
    factors, places = splu(system.tocsc(), "NATURAL", diag_pivot_thresh=0.0, relax=1, panel_size=1), np.argsort(order)
    return lambda costs: factors.solve(costs[order])[places]


def finish(game: Game, values: np.ndarray, discount: float, crush_ends: bool, slack: float) -> float:
    """Make `values` optimal in place, and return a proved bound on their relative error."""
    require_memory(BYTES_PER_STATE * game.n_states, "Solving a game in which play mixes this slowly")
    choices = _Choices(game, values, discount, crush_ends)
    rough, _ = choices.solve(choices.costs, values[choices.states], slack)
    if rough.max() > MOST_ROUNDS:
        raise InputError(
            f"some states take over {MOST_ROUNDS:.0e} rounds, where floating point can prove no tolerance; "
            "give a discount or a horizon, or a temper that is further from 0 and 1"
        )
    # The digits that a float has no room for are the values of a game whose costs are what is left over.
    # A large correction has too much rounding of its own, so it is added in and a smaller one is found.
    for _ in range(MOST_CORRECTIONS):
        correction, residual = choices.solve(choices.advantages(choices.costs, rough), np.zeros(len(rough)), slack)
        rough = rough + correction
        if residual <= 2 * slack:
            break
    values[choices.states] = rough
    return float(residual + 4 * ROUNDING * (1 + min(len(rough), rough.max())))
