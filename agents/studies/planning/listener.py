"""How an experiment tells its caller what is going on, since it prints nothing itself."""

from typing import Protocol

from rodeo_env.core import Game
from rodeo_env.solver import Progress


class Listener(Protocol):
    def note(self, message: str) -> None:
        """Something that the user should know, in one line."""

    def show(self, name: str, done: float, total: float | None, remark: str) -> None:
        """How far one run has got."""

    def solving(self, game: Game) -> Progress | None:
        """What to tell of the exact work on a game."""


class Silence(Listener):
    def note(self, message: str) -> None:
        pass

    def show(self, name: str, done: float, total: float | None, remark: str) -> None:
        pass

    def solving(self, game: Game) -> None:
        pass
