"""The handling of an agent's `reset`, which is neither called nor ignored until the user has said which."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from types import FunctionType
from weakref import ProxyTypes

from rodeo_env.adapters.inspection.references import variables_of
from rodeo_env.adapters.protocol import Reset
from rodeo_env.adapters.reading.wrapped_env import is_env
from rodeo_env.utils import InputError, NotExactError, is_users, signature_of

# The usual names of what is called between episodes, such as `reset_hidden`, `new_episode` and `on_episode_end`.
_VERB = "(new|start|begin|init|end|finish)"
BEGINS_EPISODE = re.compile(
    rf"reset(?!_parameters)\w*|restart|init_(hidden|state)|(on_)?({_VERB}_?(episode|game)|episode_?({_VERB}|reset))",
    re.IGNORECASE,
)


def require_reset_stated(agent: object, reset: Reset) -> None:
    """Unless `reset=` was given, refuse an agent that has a `reset` or the like, and a function that uses one."""
    if reset is not None:
        return
    if reset_method(agent):
        raise _unstated_reset_error("the agent has a `reset`, which", "True")
    named_objects = [("agent", owner_of(agent)), *_objects_used_by(agent).items()]
    for name, used in named_objects:
        if not is_users(type(used)) or is_env(used):
            continue
        for method in filter(BEGINS_EPISODE.fullmatch, dir(type(used))):
            if callable(getattr(type(used), method)):
                raise _unstated_reset_error(f"the policy uses `{name}`, whose `{method}`", f"{name}.{method}")


def _unstated_reset_error(subject: str, value: str) -> NotExactError:
    advice = f"pass `reset={value}` if that begins an episode, or `reset=False` if it must not be called"
    return NotExactError(
        f"{subject} is called only if you say so",
        f"{advice}. An agent with memory also needs `simulate`, since it has no exact score",
        f"{advice}; and {NotExactError.BY_POSITION}",
    )


def episode_starter(agent: object, reset: Reset) -> Callable[[], object] | None:
    """Return the function to call as each episode begins, according to the user's `reset=`.

    The result is None if nothing is to be called. An error is raised if `reset=` is needed and was left out, or is
    True for an agent with no `reset` that can be called without arguments.
    """
    require_reset_stated(agent, reset)
    if callable(reset):
        return reset
    if not reset:
        return None
    method = reset_method(agent)
    if method is None:
        raise InputError(
            "reset=True needs an agent with a method `reset`; pass the function, as in `reset=agent.begin`"
        )
    try:
        signature_of(method).bind()
    except TypeError:
        raise InputError("the agent's `reset` needs arguments; pass `reset=lambda: agent.reset(...)`") from None
    return method


def reset_method(agent: object) -> Callable[..., object] | None:
    """Return the `reset` of the agent, or of the object whose method it is."""
    method = getattr(owner_of(agent), "reset", None)
    return method if callable(method) else None


def owner_of(function: object) -> object:
    """Return the object whose method this is, looking through any `partial`. Anything else is returned as it is."""
    while isinstance(function, partial):
        function = function.func
    return function.__self__ if inspect.ismethod(function) else function


def _objects_used_by(policy: object) -> dict[str, object]:
    """Return by name the objects that a user's function refers to, itself or through other functions."""
    objects: dict[str, object] = {}
    pending: list[tuple[str, object]] = [("agent", policy)]
    seen_ids = set()
    while pending:
        name, value = pending.pop()
        if id(value) in seen_ids or type(value) in ProxyTypes:
            continue
        seen_ids.add(id(value))
        if isinstance(value, partial):
            pending += [("agent", part) for part in (value.func, *value.args)]
            pending += value.keywords.items()
        elif isinstance(value, FunctionType):
            pending += variables_of(value).items()
        elif inspect.ismethod(value):
            objects[f"{name}.__self__"] = value.__self__
        else:
            objects[name] = value
    return objects
