"""`solve` beside the Storm model checker, with our values checked against Storm's on every state.

Needs the `bench` extra. Storm is under the GPL, and only this file imports it.
"""

import multiprocessing
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import stormpy

from rodeo_env import Corral, Game, Solution, solve
from rodeo_env.solver import write_drn

from timing import machine, print_header, print_row, race, seconds

TOLERANCE, GENERATED = 1e-6, 50
SOUND_METHODS = ("OPTIMISTIC_VALUE_ITERATION", "TOPOLOGICAL", "SOUND_VALUE_ITERATION", "INTERVAL_ITERATION")


def spectator(size: int) -> Corral:
    """The classic board, with the robot walled in beside it."""
    rows = [row.replace("C", ".") + "###" for row in Corral.load(f"classic-{size}").rows]
    return Corral((*rows[:-1], rows[-1][:-1] + "C"), f"spectator-{size}")


def check(model: Any, method: str) -> Any:
    environment = stormpy.Environment()
    environment.solver().force_soundness = True
    min_max = environment.solver().min_max()
    min_max.method = type(min_max.method)[method]
    assert np.isclose(float(min_max.precision), TOLERANCE)
    return stormpy.model_checking(model, stormpy.parse_properties('Rmin=? [F "penned"]')[0], environment=environment)


def fastest_method(model: Any) -> str:
    """Each runs in a child process, which is stopped once it has lost."""
    best, best_time = SOUND_METHODS[0], seconds(partial(check, model, SOUND_METHODS[0]))
    context = multiprocessing.get_context("fork")
    for method in SOUND_METHODS[1:]:
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_report_time, args=(sender, model, method))
        child.start()
        if receiver.poll(best_time * 1.2 + 0.2) and (taken := receiver.recv()) < best_time:
            best, best_time = method, taken
        child.kill()
        child.join()
    return best


def _report_time(sender: Any, model: Any, method: str) -> None:
    sender.send(seconds(partial(check, model, method)))


def generated(count: int) -> Iterator[Game]:
    """Each kind and both sizes in turn, under rule options that are drawn at random."""
    rng = np.random.default_rng(0)
    for seed in range(count):
        options = {
            "sight": int(rng.choice([0, 1, 2, 3, 6])),
            "can_wait": bool(rng.random() < 0.5),
            "cut_corners": bool(rng.random() < 0.5),
            "lethal": bool(rng.random() < 0.3),
            "temper": float(rng.choice([1, 1, 0.8, 0.3, 0.05])),
        }
        yield Game(Corral.generate((11, 13)[seed % 2], seed, ("open", "rooms", "maze")[seed % 3], **options), **options)


def compare(game: Game, repeats: int = 3) -> tuple[float, float, list[str]]:
    """The ratio with the policy read and without, and a row of the table."""
    with tempfile.TemporaryDirectory() as folder:
        write_drn(game, Path(folder, "game.drn"))
        model = stormpy.build_model_from_drn(Path(folder, "game.drn"))
    method = fastest_method(model)
    results = []

    def whole() -> Solution:
        return solve(Game(game.corral, **game.options), TOLERANCE)  # a new Game, so that its tables are timed too

    own, peer = race(lambda: whole().policy, lambda: results.append(check(model, method)), repeats)
    alone = min(seconds(whole) for _ in range(repeats + 1))
    ours, theirs = solve(game, TOLERANCE).values, np.array(results[0].get_value_vector())[: game.n_states]
    np.testing.assert_allclose(ours, theirs, rtol=2 * TOLERANCE)
    positive = (ours > 0) & np.isfinite(ours)
    changed = [f"`{name}={value}`" for name, value in game.options.items() if value != getattr(Game(), name)]
    return (
        peer / own,
        peer / alone,
        [
            ", ".join([f"`{game.corral.name}`", *changed]),
            f"{game.n_states:,}",
            f"{own * 1e3:,.1f} ms",
            f"{peer * 1e3:,.0f} ms, {method.lower().replace('_', ' ')}",
            f"{peer / own:.1f}×",
            f"{peer / alone:.1f}×",
            f"{np.abs(theirs[positive] / ours[positive] - 1).max():.0e}",
        ],
    )


if __name__ == "__main__":
    print(f"{machine()}, stormpy {stormpy.__version__}")
    print_header("game", "states", "`solve`", "Storm's fastest", "ratio", "for the values alone", "largest difference")
    for game in (
        *map(Game, ("classic", "classic-25", Corral.generate(25, 0, "maze"), "spectator", spectator(13))),
        Game("maze", cut_corners=False),
        Game("classic-13", sight=0),
        Game("classic-15", temper=0.05),
    ):
        print_row(*compare(game, 5)[2])
    ranked = sorted(compare(game, 2) for game in generated(GENERATED))
    for name, (_, _, (game, *row)) in {
        "worst": ranked[0],
        "median": ranked[GENERATED // 2],
        "best": ranked[-1],
    }.items():
        print_row(f"the {name} of {GENERATED} generated games: {game}", *row)
    slower, alone = (sum(each[at] < 1 for each in ranked) for at in (0, 1))
    least = min(each[1] for each in ranked)
    print(f"\nSlower than Storm on {slower} of {GENERATED}. For the values alone on {alone}, at {least:.1f}× at worst.")
