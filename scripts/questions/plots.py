"""The two pictures that go with the seven answers."""

import math
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from rodeo_env.core import Game
from rodeo_env.plots import COLUMN, Figure, add_key, draw_corral, mark, paper_style, set_title

ACROSS = 5
SUDDEN_END = 1e-6  # a tail whose last chance is above this drops to nothing
WINDOW = 7  # cells along the side of each small picture


def tail_figure(game: Game, termination: dict[str, Any]) -> Figure:
    tail, k, p = termination["tail"], termination["k"], termination["p"]
    # A log scale cannot show a game that is sure to be over by some round.
    ends = p == 1 or tail[-1] > SUDDEN_END
    tail = tail + [0.0] * (2 + max(0, k - len(tail))) if ends else tail  # on until the bound has dropped too
    with paper_style():
        figure = Figure((COLUMN + 0.8, 2.8))
        axes = figure.subplots()
        axes.plot(tail, color="#0072B2", drawstyle="steps-post", label="exact, from the start")
        bound = (1 - p) ** (np.arange(len(tail)) // k)
        label = f"the bound from any state, with k = {k} and p = {p:.3f}"
        axes.plot(bound, color="#D55E00", linestyle="--", drawstyle="steps-post", label=label)
        axes.set(yscale="linear" if ends else "log", xlabel="rounds", ylabel="chance not penned yet")
        axes.set_xlim(0, len(tail) - 1)
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]))
        axes.grid(alpha=0.25, linewidth=0.5)
        set_title(axes, f"{game.corral.name}: the tail under best play")
        figure.legend(loc="outside lower center")
    return figure


def duel_figure(game: Game, verdict: dict[str, Any]) -> Figure:
    positions, (height, width) = verdict["bull_positions"], game.corral.shape
    rows = math.ceil(len(positions) / ACROSS)
    with paper_style():
        figure = Figure((2 * COLUMN + 0.6, 1.6 * rows + 0.7))
        which = "the" if len(positions) == verdict["bull"] else f"the first {len(positions)} of the"
        title = f"{game.corral.name}: {which} {verdict['bull']:,} positions that a free bull wins, robot to move"
        figure.suptitle(title, parse_math=False)
        for number, position in enumerate(positions, 1):
            axes = figure.add_subplot(rows, min(ACROSS, len(positions)), number)
            draw_corral(axes, game.corral)
            middle = np.add(position["bull"], position["robot"]) // 2
            reach = max(WINDOW, int(np.abs(np.subtract(position["bull"], position["robot"])).max()) + 2)
            top, left = (
                np.clip(at - reach // 2, 0, max(0, side - reach)) - 0.5
                for at, side in zip(middle, (height, width), strict=True)
            )
            axes.set(
                xlim=(left, left + min(reach, width)),
                ylim=(top + min(reach, height), top),
                xlabel="",
                ylabel="",
            )
            for who in ("bull", "robot"):
                mark(axes, who, [position[who]], 9)
        add_key(figure, bull="bull", robot="robot", pen="pen")
    return figure
