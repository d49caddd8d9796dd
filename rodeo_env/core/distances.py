"""Walking distances over the cells, as if the other player were not there."""

import numpy as np

from rodeo_env.core.game import Game
from rodeo_env.rules import COUNT, Rules, nth_step
from rodeo_env.utils.jit import compiled

UNREACHABLE = 2**30  # the distance of a cell from which no source can be reached


def bull_distances(game: Game, sources: np.ndarray) -> np.ndarray:
    """Return the bull's steps from each cell to the nearest of `sources`, a mask over the cells."""
    moves = game.rules.cells["bull_open"].astype(np.int64)
    return _breadth_first_search(game.rules, moves, sources)


def robot_distances(game: Game, sources: np.ndarray) -> np.ndarray:
    """Return the robot's steps from each cell to the nearest of `sources`, a mask over the cells."""
    moves = game.rules.cells["robot_open"].astype(np.int64)
    return _breadth_first_search(game.rules, moves, sources)


@compiled
def _breadth_first_search(rules: Rules, moves: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Return each cell's distance from the sources, given the set of moves that is open in each cell."""
    distance = np.full(len(moves), UNREACHABLE, np.int64)
    queue = np.empty(len(moves), np.int64)
    head = tail = 0
    for cell in range(len(moves)):
        if sources[cell]:
            distance[cell] = 0
            queue[tail] = cell
            tail += 1
    while head < tail:
        cell = queue[head]
        head += 1
        for nth in range(COUNT[moves[cell]]):
            neighbour = nth_step(rules, cell, moves[cell], nth)
            if distance[neighbour] == UNREACHABLE:
                distance[neighbour] = distance[cell] + 1
                queue[tail] = neighbour
                tail += 1
    return distance
