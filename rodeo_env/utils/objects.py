"""Questions about a user's object that run none of its code, and import no library."""

import inspect
import sys
from collections.abc import Callable
from typing import Any


def is_instance_of(value: object, module_name: str, class_name: str) -> bool:
    """Return whether a value is an instance of a library's class. A library that is not loaded has no instances."""
    library_class = getattr(sys.modules.get(module_name), class_name, None)
    return library_class is not None and isinstance(value, library_class)


def is_tensor(value: object) -> bool:
    """Return whether a value is a torch tensor."""
    return is_instance_of(value, "torch", "Tensor")


def is_torch_module(value: object) -> bool:
    """Return whether a value is a `torch.nn.Module`."""
    return is_instance_of(value, "torch.nn", "Module")


def signature_of(function: Callable[..., Any], follow_wrapped: bool = True) -> inspect.Signature:
    """Return a function's signature. Its annotations may use names that only a type checker imports."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=Format.STRING)
    return inspect.signature(function, follow_wrapped=follow_wrapped)
