"""Make the published baselines again, and print the tables of docs/results.md from them.

It takes about three hours of one core. Stopped, it goes on where it was. With `--tables`, it only prints.
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

import rodeo_agents
from rodeo_agents.experiments import publish
from rodeo_env.utils import percent

STUDIES = {"core": (["q-learning", "ppo", "heuristic"], 5), "unseen": (["ppo"], 3)}


def spread(gaps: list[float]) -> str:
    return percent(median(gaps)) + f" ({percent(min(gaps))} to {percent(max(gaps))})" * (len(gaps) > 1)


def rows() -> list[str]:
    games, lines = defaultdict(lambda: defaultdict(list)), []
    for run in rodeo_agents.published("core"):
        games[run["corral"]][run["agent"]].append(run)
    for game, agents in games.items():
        cells = [f"`{game}`"]
        for runs in agents.values():
            cells.append(spread([run["gap"] for run in runs]))
            cells += [f"{median(run['seconds'] for run in runs):.0f}"] if runs[0]["seconds"] else []
        lines.append(f"| {' | '.join(cells)} |")
    unseen = rodeo_agents.published("unseen")
    for kind in unseen[0]["kinds"]:
        gaps = (spread([run["kinds"][kind][name] for run in unseen]) for name in ("training_gap", "gap"))
        lines.append(f"| `{kind}` | {' | '.join(gaps)} |")
    return lines


if __name__ == "__main__":
    for suite, (agents, seeds) in STUDIES.items() if "--tables" not in sys.argv else ():
        folder = Path("build", "baselines", suite)
        rodeo_agents.compare(agents, suite=suite, seeds=seeds, out=folder, resume=True)
        publish(folder, suite)
    print(*rows(), sep="\n")
