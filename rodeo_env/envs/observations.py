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
    """An encoding of one game's positions as observations.

    Attributes:
        kind: The value of the `observation` keyword that selects it.
        space: The Gymnasium space of one observation.
    """

    kind: str
    space: spaces.Space[Any]

    def __init__(self, game: Game) -> None:
        self.game = game

    @abstractmethod
    def batch(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """Return the observations for arrays of cell numbers."""

    def one(self, bull: int, robot: int) -> Any:
        """Return the observation for one pair of cell numbers."""
        return self.batch(np.array([bull]), np.array([robot]))[0]

    def read(self, observations: Any) -> tuple[np.ndarray, np.ndarray, bool]:
        """Check one observation or a batch, and decode it.

        Returns:
            The bulls' cell numbers, the robots', and whether this was one observation and not a batch.

        Raises:
            InputError: An observation has the wrong shape or type, or is no position of this game.
        """
        array = np.asarray(observations)
        shape = self.space.shape or ()
        is_single = array.shape == shape
        is_batch = array.shape[1:] == shape
        if not (is_single or is_batch) or array.dtype.kind not in "iuf":
            raise InputError(
                f"an observation of kind {self.kind!r} is numbers of shape {shape} here, "
                f"not {array.dtype} of shape {array.shape}"
            )
        array = array.reshape(-1, *shape)
        bulls, robots = self.locate(array)
        is_on_wall = (bulls < 0).any() or (robots < 0).any()
        # Whatever is read must give the same observation again, which catches those of other corrals.
        if is_on_wall or not np.allclose(self.batch(bulls, robots), array, rtol=0, atol=1e-5):
            raise InputError(f"this observation does not match any position of {self.game}")
        return bulls, robots, is_single

    @abstractmethod
    def locate(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the bulls' and the robots' cell numbers in a batch, unchecked. A wall has a negative number."""

    def _cells_at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the cell numbers at these coordinates, which are clipped to the corral."""
        flat_indices = np.ravel_multi_index((rows, columns), self.game.corral.shape, mode="clip")
        return self.game.cell_numbers.ravel()[flat_indices].astype(np.int64)


class Cells(Observer):
    """Four integers: the bull's row and column, and the robot's."""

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
        bull_rows, bull_columns, robot_rows, robot_columns = observations.astype(np.int64).T
        return self._cells_at(bull_rows, bull_columns), self._cells_at(robot_rows, robot_columns)


class Index(Observer):
    """The state's number, for a tabular agent."""

    kind = "index"

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self.space = spaces.Discrete(game.n_states + game.lethal)  # `lethal` adds one state, the crush

    def batch(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        return self.game.join(bulls, robots)

    def one(self, bull: int, robot: int) -> int:
        return state_number(self.game.n_cells, bull, robot)

    def locate(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        last_state = self.game.n_states + self.game.lethal - 1
        return self.game.split(observations.clip(0, last_state))


class Features(Observer):
    """A flat vector for an MLP. It holds, in order:

    - one-hot: the four coordinates, then the robot's row offset and column offset from the bull;
    - one-hot: the offset as a cell of the 7 × 7 square round the bull, or all zeros outside it;
    - the signs of the two offsets, and the four coordinates scaled to [-1, 1].
    """

    kind = "features"
    NEAR = 3  # the square round the bull reaches this many cells each way

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        height, width = game.corral.shape
        # Where each one-hot part begins, and the largest value of each coordinate.
        self._edges = np.cumsum([0, height, width, height, width, 2 * height - 1, 2 * width - 1])
        self._last = np.array([height, width, height, width]) - 1
        square_cells = (2 * self.NEAR + 1) ** 2
        self.size = int(self._edges[-1]) + square_cells + 6  # two signs and four scaled coordinates
        self.space = spaces.Box(-1.0, 1.0, (self.size,), np.float32)

    def batch(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        positions = _coordinates(self.game.coordinates, bulls, robots)
        return _features(positions, self._edges, self._last, self.NEAR, self.size)

    def locate(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        one_hots = [observations[:, self._edges[part] : self._edges[part + 1]] for part in range(4)]
        bull_rows, bull_columns, robot_rows, robot_columns = (one_hot.argmax(axis=1) for one_hot in one_hots)
        return self._cells_at(bull_rows, bull_columns), self._cells_at(robot_rows, robot_columns)


class Grid(Observer):
    """Four planes of the corral's shape, channels first: the walls, the pens, the bull and the robot."""

    kind = "grid"

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self.space = spaces.Box(0.0, 1.0, (4, *game.corral.shape), np.float32)
        self._board = np.zeros((4, *game.corral.shape), np.float32)
        self._board[0] = game.corral.walls
        self._board[1] = game.corral.pens

    def batch(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        grids = np.repeat(self._board[None], len(bulls), axis=0)
        for plane, cells in ((2, bulls), (3, robots)):
            rows, columns = self.game.coordinates[cells].T
            grids[np.arange(len(cells)), plane, rows, columns] = 1.0
        return grids

    def one(self, bull: int, robot: int) -> np.ndarray:
        grid = self._board.copy()
        grid[2, *self.game.cell(bull)] = 1.0
        grid[3, *self.game.cell(robot)] = 1.0
        return grid

    def locate(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cell_numbers = self.game.cell_numbers.ravel().astype(np.int64)
        player_planes = observations[:, 2:].reshape(len(observations), 2, len(cell_numbers))
        cells = cell_numbers[player_planes.argmax(axis=2)]
        return cells[:, 0].copy(), cells[:, 1].copy()


def corral_in(grid: np.ndarray) -> Corral:
    """Return the corral that a `"grid"` observation shows. It shows no starts, so they go on the first floor cells."""
    symbols = np.full(grid[0].shape, FLOOR)
    symbols[grid[1] > 0] = PEN
    symbols[grid[0] > 0] = WALL
    first_floor_cells = np.flatnonzero(symbols == FLOOR)[:2]
    symbols.flat[first_floor_cells] = (BULL, ROBOT)
    return Corral(tuple("".join(row) for row in symbols))


KINDS: dict[str, type[Observer]] = {observer.kind: observer for observer in (Cells, Index, Features, Grid)}


def make_observer(game: Game, kind: str) -> Observer:
    """Return the observer of this kind for a game, or raise `InputError` if there is no such kind."""
    observer_class = KINDS[one_of("observation", kind, KINDS)]
    return observer_class(game)


@compiled
def _features(positions: np.ndarray, edges: np.ndarray, last: np.ndarray, near: int, size: int) -> np.ndarray:
    """Return the `Features` observation for each row of `positions`, as `_coordinates` gives them."""
    features = np.zeros((len(positions), size), np.float32)
    for index in range(len(positions)):
        row = features[index]
        position = positions[index]
        down = position[2] - position[0]
        right = position[3] - position[1]
        for part in range(4):
            row[edges[part] + position[part]] = 1.0
            row[size - 4 + part] = 2 * position[part] / max(last[part], 1) - 1
        # Adding the last row or column shifts an offset, which may be negative, to start at 0.
        row[edges[4] + down + last[0]] = 1.0
        row[edges[5] + right + last[1]] = 1.0
        if max(abs(down), abs(right)) <= near:
            cell_in_square = (down + near) * (2 * near + 1) + right + near
            row[edges[6] + cell_in_square] = 1.0
        row[size - 6] = np.sign(down)
        row[size - 5] = np.sign(right)
    return features


@compiled
def _coordinates(coordinates: np.ndarray, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
    """Return the bull's row and column and the robot's, for each pair of cell numbers."""
    positions = np.empty((len(bulls), 4), np.int64)
    for index in range(len(bulls)):
        bull = bulls[index]
        robot = robots[index]
        positions[index, 0] = coordinates[bull, 0]
        positions[index, 1] = coordinates[bull, 1]
        positions[index, 2] = coordinates[robot, 0]
        positions[index, 3] = coordinates[robot, 1]
    return positions
