"""Make a fresh copy of a submission, and find the file in it that is to be scored."""

import ast
import re
import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from rodeo_agents.grading.downloads import Upload
from rodeo_agents.grading.unpacking import copy_into, open_zip
from rodeo_agents.own import DEFAULT_NAME, is_main_block, python_of, syntax_tree
from rodeo_agents.registry import AGENTS
from rodeo_env.utils import InputError

SOLVING = ("solve", "cached_solution", "discounted_solution", "horizon_optimum")
MOST_RUNS = 3
_MAGIC = re.compile(r"(?m)^([ \t]*)(?:%%?time +|(?:\w+ *= *)?[%!].*)")
_NAMES_IT = re.compile(rf"(?m)^\s*(?:def |class |from .* import .*)?\b{DEFAULT_NAME}\b")


def fresh_copy(uploads: list[Upload], folder: Path) -> list[Path]:
    """Put the uploads in this new folder, under the student's own names, and give the files that may be the work."""
    folder.mkdir()
    if twice := [name for name, count in Counter(each.name for each in uploads).items() if count > 1 and name]:
        raise InputError(f"it holds two files called {twice[0]}, and only one can be used")
    copy_into(folder, {each.name: each.source for each in uploads})
    _restore_names(uploads, folder)
    if not any(map(_defines, code_in(folder).values())):
        for path in _files(folder, ".zip"):
            with open_zip(path) as archive:
                copy_into(folder, {str(path.parent.relative_to(folder)): zipfile.Path(archive)})
    return _work_in(folder)


def code_in(folder: Path) -> dict[Path, str]:
    code = {}
    for path in _files(folder, ".py", ".ipynb"):
        code[path] = ""
        with suppress(InputError):  # if it is the only candidate, its row will say what is wrong
            code[path] = python_of(path.name, path.read_bytes())
    return code


def calls_ours(code: str) -> str | None:
    """The names of our solver and our agents that some code uses, and does not define for itself."""
    code = re.sub(r"#.*", "", code)
    names = [*SOLVING, *(entry.class_name for entry in AGENTS.values())] if "rodeo_" in code else []
    used = [name for name in names if re.search(rf"(?<!linalg\.)(?<!self\.)\b{name}(\(| as )", code)]
    ours = [name for name in used if f"rodeo_env.{name}" in code or not re.search(rf"(def|class) {name}\b", code)]
    return ", ".join(sorted({"solve" if name in SOLVING else name for name in ours})) or None


def _restore_names(uploads: list[Upload], folder: Path) -> None:
    """`agent-1.py` was `agent.py`, unless that name is taken or the code asks for it with its number."""
    code, uses = "\n".join(code_in(folder).values()), Counter(each.first_name or each.name for each in uploads)
    for each in uploads:
        if each.first_name and uses[each.first_name] == 1 and Path(each.name).stem not in code:
            (folder / each.name).rename(folder / each.first_name)


def _files(folder: Path, *suffixes: str) -> list[Path]:
    """Those that are not hidden."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.name.lower().endswith(suffixes))
    return [path for path in files if not any(part.startswith(".") for part in path.relative_to(folder).parts)]


def _work_in(folder: Path) -> list[Path]:
    """The file that defines the policy, or those that import it from there. A table that it mentions is its part."""
    tables, code = _files(folder, ".npy"), code_in(folder)
    defining = [file for file in code if _defines(code[file], in_main=False)]
    defining = defining or [file for file in code if _defines(code[file])]
    defining = [file for file in defining if not file.name.startswith("test_")] or defining
    tables = [file for file in tables if file.stem == DEFAULT_NAME] or tables
    if len(defining) == 1:  # a file that imports the policy may go on to train it
        names = rf"\*|(\([^)]*|.*)\b{DEFAULT_NAME}\b"
        imports = rf"(?m)^from +[\w.]*\b{re.escape(defining[0].stem)} +import +({names})"
        if importing := [file for file in code if re.search(imports, code[file])]:
            trains_itself = "__main__" in code[defining[0]]  # and the other may be only its test
            return [*defining, *importing][:MOST_RUNS] if trains_itself else importing[:MOST_RUNS]
    if not defining and not tables:  # running one that names it will show what is wrong
        defining = [file for file in code if _NAMES_IT.search(code[file])]
    if defining and any(re.search(r"\.npy|\b(np|numpy)\.(load|save)\b", text) for text in code.values()):
        tables = []
    candidates = defining + tables or list(code)
    if len({file.with_suffix("") for file in candidates}) == 1:  # a notebook may come with its export
        return candidates
    listed = ", ".join(file.relative_to(folder).as_posix() for file in (candidates or _files(folder, ""))[:6])
    if defining or tables:
        raise InputError(f"it holds several candidates, so hand in only one of these: {listed}")
    if code:
        raise InputError(f"it holds no candidate, since none of these defines `{DEFAULT_NAME}`: {listed}")
    raise InputError(f"it holds no candidate, which is a .py, an .ipynb or an .npy file, but {listed or 'nothing'}")


def _defines(code: str, in_main: bool = True) -> bool:
    """Whether it sets the policy at its top level. Code that does not parse is given the benefit of the doubt."""
    try:
        pending: list[ast.AST] = [syntax_tree(_MAGIC.sub(r"\1pass;", code))]
    except (SyntaxError, ValueError, RecursionError):
        return bool(_NAMES_IT.search(code))
    for node in pending:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            if node.name == DEFAULT_NAME:
                return True
        elif isinstance(node, ast.Name) and node.id == DEFAULT_NAME and isinstance(node.ctx, ast.Store):
            return True
        elif not isinstance(node, ast.comprehension) and (in_main or not is_main_block(node)):
            pending += ast.iter_child_nodes(node)
    return False
