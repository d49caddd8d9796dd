"""The solver on small games in which play mixes slowly, each beside `classic`. Refusals are timed too, and counted."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from rodeo_env import Corral, Game, solve

from timing import machine, print_header, print_row, race, seconds

GAMES = 1000
MOST_STATES = 10_000
TEMPERS = (0, 1e-6, 1e-3, 0.02, 0.98, 0.999, 1 - 1e-6, 1)
DISCOUNTS = (None, None, 0.999, 0.9999, 0.99999)
GUESSES = {
    "none": None,
    "zero": lambda bulls, robots: 0.0 * bulls,
    "wild": lambda bulls, robots: 10.0 ** ((7 * bulls + 3 * robots) % 11),
}


class Problem(NamedTuple):
    """A game, and the options with which it is solved."""

    game: Game
    discount: float | None
    guess: str  # a key of `GUESSES`


def random_game(rng: np.random.Generator) -> Game:
    """Draw a game with random walls and rules. Most such games have dead ends and hopeless states."""
    shape = rng.integers(2, 13, 2)
    wall_share = rng.choice([0, 0.15, 0.3, 0.45])
    cells = rng.choice([".", "#"], shape, p=[1 - wall_share, wall_share])
    cells.flat[rng.choice(cells.size, 3, replace=False)] = list("BCX")
    flags = {name: bool(rng.random() < 0.5) for name in ("can_wait", "cut_corners", "lethal")}
    sight = int(rng.choice([0, 1, 2, 4, 12]))
    temper = float(rng.choice(TEMPERS))
    rows = tuple("".join(row) for row in cells)
    return Game(Corral(rows), sight=sight, temper=temper, **flags)


def random_problems(count: int) -> Iterator[Problem]:
    """Yield `count` problems of fewer than `MOST_STATES` states, which are the same on every run."""
    rng = np.random.default_rng(0)
    while count:
        game = random_game(rng)
        if game.n_states < MOST_STATES:
            count -= 1
            discount = DISCOUNTS[rng.integers(len(DISCOUNTS))]
            guess = str(rng.choice(list(GUESSES)))
            yield Problem(game, discount, guess)


def try_to_solve(problem: Problem) -> bool:
    """Run `solve`, and return False if it refuses."""
    try:
        solve(problem.game, discount=problem.discount, guess=GUESSES[problem.guess])
    except ValueError:
        return False
    return True


def print_beside_classic(name: str, problem: Problem) -> None:
    """Print a row that compares the time to solve a problem with that for `classic`."""
    game, discount, guess = problem
    problem_time, classic_time = race(partial(try_to_solve, problem), partial(solve, Game()), repeats=3)
    print_row(
        name,
        f"{game.n_states:,}",
        f"temper {game.temper:g}, {discount=}, {guess} guess",
        f"{problem_time * 1e3:.1f} ms",
        f"{classic_time * 1e3:.1f} ms",
        f"{problem_time / classic_time:.1f}× as long",
    )


def main() -> None:
    """Time every problem, and print the median one and the slowest ones."""
    print(machine())
    timed = []
    n_refused = 0
    for problem in random_problems(GAMES):
        if not try_to_solve(problem):  # this call is also the warm-up
            n_refused += 1
        timed.append((seconds(partial(try_to_solve, problem)), problem))
    timed.sort(key=lambda pair: pair[0])
    ranked = [problem for _, problem in timed]

    print_header(f"of {GAMES:,} games", "states", "settings", "`solve`", "`classic`", "ratio")
    print_beside_classic("the median", ranked[GAMES // 2])
    print_beside_classic("the 99th percentile", ranked[-GAMES // 100])
    print_beside_classic("the slowest", ranked[-1])
    print(f"\n{n_refused} were refused, since floating point cannot prove the default tolerance on them.")


if __name__ == "__main__":
    main()
