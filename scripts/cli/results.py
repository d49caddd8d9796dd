"""Print a study's results in the terminal."""

import shutil
import textwrap

from rodeo_agents.experiments import BETWEEN, Results
from rodeo_env.utils import printable, to_json
from rodeo_scripts.cli import output

WIDTH_OF_A_LOG = 120


def print_results(results: Results, as_json: bool) -> None:
    """Only what fits the terminal: a table loses its last columns, and a matrix is left to the page."""
    if as_json:
        print(to_json(results.document))
    if as_json or not results.tables:
        return
    width, notes = shutil.get_terminal_size((WIDTH_OF_A_LOG, 0)).columns, list(results.document["notes"])
    is_cut = False
    for table in results.tables:
        columns = output.columns_within(table.rows, width)
        is_cut |= columns < len(table.rows[0])
        if columns == len(table.rows[0]) or not table.is_matrix:
            print(textwrap.fill(table.title, width), end="\n\n")
            output.print_table(row[:columns] for row in table.rows)
            print()
    if any(BETWEEN in cell for table in results.tables for row in table.rows for cell in row[1:]):
        notes.append(f"A figure with {BETWEEN} was not measured, but read between two checkpoints.")
    for words in (results.document["headline"], *notes):
        print(textwrap.fill(printable(words), width, break_on_hyphens=False))
    rest = "the plots, and what does not fit here" if is_cut else "the plots"
    print(printable(f"Open {results.folder / 'report.html'} for {rest}."))
