"""Optional packages, imported when first needed."""

import importlib
from types import ModuleType

from jaxpoac.errors import InputError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which of the package's extras provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {module.partition('.')[0]}, from the optional extra {extra!r} ({error}). "
            f"In the jaxpoac checkout, run: pip install -e '.[{extra}]'"
        ) from None
