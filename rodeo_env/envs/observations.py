"""The ways to observe a position. Each turns cell numbers into observations and back."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium import spaces

from rodeo_env.core import BULL, FLOOR, PEN, ROBOT, WALL, Corral, Game
from rodeo_env.rules import state_number
from rodeo_env.utils import InputError, one_of
from rodeo_env.utils.jit import compiled


class Observer(ABC):
    kind: str
    space: spaces.Space[Any]

    def __init__(self, game: Game) -> None:
        self.game = game

    @abstractmethod
    def batch(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """The observations for arrays of cell numbers."""

    def one(self, bull: int, robot: int) -> Any:
        return self.batch(np.array([bull]), np.array([robot]))[0]

    def read(self, observations: Any) -> tuple[np.ndarray, np.ndarray, bool]:
        """The bulls' and robots' cell numbers, and whether this was one observation and not a batch."""
        array, shape = np.asarray(observations), self.space.shape or ()
        single = array.shape == shape
        if not (single or array.shape[1:] == shape) or array.dtype.kind not in "iuf":
            raise InputError(
                f"an observation of kind {self.kind!r} is numbers of shape {shape} here, "
                f"not {array.dtype} of shape {array.shape}"
            )
        array = array.reshape(-1, *shape)
        # Whatever is read must give the same observation again, which catches those of other corrals.
        bulls, robots = self.locate(array)
        if (bulls < 0).any() or (robots < 0).any() or not np.allclose(self.batch(bulls, robots), array, 0, 1e-5):
            raise InputError(f"this observation is no position of {self.game}")
        return bulls, robots, single

    @abstractmethod
    def locate(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def _cells_at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        flat = np.ravel_multi_index((rows, columns), self.game.corral.shape, mode="clip")
        return self.game.cell_numbers.ravel()[flat].astype(np.int64)


class Cells(Observer):
    kind = "cells"

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self.space = spaces.MultiDiscrete(2 * list(game.corral.shape))

    def batch(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        return _coordinates(self.game.coordinates, bulls, robots)

    def one(self, bull: int, robot: int) -> np.ndarray:
        cells = self.game.cells
        return np.array(cells[bull] + cells[robot])

    def locate(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = observations.astype(np.int64).T
        return self._cells_at(*parts[:2]), self._cells_at(*parts[2:])


class Index(Observer):
    kind = "index"

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self.space = spaces.Discrete(game.n_states + game.lethal)

    def batch(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        return self.game.join(bulls, robots)

    def one(self, bull: int, robot: int) -> int:
        return state_number(self.game.n_cells, bull, robot)

    def locate(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.game.split(observations.clip(0, self.game.n_states + self.game.lethal - 1))


class Features(Observer):
    """For an MLP. In order:

    - one-hot: the four coordinates, then the robot's row offset and column offset from the bull;
    - one-hot: the offset as a cell of the 7 × 7 square round the bull, or all zeros outside it;
    - the signs of the two offsets, and the four coordinates scaled to [-1, 1].
    """

    kind = "features"
    NEAR = 3

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        height, width = game.corral.shape
        self._edges = np.cumsum([0, height, width, height, width, 2 * height - 1, 2 * width - 1])
        self._last = np.array([height, width, height, width]) - 1
        self.size = int(self._edges[-1]) + (2 * self.NEAR + 1) ** 2 + 6
        self.space = spaces.Box(-1.0, 1.0, (self.size,), np.float32)

    def batch(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        parts = _coordinates(self.game.coordinates, bulls, robots)
        return _features(parts, self._edges, self._last, self.NEAR, self.size)

    def locate(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = [observations[:, self._edges[at] : self._edges[at + 1]].argmax(axis=1) for at in range(4)]
        return self._cells_at(*parts[:2]), self._cells_at(*parts[2:])


class Grid(Observer):
    kind = "grid"

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self.space = spaces.Box(0.0, 1.0, (4, *game.corral.shape), np.float32)
        self._board = np.zeros((4, *game.corral.shape), np.float32)
        self._board[:2] = game.corral.walls, game.corral.pens

    def batch(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        grids = np.repeat(self._board[None], len(bulls), axis=0)
        for plane, cells in ((2, bulls), (3, robots)):
            rows, columns = self.game.coordinates[cells].T
            grids[np.arange(len(cells)), plane, rows, columns] = 1.0
        return grids

    def one(self, bull: int, robot: int) -> np.ndarray:
        grid = self._board.copy()
        grid[2, *self.game.cell(bull)] = grid[3, *self.game.cell(robot)] = 1.0
        return grid

    def locate(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        numbers = self.game.cell_numbers.ravel().astype(np.int64)
        cells = numbers[observations[:, 2:].reshape(len(observations), 2, len(numbers)).argmax(axis=2)]
        return cells[:, 0].copy(), cells[:, 1].copy()


def corral_in(grid: np.ndarray) -> Corral:
    """The walls and pens of a `"grid"` observation. It shows no starts, so they go on the first floor cells."""
    cells = np.where(grid[0] > 0, WALL, np.where(grid[1] > 0, PEN, FLOOR))
    cells.flat[np.flatnonzero(cells == FLOOR)[:2]] = BULL, ROBOT
    return Corral(tuple(map("".join, cells)))


KINDS: dict[str, type[Observer]] = {each.kind: each for each in (Cells, Index, Features, Grid)}


def make_observer(game: Game, kind: str) -> Observer:
    return KINDS[one_of("observation", kind, KINDS)](game)


@compiled
def _features(parts: np.ndarray, edges: np.ndarray, last: np.ndarray, near: int, size: int) -> np.ndarray:
    features = np.zeros((len(parts), size), np.float32)
    for at in range(len(parts)):
        row, part = features[at], parts[at]
        down, right = part[2] - part[0], part[3] - part[1]
        for nth in range(4):
            row[edges[nth] + part[nth]] = 1.0
            row[size - 4 + nth] = 2 * part[nth] / max(last[nth], 1) - 1
        row[edges[4] + down + last[0]] = row[edges[5] + right + last[1]] = 1.0
        if max(abs(down), abs(right)) <= near:
            row[edges[6] + (down + near) * (2 * near + 1) + right + near] = 1.0
        row[size - 6], row[size - 5] = np.sign(down), np.sign(right)
    return features


@compiled
def _coordinates(coordinates: np.ndarray, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
    parts = np.empty((len(bulls), 4), np.int64)
    for at in range(len(bulls)):
        parts[at, 0], parts[at, 1] = coordinates[bulls[at], 0], coordinates[bulls[at], 1]
        parts[at, 2], parts[at, 3] = coordinates[robots[at], 0], coordinates[robots[at], 1]
    return parts
