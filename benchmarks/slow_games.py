"""Small games in which play mixes slowly, each beside `classic`. A refusal counts as an answer, and is listed."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from rodeo_env import Corral, Game, solve

from timing import machine, print_header, print_row, race, seconds

GAMES, MOST_STATES = 1000, 10_000
TEMPERS = (0, 1e-6, 1e-3, 0.02, 0.98, 0.999, 1 - 1e-6, 1)
DISCOUNTS = (None, None, 0.999, 0.9999, 0.99999)
GUESSES = {
    "none": None,
    "zero": lambda bulls, robots: 0.0 * bulls,
    "wild": lambda bulls, robots: 10.0 ** ((7 * bulls + 3 * robots) % 11),
}


def drawn(count: int) -> Iterator[tuple[Game, float | None, str]]:
    """Corrals with walls at random, most of which have dead ends and hopeless states."""
    rng = np.random.default_rng(0)
    while count:
        shape, walls = rng.integers(2, 13, 2), rng.choice([0, 0.15, 0.3, 0.45])
        cells = rng.choice([".", "#"], shape, p=[1 - walls, walls])
        cells.flat[rng.choice(cells.size, 3, replace=False)] = list("BCX")
        flags = {name: bool(rng.random() < 0.5) for name in ("can_wait", "cut_corners", "lethal")}
        rules = {"sight": int(rng.choice([0, 1, 2, 4, 12])), "temper": float(rng.choice(TEMPERS)), **flags}
        game = Game(Corral(tuple(map("".join, cells))), **rules)
        if game.n_states < MOST_STATES:
            count -= 1
            yield game, DISCOUNTS[rng.integers(len(DISCOUNTS))], str(rng.choice(list(GUESSES)))


def is_answered(game: Game, **keywords: Any) -> bool:
    with suppress(ValueError):
        return solve(game, **keywords) is not None
    return False


if __name__ == "__main__":
    print(machine())
    timed, refused = [], 0
    for game, discount, guess in drawn(GAMES):
        work = partial(is_answered, game, discount=discount, guess=GUESSES[guess])
        refused += not work()
        timed.append((seconds(work), work, f"{game.n_states:,}", f"temper {game.temper:g}, {discount=}, {guess} guess"))
    timed.sort(key=lambda each: each[0])
    print_header(f"of {GAMES:,} games", "states", "settings", "`solve`", "`classic`", "ratio")
    for name, at in {"the median": GAMES // 2, "the 99th percentile": -GAMES // 100, "the slowest": -1}.items():
        own, peer = race(timed[at][1], partial(solve, Game()), 3)
        print_row(name, *timed[at][2:], f"{own * 1e3:.1f} ms", f"{peer * 1e3:.1f} ms", f"{own / peer:.1f}× as long")
    print(f"\n{refused} were refused, since floating point cannot prove the default tolerance on them.")
