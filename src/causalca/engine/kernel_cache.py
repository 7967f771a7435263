"""Numba's cache of compiled kernels, made harmless: any fault in it costs only a compilation."""

import hashlib
import logging
import os
import pickle
from contextlib import suppress
from functools import cache
from typing import Any

from numba.core import caching, event, serialize


class _ReadOnlyLocator(caching.InTreeCacheLocator):
    """The last resort, where no folder can be written: use what was compiled at installation."""

    def ensure_cache_path(self) -> None:
        pass


class _Checksummed(caching.CompileResultCacheImpl):
    """Damaged machine code could crash, or give wrong numbers, so it is never loaded."""

    _locator_classes = (*caching.CompileResultCacheImpl._locator_classes, _ReadOnlyLocator)

    def reduce(self, compiled: Any) -> tuple[bytes, bytes]:
        content = serialize.dumps(super().reduce(compiled))
        return hashlib.sha256(content).digest(), content

    def rebuild(self, context: Any, stored: tuple[bytes, bytes]) -> Any:
        digest, content = stored
        if hashlib.sha256(content).digest() != digest:
            raise ValueError("the checksum differs")
        return super().rebuild(context, pickle.loads(content))


class KernelCache(caching.FunctionCache):
    """A damaged pickle can raise almost anything, hence the wide `except` clauses."""

    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()  # so that the kernel can be saved afresh
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:
            _say_once(
                "The compiled engine cannot be saved, so the next run will compile it again. To "
                "keep it, set NUMBA_CACHE_DIR to a folder that you can write to."
            )


class _CompileNotice(event.Listener):
    """Explains the wait on first use."""

    def on_start(self, happening: Any) -> None:
        if happening.data["dispatcher"].py_func.__module__.startswith("causalca"):
            _say_once("Compiling causalca's engine for this machine. This happens once.")

    def on_end(self, happening: Any) -> None:
        pass


class _LeaveDeletedDirectory(event.Listener):
    """Numba cannot compile from a working directory that has been deleted, so step out of it."""

    def __init__(self) -> None:
        self._left: list[int | None] = []  # a stack, because one compilation starts others

    def on_start(self, happening: Any) -> None:
        deleted = None
        try:
            os.getcwd()
        except FileNotFoundError:
            deleted = os.open(os.curdir, os.O_RDONLY)
            os.chdir(os.sep)
        self._left.append(deleted)

    def on_end(self, happening: Any) -> None:
        if (deleted := self._left.pop()) is not None:
            os.fchdir(deleted)
            os.close(deleted)


event.register("numba:compile", _CompileNotice())
event.register("numba:compile", _LeaveDeletedDirectory())


@cache
def _say_once(message: str) -> None:
    with suppress(ValueError):  # standard error is closed
        logging.getLogger("causalca").warning(message)
