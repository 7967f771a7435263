"""The one routine that writes files: whole or not at all, and no more readable than before."""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from causalca.errors import OptionError

MARK = "Written by causalca"  # in every report and plot, so that no other file is replaced


def as_path(path: object, option: str = "path") -> Path:
    """The path that an option names, with ~ for the home folder."""
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"`{option}` must be the name of a file, not {type(path).__name__}.")
    if "\0" in os.fspath(path):
        raise OptionError(f"`{option}` has a null character, which no file's name can. Remove it.")
    return Path(os.path.expanduser(path))


def check_destination(path: Path, kind: str, is_ours: Callable[[Path], bool]) -> None:
    """Refuse a path that cannot be written, or that holds anything but our own earlier output.

    Args:
        kind: The output, for the message, such as "an earlier report".
        is_ours: Whether an existing file is one. An empty file may always be replaced.
    """
    with _explaining(path):
        target = Path(os.path.realpath(path))
        if not target.parent.is_dir():
            raise OptionError(
                f"Cannot write '{path}': there is no folder '{target.parent}'. Create it."
            )
        if status := _status(target):
            if not stat.S_ISREG(status.st_mode) or (status.st_size and not is_ours(target)):
                raise OptionError(
                    f"'{path}' exists and is not {kind}, so it is left alone. Choose another "
                    "name, or delete it."
                )
            if not os.access(target, os.W_OK):
                raise OptionError(f"Cannot write '{path}': it is read-only. Choose another name.")
        if not os.access(target.parent, os.W_OK | os.X_OK):
            raise OptionError(f"Cannot write '{path}': its folder is read-only. Choose another.")


def first_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def write_file(
    path: Path, content: bytes, attachments: Mapping[Path, bytes] = frozendict(), mode: int = 0o666
) -> None:
    """Write a file that `check_destination` has passed, with any `attachments` such as figures.

    Every file is first written in full to a draft beside it, and only then do the drafts take
    their places. So a full disk leaves the old files as they were, and nothing else.

    A symbolic link is followed, and a file that is replaced keeps its permissions. A new
    attachment takes those of `path`, and its folder is created if need be. Any other new file
    has `mode`, less the umask.
    """
    with ExitStack() as cleanup:
        drafts = []
        for name, data in {**attachments, path: content}.items():
            with _explaining(name):
                if name in attachments and not name.parent.exists():
                    name.parent.mkdir()
                    cleanup.callback(_quietly, name.parent.rmdir)  # only if it is still empty
                target = Path(os.path.realpath(name))
                draft = target.with_name(f".{uuid4().hex}.tmp")
                cleanup.callback(_quietly, draft.unlink)
                _write_draft(draft, data, mode, like=target if target.exists() else path)
                drafts.append((name, draft, target))
        for name, draft, target in drafts:
            with _explaining(name):
                draft.replace(target)


def append(path: Path, content: bytes) -> None:
    """Add to the end of a file that `write_file` began: all of `content`, or none of it."""
    with _explaining(path):
        length = path.stat().st_size
        try:
            with path.open("ab") as file:
                file.write(content)
        except OSError:
            os.truncate(path, length)
            raise


def _write_draft(draft: Path, content: bytes, mode: int, like: Path) -> None:
    """If `like` exists, the draft is private until it is whole, and then takes its permissions."""
    earlier = _status(like)
    if earlier is not None:
        mode = 0o600
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    if earlier is None:
        return
    if os.name == "posix":
        _keep_owners(draft, earlier)
    shutil.copystat(like, draft)  # the mode and any access control list, but the times too
    os.utime(draft)


def _keep_owners(draft: Path, earlier: os.stat_result) -> None:
    own = draft.stat()
    if own.st_gid != earlier.st_gid:
        try:
            os.chown(draft, -1, earlier.st_gid)
        except OSError:
            # Any other group would gain the rights that this one has over everyone else.
            if (earlier.st_mode >> 3) & ~earlier.st_mode & 0o7:
                raise OSError(errno.EPERM, "you are not in the group that shares it") from None
    if own.st_uid != earlier.st_uid:
        with suppress(OSError):  # only an administrator can give a file away
            os.chown(draft, earlier.st_uid, -1)


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _quietly(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    """Turns the system's refusal into an error with a remedy."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "Free some space, or choose another place."
        elif error.errno == errno.ENOENT:
            remedy = "It or its folder has been deleted. Give a full path to another."
        elif error.errno == errno.EACCES:
            remedy = "Close it if it is open, or choose another name."
        else:
            remedy = "Choose another name."
        raise OptionError(f"Cannot write '{path}': {error.strerror}. {remedy}") from None
