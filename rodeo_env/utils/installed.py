"""Which code is installed, and which is a user's own."""

import os
import site
import sys
import sysconfig
from functools import cache, lru_cache
from pathlib import Path
from types import FunctionType, ModuleType


@lru_cache(maxsize=4096)
def is_installed(path: str) -> bool:
    """Whether a file is Python's, a library's or Rodeo's."""
    return os.path.realpath(path).startswith(_installed_folders())


def is_users(code: type | FunctionType | ModuleType) -> bool:
    """Whether a class, a function or a module is the user's own."""
    name = code.__name__ if isinstance(code, ModuleType) else str(code.__module__)
    package = name.partition(".")[0]
    file = getattr(sys.modules.get(name), "__file__", None) or getattr(sys.modules.get(package), "__file__", None)
    if file:
        return not is_installed(file)
    if name == "builtins":  # as is a class that was made by `exec`
        return isinstance(code, FunctionType) or any(isinstance(each, FunctionType) for each in vars(code).values())
    return package not in sys.stdlib_module_names


@cache
def _installed_folders() -> tuple[str, ...]:
    named = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    # On Windows `site` names the whole environment too, and a project may lie in that.
    sites = [folder for folder in [*site.getsitepackages(), site.getusersitepackages()] if folder != sys.prefix]
    checkout = Path(__file__).resolve().parents[2]  # under an editable install, two packages have other folders
    ours = [str(checkout / name) for name in ("rodeo_env", "agents", "scripts")]
    return tuple(os.path.realpath(folder) + os.sep for folder in [*named, *sites, *ours])
