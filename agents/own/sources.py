"""Run a user's file, notebook or module, or read their table."""

import io
import linecache
import re
import sys
from importlib import import_module
from importlib.util import decode_source, find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from rodeo_env.utils import InputError, MissingExtraError

CELL = ", cell "  # between a notebook's path and a cell's number, in a traceback


def read_table(name: str, content: bytes) -> np.ndarray:
    try:
        return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except (ValueError, EOFError):
        raise InputError(f"{name} is no array of numbers; write it with numpy.save") from None


def python_of(path: str, content: bytes) -> str:
    """The code in a file or a notebook, to be searched and not run."""
    return "\n".join(_cells(path, content).values()) if _is_notebook(path) else content.decode(errors="replace")


def run_file(path: str, content: bytes) -> ModuleType:
    """A file is run as `import` would, so that what stands under `if __name__ == "__main__"` is left out.

    It is `__main__` as well, where a pickle looks for a class that was saved when the file ran as a script.
    """
    name = re.sub(r"\W", "_", Path(path).stem)
    taken = (name in sys.modules and sys.modules[name]) or find_spec(name)
    is_free = not taken or getattr(taken, "origin", None) == path
    module = ModuleType("__main__" if _is_notebook(path) else name if is_free else f"own_{name}")
    module.__file__ = path
    sys.modules["__main__"] = sys.modules[module.__name__] = module
    if _is_notebook(path):
        _run_cells(path, _cells(path, content), module)
    else:
        code = compile(content, path, "exec", dont_inherit=True)
        _remember(path, decode_source(content))
        exec(code, vars(module))
    return module


def run_module(name: str) -> ModuleType:
    if not find_spec(name.partition(".")[0]) or not find_spec(name):
        raise InputError(f"there is no module named {name!r}; a file's name ends in .py")
    sys.modules["__main__"] = import_module(name)
    return sys.modules["__main__"]


def _is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def _cells(path: str, content: bytes) -> dict[int, str]:
    """The code cells, by their place among all the cells."""
    try:
        import nbformat
    except ModuleNotFoundError:
        raise MissingExtraError(
            'a notebook needs an extra: run pip install ".[notebooks]" in a Rodeo checkout'
        ) from None
    try:
        cells = nbformat.reads(content.decode("utf-8-sig"), as_version=4).cells
        return {number: cell.source for number, cell in enumerate(cells, 1) if cell.cell_type == "code"}
    except (ValueError, AttributeError, KeyError, TypeError, nbformat.ValidationError):
        raise InputError(f"{Path(path).name} cannot be read as a notebook; save it again from Jupyter") from None


def _run_cells(path: str, cells: dict[int, str], module: ModuleType) -> None:
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    class Shell(InteractiveShell):
        def enable_gui(self, gui: Any = None) -> None:
            pass

        def enable_matplotlib(self, gui: Any = None) -> tuple[None, str]:
            return None, "agg"

        def system(self, command: str) -> None:
            """Installing would change what everyone else is scored with."""
            if not re.search(r"\b(pip3?|conda|mamba|uv|apt|apt-get)\b", command):
                self.system_piped(command)

    shell = Shell(user_module=module, config=Config({"HistoryManager": {"enabled": False}}))
    with shell.builtin_trap:
        for number, source in cells.items():
            _remember(f"{path}{CELL}{number}", source)
            # IPython drops the empty lines at a cell's top, which would shift the line numbers.
            code = "\n" * (len(source) - len(source.lstrip("\n"))) + shell.transform_cell(source)
            exec(compile(code, f"{path}{CELL}{number}", "exec", dont_inherit=True), vars(module))


def _remember(name: str, source: str) -> None:
    """For tracebacks, also on a machine that lacks the file."""
    linecache.cache[name] = len(source), None, source.splitlines(True), name
