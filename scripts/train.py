"""`rodeo train`: train one agent, ours or a user's, on a corral or on a set of levels."""

import operator
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Annotated, Any, Generic, TypeVar

import tyro

from rodeo_agents.common.registry import AGENTS, require_installed
from rodeo_agents.settings import LevelsPPOSettings, PlannerSettings, Settings
from rodeo_agents.studies import AgentSpec, agent_specs_of, games_of
from rodeo_agents.user_code import DEFAULT_STEPS
from rodeo_env.core import Game
from rodeo_env.envs import LevelSet
from rodeo_env.utils import InputError
from rodeo_scripts.cli.command import run_command
from rodeo_scripts.cli.experiment import FolderOptions, run_and_print
from rodeo_scripts.cli.options import GameOptions, Main, Observation, RuleOptions

DESCRIPTION = (
    "Train one agent, save it and score it. `rodeo train ppo --help` lists an agent's options.\n\n"
    "To train on generated levels and score on unseen ones, see `rodeo train ppo --levels N --help`.\n\n"
    "To train a learner of your own, see `rodeo train file.py:name --help`."
)
AnySettings = TypeVar("AnySettings", bound=Settings)
# The name of each learner that trains on a corral, by the class of its settings.
LEARNERS: dict[Any, str] = {
    entry.settings_class: kind for kind, entry in AGENTS.items() if entry.settings_class and kind != "levels-ppo"
}
# The class of the settings of each learner that can train on a set of levels, by its name.
ON_LEVELS = {"ppo": LevelsPPOSettings, "planner": PlannerSettings}
USER_AGENT_PATTERN = re.compile(r"\.py$|\.ipynb$|\.npy$|:\w+$", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Options(FolderOptions, GameOptions, Generic[AnySettings]):
    """Train one agent, save it in --out, and score it exactly."""

    settings: Annotated[AnySettings, tyro.conf.arg(name="")]
    seed: int = 0
    """The random seed. The same seed gives the same agent."""


@dataclass(frozen=True, kw_only=True)
class UserAgentOptions(FolderOptions, GameOptions):
    """Train a learner of your own, save its policy in --out, and score it. Its file is run with your permissions."""

    steps: int = DEFAULT_STEPS
    """The training budget in env steps, which is passed to your learner's `learn`."""
    seed: int = 0
    """The random seed. It is passed to your function, and seeds the envs and the global random generators."""
    observation: Observation = None
    main: Main = None


@dataclass(frozen=True, kw_only=True)
class LevelsOptions(FolderOptions, RuleOptions, Generic[AnySettings]):
    """Train on a set of generated levels, save the agent in --out, and score it exactly on others that it never saw."""

    levels: int
    """Train on this many of RodeoProcgen-v0's levels, starting from level 0."""
    size: int = 7
    """The number of rows and of columns in each level."""
    kind: tuple[str, ...] = ("open",)
    """One or more of open, rooms and maze. The levels cycle through the kinds that you give."""
    test_levels: int | None = None
    """How many unseen levels of each kind to score on. By default 1000, or fewer if the budget is under a million
    steps."""
    corral: str | None = None
    """Not allowed with --levels. By default the agent plays only generated levels; to try it on a corral afterwards,
    give --corral to rodeo evaluate or rodeo watch."""
    settings: Annotated[AnySettings, tyro.conf.arg(name="")]
    seed: int = 0
    """The random seed. The same seed gives the same agent."""


def run(options: Options[Any]) -> None:
    """Train one of our learners on a corral. The class of the settings says which learner."""
    kind = LEARNERS[type(options.settings)]
    require_installed(kind)
    make_specs = partial(agent_specs_of, [options.settings])
    _train([options.game()], make_specs, options)


def run_on_levels(kind: str, options: LevelsOptions[Any]) -> None:
    """Train one of our learners on a set of generated levels."""
    if kind not in ON_LEVELS:
        raise InputError(
            f"--levels is for ppo and planner; for a learner of your own, use rodeo compare --levels {options.levels}"
        )
    require_installed(kind)
    corrals = None if options.corral is None else [options.corral]
    levels = games_of(corrals, options.rules, None, options.levels, size=options.size, kind=options.kind)
    make_specs = partial(agent_specs_of, [options.settings], on_levels=True)
    _train(levels, make_specs, options, options.test_levels)


def run_user_agent(name: str, options: UserAgentOptions) -> None:
    """Train the learner in a user's file or module on a corral."""
    make_specs = partial(agent_specs_of, [name], options.steps, options.observation, main=options.main)
    _train([options.game()], make_specs, options)


def _train(
    games: Sequence[Game] | LevelSet,
    make_specs: Callable[[], list[AgentSpec]],
    options: Options[Any] | LevelsOptions[Any] | UserAgentOptions,
    test_levels: int | None = None,
) -> None:
    """Run the training as a study of one agent with one seed, and print its results."""
    run_and_print(options, make_specs, job="train", games=games, seeds=[options.seed], test_levels=test_levels)


def _learner_subcommands() -> Any:
    """Return a union of `Options`, which tyro shows as a subcommand for each of our learners."""
    generic_options: Any = Options  # mypy allows no subscript that is known only at run time
    subcommands = []
    for settings_class, kind in LEARNERS.items():
        subcommand = tyro.conf.subcommand(kind, description=settings_class.__doc__)
        subcommands.append(Annotated[generic_options[settings_class], subcommand])
    return reduce(operator.or_, subcommands)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `rodeo train`. Its options depend on the agent, which comes first, and on whether --levels is given."""
    if arguments is None:
        arguments = sys.argv[1:]
    agent = arguments[0] if arguments else ""
    if USER_AGENT_PATTERN.search(agent):
        run_command("train", UserAgentOptions, partial(run_user_agent, agent), arguments, skipped=1)
    elif any(re.match(r"--levels($|=)", word) for word in arguments):
        generic_options: Any = LevelsOptions
        settings_class = ON_LEVELS.get(agent, PlannerSettings)  # `run_on_levels` refuses any other agent
        run_command("train", generic_options[settings_class], partial(run_on_levels, agent), arguments, skipped=1)
    else:
        if agent not in (*LEARNERS.values(), "-h", "--help"):
            arguments = []  # tyro's error for a missing agent lists the agents
        run_command("train", _learner_subcommands(), run, arguments, description=DESCRIPTION)


if __name__ == "__main__":
    main()
