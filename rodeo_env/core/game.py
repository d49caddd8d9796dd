"""A corral together with the rules' options."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rodeo_env import rules as r
from rodeo_env.core.corral import Cell, Corral, CorralLike
from rodeo_env.rules import OPTIONS
from rodeo_env.utils import InputError, printable, refuse_keywords, whole_number

# By the number of actions: the action mask for each set of moves.
_MASK_ROWS = {n_actions: list(r.MASKS[:, :n_actions]) for n_actions in (8, 9)}


@dataclass(frozen=True, init=False)
class Game(r.Options):
    """One game of Rodeo; `Game()` is the classic. Games with the same rows and options are equal.

    Args:
        corral: A built-in name, a file's path, a list of rows or a `Corral`.
        *options: The fields of `rodeo_env.rules.Options`, in order.
        **named: Or by name: `sight`, `can_wait`, `cut_corners`, `lethal` and `temper`.

    Raises:
        ValueError: The corral cannot be read, or an option is unknown or out of range.
    """

    corral: Corral = None  # type: ignore[assignment]

    def __init__(self, corral: CorralLike = "classic", *options: Any, **named: Any) -> None:
        refuse_keywords(named, ("corral", *OPTIONS))
        # The class is frozen, so its fields cannot be assigned in the usual way.
        object.__setattr__(self, "corral", Corral.load(corral))
        checked_options = r.Options(*options, **named)
        for name in OPTIONS:
            object.__setattr__(self, name, getattr(checked_options, name))

    @property
    def options(self) -> dict[str, Any]:
        """The rules' options, by name."""
        return {name: getattr(self, name) for name in OPTIONS}

    @property
    def keywords(self) -> dict[str, Any]:
        """Plain data from which `Game` or `gym.make` builds this game again."""
        return {"corral": list(self.corral.rows), **self.options}

    @cached_property
    def rules(self) -> r.Rules:
        """The game as the compiled functions of `rodeo_env.rules` take it."""
        return r.build_rules(self.corral.walls, self.corral.pens, self)

    @cached_property
    def cell_numbers(self) -> np.ndarray:
        """Each cell's number by row and column; -1 for a wall."""
        return r.number_cells(self.corral.walls)

    @cached_property
    def coordinates(self) -> np.ndarray:
        """Each cell's row and column by number."""
        return np.ascontiguousarray(np.argwhere(self.cell_numbers >= 0))

    @cached_property
    def cells(self) -> list[Cell]:
        """`coordinates` as tuples, which are quicker to read one at a time."""
        rows, columns = self.coordinates.T.tolist()
        return list(zip(rows, columns, strict=True))

    @cached_property
    def pens(self) -> np.ndarray:
        """A mask over the cell numbers that is true where a bull is penned."""
        bulls = np.arange(self.n_cells)
        robots = np.roll(bulls, 1)  # any cell but the bull's, which would be a crush
        return r.outcomes(self.rules, bulls, robots) == r.PENNED

    @cached_property
    def mask_table(self) -> list[np.ndarray]:
        """The action mask for each set of moves. Copy one before handing it out."""
        return _MASK_ROWS[self.n_actions]

    @cached_property
    def n_cells(self) -> int:
        """The number of cells that are not walls."""
        return len(self.coordinates)

    @property
    def n_states(self) -> int:
        """The number of ways in which the bull and the robot can stand on different cells."""
        return self.n_cells * (self.n_cells - 1)

    @cached_property
    def n_actions(self) -> int:
        """The number of actions: 8, or 9 with `can_wait`."""
        return len(r.Action) if self.can_wait else len(r.Action) - 1

    @cached_property
    def start_cells(self) -> tuple[int, int]:
        """The cell numbers of the bull's start and of the robot's."""
        return self.locate(self.corral.bull, self.corral.robot)

    @property
    def start(self) -> int:
        """The number of the state with the bull on B and the robot on C."""
        return self.encode(self.corral.bull, self.corral.robot)

    def cell_number(self, cell: Any, who: str = "cell") -> int:
        """Return the number of a `(row, column)`. A wall or a cell outside the corral raises `ValueError`."""
        try:
            row, column = (whole_number(who, part) for part in cell)
            number = int(self.cell_numbers[row, column])
        except (TypeError, ValueError, IndexError, OverflowError):
            height, width = self.corral.shape
            raise InputError(
                f"{who} must be a (row, column) pair inside the {height} × {width} corral, not {cell!r}"
            ) from None
        if number < 0:
            raise InputError(f"{who} {(row, column)} is a wall")
        return number

    def cell(self, number: int) -> Cell:
        """Return the `(row, column)` of a cell number."""
        return self.cells[number]

    def locate(self, bull: Cell, robot: Cell) -> tuple[int, int]:
        """Return the bull's and the robot's cell numbers, after checking that they make a position."""
        bull_cell = self.cell_number(bull, "bull")
        robot_cell = self.cell_number(robot, "robot")
        if bull_cell == robot_cell:
            raise InputError(f"bull and robot cannot share the cell {self.cell(bull_cell)}")
        return bull_cell, robot_cell

    def locate_start(self, bull: Cell, robot: Cell) -> tuple[int, int]:
        """Return the bull's and the robot's cell numbers, after checking that an episode may start there."""
        bull_cell, robot_cell = self.locate(bull, robot)
        if self.pens[bull_cell]:
            raise InputError(f"bull {self.cell(bull_cell)} is already in a pen")
        return bull_cell, robot_cell

    def encode(self, bull: Cell, robot: Cell) -> int:
        """Return the state number of a position.

        Args:
            bull: Its `(row, column)`.
            robot: Its `(row, column)`.

        Returns:
            A number below `n_states`.

        Raises:
            ValueError: A cell is a wall or is outside the corral, or the two share it.
        """
        return r.state_number(self.n_cells, *self.locate(bull, robot))

    def decode(self, number: int) -> tuple[Cell, Cell]:
        """Return the position that a state number stands for.

        Args:
            number: From 0 to `n_states - 1`.

        Returns:
            The bull's `(row, column)`, and the robot's.

        Raises:
            ValueError: There is no such state.
        """
        state = whole_number("state", number, 0, self.n_states - 1)
        bull, robot = r.state_cells(self.n_cells, state)
        return self.cell(bull), self.cell(robot)

    def join(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """Return the state numbers for arrays of the bull's and the robot's cell numbers."""
        return r.state_numbers(self.n_cells, bulls, robots)

    def split(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the bull's and the robot's cell numbers for an array of state numbers. A crush gives 0 for both.

        A number that is no state raises `ValueError`.
        """
        _require_below("state", states, self.n_states + self.lethal)
        cells = r.states_cells(self.n_cells, np.asarray(states, np.int64))
        return cells[0], cells[1]

    def is_finished(self, states: Any) -> Any:
        """Return whether the game is over in a state, or in each of an array of states."""
        bulls = states // (self.n_cells - 1)
        return self._finished_by_bull[bulls]

    @cached_property
    def _finished_by_bull(self) -> np.ndarray:
        return np.append(self.pens, True)  # the crush is numbered as if the bull were on one more cell

    def require_cells(self, bulls: np.ndarray, robots: np.ndarray) -> None:
        """Refuse arrays that hold anything but cell numbers, since compiled code trusts its indices."""
        _require_below("cell", np.stack([bulls, robots]), self.n_cells)

    def action_masks(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """Return a mask of the unblocked actions for each pair of cell numbers. If all are blocked, all are allowed."""
        self.require_cells(bulls, robots)
        return r.action_masks(self.rules, bulls, robots, self.can_wait)

    def robot_steps(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """Return the cell to which each action takes the robot, for each pair of cell numbers."""
        moves = r.robots_moves(self.rules, bulls, robots, self.n_actions)
        return self.rules.cells["next"][robots[:, None], moves]

    def bull_replies(self, bull: Cell, robot: Cell) -> dict[Cell, float]:
        """Return the probability of each cell that the bull may move to, once the robot stands on `robot`."""
        bull_cell, robot_cell = self.locate(bull, robot)
        replies = r.replies_for_python(self.rules, bull_cell, robot_cell)
        move_set = r.possible(replies)
        moves = r.NTH[move_set, : r.COUNT[move_set]].tolist()
        next_cells = self.rules.cells["next"][bull_cell]
        return {self.cell(next_cells[move]): r.probability(replies, move) for move in moves}

    def describe(self, name: str | None = None) -> str:
        """Describe the game in a line: the corral's name and size, the sight, and any option not at its default.

        A `name` takes the place of the corral's own.
        """
        phrases = []
        for option, value in self.options.items():
            if option == "sight" or value != OPTIONS[option].default:
                phrases.append(self.describe_option(option))
        height, width = self.corral.shape
        return f"{printable(name or self.corral.name)} ({height} × {width}, {', '.join(phrases)})"

    def describe_option(self, option: str) -> str:
        """Describe one option's value in words, such as "sight 2" or "no cut corners"."""
        words = option.replace("_", " ")
        value = getattr(self, option)
        if isinstance(value, bool):
            return words if value else f"no {words}"
        return f"{words} {value:g}"

    def require_same(self, other: "Game", bull_too: bool = False) -> None:
        """Refuse to use an agent of this game on another game.

        The starts may differ. So may the options that change only how the bull moves, unless `bull_too` is set.
        """
        differences = []
        has_same_walls = np.array_equal(self.corral.walls, other.corral.walls)
        has_same_pens = np.array_equal(self.corral.pens, other.corral.pens)
        if not (has_same_walls and has_same_pens):
            differences.append(f"its corral {self.corral.name!r} has other walls or pens than {other.corral.name!r}")
        for name, value in self.options.items():
            other_value = getattr(other, name)
            must_match = bull_too or not OPTIONS[name].metadata["is_the_bulls"]
            if must_match and value != other_value:
                differences.append(f"{name}={value}, not {other_value}")
        if differences:
            raise InputError(f"this agent was made for another game: {'; '.join(differences)}")

    def __reduce__(self) -> tuple[Any, ...]:
        return Game, (self.corral, *self.options.values())

    def __deepcopy__(self, memo: dict[int, Any]) -> "Game":
        return self

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value}" for name, value in self.options.items())
        return f"Game({self.corral.name!r}, {options})"


def _require_below(noun: str, numbers: np.ndarray, end: int) -> None:
    """Refuse an array unless it holds only whole numbers from 0 to `end - 1`."""
    numbers = np.asarray(numbers)
    if not numbers.size:
        return
    if numbers.dtype.kind not in "iu" or numbers.min() < 0 or numbers.max() >= end:
        raise InputError(f"{noun} numbers must be whole numbers from 0 to {end - 1:,}")


def layers_of(env: Any) -> list[Any]:
    """Return an env and each env that it wraps, from the outermost down to the bare env or to a vector of envs."""
    attributes = getattr(env, "__dict__", {})
    for name in ("venv", "vector_env", "env"):
        inner = attributes.get(name)
        if hasattr(inner, "step"):
            return [env, *layers_of(inner)]
    return [env]


def members_of(env: Any) -> list[Any]:
    """Return the envs in a vector of separate envs, or an empty list for any other env."""
    attributes = getattr(env, "__dict__", {})
    return list(attributes.get("envs", ()))


def game_of(source: Any) -> Game:
    """Return the game of an env, wrapped or not. A `Game` is returned as it is; a corral gets the default rules.

    A vector of separate envs gives its first env's game. A set of levels, or anything else, raises `InputError`.
    """
    if isinstance(source, Game):
        return source
    if isinstance(source, Corral):
        return Game(source)
    base = layers_of(source)[-1]
    members = members_of(base)
    if members:
        base = layers_of(members[0])[-1]
    base = getattr(base, "unwrapped", base)
    if getattr(base, "level_set", None):
        raise InputError("this needs one game, not a set of levels; `env.unwrapped.game_at(level)` gives one")
    if not isinstance(getattr(base, "game", None), Game):
        raise InputError(f"expected a Game or a Rodeo env in this process, not {source!r:.60}")
    return base.game
