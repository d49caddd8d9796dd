"""The errors that are about what the user gave. Any other error is a fault of ours."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The message is one line that names it."""


class NotExactError(InputError):
    """A policy or an env cannot be scored exactly. The message names the cause, and `simulate` scores it."""


class UnknownKeywordError(InputError, TypeError):
    """It is a `TypeError` in Python's own words too, since that is how libraries find out what an env takes."""


class MissingExtraError(InputError, ModuleNotFoundError):
    """The work needs a package that one of Rodeo's extras installs."""


class TooLargeError(InputError, MemoryError):
    """The work needs more memory than is free."""


class PrecisionError(ArithmeticError):
    """A figure that floating point cannot pin down."""
