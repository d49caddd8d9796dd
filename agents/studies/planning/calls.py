"""Write a call of `compare` as Python that makes the same study again."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np

from rodeo_agents.settings import Settings
from rodeo_env.core import Corral, Game

LARGEST_ARRAY_WRITTEN = 100  # elements


def call_as_python(name: str, /, *arguments: Any, **keywords: Any) -> str:
    """Return the source of a call of the function that has this name."""
    parts = [_as_python(argument) for argument in arguments]
    parts += [f"{keyword}={_as_python(value)}" for keyword, value in keywords.items()]
    return f"{name}({', '.join(parts)})"


def _as_python(value: Any) -> str:
    """Return source for a value. An object that has no name, such as a lambda, is shown in angle brackets."""
    if isinstance(value, Settings):
        return call_as_python(f"rodeo_agents.settings.{type(value).__name__}", **_changed_settings(value))
    if isinstance(value, Game):
        return call_as_python("rodeo_env.Game", value.corral, **value.options)
    if isinstance(value, Corral):
        return call_as_python("rodeo_env.Corral", value.rows, value.name)
    if isinstance(value, partial):
        return call_as_python("functools.partial", value.func, *value.args, **value.keywords)
    if isinstance(value, Mapping):
        items = [f"{key!r}: {_as_python(item)}" for key, item in value.items()]
        return "{" + ", ".join(items) + "}"
    is_small_array = isinstance(value, np.ndarray) and value.size <= LARGEST_ARRAY_WRITTEN
    if isinstance(value, list | tuple | range) or is_small_array:
        return f"[{', '.join(map(_as_python, value))}]"
    if inspect.isfunction(value) or inspect.isclass(value):
        return f"{value.__module__}.{value.__qualname__}".removeprefix("__main__.")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str | int | float | None):
        return repr(value)
    return f"<{type(value).__name__}>"


def _changed_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings that differ from their defaults."""
    changed = {}
    for field in fields(settings):
        value = getattr(settings, field.name)
        if value != field.default:
            changed[field.name] = value
    return changed
