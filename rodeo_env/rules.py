"""The rules of the game. Everything that plays, solves or draws it goes through these functions.

Here a cell is its number, and a set of moves is a bit mask with one bit for each `Action`. Read `Options`,
`robot_move`, `replies_to`, `outcome` and `reward` first: the rest, and every table elsewhere, is derived from them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rodeo_env.utils import flag, number_between, whole_number
from rodeo_env.utils.jit import compiled, inlined

uint = np.uint64  # an unsigned index spares compiled code its check for a negative one

# The outcomes of a round.
PLAYING = 0
PENNED = 1
CRUSHED = 2
REWARDS = np.array([-1.0, -1.0, -1001.0])  # what a round pays, by its outcome
CRUSH_COST = float(REWARDS[PLAYING] - REWARDS[CRUSHED])  # what a crush costs on top of its round


def _option(default: Any, check: Callable[[str, Any], Any], meaning: str, is_the_bulls: bool = False) -> Any:
    """Declare a field of `Options`, with the function that checks its value and its help text.

    `is_the_bulls` marks an option that changes only how the bull moves, so that any agent can play under it.
    """
    return field(default=default, metadata={"check": check, "meaning": meaning, "is_the_bulls": is_the_bulls})


@dataclass(frozen=True)
class Options:
    """The options of the rules.

    Each field is a keyword of `Game` and of every env, an option of every command, and a part of saved files.
    """

    sight: int = _option(2, whole_number, "How many rows and columns the bull can see.", is_the_bulls=True)
    can_wait: bool = _option(False, flag, "The robot may stay where it is.")
    cut_corners: bool = _option(True, flag, "The robot may pass a wall's corner diagonally.")
    lethal: bool = _option(False, flag, "A bull next to the robot crushes it.")
    temper: float = _option(
        1.0,
        partial(number_between, least=0, most=1),
        "The chance, each round, that a bull which sees the robot charges.",
        is_the_bulls=True,
    )

    def __post_init__(self) -> None:
        for name, option in OPTIONS.items():
            check = option.metadata["check"]
            checked_value = check(name, getattr(self, name))
            object.__setattr__(self, name, checked_value)


OPTIONS = {option.name: option for option in fields(Options)}


class Action(IntEnum):
    """The robot's moves, clockwise from north. `WAIT` is an action only under `can_wait`."""

    N = 0
    NE = 1
    E = 2
    SE = 3
    S = 4
    SW = 5
    W = 6
    NW = 7
    WAIT = 8


# Each action's step, as (rows down, columns right).
STEPS = ((-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (0, 0))
STAY = int(Action.WAIT)
OPPOSITE = np.array([STEPS.index((-down, -right)) for down, right in STEPS], np.int8)  # the move that undoes each
ORTHOGONAL = sum(1 << action for action in (Action.N, Action.E, Action.S, Action.W))  # the bull's set of moves
MOST_REPLIES = 5  # four steps and a stay
_BELOW_ONE = float(np.nextafter(1, 0))

# What the rules need to know about one cell.
CELL = np.dtype(
    [
        ("row", np.int32),
        ("column", np.int32),
        ("next", np.int32, (len(STEPS),)),  # the cell in each direction; -1 for a wall
        ("robot_open", np.int16),  # the set of moves that the walls leave the robot
        ("bull_open", np.int8),  # and the bull
        ("pen", np.bool_),
    ],
    align=True,
)
CELL = np.dtype((np.record, CELL))  # so that `cell.row` also works under NUMBA_DISABLE_JIT


class Rules(NamedTuple):
    """A game as compiled code sees it. Its size is in proportion to the cells."""

    cells: np.ndarray
    sight: int
    lethal: bool
    temper: float


class Replies(NamedTuple):
    """The distribution of the bull's next move.

    With the probability `charging` it picks uniformly from the set of moves `charge`, and otherwise from `wander`.
    """

    charge: int
    wander: int
    charging: float


def number_cells(walls: np.ndarray) -> np.ndarray:
    """Return a grid of the cells' numbers, counted row by row, with -1 for a wall."""
    numbers = np.cumsum(~walls).reshape(walls.shape) - 1
    return np.where(walls, -1, numbers).astype(np.int32)


def build_rules(walls: np.ndarray, pens: np.ndarray, options: Options) -> Rules:
    """Build a game's `Rules` from its options and its boolean grids of walls and pens."""
    padded_numbers = np.pad(number_cells(walls), 1, constant_values=-1)
    rows, columns = np.nonzero(~walls)
    cells = np.zeros(len(rows), CELL)
    cells["row"] = rows
    cells["column"] = columns
    cells["pen"] = pens[rows, columns]
    for action, (down, right) in enumerate(STEPS):
        cells["next"][:, action] = padded_numbers[rows + 1 + down, columns + 1 + right]

    is_open = cells["next"] >= 0
    is_open[:, STAY] = options.can_wait
    if not options.cut_corners:
        # A diagonal needs the two orthogonal moves beside it to be open.
        for diagonal in range(1, 8, 2):
            is_open[:, diagonal] &= is_open[:, diagonal - 1] & is_open[:, (diagonal + 1) % 8]
    move_bits = 1 << np.arange(len(STEPS))  # the product below packs each cell's row of flags into a bit mask
    cells["robot_open"] = is_open @ move_bits
    cells["bull_open"] = cells["robot_open"] & ORTHOGONAL

    sight = min(options.sight, max(walls.shape))
    return Rules(cells, sight, options.lethal, options.temper)


def _turn(open_moves: list[int], action: int) -> int:
    """Return the move that an action becomes: itself if it is open, else a stay or the next open move clockwise."""
    if action in open_moves:
        return action
    if STAY in open_moves or not open_moves:
        return STAY
    for move in open_moves:
        if move > action:
            return move
    return open_moves[0]


def _lands_on(down: int, right: int, move: int) -> bool:
    """Return whether a move ends on the cell at this offset."""
    return STEPS[move] == (down, right)


def _leads_no_farther(down: int, right: int, move: int) -> bool:
    """Return whether a move does not increase the Manhattan distance to the cell at this offset."""
    step_down, step_right = STEPS[move]
    return abs(down - step_down) + abs(right - step_right) <= abs(down) + abs(right)


def _offset_table(condition: Callable[[int, int, int], bool]) -> np.ndarray:
    """Tabulate the set of moves that meet a condition, for each offset of up to two rows and columns."""
    table = np.zeros((5, 5), np.int16)
    for down in range(-2, 3):
        for right in range(-2, 3):
            table[down + 2, right + 2] = sum(1 << move for move in range(8) if condition(down, right, move))
    return table


# Indexed by a set of moves: its size, its nth move, and the move that each action becomes.
_MEMBERS = [[move for move in range(9) if moves >> move & 1] for moves in range(512)]
COUNT = np.array([len(members) for members in _MEMBERS], np.int8)
NTH = np.array([members + [STAY] * (9 - len(members)) for members in _MEMBERS], np.int8)
TURN = np.array([[_turn(members, action) for action in range(9)] for members in _MEMBERS], np.int8)
# If every move is blocked, every action is allowed: each leaves the robot in place.
MASKS = np.array([[moves >> move & 1 or not moves for move in range(9)] for moves in range(512)], np.int8)

# Tables by the other player's offset, clipped to two cells each way.
_ONTO = _offset_table(_lands_on)
_NO_FARTHER = _offset_table(_leads_no_farther)


@inlined
def offset(rules: Rules, origin: int, other: int) -> tuple[int, int]:
    """Return how many rows down and columns right of `origin` the other cell is."""
    here = rules.cells[uint(origin)]
    there = rules.cells[uint(other)]
    return there.row - here.row, there.column - here.column


@inlined
def _by_offset(table: np.ndarray, down: int, right: int) -> int:
    """Look up a set of moves in one of the tables by offset."""
    row = min(max(down, -2), 2) + 2
    column = min(max(right, -2), 2) + 2
    return table[uint(row), uint(column)]


@inlined
def sees(rules: Rules, down: int, right: int) -> bool:
    """Return whether the bull sees a robot at this offset. Walls do not block its view."""
    return max(abs(down), abs(right)) <= rules.sight


@inlined
def influence(rules: Rules) -> int:
    """Return the distance, in rows or columns, beyond which a robot makes no difference to the bull's replies."""
    return max(rules.sight, 1)


@inlined
def robot_moves(rules: Rules, bull: int, robot: int) -> int:
    """Return the set of the robot's actions that are not blocked. It may be empty."""
    down, right = offset(rules, robot, bull)
    return rules.cells[uint(robot)].robot_open & ~_by_offset(_ONTO, down, right)


@inlined
def or_stay(moves: int) -> int:
    """Return a set of moves, or only the stay if it is empty: a player with nothing to pick from stays put."""
    return moves if moves else 1 << STAY


@inlined
def is_blocked(rules: Rules, bull: int, robot: int, action: int) -> bool:
    """Return whether one of the robot's actions is blocked."""
    open_moves = robot_moves(rules, bull, robot)
    return (open_moves >> action) & 1 == 0


@inlined
def robot_move(rules: Rules, bull: int, robot: int, action: int) -> int:
    """Return the move that an action becomes.

    A blocked action turns clockwise. It becomes a stay if waiting is allowed, or if every move is blocked.
    """
    open_moves = robot_moves(rules, bull, robot)
    return TURN[uint(open_moves), uint(action)]


@inlined
def robot_step(rules: Rules, bull: int, robot: int, action: int) -> int:
    """Return the cell to which an action takes the robot."""
    move = robot_move(rules, bull, robot, action)
    return rules.cells[uint(robot)].next[move]


@inlined
def replies_to(rules: Rules, bull: int, down: int, right: int) -> Replies:
    """Return how the bull moves, once the robot stands `down` rows below it and `right` columns to its right."""
    onto_robot: Any = np.int64(_by_offset(_ONTO, down, right) & ORTHOGONAL)
    if rules.lethal and onto_robot:
        return Replies(onto_robot, onto_robot, 1.0)
    wander = rules.cells[uint(bull)].bull_open & ~onto_robot
    # Out of sight, every open move counts as a charge. A branch here would often be mispredicted.
    moves_if_unseen = ORTHOGONAL * (not sees(rules, down, right))
    charge = wander & (_by_offset(_NO_FARTHER, down, right) | moves_if_unseen)
    charging = 1.0 if rules.temper == 1 or charge == wander else rules.temper
    return Replies(or_stay(charge), or_stay(wander), charging)


@inlined
def bull_replies(rules: Rules, bull: int, robot: int) -> Replies:
    """Return how the bull moves, once the robot stands on the cell `robot`."""
    down, right = offset(rules, bull, robot)
    return replies_to(rules, bull, down, right)


def replies_for_python(rules: Rules, bull: int, robot: int) -> Replies:
    """Return `bull_replies` to code that is not compiled. Numba crashes if Ctrl-C falls as it returns a named tuple."""
    return Replies(*_fields_of_replies(rules, bull, robot))


@inlined
def _fields_of_replies(rules: Rules, bull: int, robot: int) -> tuple[int, int, float]:
    charge, wander, charging = bull_replies(rules, bull, robot)
    return charge, wander, charging


@inlined
def possible(replies: Replies) -> int:
    """Return the set of the bull's moves that have any chance. It is never empty."""
    charges = replies.charge if replies.charging > 0 else 0
    wanders = replies.wander if replies.charging < 1 else 0
    return charges | wanders


@inlined
def probability(replies: Replies, move: int) -> float:
    """Return the probability that the bull makes a move."""
    is_charge = (replies.charge >> move) & 1
    by_charging = is_charge * replies.charging / COUNT[uint(replies.charge)]
    if replies.charging == 1:
        return by_charging
    is_wander = (replies.wander >> move) & 1
    by_wandering = is_wander * (1 - replies.charging) / COUNT[uint(replies.wander)]
    return by_charging + by_wandering


@inlined
def is_deadlocked(rules: Rules, bull: int, robot: int) -> bool:
    """Return whether neither player can ever move again."""
    moves_of_robot = or_stay(robot_moves(rules, bull, robot))
    moves_of_bull = possible(bull_replies(rules, bull, robot))
    return moves_of_robot == moves_of_bull == 1 << STAY


@inlined
def nth_step(rules: Rules, cell: int, moves: int, nth: int) -> int:
    """Return the cell that the nth move of a set leads to from `cell`."""
    move = NTH[uint(moves), uint(nth)]
    return rules.cells[uint(cell)].next[uint(move)]


@inlined
def _mean(rules: Rules, bull: int, moves: int, values: np.ndarray) -> float:
    """Return the mean of `values` over the cells to which a set of moves takes the bull."""
    total = 0.0
    for nth in range(COUNT[uint(moves)]):
        total += values[uint(nth_step(rules, bull, moves, nth))]
    return total / COUNT[uint(moves)]


@inlined
def expectation(rules: Rules, bull: int, replies: Replies, values: np.ndarray) -> float:
    """Return the expectation of `values`, which has an entry for each cell, at the bull's next cell."""
    charge, wander, charging = replies
    if charging == 1:
        return _mean(rules, bull, charge, values)
    by_wandering = (1 - charging) * _mean(rules, bull, wander, values)
    if charging > 0:
        return by_wandering + charging * _mean(rules, bull, charge, values)
    return by_wandering


@inlined
def bull_step(rules: Rules, bull: int, robot: int, draw: float) -> int:
    """Return the bull's next cell. `draw`, which is uniform in [0, 1), picks its move."""
    charge, wander, charging = bull_replies(rules, bull, robot)
    moves = charge
    if charging < 1:
        # The draw picks the set, and is then stretched over [0, 1) again to pick the move.
        if draw < charging:
            draw = draw / charging
        else:
            moves = wander
            draw = (draw - charging) / (1 - charging)
        draw = min(draw, _BELOW_ONE)
    nth = int(draw * COUNT[uint(moves)])
    return nth_step(rules, bull, moves, nth)


@inlined
def draw_for(replies: Replies, move: int) -> float:
    """Return a draw for which `bull_step` makes a move, which must be one that has a chance."""
    charge, wander, charging = replies
    moves_before = (1 << move) - 1
    if charging > 0 and (charge >> move) & 1:
        return charging * (COUNT[uint(charge & moves_before)] + 0.5) / COUNT[uint(charge)]
    return charging + (1 - charging) * (COUNT[uint(wander & moves_before)] + 0.5) / COUNT[uint(wander)]


@inlined
def outcome(rules: Rules, bull: int, robot: int) -> int:
    """Return `PLAYING`, `PENNED` or `CRUSHED` for the position at the end of a round."""
    if bull == robot:
        return CRUSHED
    return PENNED if rules.cells[uint(bull)].pen else PLAYING


@inlined
def reward(result: int) -> float:
    """Return what a round pays, given its outcome."""
    return REWARDS[uint(result)]


@inlined
def play_round(rules: Rules, bull: int, robot: int, action: int, draw: float) -> tuple[int, int]:
    """Play one round of an unfinished game, and return the bull's next cell and the robot's."""
    next_robot = robot_step(rules, bull, robot, action)
    next_bull = bull_step(rules, bull, next_robot, draw)
    return next_bull, next_robot


@inlined
def state_number(n_cells: int, bull: int, robot: int) -> int:
    """Return the public number of a state. A crush comes after all the others."""
    if bull == robot:
        return n_cells * (n_cells - 1)
    return bull * (n_cells - 1) + robot - (robot > bull)  # the robot's numbering skips the bull's cell


@inlined
def state_cells(n_cells: int, state: int) -> tuple[int, int]:
    """Return the bull's and the robot's cells in a state. A crush has no place of its own, and is put on cell 0."""
    bull, robot = divmod(state, n_cells - 1)
    if bull == n_cells:
        return 0, 0
    return bull, robot + (robot >= bull)


@compiled
def state_numbers(n_cells: int, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
    """Return the state number for each pair of cells."""
    states = np.empty(len(bulls), np.int64)
    for index in range(len(bulls)):
        states[index] = state_number(n_cells, bulls[index], robots[index])
    return states


@compiled
def states_cells(n_cells: int, states: np.ndarray) -> np.ndarray:
    """Return a row with the bull's cell in each state, and a row with the robot's."""
    cells = np.empty((2, len(states)), np.int64)
    for index in range(len(states)):
        cells[0, index], cells[1, index] = state_cells(n_cells, states[index])
    return cells


@compiled
def action_masks(rules: Rules, bulls: np.ndarray, robots: np.ndarray, can_wait: bool) -> np.ndarray:
    """Return the robot's action mask for each pair of cells. If every action is blocked, all are allowed."""
    masks = np.empty((len(bulls), STAY + can_wait), np.int8)
    for index in range(len(bulls)):
        open_moves = robot_moves(rules, bulls[index], robots[index])
        row = MASKS[uint(open_moves)]
        for action in range(STAY):
            masks[index, action] = row[action]
        if can_wait:
            masks[index, STAY] = row[STAY]
    return masks


@compiled
def outcomes(rules: Rules, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
    """Return the outcome for each pair of cells."""
    results = np.empty(len(bulls), np.int8)
    for index in range(len(bulls)):
        results[index] = outcome(rules, bulls[index], robots[index])
    return results


@compiled
def robots_moves(rules: Rules, bulls: np.ndarray, robots: np.ndarray, n_actions: int) -> np.ndarray:
    """Return the move that each action becomes, for each pair of cells."""
    moves = np.empty((len(bulls), n_actions), np.int64)
    for index in range(len(bulls)):
        for action in range(n_actions):
            moves[index, action] = robot_move(rules, bulls[index], robots[index], action)
    return moves


@compiled
def reply_probabilities(rules: Rules, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
    """Return the probability of each of the bull's moves, for each pair of cells."""
    probabilities = np.empty((len(bulls), len(STEPS)))
    for index in range(len(bulls)):
        replies = bull_replies(rules, bulls[index], robots[index])
        for move in range(len(STEPS)):
            probabilities[index, move] = probability(replies, move)
    return probabilities
