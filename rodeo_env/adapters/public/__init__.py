"""The functions and classes that users call, such as `evaluate`, `simulate` and `diagnose`."""
