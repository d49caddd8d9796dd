"""What surrounds the board: the message, the keys and the closing card."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import pygame

from rodeo_env.rendering.drawing import label, put
from rodeo_env.rendering.drawing import palette as p

KEY_ROW, MESSAGE_ROW, PAD = 24, 19, 16
FOOTER = 2 * MESSAGE_ROW + 2 * KEY_ROW + 10


class Key(NamedTuple):
    cap: str
    job: str
    lit: bool = False


class Card(NamedTuple):
    """How a game ended: a title, and names with their figures."""

    title: str
    figures: Sequence[tuple[str, str]] = ()


def paint_footer(surface: pygame.Surface, message: str, keys: Sequence[Key], card: Card | None = None) -> int:
    """Paint along the bottom.

    Args:
        surface: The whole window.
        message: It has two lines' room, so that the board stays put when it changes.
        keys: They wrap to the width.
        card: It takes the place of both, and so never hides the board.

    Returns:
        The top of what was painted.
    """
    width, rows = surface.width, _rows(keys, surface.width - PAD)
    top = surface.height - FOOTER - max(0, len(rows) - 2) * KEY_ROW
    surface.fill(p.PAGE, (0, top, width, surface.height))
    if card:
        _paint_card(surface, pygame.Rect(0, top, width, surface.height - top), card)
        return top
    lines = _lines(message, width - 2 * PAD)
    for number, line in enumerate(lines):
        y = top + MESSAGE_ROW * (number + 1.5 - len(lines) / 2)
        put(surface, label(line, 14, p.PAPER, False, width - 2 * PAD), center=(width / 2, y))
    for number, row in enumerate(rows):
        x = (width - sum(needed for _, needed in row)) // 2 + 6
        y = top + 2 * MESSAGE_ROW + 4 + KEY_ROW * number + KEY_ROW // 2
        for key, needed in row:
            cap = label(key.cap, 12, p.INK, True)
            box = cap.get_rect(midleft=(x + 5, y)).inflate(10, 4)
            pygame.draw.rect(surface, p.GOLD if key.lit else p.MUTED, box, border_radius=4)
            put(surface, cap, center=box.center)
            job = put(surface, label(key.job, 12, p.GOLD if key.lit else p.MUTED), midleft=(box.right + 5, y))
            if key.lit:
                pygame.draw.line(surface, p.GOLD, job.bottomleft, job.bottomright, 2)
            x += needed
    return top


@lru_cache(maxsize=16)
def _lines(message: str, room: int) -> list[str]:
    """One line if that fits, or else two: broken after a sentence where both then fit, and otherwise evenly."""

    def width(line: str) -> int:
        return label(line, 14, p.PAPER).width

    def ugliness(lines: list[str]) -> tuple[bool, int]:
        widest = max(map(width, lines))
        return widest > room or not lines[0].endswith("."), widest

    if width(message) <= room:
        return [message]
    breaks = ([message[:at], message[at + 1 :]] for at, letter in enumerate(message) if letter == " ")
    return min(breaks, key=ugliness, default=[message])


def _rows(keys: Sequence[Key], room: int) -> list[list[tuple[Key, int]]]:
    """Each key with its width, in the fewest rows that fit, and those as even as they can be."""
    sized = [(key, label(key.cap, 12, p.INK, True).width + label(key.job, 12, p.MUTED).width + 30) for key in keys]

    def wrapped(limit: int) -> list[list[tuple[Key, int]]]:
        rows: list[list[tuple[Key, int]]] = [[]]
        for key, needed in sized:
            if rows[-1] and needed + sum(taken for _, taken in rows[-1]) > limit:
                rows.append([])
            rows[-1].append((key, needed))
        return rows

    return min((wrapped(room * share // 10) for share in range(5, 11)), key=len)


def _paint_card(surface: pygame.Surface, area: pygame.Rect, card: Card) -> None:
    frame = pygame.Rect(0, area.top + 2, min(520, area.w - PAD), area.h - 10)
    frame.centerx = area.centerx
    pygame.draw.rect(surface, p.GOLD, frame, 2, border_radius=10)
    inner = frame.inflate(-2 * PAD, -18)
    y = inner.top + 11 if card.figures else inner.centery
    title = put(surface, label(card.title, 19, p.GOLD, True, inner.w // 2), midleft=(inner.left, y))
    advice = label("N new game · U undo · Esc quit", 12, p.MUTED, False, inner.w - title.w - 8)
    put(surface, advice, midright=(inner.right, y))
    for number, (name, figure) in enumerate(card.figures):
        room = inner.w // len(card.figures)
        x = inner.left + number * room
        put(surface, label(name, 12, p.MUTED, False, room - 6), bottomleft=(x, inner.bottom - 22))
        put(surface, label(figure, 18, p.PAPER, True, room - 6), bottomleft=(x, inner.bottom))
