"""The parts of our HTML pages. A page needs no other file, and users' text in it stays text."""

from collections.abc import Iterable, Sequence
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rodeo_env.core import Corral
from rodeo_env.rules import STEPS, Action
from rodeo_env.utils import html_table, percent, plain, rounds

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 90rem;
       margin: 1.5rem auto; padding: 0 clamp(.8rem, 3vw, 2.5rem); overflow-wrap: break-word }
h1 { font-size: 1.5rem; margin: 0 }
h2 { font-size: 1.2rem; margin: 2.5rem 0 0; padding-top: 1rem; border-top: 2px solid #222 }
.verdict { font-size: 1.2rem; margin: .6rem 0; max-width: 60rem }
nav a { display: inline-block; margin: 0 .4rem .4rem 0; padding: .15rem .7rem; border-radius: 1rem;
        background: #f5f3ee; color: inherit; text-decoration: none }
.scroll { overflow-x: auto; margin: .8rem 0 }
table { font-size: .85rem; border-collapse: collapse; font-variant-numeric: tabular-nums; width: 100% }
th, td { padding: .3rem .6rem; text-align: right; border-bottom: 1px solid #ddd; white-space: nowrap }
th { vertical-align: bottom; white-space: normal }
th:first-child, td:first-child { text-align: left; position: sticky; left: 0; background: #fff }
.plots { display: grid; gap: 1rem 1.5rem; margin: 1rem 0;
         grid-template-columns: repeat(auto-fill, minmax(min(100%, 17rem), 1fr)) }
.plots.wide { grid-template-columns: repeat(auto-fill, minmax(min(100%, 30rem), 1fr)) }
figure { margin: 0; min-width: 0 }
img { width: 100% }
figcaption, .legend { color: #555; font-size: .85rem; max-width: 60rem }
summary { cursor: pointer; font-size: .9rem }
pre { background: #f5f3ee; padding: .7rem; white-space: pre-wrap; overflow-wrap: anywhere }
.failed { color: #a12a00 }
.boards { display: grid; gap: 1.2rem; margin: 1rem 0; grid-template-columns: repeat(auto-fill, minmax(15rem, 1fr)) }
svg { width: 100%; max-height: 24rem; font: .42px system-ui, sans-serif; text-anchor: middle }
.text td, .text th { text-align: left; white-space: normal; vertical-align: top }
"""
MADE, BEST = "#D55E00", "#0072B2"
KEY = (
    "B is the bull, R the robot and P a pen. A cell is (row, column). The orange arrow is the move that was made, and "
    "the blue one is a best move."
)


def page(title: str, parts: Iterable[str]) -> str:
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{escape(title)}</title>'
    top = f'<!doctype html>\n<html lang="en"><head>{head}<style>{STYLE}</style></head><body><h1>{escape(title)}</h1>'
    return "\n".join([top, *parts, "</body></html>\n"])


def table(rows: Sequence[Sequence[str]]) -> str:
    return f"<div class=scroll>{html_table(rows)}</div>"


def legend(words: str) -> str:
    return f"<p class=legend>{escape(words)}</p>"


def mistakes_drawn(boards: Iterable[tuple[Corral, dict[str, Any], str]]) -> str:
    """Each mistake on its corral, with some words before its caption."""
    figures = []
    for corral, mistake, words in boards:
        caption = (
            f"{words}With the bull on {tuple(mistake['bull'])} and the robot on {tuple(mistake['robot'])}, it moves "
            f"{mistake['move']} and not {mistake['best_move']}. That loses {mistake['lost']:.3g} rounds an episode."
        )
        figures.append(f"<figure>{_board(corral, mistake)}<figcaption>{escape(caption)}</figcaption></figure>")
    return f"{legend(KEY)}<div class=boards>{''.join(figures)}</div>"


def _board(corral: Corral, mistake: dict[str, Any]) -> str:
    """Drawn as SVG, since a class of hundreds would wait minutes for Matplotlib."""
    height, width = corral.shape

    def squares(grid: np.ndarray, colour: str) -> str:
        return f'<path fill="{colour}" d="{"".join(f"M{x} {y}h1v1h-1z" for y, x in np.argwhere(grid))}"/>'

    def label(row: float, column: float, words: Any, colour: str = "#555") -> str:
        return f'<text x="{column + 0.5}" y="{row + 0.65}" fill="{colour}">{words}</text>'

    def arrow(move: str, colour: str) -> str:
        (row, column), (down, right) = mistake["robot"], STEPS[Action[move]]
        turn = f"translate({column + 0.5} {row + 0.5}) rotate({np.degrees(np.arctan2(down, right)):.0f})"
        tip = np.hypot(down, right) + 0.1
        shape = f'<path d="M0 -.07H{tip - 0.35:.2f}v-.15l.35 .22l-.35 .22v-.15H0z" fill="{colour}" transform="{turn}"/>'
        return shape if down or right else f'<circle r=".45" fill="{colour}" transform="{turn}"/>'

    def player(name: str, colour: str) -> str:
        row, column = mistake[name]
        return f'<circle cx="{column + 0.5}" cy="{row + 0.5}" r=".34" fill="{colour}"/>' + label(
            row, column, name[0].upper(), "#fff"
        )

    every = -(-max(height, width) // 15)
    lines = "".join(f"M0 {y}h{width}" for y in range(height + 1)) + "".join(
        f"M{x} 0v{height}" for x in range(width + 1)
    )
    parts = [
        f'<rect width="{width}" height="{height}" fill="#f7f1e1"/>',
        f'<path d="{lines}" stroke="#d8cfb8" stroke-width=".03"/>',
        squares(corral.walls, "#5b5548") + squares(corral.pens, "#9fd49f"),
        *(label(row, column, "P") for row, column in np.argwhere(corral.pens)),
        *(label(row, -0.9, row) for row in range(0, height, every)),
        *(label(-0.9, column, column) for column in range(0, width, every)),
        player("bull", "#7a3b10")
        + arrow(mistake["best_move"], BEST)
        + arrow(mistake["move"], MADE)
        + player("robot", "#222"),
    ]
    return f'<svg role="img" viewBox="-.8 -.8 {width + 0.9} {height + 0.9}">{"".join(parts)}</svg>'


def render(template: str, **names: object) -> str:
    return _templates().get_template(template).render(names)


@cache
def _templates() -> Environment:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {
        "percent": percent,
        "rounds": rounds,
        "printable": plain,
        "cells": np.argwhere,
        "heading": _heading,
    }
    return templates


def _heading(move: str) -> tuple[int, float]:
    """A move's angle in degrees, and its length in cells."""
    down, right = STEPS[Action[move]]
    return round(np.degrees(np.arctan2(down, right))), round(float(np.hypot(down, right)), 2)
