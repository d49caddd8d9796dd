"""`rodeo train`"""

import operator
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Annotated, Any, Generic, TypeVar

import tyro

from rodeo_agents.experiments import Plan, entrants
from rodeo_agents.own import DEFAULT_STEPS
from rodeo_agents.registry import AGENTS, require_installed
from rodeo_agents.settings import Settings
from rodeo_scripts.cli.command import run_command
from rodeo_scripts.cli.experiment import FolderOptions, run_and_print
from rodeo_scripts.cli.options import GameOptions, Observation

DESCRIPTION = "Train one of these agents, or a learner of your own: see `rodeo train file.py:name --help`."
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
    run_and_print("train", partial(Plan.of, [options.game()], {kind: options.settings}, [options.seed]), options)


@dataclass(frozen=True, kw_only=True)
class OwnOptions(FolderOptions, GameOptions):
    """Train a learner of your own, save its policy in --out, and score it. Its file is run with your rights."""

    steps: int = DEFAULT_STEPS
    """The budget in env steps, which is passed to its `learn`."""
    seed: int = 0
    """It is passed to your function, and seeds the envs and the global random generators."""
    observation: Observation = "cells"


def run_own(name: str, options: OwnOptions) -> None:
    agents = entrants([name], options.steps, options.observation)
    run_and_print("train", partial(Plan.of, [options.game()], agents, [options.seed]), options)


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and re.search(r"\.py$|\.npy$|:\w+$", arguments[0], re.IGNORECASE):
        run_command("train", OwnOptions, partial(run_own, arguments[0]), arguments, skipped=1)
        return
    if arguments and arguments[0] not in (*LEARNERS.values(), "-h", "--help"):
        arguments = []  # the error for no agent is the one that lists them
    generic: Any = Options
    choices = (
        Annotated[generic[settings], tyro.conf.subcommand(kind, description=settings.__doc__)]
        for settings, kind in LEARNERS.items()
    )
    run_command("train", reduce(operator.or_, choices), run, arguments, description=DESCRIPTION)


if __name__ == "__main__":
    main()
