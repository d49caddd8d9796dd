"""`rodeo compare`: train several agents, and score them all against T*."""

import ast
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

import tyro

from rodeo_agents.common.registry import AGENTS, TRAIN_EXTRA, require_installed
from rodeo_agents.settings import (
    DQNSettings,
    LevelsPPOSettings,
    MaskablePPOSettings,
    PlannerSettings,
    PPOSettings,
    QLearningSettings,
    Settings,
)
from rodeo_agents.studies import MOST_SEEDS, USUAL_AGENTS, USUAL_AGENTS_ON_LEVELS, agent_specs_of, games_of
from rodeo_env.envs import LevelSet
from rodeo_env.utils import InputError, whole_number
from rodeo_scripts.cli import output
from rodeo_scripts.cli.command import run_command
from rodeo_scripts.cli.experiment import FolderOptions, run_and_print
from rodeo_scripts.cli.options import Main, Observation, RuleOptions, Switch


@dataclass(frozen=True, kw_only=True)
class OwnOptions(FolderOptions, RuleOptions):
    """Train the learners, score every agent exactly against optimal play, print a table and draw the plots.

    A learner's settings are options too: `rodeo train ppo --help` lists PPO's, and `--ppo.learning-rate 0.001` sets one
    here.
    """

    corral: Annotated[tuple[str, ...] | None, tyro.conf.arg(metavar="CORRAL [CORRAL ...]")] = None
    """One or more boards, each a built-in name or a file. By default classic."""
    suite: str | None = None
    """Use a fixed set of games instead of --corral. `--suite core` runs on ten standard games. `--suite unseen` trains
    on generated levels, and scores on levels that were not used in training. By default no suite is used."""
    levels: int | None = None
    """Train on this many generated levels, and score on levels that were not used in training. By default --corral is
    used instead."""
    size: int | None = None
    """With --levels, the number of rows and of columns in each level. By default 7."""
    kind: Annotated[tuple[str, ...] | None, tyro.conf.arg(metavar="KIND [KIND ...]")] = None
    """With --levels, one or more of open, rooms and maze. By default open."""
    test_levels: int | None = None
    """How many unseen levels of each kind to score on. By default 1000, or fewer if the budget is under a million
    steps."""
    agents: tuple[str, ...] = USUAL_AGENTS
    """Any of value-iteration, q-learning, ppo, maskable-ppo, dqn, planner, heuristic and random, a saved agent's
    folder, a file from save_policy, or your own agent as file.py, file.py:name, package.module:name or table.npy.
    Python files are run with your permissions."""
    observation: Observation = None
    main: Main = None
    seeds: int = 1
    """How many seeds each learner is trained with."""
    seed: int = 0
    """The first seed."""
    steps: int | None = None
    """The training budget in env steps, for every learner that is not given one by an option such as --ppo.steps. By
    default each built-in learner has its own budget, and yours get a million steps."""
    sweep: tyro.conf.UseAppendAction[tuple[str, ...]] = ()
    """NAME=V1,V2 trains with each value of a built-in learner's setting, or of a keyword of the function or class that
    builds your agent. Repeat --sweep for each name."""
    baselines: Switch = False
    """Add Rodeo's published results for the same games and budget to the report."""
    jobs: int | None = None
    """How many runs to train at once. By default one for each core, or all the runs with --scheduler."""
    scheduler: str | None = None
    """The address of a Dask scheduler to send the runs to. By default they run on this machine."""


@dataclass(frozen=True, kw_only=True)
class OwnLevelsOptions(OwnOptions):
    """Train on a set of generated levels, score every agent exactly on others, print a table and draw the plots.

    A learner's settings are options too: `rodeo train ppo --levels N --help` lists PPO's,
    and `--ppo.learning-rate 0.001` sets one here.
    """

    agents: tuple[str, ...] = USUAL_AGENTS_ON_LEVELS
    """Any of ppo, planner, value-iteration, heuristic and random, a saved agent's folder, or your own."""


@dataclass(frozen=True, kw_only=True)
class Options(OwnOptions):
    """The command's own options, with every learner's settings."""

    q_learning: QLearningSettings = field(default_factory=QLearningSettings)
    ppo: PPOSettings = field(default_factory=PPOSettings)
    maskable_ppo: MaskablePPOSettings = field(default_factory=MaskablePPOSettings)
    dqn: DQNSettings = field(default_factory=DQNSettings)
    planner: PlannerSettings = field(default_factory=PlannerSettings)

    def settings(self, kind: str) -> Settings | None:
        """Return the settings of one of our learners, or None for any other agent."""
        if kind not in AGENTS:
            return None
        return getattr(self, kind.replace("-", "_"), None)


@dataclass(frozen=True, kw_only=True)
class LevelsOptions(OwnLevelsOptions, Options):
    """The options on a set of levels, with every learner's settings."""

    ppo: LevelsPPOSettings = field(default_factory=LevelsPPOSettings)


def run(options: Options) -> None:
    """Run the study and print its results. A learner whose library is not installed is left out, with a note.

    If that would leave no agent, the command is refused.
    """
    if options.corral == () or not options.agents:
        raise InputError("--corral and --agents each need at least one name")
    games = games_of(options.corral, options.rules, options.suite, options.levels, size=options.size, kind=options.kind)
    names = list(dict.fromkeys(options.agents))
    _refuse_unused_settings(options, names)
    missing = [name for name in names if name in AGENTS and not AGENTS[name].is_installed]
    if missing == names:
        require_installed(names[0])
    agents = {name: options.settings(name) or name for name in names if name not in missing}
    seed_count = whole_number("seeds", options.seeds, 1, MOST_SEEDS)
    seeds = range(options.seed, options.seed + seed_count)
    sweep = _parse_sweep(options.sweep)
    on_levels = isinstance(games, LevelSet)
    if missing:
        titles = " and ".join(AGENTS[name].title for name in missing)
        output.note(f"To add {titles}, {TRAIN_EXTRA}.")
    make_specs = partial(agent_specs_of, agents, options.steps, options.observation, sweep, on_levels, options.main)
    run_and_print(
        options,
        make_specs,
        job="compare",
        games=games,
        seeds=seeds,
        steps=options.steps,
        test_levels=options.test_levels,
        baselines=options.baselines,
        jobs=options.jobs,
        scheduler=options.scheduler,
    )


def _refuse_unused_settings(options: Options, names: list[str]) -> None:
    """Raise `InputError` if a setting is given for a learner that is not among these agents."""
    defaults = type(options)()
    for kind in AGENTS.keys() - names:
        if options.settings(kind) != defaults.settings(kind):
            raise InputError(f"a --{kind} option is given, but {kind} is not among the --agents; add it there")


def _parse_sweep(assignments: Sequence[str]) -> dict[str, list[Any]]:
    """Return the values to try for each setting, from arguments of the form NAME=V1,V2."""
    sweep: dict[str, list[Any]] = {}
    for assignment in assignments:
        name, _, listed = assignment.partition("=")
        name = name.strip()
        words = [word.strip() for word in listed.split(",")]
        if not name or not all(words):
            raise InputError(f"--sweep needs NAME=V1,V2, as in epsilon=0.1,0.4, not {assignment}")
        values = [_parse_value(word) for word in words]
        sweep.setdefault(name, []).extend(values)
    return sweep


def _parse_value(word: str) -> Any:
    """Read a word as a Python literal, or else as text. `true` and `false` are booleans, and 1e5 is an integer."""
    if word in ("true", "false"):
        return word == "true"
    try:
        value = ast.literal_eval(word)
    except (ValueError, SyntaxError):
        return word
    if isinstance(value, float) and "e" in word.lower() and value.is_integer():
        return int(value)
    return value


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `rodeo compare`. On a set of levels it has other options, since PPO has other settings there."""
    if arguments is None:
        arguments = sys.argv[1:]
    on_levels = re.search(r"(^| )--(levels[ =]|suite[ =]unseen)", " ".join(arguments))
    options_class: type[OwnOptions]
    if "--help" in arguments or "-h" in arguments:  # the learners' settings would bury the command's own options
        options_class = OwnLevelsOptions if on_levels else OwnOptions
    else:
        options_class = LevelsOptions if on_levels else Options
    run_command("compare", options_class, run, arguments)


if __name__ == "__main__":
    main()
