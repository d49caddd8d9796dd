"""Train and score a study's runs, on this machine or on a cluster."""
