"""The result of `solve`: a game's optimal values and policy."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rodeo_env.core import UNREACHABLE, Cell, Game, bull_distances
from rodeo_env.rules import Action
from rodeo_env.solver.best_chance import BestChances, play_for_chance
from rodeo_env.solver.greedy import WIDEST_TIE
from rodeo_env.solver.horizon import action_costs
from rodeo_env.utils import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The optimum of a game. Values are rounds, so positive, and infinite in hopeless states.

    A method that takes `bull` and `robot` takes each as `(row, column)`. It raises `ValueError` for a wall, a cell
    outside the corral or a shared cell.

    Attributes:
        game: The game that was solved.
        values: The least expected rounds, by state number. With a discount or a horizon, minus the best return.
        tolerance: The bound on each value's relative error that was asked for.
        residual: The proved bound on that error: the largest Bellman residual, with what rounding may add.
        sweeps: The backups that it took, per state.
        discount: As given to `solve`, or 1.
        horizon: As given to `solve`.
        is_plain: Whether the values are T* itself, with no discount and no horizon.
    """

    game: Game
    values: np.ndarray
    tolerance: float
    residual: float
    sweeps: float
    discount: float
    horizon: int | None
    is_plain: bool
    _after: np.ndarray  # the solver's table, as `planes` describes it
    _greedy: np.ndarray  # the policy, whose moves in hopeless states `_with_chances` fills in

    @property
    def policy(self) -> np.ndarray:
        """A best action, by state number. The moves in hopeless states are worked out when this is first read."""
        policy, _ = self._with_chances
        return policy

    @cached_property
    def _with_chances(self) -> tuple[np.ndarray, BestChances | None]:
        """The finished policy, and the best chances in the hopeless states if the values are T* itself."""
        chances = play_for_chance(self.game, self.values, self._greedy) if self.is_plain else None
        self._greedy.flags.writeable = self.values.flags.writeable
        return self._greedy, chances

    @property
    def t_star(self) -> float:
        """The value of the corral's own start."""
        return float(self.values[self.game.start])

    @property
    def bounds(self) -> tuple[float, float]:
        """Proved lower and upper bounds on `t_star`."""
        return self.t_star / (1 + self.residual), self.t_star / (1 - self.residual)

    @property
    def hopeless_states(self) -> int:
        """The number of states with an infinite value."""
        return int(np.count_nonzero(self.values == math.inf))

    @property
    def pen_probability(self) -> float:
        """The best chance of ever penning the bull, from the corral's own start."""
        return self.best_chance(self.game.corral.bull, self.game.corral.robot)

    def finite_unfinished_states(self) -> np.ndarray:
        """Return the numbers of the states that are neither penned nor hopeless."""
        return np.flatnonzero((self.values > 0) & (self.values < math.inf))

    def value(self, bull: Cell, robot: Cell) -> float:
        """Return the least expected rounds from a position."""
        return float(self.values[self.game.encode(bull, robot)])

    def action(self, bull: Cell, robot: Cell) -> Action:
        """Return the lowest-numbered best move that is not blocked; in a hopeless state, the likeliest to pen.

        With a discount or a horizon, no move is chosen for its chance.
        """
        return Action(int(self.policy[self.game.encode(bull, robot)]))

    def action_values(self, bull: Cell, robot: Cell) -> np.ndarray:
        """Return the expected rounds for each action, with best play afterwards."""
        state = self.game.encode(bull, robot)
        return self.q_values(np.array([state]))[0]

    def value_grid(self, *, bull: Cell | None = None, robot: Cell | None = None) -> np.ndarray:
        """Return the values by one player's row and column, with the other fixed; NaN where it cannot stand.

        Args:
            bull: The bull's cell, for the values by the robot's.
            robot: Or the robot's cell, for the values by the bull's.

        Returns:
            An array of the corral's shape.

        Raises:
            ValueError: Both are given, or neither.
        """
        if (bull is None) == (robot is None):
            raise InputError("give exactly one of `bull=` and `robot=`")
        return self._on_grid(self.values, bull, robot)

    def _on_grid(self, by_state: np.ndarray, bull: Cell | None, robot: Cell | None) -> np.ndarray:
        """Lay an array by state number out on the corral, with the bull fixed if it is given, and else the robot."""
        game = self.game
        fixed_cell = game.cell_number(robot, "robot") if bull is None else game.cell_number(bull, "bull")
        other_cells = np.delete(np.arange(game.n_cells), fixed_cell)
        fixed_cells = np.full(len(other_cells), fixed_cell)
        states = game.join(other_cells, fixed_cells) if bull is None else game.join(fixed_cells, other_cells)

        rows, columns = game.coordinates[other_cells].T
        grid = np.full(game.corral.shape, np.nan)
        grid[rows, columns] = by_state[states]
        return grid

    def q_values(self, states: np.ndarray) -> np.ndarray:
        """Return `action_values` for an array of state numbers, one row each."""
        return action_costs(self.game, self._after, states, self.discount)

    def regrets(self, states: np.ndarray) -> np.ndarray:
        """Return what each action costs over the best one: zero for a tie, and in a hopeless state."""
        rounds = self.q_values(states)
        best = rounds.min(axis=1, keepdims=True)
        excess = np.subtract(rounds, best, out=np.zeros_like(rounds), where=np.isfinite(best))
        tie_width = np.minimum(self.tolerance * best, WIDEST_TIE)
        return np.where(excess > tie_width, excess, 0.0)

    def best_chance(self, bull: Cell, robot: Cell) -> float:
        """Return the best chance of ever penning the bull: 1 unless the state is hopeless.

        Raises:
            ValueError: The solve had a discount or a horizon.
        """
        _, chances = self._with_chances
        if chances is None:
            raise InputError("best_chance needs a solution with no discount and no horizon; solve again without them")
        state = self.game.encode(bull, robot)
        return 1.0 if self.values[state] < math.inf else chances.of(state)

    def why_hopeless(self) -> str | None:
        """Explain why the corral's own start has an infinite T*, or return None if its T* is finite."""
        if self.t_star < math.inf:
            return None
        bull, _ = self.game.start_cells
        if bull_distances(self.game, self.game.pens)[bull] == UNREACHABLE:
            return "the bull has no path to a pen"
        if not self.is_plain:
            return "no policy is sure to end the game"
        # Six digits must not round a real risk up to a certainty.
        chance = self.pen_probability
        chance_text = f"{chance:.6g}" if chance < 0.999999 else "over 0.999999"
        return f"the bull has a path to a pen, but no policy is sure to get it there; the best chance is {chance_text}"

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw the values and the best moves on the corral.

        Args:
            path: A .png, .pdf or .svg file to save it in.

        Returns:
            The Matplotlib figure.
        """
        from rodeo_env.plots import saved, values_figure  # late, since it loads Matplotlib

        corral = self.game.corral
        name = "T*" if self.is_plain else "best cost"
        value_grids = [self.value_grid(bull=corral.bull), self.value_grid(robot=corral.robot)]
        action_grid = self._on_grid(self.policy, corral.bull, None)
        figure = values_figure(corral, self._plot_title(name), name, value_grids, action_grid)
        return saved(figure, path)

    def _plot_title(self, name: str) -> str:
        title = f"{name} = {self.t_star:.6g} rounds from the start".replace("inf", "∞")
        terms = []
        if self.discount != 1:
            terms.append(f"a discount of {self.discount:.12g}")
        if self.horizon is not None:
            terms.append(f"a horizon of {self.horizon}")
        if terms:
            title += f", with {' and '.join(terms)}"
        return title

    def __repr__(self) -> str:
        terms = "" if self.is_plain else f", discount={self.discount}, horizon={self.horizon}"
        return f"Solution({self.game!r}, t_star={self.t_star:.10g}, hopeless_states={self.hopeless_states}{terms})"

    def _repr_png_(self) -> Any:
        return self.plot()._repr_png_()  # type: ignore[attr-defined]
