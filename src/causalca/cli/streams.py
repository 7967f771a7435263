"""Standard output and error for a command, which may be absent, closed or full."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO


class GuardedStream:
    """Keeps a failure to write instead of raising it, so that a command still writes its files.

    What is sent to an absent or closed stream is dropped.
    """

    def __init__(self, stream: TextIO | None) -> None:
        self.failure: OSError | None = None
        if stream is None or getattr(stream, "closed", False):
            stream = io.StringIO()
        self._stream = stream
        if isinstance(stream, io.TextIOWrapper):
            with self._guard():
                stream.reconfigure(errors="backslashreplace")  # a label that the terminal lacks

    def write(self, text: str) -> int:
        with self._guard():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._guard():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error
            # Otherwise Python complains when it flushes the stream on its way out.
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
