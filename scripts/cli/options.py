"""The options that several commands share. The docstring under each field is its text in --help."""

from dataclasses import dataclass, make_dataclass
from typing import Annotated, Any

import tyro

from rodeo_env.core import CorralLike, Game
from rodeo_env.rules import OPTIONS
from rodeo_env.solver import Solution, solve
from rodeo_scripts.cli.progress import bars

USUAL_TIMEOUT = 300.0  # seconds

Switch = Annotated[bool, tyro.conf.FlagCreatePairsOff]  # a flag that has no --no- form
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
    """Make a dataclass for tyro that has a field for each of the game's rules.

    With `from_agent`, a rule that is left out is None, so that a saved agent's own rule can be used.
    """
    fields = []
    for name, option in OPTIONS.items():
        field_type: Any = type(option.default)
        help_text = option.metadata["meaning"]
        default = option.default
        if from_agent:
            field_type = field_type | None
            help_text = f"{help_text} By default the saved agent's or policy's, or {default}."
            default = None
        elif default is False:
            field_type = Switch
        annotation = Annotated[field_type, tyro.conf.arg(help=help_text)]
        fields.append((name, annotation, default))
    return make_dataclass("Rules", fields, frozen=True, kw_only=True)


_Rules: Any = _rule_options(from_agent=False)
_RulesOrAgents: Any = _rule_options(from_agent=True)


@dataclass(frozen=True, kw_only=True)
class RuleOptions(_Rules):
    """The game's rules, without a corral."""

    @property
    def rules(self) -> dict[str, Any]:
        """The rules, as keywords of `Game`."""
        return {name: getattr(self, name) for name in OPTIONS}

    def game_on(self, corral: CorralLike) -> Game:
        """Return the game with these rules on a corral."""
        return Game(corral, **self.rules)


@dataclass(frozen=True, kw_only=True)
class GameOptions(RuleOptions):
    """A corral and the game's rules."""

    corral: str = "classic"
    """A built-in name, classic-N for odd N, or a file."""

    def game(self) -> Game:
        """Return the game that these options describe."""
        return self.game_on(self.corral)


@dataclass(frozen=True, kw_only=True)
class SolveOptions(GameOptions):
    """A game, and the solver's settings."""

    tolerance: float = 1e-9
    """The proved bound on every finite value's relative error."""
    discount: float | None = None
    """Weigh round t by discount ** t, as a discounted learner does."""
    horizon: int | None = None
    """Stop after this many rounds, as a time-limited learner does."""

    def solve(self, game: Game) -> Solution:
        """Solve a game with these settings, and show the progress."""
        with bars() as progress_bars:
            progress = progress_bars.solving(game)
            return solve(game, self.tolerance, discount=self.discount, horizon=self.horizon, progress=progress)


@dataclass(frozen=True, kw_only=True)
class AgentGameOptions(_RulesOrAgents):
    """The game's options for a command that takes a saved agent. Any that is left out comes from that agent's game."""

    corral: str | None = None
    """A built-in name, classic-N for odd N, or a file. By default the saved agent's or policy's, or classic."""

    observation: Observation = None
    main: Main = None

    @property
    def rules(self) -> dict[str, Any]:
        """The keywords of `Game` that were given."""
        values = {name: getattr(self, name) for name in ("corral", *OPTIONS)}
        return {name: value for name, value in values.items() if value is not None}
