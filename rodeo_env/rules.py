"""The rules of the game. Everything that plays, solves or draws it goes through these functions.

Here a cell is its number, and a set of moves is a bit mask with one bit for each `Action`.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from rodeo_env.core.corral import Corral
from rodeo_env.utils.jit import compiled, inlined

uint = np.uint64  # an unsigned index spares compiled code its check for a negative one

CRUSH_COST = 1000.0
PLAYING, PENNED, CRUSHED = range(3)


class Action(IntEnum):
    N = 0
    NE = 1
    E = 2
    SE = 3
    S = 4
    SW = 5
    W = 6
    NW = 7
    WAIT = 8


STEPS = ((-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (0, 0))
STAY = int(Action.WAIT)
OPPOSITE = np.array([STEPS.index((-down, -right)) for down, right in STEPS], np.int8)
ORTHOGONAL = sum(1 << action for action in (Action.N, Action.E, Action.S, Action.W))

CELL = np.dtype(
    [
        ("row", np.int32),
        ("column", np.int32),
        ("next", np.int32, (len(STEPS),)),  # the cell in each direction; -1 for a wall
        ("robot_open", np.int16),
        ("bull_open", np.int8),
        ("pen", np.bool_),
    ],
    align=True,
)


class Rules(NamedTuple):
    """A game as compiled code sees it. Its size is in proportion to the cells."""

    cells: np.ndarray
    sight: int
    lethal: bool


def number_cells(corral: Corral) -> np.ndarray:
    """A grid of the cells' numbers, row by row, with -1 for a wall."""
    free = ~corral.walls
    return np.where(free, np.cumsum(free).reshape(free.shape) - 1, -1).astype(np.int32)


def build_rules(corral: Corral, sight: int, can_wait: bool, cut_corners: bool, lethal: bool) -> Rules:
    numbers = np.pad(number_cells(corral), 1, constant_values=-1)
    rows, columns = np.nonzero(~corral.walls)
    cells = np.zeros(len(rows), CELL)
    cells["row"], cells["column"], cells["pen"] = rows, columns, corral.pens[rows, columns]
    for action, (down, right) in enumerate(STEPS):
        cells["next"][:, action] = numbers[rows + 1 + down, columns + 1 + right]
    is_open = cells["next"] >= 0
    is_open[:, STAY] = can_wait
    if not cut_corners:
        for diagonal in range(1, 8, 2):
            is_open[:, diagonal] &= is_open[:, diagonal - 1] & is_open[:, (diagonal + 1) % 8]
    cells["robot_open"] = is_open @ (1 << np.arange(len(STEPS)))
    cells["bull_open"] = cells["robot_open"] & ORTHOGONAL
    return Rules(cells, min(sight, max(corral.shape)), lethal)


def _turn(members: list[int], action: int) -> int:
    if action in members:
        return action
    if STAY in members or not members:
        return STAY
    return next((later for later in members if later > action), members[0])


def _moves_that(test: Callable[[int, int, int, int], bool]) -> np.ndarray:
    span = range(-2, 3)
    return np.array(
        [[sum(1 << move for move in range(8) if test(down, right, *STEPS[move])) for right in span] for down in span],
        np.int16,
    )


# Tables by set of moves.
_MEMBERS = [[move for move in range(9) if moves >> move & 1] for moves in range(512)]
COUNT = np.array([len(members) for members in _MEMBERS], np.int8)
NTH = np.array([members + [STAY] * (9 - len(members)) for members in _MEMBERS], np.int8)
TURN = np.array([[_turn(members, action) for action in range(9)] for members in _MEMBERS], np.int8)
# With no open move, every action is as good.
MASKS = np.array([[moves >> move & 1 or not moves for move in range(9)] for moves in range(512)], np.int8)

# Tables by the other player's offset, clipped to two cells each way.
_ONTO = _moves_that(lambda down, right, dy, dx: (down, right) == (dy, dx))
_NO_FARTHER = _moves_that(lambda down, right, dy, dx: abs(down - dy) + abs(right - dx) <= abs(down) + abs(right))


@inlined
def offset(rules: Rules, origin: int, other: int) -> tuple[int, int]:
    """How many rows down and columns right the other cell is."""
    here, there = rules.cells[uint(origin)], rules.cells[uint(other)]
    return there.row - here.row, there.column - here.column


@inlined
def _by_offset(table: np.ndarray, rules: Rules, mover: int, other: int) -> int:
    down, right = offset(rules, mover, other)
    return table[uint(min(max(down, -2), 2) + 2), uint(min(max(right, -2), 2) + 2)]


@inlined
def in_sight(rules: Rules, bull: int, robot: int) -> bool:
    down, right = offset(rules, bull, robot)
    return max(abs(down), abs(right)) <= rules.sight


@inlined
def influence(rules: Rules) -> int:
    """A robot more rows or columns away than this leaves the bull all of its `bull_open` moves."""
    return max(rules.sight, 1)


@inlined
def robot_moves(rules: Rules, bull: int, robot: int) -> int:
    """The actions that are not blocked. There may be none."""
    return rules.cells[uint(robot)].robot_open & ~_by_offset(_ONTO, rules, robot, bull)


@inlined
def is_blocked(rules: Rules, bull: int, robot: int, action: int) -> bool:
    return robot_moves(rules, bull, robot) >> action & 1 == 0


@inlined
def robot_move(rules: Rules, bull: int, robot: int, action: int) -> int:
    """The move that an action becomes. A blocked one turns clockwise, or waits if waiting is allowed."""
    return TURN[uint(robot_moves(rules, bull, robot)), uint(action)]


@inlined
def robot_step(rules: Rules, bull: int, robot: int, action: int) -> int:
    """Where an action takes the robot."""
    return rules.cells[uint(robot)].next[robot_move(rules, bull, robot, action)]


@inlined
def bull_moves(rules: Rules, bull: int, robot: int, free: bool) -> int:
    """The moves that the bull picks from; never none. A `free` bull, in the duel, need not charge."""
    onto_robot = _by_offset(_ONTO, rules, bull, robot) & ORTHOGONAL
    charge = _by_offset(_NO_FARTHER, rules, bull, robot)
    moves = rules.cells[uint(bull)].bull_open & ~onto_robot
    moves &= charge | ORTHOGONAL * (free | (not in_sight(rules, bull, robot)))  # no branch: it would be a coin toss
    if rules.lethal and onto_robot:
        return onto_robot
    return moves if moves else 1 << STAY


@inlined
def is_deadlocked(rules: Rules, bull: int, robot: int) -> bool:
    """Neither can ever move again."""
    return not robot_moves(rules, bull, robot) & ~(1 << STAY) and bull_moves(rules, bull, robot, False) == 1 << STAY


@inlined
def nth_step(rules: Rules, cell: int, moves: int, nth: int) -> int:
    return rules.cells[uint(cell)].next[uint(NTH[uint(moves), uint(nth)])]


@inlined
def bull_step(rules: Rules, bull: int, robot: int, chance: float) -> int:
    """Where the bull goes. `chance`, uniform in [0, 1), picks its move."""
    moves = bull_moves(rules, bull, robot, False)
    return nth_step(rules, bull, moves, int(chance * COUNT[moves]))


@inlined
def outcome(rules: Rules, bull: int, robot: int) -> int:
    if bull == robot:
        return CRUSHED
    return PENNED if rules.cells[uint(bull)].pen else PLAYING


@inlined
def reward(result: int) -> float:
    """What a round pays, given its outcome."""
    return -1.0 - CRUSH_COST * (result == CRUSHED)


@inlined
def play_round(rules: Rules, bull: int, robot: int, action: int, chance: float) -> tuple[int, int]:
    """One round of an unfinished game."""
    robot = robot_step(rules, bull, robot, action)
    return bull_step(rules, bull, robot, chance), robot


@inlined
def state_number(n_cells: int, bull: int, robot: int) -> int:
    """The public number of a state. A crush comes after all the others."""
    if bull == robot:
        return n_cells * (n_cells - 1)
    return bull * (n_cells - 1) + robot - (robot > bull)


@inlined
def state_cells(n_cells: int, state: int) -> tuple[int, int]:
    """The inverse of `state_number`. A crush has no place of its own, and is put on cell 0."""
    bull, robot = divmod(state, n_cells - 1)
    if bull == n_cells:
        return 0, 0
    return bull, robot + (robot >= bull)


@compiled
def state_numbers(n_cells: int, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
    states = np.empty(len(bulls), np.int64)
    for at in range(len(bulls)):
        states[at] = state_number(n_cells, bulls[at], robots[at])
    return states


@compiled
def states_cells(n_cells: int, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bulls, robots = np.empty(len(states), np.int64), np.empty(len(states), np.int64)
    for at in range(len(states)):
        bulls[at], robots[at] = state_cells(n_cells, states[at])
    return bulls, robots


@compiled
def action_masks(rules: Rules, bulls: np.ndarray, robots: np.ndarray, can_wait: bool) -> np.ndarray:
    masks = np.empty((len(bulls), STAY + can_wait), np.int8)
    for at in range(len(bulls)):
        row = MASKS[uint(robot_moves(rules, bulls[at], robots[at]))]
        for action in range(STAY):
            masks[at, action] = row[action]
        if can_wait:
            masks[at, STAY] = row[STAY]
    return masks


@compiled
def robots_steps(rules: Rules, bulls: np.ndarray, robots: np.ndarray, n_actions: int) -> np.ndarray:
    """Where each action takes each robot."""
    steps = np.empty((len(bulls), n_actions), np.int64)
    for at in range(len(bulls)):
        for action in range(n_actions):
            steps[at, action] = robot_step(rules, bulls[at], robots[at], action)
    return steps


@compiled
def robots_moves(rules: Rules, bulls: np.ndarray, robots: np.ndarray, n_actions: int) -> np.ndarray:
    """The move that each action becomes, for each robot."""
    moves = np.empty((len(bulls), n_actions), np.int64)
    for at in range(len(bulls)):
        for action in range(n_actions):
            moves[at, action] = robot_move(rules, bulls[at], robots[at], action)
    return moves
