"""Our HTML pages, which are the templates beside this file. A page needs no other file, and users' text stays text."""

import re
from functools import cache
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from rodeo_env.rules import STEPS, Action
from rodeo_env.utils import percent, printable, rounds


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
        "printable": printable,
        "cells": np.argwhere,
        "heading": _heading,
        "with_code": _with_code,
    }
    return templates


def _with_code(message: str) -> Markup:
    """Set what a message has between backticks as code."""
    escaped = str(escape(message))  # as Markup, it would escape the tags that are put into it
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped))


def _heading(move: str) -> tuple[int, float]:
    """A move's angle in degrees, and its length in cells."""
    down, right = STEPS[Action[move]]
    return round(np.degrees(np.arctan2(down, right))), round(float(np.hypot(down, right)), 2)
