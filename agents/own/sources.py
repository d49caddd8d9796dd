"""Read a user's file, notebook or table, and run their script or module in the process that was made for it."""

import ast
import io
import linecache
import re
import sys
import threading
from importlib import import_module
from importlib.util import decode_source, find_spec
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np

from rodeo_agents.own.agent import OwnAgent
from rodeo_env.utils import InputError, MissingExtraError

_PARSER = threading.Lock()


class Cell(NamedTuple):
    number: int  # among all the cells, from 1
    source: str
    tags: list[str]


def read_table(name: str, content: bytes) -> np.ndarray:
    try:
        return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except (ValueError, EOFError):
        raise InputError(f"{name} is no array of numbers; write it with numpy.save") from None


def cells_of(name: str, content: bytes) -> list[Cell]:
    """A notebook's code cells."""
    if not all(map(find_spec, ("nbformat", "nbclient", "ipykernel"))):
        raise MissingExtraError('a notebook needs an extra: run pip install ".[notebooks]" in a Rodeo checkout')
    import nbformat

    try:
        cells = enumerate(nbformat.reads(content.decode("utf-8-sig"), as_version=4).cells, 1)
        code = [(number, cell) for number, cell in cells if cell.cell_type == "code" and cell.source.strip()]
        return [Cell(number, cell.source, cell.metadata.get("tags", [])) for number, cell in code]
    except (ValueError, AttributeError, KeyError, TypeError, nbformat.ValidationError):
        raise InputError(f"{Path(name).name} cannot be read as a notebook; save it again from Jupyter") from None


def python_of(name: str, content: bytes) -> str:
    """The code in a file or a notebook, to be searched and not run."""
    if name.lower().endswith(".ipynb"):
        return "\n".join(cell.source for cell in cells_of(name, content))
    return content.decode("utf-8-sig", errors="replace")


def syntax_tree(code: str | bytes) -> ast.Module:
    with _PARSER:  # Python 3.11 raises SystemError if two threads parse at once
        return ast.parse(code)


def is_main_block(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "'__main__'" in ast.dump(node.test)


def main_blocks(agent: OwnAgent) -> list[ast.If]:
    """A script's `if __name__ == "__main__"`."""
    try:
        body = syntax_tree(agent.content).body if agent.is_script and agent.content else []
    except (SyntaxError, ValueError):  # running it will say so
        return []
    return [node for node in body if isinstance(node, ast.If) and is_main_block(node)]


def forget_namesakes(folder: Path) -> None:
    """Python would import a neighbour such as statistics.py, and not the module that we happen to have loaded."""
    neighbours = {path.stem for path in folder.glob("*.py")} | {
        path.parent.name for path in folder.glob("*/__init__.py")
    }
    for name in list(sys.modules):
        package = name.partition(".")[0]
        if package in neighbours and not package.startswith(("rodeo_", "__")):
            del sys.modules[name]


def empty_module(agent: OwnAgent) -> ModuleType | None:
    """What a script will run in. It is made first, so that what the script has defined outlasts an error."""
    if not agent.is_script or not agent.path:
        return None
    name = "__main__" if agent.main else re.sub(r"\W", "_", Path(agent.path).stem)
    if not agent.main and (name in sys.modules or find_spec(name)):
        name = f"own_{name}"
    module = ModuleType(name)
    module.__file__ = agent.path
    return module


def run(agent: OwnAgent, module: ModuleType | None) -> ModuleType | None:
    """A script is `__main__` in any case, since a pickle looks there for a class that was saved under that name."""
    sys.argv[:] = [agent.path or ""]
    if agent.module:
        sys.path.insert(0, str(Path.cwd()))
        if not find_spec(agent.module.partition(".")[0]) or not find_spec(agent.module):
            raise InputError(f"there is no module named {agent.module!r}; a file's name ends in .py")
        module = sys.modules["__main__"] = import_module(agent.module)
    elif module and agent.path and agent.content is not None:
        sys.path.insert(0, str(Path.cwd()))
        sys.modules["__main__"] = sys.modules[module.__name__] = module
        code, source = compile(agent.content, agent.path, "exec", dont_inherit=True), decode_source(agent.content)
        linecache.cache[agent.path] = (
            len(source),
            None,
            source.splitlines(True),
            agent.path,
        )  # a worker may lack the file
        exec(code, vars(module))
    return module
