"""Optional packages, imported when first needed."""

import importlib
import shlex
import sys
from types import ModuleType

from jaxpoac.core.errors import InputError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which of the package's extras provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package, missing = module.partition(".")[0], (error.name or "").partition(".")[0]
        if missing != package:
            raise InputError(
                f"{package} is installed, but something that it needs is not ({error}). "
                f"Run: {shlex.quote(sys.executable)} -m pip install {package}"
            ) from None
        # A bare `pip` may belong to another Python, as it does under scripts/run.
        raise InputError(
            f"This needs {package}, from the optional extra {extra!r} ({error}). "
            f"Run: {shlex.quote(sys.executable)} -m pip install {package}"
        ) from None
    except ImportError as error:
        raise InputError(f"{module} is installed, but cannot be imported: {error}") from error
