"""`rodeo export`"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rodeo_env.solver import require_room_for_matrices, write_drn, write_matrices, write_solution
from rodeo_env.utils import claimed_folder, printable, to_json
from rodeo_scripts.cli.command import run_command
from rodeo_scripts.cli.options import SolveOptions, Switch


@dataclass(frozen=True, kw_only=True)
class Options(SolveOptions):
    """Write the game for Storm and for scipy, and its solution for numpy, so that you can check us."""

    out: Path | None = None
    """A new or empty folder. By default, a new one under runs/."""
    json: Switch = False
    """Print one JSON document."""


def run(options: Options) -> None:
    game = options.game()
    with claimed_folder(options.out, "export") as folder:
        require_room_for_matrices(game)
        solution = options.solve(game)
        write_solution(solution, folder / "solution.npz")
        write_matrices(game, folder)
        write_drn(game, folder / "game.drn")
    files = [str(path) for path in sorted(folder.iterdir())]
    print(to_json({"files": files}) if options.json else "\n".join(map(printable, files)))


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("export", Options, run, arguments)


if __name__ == "__main__":
    main()
