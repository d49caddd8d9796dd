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
    """Return the array in a .npy file's content. No code is run, so an array of pickled objects is refused."""
    try:
        return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except (ValueError, EOFError):
        raise InputError(f"{name} is not an array of numbers; write it with numpy.save") from None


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
    """Forget each loaded module that has the name of a module or a package in this folder, apart from Rodeo's own.

    A user's neighbour such as statistics.py is then imported in place of the module that we happen to have loaded.
    """
    neighbours = {path.stem for path in folder.glob("*.py")}
    neighbours |= {path.parent.name for path in folder.glob("*/__init__.py")}
    for name in list(sys.modules):
        package = name.partition(".")[0]
        if package in neighbours and not package.startswith(("rodeo_", "__")):
            del sys.modules[name]


def run(agent: UserAgent) -> ModuleType | None:
    """Run the agent's script or module and return the module, or return None for a table or an object.

    The module is also registered as `__main__`, since a pickle looks there for a class that was saved under that name.
    `sys.argv` is always replaced, and for a script or a module the working directory goes first on `sys.path`.
    """
    sys.argv[:] = [agent.path or ""]
    if agent.module:
        return _import(agent.module)
    if agent.is_script and agent.path and agent.content is not None:
        return _run_script(agent.path, agent.content, bool(agent.main))
    return None


def _import(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    package = name.partition(".")[0]
    if not find_spec(package) or not find_spec(name):
        raise InputError(f"there is no module named {name!r}; a file's name ends in .py")
    module = import_module(name)
    sys.modules["__main__"] = module
    return module


def _run_script(path: str, content: bytes, is_main: bool) -> ModuleType:
    """Run a script's content as a new module. The script may end early by exiting with a status of success."""
    name = "__main__" if is_main else _unused_module_name(path)
    module = ModuleType(name)
    module.__file__ = path
    sys.path.insert(0, str(Path.cwd()))
    sys.modules["__main__"] = module
    sys.modules[name] = module
    code = compile(content, path, "exec", dont_inherit=True)
    source = decode_source(content)
    # Tracebacks take their lines from here, since a worker may lack the file.
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    try:
        exec(code, vars(module))
    except SystemExit as exit_request:
        if exit_request.code not in (0, None):
            raise
    return module


def _unused_module_name(path: str) -> str:
    """Name a script's module after its file, with a prefix if another module has that name."""
    name = re.sub(r"\W", "_", Path(path).stem)
    if name in sys.modules or find_spec(name):
        return f"own_{name}"
    return name
