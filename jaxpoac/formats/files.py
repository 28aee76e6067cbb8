"""What every file format shares: versions, atomic writes and errors that name the file."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from jaxpoac.errors import InputError

FORMAT_VERSION = 1

PathLike = str | os.PathLike[str]


def check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"This file has format version {version}, and this jaxpoac reads up to "
            f"{FORMAT_VERSION}. Upgrade jaxpoac."
        )


@contextlib.contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put `path` in front of each refusal raised inside, the system's included."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None
    except OSError as error:
        raise InputError(f"{os.fspath(path)}: {error.strerror or error}.") from error


@contextlib.contextmanager
def atomic_write(path: PathLike, *, overwrite: bool) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    # Writing through a link updates the file that it points to.
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    with naming(path):
        if target.exists() and not overwrite:
            raise InputError("This file exists already. Pass overwrite=True to replace it.")
        file = draft.open("xb")
        try:
            with file:
                yield file
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
