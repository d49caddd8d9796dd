"""Run a notebook as "Run All" would, in a Jupyter kernel of this Python, between two cells of `child`'s.

It runs as a script in a process of its own, and imports nothing of Rodeo's. What the cells print is its own output.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError

CHILD = "__import__('importlib').import_module('rodeo_agents.own.child')"  # which leaves no name in the notebook
STARTS = 3  # two kernels that start together may choose the same port


class Client(NotebookClient):
    """It keeps no output, of which a loop that prints could make gigabytes."""

    error: dict[str, Any] | None = None  # the first of the latest cell

    def output(self, outs: list[Any], msg: dict[str, Any], display_id: str | None, cell_index: int) -> None:
        if msg["msg_type"] == "stream":
            print(msg["content"]["text"], end="", flush=True)
        elif msg["msg_type"] == "error":  # under `%%capture` or `%run` this is the only sign of one
            self.error = self.error or msg["content"]

    def run(self, source: str, is_users: bool = False) -> int:
        """The cell's execution count."""
        cell, self.error = nbformat.v4.new_code_cell(source), None
        self.execute_cell(cell, 0, store_history=is_users)
        return cell.execution_count


def started(folder: str, scratch: Path) -> Client:
    for attempt in range(1, STARTS + 1):
        # With no folders to search, the one kernel is this Python's, whichever the notebook names.
        manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        manager.connection_file = str(scratch / f"kernel-{attempt}.json")
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()])
        client = Client(notebook, manager, allow_errors=True, timeout=None, record_timing=False)
        try:
            client.start_new_kernel(cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            client.start_new_kernel_client()
            return client
        except RuntimeError:
            continue
    sys.exit("no Jupyter kernel would start")


def main(folder: str, scratch: Path) -> None:
    client, numbers, first_error = started(folder, scratch), {}, scratch / "cell-error.json"
    client.run(f"{CHILD}.begin_notebook({str(scratch)!r})")
    for cell in json.loads((scratch / "cells.json").read_text()):
        try:
            numbers[count := client.run(cell["source"], is_users=True)] = cell["number"]
            error = client.error and client.error | {"count": count}
        except DeadKernelError:
            error = {"ename": "DeadKernelError", "evalue": "the kernel died", "traceback": [], "count": 0}
        if error and "raises-exception" not in cell["tags"] and not first_error.exists():
            (scratch / "partial").write_text(json.dumps(cell | error))
            (scratch / "partial").replace(first_error)
        if error and error["ename"] == "DeadKernelError":
            sys.exit(1)
    try:
        client.run(f"{CHILD}.finish_notebook({numbers!r})")
    except DeadKernelError:
        sys.exit(1)
    client._cleanup_kernel()  # gracefully, so that files which the notebook left open are written


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
