"""A user's own agent, as it was named or given. None of its code is run here.

A *builder* is a user's function or class that makes a policy. A *table* is a policy as an array, by state number.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from rodeo_env.utils import InputError, is_users, user_path

FORMS = "file.py, file.py:name, package.module:name or table.npy"  # the ways to name an agent, for messages
SUFFIXES = (".py", ".npy")
DEFAULT_NAME = "policy"  # the variable that is read from a file, unless another is named
DEFAULT_STEPS = 1_000_000

# The variables with which a file says how its policy is called, and the type that each must have.
STATEMENT_TYPES: dict[str, Any] = {"observation": str, "batched": bool, "reset": bool | Callable}


@dataclass(frozen=True)
class UserAgent:
    """A description of a user's agent: a script, a table, a module or a Python object.

    It holds a file's content and not only its path, so that it can be sent to another machine.

    Attributes:
        name: The agent's name, as it was given.
        path: The absolute path of a script or a table.
        content: The bytes of that file.
        module: The name of a module to import.
        attribute: The variable of the script or module that holds the policy or its builder.
        thing: The policy or builder itself, if it was given as an object.
        observation: The kind of observation that the command states. The file's own statement wins.
        batched: The `batched=` that a study gives for all of a user's agents. The file's own statement wins.
        main: Whether a script's main block is run, or None if nobody has said.
        stated: For an object, the `statements` of the file that defines it.
        folder: The working directory of the agent's code.
    """

    name: str
    path: str | None = None
    content: bytes | None = field(default=None, repr=False)
    module: str | None = None
    attribute: str = DEFAULT_NAME
    thing: Any = field(default=None, repr=False, compare=False)
    observation: str | None = None
    batched: bool | None = None
    main: bool | None = None
    stated: dict[str, Any] = field(default_factory=dict)
    folder: Path = field(default_factory=Path.cwd)

    @classmethod
    def named(cls, name: str, observation: str | None = None, main: bool | None = None) -> "UserAgent | None":
        """Return the agent that a command names, or None if the name has none of the `FORMS`.

        A notebook, or a file that does not exist, raises `InputError`.
        """
        source, attribute = _split_name(name)
        if source.lower().endswith(".ipynb"):
            raise InputError(
                f"{source}: a notebook is not an agent; in it, call `rodeo_env.save_policy(env, policy)` and give the "
                "file that this writes, or call `rodeo_agents.compare`"
            )
        if source.lower().endswith(SUFFIXES):
            path = user_path(source).resolve()
            if not path.is_file():
                raise InputError(f"{source}: no such file")
            return cls(
                name,
                path=str(path),
                content=path.read_bytes(),
                attribute=attribute or DEFAULT_NAME,
                observation=observation,
                main=main,
                folder=path.parent,
            )
        is_module_name = all(part.isidentifier() for part in source.split("."))
        if attribute and is_module_name:
            return cls(name, module=source, attribute=attribute, observation=observation)
        return None

    @classmethod
    def of(cls, name: str, thing: Any, observation: str | None = None) -> "UserAgent":
        """Describe a policy or a builder that was given as an object, with the statements of its own file."""
        definition = getattr(thing, "func", thing)  # a `partial` stands for its function
        module = inspect.getmodule(definition)
        stated = statements(module) if module and is_users(module) else {}
        if module and module.__name__ == "__main__":  # a study's own script, whose variables are about the study
            stated.pop("batched", None)
            if observation:
                stated.pop("observation", None)
        return cls(name, thing=thing, observation=observation, stated=stated)

    def files(self, names: Iterable[str]) -> list[Path]:
        """Return the agent's own file, if it has one, and the files that have these paths from its folder."""
        own_files = [Path(self.path)] if self.path else []
        return own_files + [self.folder / name for name in names]

    @property
    def is_script(self) -> bool:
        """Whether the agent is a Python file."""
        return self.path is not None and self.path.lower().endswith(".py")


def statements(module: ModuleType) -> dict[str, Any]:
    """Return the variables `observation`, `batched` and `reset`, with which a file says how its policy is called.

    A variable of another type only happens to have such a name, and is left out. So is a `def reset`.
    """
    stated = {}
    for name, value in vars(module).items():
        if name in STATEMENT_TYPES and isinstance(value, STATEMENT_TYPES[name]):
            stated[name] = value
    reset = stated.get("reset")
    if inspect.isfunction(reset) and reset.__name__ == "reset":
        del stated["reset"]  # a function that is defined under this name may be meant for anything
    return stated


def _split_name(name: str) -> tuple[str, str]:
    """Split `source:attribute` into the two. The attribute is empty if the name has none."""
    source, _, attribute = name.rpartition(":")
    if user_path(name).is_file() or not attribute.isidentifier() or not source:
        return name, ""
    return source, attribute
