"""Fit the estimate of T*, try it on corrals that the fit never saw, and measure what it saves."""

import statistics
from functools import partial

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
TARGET_GAP = 0.01
CHECK_EVERY = 500_000  # training steps
SEEDS = range(5)


def finite_states(game: Game) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the bull's cell, the robot's cell and T* for every unfinished state in which T* is finite."""
    solution = solve(game)
    states = solution.finite_unfinished_states()
    bulls, robots = game.split(states)
    return bulls, robots, solution.values[states]


def fit() -> None:
    """Print the estimate's weights that give the least mean error on whichever corral is the worse."""
    datasets = []
    for name in FITTED_ON:
        game = Game(name)
        bulls, robots, exact = finite_states(game)
        terms = Estimate(game).terms(bulls, robots)
        datasets.append((terms / exact.mean(), exact / exact.mean()))

    def worst_error(weights: np.ndarray) -> float:
        return max(np.abs(terms @ weights - exact).mean() for terms, exact in datasets)

    least_squares = np.linalg.lstsq(*datasets[0])[0]
    best = minimize(worst_error, least_squares, method="Nelder-Mead")
    print(f"\nFitted weights: {best.x.round(2).tolist()}. In use: {list(WEIGHTS)}.")


def accuracy() -> None:
    """Print how far the estimate and the lower bounds are from T* on each corral, and the heuristic agent's gap."""
    print_header("corral", "mean T\\*", "estimate off by", "walk short by", "bound short by", "agent's gap")
    generated = [Corral.generate(15, 0, kind) for kind in ("open", "rooms", "maze")]
    for corral in (*FITTED_ON, *UNSEEN, *generated):
        game = Game(corral)
        bulls, robots, exact = finite_states(game)
        bound = LowerBound(game)
        estimate_error = np.abs(Estimate(game).batch(bulls, robots) - exact).mean()
        is_fitted = game.corral.name in FITTED_ON
        label = f"`{game.corral.name}`"
        if is_fitted:
            label += " (fitted)"
        gap = "not run"
        if game.n_states <= MOST_STATES_TO_PLAY or is_fitted:
            score = capped_score(game, HeuristicAgent(game), limit=time_limit(game))
            gap = f"{score.gap:.1%}"
        print_row(
            label,
            f"{exact.mean():.1f}",
            f"{estimate_error / exact.mean():.1%}",
            f"{(exact - bound.walk[bulls]).mean():.1f}",
            f"{(exact - bound.batch(bulls, robots)).mean():.1f}",
            gap,
        )


def zero_guess(bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
    """Guess that no rounds are left, in every position."""
    return np.zeros(len(bulls))


def sweeps_saved() -> None:
    """Print the work that `solve` does from each first guess."""
    print_header("backups a state, from", "the default", "zeros", "the lower bound", "the estimate")
    for name in (*FITTED_ON, "maze"):
        game = Game(name)
        guesses = (None, zero_guess, LowerBound(game).batch, Estimate(game).batch)
        sweeps = [f"{solve(game, guess=guess).sweeps:.0f}" for guess in guesses]
        print_row(f"`{game.corral.name}`", *sweeps)


def steps_to_get_close(env: gym.Env, first_table: Estimate | LowerBound | None, seed: int) -> int:
    """Train Q-learning until it reaches `TARGET_GAP` or its default budget, and return the steps that it took."""
    # These settings suit a table that starts too high, as one of zeros or of the lower bound does.
    agent = QLearningAgent(env, seed=seed, initial_rounds=0, epsilon=0.2, random_starts=0.8)
    if first_table:
        agent.start_from(first_table.batch)
    while True:
        agent.learn(CHECK_EVERY)
        if capped_score(env, agent).gap <= TARGET_GAP or agent.steps >= agent.settings.steps:
            return agent.steps


def steps_saved() -> None:
    """Print the training that Q-learning needs from each first table."""
    env = gym.make("Rodeo-v0")
    print_header("Q-learning's first table", "million steps to a gap of 1% (median)", "range over five seeds")
    first_tables = {"zeros": None, "the lower bound": LowerBound(env), "the estimate": Estimate(env)}
    for name, table in first_tables.items():
        millions = [steps_to_get_close(env, table, seed) / 1e6 for seed in SEEDS]
        print_row(name, f"{statistics.median(millions):g}", f"{min(millions):g} to {max(millions):g}")


def too_large_to_solve() -> None:
    """Print how the heuristic agent fares on a corral that is far too large for `solve`."""
    env = gym.make("Rodeo-v0", corral="classic-501", max_episode_steps=10_000)
    agent = HeuristicAgent(env)
    endings = []

    def play(seed: int) -> None:
        observation, _ = env.reset(seed=seed)
        terminated = truncated = False
        rounds = 0
        while not (terminated or truncated):
            action, _ = agent.predict(observation)
            observation, _, terminated, truncated, _ = env.step(action)
            rounds += 1
        endings.append(str(rounds) if terminated else "never")

    mean_time = statistics.mean(seconds(partial(play, seed)) for seed in SEEDS)
    corral = agent.game.corral
    bound = LowerBound(env)(corral.bull, corral.robot)
    estimate = agent.estimate(corral.bull, corral.robot)
    print(
        f"\nclassic-501, {agent.game.n_states:,} states: penned in {', '.join(endings)} rounds, "
        f"{mean_time:.1f} s an episode. The lower bound is {bound:.0f}, and the estimate {estimate:.0f}."
    )


if __name__ == "__main__":
    print(machine())
    fit()
    accuracy()
    sweeps_saved()
    steps_saved()
    too_large_to_solve()
