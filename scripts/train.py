"""`rodeo train`"""

import operator
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Annotated, Any, Generic, TypeVar

import tyro

from rodeo_agents.experiments import Plan
from rodeo_agents.registry import AGENTS, require_installed
from rodeo_agents.settings import Settings
from rodeo_scripts.cli.command import run_command
from rodeo_scripts.cli.experiment import FolderOptions, run_and_print
from rodeo_scripts.cli.options import GameOptions

AnySettings = TypeVar("AnySettings", bound=Settings)
LEARNERS: dict[Any, str] = {entry.settings_class: kind for kind, entry in AGENTS.items() if entry.settings_class}


@dataclass(frozen=True, kw_only=True)
class Options(FolderOptions, GameOptions, Generic[AnySettings]):
    """Train one agent, save it in --out, and score it exactly."""

    settings: Annotated[AnySettings, tyro.conf.arg(name="")]
    seed: int = 0
    """The same seed gives the same agent."""


def run(options: Options[Any]) -> None:
    kind = LEARNERS[type(options.settings)]
    require_installed(kind)
    run_and_print("train", partial(Plan.of, [options.game()], {kind: options.settings}, options.seed, 1), options)


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] not in (*LEARNERS.values(), "-h", "--help"):
        arguments = []  # the error for no agent is the one that lists them
    generic: Any = Options
    choices = (
        Annotated[generic[settings], tyro.conf.subcommand(kind, description=settings.__doc__)]
        for settings, kind in LEARNERS.items()
    )
    run_command("train", reduce(operator.or_, choices), run, arguments)


if __name__ == "__main__":
    main()
