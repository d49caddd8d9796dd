"""The rendering of the templates beside this file. A page needs no other file, and users' text stays text."""

import re
from functools import cache
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from rodeo_env.rules import STEPS, Action
from rodeo_env.utils import percent, printable, rounds


def render(template: str, **variables: object) -> str:
    """Return the HTML of the template with this file name, filled in with the variables."""
    return _environment().get_template(template).render(variables)


@cache
def _environment() -> Environment:
    """Return the Jinja environment, which escapes every value and has the filters that the templates use."""
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "percent": percent,
        "rounds": rounds,
        "printable": printable,
        "cells": np.argwhere,
        "angle_and_length": _angle_and_length,
        "with_code": _with_code,
    }
    return environment


def _with_code(message: str) -> Markup:
    """Escape a message for HTML, and set the parts between backticks as code."""
    escaped = str(escape(message))  # as Markup, it would escape the tags that are put into it
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped))


def _angle_and_length(move: str) -> tuple[int, float]:
    """Return the angle of the named move in degrees, clockwise from east, and its length in cells."""
    down, right = STEPS[Action[move]]
    degrees = np.degrees(np.arctan2(down, right))
    length = float(np.hypot(down, right))
    return round(degrees), round(length, 2)
