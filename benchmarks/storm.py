"""`solve` beside the Storm model checker, with our values checked against Storm's on every state.

Needs the `bench` extra. Storm is under the GPL, and only the benchmarks import it.
"""

import multiprocessing
import tempfile
from collections.abc import Iterator
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import stormpy

from rodeo_env import Corral, Game, Solution, solve
from rodeo_env.solver import write_drn

from timing import machine, print_header, print_row, race, seconds

TOLERANCE = 1e-6
N_GENERATED = 50
SOUND_METHODS = ("OPTIMISTIC_VALUE_ITERATION", "TOPOLOGICAL", "SOUND_VALUE_ITERATION", "INTERVAL_ITERATION")


class Comparison(NamedTuple):
    """The outcome of solving one game with both programs."""

    speedup: float  # Storm's time over ours, with our policy read
    values_speedup: float  # the same, for our values alone
    label: str
    cells: list[str]  # the rest of the table's row


def spectator(size: int) -> Corral:
    """Return the classic corral of this size, with the robot walled in beside it."""
    rows = [row.replace("C", ".") + "###" for row in Corral.load(f"classic-{size}").rows]
    rows[-1] = rows[-1][:-1] + "C"
    return Corral(tuple(rows), f"spectator-{size}")


def solve_with_storm(model: Any, method: str) -> Any:
    """Ask Storm for the least expected rounds to pen the bull from each state, by one of its sound methods."""
    environment = stormpy.Environment()
    environment.solver().force_soundness = True
    min_max = environment.solver().min_max()
    min_max.method = type(min_max.method)[method]
    assert np.isclose(float(min_max.precision), TOLERANCE)
    [question] = stormpy.parse_properties('Rmin=? [F "penned"]')
    return stormpy.model_checking(model, question, environment=environment)


def fastest_method(model: Any) -> str:
    """Return the sound method by which Storm solves the model soonest.

    Each but the first runs in a child process, which is stopped once it has lost.
    """
    best_method = SOUND_METHODS[0]
    best_time = seconds(partial(solve_with_storm, model, best_method))
    context = multiprocessing.get_context("fork")
    for method in SOUND_METHODS[1:]:
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_send_time, args=(sender, model, method))
        child.start()
        if receiver.poll(best_time * 1.2 + 0.2):
            method_time = receiver.recv()
            if method_time < best_time:
                best_method = method
                best_time = method_time
        child.kill()
        child.join()
    return best_method


def _send_time(sender: Connection, model: Any, method: str) -> None:
    sender.send(seconds(partial(solve_with_storm, model, method)))


def generated_games(count: int) -> Iterator[Game]:
    """Yield generated games of each kind and both sizes in turn, under rule options that are drawn at random."""
    rng = np.random.default_rng(0)
    for seed in range(count):
        options: dict[str, Any] = {
            "sight": int(rng.choice([0, 1, 2, 3, 6])),
            "can_wait": bool(rng.random() < 0.5),
            "cut_corners": bool(rng.random() < 0.5),
            "lethal": bool(rng.random() < 0.3),
            "temper": float(rng.choice([1, 1, 0.8, 0.3, 0.05])),
        }
        size = (11, 13)[seed % 2]
        kind = ("open", "rooms", "maze")[seed % 3]
        yield Game(Corral.generate(size, seed, kind, **options), **options)


def game_label(game: Game) -> str:
    """Name a game by its corral and by the options that are not the defaults."""
    default = Game()
    changed = [f"`{name}={value}`" for name, value in game.options.items() if value != getattr(default, name)]
    return ", ".join([f"`{game.corral.name}`", *changed])


def compare(game: Game, repeats: int) -> Comparison:
    """Time both programs on a game, and check that their values agree."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "game.drn")
        write_drn(game, path)
        model = stormpy.build_model_from_drn(path)
    method = fastest_method(model)
    storm_results = []

    def run_ours() -> Solution:
        return solve(Game(game.corral, **game.options), TOLERANCE)  # a new Game, so that its tables are timed too

    def run_storm() -> None:
        storm_results.append(solve_with_storm(model, method))

    our_time, storm_time = race(lambda: run_ours().policy, run_storm, repeats)
    values_time = min(seconds(run_ours) for _ in range(repeats + 1))
    speedup = storm_time / our_time
    values_speedup = storm_time / values_time

    our_values = solve(game, TOLERANCE).values
    storm_values = np.array(storm_results[0].get_value_vector())[: game.n_states]
    np.testing.assert_allclose(our_values, storm_values, rtol=2 * TOLERANCE)
    has_ratio = (our_values > 0) & np.isfinite(our_values)
    largest_difference = np.abs(storm_values[has_ratio] / our_values[has_ratio] - 1).max()

    cells = [
        f"{game.n_states:,}",
        f"{our_time * 1e3:,.1f} ms",
        f"{storm_time * 1e3:,.0f} ms, {method.lower().replace('_', ' ')}",
        f"{speedup:.1f}×",
        f"{values_speedup:.1f}×",
        f"{largest_difference:.0e}",
    ]
    return Comparison(speedup, values_speedup, game_label(game), cells)


def print_named_games() -> None:
    """Print a row for each of a few chosen games."""
    games = [
        Game("classic"),
        Game("classic-25"),
        Game(Corral.generate(25, 0, "maze")),
        Game("spectator"),
        Game(spectator(13)),
        Game("maze", cut_corners=False),
        Game("classic-13", sight=0),
        Game("classic-15", temper=0.05),
    ]
    for game in games:
        result = compare(game, repeats=5)
        print_row(result.label, *result.cells)


def print_generated_games() -> None:
    """Print rows for our worst, median and best generated games, and say on how many Storm is the faster."""
    results = [compare(game, repeats=2) for game in generated_games(N_GENERATED)]
    results.sort(key=lambda result: result.speedup)
    chosen = {"worst": results[0], "median": results[N_GENERATED // 2], "best": results[-1]}
    for name, result in chosen.items():
        print_row(f"the {name} of {N_GENERATED} generated games: {result.label}", *result.cells)
    n_slower = sum(result.speedup < 1 for result in results)
    n_slower_on_values = sum(result.values_speedup < 1 for result in results)
    least_speedup = min(result.values_speedup for result in results)
    print(
        f"\nSlower than Storm on {n_slower} of {N_GENERATED}. "
        f"For the values alone on {n_slower_on_values}, at {least_speedup:.1f}× at worst."
    )


if __name__ == "__main__":
    print(f"{machine()}, stormpy {stormpy.__version__}")
    print_header("game", "states", "`solve`", "Storm's fastest", "ratio", "for the values alone", "largest difference")
    print_named_games()
    print_generated_games()
