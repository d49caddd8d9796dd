"""The output of a run, cut to a length that a page can show."""

import re
from threading import Thread
from typing import IO

KEPT_BYTES = 6000  # of the beginning, and of the end
TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Printed:
    """A collector of a process's output, which keeps only its beginning and its end."""

    def __init__(self) -> None:
        self._head = b""
        self._tail = b""
        self._bytes_read = 0
        self._reader: Thread | None = None

    def follow(self, pipe: IO[bytes]) -> None:
        """Start reading a pipe in the background, until it closes."""
        self._reader = Thread(target=self._read, args=[pipe], daemon=True)
        self._reader.start()

    def text(self) -> str:
        """Return the output as plain text. Call this once the run has ended."""
        if self._reader:
            self._reader.join(1)
        content = self._head + self._tail
        left_out = self._bytes_read - len(content)
        if left_out > 0:
            notice = f"\n[{left_out:,} bytes are left out]\n"
            content = self._head + notice.encode() + self._tail
        text = TERMINAL_CODES.sub("", content.decode(errors="replace"))
        lines = [_last_state(line) for line in text.split("\n")]
        return "\n".join(lines).strip("\n")

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := pipe.read(KEPT_BYTES):
                if self._bytes_read:
                    self._tail = (self._tail + chunk)[-KEPT_BYTES:]
                else:
                    self._head = chunk
                self._bytes_read += len(chunk)


def _last_state(line: str) -> str:
    """Return what a terminal would show of a line that was written over after carriage returns."""
    states = line.rstrip("\r").split("\r")
    return states[-1].rstrip()
