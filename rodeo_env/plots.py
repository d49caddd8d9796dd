"""Figures drawn on the corral. They use no pyplot, so they need no display and keep no global state."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
import matplotlib.figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rodeo_env.core import Cell, Corral
from rodeo_env.rules import STEPS
from rodeo_env.solver import Solution
from rodeo_env.utils import write_atomically

if TYPE_CHECKING:
    from rodeo_env.evaluation import Diagnosis, LossMap

COLUMN = 3.4  # a paper's column, in inches
WALL, FLOOR = "#4a4340", "#f4efe4"
MARKS: dict[str, dict[str, Any]] = {
    "pen": {"marker": "s", "markerfacecolor": "none", "markeredgecolor": "#007a58", "markeredgewidth": 1.6},
    "bull": {"marker": "v", "markerfacecolor": "#D55E00", "markeredgecolor": "black", "markeredgewidth": 0.6},
    "robot": {
        "marker": "o",
        "markerfacecolor": "#56B4E9",
        "markeredgecolor": "black",
        "markeredgewidth": 0.6,
    },
    "infinite": {"marker": "x", "markeredgecolor": "black", "markeredgewidth": 1.0},
}
MOST_POINTS, FAINTEST_POINT = 20_000, 1e-5
MOST_ARROWS = 26  # along a side


class Figure(matplotlib.figure.Figure):
    """It shows itself in a notebook, where Matplotlib's own figures do so only once pyplot has been used."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return figure_bytes(self), {"width": round(120 * self.get_figwidth())}


@contextmanager
def paper_style() -> Iterator[None]:
    """Type that reads at a column's width."""
    style: Any = {
        "font.size": 8,
        "axes.titlesize": 8.5,
        "legend.fontsize": 7.5,
        "legend.frameon": False,
        "xtick.labelsize": 7,
        "ytick.labelsize": 7,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "figure.constrained_layout.use": True,
        "text.usetex": False,
    }
    with mpl.rc_context(style):
        yield


def figure_bytes(figure: Figure, kind: str = "png") -> bytes:
    buffer = io.BytesIO()
    with paper_style():
        figure.savefig(buffer, format=kind, dpi=200, metadata={"Software": None} if kind == "png" else None)
    return buffer.getvalue()


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    write_atomically(Path(path), figure_bytes(figure, Path(path).suffix[1:].lower() or "png"))


def saved(figure: Figure, path: str | os.PathLike[str] | None) -> Figure:
    if path is not None:
        save_figure(figure, path)
    return figure


def set_title(axes: Axes, words: str) -> None:
    """For a title with a corral's name in it, which is text even where it has dollar signs."""
    axes.set_title(words, parse_math=False)


def board_height(corral: Corral, width: float) -> float:
    return width * float(np.clip(corral.shape[0] / corral.shape[1], 0.4, 1.6))


def draw_corral(axes: Axes, corral: Corral, width: float = COLUMN) -> float:
    """The floor, walls and pens. Returns a marker size that fits a cell, on axes about `width` wide."""
    axes.set_facecolor(FLOOR)
    walls = np.ma.masked_equal(corral.walls, False)
    axes.imshow(walls, cmap=ListedColormap([WALL]), interpolation="nearest", zorder=2)
    axes.spines[:].set_visible(True)
    axes.set(xlabel="column", ylabel="row")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    cell = min(width / corral.shape[1], board_height(corral, width) / corral.shape[0]) * 72
    size = float(np.clip(cell * 0.5, 3, 12))
    mark(axes, "pen", np.argwhere(corral.pens), size * 1.15)
    return size


def mark(axes: Axes, what: str, cells: Sequence[Cell] | np.ndarray, size: float) -> None:
    rows, columns = np.reshape(cells, (-1, 2)).T
    size *= 0.6 if what == "infinite" else 1
    axes.plot(columns, rows, linestyle="none", markersize=size, zorder=4, scalex=False, scaley=False, **MARKS[what])


def add_key(figure: Figure, **labels: str) -> None:
    handles = [Line2D([], [], linestyle="none", markersize=6, **MARKS[what]) for what in labels]
    figure.legend(handles, labels.values(), loc="outside lower center", ncols=len(labels), handletextpad=0.2)


def _heat(axes: Axes, grid: np.ndarray, colours: str, caption: str, size: float, **limits: Any) -> None:
    # Only the lighter part of the scale is used, so that black marks and dark walls stand out on it.
    scale = ListedColormap(mpl.colormaps[colours](np.linspace(0.0, 0.75, 256)))
    image = axes.imshow(np.ma.masked_invalid(grid), cmap=scale, interpolation="nearest", **limits)
    if np.isfinite(grid).any():
        axes.figure.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.045, 1)), label=caption)
    mark(axes, "infinite", np.argwhere(np.isinf(grid)), size)


def solution_figure(solution: Solution) -> Figure:
    """The values and the policy with the bull at its start, and the values with the robot at its start."""
    corral = solution.game.corral
    name = "T*" if solution.is_plain else "best cost"
    with paper_style():
        figure = Figure((2 * COLUMN + 0.6, board_height(corral, COLUMN - 0.7) + 1.1))
        shown = f"{solution.t_star:.6g}".replace("inf", "∞")
        figure.suptitle(f"{corral.name}: {name} = {shown} rounds from the start", fontsize=10, parse_math=False)
        for axes, fixed, moving in zip(figure.subplots(1, 2), ("bull", "robot"), ("robot", "bull"), strict=True):
            place = getattr(corral, fixed)
            grid = solution.value_grid(**{fixed: place})
            size = draw_corral(axes, corral)
            _heat(axes, np.where(grid == 0, np.nan, grid), "YlGnBu", f"{name} (rounds)", size)
            mark(axes, fixed, [place], size)
            axes.set_title(f"By the {moving}'s cell" + (", with its best move" if fixed == "bull" else ""))
            if fixed == "bull":
                every = -(-max(corral.shape) // MOST_ARROWS)
                cells = [cell for cell in np.argwhere(np.isfinite(grid)) if not (cell % every).any()]
                steps = np.reshape([STEPS[solution.action(place, tuple(cell))] for cell in cells], (-1, 2))
                steps = steps / np.maximum(np.hypot(*steps.T), 1)[:, None] * 0.65 * every
                axes.quiver(
                    *np.reshape(cells, (-1, 2)).T[::-1], *steps.T[::-1],
                    angles="xy", scale_units="xy", scale=1, units="xy", width=0.07 * every, pivot="middle", zorder=3,
                )  # fmt: skip
        hopeless = {"infinite": "hopeless"} if solution.hopeless_states else {}
        add_key(figure, bull="bull, at its start", robot="robot, at its start", pen="pen", **hopeless)
    return figure


def lost_rounds_figure(corral: Corral, losses: "LossMap", title: str = "Where the rounds are lost") -> Figure:
    within = "" if losses.limit is None else f" within {losses.limit} rounds"
    total = "∞" if losses.infinite.any() else f"{losses.finite[0].sum():.3g}"
    with paper_style():
        figure = Figure((2 * COLUMN, board_height(corral, COLUMN - 1.3) + 1.25))
        figure.suptitle(f"{title}: {total} in all{within}", fontsize=9, parse_math=False)
        sides = zip(figure.subplots(1, 2), ("bull", "robot"), losses.finite, losses.infinite, strict=True)
        for axes, who, grid, infinite in sides:
            size = draw_corral(axes, corral, COLUMN - 0.6)
            _heat(axes, grid, "YlOrBr", "expected rounds lost", size, vmin=0, vmax=grid.max() or 1)
            mark(axes, "infinite", np.argwhere(infinite), size)
            axes.set_title(f"By the {who}'s cell")
        endless = {"infinite": "also an infinite loss"} if losses.infinite.any() else {}
        add_key(figure, pen="pen", **endless)
    return figure


def diagnosis_figure(found: "Diagnosis") -> Figure:
    """The critic against the truth, and its mean error by each player's cell."""
    corral, finite = found.game.corral, np.isfinite(found.truth)
    states, weights, critic, truth = (each[finite] for each in (found.states, found.weights, found.critic, found.truth))
    with paper_style():
        figure = Figure((3 * COLUMN, max(3.1, board_height(corral, COLUMN - 1.1) + 1.1)))
        title = (
            f"Critic error {found.critic_error:.3g}, bias {found.critic_bias:+.3g}, at a discount of {found.discount:g}"
        )
        figure.suptitle(title.replace("inf", "∞") + ". States worth −∞ are left out" * (not finite.all()), fontsize=10)
        scatter, *boards = figure.subplots(1, 3)
        scatter.set(xlabel="true value (return)", ylabel="the critic's value", title="Each state")
        if len(states):
            shown = np.argsort(weights)[-MOST_POINTS:]
            shown = shown[weights[shown] >= weights.max() * FAINTEST_POINT]
            shares = LogNorm(weights.max() * FAINTEST_POINT, weights.max())
            points = scatter.scatter(
                truth[shown], critic[shown], 7, weights[shown], cmap="YlGnBu", norm=shares, linewidths=0
            )
            figure.colorbar(points, label="share of the visits")
            scatter.axline(
                (truth[shown[-1]],) * 2, slope=1, color="black", linestyle="--", linewidth=0.8, label="no error"
            )
            scatter.legend()
        grids = []
        for cells in found.game.split(states):
            errors, visits = (
                np.bincount(cells, part, found.game.n_cells) for part in (weights * (critic - truth), weights)
            )
            grids.append(np.full(corral.shape, np.nan))
            grids[-1][*found.game.coordinates[visits > 0].T] = errors[visits > 0] / visits[visits > 0]
        most = np.abs(np.nan_to_num(grids)).max() or 1
        for axes, who, grid in zip(boards, ("bull", "robot"), grids, strict=True):
            draw_corral(axes, corral, COLUMN - 0.6)
            image = axes.imshow(grid, cmap="PuOr_r", vmin=-most, vmax=most, interpolation="nearest")
            axes.set_title(f"Mean error by the {who}'s cell")
        figure.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.045, 1)), label="critic − truth")
    return figure
