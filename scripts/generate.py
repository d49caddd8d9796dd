"""`rodeo generate`: make a random corral."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rodeo_env.generator import generate
from rodeo_env.utils import InputError, to_json, write_atomically
from rodeo_scripts.cli import output
from rodeo_scripts.cli.command import run_command
from rodeo_scripts.cli.options import RuleOptions, Switch


@dataclass(frozen=True, kw_only=True)
class Options(RuleOptions):
    """Print a random corral whose T* is finite under the given rules. A seed always gives the same one."""

    size: tuple[int, ...] = (13,)
    """One number for a square corral, or two for its rows and columns. Each is from 4 to 101."""
    seed: int = 0
    """The random seed."""
    kind: Literal["open", "rooms", "maze"] = "open"
    """Open ground with scattered walls, rooms joined by doors, or a maze."""
    density: float | None = None
    """The share of cells that are walls, up to 0.6. By default 0.15 for open; rooms and mazes keep the walls of their
    layout."""
    out: Path | None = None
    """Also write the corral to this new file. By default it is only printed."""
    json: Switch = False
    """Print the result as JSON."""


def run(options: Options) -> None:
    """Generate a corral and print it, and write it to --out if that is given."""
    output.require_new_file(options.out)
    if len(options.size) not in (1, 2):
        raise InputError("--size takes one number for a square, or two for the rows and the columns")
    shape = (options.size[0], options.size[-1])
    rules = options.game_on("classic").options  # making a game checks them, and any corral will do for that
    corral = generate(shape, options.seed, options.kind, options.density, **rules)
    if options.out:
        write_atomically(options.out, f"{corral}\n")
    if options.json:
        print(to_json({"name": corral.name, "rows": corral.rows}))
    else:
        print(corral)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `rodeo generate` with these arguments, or else with those of this process."""
    run_command("generate", Options, run, arguments)


if __name__ == "__main__":
    main()
