"""A study's finished replicates on disk: a header, then one appended line of JSON each."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from causalca.errors import DataError, OptionError

Record = dict[str, Any]  # design, replicate and results

_MARK = "causalca checkpoint"
_LONGEST_HEADER = 10_000_000


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], study: Mapping[str, Any]) -> None:
        """`study` is whatever must be the same for two runs to share replicates."""
        if not isinstance(path, str | os.PathLike):
            raise OptionError(f"`checkpoint` must be the path of a file, not {path!r}.")
        self.path, self._header = Path(path), _line({_MARK: 1, **study})
        self.records: list[Record] = []
        self._whole = 0  # the length of the file up to the end of its last whole line
        if self.path.exists():
            if not self.path.is_file():
                raise self._foreign()
            try:
                self._read()
            except OSError as error:
                raise DataError(f"Cannot read '{self.path}': {error.strerror}.") from None

    def start(self) -> None:
        """Make the file ready for `add`, dropping a line that an interruption cut short."""
        self._append(b"" if self._whole else self._header, self._whole)

    def add(self, record: Record) -> None:
        self._append(_line(record))

    def different(self, what: str) -> OptionError:
        return OptionError(
            f"The checkpoint '{self.path}' is from a different study: {what}. Name another file, "
            "or delete this one to start again."
        )

    def _append(self, data: bytes, after: int | None = None) -> None:
        try:
            with self.path.open("ab") as file:
                if after is not None:
                    file.truncate(after)
                file.write(data)
        except OSError as error:
            raise DataError(f"Cannot write to '{self.path}': {error.strerror}.") from None

    def _read(self) -> None:
        with self.path.open("rb") as file:
            first = file.readline(_LONGEST_HEADER)
            if first != self._header:
                if self._header.startswith(first):
                    return  # cut short while the header was being written
                raise self._mismatch(_parsed(first))
            self._whole = len(first)
            for number, line in enumerate(file, 2):
                if not line.endswith(b"\n"):
                    return
                if set(record := _parsed(line)) != {"design", "replicate", "results"}:
                    raise DataError(
                        f"Line {number} of the checkpoint '{self.path}' is damaged. Delete that "
                        "line, and its replicate will be run again."
                    )
                self.records.append(record)
                self._whole += len(line)

    def _mismatch(self, theirs: Record) -> OptionError:
        if _MARK not in theirs:
            return self._foreign()
        ours = _parsed(self._header)
        changed = [key for key in ours if theirs.get(key) != ours[key]] or ["header"]
        return self.different(f"it differs in its {' and '.join(changed)}")

    def _foreign(self) -> OptionError:
        return OptionError(f"'{self.path}' exists and is not a checkpoint. Name another file.")


def _line(value: Mapping[str, Any]) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _parsed(line: bytes) -> Record:
    try:
        value = json.loads(line)
    except ValueError, RecursionError:
        return {}
    return value if isinstance(value, dict) else {}
