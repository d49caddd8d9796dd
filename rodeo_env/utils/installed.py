"""Checks that tell installed code from a user's own."""

import os
import site
import sys
import sysconfig
from functools import cache, lru_cache
from pathlib import Path
from types import FunctionType, ModuleType


@lru_cache(maxsize=4096)
def is_installed(path: str) -> bool:
    """Return whether a file is Python's, a library's or Rodeo's."""
    return os.path.realpath(path).startswith(_installed_folders())


def is_users(code: type | FunctionType | ModuleType) -> bool:
    """Return whether a class, a function or a module is the user's own."""
    module_name = code.__name__ if isinstance(code, ModuleType) else str(code.__module__)
    package_name = module_name.partition(".")[0]
    file = _module_file(module_name) or _module_file(package_name)
    if file:
        return not is_installed(file)
    if module_name == "builtins":
        # Code that was made by `exec` claims this module too, but no real builtin is written in Python.
        if isinstance(code, FunctionType):
            return True
        return any(isinstance(member, FunctionType) for member in vars(code).values())
    return package_name not in sys.stdlib_module_names


def _module_file(name: str) -> str | None:
    return getattr(sys.modules.get(name), "__file__", None)


@cache
def _installed_folders() -> tuple[str, ...]:
    """Return the folders of Python, its libraries and Rodeo, each with a separator at its end."""
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    site_folders = [*site.getsitepackages(), site.getusersitepackages()]
    # On Windows `site` names the whole environment too, and a project may lie in that.
    folders += [folder for folder in site_folders if folder != sys.prefix]
    checkout = Path(__file__).resolve().parents[2]  # under an editable install, two packages have other folders
    folders += [str(checkout / name) for name in ("rodeo_env", "agents", "scripts")]
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)
