"""What the exact solution says about a match, in the window and in a recording alike."""

import math
from typing import NamedTuple

from rodeo_env.core import Cell
from rodeo_env.rendering.drawing import Overlay, Readout, overlays
from rodeo_env.rendering.drawing import palette as p
from rodeo_env.solver import Solution
from rodeo_scripts.window.match import Match
from rodeo_scripts.window.steering import NAMES

MARKED_ROUNDS = 6  # how long a mistake stays on the board


class Commentary(NamedTuple):
    readings: list[Readout]
    marks: list[Overlay]
    marked: list[Cell]


def comment(match: Match, time: float, solution: Solution | None, excuse: str | None = None) -> Commentary:
    """Judge a match at one moment.

    Args:
        match: The episode.
        time: The rounds played, with a fraction in mid-move. A mistake shows once the robot has made its move.
        solution: None while there is none.
        excuse: What to show in T*'s place until then.

    Returns:
        The header's figures, and the marks of the latest mistakes with the cells that they are on.
    """
    if solution is None:
        return Commentary([Readout("BEST PLAY", excuse)] if excuse else [], [], [])
    time = min(time, match.rounds)
    value, moves = match.value(solution, int(time)), int(time + 0.5)
    mistakes = match.mistakes(solution, moves)
    readings = [
        Readout("BEST PLAY NEEDS", "∞ hopeless" if value == math.inf else f"{value:.1f}"),
        Readout("ROUNDS LOST", *((_cost(mistakes[-1].total), p.ALARM_LIGHT) if mistakes else ("0", p.PAPER))),
    ]
    recent = [mistake for mistake in mistakes[-MARKED_ROUNDS:] if mistake.at >= moves - MARKED_ROUNDS]
    cells = [match.cells(mistake.at)[1] for mistake in recent]
    marks = [overlays.crosses(cells), overlays.tag(cells[-1], _cost(recent[-1].cost, "+"))] if recent else []
    return Commentary(readings, marks, cells)


def verdict(match: Match, solution: Solution) -> str:
    """What the latest move cost, and what was best."""
    last = match.rounds - 1
    if match.value(solution, last) == math.inf:
        return "That position was hopeless." if match.value(solution) == math.inf else "The gamble came off."
    regret = match.regret(solution, last)
    if regret == 0:
        return "A best move: it cost nothing."
    cost = f"cost {regret:.2f} rounds" if regret >= 0.005 else "cost under 0.01 rounds"
    if regret == math.inf:
        cost = "risked never penning the bull"
    return f"That move {cost}. Best was {NAMES[solution.action(*match.cells(last))]}."


def _cost(rounds: float, sign: str = "") -> str:
    if rounds < 0.005:
        return "<0.01"
    if rounds < 1:
        return f"{sign}{rounds:.2f}"
    return f"{sign}{rounds:.{1 if rounds < 1000 else 0}f}".replace("inf", "∞")
