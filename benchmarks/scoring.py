"""The speed of scoring, each time beside its peer's in the same run. Name some of the parts to run only those."""

import multiprocessing
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numba
import numpy as np

from rodeo_env import Corral, Game, evaluate, ground_truth, load_policy, save_policy, solve, time_limit
from rodeo_env.solver import cached_solution, forget_optima

from timing import machine, peak_gib, print_header, print_row, process, race, seconds

ROOMS = Corral.generate(32, 0, "rooms")
EPISODES = 10_000
CLASS_SIZE = 30
COURSE_SIZE = 200
TRAINING_STEPS = 20_480
RODEO = Path(sys.executable).with_name("rodeo")


def print_race(what: str, peer: str, times: tuple[float, float]) -> None:
    """Print a row that compares our time with the peer's."""
    our_time, peer_time = times
    ratio = f"{our_time / peer_time:.2f}× as long" if our_time > peer_time else f"{peer_time / our_time:.1f}× as fast"
    print_row(what, f"{our_time:.3g} s", peer, f"{peer_time:.3g} s", ratio)


def random_table(game: Game) -> np.ndarray:
    """Return a policy with random probabilities in every state, which are the same on every run."""
    return np.random.default_rng(0).dirichlet(np.ones(game.n_actions), game.n_states)


def tables() -> None:
    """Time the score of a stochastic table, with the optimum that its gap needs, beside a solve."""
    for game in (Game("classic-25"), Game(ROOMS)):
        table = random_table(game)
        limit = time_limit(game)
        times = race(partial(_uncached_gap, game, table, limit), partial(solve, game, horizon=limit), repeats=3)
        print_race(f"random probabilities on `{game.corral.name}`", f"`solve(horizon={limit})`", times)


def _uncached_report(game: Game, table: np.ndarray, limit: int) -> Any:
    forget_optima()
    return evaluate(game, table, limit=limit)


def _uncached_gap(game: Game, table: np.ndarray, limit: int) -> float:
    return _uncached_report(game, table, limit).gap


def _times_on_threads(n_threads: int) -> dict[str, tuple[float, float]]:
    """Return, by corral, the times to score a table and to solve the game. This leaves the thread count changed."""
    numba.config.NUMBA_NUM_THREADS = n_threads
    times = {}
    for game in (Game("classic-25"), Game(ROOMS)):
        table = random_table(game)
        limit = time_limit(game)
        score = partial(_uncached_report, game, table, limit)
        times[game.corral.name] = race(score, partial(solve, game, horizon=limit), repeats=3)
    return times


def threads() -> None:
    """Time scoring on one thread, and on two while another program keeps a core busy."""
    default_threads = numba.config.NUMBA_NUM_THREADS
    for name, times in _times_on_threads(1).items():
        print_race(f"random probabilities on `{name}`, on one thread", "the solve, on one thread", times)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_program:
        on_two = _times_on_threads(2)
        on_one = _times_on_threads(1)
        busy_program.kill()
    for name in on_two:
        scoring_times = (on_two[name][0], on_one[name][0])
        print_race(f"the same on `{name}`, on two threads beside a busy program", "on one thread", scoring_times)
    numba.config.NUMBA_NUM_THREADS = default_threads


def truths() -> None:
    """Time `ground_truth` for three policies, beside a solve."""
    for game in (Game("classic"), Game("classic-25")):
        optimal_actions = solve(game).policy
        policies = {
            "random probabilities": random_table(game),
            "the optimum with ε = 0.1": 0.9 * np.eye(8)[optimal_actions] + 0.1 / 8,
            "always east": np.full(game.n_states, 2),
        }
        for name, table in policies.items():
            times = race(partial(ground_truth, game, table, 0.99), partial(solve, game, horizon=200), repeats=2)
            print_race(f"`ground_truth` of {name} on `{game.corral.name}`", "`solve(horizon=200)`", times)


def _storm_model(chain: Any) -> tuple[Any, int]:
    """Build Storm's model of a policy's Markov chain, with one more state for the pen. Return it and its start."""
    import stormpy

    penned = len(chain.states)
    transitions = chain.moves.sorted_indices()
    builder = stormpy.datastructures.SparseMatrixBuilder()
    for row in range(len(chain.states)):
        span = slice(transitions.indptr[row], transitions.indptr[row + 1])
        columns = transitions.indices[span].tolist()
        probabilities = transitions.data[span].tolist()
        for column, probability in zip(columns, probabilities, strict=True):
            builder.add_next_value(row, column, probability)
        if chain.penned[row]:
            builder.add_next_value(row, penned, chain.penned[row])
    builder.add_next_value(penned, penned, 1.0)

    start = int(chain.start.argmax())
    labels = stormpy.models.StateLabeling(penned + 1)
    for label, state in (("init", start), ("penned", penned)):
        labels.add_label(label)
        labels.add_label_to_state(label, state)
    components = stormpy.models.SparseModelComponents(builder.build(), labels)
    return stormpy.models.SparseDtmc(components), start


def storm() -> None:
    """Time a table's `pen_rate` beside the Storm model checker, and check that the two agree."""
    import stormpy

    game = Game("classic-25")
    limit = 200
    score = partial(evaluate, game, random_table(game), limit=limit)
    model, start = _storm_model(score().chain.long_run())
    [question] = stormpy.parse_properties(f'P=? [F<={limit} "penned"]')
    check = partial(stormpy.model_checking, model, question)
    storm_pen_rate = check().get_value_vector()[start]
    np.testing.assert_allclose(score().pen_rate, storm_pen_rate, rtol=1e-9)
    times = race(score, check, repeats=2)
    print_race("the same table's `pen_rate` on `classic-25`", "Storm's step-bounded check", times)


def commands() -> None:
    """Time a whole `rodeo evaluate` beside a whole `rodeo solve`."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "rooms.txt")
        file.write_text(str(ROOMS))
        run_solve = process(RODEO, "solve", "--corral", file)
        for agent in ("random", "heuristic"):
            run_evaluate = process(RODEO, "evaluate", agent, "--corral", file)
            times = race(run_evaluate, run_solve, repeats=2)
            print_race(f"`rodeo evaluate {agent}` on `{ROOMS.name}`", "`rodeo solve`", times)


def grading() -> None:
    """Time `rodeo evaluate` on a class's Python files, beside as many runs of `rodeo solve`."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"student{number}.py") for number in range(CLASS_SIZE)]
        for number, file in enumerate(files):
            file.write_text(f"def policy(cells):\n    return 4 if cells[0] > cells[2] else {number % 8}\n")
        evaluate_time, solve_time = race(process(RODEO, "evaluate", *files), process(RODEO, "solve"), repeats=1)
    times = (evaluate_time, CLASS_SIZE * solve_time)
    print_race(f"`rodeo evaluate` of {CLASS_SIZE} files", f"{CLASS_SIZE} runs of `rodeo solve`", times)


def _write_submissions(folder: Path) -> None:
    """Write a different policy file for each student: the optimum on `small`, with random actions in some states."""
    game = Game("small")
    optimal_actions = solve(game).policy
    rng = np.random.default_rng(0)
    folder.mkdir()
    for number in range(COURSE_SIZE):
        is_mistaken = rng.random(game.n_states) < 0.2
        random_actions = rng.integers(game.n_actions, size=game.n_states)
        table = np.where(is_mistaken, random_actions, optimal_actions)
        with redirect_stdout(None):
            save_policy(game, table, folder / f"student{number}.npz")
    distinct_policies = {load_policy(file) for file in folder.iterdir()}
    assert len(distinct_policies) == COURSE_SIZE


def course() -> None:
    """Time `rodeo grade` on a course's policy files, beside as many runs of `rodeo solve`."""
    with tempfile.TemporaryDirectory() as folder:
        submissions = Path(folder, "course")
        _write_submissions(submissions)
        grade_time = seconds(process(RODEO, "grade", submissions, "--corral", "small", "--out", Path(folder, "out")))
        solve_time = min(seconds(process(RODEO, "solve")) for _ in range(3))
    times = (grade_time, COURSE_SIZE * solve_time)
    print_race(f"`rodeo grade` of {COURSE_SIZE} policy files on `small`", f"{COURSE_SIZE} runs of `rodeo solve`", times)


def episodes() -> None:
    """Time the exact score of the optimal policy, beside sampling episodes with it."""
    env = gym.make("Rodeo-v0", observation="index")
    table = solve(env).policy
    actions = table.tolist()

    def sample() -> None:
        for _ in range(EPISODES):
            state, _ = env.reset()
            done = False
            while not done:
                state, _, terminated, truncated, _ = env.step(actions[state])
                done = terminated or truncated

    def exact_gap(policy: Any) -> float:
        return evaluate(env, policy).gap

    policies = {"table": table, "function": lambda states: table[states]}
    for form, policy in policies.items():
        times = race(partial(exact_gap, policy), sample, repeats=3)
        print_race(f"the optimal {form} on `classic`", f"{EPISODES:,} episodes", times)


def network() -> None:
    """Time the score of a torch function with `batched=True`, beside its score one state at a time."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    env = gym.make("RodeoFeatures-v0")
    n_inputs = env.observation_space.shape[0]
    layers = nn.Sequential(nn.Linear(n_inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 8))

    @torch.no_grad()
    def policy(observations: np.ndarray) -> torch.Tensor:
        return layers(torch.from_numpy(observations)).softmax(-1)

    times = race(partial(evaluate, env, policy, batched=True), partial(evaluate, env, policy), repeats=3)
    print_race("a 64 × 64 torch function on `classic`, with `batched=True`", "without it", times)


def callback() -> None:
    """Time the training of PPO with `ExactGapCallback` and without it."""
    from stable_baselines3 import PPO

    from rodeo_env.sb3 import ExactGapCallback

    def train(is_scored: bool) -> None:
        scoring = ExactGapCallback(gym.make("Rodeo-v0")) if is_scored else None
        model = PPO("MlpPolicy", gym.make("Rodeo-v0"), seed=0)
        model.learn(TRAINING_STEPS, scoring)

    evaluate(gym.make("Rodeo-v0"), PPO("MlpPolicy", gym.make("Rodeo-v0")))  # compile
    scored_time = seconds(partial(train, is_scored=True))
    plain_time = seconds(partial(train, is_scored=False))
    print_race("default PPO with `ExactGapCallback`", "without it", (scored_time, plain_time))


def _score_largest() -> tuple[float, float]:
    """Return the optimal table's gap on `classic-101`, and this process's peak memory in GiB."""
    game = Game("classic-101")
    gap = evaluate(game, cached_solution(game).policy, limit=time_limit(game)).gap
    return gap, peak_gib()


def largest() -> None:
    """Print the time and the memory that it takes to solve and score `classic-101` in a fresh process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        future = pool.submit(_score_largest)
        elapsed = seconds(future.result)
    gap, peak = future.result()
    print(
        f"\nThe optimal table on classic-101 has a gap of {gap:.1e}: "
        f"{elapsed:.0f} s and {peak:.2f} GiB, with the solve."
    )


if __name__ == "__main__":
    named_parts = sys.argv[1:]
    print(machine())
    print_header("what is scored", "ours", "peer", "the peer's", "ratio")
    for part in (tables, threads, truths, storm, commands, grading, course, episodes, network, callback, largest):
        if not named_parts or part.__name__ in named_parts:
            part()
