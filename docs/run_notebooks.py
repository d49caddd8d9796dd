"""Run the tutorial and the lesson's solution, each in a fresh kernel, and keep their outputs in them."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

if __name__ == "__main__":
    for path in (Path(__file__).parent / name for name in ("tutorial.ipynb", "lesson/solution.ipynb")):
        notebook = NotebookClient(nbformat.read(path, as_version=4), record_timing=False).execute()
        notebook.metadata.language_info = {"name": "python"}
        nbformat.write(notebook, path)
