"""The `rodeo` command: one file for each subcommand."""
