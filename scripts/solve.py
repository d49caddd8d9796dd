"""`rodeo solve`: find T* and its proved bounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rodeo_env.solver import Solution
from rodeo_env.utils import to_json
from rodeo_scripts.cli import output
from rodeo_scripts.cli.command import run_command
from rodeo_scripts.cli.options import SolveOptions, Switch


@dataclass(frozen=True, kw_only=True)
class Options(SolveOptions):
    """Find T*, the least expected number of rounds to pen the bull from the corral's start, with proved bounds."""

    plot: Path | None = None
    """Plot the values and the optimal policy in this new .png, .pdf or .svg file. By default there is no plot."""
    json: Switch = False
    """Print the result as JSON."""


def run(options: Options) -> None:
    """Solve the game, draw the plot if one is asked for, and print the result."""
    game = options.game()
    output.require_new_file(options.plot, output.PLOT_SUFFIXES)
    solution = options.solve(game)
    if options.plot:
        solution.plot(options.plot)
    if options.json:
        _print_json(solution)
    else:
        _print_text(solution)


def _print_json(solution: Solution) -> None:
    lower, upper = solution.bounds
    document = {
        "t_star": solution.t_star,
        "lower": lower,
        "upper": upper,
        "states": solution.game.n_states,
        "hopeless_states": solution.hopeless_states if solution.is_plain else None,
        "pen_probability": solution.pen_probability if solution.is_plain else None,
        "why_hopeless": solution.why_hopeless(),
        "tolerance": solution.tolerance,
        "discount": solution.discount,
        "horizon": solution.horizon,
    }
    print(to_json(document))


def _print_text(solution: Solution) -> None:
    lines = {"corral": solution.game.describe()}
    if not solution.is_plain:
        lines["discount"] = str(solution.discount)
        lines["horizon"] = str(solution.horizon or "none")
    name = "T*" if solution.is_plain else "best cost"
    if solution.t_star == math.inf:
        lines[name] = f"infinite: {solution.why_hopeless()}"
    else:
        t_star, lower, upper = output.format_t_star(solution)
        lines[name] = f"{t_star} rounds"
        lines["proved bounds"] = f"{lower} to {upper}"
    lines["states"] = f"{solution.game.n_states:,}"
    if solution.is_plain:
        lines["hopeless states"] = f"{solution.hopeless_states:,}"
    output.print_pairs(lines.items())


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `rodeo solve` with these arguments, or else with those of this process."""
    run_command("solve", Options, run, arguments)


if __name__ == "__main__":
    main()
