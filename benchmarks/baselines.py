"""Make the published baselines again, and print the tables of docs/results.md from them.

Name some of the studies, or some of the agents, to make only those. If it is stopped, it goes on where it was. With
`--tables`, it only prints.
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

import rodeo_agents
from rodeo_agents.common.registry import AGENTS
from rodeo_agents.studies import publish
from rodeo_env.utils import percent


class Study(NamedTuple):
    """One published comparison of agents."""

    suite: str
    steps: int | None  # None for each agent's default budget
    agents: list[str]
    seeds: int


TEST_LEVELS = 1000  # of each kind
STUDIES = {
    "core": Study("core", None, ["q-learning", "ppo", "heuristic"], 5),
    "core-100000": Study("core", 100_000, ["q-learning", "ppo", "dqn", "planner"], 5),
    "core-1000000": Study("core", 1_000_000, ["q-learning", "ppo", "planner"], 5),
    "unseen": Study("unseen", None, ["ppo", "planner"], 3),
}
CORE_BUDGETS = (100_000, 1_000_000, None)


def format_gaps(gaps: list[float]) -> str:
    """Format the median of some gaps, with their range unless they all print alike."""
    middle = percent(median(gaps))
    lowest = percent(min(gaps))
    highest = percent(max(gaps))
    if lowest == highest:
        return middle
    return f"{middle} ({lowest} to {highest})"


def core_rows() -> list[str]:
    """Return a row for each agent on each game of the core suite, with a column for each budget."""
    gaps: dict[str, dict[str, dict[int | None, list[float]]]] = {}  # by game, agent and budget
    for steps in CORE_BUDGETS:
        for run in rodeo_agents.published("core", steps):
            by_agent = gaps.setdefault(run["corral"], {})
            by_budget = by_agent.setdefault(run["settings"]["kind"], {})
            by_budget.setdefault(steps, []).append(run["gap"])
    lines = []
    for game, by_agent in gaps.items():
        for agent, by_budget in by_agent.items():
            cells = [format_gaps(by_budget[steps]) if steps in by_budget else "" for steps in CORE_BUDGETS]
            lines.append(f"| `{game}` | {AGENTS[agent].title} | {' | '.join(cells)} |")
    return lines


def unseen_rows() -> list[str]:
    """Return a row for each agent on each kind of level, with its gaps on the training and on the unseen levels."""
    runs_by_agent = defaultdict(list)
    for run in rodeo_agents.published("unseen"):
        runs_by_agent[run["settings"]["kind"]].append(run)
    lines = []
    for agent, runs in runs_by_agent.items():
        for kind in runs[0]["kinds"]:
            scores = [run["kinds"][kind] for run in runs]
            training = format_gaps([score["training_gap"] for score in scores])
            unseen = format_gaps([score["gap"] for score in scores])
            lines.append(f"| {AGENTS[agent].title} | `{kind}` | {training} | {unseen} |")
    return lines


def rows() -> list[str]:
    """Return the rows of both tables."""
    return core_rows() + unseen_rows()


def main(arguments: list[str]) -> None:
    """Run and publish the studies that the arguments select, and then print the tables."""
    named_agents = [argument for argument in arguments if argument in AGENTS]
    # `--tables` counts as a name, and is no study's, so on its own it selects none.
    named_studies = [argument for argument in arguments if argument not in AGENTS]
    for name, study in STUDIES.items():
        if named_studies and name not in named_studies:
            continue
        agents = [agent for agent in study.agents if agent in named_agents or not named_agents]
        if not agents:
            continue
        folder = Path("build", "baselines", "-".join([name, *named_agents]))
        # The default number of test levels follows the budget, so it would depend on which agents are made.
        test_levels = TEST_LEVELS if study.suite == "unseen" else None
        rodeo_agents.compare(
            agents,
            suite=study.suite,
            seeds=study.seeds,
            steps=study.steps,
            test_levels=test_levels,
            out=folder,
            resume=True,
        )
        publish([folder], study.suite, study.steps)
    print(*rows(), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
