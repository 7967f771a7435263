"""Splits model text into words that remember where they stood."""

import re
from typing import NoReturn

from causalca.errors import ModelError
from causalca.model.terms import NAME

_LONGEST_TEXT = 200_000
_MOST_WORDS = 40_000
_WORD = re.compile(
    rf"(?P<skip>\s+|#.*)|`(?P<quoted>(?:[^`]|``)+)`|(?P<name>{NAME.pattern})|(?P<number>\d[\w.]*)"
    r"|(?P<sign>=~|~~|==|\*\*|[-~+*/:^|(),;=<])"
)


class Word(str):
    kind: str  # name, number, sign or end
    line: str
    number: int
    span: tuple[int, int]

    @property
    def place(self) -> str:
        """The line, with this word underlined."""
        start, end = self.span
        first = max(0, start - 50)
        label = f"  line {self.number}: "
        underline = " " * (len(label) + start - first) + "^" * min(max(1, end - start), 40)
        return f"\n{label}{self.line[first : start + 40].expandtabs(1)}\n{underline}"


def fail(word: str, message: str) -> NoReturn:
    raise ModelError(message + getattr(word, "place", ""))


def statements(text: str) -> list[list[Word]]:
    """The words of each statement, closed by an end mark. A line that ends in + goes on."""
    if len(text) > _LONGEST_TEXT:
        raise ModelError(f"The model text has more than {_LONGEST_TEXT:,} characters. Shorten it.")
    if sum(match.lastgroup != "skip" for match in _WORD.finditer(text)) > _MOST_WORDS:
        raise ModelError(f"The model text has more than {_MOST_WORDS:,} names and signs. Cut it.")
    found: list[list[Word]] = [[]]
    for number, line in enumerate(text.lstrip("\ufeff").splitlines(), 1):
        position = 0
        while position < len(line):
            match = _WORD.match(line, position)
            if not match:
                stray = _word(line[position], "sign", line, number, (position, position + 1))
                fail(stray, f"Unexpected '{stray}'. Put backticks around a name that contains it.")
            kind, position = str(match.lastgroup), match.end()
            if kind == "quoted":
                name = match[kind].replace("``", "`")
                found[-1].append(_word(name, "name", line, number, match.span()))
            elif match[0] == ";":
                found[-1].append(_word("", "end", line, number, match.span()))
                found.append([])
            elif kind != "skip":
                found[-1].append(_word(match[0], kind, line, number, match.span()))
        if found[-1] and not (found[-1][-1].kind == "sign" and found[-1][-1] == "+"):
            found[-1].append(_word("", "end", line, number, (len(line), len(line))))
            found.append([])
    if found[-1]:
        fail(found[-1][-1], "The text ends in '+'. Add the next term or remove the sign.")
    return [words for words in found if len(words) > 1]


def _word(text: str, kind: str, line: str, number: int, span: tuple[int, int]) -> Word:
    word = Word(text)
    word.kind, word.line, word.number, word.span = kind, line, number, span
    return word


class Cursor:
    """Reads one statement from left to right."""

    def __init__(self, words: list[Word], expanded: int = 0) -> None:
        self._words, self._position = words, 0
        self.expanded = expanded  # terms that formulas have handled, in this and earlier statements

    @property
    def next(self) -> Word:
        return self._words[self._position]

    def accept(self, *signs: str) -> Word | None:
        return self.expect("sign", "") if self.next.kind == "sign" and self.next in signs else None

    def require(self, sign: str) -> None:
        if not self.accept(sign):
            self.unexpected(f"'{sign}'")

    def expect(self, kind: str, wanted: str) -> Word:
        word = self.next
        if word.kind != kind:
            self.unexpected(wanted)
        self._position += 1
        return word

    def whole_number(self, wanted: str, most: int) -> int:
        word = self.expect("number", wanted)
        if not (word.isdecimal() and len(word) < 9 and 1 <= int(word) <= most):
            fail(word, f"Expected {wanted}, a whole number from 1 to {most}, but found '{word}'.")
        return int(word)

    def unexpected(self, wanted: str) -> NoReturn:
        word = self.next
        found = "the end of the statement" if word.kind == "end" else f"'{word}'"
        hint = " Put backticks around a name that has spaces or starts with a digit."
        fail(
            word, f"Expected {wanted} but found {found}.{hint * (word.kind in ('name', 'number'))}"
        )
