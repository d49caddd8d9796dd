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
ROOT = DOCS.parent
# The modules that have a page in the reference.
MODULES = [
    "rodeo_env",
    "rodeo_env.sb3",
    "rodeo_env.jax",
    "rodeo_env.duel",
    "rodeo_env.heuristics",
    "rodeo_agents",
    "rodeo_agents.settings",
]
# The sidebar: the pages under each heading.
GROUPS = {
    "Tutorials": ["tutorial", "lesson/exercises", "lesson/solution"],
    "How-tos": ["own-agents", "wrappers", "studies", "baselines", "unseen", "teaching", "jax", "offline", "window"],
    "Reference": [
        "environment",
        "corrals",
        "exact",
        "scoring",
        "ground-truth",
        "agents",
        "commands",
        "statistics",
        "glossary",
        "reference/index",
    ],
    "Background": ["results", "performance", "ground-truth-examples", "answers", "development", "CHANGELOG"],
}


def gather(folder: Path) -> None:
    """Replace the contents of `folder` with the site's Markdown pages and the files that they link to."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(DOCS / "images", folder / "images")
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "LICENSE", folder / "LICENSE.txt")

    pages = {}
    for path in [*DOCS.glob("*.md"), ROOT / "CHANGELOG.md"]:
        # On the site, the files above docs/ lie beside the pages.
        pages[path.name] = path.read_text("utf-8").replace("](../", "](")
    pages["index.md"] = _home_page()
    for path in [DOCS / "tutorial.ipynb", *DOCS.glob("lesson/*.ipynb")]:
        name = path.relative_to(DOCS).with_suffix(".md").as_posix()
        pages[name] = _notebook_page(path, folder)
    pages["reference/index.md"] = "# Python names\n" + _toctree(MODULES, ":maxdepth: 1")
    for module_name in MODULES:
        pages[f"reference/{module_name}.md"] = _reference_page(module_name)

    for name, text in pages.items():
        text = re.sub(r"(\]\([\w./-]+)\.ipynb\)", r"\1.md)", text)  # a link to a notebook leads to its page
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, "utf-8")


def _home_page() -> str:
    """Return the README with its links adjusted for the site, followed by the sidebar's contents."""
    text = (ROOT / "README.md").read_text("utf-8")
    text = re.sub(r'(?<=[("])docs/', "", text)
    text = text.replace("(LICENSE)", "(LICENSE.txt)")
    for heading, page_names in GROUPS.items():
        text += _toctree(page_names, f":hidden:\n:caption: {heading}")
    return text


def _toctree(page_names: list[str], options: str) -> str:
    return "\n".join(["\n```{toctree}", options, "", *page_names, "```\n"])


def _reference_page(module_name: str) -> str:
    """Return a page that documents each name in a module's `__all__`."""
    module = import_module(module_name)
    directives = []
    for name in module.__all__:
        directive = _autodoc_directive(getattr(module, name))
        directives.append(f".. {directive}:: {module_name}.{name}")
    body = "\n\n".join(directives)
    return f"# {module_name}\n\n{module.__doc__}\n\n```{{eval-rst}}\n{body}\n```\n"


def _autodoc_directive(member: object) -> str:
    if isclass(member):
        return "autoclass"
    if isroutine(member):
        return "autofunction"
    return "autodata"


def _notebook_page(path: Path, folder: Path) -> str:
    """Return a notebook and its outputs as Markdown. The notebook and its pictures are copied into `folder`."""
    (folder / "notebooks").mkdir(exist_ok=True)
    shutil.copy(path, folder / "notebooks")
    blocks = []
    for cell in nbformat.read(path, as_version=4).cells:
        if cell.cell_type == "markdown":
            blocks.append(cell.source)
        else:
            blocks.append(f"```python\n{cell.source}\n```")
        for output in cell.get("outputs", ()):
            data = output.get("data") or {"text/plain": output["text"]}
            if "text/html" in data:
                blocks.append(f'<div class="output">{data["text/html"]}</div>')
            elif "image/png" in data:
                picture = f"notebooks/{path.stem}-{len(blocks)}.png"
                (folder / picture).write_bytes(base64.b64decode(data["image/png"]))
                blocks.append(f"![The cell's picture](/{picture})")
            else:
                blocks.append(f"```text\n{data['text/plain'].rstrip()}\n```")
    blocks.append(f"{{download}}`Download this notebook </notebooks/{path.name}>`\n")
    return "\n\n".join(blocks)


if __name__ == "__main__":
    gather(Path(sys.argv[1]))
