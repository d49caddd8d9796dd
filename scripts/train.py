"""`rodeo train`"""

import operator
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Annotated, Any, Generic, TypeVar

import tyro

from rodeo_agents.common.registry import AGENTS, require_installed
from rodeo_agents.settings import LevelsPPOSettings, PlannerSettings, Settings
from rodeo_agents.studies import agent_specs_of, games_of
from rodeo_agents.user_code import DEFAULT_STEPS
from rodeo_env.utils import InputError
from rodeo_scripts.cli.command import run_command
from rodeo_scripts.cli.experiment import FolderOptions, run_and_print
from rodeo_scripts.cli.options import GameOptions, Main, Observation, RuleOptions

DESCRIPTION = (
    "Train one of these agents. `rodeo train ppo --levels N --help` is for corrals that it never saw, and "
    "`rodeo train file.py:name --help` for a learner of your own."
)
AnySettings = TypeVar("AnySettings", bound=Settings)
LEARNERS: dict[Any, str] = {
    entry.settings_class: kind for kind, entry in AGENTS.items() if entry.settings_class and kind != "levels-ppo"
}
ON_LEVELS = {"ppo": LevelsPPOSettings, "planner": PlannerSettings}


@dataclass(frozen=True, kw_only=True)
class Options(FolderOptions, GameOptions, Generic[AnySettings]):
    """Train one agent, save it in --out, and score it exactly."""

    settings: Annotated[AnySettings, tyro.conf.arg(name="")]
    seed: int = 0
    """The same seed gives the same agent."""


def run(options: Options[Any]) -> None:
    require_installed(LEARNERS[type(options.settings)])
    _train([options.game()], partial(agent_specs_of, [options.settings]), options)


def _train(games: Any, specs: Any, options: Any, test_levels: int | None = None) -> None:
    run_and_print(options, specs, job="train", games=games, seeds=[options.seed], test_levels=test_levels)


@dataclass(frozen=True, kw_only=True)
class OwnOptions(FolderOptions, GameOptions):
    """Train a learner of your own, save its policy in --out, and score it. Its file is run with your rights."""

    steps: int = DEFAULT_STEPS
    """The budget in env steps, which is passed to its `learn`."""
    seed: int = 0
    """It is passed to your function, and seeds the envs and the global random generators."""
    observation: Observation = None
    main: Main = None


@dataclass(frozen=True, kw_only=True)
class LevelsOptions(FolderOptions, RuleOptions, Generic[AnySettings]):
    """Train on a set of generated levels, save the agent in --out, and score it exactly on others that it never saw."""

    levels: int
    """It trains on this many of RodeoProcgen-v0's levels, from level 0."""
    size: int = 7
    """The side of each level."""
    kind: tuple[str, ...] = ("open",)
    """One or more of open, rooms and maze, which the levels take in turn."""
    test_levels: int | None = None
    """How many levels of each kind are scored. By default 1,000, or fewer for a budget of under a million steps."""
    corral: str | None = None
    """Not with --levels. To play it on a corral afterwards, give this to rodeo evaluate or rodeo watch."""
    settings: Annotated[AnySettings, tyro.conf.arg(name="")]
    seed: int = 0
    """The same seed gives the same agent."""


def run_on_levels(kind: str, options: LevelsOptions[Any]) -> None:
    if kind not in ON_LEVELS:
        raise InputError(
            f"--levels is for ppo and planner; for a learner of your own, use rodeo compare --levels {options.levels}"
        )
    require_installed(kind)
    corrals = None if options.corral is None else [options.corral]
    levels = games_of(corrals, options.rules, None, options.levels, size=options.size, kind=options.kind)
    _train(levels, partial(agent_specs_of, [options.settings], on_levels=True), options, options.test_levels)


def run_user_agent(name: str, options: OwnOptions) -> None:
    _train(
        [options.game()],
        partial(agent_specs_of, [name], options.steps, options.observation, main=options.main),
        options,
    )


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and re.search(r"\.py$|\.ipynb$|\.npy$|:\w+$", arguments[0], re.IGNORECASE):
        run_command("train", OwnOptions, partial(run_user_agent, arguments[0]), arguments, skipped=1)
        return
    if any(re.match(r"--levels($|=)", word) for word in arguments):
        on_levels: Any = LevelsOptions
        options = on_levels[ON_LEVELS.get(arguments[0], PlannerSettings)]
        run_command("train", options, partial(run_on_levels, arguments[0]), arguments, skipped=1)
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
