"""Run the tutorial in a fresh kernel, and keep its outputs in it."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

TUTORIAL = Path(__file__).with_name("tutorial.ipynb")

if __name__ == "__main__":
    notebook = NotebookClient(nbformat.read(TUTORIAL, as_version=4), record_timing=False).execute()
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, TUTORIAL)
