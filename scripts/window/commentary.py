"""What the exact solution says about a match, in the window and in a recording alike."""

import math
from typing import NamedTuple

from rodeo_env.core import Cell
from rodeo_env.rendering.drawing import Overlay, Readout, overlays, palette
from rodeo_env.solver import Solution
from rodeo_scripts.window.match import Match
from rodeo_scripts.window.steering import ACTION_NAMES

MARKED_ROUNDS = 6  # how long a mistake stays on the board


class Commentary(NamedTuple):
    """The header's readouts, the overlays that mark the latest mistakes, and the cells that those are on."""

    readouts: list[Readout]
    marks: list[Overlay]
    marked_cells: list[Cell]


def comment(match: Match, time: float, solution: Solution | None, placeholder: str | None = None) -> Commentary:
    """Judge a match at one moment.

    Args:
        match: The episode.
        time: The rounds played, with a fraction in mid-move. A mistake shows once the robot has made its move.
        solution: The exact solution, or None while there is none.
        placeholder: What to show in T*'s place while there is no solution.

    Returns:
        The header's readouts, and the marks of the latest mistakes with the cells that they are on.
    """
    if solution is None:
        readouts = [Readout("BEST PLAY", placeholder)] if placeholder else []
        return Commentary(readouts, marks=[], marked_cells=[])
    time = min(time, match.rounds)
    value = match.value(solution, int(time))
    moves = int(time + 0.5)  # the robot moves in the first half of a round
    mistakes = match.mistakes(solution, moves)

    best_play = Readout("BEST PLAY NEEDS", "∞ hopeless" if value == math.inf else f"{value:.1f}")
    if mistakes:
        rounds_lost = Readout("ROUNDS LOST", _format_cost(mistakes[-1].total), palette.ALARM_LIGHT)
    else:
        rounds_lost = Readout("ROUNDS LOST", "0")
    recent = [mistake for mistake in mistakes[-MARKED_ROUNDS:] if mistake.at >= moves - MARKED_ROUNDS]
    cells = [match.cells(mistake.at)[1] for mistake in recent]  # where the robot stood
    marks = []
    if recent:
        marks.append(overlays.crosses(cells))
        marks.append(overlays.tag(cells[-1], _format_cost(recent[-1].cost, "+")))
    return Commentary([best_play, rounds_lost], marks, cells)


def verdict(match: Match, solution: Solution) -> str:
    """Return what the latest move cost and any better move or, from a hopeless position, how the move turned out."""
    last = match.rounds - 1
    if match.value(solution, last) == math.inf:
        return "That position was hopeless." if match.value(solution) == math.inf else "That risky move worked out."
    regret = match.regret(solution, last)
    if regret == 0:
        return "A best move: it cost nothing."
    if regret == math.inf:
        cost = "risked never penning the bull"
    elif regret >= 0.005:
        cost = f"cost {regret:.2f} rounds"
    else:
        cost = "cost under 0.01 rounds"
    best_action = solution.action(*match.cells(last))
    return f"That move {cost}. Best was {ACTION_NAMES[best_action]}."


def _format_cost(rounds: float, sign: str = "") -> str:
    if rounds < 0.005:
        return "<0.01"
    if rounds < 1:
        return f"{sign}{rounds:.2f}"
    if rounds == math.inf:
        return f"{sign}∞"
    digits = 1 if rounds < 1000 else 0
    return f"{sign}{rounds:.{digits}f}"
