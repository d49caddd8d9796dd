"""Read a user's table, and run their script or module in the process that was made for it."""

import ast
import io
import linecache
import re
import sys
from importlib import import_module
from importlib.util import decode_source, find_spec
from pathlib import Path
from types import ModuleType

import numpy as np

from rodeo_agents.user_code.agent import UserAgent
from rodeo_env.utils import InputError


def read_table(name: str, content: bytes) -> np.ndarray:
    try:
        return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except (ValueError, EOFError):
        raise InputError(f"{name} is no array of numbers; write it with numpy.save") from None


def has_main_block(agent: UserAgent) -> bool:
    """Return whether the agent is a script with an `if __name__ == "__main__"`."""
    if not agent.is_script or not agent.content:
        return False
    try:
        body = ast.parse(agent.content).body
    except (SyntaxError, ValueError):  # running it will say so
        return False
    return any(isinstance(node, ast.If) and "'__main__'" in ast.dump(node.test) for node in body)


def unload_shadowed_modules(folder: Path) -> None:
    """Let a neighbour such as statistics.py be imported in place of the module that we happen to have loaded."""
    neighbours = {path.stem for path in folder.glob("*.py")}
    neighbours |= {path.parent.name for path in folder.glob("*/__init__.py")}
    for name in list(sys.modules):
        package = name.partition(".")[0]
        if package in neighbours and not package.startswith(("rodeo_", "__")):
            del sys.modules[name]


def run(agent: UserAgent) -> ModuleType | None:
    """Run the agent's script or module, and return it. A table and an object have none.

    It is also registered as `__main__`, since a pickle looks there for a class that was saved under that name.
    """
    sys.argv[:] = [agent.path or ""]
    if agent.module:
        return _import(agent.module)
    if agent.is_script and agent.path and agent.content is not None:
        return _run_script(agent.path, agent.content, bool(agent.main))
    return None


def _import(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    if not find_spec(name.partition(".")[0]) or not find_spec(name):
        raise InputError(f"there is no module named {name!r}; a file's name ends in .py")
    module = sys.modules["__main__"] = import_module(name)
    return module


def _run_script(path: str, content: bytes, is_main: bool) -> ModuleType:
    name = "__main__" if is_main else re.sub(r"\W", "_", Path(path).stem)
    if not is_main and (name in sys.modules or find_spec(name)):
        name = f"own_{name}"
    module = ModuleType(name)
    module.__file__ = path
    sys.path.insert(0, str(Path.cwd()))
    sys.modules["__main__"] = sys.modules[name] = module
    code = compile(content, path, "exec", dont_inherit=True)
    source = decode_source(content)
    linecache.cache[path] = len(source), None, source.splitlines(True), path  # a worker may lack the file
    try:
        exec(code, vars(module))
    except SystemExit as leaving:
        if leaving.code not in (0, None):
            raise
    return module
