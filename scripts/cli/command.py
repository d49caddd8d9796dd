"""Run a command: parse its options, and turn bad input and signals into one line and an exit status.

Any other error is a fault of ours, and keeps its traceback.
"""

import codecs
import contextlib
import io
import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import tyro

from rodeo_env.core import Corral
from rodeo_env.utils import InputError, PrecisionError, printable

BAD_INPUT, FAILED = 2, 1

_STAND_INS = {"∞": "inf", "≈": "~", "≤": "<=", "→": "->", "…": "..."} | dict(
    zip("−–′×─│╭╮╰╯", "--'x-|++++", strict=True)
)
_typed: list[str] = []
_REGISTRY = tyro.constructors.ConstructorRegistry()


@_REGISTRY.primitive_rule
def _whole_numbers(info: tyro.constructors.PrimitiveTypeInfo) -> tyro.constructors.PrimitiveConstructorSpec | None:
    """Budgets run to millions, so 3e6 is a whole number too."""
    if info.type is not int:
        return None
    return tyro.constructors.PrimitiveConstructorSpec(
        1, "INT", lambda words: _whole(words[0]), lambda value: isinstance(value, int), lambda value: [str(value)]
    )


def _whole(word: str) -> int:
    if re.fullmatch(r"[0-9.]+[eE][0-9]{1,2}", word) and float(word).is_integer():
        return int(float(word))
    return int(word)


class Stopped(KeyboardInterrupt):
    """Ctrl-C or SIGTERM. `advice` is added to the last line."""

    def __init__(self, number: int) -> None:
        self.number, self.advice = number, ""


class CommandFailed(Exception):
    """The input was fine, but some of the work was not done."""


def command_line() -> str:
    return for_shell(*_typed)


def for_shell(*words: str) -> str:
    """Quoted so that they can be pasted back. Windows' prompt takes single quotes as part of a name."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def refuse_bare_corral(name: str, words: Iterable[str], suffixes: tuple[str, ...] = ()) -> None:
    """Leave if one of these words, which follow no option, is a corral or has one of the suffixes."""
    for word in words:
        if name != "generate" and (word.lower().endswith(suffixes) or _is_corral(word)):
            _leave(name, f"a corral needs its option: write --corral {for_shell(word)}", BAD_INPUT)


def run_command(
    name: str,
    options: Any,
    run: Callable[[Any], None],
    arguments: Sequence[str] | None,
    skipped: int = 0,
    description: str | None = None,
) -> None:
    """The first `skipped` arguments have been read already."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    _typed[:] = ["rodeo", name, *arguments]
    previous = {number: signal.signal(number, _stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with _guarded_output():
            run(_parse(" ".join([name, *arguments[:skipped]]), options, arguments[skipped:], description))
    except BrokenPipeError:
        pass  # the reader, `head` say, has had enough
    except OSError as error:
        # Windows cannot replace a file that is open elsewhere. That file is the second, and the first is our own.
        file = error.filename2 or error.filename
        _leave(name, f"{file}: {error.strerror}" if file else str(error), BAD_INPUT)
    except (InputError, MemoryError) as error:
        _leave(name, str(error) or "out of memory", BAD_INPUT)
    except (CommandFailed, PrecisionError) as error:
        _leave(name, str(error), FAILED)
    except BaseException as error:
        # A signal that lands inside compiled code comes out wrapped in another error.
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, Stopped):
            cause = cause.__cause__ or cause.__context__
        if cause is None:
            raise
        _leave(name, f"stopped{cause.advice}", 128 + cause.number)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _guarded_output() -> Iterator[None]:
    """Only `sys.stdout` reaches standard output, and only meanwhile. What users' C code, child processes and exit
    handlers print goes to standard error. A character that the output's encoding lacks is written in ASCII."""
    codecs.register_error("rodeo_ascii", _in_ascii)
    real = sys.__stdout__
    if real is None or sys.stdout is not real:
        yield
        return
    with os.fdopen(os.dup(1), "w", encoding=real.encoding, errors="rodeo_ascii") as own:
        os.dup2(2, 1)
        with contextlib.redirect_stdout(own):
            yield


def _in_ascii(error: Any) -> tuple[str, int]:
    lacking = error.object[error.start : error.end]
    return "".join(_STAND_INS.get(letter) or ascii(letter)[1:-1] for letter in lacking), error.end


def _parse(name: str, options: Any, arguments: list[str], description: str | None) -> Any:
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            return tyro.cli(
                options,
                args=arguments,
                prog=f"rodeo {name}",
                description=description,
                config=(tyro.conf.DisallowNone,),
                registry=_REGISTRY,
            )
    except SystemExit as leaving:
        if not leaving.code:
            raise
    # Tyro draws a box with a title, the cause, a rule and advice. Only the cause is kept.
    # Where the output is not UTF-8, the rules are hyphens, and there is one under the title too.
    lines = re.sub(r"\x1b\[[0-9;]*m", "", complaint.getvalue()).strip().splitlines()[1:]
    parts = re.split("(?m)^[─-]{3,}$", "\n".join(line.strip("│╰╯ ") for line in lines))
    cause = next(filter(str.strip, parts), "")
    cause = re.sub(r"Error parsing \w+: ", "", " ".join(cause.split()))
    cause = re.sub(r"no type matching (\S+) could be instantiated from \[(.*?)\].*", r"\2 is no \1", cause)
    if cause.startswith("Unrecognized"):
        bare = [word for word in arguments if not word.startswith("-") and f" {word} " in f"{cause} ".replace(",", " ")]
        refuse_bare_corral(name.split()[0], bare, (".txt", ".csv", ".tsv"))
    raise InputError(f"{cause} (see rodeo {name} --help)")


def _is_corral(word: str) -> bool:
    """A saved agent's folder may have a corral's name, and an agent's source may hold a grid."""
    path = Path(word)
    with contextlib.suppress(InputError, OSError):
        return (
            path.suffix not in (".py", ".ipynb") and (path.is_file() or not path.exists()) and bool(Corral.load(word))
        )
    return False


def _stop(number: int, frame: Any) -> NoReturn:
    raise Stopped(number)


def _leave(name: str, message: str, status: int) -> NoReturn:
    print(f"rodeo {name}: {printable(message)}", file=sys.stderr)
    sys.exit(status)
