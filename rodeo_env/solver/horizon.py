"""Best play with a limited number of rounds left, by backward induction."""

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
SHORTEST_LEAP = 2048  # for fewer rounds, sweeping is quicker than verifying an extrapolation
LEAP_RESIDUAL = 16 * ROUNDING
TIE = 1e-12  # relative: a smaller difference between two actions is rounding
KEPT_BYTES = 2**28
MOST_CHECKPOINTS = 64


class Induction:
    """Its tables are the solver's `after`. `crush` prices a crush by the rounds that would have been left."""

    def __init__(
        self,
        layout: Layout,
        sweeper: Sweeper,
        discount: float = 1.0,
        crush: Callable[[int], float] = lambda rounds_left: CRUSH_COST,
        leap_residual: float = LEAP_RESIDUAL,
    ) -> None:
        self._layout, self._sweeper, self._discount, self._crush = layout, sweeper, discount, crush
        self._leap_residual = min(leap_residual, LEAP_RESIDUAL)
        self.leap_error = 0.0  # what the leaps so far may have added to a value's relative error

    def table(self, rounds_left: int) -> np.ndarray:
        """The table for a round that is the first of `rounds_left`."""
        n_cells = len(self._layout.share)
        after = np.empty((n_cells, n_cells))
        self._sweeper.each_plane(last_round, self._layout, after, self._crush(0) / self._discount)
        with self._sweeper.threads_kept():
            return self.advance(after, 1, rounds_left)

    def step(self, after: np.ndarray, rounds_left: int, earlier: np.ndarray | None = None) -> np.ndarray:
        """From the table for `rounds_left`, that for one round more."""
        earlier = np.empty_like(after) if earlier is None else earlier
        # The backup discounts whatever follows a round, but a crush is paid within it.
        crush = self._crush(rounds_left) / self._discount
        self._sweeper.each_plane(step_back, self._layout, after, earlier, self._discount, crush)
        return earlier

    def advance(self, after: np.ndarray, rounds_left: int, goal: int) -> np.ndarray:
        """The table for `goal`, from that for `rounds_left`, which may be overwritten."""
        spare, anchor, anchored_at, span = np.empty_like(after), None, rounds_left, 64
        while rounds_left < goal:
            after, spare, rounds_left = self.step(after, rounds_left, spare), after, rounds_left + 1
            is_steady = not self._layout.rules.lethal or self._crush(rounds_left) == self._crush(goal)
            if rounds_left % 16 == 0 and is_steady and np.array_equal(after, spare):
                break  # a fixed point, to the last bit
            if rounds_left == anchored_at + span and goal - rounds_left >= SHORTEST_LEAP:
                require_memory(4 * after.nbytes, "So long a horizon")
                if anchor is not None:
                    after, rounds_left = self._leap(after, rounds_left, _slope(anchor, after, span), goal)
                anchor, anchored_at, span = after.copy(), rounds_left, 2 * span
        return after

    def _leap(self, after: np.ndarray, rounds_left: int, slope: np.ndarray, goal: int) -> tuple[np.ndarray, int]:
        """Where a state is hopeless the table never repeats, but in the end it grows along a straight line.

        A backup is concave. So if it keeps to the line at both ends and in the middle, it does so all the way.
        """

        def residual(ahead: int) -> float:
            found = self.step(after + ahead * slope, rounds_left + ahead)
            return float(np.max(np.abs(_slope(after + (ahead + 1) * slope, found, 1)) / np.maximum(found, 1)))

        rounds, first = goal - rounds_left, residual(0)
        while rounds >= SHORTEST_LEAP and first <= self._leap_residual:
            worst = max(first, residual(rounds // 2), residual(rounds - 1))
            if worst <= self._leap_residual:
                self.leap_error += 3 * worst * rounds
                return after + rounds * slope, rounds_left + rounds
            rounds //= 2
        return after, rounds_left


def _slope(old: np.ndarray, new: np.ndarray, rounds: int) -> np.ndarray:
    return np.subtract(new, old, out=np.zeros_like(new), where=new < math.inf) / rounds


def action_costs(game: Game, after: np.ndarray, states: np.ndarray, discount: float = 1.0) -> np.ndarray:
    """What each action costs in each state, with the play that `after` describes to follow. Finished states cost 0."""
    bulls, robots = game.split(states)
    costs = 1.0 + discount * after[game.robot_steps(bulls, robots), bulls[:, None]]
    costs[game.is_finished(np.asarray(states))] = 0.0
    return costs


class HorizonOptimum:
    """Minus the best expected return of each action, for any number of rounds left up to `horizon`.

    Play needs the tables in the reverse of the order in which they are made. So they are kept in blocks, and a
    block that has been dropped to save memory is made again from its first table.
    """

    def __init__(self, game: Game, horizon: int, discount: float = 1.0) -> None:
        self.game, self.horizon, self._discount = game, horizon, discount
        table_bytes = 8 * game.n_cells**2
        self._size = math.isqrt(min(horizon, MOST_CHECKPOINTS**2) - 1) + 1
        self._most_blocks = max(1, min(KEPT_BYTES // (self._size * table_bytes), MOST_CHECKPOINTS))
        needed = (min(self._most_blocks, self._size) + 1) * self._size + 2
        require_memory(
            needed * table_bytes, f"The best play for each of {horizon:,} rounds in {game.n_states:,} states"
        )
        self._induction = Induction(build_layout(game), Sweeper(game), discount)
        self._checkpoints = {0: self._induction.table(1)}
        self._blocks: OrderedDict[int, list[np.ndarray]] = OrderedDict()

    def __reduce__(self) -> tuple[type, tuple[Game, int, float]]:
        return HorizonOptimum, (self.game, self.horizon, self._discount)

    def costs(self, states: np.ndarray, rounds_left: int) -> np.ndarray:
        if rounds_left <= 0:
            return np.zeros((len(states), self.game.n_actions))
        return action_costs(self.game, self.table(rounds_left), states, self._discount)

    def regrets(self, states: np.ndarray, rounds_left: int) -> np.ndarray:
        """What each action costs over the best one. A difference that rounding explains is a tie."""
        costs = self.costs(states, rounds_left)
        best = costs.min(axis=1, keepdims=True)
        return np.where(costs - best > TIE * best, costs - best, 0.0)

    def actions(self, states: np.ndarray, rounds_left: int) -> np.ndarray:
        """The lowest-numbered best action that is not blocked."""
        is_open = self.game.action_masks(*self.game.split(states)) > 0
        return ((self.regrets(states, rounds_left) == 0) & is_open).argmax(axis=1)

    def table(self, rounds_left: int) -> np.ndarray:
        number, place = divmod(rounds_left - 1, self._size)
        if number not in self._blocks:
            if len(self._blocks) >= self._most_blocks:
                self._blocks.popitem(last=True)  # every episode begins with the first ones made, so those stay
            self._blocks[number] = [self._checkpoint(number)]
        block = self._blocks[number]
        while len(block) <= place:
            block.append(self._induction.step(block[-1], number * self._size + len(block)))
        return block[place]

    def _checkpoint(self, number: int) -> np.ndarray:
        known = max(kept for kept in self._checkpoints if kept <= number)
        if known < number:
            self._checkpoints = {kept: table for kept, table in self._checkpoints.items() if kept <= known}
        for wanted in range(max(known + 1, number - MOST_CHECKPOINTS + 1), number + 1):
            table = self._checkpoints[known].copy()
            self._checkpoints[wanted] = self._induction.advance(table, known * self._size + 1, wanted * self._size + 1)
            known = wanted
        return self._checkpoints[number]
