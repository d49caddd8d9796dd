"""Walking distances over the cells, as if the other player were not there."""

import numpy as np

from rodeo_env.core.game import Game
from rodeo_env.rules import COUNT, Rules, nth_step
from rodeo_env.utils.jit import compiled

UNREACHABLE = 2**30


def bull_distances(game: Game, sources: np.ndarray) -> np.ndarray:
    """The bull's steps from each cell to the nearest of `sources`, a mask over the cells."""
    return _search(game.rules, game.rules.cells["bull_open"].astype(np.int64), sources)


def robot_distances(game: Game, sources: np.ndarray) -> np.ndarray:
    """The robot's steps from each cell to the nearest of `sources`, a mask over the cells."""
    return _search(game.rules, game.rules.cells["robot_open"].astype(np.int64), sources)


@compiled
def _search(rules: Rules, moves: np.ndarray, sources: np.ndarray) -> np.ndarray:
    distance = np.full(len(moves), UNREACHABLE, np.int64)
    queue = np.empty(len(moves), np.int64)
    head = tail = 0
    for cell in range(len(moves)):
        if sources[cell]:
            distance[cell], queue[tail] = 0, cell
            tail += 1
    while head < tail:
        cell = queue[head]
        head += 1
        for nth in range(COUNT[moves[cell]]):
            onward = nth_step(rules, cell, moves[cell], nth)
            if distance[onward] == UNREACHABLE:
                distance[onward], queue[tail] = distance[cell] + 1, onward
                tail += 1
    return distance
