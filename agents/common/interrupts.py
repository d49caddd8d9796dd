"""Hold Ctrl-C back for a moment, so that a learner finishes the update that it has begun."""

import _thread
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

LONGEST_WAIT = 1.0  # seconds


@contextmanager
def interrupts_held() -> Iterator[None]:
    """Put off Ctrl-C until the block ends. It is let through after `LONGEST_WAIT`, or if it is pressed again.

    The handler that was installed is then called as usual. Nothing is held where Python delivers no signal: on other
    threads than the main one, and in a process that ignores Ctrl-C.
    """
    usual_handler = signal.getsignal(signal.SIGINT)
    if not callable(usual_handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    deadline: threading.Timer | None = None
    is_held = False
    is_ending = False

    def hold(signal_number: int, frame: FrameType | None) -> None:
        nonlocal deadline, is_held
        was_held = is_held
        is_held = True
        if is_ending:
            return
        if was_held:
            usual_handler(signal_number, frame)
            is_held = False  # not if it raised: the error is lost if that happens inside a finaliser
        elif deadline is None:
            deadline = threading.Timer(LONGEST_WAIT, _thread.interrupt_main)
            deadline.start()

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        is_ending = True
        if deadline and deadline.is_alive():
            deadline.cancel()
            deadline.join()
        signal.signal(signal.SIGINT, usual_handler)
    if is_held:
        usual_handler(signal.SIGINT, None)
