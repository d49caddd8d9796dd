"""A corral together with the rules' options."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rodeo_env import rules as r
from rodeo_env.core.corral import Cell, Corral, CorralLike
from rodeo_env.rules import OPTIONS
from rodeo_env.utils import InputError, printable, refuse_keywords, whole_number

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
        vars(self).update(corral=Corral.load(corral), **vars(r.Options(*options, **named)))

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
        return list(zip(*self.coordinates.T.tolist(), strict=True))

    @cached_property
    def pens(self) -> np.ndarray:
        """Whether a bull on each cell, by number, is penned."""
        cells = np.arange(self.n_cells)
        return r.outcomes(self.rules, cells, np.roll(cells, 1)) == r.PENNED

    @cached_property
    def mask_table(self) -> list[np.ndarray]:
        """The action mask for each set of moves. Copy one before handing it out."""
        return _MASK_ROWS[self.n_actions]

    @cached_property
    def n_cells(self) -> int:
        """How many cells are no wall."""
        return len(self.coordinates)

    @property
    def n_states(self) -> int:
        """How many ways the two can stand on different cells."""
        return self.n_cells * (self.n_cells - 1)

    @cached_property
    def n_actions(self) -> int:
        """8, or 9 with `can_wait`."""
        return len(r.Action) if self.can_wait else len(r.Action) - 1

    @cached_property
    def start_cells(self) -> tuple[int, int]:
        return self.locate(self.corral.bull, self.corral.robot)

    @property
    def start(self) -> int:
        """The number of the state with the bull on B and the robot on C."""
        return self.encode(self.corral.bull, self.corral.robot)

    def cell_number(self, cell: Any, who: str = "cell") -> int:
        """The number of a `(row, column)`. It raises `ValueError` for a wall, or a cell outside the corral."""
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
        """The `(row, column)` of a cell number."""
        return self.cells[number]

    def locate(self, bull: Cell, robot: Cell) -> tuple[int, int]:
        """The cell numbers of a position."""
        cells = self.cell_number(bull, "bull"), self.cell_number(robot, "robot")
        if cells[0] == cells[1]:
            raise InputError(f"bull and robot cannot share the cell {self.cell(cells[0])}")
        return cells

    def locate_start(self, bull: Cell, robot: Cell) -> tuple[int, int]:
        """The cell numbers of a position that an episode may start from."""
        cells = self.locate(bull, robot)
        if self.pens[cells[0]]:
            raise InputError(f"bull {self.cell(cells[0])} is already in a pen")
        return cells

    def encode(self, bull: Cell, robot: Cell) -> int:
        """The state number of a position.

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
        """The position that a state number stands for.

        Args:
            number: From 0 to `n_states - 1`.

        Returns:
            The bull's `(row, column)`, and the robot's.

        Raises:
            ValueError: There is no such state.
        """
        bull, robot = r.state_cells(self.n_cells, whole_number("state", number, 0, self.n_states - 1))
        return self.cell(bull), self.cell(robot)

    def join(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """State numbers from arrays of cell numbers."""
        return r.state_numbers(self.n_cells, bulls, robots)

    def split(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bulls' and the robots' cell numbers from an array of state numbers."""
        _require_below("state", states, self.n_states + self.lethal)
        return r.states_cells(self.n_cells, np.asarray(states, np.int64))

    def is_finished(self, states: Any) -> Any:
        """Whether the game is over in each of these states."""
        return self._finished_by_bull[states // (self.n_cells - 1)]

    @cached_property
    def _finished_by_bull(self) -> np.ndarray:
        return np.append(self.pens, True)  # the crush is numbered as if the bull were on one more cell

    def require_cells(self, bulls: np.ndarray, robots: np.ndarray) -> None:
        """Compiled code trusts its indices, so users' arrays of cell numbers pass through here first."""
        _require_below("cell", np.stack([bulls, robots]), self.n_cells)

    def action_masks(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """For arrays of cell numbers, a row of the actions that are not blocked."""
        self.require_cells(bulls, robots)
        return r.action_masks(self.rules, bulls, robots, self.can_wait)

    def robot_steps(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """For arrays of cell numbers, the cell to which each action takes the robot."""
        return self.rules.cells["next"][robots[:, None], r.robots_moves(self.rules, bulls, robots, self.n_actions)]

    def bull_replies(self, bull: Cell, robot: Cell) -> dict[Cell, float]:
        """The probability of each cell that the bull may move to, once the robot stands on `robot`."""
        bull_cell, robot_cell = self.locate(bull, robot)
        replies = r.bull_replies(self.rules, bull_cell, robot_cell)
        moves, onward = r.possible(replies), self.rules.cells["next"][bull_cell]
        return {
            self.cell(onward[move]): r.probability(replies, move) for move in r.NTH[moves, : r.COUNT[moves]].tolist()
        }

    def describe(self, name: str | None = None) -> str:
        """The corral's name and size, the sight, and any other option that is not at its default."""
        shown = [option for option in OPTIONS if option == "sight" or getattr(self, option) != OPTIONS[option].default]
        words = map(self.describe_option, shown)
        height, width = self.corral.shape
        return f"{printable(name or self.corral.name)} ({height} × {width}, {', '.join(words)})"

    def describe_option(self, option: str) -> str:
        word, value = option.replace("_", " "), getattr(self, option)
        if isinstance(value, bool):
            return word if value else f"no {word}"
        return f"{word} {value:g}"

    def require_same(self, other: "Game", bull_too: bool = False) -> None:
        """Refuse to use an agent of this game on another. The starts may differ and, by default, how the bull moves."""
        differences = [
            f"{name}={value}, not {getattr(other, name)}"
            for name, value in self.options.items()
            if value != getattr(other, name) and (bull_too or not OPTIONS[name].metadata["is_the_bulls"])
        ]
        ours, theirs = self.corral, other.corral
        if not (np.array_equal(ours.walls, theirs.walls) and np.array_equal(ours.pens, theirs.pens)):
            differences.insert(0, f"its corral {ours.name!r} has other walls or pens than {theirs.name!r}")
        if differences:
            raise InputError(f"this agent was made for another game: {'; '.join(differences)}")

    def __reduce__(self) -> tuple[Any, ...]:
        return Game, (self.corral, *self.options.values())

    def __deepcopy__(self, memo: dict[int, Any]) -> "Game":
        return self

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value}" for name, value in self.options.items())
        return f"Game({self.corral.name!r}, {options})"


def _require_below(what: str, numbers: np.ndarray, end: int) -> None:
    numbers = np.asarray(numbers)
    if numbers.size and not (numbers.dtype.kind in "iu" and numbers.min() >= 0 and numbers.max() < end):
        raise InputError(f"{what} numbers must be whole numbers from 0 to {end - 1:,}")


def layers_of(env: Any) -> list[Any]:
    """An env and each one inside it, down to the bare env or to a vector of envs."""
    own = getattr(env, "__dict__", {})
    inner = next((own[name] for name in ("venv", "vector_env", "env") if hasattr(own.get(name), "step")), None)
    return [env] if inner is None else [env, *layers_of(inner)]


def members_of(env: Any) -> list[Any]:
    """The envs in a vector of separate ones."""
    return list(getattr(env, "__dict__", {}).get("envs", ()))


def game_of(source: Any) -> Game:
    """The game itself, the game of an env, wrapped or not, or a corral's game under the default rules."""
    if isinstance(source, Game | Corral):
        return source if isinstance(source, Game) else Game(source)
    base = layers_of(source)[-1]
    base = layers_of(members_of(base)[0])[-1] if members_of(base) else base
    base = getattr(base, "unwrapped", base)
    if getattr(base, "level_set", None):
        raise InputError("this needs one game, not a set of levels; `env.unwrapped.game_at(level)` gives one")
    if not isinstance(getattr(base, "game", None), Game):
        raise InputError(f"expected a Game or a Rodeo env in this process, not {source!r:.60}")
    return base.game
