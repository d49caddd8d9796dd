"""The two pictures that go with the seven answers."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rodeo_env.core import Game
from rodeo_env.plots import COLUMN, Figure, add_key, draw_corral, mark, paper_style, set_title

PANELS_ACROSS = 5
PANEL_CELLS = 7  # along the side of each panel
SUDDEN_END = 1e-6  # a tail whose last chance is above this drops to nothing


def tail_figure(game: Game, termination: dict[str, Any]) -> Figure:
    """Plot the chance that best play has not penned the bull by each round, beside the bound that `k` and `p` give."""
    tail = termination["tail"]
    k = termination["k"]
    p = termination["p"]
    # A log scale cannot show a game that is sure to be over by some round.
    is_sure_to_end = p == 1 or tail[-1] > SUDDEN_END
    if is_sure_to_end:
        extra_rounds = 2 + max(0, k - len(tail))  # on until the bound has dropped too
        tail = tail + [0.0] * extra_rounds
    with paper_style():
        figure = Figure((COLUMN + 0.8, 2.8))
        axes = figure.subplots()
        axes.plot(tail, color="#0072B2", drawstyle="steps-post", label="exact, from the start")
        bound = (1 - p) ** (np.arange(len(tail)) // k)
        label = f"the bound from any state, with k = {k} and p = {p:.3f}"
        axes.plot(bound, color="#D55E00", linestyle="--", drawstyle="steps-post", label=label)
        scale = "linear" if is_sure_to_end else "log"
        axes.set(yscale=scale, xlabel="rounds", ylabel="chance not penned yet")
        axes.set_xlim(0, len(tail) - 1)
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]))
        axes.grid(alpha=0.25, linewidth=0.5)
        set_title(axes, f"{game.corral.name}: the tail under best play")
        figure.legend(loc="outside lower center")
    return figure


def duel_figure(game: Game, verdict: dict[str, Any]) -> Figure:
    """Draw a panel for each listed position from which a free bull wins the duel."""
    positions = verdict["bull_positions"]
    rows = math.ceil(len(positions) / PANELS_ACROSS)
    columns = min(PANELS_ACROSS, len(positions))
    with paper_style():
        figure = Figure((2 * COLUMN + 0.6, 1.6 * rows + 0.7))
        which = "the" if len(positions) == verdict["bull"] else f"the first {len(positions)} of the"
        title = f"{game.corral.name}: {which} {verdict['bull']:,} positions that a free bull wins, robot to move"
        figure.suptitle(title, parse_math=False)
        for number, position in enumerate(positions, 1):
            axes = figure.add_subplot(rows, columns, number)
            draw_corral(axes, game.corral)
            _zoom_to(axes, position["bull"], position["robot"], game.corral.shape)
            for piece in ("bull", "robot"):
                mark(axes, piece, [position[piece]], 9)
        add_key(figure, bull="bull", robot="robot", pen="pen")
    return figure


def _zoom_to(axes: Axes, bull: tuple[int, int], robot: tuple[int, int], shape: tuple[int, int]) -> None:
    """Show only a square of the corral around the bull and the robot, with no labels on the axes."""
    height, width = shape
    middle_row, middle_column = np.add(bull, robot) // 2
    distance = int(np.abs(np.subtract(bull, robot)).max())
    side = max(PANEL_CELLS, distance + 2)
    top = _window_edge(middle_row, side, height)
    left = _window_edge(middle_column, side, width)
    bottom = top + min(side, height)
    right = left + min(side, width)
    axes.set(xlim=(left, right), ylim=(bottom, top), xlabel="", ylabel="")


def _window_edge(middle: int, side: int, length: int) -> float:
    """Return the lower edge of `side` cells around a middle cell, moved to lie within `length` cells."""
    first_cell = np.clip(middle - side // 2, 0, max(0, length - side))
    return first_cell - 0.5  # a cell's centre is at its index
