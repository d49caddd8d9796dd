"""Print a study's results in the terminal."""

import shutil
import textwrap

from rodeo_agents.studies import Results
from rodeo_env.utils import printable, to_json
from rodeo_scripts.cli import output

WIDTH_OF_A_LOG = 120  # the characters in a line when the output is no terminal


def print_results(results: Results, as_json: bool) -> None:
    """Print the tables, the notes and last the headline. An unfinished study says so first.

    With `as_json`, print only the JSON document. Otherwise a study with no tables prints nothing.
    """
    if as_json:
        print(to_json(results.document))
        return
    if not results.tables:
        return
    width = shutil.get_terminal_size((WIDTH_OF_A_LOG, 0)).columns
    if results.document["unfinished"]:
        _print_wrapped([results.document["unfinished"], ""], width)
    is_cut = _print_tables(results, width)
    if results.document["notes"]:
        _print_wrapped([*results.document["notes"], ""], width)
    _print_wrapped(results.document["headline"].splitlines(), width)
    rest = "the plots and the full tables" if is_cut else "the plots"
    print(printable(f"Open {results.folder / 'report.html'} for {rest}."))


def _print_tables(results: Results, width: int) -> bool:
    """Print the tables, and return whether any was too wide. Those lose columns, or are left out if matrices."""
    is_cut = False
    for table in results.tables:
        columns = output.columns_within(table.rows, width)
        fits = columns == len(table.rows[0])
        is_cut |= not fits
        if fits or not table.is_matrix:
            print(textwrap.fill(table.title, width), end="\n\n")
            output.print_table(row[:columns] for row in table.rows)
            print()
    return is_cut


def _print_wrapped(lines: list[str], width: int) -> None:
    for line in lines:
        indent = "    " if line.startswith(" ") else ""
        print(textwrap.fill(printable(line), width, subsequent_indent=indent, break_on_hyphens=False))
