"""Tell the faults of the machine that grades from those of a submission."""

import errno

from rodeo_env.utils import InputError

NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_OF_THE_MACHINE = NO_ROOM | {errno.EIO, errno.EROFS, errno.EMFILE, errno.ENFILE, errno.ENOMEM}


class MachineFault(Exception):
    """Work that this machine could not do, for which the student is not to blame."""


def is_machine_fault(error: Exception) -> bool:
    """Return whether an error comes from this machine, and not from what a submission holds."""
    return isinstance(error, MachineFault | MemoryError) or getattr(error, "errno", None) in _OF_THE_MACHINE


def error_message(error: Exception) -> str:
    """Return an error's message, with its class in front unless it is one of our own messages."""
    if isinstance(error, InputError | MachineFault):
        return str(error)
    return f"{type(error).__name__}: {error}"
