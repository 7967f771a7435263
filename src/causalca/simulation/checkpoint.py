"""A study's finished replicates on disk: a header, then one appended line of JSON each."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from causalca.errors import DataError, OptionError
from causalca.writing import append, as_path, check_destination, first_bytes, write_file

Record = dict[str, Any]  # design, replicate and results

_MARK = "causalca checkpoint"
_LONGEST_HEADER = 10_000_000


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], study: Mapping[str, Any]) -> None:
        """`study` is whatever must be the same for two runs to share replicates."""
        self.path = as_path(path, "checkpoint")
        self._header = _line({_MARK: 1, **study})
        self.records: list[Record] = []
        check_destination(self.path, "a checkpoint", _is_checkpoint)
        if self.path.exists():
            try:
                self._read()
            except OSError as error:
                raise DataError(f"Cannot read '{self.path}': {error.strerror}.") from None

    def start(self) -> None:
        """Make the file ready for `add`, dropping a line that an interruption cut short."""
        write_file(self.path, self._header + b"".join(map(_line, self.records)))

    def add(self, record: Record) -> None:
        append(self.path, _line(record))

    def different(self, what: str) -> OptionError:
        return OptionError(
            f"The checkpoint '{self.path}' is from a different study: {what}. Name another file, "
            "or delete this one to start again."
        )

    def _read(self) -> None:
        with self.path.open("rb") as file:
            first = file.readline(_LONGEST_HEADER)
            if first != self._header:
                if self._header.startswith(first):
                    return  # cut short while the header was being written
                raise self._mismatch(_parsed(first))
            for number, line in enumerate(file, 2):
                if not line.endswith(b"\n"):
                    return
                if set(record := _parsed(line)) != {"design", "replicate", "results"}:
                    raise DataError(
                        f"Line {number} of the checkpoint '{self.path}' is damaged. Delete that "
                        "line, and its replicate will be run again."
                    )
                self.records.append(record)

    def _mismatch(self, theirs: Record) -> OptionError:
        ours = _parsed(self._header)
        changed = [key for key in ours if theirs.get(key) != ours[key]] or ["header"]
        return self.different(f"it differs in its {' and '.join(changed)}")


def _is_checkpoint(path: Path) -> bool:
    opening = f'{{"{_MARK}":'.encode()
    return opening.startswith(first_bytes(path, len(opening)))  # it may have been cut short


def _line(value: Mapping[str, Any]) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _parsed(line: bytes) -> Record:
    try:
        value = json.loads(line)
    except ValueError, RecursionError:
        return {}
    return value if isinstance(value, dict) else {}
