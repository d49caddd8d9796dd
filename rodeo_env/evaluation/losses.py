"""The rounds that a policy loses against best play, state by state."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rodeo_env.core import Cell, Game
from rodeo_env.evaluation.chain import Chain
from rodeo_env.evaluation.policy_table import MOVES, PolicyTable, move_probability
from rodeo_env.evaluation.values import by_state_number
from rodeo_env.rules import COUNT, NTH, Action, nth_step, robot_moves
from rodeo_env.solver import (
    TIE,
    Layout,
    Progress,
    Sweeper,
    best_move,
    build_layout,
    cached_solution,
    horizon_optimum,
    is_hopeless,
)
from rodeo_env.utils import InputError, html_table, require_memory, rounds, whole_number
from rodeo_env.utils.jit import compiled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LONGEST_LIMIT = 10**6  # for work that follows play round by round
BYTES_PER_STATE = 80
# In rounds. A smaller loss is rounding, or the last moves before a time limit that almost no episode reaches.
SMALLEST_TOTAL = 1e-6  # over all positions
SMALLEST_LOSS = 1e-9  # in one position


class Mistake(NamedTuple):
    """A position in which a policy loses rounds."""

    bull: Cell
    robot: Cell
    move: Action  # of a random policy's moves, the one that loses most
    best_move: Action
    visits: float
    cost: float  # rounds lost at each visit
    lost: float  # `visits` × `cost`

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as a dict, with the moves given by their names."""
        return self._asdict() | {"move": self.move.name, "best_move": self.best_move.name}


def mistake_table(mistakes: Iterable[dict[str, Any]]) -> list[list[str]]:
    """Return a header and rows of text, for mistakes in the form of `Mistake.as_dict`."""
    rows = [["bull", "robot", "move", "best move", "visits", "cost", "rounds lost"]]
    for mistake in mistakes:
        cells = [str(tuple(mistake[name])) for name in ("bull", "robot")]
        numbers = [_format_number(mistake[name]) for name in ("visits", "cost", "lost")]
        rows.append([*cells, mistake["move"], mistake["best_move"], *numbers])
    return rows


def _format_number(value: float | None) -> str:
    is_infinite = value in (None, math.inf)  # None stands for infinity, as it does in JSON
    return "∞" if is_infinite else f"{value:.3g}"


class LossMap(NamedTuple):
    """Losses summed over the corral. Each array is two grids: by the bull's cell, then by the robot's."""

    finite: np.ndarray
    infinite: np.ndarray  # where there is an infinite loss too
    limit: int | None


@dataclass(frozen=True, eq=False, repr=False)
class LostRounds:
    """The rounds that a policy loses against best play, in each state. The arrays are by state number.

    Attributes:
        game: The game.
        limit: The time limit, or None.
        visits: The expected number of visits.
        cost: The mean rounds lost at each visit, beside the best move.
        lost: `visits` × `cost`.
        moves: The move that loses most.
        best_moves: The best move in its place.
    """

    game: Game
    limit: int | None
    visits: np.ndarray
    cost: np.ndarray
    lost: np.ndarray
    moves: np.ndarray
    best_moves: np.ndarray

    @property
    def total(self) -> float:
        """All the rounds lost: `best_return − expected_return` under a limit, and `expected_rounds` − T* with none."""
        return float(self.lost.sum())

    def worst(self, count: int = 10) -> list[Mistake]:
        """Return the positions that lose most, worst first. Among infinite losses, the most visited is first.

        Args:
            count: How many, at most. A loss that is only rounding is left out.

        Returns:
            Named tuples of `bull`, `robot`, `move`, `best_move`, `visits`, `cost` and `lost`.
        """
        states = self._losing_states()
        order = np.lexsort((-self.visits[states], -self.lost[states]))  # the last key sorts first
        worst_states = states[order][:count]
        return [self._mistake_in(state) for state in worst_states.tolist()]

    def by_cell(self) -> LossMap:
        """Return the losses summed by the bull's cell, and by the robot's."""
        # A finite total keeps even the smallest losses, so that each grid sums to it.
        threshold = 0.0 if self.total < math.inf else SMALLEST_LOSS
        states = self._losing_states(threshold)
        lost = self.lost[states]
        finite = np.zeros((2, *self.game.corral.shape))
        infinite = np.zeros(finite.shape, bool)
        for grid, cells in enumerate(self.game.split(states)):
            rows, columns = self.game.coordinates[cells].T
            np.add.at(finite[grid], (rows, columns), np.where(lost < math.inf, lost, 0.0))
            np.logical_or.at(infinite[grid], (rows, columns), lost == math.inf)
        return LossMap(finite, infinite, self.limit)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw the losses on the corral.

        Args:
            path: A .png, .pdf or .svg file to save it in.

        Returns:
            The Matplotlib figure.
        """
        from rodeo_env.plots import lost_rounds_figure, saved  # late, since it loads Matplotlib

        figure = lost_rounds_figure(self.game.corral, *self.by_cell())
        return saved(figure, path)

    def _losing_states(self, threshold: float = SMALLEST_LOSS) -> np.ndarray:
        """Return the states that lose more than `threshold`, or none if the total is only rounding."""
        return np.flatnonzero((self.lost > threshold) & (self.total > SMALLEST_TOTAL))

    def _mistake_in(self, state: int) -> Mistake:
        bull, robot = self.game.decode(state)
        return Mistake(
            bull=bull,
            robot=robot,
            move=Action(self.moves[state]),
            best_move=Action(self.best_moves[state]),
            visits=float(self.visits[state]),
            cost=float(self.cost[state]),
            lost=float(self.lost[state]),
        )

    def __repr__(self) -> str:
        return f"LostRounds(total={self.total:.6g}, limit={self.limit})"

    def _repr_html_(self) -> str:
        summary = f"{rounds(self.total)} rounds are lost in all."
        worst = [mistake.as_dict() for mistake in self.worst(5)]
        if not worst:
            return f"<p>{summary}</p>"
        return f"<p>{summary} These positions lose most:</p>{html_table(mistake_table(worst))}"


def losses_of(chain: Chain, progress: Progress | None = None) -> LostRounds:
    """Work out where a chain's policy loses its rounds, under the chain's time limit if it has one.

    Raises `InputError` for a limit over `LONGEST_LIMIT`, or for a hopeless start with no limit.
    """
    game = chain.game
    require_memory(BYTES_PER_STATE * game.n_states, f"Finding the lost rounds over {game.n_states:,} states")
    if chain.limit is None:
        return _losses_with_no_limit(chain)
    return _losses_within_limit(chain, chain.limit, progress)


def _losses_within_limit(chain: Chain, limit: int, progress: Progress | None) -> LostRounds:
    game = chain.game
    n_cells = game.n_cells
    optimum = horizon_optimum(game, whole_number("for lost rounds, limit", limit, 1, LONGEST_LIMIT))
    layout = build_layout(game)
    sweeper = Sweeper(game)
    sums = np.zeros((3, n_cells, n_cells))
    moves = np.zeros((2, n_cells, n_cells), np.int8)
    for rounds_done, moment in enumerate(chain.moments_within(limit, progress)):
        after = optimum.table(limit - rounds_done)
        sweeper.each_plane(_add_round, layout, moment.table, moment.here, moment.is_live, after, sums, moves)

    visits = by_state_number(sums[0])
    lost = by_state_number(sums[1])
    worst_moves = by_state_number(moves[0])
    best_moves = by_state_number(moves[1])
    cost = np.divide(lost, visits, out=np.zeros_like(lost), where=visits > 0)
    return LostRounds(game, limit, visits, cost, lost, worst_moves, best_moves)


@compiled
def _add_round(
    robots: np.ndarray,
    layout: Layout,
    table: PolicyTable,
    here: np.ndarray,
    is_live: np.ndarray,
    after: np.ndarray,
    sums: np.ndarray,
    moves: np.ndarray,
) -> None:
    """Add one round's visits and losses to `sums`, given the optimal costs `after` the robot's move.

    `sums` is three tables by [robot, bull]: the visits, the losses and the largest single loss. `moves` is two: the
    move that made that largest loss, and the best move in its place.
    """
    rules = layout.rules
    best_costs = np.empty(len(after))
    for robot in robots:
        if not is_live[robot]:
            continue
        best_move(layout, after, robot, best_costs)
        visits = sums[0, robot]
        lost = sums[1, robot]
        largest_loss = sums[2, robot]
        state_probabilities = here[robot]
        for bull in range(len(after)):
            visits[bull] += state_probabilities[bull]
        for move in range(MOVES):
            first, end = table.spans[robot, move]
            costs = after[rules.cells[robot].next[move]]
            for bull in range(first, end):
                probability = state_probabilities[bull] * move_probability(rules, table, bull, robot, move)
                regret = costs[bull] - best_costs[bull]
                if not (probability > 0 and regret > TIE * best_costs[bull]):
                    continue
                loss = probability * regret
                lost[bull] += loss
                if loss > largest_loss[bull]:
                    largest_loss[bull] = loss
                    moves[0, robot, bull] = move
                    options = robot_moves(rules, bull, robot)
                    for nth in range(COUNT[options] - 1, -1, -1):  # backwards, so that the first of a tie is kept
                        moved = nth_step(rules, robot, options, nth)
                        if after[moved, bull] <= best_costs[bull] * (1 + TIE):
                            moves[1, robot, bull] = NTH[options, nth]


def _losses_with_no_limit(chain: Chain) -> LostRounds:
    game = chain.game
    if is_hopeless(game, chain.starts):
        raise InputError("the start is hopeless, so there is no finite optimum to lose rounds against; pass limit=")
    long_run = chain.long_run()
    solution = cached_solution(game)
    states = long_run.states
    loss_by_action = _safe_product(long_run.weights[:, : game.n_actions], solution.regrets(states))

    visits = np.zeros(game.n_states)
    visits[states] = long_run.visits()
    cost = np.zeros(game.n_states)
    cost[states] = loss_by_action.sum(axis=1)
    worst_moves = np.zeros(game.n_states, np.int8)
    worst_moves[states] = loss_by_action.argmax(axis=1)
    # Every state of the chain is reached with some chance, even one too small for a float.
    lost = np.where(cost == math.inf, math.inf, _safe_product(visits, cost))
    return LostRounds(game, None, visits, cost, lost, worst_moves, solution.policy)


def _safe_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Multiply two arrays that are never negative, taking zero times infinity as zero."""
    return np.multiply(left, right, out=np.zeros_like(left), where=(left > 0) & (right > 0))
