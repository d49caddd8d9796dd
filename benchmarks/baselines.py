"""Make the published baselines again, and print the tables of docs/results.md from them.

Name some of the studies, or some of the agents, to make only those. Stopped, it goes on where it was. With `--tables`,
it only prints.
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

import rodeo_agents
from rodeo_agents.common.registry import AGENTS
from rodeo_agents.studies import publish
from rodeo_env.utils import percent

# By name: the suite, the budget, the agents and the seeds.
STUDIES = {
    "core": ("core", None, ["q-learning", "ppo", "heuristic"], 5),
    "core-100000": ("core", 100_000, ["q-learning", "ppo", "dqn", "planner"], 5),
    "core-1000000": ("core", 1_000_000, ["q-learning", "ppo", "planner"], 5),
    "unseen": ("unseen", None, ["ppo", "planner"], 3),
}


def spread(gaps: list[float]) -> str:
    if percent(min(gaps)) == percent(max(gaps)):
        return percent(median(gaps))
    return f"{percent(median(gaps))} ({percent(min(gaps))} to {percent(max(gaps))})"


def rows() -> list[str]:
    """A row for each agent on each game of the core suite, and then on each kind of unseen level."""
    gaps, lines = defaultdict(lambda: defaultdict(lambda: defaultdict(list))), []
    budgets = (100_000, 1_000_000, None)
    for steps in budgets:
        for run in rodeo_agents.published("core", steps):
            gaps[run["corral"]][run["settings"]["kind"]][steps].append(run["gap"])
    for game, agents in gaps.items():
        for kind, runs in agents.items():
            cells = [spread(runs[steps]) if steps in runs else "" for steps in budgets]
            lines.append(f"| `{game}` | {AGENTS[kind].title} | {' | '.join(cells)} |")
    unseen = defaultdict(list)
    for run in rodeo_agents.published("unseen"):
        unseen[run["settings"]["kind"]].append(run)
    for agent, runs in unseen.items():
        for kind in runs[0]["kinds"]:
            cells = [spread([run["kinds"][kind][name] for run in runs]) for name in ("training_gap", "gap")]
            lines.append(f"| {AGENTS[agent].title} | `{kind}` | {' | '.join(cells)} |")
    return lines


if __name__ == "__main__":
    named_agents = [word for word in sys.argv[1:] if word in AGENTS]
    named_studies = [word for word in sys.argv[1:] if word not in AGENTS]
    for name, (suite, steps, all_agents, seeds) in STUDIES.items():
        agents = [agent for agent in all_agents if agent in named_agents or not named_agents]
        if agents and (name in named_studies or not named_studies):
            folder = Path("build", "baselines", "-".join([name, *named_agents]))
            rodeo_agents.compare(agents, suite=suite, seeds=seeds, steps=steps, out=folder, resume=True)
            publish([folder], suite, steps)
    print(*rows(), sep="\n")
