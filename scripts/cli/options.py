"""The options that the commands spell alike."""

from dataclasses import dataclass
from typing import Annotated

import tyro

from rodeo_env.core.corral import CorralLike
from rodeo_env.core.game import Game
from rodeo_env.solver.solution import Solution
from rodeo_env.solver.value_iteration import solve
from rodeo_scripts.cli.progress import bars

Switch = Annotated[bool, tyro.conf.FlagCreatePairsOff]


@dataclass(frozen=True, kw_only=True)
class RuleOptions:
    sight: int = 2
    """How many rows and columns the bull can see."""
    can_wait: Switch = False
    """The robot may stay where it is."""
    cut_corners: bool = True
    """The robot may pass a wall's corner diagonally."""
    lethal: Switch = False
    """A bull next to the robot crushes it."""

    def game_on(self, corral: CorralLike) -> Game:
        return Game(corral, self.sight, self.can_wait, self.cut_corners, self.lethal)


@dataclass(frozen=True, kw_only=True)
class GameOptions(RuleOptions):
    corral: str = "classic"
    """A built-in name, classic-N for odd N, or a file."""

    def game(self) -> Game:
        return self.game_on(self.corral)


@dataclass(frozen=True, kw_only=True)
class SolveOptions(GameOptions):
    tolerance: float = 1e-9
    """The proved bound on every finite value's relative error."""
    discount: float | None = None
    """Weigh round t by discount ** t, as a discounted learner does."""
    horizon: int | None = None
    """Stop after this many rounds, as a time-limited learner does."""

    def solve(self, game: Game) -> Solution:
        with bars() as shown:
            return solve(
                game, self.tolerance, discount=self.discount, horizon=self.horizon, progress=shown.solving(game)
            )


@dataclass(frozen=True, kw_only=True)
class AgentGameOptions:
    """For commands that take a saved agent: what is left out comes from that agent's own game."""

    corral: str | None = None
    """A built-in name, classic-N for odd N, or a file. By default the saved agent's, or classic."""
    sight: int | None = None
    """How many rows and columns the bull can see. By default the saved agent's, or 2."""
    can_wait: bool | None = None
    """The robot may stay where it is."""
    cut_corners: bool | None = None
    """The robot may pass a wall's corner diagonally, as it does by default."""
    lethal: bool | None = None
    """A bull next to the robot crushes it."""

    def game(self, default: Game) -> Game:
        given = {name: value for name in default.options if (value := getattr(self, name)) is not None}
        return Game(default.corral if self.corral is None else self.corral, **default.options | given)
