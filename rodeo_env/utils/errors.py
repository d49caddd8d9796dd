"""The errors that are about what the user gave. Any other error is a fault of ours."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The message is one line that names it."""


class NotExactError(InputError):
    """A policy or an env cannot be scored exactly. The message names the cause, and `simulate` scores it."""
