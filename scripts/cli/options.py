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
        help="The observation that your own agents get: cells, index, features or grid. "
        "By default the one that the agent's file names, or else cells.",
    ),
]
Main = Annotated[
    bool | None,
    tyro.conf.arg(
        help="Whether to run your script's `if __name__ == '__main__'` block before using its policy. "
        "By default the block is skipped, and the policy is then refused if its gap is over 100%."
    ),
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
            help_text = f"{help_text} By default as saved with the agent or policy file, or else {default}."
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
    """The board: a built-in name such as classic, classic-N for an odd size N, or a file."""

    def game(self) -> Game:
        """Return the game that these options describe."""
        return self.game_on(self.corral)


@dataclass(frozen=True, kw_only=True)
class SolveOptions(GameOptions):
    """A game, and the solver's settings."""

    tolerance: float = 1e-9
    """The largest relative error allowed in any finite value. The solver proves this bound."""
    discount: float | None = None
    """Weight round t by discount ** t, as a discounted learner does. By default there is no discount."""
    horizon: int | None = None
    """Count only this many rounds, as a time-limited learner does. By default there is no limit."""

    def solve(self, game: Game) -> Solution:
        """Solve a game with these settings, and show the progress."""
        with bars() as progress_bars:
            progress = progress_bars.solving(game)
            return solve(game, self.tolerance, discount=self.discount, horizon=self.horizon, progress=progress)


@dataclass(frozen=True, kw_only=True)
class AgentGameOptions(_RulesOrAgents):
    """The game's options for a command that takes a saved agent. Any that is left out comes from that agent's game."""

    corral: str | None = None
    """The board: a built-in name such as classic, classic-N for an odd size N, or a file. By default as saved with the
    agent or policy file, or else classic."""

    observation: Observation = None
    main: Main = None

    @property
    def rules(self) -> dict[str, Any]:
        """The keywords of `Game` that were given."""
        values = {name: getattr(self, name) for name in ("corral", *OPTIONS)}
        return {name: value for name, value in values.items() if value is not None}
