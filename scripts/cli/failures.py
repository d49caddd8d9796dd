"""The error that ends a command when the one agent that it runs has failed."""

import sys

from rodeo_agents.user_code import REFUSAL, Failure
from rodeo_env.utils import InputError
from rodeo_scripts.cli.command import CommandFailed


def as_error(name: str, failure: Failure) -> Exception:
    """Return the error that ends the command, after printing any traceback from the user's own first line on.

    A failure of the kind `REFUSAL` becomes an `InputError`, and nothing is printed.
    """
    if failure.kind == REFUSAL:
        return InputError(failure.words)
    print(failure.traceback, end="", file=sys.stderr)
    return CommandFailed(f"{name}: {failure.words}")
