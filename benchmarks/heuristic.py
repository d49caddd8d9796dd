"""Fit the estimate of T*, try it on corrals that the fit never saw, and measure what it saves."""

import statistics

import gymnasium as gym
import numpy as np
from scipy.optimize import minimize

from rodeo_agents import HeuristicAgent, QLearningAgent
from rodeo_env import Corral, Game, capped_score, solve, time_limit
from rodeo_env.heuristics import WEIGHTS, Estimate, LowerBound

from timing import machine, print_header, print_row, seconds

FITTED_ON = ("classic", "classic-25")
UNSEEN = ("small", "classic-19", "classic-37", "rooms", "maze", "spiral", "two-pens", "decoy")
MOST_STATES_TO_PLAY = 150_000
CLOSE_ENOUGH, CHECK_EVERY, SEEDS = 0.01, 500_000, range(5)


def finite_states(game: Game) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    solution = solve(game)
    states = solution.finite_unfinished_states()
    return game.split(states), solution.values[states]


def fit() -> None:
    """The weights with the least mean error on whichever corral is the worse."""
    data = []
    for game in map(Game, FITTED_ON):
        cells, exact = finite_states(game)
        data.append((Estimate(game).terms(*cells) / exact.mean(), exact / exact.mean()))
    best = minimize(
        lambda weights: max(np.abs(terms @ weights - exact).mean() for terms, exact in data),
        np.linalg.lstsq(*data[0])[0],
        method="Nelder-Mead",
    )
    print(f"\nFitted weights: {best.x.round(2).tolist()}. In use: {list(WEIGHTS)}.")


def accuracy() -> None:
    print_header("corral", "mean T\\*", "estimate off by", "walk short by", "bound short by", "agent's gap")
    generated = [Corral.generate(15, 0, kind) for kind in ("open", "rooms", "maze")]
    for game in map(Game, (*FITTED_ON, *UNSEEN, *generated)):
        (cells, exact), bound = finite_states(game), LowerBound(game)
        gap = "not run"
        if game.n_states <= MOST_STATES_TO_PLAY or game.corral.name in FITTED_ON:
            gap = f"{capped_score(game, HeuristicAgent(game), limit=time_limit(game)).gap:.1%}"
        print_row(
            f"`{game.corral.name}`" + " (fitted)" * (game.corral.name in FITTED_ON),
            f"{exact.mean():.1f}",
            f"{np.abs(Estimate(game).batch(*cells) - exact).mean() / exact.mean():.1%}",
            f"{(exact - bound.walk[cells[0]]).mean():.1f}",
            f"{(exact - bound.batch(*cells)).mean():.1f}",
            gap,
        )


def sweeps_saved() -> None:
    print_header("backups a state, from", "the default", "zeros", "the lower bound", "the estimate")
    for game in map(Game, (*FITTED_ON, "maze")):
        guesses = None, lambda bulls, robots: np.zeros(len(bulls)), LowerBound(game).batch, Estimate(game).batch
        print_row(f"`{game.corral.name}`", *(f"{solve(game, guess=guess).sweeps:.0f}" for guess in guesses))


def steps_to_get_close(env: gym.Env, first_table: Estimate | LowerBound | None, seed: int) -> int:
    agent = QLearningAgent(env, seed=seed)
    if first_table:
        agent.start_from(first_table.batch)
    while capped_score(env, agent.learn(CHECK_EVERY)).gap > CLOSE_ENOUGH and agent.steps < agent.settings.steps:
        pass
    return agent.steps


def steps_saved() -> None:
    env = gym.make("Rodeo-v0")
    print_header("Q-learning's first table", "million steps to a gap of 1% (median)", "range over five seeds")
    for name, table in (("zeros", None), ("the lower bound", LowerBound(env)), ("the estimate", Estimate(env))):
        steps = [steps_to_get_close(env, table, seed) / 1e6 for seed in SEEDS]
        print_row(name, f"{statistics.median(steps):g}", f"{min(steps):g} to {max(steps):g}")


def too_large_to_solve() -> None:
    env = gym.make("Rodeo-v0", corral="classic-501", max_episode_steps=10_000)
    agent, endings = HeuristicAgent(env), []

    def play(seed: int) -> None:
        observation, ended, rounds = env.reset(seed=seed)[0], False, 0
        while not ended:
            observation, _, terminated, truncated, _ = env.step(agent.predict(observation)[0])
            ended, rounds = terminated or truncated, rounds + 1
        endings.append(str(rounds) if terminated else "never")

    taken = sum(seconds(lambda seed=seed: play(seed)) for seed in SEEDS)
    corral = agent.game.corral
    print(
        f"\nclassic-501, {agent.game.n_states:,} states: penned in {', '.join(endings)} rounds, "
        f"{taken / len(SEEDS):.1f} s an episode. The lower bound is {LowerBound(env)(corral.bull, corral.robot):.0f}, "
        f"and the estimate {agent.estimate(corral.bull, corral.robot):.0f}."
    )


if __name__ == "__main__":
    print(machine())
    for part in (fit, accuracy, sweeps_saved, steps_saved, too_large_to_solve):
        part()
