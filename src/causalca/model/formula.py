"""Wilkinson formulas to lists of terms. Nothing in a formula is ever evaluated as code."""

from collections.abc import Iterable, Sequence
from typing import Any

from causalca.errors import OptionError, listing
from causalca.model.encoding import FUNCTIONS
from causalca.model.terms import Covariate, Term, crossed, unique_terms
from causalca.model.words import Cursor, fail, statements

Formula = str | Sequence[str] | None

_DEEPEST = 20
_MOST_TERMS = 2000
_MOST_EXPANDED = 40_000
HIGHEST_ORDER = 10  # of an interaction


def settled(formula: Any) -> Any:
    """Any collection of names as a list, which can be read more than once."""
    return (
        list(formula) if isinstance(formula, Iterable) and not isinstance(formula, str) else formula
    )


def parse_terms(formula: Formula, option: str) -> list[Term]:
    """The terms of an option that takes a formula or a list of columns."""
    if formula is None:
        return []
    if not isinstance(formula, str):
        if not (
            isinstance(formula := settled(formula), list)
            and all(isinstance(name, str) for name in formula)
        ):
            raise OptionError(f"`{option}` must be a formula or a list of column names.")
        if len(formula) > _MOST_TERMS:
            raise OptionError(f"`{option}` has more than {_MOST_TERMS:,} terms. Use fewer.")
        return unique_terms((Covariate(name),) for name in formula)
    found = statements(formula)
    if len(found) > 1:
        fail(found[1][0], f"`{option}` takes one formula. Join its terms with '+'.")
    if not found:
        return []
    cursor = Cursor(found[0])
    cursor.accept("~")
    terms = read_formula(cursor)
    cursor.expect("end", "'+'")
    return terms


def read_formula(cursor: Cursor, depth: int = 0) -> list[Term]:
    terms = _product(cursor, depth)
    while sign := cursor.accept("+", "-"):
        word, right = cursor.next, _product(cursor, depth)
        if sign == "+":
            terms += right
            _check_size(cursor, len(terms))
            continue
        _spend(cursor, len(terms))
        removed = set(map(frozenset, right))
        if not removed <= set(map(frozenset, terms)) or not right:
            fail(word, "Only an earlier term can be removed. Put backticks around a name with '-'.")
        terms = [term for term in terms if frozenset(term) not in removed]
    _spend(cursor, len(terms))
    return unique_terms(terms)


def _product(cursor: Cursor, depth: int) -> list[Term]:
    terms = _interaction(cursor, depth)
    while cursor.accept("*"):
        right = _interaction(cursor, depth)
        terms = unique_terms(terms + right + _cross(cursor, terms, right))
    return terms


def _interaction(cursor: Cursor, depth: int) -> list[Term]:
    terms = _power(cursor, depth)
    while cursor.accept(":"):
        terms = _cross(cursor, terms, _power(cursor, depth))
    return terms


def _power(cursor: Cursor, depth: int) -> list[Term]:
    terms = base = _atom(cursor, depth)
    if sign := cursor.accept("^", "**"):
        order = cursor.whole_number("the order of the interactions", HIGHEST_ORDER)
        if len(base) < 2:
            fail(sign, f"'{sign}' makes interactions, not powers. For a square, write poly(x, 2).")
        for _ in range(order - 1):
            terms = unique_terms(terms + _cross(cursor, terms, base))
    return terms


def _check_size(cursor: Cursor, terms: int) -> None:
    if terms > _MOST_TERMS:
        fail(cursor.next, f"The formula has more than {_MOST_TERMS:,} terms. Use fewer.")


def _spend(cursor: Cursor, terms: int) -> None:
    """Terms that are repeated or removed take time too."""
    cursor.expanded += terms
    if cursor.expanded > _MOST_EXPANDED:
        fail(cursor.next, f"The formulas expand to more than {_MOST_EXPANDED:,} terms. Use fewer.")


def _cross(cursor: Cursor, left: list[Term], right: list[Term]) -> list[Term]:
    _check_size(cursor, len(left) * len(right))
    _spend(cursor, len(left) * len(right) + len(left) + len(right))
    terms = crossed(left or [()], right or [()]) if left or right else []
    if any(len(term) > HIGHEST_ORDER for term in terms):
        fail(cursor.next, f"An interaction has more than {HIGHEST_ORDER} variables. Use fewer.")
    return terms


def _atom(cursor: Cursor, depth: int) -> list[Term]:
    if opening := cursor.accept("("):
        if depth >= _DEEPEST:
            fail(opening, f"Parentheses nest more than {_DEEPEST} deep. Remove some.")
        terms = read_formula(cursor, depth + 1)
        cursor.require(")")
        return terms
    if cursor.next.kind == "number" and cursor.next in ("0", "1"):
        if (word := cursor.expect("number", "")) == "0":
            fail(word, "Every equation has an intercept. Remove the 0.")
        return []
    name = cursor.expect("name", "a column")
    if not cursor.accept("("):
        return [(Covariate(name),)]
    if name not in FUNCTIONS:
        fail(name, f"'{name}' is not a function of model text. Use {listing(FUNCTIONS, 12)}.")
    column, argument = cursor.expect("name", "a column"), None
    if keyword := FUNCTIONS[name]:
        cursor.require(",")
        if cursor.next == keyword:
            cursor.expect("name", "")
            cursor.require("=")
        argument = cursor.whole_number(f"the {keyword}", 20)
    cursor.require(")")
    return [(Covariate(column, str(name), argument),)]
