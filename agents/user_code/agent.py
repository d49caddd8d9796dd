"""A user's own agent, as it was named or given. None of its code is run here."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from rodeo_env.utils import InputError, is_users

FORMS = "file.py, file.py:name, package.module:name or table.npy"
SUFFIXES = (".py", ".npy")
DEFAULT_NAME, DEFAULT_STEPS = "policy", 1_000_000


@dataclass(frozen=True)
class UserAgent:
    """It holds a file's content and not only its path, so that it can be sent to another machine."""

    name: str  # as it was given
    path: str | None = None
    content: bytes | None = field(default=None, repr=False)
    module: str | None = None
    attribute: str = DEFAULT_NAME
    thing: Any = field(default=None, repr=False, compare=False)
    observation: str | None = None  # as stated by the command; its file's word wins
    main: bool | None = None  # whether a script's main block is run, or None if nobody has said
    stated: dict[str, Any] = field(default_factory=dict)  # for an object, what the file that defines it says
    folder: Path = field(default_factory=Path.cwd)

    @classmethod
    def named(cls, name: str, observation: str | None = None, main: bool | None = None) -> "UserAgent | None":
        """Return the agent that a command names, or None if the name has none of the forms."""
        source, _, attribute = name.rpartition(":")
        if Path(name).is_file() or not attribute.isidentifier() or not source:
            source, attribute = name, ""
        if source.lower().endswith(".ipynb"):
            raise InputError(
                f"{source}: a notebook is not an agent; in it, call `rodeo_env.save_policy(env, policy)` and give the "
                "file that this writes, or call `rodeo_agents.compare`"
            )
        if source.lower().endswith(SUFFIXES):
            if not (path := Path(source).resolve()).is_file():
                raise InputError(f"{source}: no such file")
            return cls(
                name,
                str(path),
                path.read_bytes(),
                attribute=attribute or DEFAULT_NAME,
                observation=observation,
                main=main,
                folder=path.parent,
            )
        is_module = attribute and all(part.isidentifier() for part in source.split("."))
        return cls(name, module=source, attribute=attribute, observation=observation) if is_module else None

    @classmethod
    def of(cls, name: str, thing: Any, observation: str | None = None) -> "UserAgent":
        module = inspect.getmodule(getattr(thing, "func", thing))
        stated = statements(module) if module and is_users(module) else {}
        if module and module.__name__ == "__main__":  # a study's own script, whose variables are about the study
            stated.pop("batched", None)
            if observation:
                stated.pop("observation", None)
        return cls(name, thing=thing, observation=observation, stated=stated)

    @property
    def is_script(self) -> bool:
        return (self.path or "").lower().endswith(".py")


def statements(module: ModuleType) -> dict[str, Any]:
    """What a file says of how its policy is called. A variable that only happens to have such a name says nothing."""
    kinds: dict[str, Any] = {"observation": str, "batched": bool, "reset": bool | Callable}
    said = {name: value for name, value in vars(module).items() if name in kinds and isinstance(value, kinds[name])}
    if getattr(reset := said.get("reset"), "__name__", "") == "reset" and inspect.isfunction(reset):
        del said["reset"]  # a function that is defined under this name may be meant for anything
    return said
