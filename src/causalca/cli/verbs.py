"""The commands that analyse a file."""

# cyclopts needs a default for each group of options, and they are frozen.
# ruff: noqa: B008

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import causalca as lca
from causalca.cli import parsing
from causalca.cli.models import Model, Text
from causalca.cli.options import (
    MODEL,
    QUESTION,
    Adjustment,
    Estimation,
    Question,
    Sensitivity,
    given,
)
from causalca.cli.output import Output

Files = Annotated[list[Path], Parameter(help="A data file, or one for each imputed data set.")]

Covariates = Annotated[
    list[str] | None, Parameter(group=MODEL, consume_multiple=True, allow_repeating=False)
]

_UNNAMED = "latent class"
_CLASSES = ("sizes", "profiles", "coefficients", "classification", "errors")
_FIT = (*_CLASSES, "transitions", "distal", "distal_tests")
_RESIDUALS = ["statement", "bvr", "epc", "statistic", "df", "p"]  # the statement says the rest
_CAUSAL = ("effects", "dif", "rivals", *(f"measurement.{name}" for name in _CLASSES))
_EFFECT = ("probabilities", "profiles", "balance", "sample_sizes", "e_values", "item_effects")


def compare(
    data: Files,
    /,
    *,
    model: Text = Text(),
    classes: Annotated[str | None, Parameter(group=MODEL)] = None,
    blrt: Annotated[int | None, Parameter(group=MODEL)] = None,
    method: Annotated[str | None, Parameter(group=MODEL)] = None,
    estimation: Estimation = Estimation(),
    output: Output = Output(),
) -> None:
    """Compare numbers of classes.

    Example: causalca compare survey.csv --items a,b,c,d,e --classes 1-4

    Tables, of the fit that BIC chooses: best.sizes, best.profiles, best.coefficients,
    best.classification, best.errors. Plot: elbow.

    Args:
        classes: The numbers to try, as 1-6 (the default) or 2,3,5.
        blrt: Replicates for the bootstrap likelihood-ratio test; 0 (the default) leaves it out.
        method: As in fit. By default distal outcomes have no say in the classes or their number;
            one-step gives them one.
    """
    numbers = None if classes is None else parsing.ranges("--classes", classes)
    arguments = given({"classes": numbers, "blrt": blrt, "method": method})
    arguments |= estimation.arguments(data)
    output.check(lca.Comparison, [f"best.{name}" for name in _CLASSES], data + model.files)
    with estimation.on_cluster(blrt or 0):
        output.show(lca.compare(model.text({_UNNAMED: 1}), **arguments))


def fit(
    data: Files,
    /,
    *,
    model: Model = Model(),
    sizes: Annotated[str | None, Parameter(group=MODEL)] = None,
    residuals: Covariates = None,
    refine: Covariates = None,
    estimation: Estimation = Estimation(),
    output: Output = Output(),
) -> None:
    """Fit a latent class model.

    Example: causalca fit survey.csv --items a,b,c,d --classes 2

    Tables: sizes, profiles, coefficients, classification, errors, transitions, distal,
    distal_tests and, with --refine, steps. Plots: profiles, transitions.

    Args:
        sizes: free (the default), or fixed to hold the class sizes at their step-one values while
            distal outcomes are fitted.
        residuals: Test each local dependence and direct effect that the model lacks. Covariates
            to test may follow, as age,sex.
        refine: Add those that BIC favours, and report that fit. Covariates may follow.
    """
    tested, added = _covariates("--residuals", residuals), _covariates("--refine", refine)
    if refine is None and "steps" in output.tables:
        raise lca.OptionError("The table 'steps' comes from --refine. Add that option.")
    output.check(lca.Fit, (*_FIT, "steps"), data + model.files)
    with estimation.on_cluster():
        arguments, further = model.resolve([_UNNAMED], estimation.arguments(data), output.json)
        result = lca.fit(**arguments, **given({"sizes": sizes}))
        if refine is not None:
            result = result.refine(added)
    if residuals is not None:
        table = result.residuals(tested)
        further["residuals"] = table if output.json else table[_RESIDUALS]
    output.show(result, further)


def _covariates(option: str, words: list[str] | None) -> str | None:
    if words and len(words) > 1:
        raise lca.OptionError(f"{option} takes one list, as a,b,c, or one formula in quotes.")
    return parsing.formula(option, words[0] if words else None)


def _check_latent(latent: str | None, model: Model, observed: dict[str, str | None]) -> None:
    """`observed` are the options that may have to name a column."""
    if latent and model.model is not None:
        raise lca.OptionError("--latent is for --items; --model names its class variables itself.")
    for role, name in observed.items():
        if latent not in (None, role) and name is None:
            raise lca.OptionError(f"With --latent {latent}, name the column for --{role}.")


def effect(
    data: Files,
    /,
    *,
    question: Question,
    latent: Annotated[Literal["outcome", "treatment"] | None, Parameter(group=QUESTION)] = None,
    model: Model = Model(),
    adjustment: Adjustment = Adjustment(),
    estimation: Estimation = Estimation(),
    output: Output = Output(),
) -> None:
    """Estimate a treatment's effect on class membership, or a class's effect on a column.

    Example: causalca effect survey.csv --items a,b,c,d --classes 2 --treatment college
    --confounders age,sex

    Tables: effects, probabilities, profiles (by arm), balance, sample_sizes, e_values,
    item_effects, dif, rivals, and the class model's, such as measurement.sizes. Plots: forest,
    profiles, overlap, love.

    Args:
        latent: What --items measure: the outcome (the default), or the treatment, which
            --treatment then names.
    """
    _check_latent(latent, model, {"outcome": question.outcome})
    name = question.treatment if latent == "treatment" else question.outcome or _UNNAMED
    arguments = question.arguments() | adjustment.arguments()
    arguments["item_effects"] |= "item_effects" in output.tables
    output.check(lca.Effect, _EFFECT + _CAUSAL, data + model.files)
    with estimation.on_cluster():
        stated, further = model.resolve([name], estimation.arguments(data), output.json, least=2)
        output.show(lca.effect(**stated, **arguments), further)


def mediate(
    data: Files,
    /,
    *,
    question: Question,
    mediator: Annotated[str | None, Parameter(group=QUESTION)] = None,
    latent: Annotated[Literal["mediator", "outcome"] | None, Parameter(group=QUESTION)] = None,
    interaction: Annotated[
        bool | None, Parameter(group=QUESTION, negative="--no-interaction")
    ] = None,
    mediator_model: Annotated[str | None, Parameter(group=QUESTION)] = None,
    outcome_model: Annotated[str | None, Parameter(group=QUESTION)] = None,
    mediator_distribution: Annotated[str | None, Parameter(group=QUESTION)] = None,
    reference: Annotated[str | None, Parameter(group=QUESTION)] = None,
    approaches: Annotated[str | None, Parameter(group=QUESTION)] = None,
    draws: Annotated[int | None, Parameter(group=QUESTION)] = None,
    model: Model = Model(),
    sensitivity: Sensitivity = Sensitivity(),
    estimation: Estimation = Estimation(),
    output: Output = Output(),
) -> None:
    """Split a treatment's effect into what runs through a mediator, and the rest.

    Example: causalca mediate trial.csv --items a,b,c --items x,y,z --classes 2 --treatment drug

    Tables: effects, paths, decompositions, dif, rivals, and the class model's, such as
    measurement.sizes. Plots: paths, forest. With --approaches: effects, paths; forest.

    Args:
        mediator: The class variable or the column in the middle. With --items, as for --outcome.
        latent: With --items once, the one that they measure. The other is then a column.
        interaction: Let the mediator's effect differ between the arms, as is the default.
        mediator_model: Columns or a formula for the mediator, taken as written.
        outcome_model: Columns or a formula for the outcome, taken as written.
        mediator_distribution: For a mediator that is a number: observed (the default) averages over
            the values seen in each arm; parametric takes it to be normal or Poisson.
        reference: The class that paths are logits against: first (the default) or last.
        approaches: Compare approaches side by side: all, or a list of one-step, two-step, naive
            modal, ML modal, ML proportional, BCH modal and BCH proportional.
        draws: For the Monte Carlo intervals of indirect effects; 5,000 by default.
    """
    roles = {"mediator": mediator, "outcome": question.outcome}
    _check_latent(latent, model, roles)
    if model.model is None:
        roles = {role: name or role for role, name in roles.items()}
    names = [name for role, name in roles.items() if name and latent in (None, role)]
    own = {
        "interaction": interaction,
        "mediator_model": parsing.formula("--mediator-model", mediator_model),
        "outcome_model": parsing.formula("--outcome-model", outcome_model),
        "mediator_distribution": mediator_distribution,
        "reference": reference,
        "draws": draws,
    }
    arguments = question.arguments() | given(roles | own)
    hidden, inputs = sensitivity.arguments(), data + model.files
    if approaches is None:
        output.check(lca.Mediation, ("paths", "decompositions", *_CAUSAL), inputs)
    elif hidden or model.method is not None or model.assignment is not None:
        raise lca.OptionError(
            "--method, --assignment and the sensitivity analysis are for one approach. Leave them "
            "out, or leave out --approaches."
        )
    else:
        output.check(lca.Approaches, ("effects", "paths"), inputs)
    with estimation.on_cluster():
        stated, further = model.resolve(names, estimation.arguments(data), output.json, least=2)
        if approaches is None:
            result = lca.mediate(**stated, **arguments)
            if hidden:
                further["sensitivity"] = result.sensitivity(**hidden)
            output.show(result, further)
        else:
            chosen = None if approaches == "all" else parsing.entries("--approaches", approaches)
            output.show(lca.compare_approaches(approaches=chosen, **stated, **arguments), further)
