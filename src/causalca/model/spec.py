"""What a model text says, before it meets any data."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from causalca.model.terms import Term, columns_of, merged, quote, written


@dataclass(frozen=True)
class ClassVariable:
    name: str
    classes: int | None
    items: tuple[str, ...]


@dataclass(frozen=True)
class Regression:
    """One term in the model of a class variable, a distal outcome or, as DIF, an item."""

    response: str
    term: Term
    by_class: bool = False  # for DIF; a structural term names its parents instead


@dataclass(frozen=True)
class Dependence:
    items: tuple[str, str]
    by_class: bool = False


@dataclass(frozen=True)
class Declaration:
    """A stated scale, other than nominal."""

    name: str
    kind: str
    by_class: bool = False  # a variance for each class
    order: tuple[str, ...] = ()  # of ordinal text, lowest first


@dataclass(frozen=True)
class Spec:
    variables: tuple[ClassVariable, ...]
    regressions: tuple[Regression, ...] = ()
    dependences: tuple[Dependence, ...] = ()
    nominal: tuple[str, ...] = ()
    scales: tuple[Declaration, ...] = ()
    ties: tuple[tuple[str, ...], ...] = ()  # class variables that share a measurement model

    @cached_property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @cached_property
    def items(self) -> list[str]:
        return [item for variable in self.variables for item in variable.items]

    @cached_property
    def distals(self) -> list[str]:
        responses = dict.fromkeys(line.response for line in self.structure)
        return [name for name in responses if name not in self.names]

    @cached_property
    def outcomes(self) -> list[str]:
        """The distals that a class variable predicts. The others only lead to one."""
        return [name for name in self.distals if self.parents(name)]

    @cached_property
    def dif(self) -> list[Regression]:
        items = set(self.items)
        return [line for line in self.regressions if line.response in items]

    @cached_property
    def structure(self) -> list[Regression]:
        items = set(self.items)
        return [line for line in self.regressions if line.response not in items]

    @cached_property
    def covariates(self) -> list[str]:
        named = columns_of(line.term for line in self.regressions)
        return [name for name in named if name not in self.names]

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(self.items + self.distals + self.covariates))

    @cached_property
    def aliases(self) -> dict[str, str]:
        """For each tied class variable and item, the first of those that it is tied to."""
        found: dict[str, str] = {}
        for tie in self.ties:
            first, *others = (variable for variable in self.variables if variable.name in tie)
            for other in others:
                found |= dict(
                    zip((other.name, *other.items), (first.name, *first.items), strict=False)
                )
        return found

    def variable(self, name: str) -> ClassVariable:
        """The class variable with this name, or with this item."""
        return next(v for v in self.variables if name == v.name or name in v.items)

    def tied(self, name: str) -> list[str]:
        """A class variable and those that share its measurement model."""
        tie = next((tie for tie in self.ties if name in tie), (name,))
        return [other for other in self.names if other in tie]

    def parents(self, response: str) -> list[str]:
        """The class variables that it depends on."""
        if response in self.items:
            return [self.variable(response).name]
        named = set(columns_of(self.terms(response)))
        return [name for name in self.names if name in named]

    def affected_by(self, column: str) -> list[str]:
        """The items on which it has a direct effect."""
        lines = (line for line in self.dif if column in columns_of([line.term]))
        return list(dict.fromkeys(line.response for line in lines))

    def declared(self, name: str) -> Declaration | None:
        return next((scale for scale in self.scales if scale.name == name), None)

    def observed_terms(self, response: str) -> list[Term]:
        """Its terms that hold no class variable."""
        return [t for t in self.terms(response) if not any(c.name in self.names for c in t)]

    def terms(self, response: str, by_class: bool = False) -> list[Term]:
        return list(self._terms.get((response, by_class), ()))

    @cached_property
    def _terms(self) -> dict[tuple[str, bool], list[Term]]:
        found: dict[tuple[str, bool], list[Term]] = {}
        for line in self.regressions:
            found.setdefault((line.response, line.by_class), []).append(line.term)
        return found

    def adding(self, lines: Iterable[Regression | Dependence]) -> Spec:
        """With these terms too. A class-specific term takes the place of the uniform one."""
        merged: dict[object, Regression | Dependence] = {}
        for line in (*self.regressions, *self.dependences, *lines):
            key = (
                frozenset(line.items)
                if isinstance(line, Dependence)
                else (line.response, frozenset(line.term))
            )
            if key not in merged or line.by_class:
                merged[key] = replace(merged.get(key, line), by_class=line.by_class)
        return replace(
            self,
            regressions=tuple(line for line in merged.values() if isinstance(line, Regression)),
            dependences=tuple(line for line in merged.values() if isinstance(line, Dependence)),
        )

    def predicting(self, response: str, terms: Iterable[Term]) -> Spec:
        """With these terms too, but for any that a curve or a set of levels already contains."""
        spec = self.adding(Regression(response, term) for term in terms)
        if (kept := merged(spec.terms(response))) == spec.terms(response):
            return spec
        others = tuple(line for line in spec.regressions if line.response != response)
        return replace(spec, regressions=others + tuple(Regression(response, t) for t in kept))

    def measurement(self, *names: str) -> Spec:
        """Some class variables with their items, their DIF and their dependences."""
        variables = tuple(map(self.variable, names))
        items = {item for variable in variables for item in variable.items}
        ties = (tuple(name for name in tie if name in names) for tie in self.ties)
        return replace(
            self,
            variables=variables,
            regressions=tuple(line for line in self.dif if line.response in items),
            dependences=tuple(d for d in self.dependences if d.items[0] in items),
            ties=tuple(tie for tie in ties if len(tie) > 1),
        )

    def without_items(self) -> Spec:
        return replace(
            self,
            variables=tuple(replace(variable, items=()) for variable in self.variables),
            regressions=tuple(self.structure),
            dependences=tuple(d for d in self.dependences if d.items[0] in self.distals),
            ties=(),
        )

    def with_classes(self, classes: int) -> Spec:
        return replace(self, variables=tuple(replace(v, classes=classes) for v in self.variables))

    def __str__(self) -> str:
        lines = [f"{quote(v.name)}({v.classes}) =~ {_sum(v.items)}" for v in self.variables]
        lines += [" == ".join(map(quote, tie)) for tie in self.ties]
        for response, by_class in dict.fromkeys((r.response, r.by_class) for r in self.regressions):
            terms = " + ".join(written(self.terms(response, by_class)))
            lines.append(f"{quote(response)} ~ {terms}{self._bar(response, by_class)}")
        lines += map(self.statement, self.dependences)
        if nominal := [name for name in self.nominal if name in self.columns]:
            lines.append(f"nominal: {_sum(nominal)}")
        alike: dict[tuple[str, str], list[str]] = {}
        for scale in (scale for scale in self.scales if scale.name in self.columns):
            order = " = " * bool(scale.order) + " < ".join(map(quote, scale.order))
            ending = order + self._bar(scale.name, scale.by_class)
            alike.setdefault((scale.kind, ending), []).append(scale.name)
        lines += [f"{kind}: {_sum(names)}{ending}" for (kind, ending), names in alike.items()]
        return "\n".join(lines)

    def statement(self, line: Regression | Dependence) -> str:
        if isinstance(line, Dependence):
            return " ~~ ".join(map(quote, line.items)) + self._bar(line.items[0], line.by_class)
        (term,) = written([line.term])
        return f"{quote(line.response)} ~ {term}{self._bar(line.response, line.by_class)}"

    def _bar(self, response: str, by_class: bool) -> str:
        return "".join(f" | {quote(name)}" for name in self.parents(response)[:by_class])


def _sum(names: Iterable[str]) -> str:
    return " + ".join(map(quote, names))
