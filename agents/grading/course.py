"""Find each student's work in a folder, as a learning platform hands it out."""

import ast
import os
import re
import shutil
import unicodedata
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rodeo_agents.own import DEFAULT_NAME, SUFFIXES, is_main_guard, python_of
from rodeo_env.utils import InputError

LARGEST_BYTES = 2**30
_CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "site-packages", "node_modules"}
_MAGIC = re.compile(r"(?m)^([ \t]*)(?:%%?time +|[%!].*)")
_NAMES_IT = re.compile(rf"(?m)^\s*(?:def |class |from .* import .*)?\b{DEFAULT_NAME}\b")


class Submission(NamedTuple):
    student: str
    entry: Path  # their folder, or their one file


def submissions_in(folder: Path) -> list[Submission]:
    """In the order of the students' names."""
    if not folder.is_dir():
        raise InputError(f"{folder} is no folder; unpack the platform's download, and give that")
    entries = [entry for entry in folder.iterdir() if not _is_clutter(entry)]
    if not entries:
        raise InputError(f"{folder} holds no submissions")
    short = {entry: entry.name if entry.is_dir() else entry.stem for entry in entries}
    uses = Counter(short.values())
    named = [
        Submission(unicodedata.normalize("NFC", name if uses[name] == 1 else e.name), e) for e, name in short.items()
    ]
    return sorted(named, key=lambda each: (unicodedata.normalize("NFD", each.student).casefold(), each.student))


def fresh_copy(entry: Path, scratch: Path) -> Path:
    """Copy a submission into an empty folder, and give the file there that is to be scored."""
    root, files = (entry, _files_in(entry)) if entry.is_dir() else (entry.parent, [entry])
    if sum(file.stat().st_size for file in files) > LARGEST_BYTES:
        raise InputError(f"it holds more than {LARGEST_BYTES // 2**30} GiB")
    work = _work_among(files, root)
    for file in files:
        (scratch / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, scratch / file.relative_to(root))
    return scratch / work.relative_to(root)


def _work_among(files: list[Path], root: Path) -> Path:
    """The file that defines the policy. A table that it mentions is its part."""
    tables = [file for file in files if file.suffix.lower() == ".npy"]
    code = {file: _code_in(file) for file in files if file.suffix.lower() in SUFFIXES and file not in tables}
    defining = [file for file in code if _defines(code[file])]
    if len(defining) == 1:  # a file that imports the policy may go on to train it
        names = rf"\*|(\([^)]*|.*)\b{DEFAULT_NAME}\b"
        imports = rf"(?m)^from +[\w.]*\b{re.escape(defining[0].stem)} +import +({names})"
        defining = [file for file in code if re.search(imports, code[file])] or defining
    if not defining and not tables:  # running one that names it will show what is wrong
        defining = [file for file in code if _NAMES_IT.search(code[file])]
    is_data = defining and any(re.search(r"\.npy|\b(np|numpy)\.(load|save)\b", text) for text in code.values())
    candidates = defining + tables * (not is_data) or list(code)
    if len(candidates) == 1:
        return candidates[0]
    names = ", ".join(str(file.relative_to(root)) for file in (candidates or files)[:6])
    if defining or tables:
        raise InputError(f"it holds several candidates, and only one can be scored: {names}")
    if code:
        raise InputError(f"it holds no candidate, since none of these defines `{DEFAULT_NAME}`: {names}")
    raise InputError("it holds no candidate: no .py, .ipynb or .npy file" + f", only {names}" * bool(names))


def _defines(code: str) -> bool:
    """Whether it sets the policy at its top level. Code that does not parse is given the benefit of the doubt."""
    try:
        pending: list[ast.AST] = [ast.parse(_MAGIC.sub(r"\1pass;", code.removeprefix("\ufeff")))]
    except (SyntaxError, ValueError, RecursionError):
        return bool(_NAMES_IT.search(code))
    for node in pending:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            if node.name == DEFAULT_NAME:
                return True
        elif isinstance(node, ast.Name) and node.id == DEFAULT_NAME and isinstance(node.ctx, ast.Store):
            return True
        elif not (isinstance(node, ast.comprehension) or is_main_guard(node)):
            pending += ast.iter_child_nodes(node)
    return False


def _code_in(file: Path) -> str:
    with suppress(InputError):  # if it is the only candidate, its row will say what is wrong
        return python_of(str(file), file.read_bytes())
    return ""


def _files_in(folder: Path) -> list[Path]:
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _is_clutter(path := Path(parent, name)) and not _is_venv(path)]
        files += [path for name in names if (path := Path(parent, name)).is_file() and not _is_clutter(path)]
    return sorted(files)


def _is_clutter(path: Path) -> bool:
    return path.name.startswith(".") or path.name.lower() in _CLUTTER


def _is_venv(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists()
