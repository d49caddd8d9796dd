"""A person's keys and clicks, read as moves."""

import numpy as np
import pygame

from rodeo_env import rules as r
from rodeo_env.core import Cell, Game
from rodeo_env.rendering.drawing import Board, Overlay, overlays
from rodeo_scripts.window.hud import Key

# In the order of `Action`. Letters go by their place on the keyboard, so that other layouts work too.
_LETTERS = [getattr(pygame, f"KSCAN_{letter}") for letter in "WEDCXZAQS"]
_NUMPAD = [getattr(pygame, f"KSCAN_KP_{digit}") for digit in "896321475"]
_ARROWS = {pygame.KSCAN_UP: 0, pygame.KSCAN_RIGHT: 2, pygame.KSCAN_DOWN: 4, pygame.KSCAN_LEFT: 6}
_BY_SCANCODE = {code: action for codes in (_LETTERS, _NUMPAD) for action, code in enumerate(codes)} | _ARROWS

UNDO_KEYS = (pygame.K_u, pygame.K_BACKSPACE)
NAMES = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west", "wait")


def keys(can_wait: bool, hinting: bool, diagonals: bool = True) -> list[Key]:
    moves = [Key("QWE A D ZXC", "or numpad or click: move") if diagonals else Key("↑ ← → ↓", "or click: move")]
    if can_wait:
        moves.append(Key("S", "wait"))
    return [*moves, Key("H", "hint", hinting), Key("U", "undo"), Key("N", "new game"), Key("Esc", "quit")]


def move_of(event: pygame.event.Event, board: Board | None, mover: Cell, diagonals: bool = True) -> int | None:
    """A click goes to the cell clicked or, if that is farther off, in the nearest direction that the mover has."""
    if event.type == pygame.KEYDOWN:
        return _BY_SCANCODE.get(event.scancode)
    target = board.cell_at(event.pos) if board and event.button == pygame.BUTTON_LEFT else None
    if target is None:
        return None
    if target == mover:
        return r.STAY
    stride = 1 if diagonals else 2
    return round(float(np.arctan2(target[1] - mover[1], mover[0] - target[0])) / (stride * np.pi / 4)) * stride % 8


def refusal(game: Game, side: str, cells: tuple[Cell, Cell], action: int, moves: int) -> str | None:
    """Why a move is not made.

    Args:
        game: The rules.
        side: "bull" or "robot", whichever is to move.
        cells: The bull's and the robot's.
        action: The move that was asked for.
        moves: The open ones, as bits. With none open, any key passes the turn.

    Returns:
        A sentence, or None if the move is made.
    """
    if moves >> action & 1 or moves in (0, 1 << r.STAY):
        return None
    if action == r.STAY:
        return "You must move: waiting is not allowed."
    if side == "bull" and action % 2:
        return "The bull cannot move diagonally."
    (row, column), (height, width) = np.add(cells[side == "robot"], r.STEPS[action]), game.corral.shape
    if not (0 <= row < height and 0 <= column < width) or game.corral.walls[row, column]:
        return f"{NAMES[action].capitalize()} is blocked."
    if side == "bull":
        return "A bound bull must charge, so it cannot move away from the robot."
    return "The bull is in the way." if (row, column) == cells[0] else "You cannot cut that corner."


def choices(game: Game, mover: int, moves: int, hint: int | None) -> Overlay:
    def towards(action: int) -> Cell:
        return game.cell(game.rules.cells["next"][mover, action])

    shown = None if hint is None or not moves >> hint & 1 else (towards(hint), r.STEPS[hint])
    return overlays.open_cells([towards(action) for action in range(8) if moves >> action & 1], shown)
