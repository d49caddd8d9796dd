"""Score many agents, each in a process of its own, so that one that hangs or exits costs only its own row."""

import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from rodeo_agents.choice import Chosen, choose, game_with
from rodeo_agents.grading.assessment import Assessor, Row, failed
from rodeo_agents.grading.course import Submission, fresh_copy
from rodeo_agents.grading.watchers import watch_calls, watch_time
from rodeo_agents.own import OwnAgent, Program
from rodeo_env.core import Game
from rodeo_env.utils import InputError, available_memory, limit_memory, plain

WARM_UP = "rodeo_agents.grading.warm_up"
GRACE_SECONDS = 5  # for a process that cannot time itself, since one long call holds the interpreter


class _Running(NamedTuple):
    number: int
    process: Any
    beat: Any  # when it was last heard from, or 0 before the user's code has begun
    scratch: Path


def grade(
    agents: Sequence[str | Submission], assessor: Assessor, timeout: float | None, run_bytes: int
) -> Iterator[tuple[int, Row]]:
    """The number of each agent with its row, as they finish."""
    # A server that has loaded the kernels once forks each process, which takes a tenth of the time of a new one.
    context: Any = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    context.set_forkserver_preload([WARM_UP])
    free = available_memory()
    slots = max(1, min(cpu_count(), len(agents), free // run_bytes))
    waiting, running, share = list(enumerate(agents))[::-1], dict[Any, _Running](), free // slots if slots > 1 else None
    try:
        while waiting or running:
            while waiting and len(running) < slots:
                (number, agent), (receiver, sender) = waiting.pop(), context.Pipe(duplex=False)
                beat, scratch = context.RawValue("d"), Path(tempfile.mkdtemp(prefix="rodeo-")).resolve()
                process = context.Process(target=_serve, args=(sender, agent, assessor, timeout, beat, scratch, share))
                running[receiver] = _Running(number, process, beat, scratch)
                process.start()
                sender.close()
            ready = wait(list(running), 0.05)
            for receiver, (number, process, beat, _) in list(running.items()):
                is_late = bool(timeout and beat.value and time.time() - beat.value > timeout + GRACE_SECONDS)
                if receiver in ready or is_late or not process.is_alive():
                    row = _row_from(receiver, process, f"it timed out after {timeout:g} seconds" if is_late else None)
                    _end(running.pop(receiver))
                    yield number, row
    finally:
        for each in running.values():
            _end(each)


def _row_from(receiver: Any, process: Any, lateness: str | None) -> Row:
    with receiver, suppress(EOFError, BrokenPipeError):  # a closed pipe, on POSIX and on Windows
        if receiver.poll():
            return receiver.recv()
    process.join(0 if lateness else 1)
    return {"error": lateness or f"it ended its process, with the exit status {process.exitcode}"}


def _end(running: _Running) -> None:
    if running.process.pid:
        with suppress(ProcessLookupError, PermissionError, AttributeError):
            os.killpg(running.process.pid, signal.SIGKILL)  # with whatever it started
        running.process.kill()
        running.process.join()
    shutil.rmtree(running.scratch, ignore_errors=True)


def _serve(
    sender: Any,
    given: str | Submission,
    assessor: Assessor,
    timeout: float | None,
    beat: Any,
    scratch: Path,
    share: int | None,
) -> None:
    if hasattr(os, "setsid"):
        os.setsid()
    os.dup2(2, 1)
    # `plt.show()` must not wait for anyone, and one student's threads must not take another's time.
    os.environ.update(MPLBACKEND="agg", OMP_NUM_THREADS="1")
    threadpool_limits(1)
    limit_memory(share)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    import_module(WARM_UP)
    known: Row = {}

    def finish(row: Row) -> NoReturn:
        sys.stdout.flush()
        sender.send(known | row)
        os._exit(0)

    try:
        if isinstance(given, Submission):
            path = fresh_copy(given.entry, scratch)
            known["agent"] = path.relative_to(scratch).as_posix()
            agent = OwnAgent.named(str(path), assessor.observation)
            assert agent
            game, chosen = (
                game_with(Game(), assessor.rules),
                Chosen(known["agent"], replace(agent, name=known["agent"])),
            )
        else:
            game, [chosen] = choose([given], assessor.rules, assessor.observation)
        if not isinstance(chosen.agent, OwnAgent):
            finish(assessor.assess(game, chosen).row())
    except (InputError, OSError) as error:
        finish({"error": plain(str(error))})
    program, called = Program(chosen.agent), watch_calls()
    if timeout:
        watch_time(
            program, timeout, lambda: setattr(beat, "value", time.time()), lambda late: finish(failed(program, late))
        )
    try:
        with program.room.entered():
            row = assessor.assess(game, chosen, program).row()
    except BaseException as error:  # a call of `exit`, too
        row = failed(program, error)
    finish(row | {"calls_ours": ", ".join(sorted(called)) or None})


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
