"""Turn a study's scores into statistics, tables, plots and a page."""
