"""Checks on users' arguments. Each error names the argument."""

import operator
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from rodeo_env.utils.errors import InputError, UnknownKeywordError


def whole_number(name: str, value: object, least: int = 0, most: int | None = None) -> int:
    """Return the argument `name` as an int, or refuse it unless it is a whole number from `least` to `most`."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    span = f"from {least:,}" if most is None else f"from {least:,} to {most:,}"
    raise InputError(f"{name} must be a whole number {span}, not {value!r}")


def number_between(name: str, value: object, least: float, most: float) -> float:
    """Return the argument `name` as a float, or refuse it unless it is a number from `least` to `most`."""
    if isinstance(value, Real) and not isinstance(value, bool) and least <= float(value) <= most:
        return float(value)
    raise InputError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}")


def flag(name: str, value: object) -> bool:
    """Return the argument `name` as a bool, or refuse it unless it is True or False."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise InputError(f"{name} must be True or False, not {value!r}")


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    """Return the argument `name`, or refuse it unless it is one of the choices."""
    if isinstance(value, str) and value in choices:
        return value
    raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def refuse_keywords(given: Iterable[str], known: Collection[str]) -> None:
    """Raise `UnknownKeywordError` for the first given keyword that is not a known one."""
    for name in given:
        if name not in known:
            raise UnknownKeywordError(f"unexpected keyword argument {name!r}; the keywords are {', '.join(known)}")


def action_number(action: Any, n_actions: int) -> int:
    """Return an action as an int, or refuse it. It may be a Python int, a numpy int or a 0-d array."""
    try:
        number = operator.index(action)
    except TypeError:
        number = -1
    if not 0 <= number < n_actions or isinstance(action, bool):
        raise InputError(f"action must be a whole number from 0 to {n_actions - 1}, not {action!r}")
    return number
