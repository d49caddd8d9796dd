"""A check that pygame-ce is whole. Plain pygame shares its folder, so installing or removing that damages it."""

from importlib import import_module
from importlib.util import find_spec

from rodeo_env.utils import InputError


def require_pygame(attribute: str, cause: str) -> None:
    """Raise `InputError`, with this cause and with the way to reinstall pygame-ce, unless pygame has an attribute."""
    if find_spec("pygame") and hasattr(import_module("pygame"), attribute):
        return
    raise InputError(
        f"{cause}; run `pip uninstall -y pygame pygame-ce` and then `pip install pygame-ce`, which serves both"
    )
