"""The footer under the board: the message, the keys and the closing card."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import pygame

from rodeo_env.rendering.drawing import label, palette, put

# Sizes are in pixels.
KEY_ROW = 24
MESSAGE_ROW = 19
PAD = 16
FOOTER = 2 * MESSAGE_ROW + 2 * KEY_ROW + 10


class Key(NamedTuple):
    """An entry in the legend of keys. It is `lit` while the thing that it toggles is on."""

    cap: str
    description: str
    lit: bool = False


_KeyRow = list[tuple[Key, int]]  # each key with its width


class Card(NamedTuple):
    """A summary of how a game ended: a title, and pairs of a caption and a score."""

    title: str
    scores: Sequence[tuple[str, str]] = ()


def paint_footer(surface: pygame.Surface, message: str, keys: Sequence[Key], card: Card | None = None) -> int:
    """Paint the footer along the bottom of the window.

    Args:
        surface: The whole window.
        message: The text above the keys. It has two lines' room, so that the board stays put when it changes.
        keys: The legend, which wraps to the width.
        card: A closing card. It takes the place of the message and the keys, and so never hides the board.

    Returns:
        The top of what was painted.
    """
    width = surface.width
    rows = _arrange_keys(keys, width - PAD)
    extra_rows = max(0, len(rows) - 2)
    top = surface.height - FOOTER - extra_rows * KEY_ROW
    surface.fill(palette.PAGE, (0, top, width, surface.height))
    if card:
        _paint_card(surface, pygame.Rect(0, top, width, surface.height - top), card)
        return top

    room = width - 2 * PAD
    lines = _wrap_message(message, room)
    for index, line in enumerate(lines):
        y = top + MESSAGE_ROW * (index + 1.5 - len(lines) / 2)
        put(surface, label(line, 14, palette.PAPER, room=room), center=(width / 2, y))
    for index, row in enumerate(rows):
        x = (width - _row_width(row)) // 2 + 6
        y = top + 2 * MESSAGE_ROW + 4 + KEY_ROW * index + KEY_ROW // 2
        for key, key_width in row:
            _paint_key(surface, key, x, y)
            x += key_width
    return top


def _paint_key(surface: pygame.Surface, key: Key, x: int, y: int) -> None:
    colour = palette.GOLD if key.lit else palette.MUTED
    cap = label(key.cap, 12, palette.INK, bold=True)
    box = cap.get_rect(midleft=(x + 5, y)).inflate(10, 4)
    pygame.draw.rect(surface, colour, box, border_radius=4)
    put(surface, cap, center=box.center)
    text_area = put(surface, label(key.description, 12, colour), midleft=(box.right + 5, y))
    if key.lit:
        pygame.draw.line(surface, colour, text_area.bottomleft, text_area.bottomright, 2)


@lru_cache(maxsize=16)
def _wrap_message(message: str, room: int) -> list[str]:
    """Return a message as one line if it fits or has no space, or else as two.

    The break comes after a sentence if both lines then fit, and otherwise where they are most even.
    """

    def width(line: str) -> int:
        return label(line, 14, palette.PAPER).width

    def penalty(lines: list[str]) -> tuple[bool, int]:
        widest = max(width(line) for line in lines)
        is_clean_break = widest <= room and lines[0].endswith(".")
        return not is_clean_break, widest

    if width(message) <= room:
        return [message]
    spaces = [index for index, letter in enumerate(message) if letter == " "]
    splits = [[message[:space], message[space + 1 :]] for space in spaces]
    return min(splits, key=penalty, default=[message])


def _arrange_keys(keys: Sequence[Key], room: int) -> list[_KeyRow]:
    """Arrange keys in the fewest rows that fit, and make those as even as they can be."""
    sized_keys = [(key, _key_width(key)) for key in keys]
    # Of the layouts with the fewest rows, the narrowest comes first and is the most even.
    layouts = [_wrap_keys(sized_keys, room * tenths // 10) for tenths in range(5, 11)]
    return min(layouts, key=len)


def _wrap_keys(sized_keys: _KeyRow, max_width: int) -> list[_KeyRow]:
    rows: list[_KeyRow] = [[]]
    for key, width in sized_keys:
        if rows[-1] and _row_width(rows[-1]) + width > max_width:
            rows.append([])
        rows[-1].append((key, width))
    return rows


def _key_width(key: Key) -> int:
    cap = label(key.cap, 12, palette.INK, bold=True)
    description = label(key.description, 12, palette.MUTED)
    return cap.width + description.width + 30


def _row_width(row: _KeyRow) -> int:
    return sum(width for _, width in row)


def _paint_card(surface: pygame.Surface, area: pygame.Rect, card: Card) -> None:
    frame = pygame.Rect(0, area.top + 2, min(520, area.w - PAD), area.h - 10)
    frame.centerx = area.centerx
    pygame.draw.rect(surface, palette.GOLD, frame, 2, border_radius=10)
    inner = frame.inflate(-2 * PAD, -18)
    y = inner.top + 11 if card.scores else inner.centery
    title = put(surface, label(card.title, 19, palette.GOLD, bold=True, room=inner.w // 2), midleft=(inner.left, y))
    advice = label("N new game · U undo · Esc quit", 12, palette.MUTED, room=inner.w - title.w - 8)
    put(surface, advice, midright=(inner.right, y))
    for index, (name, score) in enumerate(card.scores):
        room = inner.w // len(card.scores)
        x = inner.left + index * room
        put(surface, label(name, 12, palette.MUTED, room=room - 6), bottomleft=(x, inner.bottom - 22))
        put(surface, label(score, 18, palette.PAPER, bold=True, room=room - 6), bottomleft=(x, inner.bottom))
