"""Run the tutorial and the lesson's solution, each in a fresh kernel, and keep their outputs in them."""

import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def run(path: Path) -> None:
    """Run a notebook in a temporary folder, and save it in place with its new outputs."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:  # for the files that it writes
        client = NotebookClient(notebook, record_timing=False, resources={"metadata": {"path": folder}})
        client.execute()
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in ("tutorial.ipynb", "lesson/solution.ipynb"):
        run(Path(__file__).parent / name)
