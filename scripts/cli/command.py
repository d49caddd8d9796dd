"""Run a command: parse its options, and turn bad input and signals into one line and an exit status.

Any other error is a fault of ours, and keeps its traceback.
"""

import contextlib
import io
import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import is_dataclass, replace
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Annotated, Any, NoReturn

import tyro

from rodeo_env.core import Corral
from rodeo_env.utils import ASCII_FALLBACK, InputError, PrecisionError, printable, user_path

# Exit statuses.
FAILED = 1
BAD_INPUT = 2
SIGNAL_BASE = 128  # the signal's number is added, as shells do

CORRAL_SUFFIXES = (".txt", ".csv", ".tsv")

_HANGUP = getattr(signal, "SIGHUP", None)
_command_words: list[str] = []  # the words of the command that is running
_REGISTRY = tyro.constructors.ConstructorRegistry()
_USUAL_RULE = object()  # marks a dataclass that `_dataclass_rule` has passed on to tyro's own rule


@_REGISTRY.primitive_rule
def _int_rule(info: tyro.constructors.PrimitiveTypeInfo) -> tyro.constructors.PrimitiveConstructorSpec | None:
    """Tell tyro how to read an `int`. Budgets run to millions, so 3e6 is a whole number too."""
    if info.type is not int:
        return None
    return tyro.constructors.PrimitiveConstructorSpec(
        nargs=1,
        metavar="INT",
        instance_from_str=lambda words: _parse_int(words[0]),
        is_instance=lambda value: isinstance(value, int),
        str_from_instance=lambda value: [str(value)],
    )


@_REGISTRY.primitive_rule
def _path_rule(info: tyro.constructors.PrimitiveTypeInfo) -> tyro.constructors.PrimitiveConstructorSpec | None:
    """Tell tyro how to read a `Path`, which may begin with `~`."""
    if info.type is not Path:
        return None
    return tyro.constructors.PrimitiveConstructorSpec(
        nargs=1,
        metavar="PATH",
        instance_from_str=lambda words: user_path(words[0]),
        is_instance=lambda value: isinstance(value, Path),
        str_from_instance=lambda value: [str(value)],
    )


def _parse_int(word: str) -> int:
    if re.fullmatch(r"[0-9.]+[eE][0-9]{1,2}", word) and float(word).is_integer():
        return int(float(word))
    return int(word)


@_REGISTRY.struct_rule
def _dataclass_rule(info: tyro.constructors.StructTypeInfo) -> tyro.constructors.StructConstructorSpec | None:
    """Read a dataclass as tyro usually does, but keep "(default: None)" and "(default: )" out of --help.

    The help text of an option whose default is None must say in words what happens without it.
    """
    if not is_dataclass(info.type) or _USUAL_RULE in info.markers:
        return None
    spec = _REGISTRY.get_struct_spec(replace(info, markers=(*info.markers, _USUAL_RULE)))
    assert isinstance(spec, tyro.constructors.StructConstructorSpec)
    fields = [_without_empty_default(field) for field in spec.fields]
    rewrapped = [replace(field, helptext=partial(_on_one_line, field.helptext)) for field in fields]
    return replace(spec, fields=tuple(rewrapped))


def _on_one_line(help_text: str | Callable[[], str | None] | None) -> str:
    """Return an option's help text without its docstring's line breaks, which tyro would keep."""
    text = help_text() if callable(help_text) else help_text
    return " ".join((text or "").split())


def _without_empty_default(field: tyro.constructors.StructFieldSpec) -> tyro.constructors.StructFieldSpec:
    if field.default is not None and field.default is not tyro.constructors.MISSING_NONPROP:
        return field
    annotation: Any = Annotated[field.type, tyro.conf.arg(help_behavior_hint="")]
    return replace(field, type=annotation)


class Stopped(KeyboardInterrupt):
    """The interruption of a command by Ctrl-C, by SIGTERM or by the closing of its terminal.

    Attributes:
        signal_number: The signal that was received.
        advice: Text to add to the command's last line. Code that the error passes through may set it.
    """

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number
        self.advice = ""


class CommandFailed(Exception):
    """The error of a command whose input was fine, but some of whose work was not done."""


def command_line() -> str:
    """Return the command that is running, as it could be typed again."""
    return for_shell(*_command_words)


def for_shell(*words: str) -> str:
    """Join words, quoted so that they can be pasted into this platform's shell."""
    if sys.platform == "win32":  # whose prompt takes single quotes as part of a name
        return subprocess.list2cmdline(words)
    return shlex.join(words)


def refuse_bare_corral(name: str, words: Iterable[str], suffixes: tuple[str, ...] = ()) -> None:
    """Exit with advice if a corral was given to the command `name` without --corral.

    `words` are arguments that follow no option. One that has any of the suffixes counts as a corral too.
    """
    if name == "generate":  # which takes no corral
        return
    for word in words:
        if word.lower().endswith(suffixes) or _is_corral(word):
            exit_with(name, f"a corral needs its option: write --corral {for_shell(word)}", BAD_INPUT)


def run_command(
    name: str,
    options: Any,
    run: Callable[[Any], None],
    arguments: Sequence[str] | None,
    skipped: int = 0,
    description: str | None = None,
) -> None:
    """Parse a command's arguments and run it. On bad input, failed work or a signal, print one line and exit.

    Args:
        name: The command's name, such as "solve".
        options: The dataclass of its options, or a union of them for a command that has subcommands.
        run: The function to call with the parsed options.
        arguments: The words after the command's name, or None for those of this process.
        skipped: The number of leading arguments that the caller has read already.
        description: The text for --help, in place of the dataclass's docstring.
    """
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    _command_words[:] = ["rodeo", name, *arguments]
    full_name = " ".join([name, *arguments[:skipped]])
    previous_handlers = {}
    for signal_number in _stopping_signals():
        previous_handlers[signal_number] = signal.signal(signal_number, _raise_stopped)
    try:
        with _guarded_output():
            parsed = _parse(full_name, options, arguments[skipped:], description)
            run(parsed)
    except BrokenPipeError:
        pass  # the reader, `head` say, has had enough
    except OSError as error:
        # Windows cannot replace a file that is open elsewhere. That is `filename2`; `filename` is our own file.
        file = error.filename2 or error.filename
        message = f"{file}: {error.strerror}" if file else str(error)
        exit_with(name, message, BAD_INPUT)
    except (InputError, MemoryError) as error:
        exit_with(name, str(error) or "out of memory", BAD_INPUT)
    except (CommandFailed, PrecisionError) as error:
        exit_with(name, str(error), FAILED)
    except BaseException as error:
        stopped = _stop_behind(error)
        if stopped is None:
            raise
        exit_with(name, f"stopped{stopped.advice}", SIGNAL_BASE + stopped.signal_number)
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)


def _stop_behind(error: BaseException) -> Stopped | None:
    """Find a `Stopped` among an error and its causes. A signal inside compiled code comes out wrapped in another."""
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, Stopped):
        cause = cause.__cause__ or cause.__context__
    return cause


@contextlib.contextmanager
def _guarded_output() -> Iterator[None]:
    """Let only `sys.stdout` reach standard output, and only within the block.

    What users' C code, child processes and exit handlers print goes to standard error. A character that the output's
    encoding lacks is written in ASCII. The redirection to standard error outlasts the block. Nothing is guarded if
    `sys.stdout` has been replaced already.
    """
    original = sys.__stdout__
    if original is None or sys.stdout is not original:
        yield
        return
    with os.fdopen(os.dup(1), "w", encoding=original.encoding, errors=ASCII_FALLBACK) as private_stdout:
        os.dup2(2, 1)  # from now on, standard output's descriptor leads to standard error
        with contextlib.redirect_stdout(private_stdout):
            yield


def _parse(name: str, options: Any, arguments: list[str], description: str | None) -> Any:
    """Return the parsed options, or raise an `InputError` of one line in place of tyro's message.

    This exits after --help, and on a corral that was given without --corral.
    """
    tyro_message = io.StringIO()
    try:
        with contextlib.redirect_stderr(tyro_message):
            return tyro.cli(
                options,
                args=arguments,
                prog=f"rodeo {name}",
                description=description,
                config=(tyro.conf.DisallowNone,),
                registry=_REGISTRY,
            )
    except SystemExit as exit_request:
        if not exit_request.code:  # it has printed the help
            raise
    cause = _cause_in(tyro_message.getvalue())
    if cause.startswith("Unrecognized"):
        listed = f"{cause} ".replace(",", " ")
        bare_words = [word for word in arguments if not word.startswith("-") and f" {word} " in listed]
        refuse_bare_corral(name.split()[0], bare_words, CORRAL_SUFFIXES)
    raise InputError(f"{cause} (see rodeo {name} --help)")


def _cause_in(tyro_message: str) -> str:
    """Extract the cause from tyro's error message, which is a box with a title, the cause, a rule and advice."""
    uncoloured = re.sub(r"\x1b\[[0-9;]*m", "", tyro_message)
    lines_below_title = uncoloured.strip().splitlines()[1:]
    content = "\n".join(line.strip("│╰╯ ") for line in lines_below_title)
    # Where the output is not UTF-8, the rules are hyphens, and there is one under the title too.
    sections = re.split("(?m)^[─-]{3,}$", content)
    first_section = next((section for section in sections if section.strip()), "")
    cause = " ".join(first_section.split())
    cause = re.sub(r"Error parsing \w+: ", "", cause)
    return re.sub(r"no type matching (\S+) could be instantiated from \[(.*?)\].*", r"\2 is not a valid \1", cause)


def _is_corral(word: str) -> bool:
    """Return whether a word names a corral, and could not be meant as an agent."""
    path = user_path(word)
    if path.suffix in (".py", ".ipynb"):  # an agent's source may hold a grid
        return False
    try:
        if path.exists() and not path.is_file():  # a saved agent's folder may have a corral's name
            return False
        return bool(Corral.load(word))
    except (InputError, OSError):
        return False


def _stopping_signals() -> list[int]:
    """List the signals that stop a command. Windows has no SIGHUP, and under `nohup` it is ignored."""
    if _HANGUP is None or signal.getsignal(_HANGUP) == signal.SIG_IGN:
        return [signal.SIGINT, signal.SIGTERM]
    return [signal.SIGINT, signal.SIGTERM, _HANGUP]


def _raise_stopped(signal_number: int, frame: FrameType | None) -> NoReturn:
    if signal_number == _HANGUP:  # a terminal that closes sends it twice, and the second must not cut saving short
        signal.signal(signal_number, signal.SIG_IGN)
    raise Stopped(signal_number)


def exit_with(name: str, message: str, status: int) -> NoReturn:
    """Print one line for the command `name` on standard error, and exit with a status."""
    print(f"rodeo {name}: {printable(message)}", file=sys.stderr)
    sys.exit(status)
