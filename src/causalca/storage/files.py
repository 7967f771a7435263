"""`save` and `load`: the file around a result."""

import hashlib
import json
import os
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

from causalca.classes.options import flag
from causalca.errors import DataError, Error, OptionError
from causalca.result import Result
from causalca.storage.migration import from_version_1
from causalca.storage.people import People
from causalca.storage.results import read_result, write_result
from causalca.storage.values import Json
from causalca.writing import as_path, check_destination, first_bytes, write_file

FORMAT_VERSION = 2
_LONGEST = 2_000_000_000
_OPENING = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"format":\s*"causalca",\s*"version":\s*(\d{1,9})')
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


def destination(path: str | os.PathLike[str]) -> Path:
    path = as_path(path)
    if path.suffix.lower() != ".json":
        raise OptionError(f"A saved result is JSON, so '{path}' must end in .json.")
    check_destination(path, "a saved result", _is_saved_result)
    return path


def _is_saved_result(path: Path) -> bool:
    return bool(_OPENING.match(first_bytes(path, 200)))


def save(result: Result, path: str | os.PathLike[str], people: bool) -> None:
    flag("people", people)
    path = destination(path)
    tables = People([] if people else None)
    content = {"result": write_result(result, tables), "people": tables.tables}
    opening = {"format": "causalca", "version": FORMAT_VERSION, "written_by": version("causalca")}
    text = _compact(opening | {"sha256": _digest(content)} | content)
    if len(text) >= _LONGEST:
        raise DataError(f"The file would pass {_LONGEST:,} bytes. Save it without the people.")
    _opened(json.loads(text))  # a file that would not open must fail now, not in a year
    write_file(path, f"{text}\n".encode())


def load(path: str | os.PathLike[str]) -> Any:
    """Open a result that `save` wrote, in this version or any earlier one.

    The file is only data: opening it runs no code. The result's `warnings` are not raised again.
    """
    path = as_path(path)
    try:
        with path.open("rb") as file:
            if not (opening := _OPENING.match(top := file.read(200))):
                raise DataError(
                    f"'{path}' is not a saved causalca result. Give a file that was written by "
                    "`save` or --save."
                )
            if int(opening[1]) > FORMAT_VERSION:
                raise DataError(
                    f"'{path}' is in format {int(opening[1])}, and this version of causalca reads "
                    f"up to {FORMAT_VERSION}. Upgrade causalca."
                )
            if path.stat().st_size > _LONGEST:
                raise DataError(
                    f"'{path}' has more than {_LONGEST:,} bytes, which is more than `save` writes. "
                    "Use another copy."
                )
            raw = top + file.read()
    except OSError as error:
        raise DataError(f"Cannot read '{path}': {error.strerror}. Check the path.") from None
    try:
        saved = json.loads(raw)
        if saved["sha256"] != _digest({key: saved[key] for key in ("result", "people")}):
            raise ValueError("the checksum differs")
        return _opened(saved)
    except (*_DAMAGE, Error) as error:
        raise DataError(
            f"'{path}' was damaged or edited after it was saved. Use another copy, or run the "
            "analysis and save it again."
        ) from error


def _opened(saved: Json) -> Result:
    if saved["version"] == 1:
        from_version_1(saved["result"], str(saved["written_by"]))
    return read_result(saved["result"], People(saved["people"]))


def _compact(content: Json) -> str:
    return json.dumps(content, allow_nan=False, separators=(",", ":"))


def _digest(content: Json) -> str:
    return hashlib.sha256(_compact(content).encode()).hexdigest()
