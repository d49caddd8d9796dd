"""Figures drawn on the corral. They use no pyplot, so they need no display and keep no global state."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from rodeo_env.core import Cell, Corral, Game
from rodeo_env.rendering import with_fonts
from rodeo_env.rules import STEPS
from rodeo_env.utils import write_atomically

COLUMN = 3.25  # a paper's column, in inches
DPI = 200
PNG: dict[str, Any] = {"metadata": {"Software": None}, "pil_kwargs": {"compress_level": 3}}  # the usual 6 is slow
WALL, FLOOR = "#4a4340", "#f4efe4"
MARKS: dict[str, dict[str, Any]] = {
    "pen": {"marker": "s", "markerfacecolor": "none", "markeredgecolor": "#007a58", "markeredgewidth": 1.6},
    "bull": {"marker": "v", "markerfacecolor": "#D55E00", "markeredgecolor": "black", "markeredgewidth": 0.6},
    "robot": {"marker": "o", "markerfacecolor": "#56B4E9", "markeredgecolor": "black", "markeredgewidth": 0.6},
    "infinite": {"marker": "x", "markeredgecolor": "black", "markeredgewidth": 1.0},
}
MOST_POINTS, FAINTEST_POINT = 20_000, 1e-5
MOST_ARROWS = 26  # along a side
SMALLEST_NUMBER, SMALLEST_OUTLINE = 5.0, 8.0  # in points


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
        "axes.titley": 1.0,  # or Matplotlib measures all of the axes for it at each drawing
        "legend.fontsize": 7.5,
        "legend.frameon": False,
        "xtick.labelsize": 7,
        "ytick.labelsize": 7,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "figure.constrained_layout.use": True,
        "text.usetex": False,
        "pdf.fonttype": 42,  # so that text stays text, in a kind of font that publishers take
        "svg.fonttype": "none",
    }
    with mpl.rc_context(style):
        yield


def _legible(figure: Figure) -> Figure:
    """Give each text the fonts that its letters need, since users name corrals and agents in any script."""
    for text in figure.findobj(Text):
        letters = with_fonts(text.get_text())
        text.set_text("".join(letter for letter, _ in letters))
        if others := [font.name for _, font in letters if font]:
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *others])))
    return figure


def figure_bytes(figure: Figure, kind: str = "png") -> bytes:
    with paper_style():
        return _encoded(_legible(figure), kind)


def finished_files(figure: Figure, kinds: Iterable[str]) -> dict[str, bytes]:
    """Draw a figure that will not change again in several formats. Its layout, which is slow, is found only once."""
    with paper_style():
        FigureCanvasAgg(_legible(figure))
        figure.set_dpi(DPI)
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        with mpl.rc_context({"figure.constrained_layout.use": False, "figure.autolayout": False}):
            figure.set_layout_engine(None)
            return {kind: _encoded(figure, kind) for kind in kinds}


def _encoded(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=DPI, **(PNG if kind == "png" else {}))
    return buffer.getvalue()


def saved(figure: Figure, path: str | os.PathLike[str] | None) -> Figure:
    if path is not None:
        write_atomically(Path(path), figure_bytes(figure, Path(path).suffix[1:].lower() or "png"))
    return _legible(figure)


def set_title(axes: Axes, words: str) -> None:
    """For a title with a corral's name in it, which is text even where it has dollar signs."""
    axes.set_title(words, parse_math=False)


def board_height(corral: Corral, width: float) -> float:
    return width * float(np.clip(corral.shape[0] / corral.shape[1], 0.4, 1.6))


def _cell_points(corral: Corral, width: float) -> float:
    return min(width / corral.shape[1], board_height(corral, width) / corral.shape[0]) * 72


def draw_corral(axes: Axes, corral: Corral, width: float = COLUMN) -> float:
    """The floor, walls and pens. Returns a marker size that fits a cell, on axes about `width` wide."""
    axes.set_facecolor(FLOOR)
    walls = np.ma.masked_equal(corral.walls, False)
    axes.imshow(walls, cmap=ListedColormap([WALL]), interpolation="nearest", zorder=2)
    axes.spines[:].set_visible(True)
    axes.set(xlabel="column", ylabel="row")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    cell = _cell_points(corral, width)
    size = float(np.clip(cell * 0.5, 3, 12))
    if cell < SMALLEST_OUTLINE:
        mark(axes, "pen", np.argwhere(corral.pens), size * 1.15)
        return size
    for row, column in np.argwhere(corral.pens):  # round the cell's edge, to leave room for what is in it
        edge = MARKS["pen"]["markeredgecolor"]
        axes.add_patch(Rectangle((column - 0.48, row - 0.48), 0.96, 0.96, fill=False, color=edge, lw=1.4, zorder=3))
    return size


def mark(axes: Axes, what: str, cells: Sequence[Cell] | np.ndarray, size: float) -> None:
    rows, columns = np.reshape(cells, (-1, 2)).T
    size *= 0.6 if what == "infinite" else 1
    axes.plot(columns, rows, linestyle="none", markersize=size, zorder=4, scalex=False, scaley=False, **MARKS[what])


def add_key(figure: Figure, **labels: str) -> None:
    handles = [Line2D([], [], linestyle="none", markersize=6, **MARKS[what]) for what in labels]
    figure.legend(handles, labels.values(), loc="outside lower center", ncols=len(labels), handletextpad=0.2)


def _heat(
    boards: Sequence[Axes], grids: Sequence[np.ndarray], colours: str, caption: str, least: float | None = None
) -> Normalize:
    """A grid on each board, all on one scale, so that a colour means the same on each."""
    # Only the lighter part of the scale is used, so that black marks and dark walls stand out on it.
    shades = ListedColormap(mpl.colormaps[colours](np.linspace(0.0, 0.75, 256)))
    finite = np.array(grids)[np.isfinite(grids)]
    least = finite.min() if least is None and len(finite) else least or 0.0
    most = finite.max(initial=least)
    scale = Normalize(least, most if most > least else least + 1)
    for axes, grid in zip(boards, grids, strict=True):
        image = axes.imshow(np.ma.masked_invalid(grid), cmap=shades, norm=scale, interpolation="nearest")
    if len(finite):
        axes.figure.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.045, 1)), label=caption)
    return scale


def _write_numbers(axes: Axes, grid: np.ndarray, scale: Normalize, cell: float, lowered: float) -> bool:
    """Write each finite value in its cell, if cells of so many points have room. Returns whether they have."""
    digits = int(scale.vmax is not None and scale.vmax < 99.95)
    size = min(8.0, cell * 1.4 / max(4, len(f"{scale.vmax:.{digits}f}")))
    if size < SMALLEST_NUMBER:
        return False
    for row, column in np.argwhere(np.isfinite(grid)):
        value = grid[row, column]
        style: Any = {"size": size, "color": "white" if scale(value) > 0.8 else "black", "in_layout": False}
        axes.text(column, row + lowered, f"{value:.{digits}f}", ha="center", va="center_baseline", **style)
    return True


def _draw_moves(axes: Axes, grid: np.ndarray, moves: np.ndarray, above_numbers: bool) -> None:
    """The best move from each of the robot's cells, with the bull at its start."""
    every = -(-max(grid.shape) // MOST_ARROWS)
    cells = np.reshape([cell for cell in np.argwhere(np.isfinite(grid)) if not (cell % every).any()], (-1, 2))
    steps = np.reshape([STEPS[int(moves[*cell])] for cell in cells], (-1, 2))
    length, raised = (0.42, 0.2) if above_numbers else (0.65 * every, 0.0)
    steps = steps / np.maximum(np.hypot(*steps.T), 1)[:, None] * length
    axes.quiver(
        cells[:, 1], cells[:, 0] - raised, *steps.T[::-1],
        angles="xy", scale_units="xy", scale=1, units="xy", width=0.11 * length, pivot="middle", zorder=3,
    )  # fmt: skip


def values_figure(corral: Corral, title: str, name: str, grids: list[np.ndarray], moves: np.ndarray) -> Figure:
    """The values by the robot's cell, with its moves, and by the bull's. The other player is at its start."""
    width = COLUMN - 0.45
    grids = [np.where(grid == 0, np.nan, grid) for grid in grids]
    with paper_style():
        figure = Figure((2 * COLUMN + 0.6, board_height(corral, width) + 1.2))
        figure.suptitle(f"{corral.name}: {title}", fontsize=10, parse_math=False)
        boards = figure.subplots(1, 2)
        scale = _heat(boards, grids, "YlGnBu", f"{name} (rounds)")
        for axes, grid, fixed in zip(boards, grids, ("bull", "robot"), strict=True):
            size = draw_corral(axes, corral, width)
            mark(axes, "infinite", np.argwhere(np.isinf(grid)), size)
            mark(axes, fixed, [getattr(corral, fixed)], size)
        cell = _cell_points(corral, width)
        _draw_moves(boards[0], grids[0], moves, _write_numbers(boards[0], grids[0], scale, cell, lowered=0.22))
        _write_numbers(boards[1], grids[1], scale, cell, lowered=0.0)
        boards[0].set_title("By the robot's cell, with its best move")
        boards[1].set_title("By the bull's cell")
        hopeless = {"infinite": "hopeless"} if np.isinf(grids).any() else {}
        add_key(figure, bull="bull, at its start", robot="robot, at its start", pen="pen", **hopeless)
    return figure


def _two_boards(corral: Corral) -> tuple[Figure, list[Axes]]:
    """Place two boards across a page, with room for titles, a colour bar and a key.

    A study draws dozens, so the margins are fixed: to measure the text for them takes longer than to draw it.
    """
    below = 0.7  # in inches, as all here are
    above = 0.5
    width = COLUMN - 0.85
    height = board_height(corral, COLUMN - 1.2)
    figure = Figure((2 * COLUMN, below + height + above))
    figure.set_layout_engine("none")
    inches = np.tile(figure.get_size_inches(), 2)
    boards = [figure.add_axes(tuple((left, below, width, height) / inches)) for left in (0.55, width + 0.75)]
    return figure, boards


def lost_rounds_figure(
    corral: Corral,
    finite: np.ndarray,
    infinite: np.ndarray,
    limit: int | None,
    title: str = "Where the rounds are lost",
) -> Figure:
    """The losses are by the bull's cell, and by the robot's."""
    within = "" if limit is None else f" within {limit} rounds"
    total = "∞" if infinite.any() else f"{finite[0].sum():.3g}"
    with paper_style():
        figure, boards = _two_boards(corral)
        top = 1 - 0.06 / figure.get_figheight()
        figure.suptitle(f"{title}: {total} in all{within}", y=top, fontsize=9, parse_math=False)
        _heat(boards, list(finite), "YlOrBr", "expected rounds lost", least=0)
        for axes, who, is_infinite in zip(boards, ("bull", "robot"), infinite, strict=True):
            size = draw_corral(axes, corral, COLUMN - 0.6)
            mark(axes, "infinite", np.argwhere(is_infinite), size)
            axes.set_title(f"By the {who}'s cell")
        boards[1].set(yticks=[], ylabel="")  # its rows are level with those of the first
        endless = {"infinite": "also an infinite loss"} if infinite.any() else {}
        add_key(figure, pen="pen", **endless)
    return figure


def diagnosis_figure(
    game: Game, title: str, states: np.ndarray, weights: np.ndarray, critic: np.ndarray, truth: np.ndarray
) -> Figure:
    """The critic against the truth, and its mean error by each player's cell."""
    corral = game.corral
    with paper_style():
        figure = Figure((3 * COLUMN, max(3.1, board_height(corral, COLUMN - 1.1) + 1.1)))
        figure.suptitle(title, fontsize=10)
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
        for cells in game.split(states):
            errors, visits = (np.bincount(cells, part, game.n_cells) for part in (weights * (critic - truth), weights))
            grids.append(np.full(corral.shape, np.nan))
            grids[-1][*game.coordinates[visits > 0].T] = errors[visits > 0] / visits[visits > 0]
        most = np.abs(np.nan_to_num(grids)).max() or 1
        for axes, who, grid in zip(boards, ("bull", "robot"), grids, strict=True):
            draw_corral(axes, corral, COLUMN - 0.6)
            image = axes.imshow(grid, cmap="PuOr_r", vmin=-most, vmax=most, interpolation="nearest")
            axes.set_title(f"Mean error by the {who}'s cell")
        figure.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.045, 1)), label="critic − truth")
    return figure
