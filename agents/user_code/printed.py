"""What a run prints, cut to a length that a page can show."""

import re
from threading import Thread
from typing import IO

KEPT_BYTES = 6000  # of the beginning, and of the end
TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Printed:
    def __init__(self) -> None:
        self._head, self._tail, self._count = b"", b"", 0
        self._reader: Thread | None = None

    def follow(self, pipe: IO[bytes]) -> None:
        self._reader = Thread(target=self._read, args=[pipe], daemon=True)
        self._reader.start()

    def text(self) -> str:
        """Once the run has ended. As on a terminal, a line that was written over shows only its last state."""
        if self._reader:
            self._reader.join(1)
        content = self._head + self._tail
        if self._count > len(content):
            content = self._head + f"\n[{self._count - len(content):,} bytes are left out]\n".encode() + self._tail
        lines = TERMINAL_CODES.sub("", content.decode(errors="replace")).split("\n")
        return "\n".join(line.rstrip("\r").rpartition("\r")[2].rstrip() for line in lines).strip("\n")

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := pipe.read(KEPT_BYTES):
                if self._count:
                    self._tail = (self._tail + chunk)[-KEPT_BYTES:]
                else:
                    self._head = chunk
                self._count += len(chunk)
