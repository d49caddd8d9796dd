"""The interface through which a study tells its caller what is going on, since it prints nothing itself."""

from typing import Protocol

from rodeo_env.core import Game
from rodeo_env.solver import Progress


class Listener(Protocol):
    """A receiver of a study's notes and progress."""

    def note(self, message: str) -> None:
        """Tell the user something that they should know, in one line."""

    def show(self, name: str, done: float, total: float | None, remark: str) -> None:
        """Show how far a run, or another slow step, has got."""

    def solving(self, game: Game) -> Progress | None:
        """Return the callback for the solver's progress on this game, if one is wanted."""


class Silence(Listener):
    """A listener that ignores everything."""

    def note(self, message: str) -> None:
        pass

    def show(self, name: str, done: float, total: float | None, remark: str) -> None:
        pass

    def solving(self, game: Game) -> None:
        pass
