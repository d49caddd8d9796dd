"""Figures drawn on the corral. They use no pyplot, so they need no display and keep no global state."""

import io
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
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
from rodeo_env.utils import user_path, write_atomically

COLUMN = 3.25  # a paper's column, in inches
DPI = 200
PNG_OPTIONS: dict[str, Any] = {
    "metadata": {"Software": None},
    "pil_kwargs": {"compress_level": 3},
}  # the usual 6 is slow
WALL_COLOUR = "#4a4340"
FLOOR_COLOUR = "#f4efe4"
# The style of each marker that is drawn on a board.
MARKS: dict[str, dict[str, Any]] = {
    "pen": {"marker": "s", "markerfacecolor": "none", "markeredgecolor": "#007a58", "markeredgewidth": 1.6},
    "bull": {"marker": "v", "markerfacecolor": "#D55E00", "markeredgecolor": "black", "markeredgewidth": 0.6},
    "robot": {"marker": "o", "markerfacecolor": "#56B4E9", "markeredgecolor": "black", "markeredgewidth": 0.6},
    "infinite": {"marker": "x", "markeredgecolor": "black", "markeredgewidth": 1.0},
}
MOST_POINTS = 20_000  # in a scatter plot
FAINTEST_POINT = 1e-5  # the least weight that a scatter plot shows, as a share of the greatest
COLOUR_BAR_BOUNDS = (1.04, 0, 0.045, 1)  # beside a board, in shares of its size
MOST_ARROWS = 26  # along a side
SMALLEST_NUMBER = 5.0  # the least font size of a value in a cell, in points
SMALLEST_OUTLINE = 8.0  # the least size of a cell that is outlined as a pen, in points


class Figure(matplotlib.figure.Figure):
    """A figure that shows itself in a notebook. Matplotlib's own do so only once pyplot has been used."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return figure_bytes(self), {"width": round(120 * self.get_figwidth())}


@contextmanager
def paper_style() -> Iterator[None]:
    """Apply, inside the block, a style whose type can be read at the width of a paper's column."""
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


def _apply_fonts(figure: Figure) -> Figure:
    """Give each text the fonts that its letters need, since users name corrals and agents in any script."""
    for text in figure.findobj(Text):
        letters = with_fonts(text.get_text())
        text.set_text("".join(letter for letter, _ in letters))
        extra_fonts = [font.name for _, font in letters if font]
        if extra_fonts:
            families = dict.fromkeys([*text.get_fontfamily(), *extra_fonts])  # in order, without repeats
            text.set_fontfamily(list(families))
    return figure


def figure_bytes(figure: Figure, kind: str = "png") -> bytes:
    """Set the fonts of a figure's texts, and return the content of its file in the format `kind`."""
    with paper_style():
        return _encode(_apply_fonts(figure), kind)


def finished_files(figure: Figure, kinds: Iterable[str]) -> dict[str, bytes]:
    """Return a figure's file in each format of `kinds`. Its layout, which is slow, is found once and then frozen."""
    with paper_style():
        FigureCanvasAgg(_apply_fonts(figure))
        figure.set_dpi(DPI)
        engine = figure.get_layout_engine()
        if engine:
            engine.execute(figure)
        with mpl.rc_context({"figure.constrained_layout.use": False, "figure.autolayout": False}):
            figure.set_layout_engine(None)
            return {kind: _encode(figure, kind) for kind in kinds}


def _encode(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    format_options = PNG_OPTIONS if kind == "png" else {}
    figure.savefig(buffer, format=kind, dpi=DPI, **format_options)
    return buffer.getvalue()


def saved(figure: Figure, path: str | os.PathLike[str] | None) -> Figure:
    """Write a figure to `path`, if one is given, in the format of its suffix. Return the figure, ready to show."""
    if path is not None:
        path = user_path(path)
        kind = path.suffix[1:].lower() or "png"
        write_atomically(path, figure_bytes(figure, kind))
    return _apply_fonts(figure)


def set_title(axes: Axes, title: str) -> None:
    """Set a title that may hold a corral's name, which stays text even where it has dollar signs."""
    axes.set_title(title, parse_math=False)


def board_height(corral: Corral, width: float) -> float:
    """Return the height of a board of this width. It follows the corral's shape, within limits."""
    rows, columns = corral.shape
    aspect = float(np.clip(rows / columns, 0.4, 1.6))
    return width * aspect


def _cell_points(corral: Corral, width: float) -> float:
    """Return the side of a cell in points, on a board that is `width` inches wide."""
    rows, columns = corral.shape
    inches = min(width / columns, board_height(corral, width) / rows)
    return inches * 72


def draw_corral(axes: Axes, corral: Corral, width: float = COLUMN) -> float:
    """Draw the floor, walls and pens. Return a marker size that fits a cell, on axes about `width` inches wide."""
    axes.set_facecolor(FLOOR_COLOUR)
    walls = np.ma.masked_equal(corral.walls, False)
    axes.imshow(walls, cmap=ListedColormap([WALL_COLOUR]), interpolation="nearest", zorder=2)
    axes.spines[:].set_visible(True)
    axes.set(xlabel="column", ylabel="row")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))

    cell_points = _cell_points(corral, width)
    marker_size = float(np.clip(cell_points * 0.5, 3, 12))
    pens = np.argwhere(corral.pens)
    if cell_points < SMALLEST_OUTLINE:
        mark(axes, "pen", pens, marker_size * 1.15)
        return marker_size
    colour = MARKS["pen"]["markeredgecolor"]
    for row, column in pens:
        # The outline runs round the cell's edge, to leave room for what is in it.
        outline = Rectangle((column - 0.48, row - 0.48), 0.96, 0.96, fill=False, color=colour, lw=1.4, zorder=3)
        axes.add_patch(outline)
    return marker_size


def mark(axes: Axes, name: str, cells: Sequence[Cell] | np.ndarray, size: float) -> None:
    """Draw one of the markers of `MARKS` on each of the cells."""
    rows, columns = np.reshape(cells, (-1, 2)).T
    if name == "infinite":
        size *= 0.6
    axes.plot(columns, rows, linestyle="none", markersize=size, zorder=4, scalex=False, scaley=False, **MARKS[name])


def add_key(figure: Figure, **labels: str) -> None:
    """Add a legend below a figure. Each keyword is a marker of `MARKS`, and its value is the label."""
    handles = [Line2D([], [], linestyle="none", markersize=6, **MARKS[name]) for name in labels]
    figure.legend(handles, labels.values(), loc="outside lower center", ncols=len(labels), handletextpad=0.2)


def _draw_heatmaps(
    boards: Sequence[Axes], grids: Sequence[np.ndarray], colormap: str, caption: str, least: float | None = None
) -> Normalize:
    """Draw a grid on each board, and return the one scale that they share, so that a colour means the same on each.

    The scale starts at `least`, or by default at the least finite value.
    """
    # Only the lighter part of the scale is used, so that black marks and dark walls stand out on it.
    shades = ListedColormap(mpl.colormaps[colormap](np.linspace(0.0, 0.75, 256)))
    finite_values = np.array(grids)[np.isfinite(grids)]
    if least is None:
        least = finite_values.min() if len(finite_values) else 0.0
    most = finite_values.max(initial=least)
    scale = Normalize(least, most if most > least else least + 1)
    for axes, grid in zip(boards, grids, strict=True):
        image = axes.imshow(np.ma.masked_invalid(grid), cmap=shades, norm=scale, interpolation="nearest")
    if len(finite_values):
        last_board = boards[-1]
        last_board.figure.colorbar(image, cax=last_board.inset_axes(COLOUR_BAR_BOUNDS), label=caption)
    return scale


def _write_numbers(axes: Axes, grid: np.ndarray, scale: Normalize, cell_points: float, lowered: float) -> bool:
    """Write each finite value in its cell, `lowered` cells below the centre. Return False if there is no room."""
    digits = 1 if scale.vmax is not None and scale.vmax < 99.95 else 0
    n_characters = max(4, len(f"{scale.vmax:.{digits}f}"))
    font_size = min(8.0, cell_points * 1.4 / n_characters)
    if font_size < SMALLEST_NUMBER:
        return False
    for row, column in np.argwhere(np.isfinite(grid)):
        value = grid[row, column]
        colour = "white" if scale(value) > 0.8 else "black"
        style: Any = {"size": font_size, "color": colour, "in_layout": False}
        axes.text(column, row + lowered, f"{value:.{digits}f}", ha="center", va="center_baseline", **style)
    return True


def _draw_moves(axes: Axes, grid: np.ndarray, moves: np.ndarray, above_numbers: bool) -> None:
    """Draw an arrow for the best move from each of the robot's cells. A large corral has them only on some cells."""
    stride = math.ceil(max(grid.shape) / MOST_ARROWS)
    finite_cells = np.argwhere(np.isfinite(grid))
    cells = finite_cells[(finite_cells % stride == 0).all(axis=1)]
    rows, columns = cells.T
    steps = np.reshape([STEPS[int(move)] for move in moves[rows, columns]], (-1, 2))

    length = 0.42 if above_numbers else 0.65 * stride
    raised = 0.2 if above_numbers else 0.0
    step_lengths = np.maximum(np.hypot(*steps.T), 1)
    arrows = steps / step_lengths[:, None] * length
    down, right = arrows.T
    axes.quiver(
        columns,
        rows - raised,
        right,
        down,
        angles="xy",
        scale_units="xy",
        scale=1,
        units="xy",
        width=0.11 * length,
        pivot="middle",
        zorder=3,
    )


def values_figure(corral: Corral, title: str, name: str, grids: list[np.ndarray], moves: np.ndarray) -> Figure:
    """Plot a solution's values on two boards, with the other player at its start on each.

    Args:
        corral: The corral that was solved.
        title: The figure's title, after the corral's name.
        name: What the colour bar calls the values.
        grids: The values by the robot's cell, and by the bull's.
        moves: The best move from each of the robot's cells.
    """
    width = COLUMN - 0.45
    grids = [np.where(grid == 0, np.nan, grid) for grid in grids]  # a finished state is left blank
    with paper_style():
        figure = Figure((2 * COLUMN + 0.6, board_height(corral, width) + 1.2))
        figure.suptitle(f"{corral.name}: {title}", fontsize=10, parse_math=False)
        boards = figure.subplots(1, 2)
        scale = _draw_heatmaps(boards, grids, "YlGnBu", f"{name} (rounds)")
        for axes, grid, fixed_player in zip(boards, grids, ("bull", "robot"), strict=True):
            marker_size = draw_corral(axes, corral, width)
            mark(axes, "infinite", np.argwhere(np.isinf(grid)), marker_size)
            mark(axes, fixed_player, [getattr(corral, fixed_player)], marker_size)
        cell_points = _cell_points(corral, width)
        has_numbers = _write_numbers(boards[0], grids[0], scale, cell_points, lowered=0.22)
        _draw_moves(boards[0], grids[0], moves, above_numbers=has_numbers)
        _write_numbers(boards[1], grids[1], scale, cell_points, lowered=0.0)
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
    figure_inches = np.tile(figure.get_size_inches(), 2)
    boards = []
    for left in (0.55, width + 0.75):
        bounds = np.array([left, below, width, height]) / figure_inches
        boards.append(figure.add_axes(tuple(bounds)))
    return figure, boards


def lost_rounds_figure(
    corral: Corral,
    finite: np.ndarray,
    infinite: np.ndarray,
    limit: int | None,
    title: str = "Where the rounds are lost",
) -> Figure:
    """Plot where a policy loses rounds, by the bull's cell and by the robot's.

    Args:
        corral: The corral that was played.
        finite: The expected rounds lost, as a grid for the bull's cell and one for the robot's.
        infinite: Two such grids, which are true where a loss is infinite.
        limit: The time limit that the losses were counted under, if any.
        title: The start of the figure's title.
    """
    within = "" if limit is None else f" within {limit} rounds"
    total = "∞" if infinite.any() else f"{finite[0].sum():.3g}"
    with paper_style():
        figure, boards = _two_boards(corral)
        top = 1 - 0.06 / figure.get_figheight()
        figure.suptitle(f"{title}: {total} in all{within}", y=top, fontsize=9, parse_math=False)
        _draw_heatmaps(boards, list(finite), "YlOrBr", "expected rounds lost", least=0)
        for axes, player, is_infinite in zip(boards, ("bull", "robot"), infinite, strict=True):
            marker_size = draw_corral(axes, corral, COLUMN - 0.6)
            mark(axes, "infinite", np.argwhere(is_infinite), marker_size)
            axes.set_title(f"By the {player}'s cell")
        boards[1].set(yticks=[], ylabel="")  # its rows are level with those of the first
        endless = {"infinite": "also an infinite loss"} if infinite.any() else {}
        add_key(figure, pen="pen", **endless)
    return figure


def diagnosis_figure(
    game: Game, title: str, states: np.ndarray, weights: np.ndarray, critic: np.ndarray, truth: np.ndarray
) -> Figure:
    """Plot a critic's values against the true ones, and its mean error by each player's cell.

    `weights`, `critic` and `truth` have an entry for each of `states`. The weights are the shares of the visits.
    """
    corral = game.corral
    height = max(3.1, board_height(corral, COLUMN - 1.1) + 1.1)
    with paper_style():
        figure = Figure((3 * COLUMN, height))
        figure.suptitle(title, fontsize=10)
        scatter, *boards = figure.subplots(1, 3)
        scatter.set(xlabel="true value (return)", ylabel="the critic's value", title="Each state")
        if len(states):
            _scatter_values(scatter, weights, critic, truth)

        errors = critic - truth
        grids = [_mean_by_cell(game, cells, errors, weights) for cells in game.split(states)]
        largest_error = np.abs(np.nan_to_num(grids)).max() or 1
        for axes, player, grid in zip(boards, ("bull", "robot"), grids, strict=True):
            draw_corral(axes, corral, COLUMN - 0.6)
            image = axes.imshow(grid, cmap="PuOr_r", vmin=-largest_error, vmax=largest_error, interpolation="nearest")
            axes.set_title(f"Mean error by the {player}'s cell")
        figure.colorbar(image, cax=boards[-1].inset_axes(COLOUR_BAR_BOUNDS), label="critic − truth")
    return figure


def _scatter_values(axes: Axes, weights: np.ndarray, critic: np.ndarray, truth: np.ndarray) -> None:
    """Scatter the critic's values against the true ones, for the most visited states."""
    least_weight = weights.max() * FAINTEST_POINT
    heaviest = np.argsort(weights)[-MOST_POINTS:]
    drawn = heaviest[weights[heaviest] >= least_weight]
    scale = LogNorm(least_weight, weights.max())
    points = axes.scatter(truth[drawn], critic[drawn], 7, weights[drawn], cmap="YlGnBu", norm=scale, linewidths=0)
    axes.figure.colorbar(points, label="share of the visits")
    anchor = truth[drawn[-1]]
    axes.axline((anchor, anchor), slope=1, color="black", linestyle="--", linewidth=0.8, label="no error")
    axes.legend()


def _mean_by_cell(game: Game, cells: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a grid of the weighted mean of the values in each cell, with NaN where there is no weight."""
    totals = np.bincount(cells, weights * values, game.n_cells)
    cell_weights = np.bincount(cells, weights, game.n_cells)
    has_weight = cell_weights > 0
    rows, columns = game.coordinates[has_weight].T
    grid = np.full(game.corral.shape, np.nan)
    grid[rows, columns] = totals[has_weight] / cell_weights[has_weight]
    return grid
