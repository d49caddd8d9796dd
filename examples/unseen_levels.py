"""How far does an agent carry over? Score one that was trained on open 7 × 7 levels on other corrals, exactly."""

import statistics
from pathlib import Path

import gymnasium as gym
import torch
import tyro

import rodeo_agents
import rodeo_env

FIRST_UNSEEN = 1_000_000


def main(
    folder: tyro.conf.Positional[Path],
    levels: tuple[tuple[int, int], ...] = ((7, 100), (13, 10)),
    corrals: tuple[str, ...] = ("small", "two-pens", "classic", "rooms", "maze", "decoy", "spiral"),
) -> None:
    """Print its gap on each kind of level, and on some corrals.

    Args:
        folder: What `rodeo train ppo --levels N` wrote.
        levels: Pairs of a size and how many levels of each kind to score at that size.
        corrals: Built-in names or files.
    """
    torch.set_num_threads(1)
    agent = rodeo_agents.load(folder)
    print("| corrals | time limit | gap | median level | penned |\n|---|--:|--:|--:|--:|")
    for size, count in levels:
        for kind in ("open", "rooms", "maze"):
            env = gym.make("RodeoProcgen-v0", start_level=FIRST_UNSEEN, num_levels=count, size=size, kind=kind)
            report = rodeo_env.evaluate(env, agent)
            median = statistics.median(level.gap for level in report.levels.values())
            print_row(f"{count} {kind} levels of {size} × {size}", report, f"{median:.1%}")
    for name in corrals:
        game = rodeo_env.Game(name)
        print_row(f"`{name}`", rodeo_env.evaluate(game, agent, limit=rodeo_env.time_limit(game)))


def print_row(name: str, report: rodeo_env.Report, median: str = "") -> None:
    print(f"| {name} | {report.limit} | {report.gap:.1%} | {median} | {report.pen_rate:.1%} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
