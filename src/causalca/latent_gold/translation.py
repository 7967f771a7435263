"""Each model of a syntax file as one call of `fit` or `effect`."""

from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

from causalca.latent_gold.declarations import Declared, declared
from causalca.latent_gold.equations import Equations, equations
from causalca.latent_gold.syntax import Token, blocks, fail
from causalca.model.terms import quote

SCORE = "score_from_ipw"  # the column that is made from propensity weights
_CONSTANTS = {"continuous": "variances", "poisson": "poisson"}


@dataclass(frozen=True, eq=False)
class Call:
    source: Declared
    equations: Equations
    verb: str
    text: str
    options: dict[str, Any]
    step_one: Call | None = None

    def __str__(self) -> str:
        own = self.source
        lines = [f"# {own.block.title or 'Model'} (line {own.block.start.line})"]
        lines += [f"# Only output or tuning, {each}" for each in own.passed]
        if (first := (self.step_one or self).source).missing != "includeall":
            used = [*first.independent, *(first.dependent if first.missing == "excludeall" else ())]
            lines += [f"data = data.dropna(subset={used})"] * bool(used)
        if self.verb == "effect":
            weight = own.roles["weights"]
            lines.append(
                f"# {SCORE} is 1/{weight} for the treated, and 1 - 1/{weight} for the rest"
            )
        text = [f"    {line + chr(10)!r}" for line in self.text.splitlines()]
        options = [f"    {name}={value!r}," for name, value in self.options.items()]
        return "\n".join(
            [*lines, f"lca.{self.verb}(", "\n".join(text) + ",", "    data,", *options, ")"]
        )


def translate(text: str) -> list[Call]:
    calls: list[Call] = []
    for own in map(declared, blocks(text)):
        if own.step3:
            calls.append(_step_three(own, own.step3, _step_one(own, own.step3, calls)))
            continue
        if calls and own.block.infile != calls[0].source.block.infile:
            fail(own.block.start, "This model reads another infile. Give it a file of its own.")
        calls.append(_measurement(own))
    return calls


def _head(own: Declared) -> str:
    return f"{quote(own.variable)}({own.classes}) =~ {' + '.join(map(quote, own.dependent))}"


def _measurement(own: Declared) -> Call:
    found = equations(own, own.variable)
    if own.posterior or own.dif or "ipw" in own.flags:
        fail(own.variable, "'posterior', 'dif' and 'ipw' need the option 'step3'.")
    if not own.dependent or found.membership is None:
        fail(own.variable, f"The model needs dependent variables, and: {own.variable} <- 1;")
    text = "\n".join(filter(None, [_head(own), found.membership_line, *found.lines]))
    return Call(own, found, "fit", text, _options(own))


def _options(own: Declared) -> dict[str, Any]:
    keys = ["latent", *(_CONSTANTS.get(scale, "categorical") for scale in own.dependent.values())]
    for key in (key for key in keys if key not in own.bayes):
        fail(own.block.start, f"State the Bayes constant among the options: bayes {key}=1; or 0.")
    prior, *others = (float(own.bayes[key].replace(",", ".")) for key in keys)
    if any(other != prior for other in others):
        fail(own.bayes["latent"], "Unequal Bayes constants are not supported. Make them the same.")
    if "weights" in own.roles and prior and "rescale" not in own.flags:
        fail(own.roles["weights"], "With Bayes constants, 'samplingweight' needs 'rescale'.")
    design = {"weights", "strata", "cluster"} & set(own.roles) or own.method == "bch"
    kind = "hessian" if own.errors == "standard" and not design else "robust"
    options = {role: str(name) for role, name in own.roles.items()}
    if not own.errors:
        kind = "linearized" if "cluster" in own.roles else "full"
    return options | {"prior": prior, "se": kind}


def _step_one(own: Declared, at: Token, calls: list[Call]) -> Call:
    """The model whose saved posteriors it reads."""

    def file(name: str | None) -> str:
        return PureWindowsPath(name or "").name.casefold()

    saving = [call for call in calls if call.source.outfile and not call.step_one]
    named = [call for call in saving if file(call.source.outfile) == file(own.block.infile)]
    if not named and calls and own.block.infile != calls[0].source.block.infile:
        fail(at, f"No earlier model has the outfile '{own.block.infile}' that this one reads.")
    if not named and len(saving) != 1:
        fail(
            at,
            "Step three needs one earlier model in this file with an outfile of "
            "classification=posterior, or an 'infile' that names one of several.",
        )
    return (named or saving)[-1]


def _step_three(own: Declared, at: Token, first: Call) -> Call:
    before, options = first.source, _options(own)
    wanted = [f"{before.variable}#{k + 1}" for k in range(before.classes)]
    if [name.key for name in own.posterior] != [name.casefold() for name in wanted]:
        fail(own.variable, f"Expected step one's posteriors: posterior = ({' '.join(wanted)})")
    found, ipw = equations(own, before.variable), "ipw" in own.flags
    _check_dif(own, first)
    earlier = {name.key: scale for name, scale in before.independent.items()}
    for name, scale in (own.dependent | own.independent).items():
        if name.key in {item.key for item in before.dependent}:
            fail(name, f"'{name}' is an item of step one, so it cannot be in step three.")
        if name.key in earlier and (name in own.dependent or earlier[name.key] != scale):
            fail(name, f"Declare '{name}' as step one does.")
    shared = {key: None if ipw and key == "weights" else options.get(key) for key in _SHARED}
    for key in (key for key in _SHARED if shared[key] != first.options.get(key)):
        fail(at, f"{_SHARED[key]} Steps that differ in this are not supported.")
    options = {"method": own.method, "assignment": own.assignment} | options
    lines = [_head(before), *first.equations.lines]
    if ipw:
        treatment = _treatment(own, found)
        del options["weights"]
        options = {"treatment": str(treatment), "scores": SCORE, **options}
        options |= {"dif": "declared", "step_one": "unweighted"}
        return Call(own, found, "effect", "\n".join(lines), options, first)
    if len(own.dependent) > 1 and "simultaneous" not in own.flags:
        fail(at, "Give each dependent variable a model of its own, or add 'simultaneous'.")
    if found.membership is None and not own.dependent:
        fail(at, "This step three has no equation.")
    if found.membership is None and own.method == "three-step":
        if own.dif:
            fail(at, f"With 'dif', add the equation: {own.variable} <- 1 + {own.dif[0]};")
        options["sizes"] = "fixed"
    lines = [*dict.fromkeys(filter(None, [*lines, found.membership_line, *found.lines]))]
    return Call(own, found, "fit", "\n".join(lines), options, first)


_SHARED = {
    "prior": "The Bayes constants differ from step one's.",
    "frequencies": "The caseweight differs from step one's.",
    "imputation": "The imputationid differs from step one's.",
    "weights": "Step one must have the same samplingweight or, for one marked 'ipw', none.",
}


def _check_dif(own: Declared, first: Call) -> None:
    """Classification errors are valid only given step one's covariates, so we always use those."""
    before, dif = first.source, {name.key for name in own.dif}
    predictors = {name.key for term in first.equations.membership or () for name in term}
    nominal = {name.key for name, scale in before.independent.items() if scale == "nominal"}
    if len(dif) > 1 or not dif <= nominal:
        fail(own.dif[0], "'dif' takes one variable, which step one declares nominal.")
    if not dif == predictors == {name.key for name in first.equations.direct}:
        fail(
            own.variable,
            "Step one's predictors of class, its covariates with direct effects and the 'dif' "
            "variable must be the same: one variable, or none.",
        )


def _treatment(own: Declared, found: Equations) -> Token:
    names = [name for term in found.membership or () for name in term]
    if own.dependent or len(names) != 1 or {name.key for name in own.dif} - {names[0].key}:
        fail(
            own.roles["weights"],
            f"With 'ipw', the one equation must be '{own.variable} <- 1 + treatment', and only the "
            "treatment may have 'dif'. For anything else, use `effect`.",
        )
    return names[0]
