"""The machinery behind `rodeo train` and `rodeo compare`."""
