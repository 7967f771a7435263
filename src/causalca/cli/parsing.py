"""Lists, formulas and codes as they are typed in a shell."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from causalca.errors import OptionError
lazy from causalca.model.encoding import FUNCTIONS
lazy from causalca.model.terms import quote

# A comma between backticks or parentheses separates nothing.
_ENTRY = re.compile(r"(?:`[^`]*`|\([^()]*\)|[^,])+")


def entries(option: str, text: str) -> list[str]:
    if found := [entry.strip() for entry in _ENTRY.findall(text) if entry.strip()]:
        return found
    raise OptionError(f"{option} is empty. Give it a value, or leave it out.")


def names(option: str, text: str) -> list[str]:
    return [_unquoted(entry) for entry in entries(option, text)]


def _unquoted(entry: str) -> str:
    return entry[1:-1].replace("``", "`") if re.fullmatch("`.+`", entry) else entry


def numbers[T](option: str, text: str, kind: Callable[[str], T]) -> list[T]:
    try:
        return [kind(entry) for entry in entries(option, text)]
    except ValueError:
        wanted = "whole numbers" if kind is int else "numbers"
        raise OptionError(f"{option} takes {wanted} separated by commas, not '{text}'.") from None


def ranges(option: str, text: str) -> list[int]:
    """Whole numbers, from entries such as 2 and 4-6."""
    found: list[int] = []
    for entry in entries(option, text):
        ends = re.fullmatch(r"(\d{1,4})(?:\s*-\s*(\d{1,4}))?", entry)
        if not ends or not (own := range(int(ends[1]), int(ends[2] or ends[1]) + 1)):
            raise OptionError(f"{option} takes a range or a list, as 1-6 or 2,3,5; not '{text}'.")
        found += own
    return found


def formula(option: str, text: str | None) -> str | None:
    """A formula as it is, or one made from a list of columns and calls such as poly(age, 2)."""
    if text is None:
        return None
    found = entries(option, text)
    if found == [text.strip()] and re.search("[+*:^~`]", text):
        return text
    call = re.compile(rf"({'|'.join(FUNCTIONS)})\(.*\)")
    return " + ".join(e if call.fullmatch(e) else quote(_unquoted(e)) for e in found)


def missing_codes(texts: Sequence[str]) -> list[str] | dict[str, list[str]] | None:
    """From each CODES or COLUMN=CODES."""
    codes: dict[str, list[str]] = {}
    for text in texts:
        if text.startswith("--"):
            raise OptionError(f"--missing needs codes, such as 8,9, but is followed by {text}.")
        column, named, listed = text.rpartition("=")
        own = [] if named and not listed.strip() else names("--missing", listed)
        codes.setdefault(_unquoted(column.strip()) if named else "*", []).extend(own)
    return codes["*"] if set(codes) == {"*"} else codes or None


def strengths(option: str, texts: Sequence[str]) -> list[Any]:
    """Odds ratios to try, from each RATIO,RATIO or CLASS=RATIO,CLASS=RATIO."""
    found: list[Any] = []
    for text in texts:
        if "=" not in text:
            found += numbers(option, text, float)
            continue
        try:
            stated = (entry.split("=") for entry in entries(option, text))
            found.append({int(name): float(ratio) for name, ratio in stated})
        except ValueError:
            raise OptionError(
                f"{option} takes odds ratios, as 1.5,2, or classes with theirs, as 1=2,2=1.5; "
                f"not '{text}'."
            ) from None
    return found
