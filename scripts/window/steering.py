"""A person's keys and clicks, read as moves.

`moves` is always a bitmask of the open moves: bit n is set if action n is open.
"""

import numpy as np
import pygame

from rodeo_env import rules
from rodeo_env.core import Cell, Game
from rodeo_env.rendering.drawing import Board, Overlay, overlays
from rodeo_scripts.window.hud import Key

# In the order of `Action`. Letters go by their place on the keyboard, so that other layouts work too.
_LETTERS = [getattr(pygame, f"KSCAN_{letter}") for letter in "WEDCXZAQS"]
_NUMPAD = [getattr(pygame, f"KSCAN_KP_{digit}") for digit in "896321475"]
_ARROWS = {pygame.KSCAN_UP: 0, pygame.KSCAN_RIGHT: 2, pygame.KSCAN_DOWN: 4, pygame.KSCAN_LEFT: 6}
_BY_SCANCODE = {
    **{code: action for action, code in enumerate(_LETTERS)},
    **{code: action for action, code in enumerate(_NUMPAD)},
    **_ARROWS,
}

UNDO_KEYS = (pygame.K_u, pygame.K_BACKSPACE)
ACTION_NAMES = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west", "wait")


def keys(can_wait: bool, hinting: bool, diagonals: bool = True) -> list[Key]:
    """Return the footer's legend of keys for a game that a person plays."""
    move = Key("QWE A D ZXC", "or numpad or click: move") if diagonals else Key("↑ ← → ↓", "or click: move")
    legend = [move]
    if can_wait:
        legend.append(Key("S", "wait"))
    legend += [Key("H", "hint", lit=hinting), Key("U", "undo"), Key("N", "new game"), Key("Esc", "quit")]
    return legend


def action_from_event(
    event: pygame.event.Event, board: Board | None, mover: Cell, diagonals: bool = True
) -> int | None:
    """Return the action that a key press or a click asks for, or None if it asks for none.

    A click goes to the cell clicked or, if that is farther off, in the nearest direction that the mover has.
    """
    if event.type == pygame.KEYDOWN:
        return _BY_SCANCODE.get(event.scancode)
    if board is None or event.button != pygame.BUTTON_LEFT:
        return None
    target = board.cell_at(event.pos)
    if target is None:
        return None
    if target == mover:
        return rules.STAY
    # Actions go clockwise from north, an eighth of a turn apart.
    east = target[1] - mover[1]
    north = mover[0] - target[0]
    bearing = float(np.arctan2(east, north))
    stride = 1 if diagonals else 2
    direction = round(bearing / (stride * np.pi / 4))
    return direction * stride % 8


def refusal(game: Game, side: str, cells: tuple[Cell, Cell], action: int, moves: int) -> str | None:
    """Explain why a person's move cannot be made, if it cannot.

    Args:
        game: The rules.
        side: "bull" or "robot", whichever is to move.
        cells: The bull's cell and the robot's.
        action: The move that was asked for.
        moves: The open moves. With none open, or only the stay, any key passes the turn.

    Returns:
        A sentence, or None if the move is allowed.
    """
    is_boxed_in = moves in (0, 1 << rules.STAY)
    if _is_open(action, moves) or is_boxed_in:
        return None
    if action == rules.STAY:
        return "You must move: waiting is not allowed."
    if side == "bull" and action % 2:  # the odd actions are the diagonals
        return "The bull cannot move diagonally."
    bull, robot = cells
    mover = robot if side == "robot" else bull
    row, column = np.add(mover, rules.STEPS[action])
    height, width = game.corral.shape
    is_inside = 0 <= row < height and 0 <= column < width
    if not is_inside or game.corral.walls[row, column]:
        return f"{ACTION_NAMES[action].capitalize()} is blocked."
    if side == "bull":
        return "A bound bull must charge, so it cannot move away from the robot."
    return "The bull is in the way." if (row, column) == bull else "You cannot cut that corner."


def choices(game: Game, mover: int, moves: int, hint: int | None) -> Overlay:
    """Return an overlay of the open `moves` from the cell numbered `mover`, with an arrow for `hint` if open."""

    def destination(action: int) -> Cell:
        return game.cell(game.rules.cells["next"][mover, action])

    cells = [destination(action) for action in range(8) if _is_open(action, moves)]
    arrow = None
    if hint is not None and _is_open(hint, moves):
        arrow = (destination(hint), rules.STEPS[hint])
    return overlays.open_cells(cells, arrow)


def _is_open(action: int, moves: int) -> bool:
    return bool(moves >> action & 1)
