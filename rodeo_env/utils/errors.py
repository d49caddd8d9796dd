"""The errors that are about what the user gave. Any other error is a fault of ours."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The message is one line that names it."""


class NotExactError(InputError):
    """A policy or an env cannot be scored exactly, or not until the user has said how it is called.

    Attributes:
        cause: What stands in the way.
        advice: What to do about it.
        exact_advice: What to do where sampling will not serve, as for a policy file.
    """

    # The default `advice` and `exact_advice`.
    SIMULATE = "`simulate` scores it by playing episodes"
    BY_POSITION = "let the policy choose from the present observation alone, and keep nothing from round to round"

    def __init__(self, cause: str, advice: str | None = None, exact_advice: str | None = None) -> None:
        super().__init__(cause, advice, exact_advice)
        self.cause = cause
        self.advice = advice or self.SIMULATE
        self.exact_advice = exact_advice or advice or self.BY_POSITION

    def __str__(self) -> str:
        return f"{self.cause}; {self.advice}"


class CriticError(InputError):
    """A critic cannot be found or read until the user has said more, with a keyword of `diagnose`.

    Attributes:
        cause: What stands in the way, without the advice.
    """

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(cause, advice)
        self.cause = cause

    def __str__(self) -> str:
        return "; ".join(self.args)


class UnknownKeywordError(InputError, TypeError):
    """A keyword is unknown. Libraries find out what an env takes from a `TypeError` in Python's own words."""


class MissingExtraError(InputError, ModuleNotFoundError):
    """The work needs a package that one of Rodeo's extras installs."""


class TooLargeError(InputError, MemoryError):
    """The work needs more memory than is free."""


class PrecisionError(ArithmeticError):
    """Floating point cannot pin down a result."""
