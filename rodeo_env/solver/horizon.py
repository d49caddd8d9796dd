"""Best play with a limited number of rounds left, by backward induction.

A leap skips many rounds at once, by extrapolating the table along a straight line.
"""

import math
from collections import OrderedDict
from collections.abc import Callable

import numpy as np

from rodeo_env.core import Game
from rodeo_env.rules import CRUSH_COST
from rodeo_env.solver.bellman import ROUNDING, last_round, step_back
from rodeo_env.solver.planes import Layout, build_layout
from rodeo_env.solver.sweeps import Sweeper
from rodeo_env.utils import require_memory

MAX_HORIZON = 10**9
FIXED_POINT_INTERVAL = 16  # rounds between two checks of whether the table has stopped changing
FIRST_SLOPE_SPAN = 64  # rounds before the first table is kept to measure a slope from; each later span is doubled
SHORTEST_LEAP = 2048  # for fewer rounds, sweeping is quicker than verifying an extrapolation
LEAP_RESIDUAL = 16 * ROUNDING  # how far, relatively, one backup may stray from the line of an extrapolation
TIE = 1e-12  # relative: a smaller difference between two actions is rounding
KEPT_BYTES = 2**28  # the memory for one `HorizonOptimum`'s blocks of tables
MOST_CHECKPOINTS = 64


class Induction:
    """Backward induction on tables that are laid out as the solver's `after`.

    Args:
        layout: The game's layout.
        sweeper: The sweeper that runs the backups.
        discount: The weight of each round against the one before.
        crush: A function from the rounds that would have been left to the cost of a crush.
        leap_residual: The largest residual at which rounds may be skipped by extrapolation.
    """

    def __init__(
        self,
        layout: Layout,
        sweeper: Sweeper,
        discount: float = 1.0,
        crush: Callable[[int], float] = lambda rounds_left: CRUSH_COST,
        leap_residual: float = LEAP_RESIDUAL,
    ) -> None:
        self._layout = layout
        self._sweeper = sweeper
        self._discount = discount
        self._crush = crush
        self._leap_residual = min(leap_residual, LEAP_RESIDUAL)
        self.leap_error = 0.0  # what the leaps so far may have added to a value's relative error

    def table(self, rounds_left: int) -> np.ndarray:
        """Compute the table for a round that is the first of `rounds_left`."""
        n_cells = len(self._layout.share)
        after = np.empty((n_cells, n_cells))
        self._sweeper.each_plane(last_round, self._layout, after, self._crush(0) / self._discount)
        with self._sweeper.threads_kept():
            return self.advance(after, 1, rounds_left)

    def step(self, after: np.ndarray, rounds_left: int, earlier: np.ndarray | None = None) -> np.ndarray:
        """Return the table for `rounds_left` + 1, given `after` for `rounds_left`. It overwrites any `earlier`."""
        if earlier is None:
            earlier = np.empty_like(after)
        # The backup discounts whatever follows a round, but a crush is paid within it.
        crush = self._crush(rounds_left) / self._discount
        self._sweeper.each_plane(step_back, self._layout, after, earlier, self._discount, crush)
        return earlier

    def advance(self, after: np.ndarray, rounds_left: int, goal: int) -> np.ndarray:
        """Return the table for `goal` rounds left, given `after` for `rounds_left`. `after` may be overwritten."""
        spare = np.empty_like(after)
        anchor = None  # an earlier table, from which the slope is measured
        anchored_at = rounds_left
        span = FIRST_SLOPE_SPAN
        while rounds_left < goal:
            self.step(after, rounds_left, spare)
            after, spare = spare, after
            rounds_left += 1

            crush_is_steady = not self._layout.rules.lethal or self._crush(rounds_left) == self._crush(goal)
            if rounds_left % FIXED_POINT_INTERVAL == 0 and crush_is_steady and np.array_equal(after, spare):
                break  # a fixed point, to the last bit

            if rounds_left == anchored_at + span and goal - rounds_left >= SHORTEST_LEAP:
                require_memory(4 * after.nbytes, "So long a horizon")
                if anchor is not None:
                    after, rounds_left = self._leap(after, rounds_left, _slope(anchor, after, span), goal)
                anchor = after.copy()
                anchored_at = rounds_left
                span *= 2
        return after

    def _leap(self, after: np.ndarray, rounds_left: int, slope: np.ndarray, goal: int) -> tuple[np.ndarray, int]:
        """Extrapolate along `slope` as far towards `goal` as can be verified, and return the table and its rounds left.

        Where a state is hopeless the table never repeats, but in the end it grows along a straight line.
        A backup is concave. So if it keeps to the line at both ends and in the middle, it does so all the way.
        A leap adds to `leap_error`. If none can be verified, `after` and `rounds_left` come back unchanged.
        """

        def residual(ahead: int) -> float:
            backed_up = self.step(after + ahead * slope, rounds_left + ahead)
            deviations = np.abs(_slope(after + (ahead + 1) * slope, backed_up, 1))
            return float(np.max(deviations / np.maximum(backed_up, 1)))

        first_residual = residual(0)
        length = goal - rounds_left
        while length >= SHORTEST_LEAP and first_residual <= self._leap_residual:
            worst_residual = max(first_residual, residual(length // 2), residual(length - 1))
            if worst_residual <= self._leap_residual:
                self.leap_error += 3 * worst_residual * length
                return after + length * slope, rounds_left + length
            length //= 2
        return after, rounds_left


def _slope(old: np.ndarray, new: np.ndarray, rounds: int) -> np.ndarray:
    """Return each value's growth per round between two tables, or 0 where it is infinite."""
    return np.subtract(new, old, out=np.zeros_like(new), where=new < math.inf) / rounds


def action_costs(game: Game, after: np.ndarray, states: np.ndarray, discount: float = 1.0) -> np.ndarray:
    """Return each action's cost in each state, if the play that `after` describes follows. Finished states cost 0."""
    bulls, robots = game.split(states)
    next_robots = game.robot_steps(bulls, robots)
    costs = 1.0 + discount * after[next_robots, bulls[:, None]]
    costs[game.is_finished(np.asarray(states))] = 0.0
    return costs


class HorizonOptimum:
    """The optimal cost of each action, which is minus its best expected return, for any rounds left up to `horizon`.

    Play needs the tables in the reverse of the order in which they are made. So they are kept in blocks, and a
    block that has been dropped to save memory is made again from its first table, which is called a checkpoint.
    """

    def __init__(self, game: Game, horizon: int, discount: float = 1.0) -> None:
        self.game = game
        self.horizon = horizon
        self._discount = discount

        table_bytes = 8 * game.n_cells**2
        self._block_size = math.isqrt(min(horizon, MOST_CHECKPOINTS**2) - 1) + 1
        affordable_blocks = KEPT_BYTES // (self._block_size * table_bytes)
        self._most_blocks = max(1, min(affordable_blocks, MOST_CHECKPOINTS))
        kept_blocks = min(self._most_blocks, self._block_size)
        n_tables = (kept_blocks + 1) * self._block_size + 2
        description = f"The best play for each of {horizon:,} rounds in {game.n_states:,} states"
        require_memory(n_tables * table_bytes, description)

        self._induction = Induction(build_layout(game), Sweeper(game), discount)
        self._checkpoints = {0: self._induction.table(1)}
        self._blocks: OrderedDict[int, list[np.ndarray]] = OrderedDict()

    def __reduce__(self) -> tuple[type, tuple[Game, int, float]]:
        return HorizonOptimum, (self.game, self.horizon, self._discount)

    def costs(self, states: np.ndarray, rounds_left: int) -> np.ndarray:
        """Return each action's cost in each state, with best play for the rest of the rounds."""
        if rounds_left <= 0:
            return np.zeros((len(states), self.game.n_actions))
        return action_costs(self.game, self.table(rounds_left), states, self._discount)

    def regrets(self, states: np.ndarray, rounds_left: int) -> np.ndarray:
        """Return what each action costs over the best one. A difference that rounding explains is a tie."""
        costs = self.costs(states, rounds_left)
        best = costs.min(axis=1, keepdims=True)
        excess = costs - best
        return np.where(excess > TIE * best, excess, 0.0)

    def actions(self, states: np.ndarray, rounds_left: int) -> np.ndarray:
        """Return each state's lowest-numbered best action that is not blocked."""
        bulls, robots = self.game.split(states)
        is_open = self.game.action_masks(bulls, robots) > 0
        is_best = self.regrets(states, rounds_left) == 0
        return (is_best & is_open).argmax(axis=1)

    def table(self, rounds_left: int) -> np.ndarray:
        """Return the table for a round that is the first of `rounds_left`, and compute it if it is not kept."""
        block_number, offset = divmod(rounds_left - 1, self._block_size)
        if block_number not in self._blocks:
            if len(self._blocks) >= self._most_blocks:
                self._blocks.popitem(last=True)  # every episode begins with the first ones made, so those stay
            self._blocks[block_number] = [self._checkpoint(block_number)]
        block = self._blocks[block_number]
        while len(block) <= offset:
            latest_rounds_left = block_number * self._block_size + len(block)
            block.append(self._induction.step(block[-1], latest_rounds_left))
        return block[offset]

    def _checkpoint(self, block_number: int) -> np.ndarray:
        """Return a block's first table, computed from the nearest checkpoint below if it is not kept.

        Computing it keeps the checkpoints just before it, and drops all later ones.
        """
        nearest = max(number for number in self._checkpoints if number <= block_number)
        if nearest < block_number:
            self._checkpoints = {number: table for number, table in self._checkpoints.items() if number <= nearest}
        first_to_keep = max(nearest + 1, block_number - MOST_CHECKPOINTS + 1)
        for number in range(first_to_keep, block_number + 1):
            table = self._checkpoints[nearest].copy()
            rounds_left = nearest * self._block_size + 1
            goal = number * self._block_size + 1
            self._checkpoints[number] = self._induction.advance(table, rounds_left, goal)
            nearest = number
        return self._checkpoints[block_number]
