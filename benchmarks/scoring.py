"""Scoring, each figure beside its peer in the same run. Name some of the parts to run only those."""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import gymnasium as gym
import numba
import numpy as np

from rodeo_env import Corral, Game, evaluate, ground_truth, load_policy, save_policy, solve, time_limit
from rodeo_env.solver import cached_solution, forget_optima

from timing import machine, print_header, print_row, process, race, seconds

ROOMS = Corral.generate(32, 0, "rooms")
EPISODES = 10_000
CLASS_SIZE, COURSE_SIZE, TRAINING_STEPS = 30, 200, 20_480
RODEO = Path(sys.executable).with_name("rodeo")


def print_race(what: str, peer: str, times: tuple[float, float]) -> None:
    own, theirs = times
    ratio = f"{own / theirs:.2f}× as long" if own > theirs else f"{theirs / own:.1f}× as fast"
    print_row(what, f"{own:.3g} s", peer, f"{theirs:.3g} s", ratio)


def random_table(game: Game) -> np.ndarray:
    return np.random.default_rng(0).dirichlet(np.ones(game.n_actions), game.n_states)


def tables() -> None:
    for game in (Game("classic-25"), Game(ROOMS)):
        table, limit = random_table(game), time_limit(game)

        def score(game: Game = game, table: np.ndarray = table, limit: int = limit) -> float:
            forget_optima()
            return evaluate(game, table, limit=limit).gap

        times = race(score, lambda game=game, limit=limit: solve(game, horizon=limit), repeats=3)
        print_race(f"random probabilities on `{game.corral.name}`", f"`solve(horizon={limit})`", times)


def _scoring_seconds(threads: int) -> list[float]:
    numba.config.NUMBA_NUM_THREADS, times = threads, []
    for game in (Game("classic-25"), Game(ROOMS)):
        table, limit = random_table(game), time_limit(game)
        score = partial(evaluate, game, table, limit=limit)
        times += race(lambda score=score: forget_optima() or score(), partial(solve, game, horizon=limit), repeats=3)
    return times


def threads() -> None:
    usual, names = numba.config.NUMBA_NUM_THREADS, ("classic-25", ROOMS.name)
    times = _scoring_seconds(1)
    for at, name in enumerate(names):
        print_race(
            f"random probabilities on `{name}`, on one thread", "the solve, on one thread", times[2 * at : 2 * at + 2]
        )
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        two, one = _scoring_seconds(2), _scoring_seconds(1)
        other.kill()
    for at, name in enumerate(names):
        print_race(
            f"the same on `{name}`, on two threads beside a busy program", "on one thread", (two[2 * at], one[2 * at])
        )
    numba.config.NUMBA_NUM_THREADS = usual


def truths() -> None:
    for game in map(Game, ("classic", "classic-25")):
        best = solve(game).policy
        policies = {
            "random probabilities": random_table(game),
            "the optimum with ε = 0.1": 0.9 * np.eye(8)[best] + 0.1 / 8,
            "always east": np.full(game.n_states, 2),
        }
        for name, table in policies.items():
            times = race(partial(ground_truth, game, table, 0.99), partial(solve, game, horizon=200), repeats=2)
            print_race(f"`ground_truth` of {name} on `{game.corral.name}`", "`solve(horizon=200)`", times)


def storm() -> None:
    import stormpy

    game, limit = Game("classic-25"), 200
    table = random_table(game)
    run = evaluate(game, table, limit=limit).chain.long_run()
    count, moves = len(run.states), run.moves.sorted_indices()
    builder = stormpy.datastructures.SparseMatrixBuilder()
    for row in range(count):
        span = slice(moves.indptr[row], moves.indptr[row + 1])
        for column, probability in zip(moves.indices[span].tolist(), moves.data[span].tolist(), strict=True):
            builder.add_next_value(row, column, probability)
        if run.penned[row]:
            builder.add_next_value(row, count, run.penned[row])
    builder.add_next_value(count, count, 1.0)
    labels, start = stormpy.models.StateLabeling(count + 1), int(run.start.argmax())
    for label, state in (("init", start), ("penned", count)):
        labels.add_label(label)
        labels.add_label_to_state(label, state)
    model = stormpy.models.SparseDtmc(stormpy.models.SparseModelComponents(builder.build(), labels))
    [question] = stormpy.parse_properties(f'P=? [F<={limit} "penned"]')
    theirs = stormpy.model_checking(model, question).get_value_vector()[start]
    np.testing.assert_allclose(evaluate(game, table, limit=limit).pen_rate, theirs, rtol=1e-9)
    times = race(lambda: evaluate(game, table, limit=limit), lambda: stormpy.model_checking(model, question), repeats=2)
    print_race("the same table's `pen_rate` on `classic-25`", "Storm's step-bounded check", times)


def commands() -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "rooms.txt")
        file.write_text(str(ROOMS))
        for agent in ("random", "heuristic"):
            times = race(
                process(RODEO, "evaluate", agent, "--corral", file), process(RODEO, "solve", "--corral", file), 2
            )
            print_race(f"`rodeo evaluate {agent}` on `{ROOMS.name}`", "`rodeo solve`", times)


def grading() -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"student{number}.py") for number in range(CLASS_SIZE)]
        for number, file in enumerate(files):
            file.write_text(f"def policy(cells):\n    return 4 if cells[0] > cells[2] else {number % 8}\n")
        own, theirs = race(process(RODEO, "evaluate", *files), process(RODEO, "solve"), repeats=1)
        print_race(
            f"`rodeo evaluate` of {CLASS_SIZE} files", f"{CLASS_SIZE} runs of `rodeo solve`", (own, CLASS_SIZE * theirs)
        )


def course() -> None:
    game = Game("small")
    best = solve(game).policy
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "course").mkdir()
        for number in range(COURSE_SIZE):
            is_mistaken = rng.random(game.n_states) < 0.2
            table = np.where(is_mistaken, rng.integers(game.n_actions, size=game.n_states), best)
            with redirect_stdout(None):
                save_policy(game, table, Path(folder, "course", f"student{number}.npz"))
        assert len(set(map(load_policy, Path(folder, "course").iterdir()))) == COURSE_SIZE
        grade = process(RODEO, "grade", Path(folder, "course"), "--corral", "small", "--out", Path(folder, "out"))
        times = seconds(grade), COURSE_SIZE * min(seconds(process(RODEO, "solve")) for _ in range(3))
    print_race(f"`rodeo grade` of {COURSE_SIZE} policy files on `small`", f"{COURSE_SIZE} runs of `rodeo solve`", times)


def episodes() -> None:
    env = gym.make("Rodeo-v0", observation="index")
    table = solve(env).policy
    actions = table.tolist()

    def sample() -> None:
        for _ in range(EPISODES):
            state, ended = env.reset()[0], False
            while not ended:
                state, _, terminated, truncated, _ = env.step(actions[state])
                ended = terminated or truncated

    for form, policy in (("table", table), ("function", lambda states: table[states])):
        times = race(lambda policy=policy: evaluate(env, policy).gap, sample, repeats=3)
        print_race(f"the optimal {form} on `classic`", f"{EPISODES:,} episodes", times)


def callback() -> None:
    from stable_baselines3 import PPO

    from rodeo_env.sb3 import ExactGapCallback

    def train(is_scored: bool) -> None:
        scoring = ExactGapCallback(gym.make("Rodeo-v0")) if is_scored else None
        PPO("MlpPolicy", gym.make("Rodeo-v0"), seed=0).learn(TRAINING_STEPS, scoring)

    evaluate(gym.make("Rodeo-v0"), PPO("MlpPolicy", gym.make("Rodeo-v0")))  # compile
    times = seconds(lambda: train(True)), seconds(lambda: train(False))
    print_race("default PPO with `ExactGapCallback`", "without it", times)


def _largest() -> tuple[float, float]:
    game = Game("classic-101")
    gap = evaluate(game, cached_solution(game).policy, limit=time_limit(game)).gap
    return gap, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def largest() -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        work = pool.submit(_largest)
        taken = seconds(work.result)
    gap, peak = work.result()
    print(
        f"\nThe optimal table on classic-101 has a gap of {gap:.1e}: {taken:.0f} s and {peak:.2f} GiB, with the solve."
    )


if __name__ == "__main__":
    print(machine())
    print_header("what is scored", "ours", "peer", "the peer's", "ratio")
    for part in (tables, threads, truths, storm, commands, grading, course, episodes, callback, largest):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
