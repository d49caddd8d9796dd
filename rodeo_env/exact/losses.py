"""Where a policy loses its rounds."""

import math
import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rodeo_env.checks import whole_number
from rodeo_env.corral import Cell
from rodeo_env.exact.optimum import optimum
from rodeo_env.exact.task import Task
from rodeo_env.game import Game
from rodeo_env.rules import Action

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LONGEST_LIMIT = 10**6


class Mistake(NamedTuple):
    bull: Cell
    robot: Cell
    move: Action  # of a random policy's moves, the one that loses most
    best_move: Action
    visits: float
    cost: float  # rounds lost at each visit
    lost: float


class LossMap(NamedTuple):
    """Losses summed over the corral. Each array is two grids: by the bull's cell, then by the robot's."""

    finite: np.ndarray
    infinite: np.ndarray  # where there is an infinite loss too
    limit: int | None


@dataclass(frozen=True, eq=False)
class LostRounds:
    """The arrays are by state number, and `lost` is `visits` × `cost`."""

    game: Game
    limit: int | None
    visits: np.ndarray = field(repr=False)
    cost: np.ndarray = field(repr=False)
    lost: np.ndarray = field(repr=False)
    moves: np.ndarray = field(repr=False)

    @property
    def total(self) -> float:
        """With no `limit`, this is `expected_rounds` − T*."""
        return float(self.lost.sum())

    def worst(self, count: int = 10) -> list[Mistake]:
        """The positions that lose most, worst first. Among infinite losses, the most visited is first."""
        losing = np.flatnonzero(self.lost > 0)
        ranked = losing[np.lexsort((-self.visits[losing], -self.lost[losing]))]
        best = optimum(self.game).policy
        return [
            Mistake(
                *self.game.decode(state),
                Action(self.moves[state]),
                Action(best[state]),
                *(float(array[state]) for array in (self.visits, self.cost, self.lost)),
            )
            for state in ranked[:count].tolist()
        ]

    def by_cell(self) -> LossMap:
        losing = np.flatnonzero(self.lost)
        lost = self.lost[losing]
        finite, infinite = (
            np.zeros((2, *self.game.corral.shape)),
            np.zeros((2, *self.game.corral.shape), bool),
        )
        for who, cells in enumerate(self.game.split(losing)):
            where = tuple(self.game.coordinates[cells].T)
            np.add.at(finite[who], where, np.where(lost < math.inf, lost, 0.0))
            np.logical_or.at(infinite[who], where, lost == math.inf)
        return LossMap(finite, infinite, self.limit)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw the losses on the corral, and save the figure if given a path."""
        from rodeo_env.plots import lost_rounds_figure, save_figure

        figure = lost_rounds_figure(self.game.corral, self.by_cell())
        if path is not None:
            save_figure(figure, path)
        return figure


def lost_rounds(
    env: Any, policy: Any, *, start: Any = None, limit: int | None = None, deterministic: bool = True
) -> LostRounds:
    """For each state, the policy's expected visits times the cost of its action over the best one.

    The arguments are `evaluate`'s, but the env's time limit is not used. A policy that may never finish
    loses infinitely; give a `limit` to count only the visits within it.
    """
    task = Task.of(env, start, limit)
    whole_number("limit", task.limit or 1, 1, LONGEST_LIMIT)
    game, solution = task.game, optimum(task.game)
    if (solution.values[task.starts] == math.inf).any():
        raise ValueError("the start is hopeless, so there is no finite optimum to lose rounds against")
    chain = task.chain(policy, deterministic)
    by_action = _product(chain.weights, solution.regrets(chain.states))

    visits, cost, moves = np.zeros(game.n_states), np.zeros(game.n_states), np.zeros(game.n_states, np.int8)
    visits[chain.states] = chain.visits() if task.limit is None else chain.visits_within(task.limit)
    cost[chain.states], moves[chain.states] = by_action.sum(axis=1), by_action.argmax(axis=1)
    lost = _product(visits, cost)
    if task.limit is None:
        # Every state of the chain is reached with some chance, even one too small for a float.
        lost[cost == math.inf] = math.inf
    return LostRounds(game, task.limit, visits, cost, lost, moves)


def counting_limit(expected_rounds: float, limit: int) -> int | None:
    """The `limit` that makes a useful map: none, unless the policy may go on practically forever."""
    return min(limit, LONGEST_LIMIT) if expected_rounds > LONGEST_LIMIT else None


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """With zero times infinity as zero."""
    return np.multiply(left, right, out=np.zeros_like(left), where=(left > 0) & (right > 0))
