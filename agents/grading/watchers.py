"""What is noted of a user's code while it runs in a process of its own: its time, and its calls of our solver."""

import sys
import threading
import time
import traceback
import types
from collections.abc import Callable
from functools import wraps
from typing import Any

from rodeo_agents.base import Agent
from rodeo_agents.own import Program
from rodeo_env import adapters, solver
from rodeo_env.utils import InputError

TICK_SECONDS = 0.01
SOLVING = ("solve", "cached_solution", "discounted_solution", "horizon_optimum")


def watch_time(
    program: Program, timeout: float, beat: Callable[[], None], give_up: Callable[[Exception], None]
) -> None:
    """Only the time in which one of the user's own frames is on this thread's stack counts, less that of imports."""
    thread = threading.get_ident()

    def watch() -> None:
        used, last = 0.0, time.monotonic()
        while True:
            time.sleep(TICK_SECONDS)
            beat()
            frames = [frame for frame, _ in traceback.walk_stack(sys._current_frames()[thread])]
            own = [frame for frame in frames if program.room.holds(frame.f_code.co_filename)]
            now = time.monotonic()
            used, last = used + (now - last) * (bool(own) and not program.room.is_importing), now
            if used > timeout and own:
                place = types.TracebackType(None, own[0], own[0].f_lasti, own[0].f_lineno)
                give_up(InputError(f"it timed out after {timeout:g} seconds").with_traceback(place))

    threading.Thread(target=watch, daemon=True).start()


def watch_calls() -> set[str]:
    """The set gains a name whenever code that is not ours calls the solver, or any code builds one of our agents."""
    called: set[str] = set()

    def noting(function: Any, name: Callable[..., str | None]) -> Any:
        @wraps(function)
        def noted(*arguments: Any, **keywords: Any) -> Any:
            called.update(filter(None, [name(*arguments)]))
            return function(*arguments, **keywords)

        return noted

    def solving(*_: Any) -> str | None:
        return None if sys._getframe(2).f_globals.get("__name__", "").startswith("rodeo_") else "solve"

    for package, name in [(adapters, "solve"), *((solver, name) for name in SOLVING)]:
        setattr(package, name, noting(getattr(package, name), solving))
    Agent.__init__ = noting(Agent.__init__, lambda agent, *_: type(agent).__name__)  # type: ignore[method-assign]
    return called
