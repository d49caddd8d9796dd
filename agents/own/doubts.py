"""Signs that a user's policy is not being scored as its author played it."""

import ast
import copy
from contextlib import suppress
from types import FunctionType
from typing import Any

import numpy as np

from rodeo_env.adapters import are_same, is_model, reachable, steps_trained
from rodeo_env.utils import InputError, is_users

TRIAL_STEPS = 16


def is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "'__main__'" in ast.dump(node.test)


def left_blank(module: Any, source: Any, policy: Any) -> str | None:
    """A variable that the policy reads, that is still blank, and that the code under the main guard would reach."""
    guards = list(filter(is_main_guard, ast.parse(source).body))
    named = [vars(module).get(node.id) for guard in guards for node in ast.walk(guard) if isinstance(node, ast.Name)]
    read = reachable([policy]) if guards else []
    reached = reachable(named, stops=[each for each in read if isinstance(each, FunctionType)])
    both = set(map(id, read)) & set(map(id, reached))
    return next((name for name, value in vars(module).items() if id(value) in both and _is_blank(value)), None)


def _is_blank(value: Any) -> bool:
    if is_model(value):
        return not steps_trained(value)
    if isinstance(value, dict):
        return not value
    if isinstance(value, list | np.ndarray):
        with suppress(ValueError, TypeError):
            return len(np.unique(np.asarray(value, float))) <= 1
        return False
    held = getattr(value, "__dict__", {}).values() if is_users(type(value)) else ()
    return any(_is_blank(each) for each in held if isinstance(each, dict | list | np.ndarray) or is_model(each))


def require_no_change(stand_in: Any, env: Any) -> None:
    """`stand_in` has `reset` and `step` and steps `env`, but is no wrapper that a score could be taken through."""
    outer, inner = copy.deepcopy(stand_in), copy.deepcopy(env)
    with suppress(TypeError, AttributeError, LookupError):  # it is then no stand-in for an env
        for each in (outer, inner):
            each.reset()
        for action in range(TRIAL_STEPS):
            theirs, ours = outer.step(action % 8), inner.step(action % 8)
            if not are_same(theirs[0], ours[0]):
                raise InputError(
                    f"it trained through {type(stand_in).__name__}, which changes the observations or the actions "
                    "and is no wrapper of Gymnasium's; derive that class from gymnasium.Wrapper"
                )
            if any(ours[2:4]):
                break
