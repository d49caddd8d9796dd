"""`rodeo compare`"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from rodeo_agents.experiments import MOST_SEEDS, USUAL_AGENTS, Plan, entrants, suite_games
from rodeo_agents.registry import AGENTS, TRAIN_EXTRA, require_installed
from rodeo_agents.settings import DQNSettings, MaskablePPOSettings, PPOSettings, QLearningSettings, Settings
from rodeo_env.core import Game
from rodeo_env.utils import InputError, whole_number
from rodeo_scripts.cli import output
from rodeo_scripts.cli.command import run_command
from rodeo_scripts.cli.experiment import FolderOptions, run_and_print
from rodeo_scripts.cli.options import Observation, RuleOptions


@dataclass(frozen=True, kw_only=True)
class Options(FolderOptions, RuleOptions):
    """Solve, train the learners, score every agent exactly against T*, print a table and draw the plots."""

    corral: tuple[str, ...] = ("classic",)
    """One or more built-in names or files."""
    suite: str | None = None
    """A fixed list of games in place of --corral: core has ten."""
    agents: tuple[str, ...] = USUAL_AGENTS
    """Any of value-iteration, q-learning, ppo, maskable-ppo, dqn, heuristic and random, a saved agent's folder, or
    your own as file.py, file.py:name, package.module:name or table.npy. Your files are run with your rights."""
    observation: Observation = "cells"
    seeds: int = 1
    """How many seeds each learner is trained with."""
    seed: int = 0
    """The first seed."""
    steps: int | None = None
    """The budget for every learner that is not given its own, as by --ppo.steps. Yours get a million by default."""
    jobs: int | None = None
    """How many runs at a time. By default one for each core, or all of them on a cluster."""
    scheduler: str | None = None
    """The address of a Dask scheduler to send the runs to."""
    q_learning: QLearningSettings = field(default_factory=QLearningSettings)
    ppo: PPOSettings = field(default_factory=PPOSettings)
    maskable_ppo: MaskablePPOSettings = field(default_factory=MaskablePPOSettings)
    dqn: DQNSettings = field(default_factory=DQNSettings)

    def settings(self, kind: str) -> Settings | None:
        return getattr(self, kind.replace("-", "_"), None) if kind in AGENTS else None


def run(options: Options) -> None:
    if not options.corral or not options.agents:
        raise InputError("--corral and --agents each need at least one name")
    games = [options.game_on(corral) for corral in options.corral]
    if options.suite is not None:
        if games != [Game()]:
            raise InputError("--suite sets the corrals and the rules, so leave those options out")
        games = suite_games(options.suite)
    kinds = list(dict.fromkeys(options.agents))
    for kind in AGENTS.keys() - kinds:
        if options.settings(kind) != Options().settings(kind):
            raise InputError(f"a --{kind} option is given, but {kind} is not among the --agents")
    missing = [kind for kind in kinds if kind in AGENTS and not AGENTS[kind].is_installed]
    if missing == kinds:
        require_installed(kinds[0])
    agents = [options.settings(kind) or kind for kind in kinds if kind not in missing]
    seeds = range(options.seed, options.seed + whole_number("seeds", options.seeds, 1, MOST_SEEDS))
    plan = partial(Plan.of, games, entrants(agents, options.steps, options.observation), seeds)
    if missing:
        output.note(f"To add {' and '.join(AGENTS[kind].title for kind in missing)}, {TRAIN_EXTRA}.")
    run_and_print("compare", plan, options, options.jobs, options.scheduler)


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("compare", Options, run, arguments)


if __name__ == "__main__":
    main()
