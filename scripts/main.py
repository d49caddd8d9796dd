"""The entry point of `rodeo COMMAND`, which hands over to the module of that name."""

import os
import signal
import sys
from functools import partial
from importlib import import_module
from itertools import takewhile

COMMANDS = {
    "compare": "train several agents, and score them against optimal play",
    "report": "merge the results of earlier studies into one report",
    "solve": "find T*, the least expected number of rounds to pen the bull",
    "train": "train one agent",
    "evaluate": "score one or more agents against optimal play",
    "grade": "mark a folder of students' work, with a page of feedback for each",
    "watch": "watch an agent play in a window, or record a GIF",
    "play": "play the game yourself in a window, with a coach",
    "answers": "answer the problem's seven questions for a corral (a board)",
    "generate": "make a random corral with a finite T*",
    "export": "write the game and its solution to files for other tools",
}


def main() -> None:
    """Run the command that the first argument names, or print the version or the list of commands."""
    command, *arguments = sys.argv[1:] or ["--help"]
    # A command installs its own handler once it is loaded. Nothing slow may be imported before this one.
    usual_handler = signal.signal(signal.SIGINT, partial(_stop_at_once, command))
    try:
        _dispatch(command, arguments)
    finally:
        signal.signal(signal.SIGINT, usual_handler)


def _stop_at_once(command: str, signal_number: int, frame: object) -> None:
    """End the process. There is nothing to tidy up, and an import may turn an exception into any other."""
    print(f"rodeo {command}: stopped", file=sys.stderr, flush=True)
    os._exit(128 + signal_number)


def _dispatch(command: str, arguments: list[str]) -> None:
    if command in COMMANDS:
        _run(command, arguments)
    elif command == "--version":
        print(f"rodeo {import_module('rodeo_env').__version__}")
    elif command in ("-h", "--help", "help"):
        _print_help()
    else:
        print(f"rodeo: unknown command {command!r}; the commands are {', '.join(COMMANDS)}", file=sys.stderr)
        sys.exit(2)


def _run(command: str, arguments: list[str]) -> None:
    from rodeo_env.utils import InputError
    from rodeo_scripts.cli.command import BAD_INPUT, exit_with, refuse_bare_corral

    # A command that takes agents as bare words would take a corral for one.
    bare_words = takewhile(lambda word: not word.startswith("-"), arguments)
    refuse_bare_corral(command, bare_words)
    try:
        module = import_module(f"rodeo_scripts.{command}")
    except InputError as error:  # a library that it needs is damaged
        exit_with(command, str(error), BAD_INPUT)
    module.main(arguments)


def _print_help() -> None:
    print("usage: rodeo COMMAND [OPTIONS]\n\nA robot lures a bull into a pen. How good is your agent at it?\n")
    for name, summary in COMMANDS.items():
        print(f"  {name:<10}{summary}")
    print("\n`rodeo COMMAND --help` lists a command's options.")


if __name__ == "__main__":
    main()
