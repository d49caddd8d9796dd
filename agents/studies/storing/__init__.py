"""Keep a study's runs in its folder, and tell whether a stored run is still valid."""
