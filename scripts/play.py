"""`rodeo play`: let a person play in a window."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rodeo_env.utils import InputError, whole_number
from rodeo_scripts.cli.command import run_command
from rodeo_scripts.cli.options import GameOptions
from rodeo_scripts.window.duelling import Duelling
from rodeo_scripts.window.playing import Playing
from rodeo_scripts.window.screen import require_display


@dataclass(frozen=True, kw_only=True)
class Options(GameOptions):
    """Play in a window, with the exact solution as your coach. The window lists its keys."""

    seed: int | None = None
    """The seed of the bull's random moves. By default a new one each time."""
    duel: Literal["robot", "bull"] | None = None
    """Play this side of the duel, a two-player version of the game, against a perfect opponent. By default you are the
    robot, and the bull moves at random by the usual rules."""
    free_bull: bool = True
    """In the duel, let the bull make any open move. With --no-free-bull it must charge when it sees the robot."""


def run(options: Options) -> None:
    """Open the window for the game or the duel, and return when it is closed."""
    game = options.game()
    seed = secrets.randbits(32) if options.seed is None else whole_number("seed", options.seed)
    if not options.free_bull and not options.duel:
        raise InputError("--no-free-bull is for the duel; add --duel robot or --duel bull")
    require_display("`rodeo watch --record FILE.gif` records an agent's game without one")
    if options.duel:
        Duelling(game, options.duel, options.free_bull).run()
    else:
        Playing(game, seed).run()


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `rodeo play` with these arguments, or else with those of this process."""
    run_command("play", Options, run, arguments)


if __name__ == "__main__":
    main()
