"""The terms of a formula, and lists in which one may contain another, as a curve does a line."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Covariate:
    """A column or class variable on a right-hand side, perhaps inside a function."""

    name: str
    function: str | None = None
    argument: int | None = None

    def __str__(self) -> str:
        argument = "" if self.argument is None else f", {self.argument}"
        return (
            f"{self.function}({quote(self.name)}{argument})" if self.function else quote(self.name)
        )


Term = tuple[Covariate, ...]  # their interaction


NAME = re.compile(r"[^\W\d][\w.]*")


def quote(name: str) -> str:
    """A name as model text."""
    return str(name) if NAME.fullmatch(name) else "`" + name.replace("`", "``") + "`"


def columns_of(terms: Iterable[Term]) -> list[str]:
    return list(dict.fromkeys(covariate.name for term in terms for covariate in term))


def factors_of(terms: Iterable[Term]) -> list[str]:
    """The columns that stand inside C()."""
    return [covariate.name for term in terms for covariate in term if covariate.function == "C"]


def written(terms: Iterable[Term]) -> list[str]:
    return [":".join(map(str, term)) for term in terms]


def crossed(left: Sequence[Term], right: Sequence[Term]) -> list[Term]:
    """Every interaction of a term on the left with one on the right."""
    return unique_terms(tuple(dict.fromkeys(a + b)) for a in left for b in right)


def unique_terms(terms: Iterable[Term]) -> list[Term]:
    found: dict[frozenset[Covariate], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    return list(found.values())


def is_linear(covariate: Covariate) -> bool:
    return covariate.function in (None, "center", "scale")


def spans(term: Term, other: Term) -> bool:
    """Whether a model with `term` can say all that one with `other` can, margins aside."""
    if set(other) == set(term):
        return True
    forms = {covariate.name: covariate for covariate in term}
    if len(term) != len(other) or forms.keys() != {covariate.name for covariate in other}:
        return False

    def contains(form: Covariate, covariate: Covariate) -> bool:
        if form == covariate or form.function == "C":
            return True
        return is_linear(covariate) and (is_linear(form) or form.argument is not None)

    return all(contains(forms[covariate.name], covariate) for covariate in other)


def new_terms(before: Sequence[Term], after: Sequence[Term]) -> list[Term]:
    """Those of `after` that `before` lacks."""
    known = set(map(frozenset, before))
    return [term for term in after if frozenset(term) not in known]


def with_term(terms: Sequence[Term], new: Term) -> list[Term]:
    """`terms` with one more, in the place of any that it supersedes."""
    old = [term for term in terms if supersedes(new, term)]
    if not old:
        return [*terms, new]
    # A curve that is refined is refined in its products too, so that they keep their margins.
    finer = {term[0]: new[0] for term in old if len(term) == 1 and term[0].argument}
    return unique_terms(
        new if term in old else tuple(finer.get(covariate, covariate) for covariate in term)
        for term in terms
    )


def supersedes(new: Term, old: Term) -> bool:
    """Whether `new` contains `old`, or is a finer curve of the same variables."""
    if spans(new, old):
        return True
    if set(columns_of([new])) != set(columns_of([old])):
        return False
    forms = {covariate.name: covariate for covariate in new}
    return all(
        spans((forms[c.name],), (c,)) or 0 < (c.argument or 0) < (forms[c.name].argument or 0)
        for c in old
    )


def merged(terms: Iterable[Term]) -> list[Term]:
    """Without the terms that others supersede, which could not be estimated beside them."""
    result: list[Term] = []
    seen: set[frozenset[str]] = set()
    for term in terms:
        if (columns := frozenset(columns_of([term]))) not in seen:
            result.append(term)
        elif not any(supersedes(old, term) for old in result):
            result = with_term(result, term)
        seen.add(columns)
    return result


def without(terms: Iterable[Term], names: Collection[str]) -> list[Term]:
    """The terms that hold none of these variables."""
    return [term for term in terms if not any(covariate.name in names for covariate in term)]
