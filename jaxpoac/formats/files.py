"""What every file format shares: versions, atomic writes and errors that name the file."""

import contextlib
import errno
import hashlib
import logging
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import filelock

from jaxpoac.core.errors import InputError

FORMAT_VERSION = 4

PathLike = str | os.PathLike[str]

_DRAFTS = f".{'[0-9a-f]' * 32}.part"
_LOCK_FILE, _LEASE_FILE = ".lock", ".lease"
_LEASE_SECONDS, _PATIENCE = 30.0, 35.0
"""How long a marker lasts without being renewed, and how long one is watched."""
_NO_LOCKS = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524}
"""What Lustre, NFS and others answer. The last is Linux's own ENOTSUPP."""


class FileError(InputError):
    """The system refused a read or a write, whatever the file's contents."""


class OtherVersionError(InputError):
    """The file may be whole, but it takes another version to read it."""


def check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise OtherVersionError(
            f"This file has format version {version}, and this jaxpoac reads up to "
            f"{FORMAT_VERSION}. Upgrade jaxpoac."
        )


def check_output_file(flag: str, path: Path, suffixes: tuple[str, ...], overwrite: bool) -> None:
    """Refuse, before any work is done, a file that could not or must not be written."""
    if not path.name.lower().endswith(suffixes):
        raise InputError(f"{flag} {path} must end in one of {', '.join(suffixes)}.")
    if not path.parent.is_dir():
        raise InputError(f"{flag} {path}: the folder {path.parent} does not exist.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{flag} {path} exists already. Pass `overwrite` to replace it.")


@contextlib.contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put `path` in front of each refusal raised inside, the system's included."""
    try:
        yield
    except InputError as error:
        kind = type(error) if isinstance(error, FileError | OtherVersionError) else InputError
        raise kind(f"{os.fspath(path)}: {error}") from None
    except OSError as error:
        raise FileError(f"{os.fspath(path)}: {error.strerror or error}.") from error


@contextlib.contextmanager
def atomic_write(path: PathLike, *, overwrite: bool, durable: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole.

    A `durable` one waits for the disk, and so is whole even after a power cut.
    """
    # Writing through a link updates the file that it points to.
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    with naming(path):
        if target.exists() and not overwrite:
            raise InputError("This file exists already. Pass overwrite=True to replace it.")
        file = draft.open("xb")
        try:
            with file:
                if target.is_file():
                    shutil.copymode(target, draft)
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create `folder` and keep other commands out of it. A killed command does not keep it."""
    with contextlib.ExitStack() as held:
        with naming(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                _lock(folder / _LOCK_FILE, held)
            except filelock.Timeout as error:
                raise InputError(
                    "This folder is in use by another jaxpoac command, which holds "
                    f"{Path(error.lock_file).name} there."
                ) from None
        yield


def _lock(path: Path, held: contextlib.ExitStack) -> None:
    """By the system's lock or, on a file system without one, by a marker that must be renewed."""
    try:
        held.enter_context(filelock.FileLock(path, timeout=0, fallback_to_soft=False))
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        marker = path.with_name(_LEASE_FILE)
        if marker.exists():
            logging.getLogger("jaxpoac").warning(
                "Waiting up to %g s to see whether %s is still in use.", _PATIENCE, marker
            )
        held.enter_context(
            filelock.SoftFileLease(marker, lease_duration=_LEASE_SECONDS, timeout=_PATIENCE)
        )
    held.callback(_remove, path)


def _remove(path: Path) -> None:
    # Windows keeps a file that is open, and the library then removes it.
    with contextlib.suppress(OSError):
        path.unlink()


def checksum(path: PathLike) -> str:
    with naming(path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove_drafts(folder: Path) -> None:
    """Delete what killed writes left behind, in a folder that is locked."""
    for draft in folder.glob(_DRAFTS):
        draft.unlink()


def visible_files(folder: Path) -> list[Path]:
    """Hidden files are drafts, locks, or the system's own."""
    return sorted(folder.glob("[!.]*"))
