"""The options that the commands spell alike."""

from dataclasses import dataclass, make_dataclass
from typing import Annotated, Any

import tyro

from rodeo_env.core import CorralLike, Game
from rodeo_env.rules import OPTIONS
from rodeo_env.solver import Solution, solve
from rodeo_scripts.cli.progress import bars

USUAL_TIMEOUT = 300.0

Switch = Annotated[bool, tyro.conf.FlagCreatePairsOff]
Observation = Annotated[
    str | None,
    tyro.conf.arg(
        metavar="KIND",
        help="What agents of your own are shown, unless their file says: cells, index, features or grid. "
        "By default cells.",
    ),
]
Main = Annotated[
    bool | None,
    tyro.conf.arg(help="Whether a script's `if __name__ == '__main__'` block is run before its policy is taken."),
]


def _rule_options(from_agent: bool) -> Any:
    """The rules' options as a dataclass for tyro. With `from_agent`, one that is left out is None."""
    fields = []
    for name, option in OPTIONS.items():
        kind: Any = type(option.default)
        meaning, default = option.metadata["meaning"], option.default
        if from_agent:
            kind = kind | None
            meaning = f"{meaning} By default the saved agent's or policy's, or {default}."
            default = None
        elif default is False:
            kind = Switch
        fields.append((name, Annotated[kind, tyro.conf.arg(help=meaning)], default))
    return make_dataclass("Rules", fields, frozen=True, kw_only=True)


_Rules: Any = _rule_options(from_agent=False)
_RulesOrAgents: Any = _rule_options(from_agent=True)


@dataclass(frozen=True, kw_only=True)
class RuleOptions(_Rules):
    @property
    def rules(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in OPTIONS}

    def game_on(self, corral: CorralLike) -> Game:
        return Game(corral, **self.rules)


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
class AgentGameOptions(_RulesOrAgents):
    """For commands that take a saved agent: what is left out comes from that agent's own game."""

    corral: str | None = None
    """A built-in name, classic-N for odd N, or a file. By default the saved agent's or policy's, or classic."""

    observation: Observation = None
    main: Main = None

    @property
    def rules(self) -> dict[str, Any]:
        """The keywords of `Game` that were given."""
        return {name: value for name in ("corral", *OPTIONS) if (value := getattr(self, name)) is not None}
