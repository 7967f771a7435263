"""The bytes of a file, which may be compressed."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from pathlib import Path
lazy from compression import zstd

from causalca.errors import DataError, listing

_STREAMS = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zst": lambda packed: zstd.decompress(packed),
}
COMPRESSED_SUFFIXES = (*_STREAMS, ".zip")


def format_suffix(path: Path) -> str:
    """The extension of the data: ".csv" for a.csv, a.csv.gz and an archive that holds a.csv."""
    suffix = path.suffix.lower()
    if suffix in _STREAMS:
        return Path(path.stem).suffix.lower()
    if suffix == ".zip":
        return Path(_only_member(path)).suffix.lower()
    return suffix


def read_bytes(path: Path) -> bytes:
    suffix = path.suffix.lower()
    try:
        if suffix in _STREAMS:
            return _STREAMS[suffix](path.read_bytes())
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                return archive.read(_only_member(path))
        return path.read_bytes()
    # An archive raises RuntimeError for a password, or for a method that Python lacks.
    except (EOFError, RuntimeError, lzma.LZMAError, zlib.error, zstd.ZstdError) as error:
        raise ValueError(error) from None


def _only_member(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        files = [member.filename for member in archive.infolist() if not member.is_dir()]
    files = [name for name in files if not name.startswith("__MACOSX/")]
    if len(files) != 1:
        raise DataError(
            f"'{path}' holds {listing(files) or 'nothing'}, not one file. Extract the data file."
        )
    return files[0]
