"""Model text to a `Spec`."""

from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import product

from causalca.data.columns import label_key
from causalca.errors import ModelError, suggestion
from causalca.model.formula import read_formula
from causalca.model.scales import SCALES
from causalca.model.size import check_classes
from causalca.model.spec import ClassVariable, Declaration, Dependence, Regression, Spec
from causalca.model.terms import Covariate, Term, columns_of, crossed, quote
from causalca.model.words import Cursor, Word, fail, statements

MOST_CLASSES = 50
MOST_RESPONSES = 2000
MOST_LINES = 10_000  # each term of each response
_MOST_VARIABLES = 200
_MOST_DEPENDENCES = 2000


@dataclass
class _Statements:
    variables: list[ClassVariable] = field(default_factory=list)
    regressions: list[tuple[Word, list[Term], Word | None]] = field(default_factory=list)
    dependences: list[tuple[Word, Word, Word | None]] = field(default_factory=list)
    scales: list[tuple[Word, Word, tuple[str, ...], Word | None]] = field(default_factory=list)
    ties: list[list[Word]] = field(default_factory=list)

    def check_size(self) -> None:
        responses = {str(name) for name, _, _ in self.regressions}
        responses -= {variable.name for variable in self.variables}
        responses |= {item for variable in self.variables for item in variable.items}
        terms = sum(len(terms) for _, terms, _ in self.regressions)
        for count, most, what in [
            (len(self.variables), _MOST_VARIABLES, "class variables"),
            (len(responses), MOST_RESPONSES, "items and outcomes"),
            (terms, MOST_LINES, "terms over all its responses"),
        ]:
            if count > most:
                raise ModelError(f"The model has more than {most:,} {what}. Use fewer.")


def parse(text: str, counted: bool = True) -> Spec:
    """Unless `counted`, a class variable may leave out its number of classes."""
    read, cursor = _Statements(), Cursor([])
    for words in statements(text):
        cursor = Cursor(words, cursor.expanded)
        _statement(cursor, read)
        cursor.expect("end", "'+' or the end of the statement")
    read.check_size()
    if not read.variables:
        raise ModelError(
            "The model has no class variable. Add a line such as: c(2) =~ y1 + y2 + y3"
        )
    spec = Spec(tuple(read.variables))
    seen: set[str] = set()
    for name in (*spec.names, *spec.items):
        if name in seen:
            fail(name, f"'{name}' appears twice as an item or class variable. Keep one.")
        seen.add(name)
    for variable in spec.variables if counted else ():
        if variable.classes is None:
            fail(variable.name, f"Give the number of classes, as in {quote(variable.name)}(2).")
    spec = spec.adding([line for parts in read.regressions for line in _regressions(spec, *parts)])
    spec = parents_first(spec)
    check_classes(spec)
    for name in spec.distals:
        if not spec.parents(name) and name not in spec.covariates:
            hint = suggestion(name, spec.names + spec.items)
            fail(
                name, f"'{name}' is not an item or class variable, and no class predicts it. {hint}"
            )
    spec = spec.adding([_dependence(spec, *parts) for parts in read.dependences])
    return _tie(_declare(spec, read.scales), read.ties)


def parents_first(spec: Spec) -> Spec:
    """The same model, with each class variable after those that predict it."""
    responses = dict.fromkeys(spec.names + spec.distals)
    parents = {
        name: [p for p in columns_of(spec.terms(name)) if p in responses] for name in responses
    }
    try:
        order = [name for name in TopologicalSorter(parents).static_order() if name in spec.names]
    except CycleError as error:
        circle = " ~ ".join(reversed(error.args[1]))
        fail(error.args[1][0], f"Variables predict each other in a circle: {circle}. Cut it.")
    return replace(spec, variables=tuple(map(spec.variable, order)))


def _statement(cursor: Cursor, read: _Statements) -> None:
    left = _names(cursor)
    first, lone = left[0], len(left) == 1
    if lone and cursor.accept(":"):
        if first not in SCALES:
            fail(first, f"'{first}' is not a scale. {suggestion(first, SCALES)}")
        names, order = _names(cursor), _order(cursor) if SCALES[first].ranked else ()
        bar = _bar(cursor) if SCALES[first].variance else None
        read.scales += [(name, first, order, bar) for name in names]
    elif lone and cursor.accept("("):
        classes = cursor.whole_number("the number of classes", MOST_CLASSES)
        cursor.require(")")
        cursor.require("=~")
        read.variables.append(ClassVariable(first, classes, tuple(_names(cursor))))
    elif lone and cursor.accept("=~"):
        read.variables.append(ClassVariable(first, None, tuple(_names(cursor))))
    elif cursor.accept("~"):
        terms, bar = read_formula(cursor), _bar(cursor)
        read.regressions += [(name, terms, bar) for name in left]
    elif cursor.accept("~~"):
        right, bar = _names(cursor), _bar(cursor)
        if len(read.dependences) + len(left) * len(right) > _MOST_DEPENDENCES:
            fail(first, f"That makes more than {_MOST_DEPENDENCES:,} local dependences. Use fewer.")
        # With lists on both sides, an item that is in both is simply not paired with itself.
        read.dependences += [(a, b, bar) for a, b in product(left, right) if a != b or lone]
    elif lone and cursor.accept("=="):
        read.ties.append([first, cursor.expect("name", "a class variable")])
        while cursor.accept("=="):
            read.ties[-1].append(cursor.expect("name", "a class variable"))
    else:
        cursor.unexpected("'=~', '~' or '~~'")


def _order(cursor: Cursor) -> tuple[str, ...]:
    levels: dict[object, str] = {}
    while cursor.accept("<" if levels else "="):
        level = cursor.expect("number" if cursor.next.kind == "number" else "name", "a category")
        if label_key(level) in levels:
            fail(level, f"'{level}' appears twice in the order. Keep one.")
        levels[label_key(level)] = str(level)
    return tuple(levels.values())


def _names(cursor: Cursor) -> list[Word]:
    names = [cursor.expect("name", "a name")]
    while cursor.accept("+"):
        names.append(cursor.expect("name", "a name"))
    return names


def _bar(cursor: Cursor) -> Word | None:
    return cursor.expect("name", "a class variable") if cursor.accept("|") else None


def _regressions(
    spec: Spec, response: Word, terms: list[Term], bar: Word | None
) -> list[Regression]:
    for covariate in (covariate for term in terms for covariate in term):
        name = covariate.name
        if name in spec.items:
            fail(name, f"The item '{name}' cannot be a predictor. Join dependent items with '~~'.")
        if name in spec.names and response in spec.items:
            fail(
                name, f"'{name}' cannot predict an item here. For DIF by class, end in '| {name}'."
            )
        if name in spec.names and covariate.function:
            fail(name, f"A class variable cannot go inside {covariate.function}(). Name it alone.")
    if not (terms or bar or response in spec.names or response in spec.items):
        fail(response, f"'{response}' has no predictor. Add a class variable, or remove the line.")
    if response in spec.items:
        _check_bar(spec, response, bar)
        return [Regression(response, term, bar is not None) for term in terms]
    if bar is not None:
        if bar not in spec.names:
            fail(bar, f"'{bar}' is not a class variable. {suggestion(bar, spec.names)}")
        parent = [(Covariate(bar),)]
        terms = parent + terms + crossed(terms, parent)
    return [Regression(response, term) for term in terms]


def _dependence(spec: Spec, first: Word, second: Word, bar: Word | None) -> Dependence:
    known = spec.items + spec.distals
    for name in (first, second):
        if name not in known:
            hint = suggestion(name, known)
            fail(name, f"'~~' joins items or distal outcomes, and '{name}' is not one. {hint}")
    alike = (first in spec.items) == (second in spec.items)
    if first == second or not alike or spec.parents(first) != spec.parents(second):
        fail(second, "'~~' joins two different items, or distal outcomes, of one class variable.")
    _check_bar(spec, first, bar)
    first, second = sorted((first, second), key=known.index)
    return Dependence((first, second), bar is not None)


def _check_bar(spec: Spec, response: str, bar: Word | None) -> None:
    if bar is not None and bar not in (own := spec.parents(response)):
        hint = f" Did you mean '| {own[0]}'?" if own else " Remove the '|' part."
        fail(bar, f"'{response}' can differ only by its own class variable.{hint}")


def _declare(spec: Spec, lines: list[tuple[Word, Word, tuple[str, ...], Word | None]]) -> Spec:
    scales: dict[str, Declaration] = {}
    for name, kind, order, bar in lines:
        if name in spec.names:
            fail(name, f"'{name}' is a class variable, which has no scale. Name its items.")
        # Any other name may come from a verb's options, so it is checked against the data.
        if name in spec.columns or bar not in spec.names:
            _check_bar(spec, name, bar)
        scale = Declaration(name, str(kind), bar is not None, order)
        if scales.setdefault(name, scale) != scale:
            fail(name, f"'{name}' is given two scales. Keep one.")
    nominal = tuple(name for name, scale in scales.items() if scale.kind == "nominal")
    return replace(
        spec, nominal=nominal, scales=tuple(s for s in scales.values() if s.kind != "nominal")
    )


def _tie(spec: Spec, lines: list[list[Word]]) -> Spec:
    """Join the ties, and give each tied variable the DIF, dependences and scales of the others."""
    ties: list[set[str]] = []
    for names in lines:
        for name in names:
            if name not in spec.names:
                fail(name, f"'==' joins class variables. {suggestion(name, spec.names)}")
            own, first = spec.variable(name), spec.variable(names[0])
            if (own.classes, len(own.items)) != (first.classes, len(first.items)):
                fail(
                    name,
                    f"'{name}' needs as many classes and items as '{names[0]}' to share its model. "
                    "For an item that was not asked at one wave, list a blank column.",
                )
        joined = set(names).union(*(tie for tie in ties if tie & set(names)))
        ties = [tie for tie in ties if not tie & joined] + [joined]
    ordered = (tuple(name for name in spec.names if name in tie) for tie in ties if len(tie) > 1)
    spec = replace(spec, ties=tuple(ordered))
    # By way of the first, so that everything reaches every other.
    spec = _mirror(spec, {name: [first] for name, first in spec.aliases.items()})
    others: dict[str, list[str]] = {}
    for alias, leader in spec.aliases.items():
        others.setdefault(leader, []).append(alias)
    return _mirror(spec, others)


def _mirror(spec: Spec, twins: dict[str, list[str]]) -> Spec:
    """What is said of each item is said of its twins too."""
    pairs = [d for d in spec.dependences if d.items[0] in twins]
    copied = [*(line.response for line in spec.dif), *(d.items[0] for d in pairs)]
    if sum(len(twins.get(name, ())) for name in copied) > MOST_LINES:
        raise ModelError(f"'==' copies more than {MOST_LINES:,} terms to other items. Use fewer.")
    lines: list[Regression | Dependence] = [
        replace(line, response=twin) for line in spec.dif for twin in twins.get(line.response, ())
    ]
    for d in pairs:
        both = zip(twins[d.items[0]], twins[d.items[1]], strict=True)
        lines += [replace(d, items=items) for items in both]
    scales = {scale.name: scale for scale in spec.scales}
    for scale in spec.scales:
        for twin in twins.get(scale.name, ()):
            scales.setdefault(twin, replace(scale, name=twin))
    nominal = [twin for name in spec.nominal for twin in twins.get(name, ())]
    return replace(
        spec.adding(lines),
        nominal=tuple(dict.fromkeys([*spec.nominal, *nominal])),
        scales=tuple(scales.values()),
    )
