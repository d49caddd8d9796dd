"""Run a user's code in a command's own process."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rodeo_agents.own import Program
from rodeo_env.utils import InputError
from rodeo_scripts.cli.command import CommandFailed


@contextmanager
def running(program: Program) -> Iterator[None]:
    """An error is shown from the user's own first line on."""
    try:
        with program.room.entered():
            yield
    except (Exception, SystemExit) as error:
        failure = program.explain(error)
        if isinstance(error, InputError):
            raise InputError(failure.words) from None
        print(failure.traceback, end="", file=sys.stderr)
        raise CommandFailed(f"{program.agent.name}: {failure.words}") from None
