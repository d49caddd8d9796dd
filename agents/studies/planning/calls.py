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


def as_python(value: Any) -> str:
    """An object that has no name, such as a lambda, is shown in angle brackets."""
    if isinstance(value, Settings):
        changed = {f.name: getattr(value, f.name) for f in fields(value) if getattr(value, f.name) != f.default}
        return call(f"rodeo_agents.settings.{type(value).__name__}", **changed)
    if isinstance(value, Game):
        return call("rodeo_env.Game", value.corral, **value.options)
    if isinstance(value, Corral):
        return call("rodeo_env.Corral", value.rows, value.name)
    if isinstance(value, partial):
        return call("functools.partial", value.func, *value.args, **value.keywords)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {as_python(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.size <= 100):
        return f"[{', '.join(map(as_python, value))}]"
    if inspect.isfunction(value) or inspect.isclass(value):
        return f"{value.__module__}.{value.__qualname__}".removeprefix("__main__.")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    return repr(value) if isinstance(value, str | int | float | None) else f"<{type(value).__name__}>"


def call(name: str, /, *arguments: Any, **keywords: Any) -> str:
    return f"{name}({', '.join([*map(as_python, arguments), *(f'{k}={as_python(v)}' for k, v in keywords.items())])})"
