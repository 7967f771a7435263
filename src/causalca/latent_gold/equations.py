"""One model's `equations`, as lines of model text."""

from dataclasses import dataclass, field

from causalca.latent_gold.declarations import Declared
from causalca.latent_gold.syntax import Statement, Token, fail, split, unsupported
from causalca.model.formula import HIGHEST_ORDER
from causalca.model.terms import quote
from causalca.model.text import MOST_LINES

Term = frozenset[Token]  # the variables that it multiplies; none for the intercept


@dataclass
class Equations:
    lines: list[str] = field(default_factory=list)
    membership: set[Term] | None = None  # the latent variable's terms, if it has an equation
    membership_line: str = ""
    direct: set[Token] = field(default_factory=set)  # covariates that act on a dependent variable


class _Reader:
    def __init__(self, own: Declared, variable: str) -> None:
        self.own, self.variable, self.found = own, quote(variable), Equations()
        self.names = {n.key: n for n in (*own.dependent, *own.independent, own.variable)}
        self.explained: set[Token] = set()
        self.variances: set[Token] = set()
        self.place = {name: at for at, name in enumerate(self.names.values())}
        self.order, self.size = list(own.dependent), 0

    def name(self, word: Token) -> Token:
        if word.kind == "sign" or (word.kind == "number" and word.key not in self.names):
            unsupported(word, "Parameter labels, restrictions and starting values are not read.")
        return self.names.get(word.key) or fail(word, f"'{word}' is not declared in 'variables'.")

    def responses(self, words: Statement) -> list[Token]:
        """One name, or a range of dependent variables."""
        if len(words) == 3 and words[1] == "-":
            first, last = map(self.name, words[::2])
            if first in self.own.dependent and last in self.own.dependent:
                names = self.order[self.order.index(first) : self.order.index(last) + 1]
                self.spend(words[0], len(names))
                return names or fail(words[0], f"'{first}' is declared after '{last}'. Swap them.")
        names = [*map(self.name, words)]
        if len(names) > 1 or names[0] in self.own.independent:
            fail(words[0], "The left side must be one dependent or latent variable, or a range.")
        return names

    def spend(self, at: Token, terms: int) -> None:
        self.size += terms
        if self.size > MOST_LINES:
            fail(at, f"The equations have more than {MOST_LINES:,} terms. Use fewer.")

    def by_class(self, words: Statement) -> tuple[Statement, bool]:
        """Without a closing '| Cluster', and whether there was one."""
        left, *right = split(words, "|")
        if right and [[*map(self.name, part)] for part in right] != [[self.own.variable]]:
            unsupported(right[0][0], "Only the latent variable may follow '|'.")
        return left, bool(right)

    def read(self, statement: Statement) -> None:
        if len(sides := split(statement, "<-")) == 2:
            terms = self.terms(sides[1])
            for response in self.responses(sides[0]):
                if response in self.explained:
                    fail(statement[0], f"'{response}' has two equations. Join them.")
                self.explained.add(response)
                self.spend(statement[0], sum(map(len, terms)))
                self.regression(response, terms, statement[0])
            return
        words, specific = self.by_class(statement)
        sides, bar = split(words, "<->"), f" | {self.variable}" * specific
        names = [name for side in sides for name in self.responses(side)]
        scales = {self.own.dependent.get(name) for name in names}
        if len(sides) == len(names) == 2 and None not in scales:
            self.found.lines.append(" ~~ ".join(map(quote, names)) + bar)
        elif len(sides) == 1 and scales == {"continuous"}:
            self.variances |= set(names)
            self.found.lines.append(f"continuous: {' + '.join(map(quote, names))}{bar}")
        else:
            fail(statement[0], "Expected an equation, an association of two items or a variance.")

    def terms(self, words: Statement) -> set[Term]:
        found = set()
        for part in split(words, "+"):
            factors, specific = self.by_class(part)
            term = frozenset(self.name(word) for word in factors if word not in ("1", "*"))
            if len(term) > HIGHEST_ORDER:
                fail(part[0], f"An interaction has more than {HIGHEST_ORDER} variables. Use fewer.")
            if any(name in self.own.dependent for name in term):
                fail(part[0], "A dependent variable as a predictor is not supported. Use '<->'.")
            found |= {term, term | {self.own.variable}} if specific else {term}
            if specific and not term:
                found.add(frozenset(factors))  # marks intercepts that are free in each class
        return found

    def regression(self, response: Token, terms: set[Term], at: Token) -> None:
        latent, scale = self.own.variable, self.own.dependent.get(response)
        if free := {term for term in terms if "1" in term}:
            if scale == "ordinal":
                fail(at, f"'1 | {latent}' is not supported for ordinal '{response}'. Use nominal.")
            terms = terms - free
        needed: set[Term] = {term - {name} for term in terms for name in term} | {frozenset()}
        needed |= {frozenset([latent])} if scale else set()
        for term in needed - terms:
            fail(at, f"The equation of '{response}' needs the term '{' '.join(term) or 1}'.")
        place, left = self.place.__getitem__, quote(response)

        def written(chosen: list[Term]) -> str:
            ranked = sorted((sorted(t, key=place) for t in chosen if t), key=rank)
            return " + ".join(":".join(map(spelt, term)) for term in ranked)

        def rank(term: list[Token]) -> tuple[int, list[int]]:
            return len(term), [*map(place, term)]

        def spelt(name: Token) -> str:
            return self.variable if name == latent else quote(name)

        if not scale:
            if any(latent in term for term in terms):
                fail(at, f"'{latent}' cannot predict itself.")
            self.found.membership = terms - {frozenset()}
            if right := written([*terms]):
                self.found.membership_line = f"{self.variable} ~ {right}"
        elif self.own.step3:
            self.found.lines.append(f"{left} ~ {written([*terms])}")
        else:
            specific = [term - {latent} for term in terms if latent in term]
            uniform = [term for term in terms if latent not in term and term not in specific]
            self.found.direct |= {name for term in terms for name in term} - {latent}
            for right, bar in (written(uniform), ""), (written(specific), f" | {self.variable}"):
                self.found.lines += [f"{left} ~ {right}{bar}"] * bool(right)


def equations(own: Declared, variable: str) -> Equations:
    """`variable` is the latent variable's name in the model text."""
    reader = _Reader(own, variable)
    for statement in own.block.sections["equations"]:
        reader.read(statement)
    for name, scale in own.dependent.items():
        if name not in reader.explained:
            fail(name, f"'{name}' has no equation. Add: {name} <- 1 + {own.variable};")
        if scale == "continuous" and name not in reader.variances:
            fail(name, f"'{name}' has no variance. Add '{name};' or '{name} | {own.variable};'.")
    scales = own.dependent | own.independent
    for scale, ours in ("nominal", "nominal"), ("ordinal", "ordinal"), ("poisson", "count"):
        if names := [quote(name) for name in scales if scales[name] == scale]:
            reader.found.lines.append(f"{ours}: {' + '.join(names)}")
    return reader.found
