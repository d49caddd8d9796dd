"""`rodeo export`: write the game and its solution for other tools."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rodeo_env.solver import require_room_for_matrices, write_drn, write_matrices, write_solution
from rodeo_env.utils import claimed_folder, printable, to_json
from rodeo_scripts.cli.command import run_command
from rodeo_scripts.cli.options import SolveOptions, Switch


@dataclass(frozen=True, kw_only=True)
class Options(SolveOptions):
    """Write the game for the Storm model checker and for scipy, and its solution for numpy."""

    out: Path | None = None
    """A new or empty folder for the files. By default, a new one under runs/."""
    json: Switch = False
    """Print the result as JSON."""


def run(options: Options) -> None:
    """Solve the game, write its files, and print their paths."""
    game = options.game()
    with claimed_folder(options.out, "export") as folder:
        require_room_for_matrices(game)
        solution = options.solve(game)
        write_solution(solution, folder / "solution.npz")
        write_matrices(game, folder)
        write_drn(game, folder / "game.drn")
    files = [str(path) for path in sorted(folder.iterdir())]
    if options.json:
        print(to_json({"files": files}))
    else:
        for file in files:
            print(printable(file))


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `rodeo export` with these arguments, or else with those of this process."""
    run_command("export", Options, run, arguments)


if __name__ == "__main__":
    main()
