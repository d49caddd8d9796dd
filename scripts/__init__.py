"""The `rodeo` command: one file for each subcommand."""

import os

# No command shows a figure, and Matplotlib cannot be imported under a notebook's backend unless that is installed too.
os.environ.pop("MPLBACKEND", None)
