"""How far do agents carry over? Score those that were trained on one set of levels on other corrals, exactly."""

import statistics
from pathlib import Path

import gymnasium as gym
import tyro

import rodeo_agents
import rodeo_env

FIRST_UNSEEN = 1_000_000  # the number of a level far beyond those that are trained on


def main(
    folders: tyro.conf.Positional[tuple[Path, ...]],
    levels: tuple[tuple[int, int], ...] = ((15, 30),),
    corrals: tuple[str, ...] = ("small", "two-pens", "classic", "rooms", "maze", "decoy", "spiral"),
) -> None:
    """Print their median gap and its range, on each kind of level and on some corrals.

    Args:
        folders: What `rodeo train planner --levels N` or `ppo --levels N` wrote, for one seed or several.
        levels: Pairs of a size and how many levels of each kind to score at that size.
        corrals: Built-in names or files.
    """
    agents = [rodeo_agents.load(folder) for folder in folders]
    tasks = {}  # by label: an env or a game, and a time limit
    for size, count in levels:
        for kind in ("open", "rooms", "maze"):
            env = gym.make("RodeoProcgen-v0", start_level=FIRST_UNSEEN, num_levels=count, size=size, kind=kind)
            tasks[f"{count} {kind} levels of {size} × {size}"] = env, env.spec.max_episode_steps
    for name in corrals:
        game = rodeo_env.Game(name)
        tasks[f"`{name}`"] = game, rodeo_env.time_limit(game)

    print("| corrals | time limit | median gap | range |")
    print("|---|--:|--:|--:|")
    for name, (env, limit) in tasks.items():
        gaps = [rodeo_env.evaluate(env, agent, limit=limit).gap for agent in agents]
        print(f"| {name} | {limit} | {statistics.median(gaps):.2%} | {min(gaps):.2%} to {max(gaps):.2%} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
