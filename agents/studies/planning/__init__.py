"""Turn a request for a study into its tasks, its agents and its runs."""
