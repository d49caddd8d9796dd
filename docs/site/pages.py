"""Gather the site's pages in a folder: those of docs/, the README, the notebooks, and the reference."""

import base64
import re
import shutil
import sys
from importlib import import_module
from inspect import isclass, isroutine
from pathlib import Path

import nbformat

DOCS = Path(__file__).parents[1]
MODULES = [f"rodeo_env{part}" for part in ("", ".sb3", ".jax", ".duel", ".heuristics")]
MODULES += ["rodeo_agents", "rodeo_agents.settings"]
GROUPS = {
    "Tutorials": ["tutorial", "lesson/exercises", "lesson/solution"],
    "How-tos": ["own-agents", "wrappers", "studies", "unseen", "teaching", "jax", "offline", "window"],
    "Reference": [
        "environment",
        "corrals",
        "exact",
        "scoring",
        "ground-truth",
        "agents",
        "commands",
        "glossary",
        "reference/index",
    ],
    "Background": ["results", "performance", "ground-truth-examples", "answers", "development", "CHANGELOG"],
}


def gather(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(DOCS / "images", folder / "images")
    shutil.copytree(DOCS.parent / "examples", folder / "examples", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(DOCS.parent / "LICENSE", folder / "LICENSE.txt")
    pages = {path.name: path.read_text("utf-8") for path in [*DOCS.glob("*.md"), DOCS.parent / "CHANGELOG.md"]}
    pages = {name: text.replace("](../", "](") for name, text in pages.items()}
    home = re.sub(r'(?<=[("])docs/', "", (DOCS.parent / "README.md").read_text("utf-8"))
    pages["index.md"] = home.replace("(LICENSE)", "(LICENSE.txt)") + "".join(
        _contents(names, f":hidden:\n:caption: {group}") for group, names in GROUPS.items()
    )
    for path in [DOCS / "tutorial.ipynb", *DOCS.glob("lesson/*.ipynb")]:
        pages[path.relative_to(DOCS).with_suffix(".md").as_posix()] = _notebook(path, folder)
    pages["reference/index.md"] = "# Python names\n" + _contents(MODULES, ":maxdepth: 1")
    pages |= {f"reference/{name}.md": _reference(name) for name in MODULES}
    for name, text in pages.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(re.sub(r"(\]\([\w./-]+)\.ipynb\)", r"\1.md)", text), "utf-8")


def _contents(names: list[str], options: str) -> str:
    return "\n".join(["\n```{toctree}", options, "", *names, "```\n"])


def _reference(name: str) -> str:
    module, lines = import_module(name), []
    for each in module.__all__:
        public = getattr(module, each)
        lines.append(
            f".. auto{'class' if isclass(public) else 'function' if isroutine(public) else 'data'}:: {name}.{each}"
        )
    return f"# {name}\n\n{module.__doc__}\n\n```{{eval-rst}}\n" + "\n\n".join(lines) + "\n```\n"


def _notebook(path: Path, folder: Path) -> str:
    (folder / "notebooks").mkdir(exist_ok=True)
    shutil.copy(path, folder / "notebooks")
    parts = []
    for cell in nbformat.read(path, as_version=4).cells:
        parts.append(cell.source if cell.cell_type == "markdown" else f"```python\n{cell.source}\n```")
        for output in cell.get("outputs", ()):
            shown = output.get("data") or {"text/plain": output["text"]}
            if "text/html" in shown:
                parts.append(f'<div class="output">{shown["text/html"]}</div>')
            elif "image/png" in shown:
                picture = f"notebooks/{path.stem}-{len(parts)}.png"
                (folder / picture).write_bytes(base64.b64decode(shown["image/png"]))
                parts.append(f"![The cell's picture](/{picture})")
            else:
                parts.append(f"```text\n{shown['text/plain'].rstrip()}\n```")
    return "\n\n".join([*parts, f"{{download}}`Download this notebook </notebooks/{path.name}>`\n"])


if __name__ == "__main__":
    gather(Path(sys.argv[1]))
