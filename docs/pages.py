"""The pages that MkDocs is given beside those in this folder: the README, the tutorial, and the reference."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

import nbformat
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
MODULES = (
    "rodeo_env",
    "rodeo_env.sb3",
    "rodeo_env.duel",
    "rodeo_env.heuristics",
    "rodeo_agents",
    "rodeo_agents.settings",
)


def on_files(files: Files, config: Any) -> None:
    pages = {
        "index.md": re.sub(r'(?<=[("])docs/', "", (ROOT / "README.md").read_text("utf-8")),
        "tutorial.md": _notebook(ROOT / "docs" / "tutorial.ipynb"),
        **{f"reference/{name}.md": _reference(name) for name in MODULES},
    }
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))
    for path in (ROOT / "CHANGELOG.md", ROOT / "LICENSE", *(ROOT / "examples").glob("*.py")):
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))


def on_page_markdown(markdown: str, **_: Any) -> str:
    """The links are written for the pages as plain files."""
    return markdown.replace("](../", "](").replace("](tutorial.ipynb", "](tutorial.md")


def _reference(name: str) -> str:
    module = import_module(name)
    return f"# {name}\n\n{module.__doc__}\n" + "".join(f"\n::: {name}.{each}\n" for each in module.__all__)


def _notebook(path: Path) -> str:
    parts = []
    for cell in nbformat.read(path, as_version=4).cells:
        parts.append(cell.source if cell.cell_type == "markdown" else f"```python\n{cell.source}\n```")
        for output in cell.get("outputs", ()):
            shown = output.get("data") or {"text/plain": output["text"]}
            if "text/html" in shown:
                parts.append(f"<div>{shown['text/html']}</div>")
            elif "image/png" in shown:
                parts.append(f"![The cell's picture](data:image/png;base64,{shown['image/png'].strip()})")
            else:
                parts.append(f"```text\n{shown['text/plain'].rstrip()}\n```")
    return "\n\n".join(parts)
