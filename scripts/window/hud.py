"""What surrounds the board: the message, the keys and the closing card."""

from collections.abc import Sequence
from typing import NamedTuple

import pygame

from rodeo_env.rendering.drawing import label, put
from rodeo_env.rendering.drawing import palette as p

KEY_ROW, MESSAGE_ROW, PAD = 26, 30, 16


class Key(NamedTuple):
    cap: str
    job: str
    lit: bool = False


def paint_footer(surface: pygame.Surface, message: str, keys: Sequence[Key]) -> int:
    """Paint along the bottom, wrapping the keys to the width. Returns the top of what was painted."""
    width, rows = surface.width, _rows(keys, surface.width - PAD)
    top = surface.height - len(rows) * KEY_ROW - MESSAGE_ROW - 6
    surface.fill(p.PAGE, (0, top, width, surface.height))
    put(
        surface,
        label(message, 15, p.PAPER, False, width - 2 * PAD),
        center=(width / 2, top + MESSAGE_ROW / 2 - 2),
    )
    for number, row in enumerate(rows):
        x, y = (
            (width - sum(needed for _, needed in row)) // 2 + 6,
            top + MESSAGE_ROW + KEY_ROW * number + KEY_ROW // 2,
        )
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


def paint_card(
    surface: pygame.Surface,
    area: pygame.Rect,
    avoid: float,
    title: str,
    lines: Sequence[tuple[str, str]],
    advice: str,
) -> None:
    """A card of names and figures, in the half of `area` away from the height `avoid`."""
    card = pygame.Rect(0, 0, min(360, area.w - PAD), 78 + 24 * len(lines))
    card.midtop = area.centerx, area.top + 62
    if avoid < area.centery + 30:
        card.bottom = area.bottom - 26
    card.clamp_ip(surface.get_rect())
    pygame.draw.rect(surface, p.PAGE, card, border_radius=10)
    pygame.draw.rect(surface, p.GOLD, card, 2, border_radius=10)
    room = card.w - 2 * PAD
    put(surface, label(title, 20, p.GOLD, True, room), midtop=(card.centerx, card.top + 12))
    for number, (name, figure) in enumerate(lines):
        y = card.top + 44 + 24 * number
        right = put(surface, label(figure, 15, p.PAPER, True), topright=(card.right - PAD, y))
        put(surface, label(name, 15, p.PAPER, False, room - right.w - 8), topleft=(card.left + PAD, y))
    put(surface, label(advice, 12, p.MUTED, False, room), midbottom=(card.centerx, card.bottom - 11))
