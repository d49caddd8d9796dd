"""Where a policy loses its rounds."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rodeo_env.core import Cell, Game
from rodeo_env.evaluation.chain import Chain
from rodeo_env.evaluation.policy_table import MOVES, PolicyTable, weight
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

LONGEST_LIMIT = 10**6
BYTES_PER_STATE = 80
# In rounds. Less than the first in all, or than the second in one position, is rounding or the last moves before a
# time limit that almost no episode reaches.
SMALLEST_TOTAL, SMALLEST_LOSS = 1e-6, 1e-9


class Mistake(NamedTuple):
    bull: Cell
    robot: Cell
    move: Action  # of a random policy's moves, the one that loses most
    best_move: Action
    visits: float
    cost: float  # rounds lost at each visit
    lost: float

    def as_dict(self) -> dict[str, Any]:
        return self._asdict() | {"move": self.move.name, "best_move": self.best_move.name}


def mistake_table(mistakes: Iterable[dict[str, Any]]) -> list[list[str]]:
    """A header and the rows, for mistakes as dicts. None stands for infinity, as it does in JSON."""
    rows = [["bull", "robot", "move", "best move", "visits", "cost", "rounds lost"]]
    for record in mistakes:
        figures = [record[name] for name in ("visits", "cost", "lost")]
        row = [str(tuple(record["bull"])), str(tuple(record["robot"])), record["move"], record["best_move"]]
        rows.append(row + ["∞" if each in (None, math.inf) else f"{each:.3g}" for each in figures])
    return rows


class LossMap(NamedTuple):
    """Losses summed over the corral. Each array is two grids: by the bull's cell, then by the robot's."""

    finite: np.ndarray
    infinite: np.ndarray  # where there is an infinite loss too
    limit: int | None


@dataclass(frozen=True, eq=False, repr=False)
class LostRounds:
    """Where a policy loses its rounds. The arrays are by state number.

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
        """This is `best_return − expected_return` under a limit, and `expected_rounds` − T* with none."""
        return float(self.lost.sum())

    def worst(self, count: int = 10) -> list[Mistake]:
        """The positions that lose most, worst first. Among infinite losses, the most visited is first.

        Args:
            count: How many, at most.

        Returns:
            Named tuples of `bull`, `robot`, `move`, `best_move`, `visits`, `cost` and `lost`.
        """
        losing = self._losing()
        ranked = losing[np.lexsort((-self.visits[losing], -self.lost[losing]))]
        return [
            Mistake(
                *self.game.decode(state),
                Action(self.moves[state]),
                Action(self.best_moves[state]),
                *(float(array[state]) for array in (self.visits, self.cost, self.lost)),
            )
            for state in ranked[:count].tolist()
        ]

    def by_cell(self) -> LossMap:
        """The losses summed by the bull's cell, and by the robot's."""
        losing = self._losing(0.0 if self.total < math.inf else SMALLEST_LOSS)  # so that each grid sums to the total
        lost = self.lost[losing]
        finite = np.zeros((2, *self.game.corral.shape))
        infinite = np.zeros(finite.shape, bool)
        for who, cells in enumerate(self.game.split(losing)):
            where = tuple(self.game.coordinates[cells].T)
            np.add.at(finite[who], where, np.where(lost < math.inf, lost, 0.0))
            np.logical_or.at(infinite[who], where, lost == math.inf)
        return LossMap(finite, infinite, self.limit)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw the losses on the corral.

        Args:
            path: A .png, .pdf or .svg file to save it in.

        Returns:
            The Matplotlib figure.
        """
        from rodeo_env.plots import lost_rounds_figure, saved  # late, since it loads Matplotlib

        return saved(lost_rounds_figure(self.game.corral, *self.by_cell()), path)

    def _losing(self, least: float = SMALLEST_LOSS) -> np.ndarray:
        return np.flatnonzero((self.lost > least) & (self.total > SMALLEST_TOTAL))

    def __repr__(self) -> str:
        return f"LostRounds(total={self.total:.6g}, limit={self.limit})"

    def _repr_html_(self) -> str:
        total, worst = f"{rounds(self.total)} rounds are lost in all.", [each.as_dict() for each in self.worst(5)]
        if not worst:
            return f"<p>{total}</p>"
        return f"<p>{total} These positions lose most:</p>{html_table(mistake_table(worst))}"


def losses_of(chain: Chain, progress: Progress | None = None) -> LostRounds:
    game = chain.game
    require_memory(BYTES_PER_STATE * game.n_states, f"Finding the lost rounds over {game.n_states:,} states")
    return _with_no_limit(chain) if chain.limit is None else _within_limit(chain, chain.limit, progress)


def _within_limit(chain: Chain, limit: int, progress: Progress | None) -> LostRounds:
    game, n_cells = chain.game, chain.game.n_cells
    best = horizon_optimum(game, whole_number("for lost rounds, limit", limit, 1, LONGEST_LIMIT))
    layout, sweeper = build_layout(game), Sweeper(game)
    sums, moves = np.zeros((3, n_cells, n_cells)), np.zeros((2, n_cells, n_cells), np.int8)
    for done, moment in enumerate(chain.moments_within(limit, progress)):
        after = best.table(limit - done)
        sweeper.each_plane(_add_round, layout, moment.table, moment.here, moment.is_live, after, sums, moves)
    visits, lost, made, better = map(by_state_number, (*sums[:2], *moves))
    cost = np.divide(lost, visits, out=np.zeros_like(lost), where=visits > 0)
    return LostRounds(game, limit, visits, cost, lost, made, better)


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
    """`sums` holds the visits, the losses and the largest single loss; `moves` the move of that one and the best."""
    rules, least = layout.rules, np.empty(len(after))
    for robot in robots:
        if not is_live[robot]:
            continue
        best_move(layout, after, robot, least)
        visits, lost, largest, present = sums[0, robot], sums[1, robot], sums[2, robot], here[robot]
        for bull in range(len(after)):
            visits[bull] += present[bull]
        for move in range(MOVES):
            first, end = table.spans[robot, move]
            costs = after[rules.cells[robot].next[move]]
            for bull in range(first, end):
                share = present[bull] * weight(rules, table, bull, robot, move)
                regret = costs[bull] - least[bull]
                if share > 0 and regret > TIE * least[bull]:
                    lost[bull] += share * regret
                    if share * regret > largest[bull]:
                        largest[bull], moves[0, robot, bull] = share * regret, move
                        options = robot_moves(rules, bull, robot)
                        for nth in range(COUNT[options] - 1, -1, -1):
                            if after[nth_step(rules, robot, options, nth), bull] <= least[bull] * (1 + TIE):
                                moves[1, robot, bull] = NTH[options, nth]


def _with_no_limit(chain: Chain) -> LostRounds:
    game = chain.game
    if is_hopeless(game, chain.starts):
        raise InputError("the start is hopeless, so there is no finite optimum to lose rounds against; pass limit=")
    run, solution = chain.long_run(), cached_solution(game)
    states = run.states
    by_action = _product(run.weights[:, : game.n_actions], solution.regrets(states))
    visits, cost, moves = np.zeros(game.n_states), np.zeros(game.n_states), np.zeros(game.n_states, np.int8)
    visits[states], cost[states], moves[states] = run.visits(), by_action.sum(axis=1), by_action.argmax(axis=1)
    # Every state of the chain is reached with some chance, even one too small for a float.
    lost = np.where(cost == math.inf, math.inf, _product(visits, cost))
    return LostRounds(game, None, visits, cost, lost, moves, solution.policy)


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """With zero times infinity as zero."""
    return np.multiply(left, right, out=np.zeros_like(left), where=(left > 0) & (right > 0))
