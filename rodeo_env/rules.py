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

PLAYING, PENNED, CRUSHED = range(3)
REWARDS = np.array([-1.0, -1.0, -1001.0])  # what a round pays, by its outcome
CRUSH_COST = float(REWARDS[PLAYING] - REWARDS[CRUSHED])


def _option(default: Any, check: Callable[[str, Any], Any], meaning: str, is_the_bulls: bool = False) -> Any:
    """`is_the_bulls` marks an option that changes only how the bull moves, so that any agent can play under it."""
    return field(default=default, metadata={"check": check, "meaning": meaning, "is_the_bulls": is_the_bulls})


@dataclass(frozen=True)
class Options:
    """Each field is a keyword of `Game` and of every env, an option of every command, and a part of saved files."""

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
            object.__setattr__(self, name, option.metadata["check"](name, getattr(self, name)))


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


STEPS = ((-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (0, 0))
STAY = int(Action.WAIT)
OPPOSITE = np.array([STEPS.index((-down, -right)) for down, right in STEPS], np.int8)
ORTHOGONAL = sum(1 << action for action in (Action.N, Action.E, Action.S, Action.W))
MOST_REPLIES = 5  # four steps and a stay
_BELOW_ONE = float(np.nextafter(1, 0))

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
CELL = np.dtype((np.record, CELL))  # so that `cell.row` also works under NUMBA_DISABLE_JIT


class Rules(NamedTuple):
    """A game as compiled code sees it. Its size is in proportion to the cells."""

    cells: np.ndarray
    sight: int
    lethal: bool
    temper: float


class Replies(NamedTuple):
    """The bull picks uniformly among the moves of `charge` with the probability `charging`, or else of `wander`."""

    charge: int
    wander: int
    charging: float


def number_cells(walls: np.ndarray) -> np.ndarray:
    """A grid of the cells' numbers, row by row, with -1 for a wall."""
    return np.where(walls, -1, np.cumsum(~walls).reshape(walls.shape) - 1).astype(np.int32)


def build_rules(walls: np.ndarray, pens: np.ndarray, options: Options) -> Rules:
    numbers = np.pad(number_cells(walls), 1, constant_values=-1)
    rows, columns = np.nonzero(~walls)
    cells = np.zeros(len(rows), CELL)
    cells["row"], cells["column"], cells["pen"] = rows, columns, pens[rows, columns]
    for action, (down, right) in enumerate(STEPS):
        cells["next"][:, action] = numbers[rows + 1 + down, columns + 1 + right]
    is_open = cells["next"] >= 0
    is_open[:, STAY] = options.can_wait
    if not options.cut_corners:
        for diagonal in range(1, 8, 2):
            is_open[:, diagonal] &= is_open[:, diagonal - 1] & is_open[:, (diagonal + 1) % 8]
    cells["robot_open"] = is_open @ (1 << np.arange(len(STEPS)))
    cells["bull_open"] = cells["robot_open"] & ORTHOGONAL
    return Rules(cells, min(options.sight, max(walls.shape)), options.lethal, options.temper)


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


# Indexed by a set of moves: its size, its nth move, and the move that each action becomes.
_MEMBERS = [[move for move in range(9) if moves >> move & 1] for moves in range(512)]
COUNT = np.array([len(members) for members in _MEMBERS], np.int8)
NTH = np.array([members + [STAY] * (9 - len(members)) for members in _MEMBERS], np.int8)
TURN = np.array([[_turn(members, action) for action in range(9)] for members in _MEMBERS], np.int8)
# If every move is blocked, every action is allowed: each leaves the robot in place.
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
def _by_offset(table: np.ndarray, down: int, right: int) -> int:
    return table[uint(min(max(down, -2), 2) + 2), uint(min(max(right, -2), 2) + 2)]


@inlined
def sees(rules: Rules, down: int, right: int) -> bool:
    """Whether the bull sees a robot at this offset. Walls do not block its view."""
    return max(abs(down), abs(right)) <= rules.sight


@inlined
def influence(rules: Rules) -> int:
    """A robot more rows or columns away than this makes no difference to the bull's replies."""
    return max(rules.sight, 1)


@inlined
def robot_moves(rules: Rules, bull: int, robot: int) -> int:
    """The actions that are not blocked. There may be none."""
    down, right = offset(rules, robot, bull)
    return rules.cells[uint(robot)].robot_open & ~_by_offset(_ONTO, down, right)


@inlined
def or_stay(moves: int) -> int:
    """A player with nothing to pick from stays where it is."""
    return moves if moves else 1 << STAY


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
def replies_to(rules: Rules, bull: int, down: int, right: int) -> Replies:
    """How the bull moves, once the robot stands so many rows down and columns right of it."""
    onto_robot: Any = np.int64(_by_offset(_ONTO, down, right) & ORTHOGONAL)
    if rules.lethal and onto_robot:
        return Replies(onto_robot, onto_robot, 1.0)
    wander = rules.cells[uint(bull)].bull_open & ~onto_robot
    # Out of sight, every open move counts as a charge. A branch here would often be mispredicted.
    charge = wander & (_by_offset(_NO_FARTHER, down, right) | ORTHOGONAL * (not sees(rules, down, right)))
    return Replies(or_stay(charge), or_stay(wander), 1.0 if rules.temper == 1 or charge == wander else rules.temper)


@inlined
def bull_replies(rules: Rules, bull: int, robot: int) -> Replies:
    down, right = offset(rules, bull, robot)
    return replies_to(rules, bull, down, right)


@inlined
def possible(replies: Replies) -> int:
    """The moves that have any chance; never none."""
    return (replies.charge if replies.charging > 0 else 0) | (replies.wander if replies.charging < 1 else 0)


@inlined
def probability(replies: Replies, move: int) -> float:
    charge = (replies.charge >> move & 1) * replies.charging / COUNT[uint(replies.charge)]
    if replies.charging == 1:
        return charge
    return charge + (replies.wander >> move & 1) * (1 - replies.charging) / COUNT[uint(replies.wander)]


@inlined
def is_deadlocked(rules: Rules, bull: int, robot: int) -> bool:
    """Neither can ever move again."""
    return or_stay(robot_moves(rules, bull, robot)) == possible(bull_replies(rules, bull, robot)) == 1 << STAY


@inlined
def nth_step(rules: Rules, cell: int, moves: int, nth: int) -> int:
    return rules.cells[uint(cell)].next[uint(NTH[uint(moves), uint(nth)])]


@inlined
def _mean(rules: Rules, bull: int, moves: int, values: np.ndarray) -> float:
    total = 0.0
    for nth in range(COUNT[uint(moves)]):
        total += values[uint(nth_step(rules, bull, moves, nth))]
    return total / COUNT[uint(moves)]


@inlined
def expectation(rules: Rules, bull: int, replies: Replies, values: np.ndarray) -> float:
    """The mean of `values`, by cell, over where the bull goes."""
    charge, wander, charging = replies
    if charging == 1:
        return _mean(rules, bull, charge, values)
    mean = (1 - charging) * _mean(rules, bull, wander, values)
    return mean + charging * _mean(rules, bull, charge, values) if charging > 0 else mean


@inlined
def bull_step(rules: Rules, bull: int, robot: int, draw: float) -> int:
    """Where the bull goes. `draw`, uniform in [0, 1), picks its move."""
    moves, wander, charging = bull_replies(rules, bull, robot)
    if charging < 1:
        moves, draw = (moves, draw / charging) if draw < charging else (wander, (draw - charging) / (1 - charging))
        draw = min(draw, _BELOW_ONE)
    return nth_step(rules, bull, moves, int(draw * COUNT[uint(moves)]))


@inlined
def outcome(rules: Rules, bull: int, robot: int) -> int:
    if bull == robot:
        return CRUSHED
    return PENNED if rules.cells[uint(bull)].pen else PLAYING


@inlined
def reward(result: int) -> float:
    """What a round pays, given its outcome."""
    return REWARDS[uint(result)]


@inlined
def play_round(rules: Rules, bull: int, robot: int, action: int, draw: float) -> tuple[int, int]:
    """One round of an unfinished game."""
    robot = robot_step(rules, bull, robot, action)
    return bull_step(rules, bull, robot, draw), robot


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
def outcomes(rules: Rules, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
    results = np.empty(len(bulls), np.int8)
    for at in range(len(bulls)):
        results[at] = outcome(rules, bulls[at], robots[at])
    return results


@compiled
def robots_moves(rules: Rules, bulls: np.ndarray, robots: np.ndarray, n_actions: int) -> np.ndarray:
    """The move that each action becomes, for each robot."""
    moves = np.empty((len(bulls), n_actions), np.int64)
    for at in range(len(bulls)):
        for action in range(n_actions):
            moves[at, action] = robot_move(rules, bulls[at], robots[at], action)
    return moves


@compiled
def reply_probabilities(rules: Rules, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
    """The probability of each move, for each bull."""
    probabilities = np.empty((len(bulls), len(STEPS)))
    for at in range(len(bulls)):
        replies = bull_replies(rules, bulls[at], robots[at])
        for move in range(len(STEPS)):
            probabilities[at, move] = probability(replies, move)
    return probabilities
