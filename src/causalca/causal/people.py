"""The people who can answer a causal question."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from causalca.arrays import group_sums
from causalca.causal.arms import read_arms
from causalca.causal.nonresponse import responders
from causalca.causal.question import Question
from causalca.classes.fit_result import Fit
from causalca.classes.fitting import read_model
from causalca.classes.inputs import complete, read_frames, read_samples
from causalca.classes.options import Options, refuse
from causalca.data.sample import Sample
from causalca.errors import DataError, ModelError, OptionError, suggestion
from causalca.model.spec import Regression, Spec
from causalca.model.terms import Covariate, columns_of
from causalca.model.words import fail

_MOSTLY_IMPUTED = 0.5


class People:
    """The measurement models, and the samples: complete but for items, one for each imputation."""

    def __init__(self, model: str | Fit, data: Any, question: Question, options: Options) -> None:
        (spec, labels, self.earlier), treatment = read_model(model), question.treatment
        self.variables = _variables(spec, question)
        self.names = [name for name in self.variables if name in spec.names]
        observed = [name for name in self.variables if name not in spec.names]
        self.labels = {name: labels[name] for name in self.names}
        rewritten = [*columns_of(question.regression), *self.variables] if self.earlier else []
        terms = [*question.used, *question.regression]
        self.notes = about_unused(spec, self.names, columns_of(terms))
        spec = measurement_only(spec, self.names, rewritten)
        covariates = [
            c for c in dict.fromkeys(columns_of(terms) + spec.covariates) if c != treatment
        ]
        _check_roles(spec, question, covariates, observed)
        # An observed mediator is a predictor as well, so it is imputed like the confounders.
        covariates += [name for name in self.variables[:-1] if name in observed]
        others = [treatment, *covariates, *observed, *question.weighting.supplied]
        self.frames = read_frames(data, [*spec.columns, *others], options)
        for name in (name for name in observed if name not in self.frames[0].columns):
            hint = suggestion(name, [*labels, *self.frames[0].columns])
            raise OptionError(f"'{name}' is neither a class variable nor a column. {hint}")
        if options.imputations == 0 or len(self.frames) > 1:
            refuse("impute_treatment", question.impute_treatment, "when nothing is imputed here")

        def select(sample: Sample) -> Sample:
            sample = sample.keep_complete([] if question.impute_treatment else [treatment])
            return sample.keep_complete(covariates if options.imputations == 0 else [])

        # Neither the treatment nor a mediator can stand beside a follow-up question as its filter.
        models = [
            [term for term in model if treatment not in columns_of([term])]
            for model in (question.confounders, question.weighting.terms, question.regression)
        ]
        models += [[(Covariate(name),)] for name in self.variables[:-1] if name in observed]
        samples = read_samples(
            self.frames, spec, others, options, select, keep_silent=True, models=models
        )
        column = samples[0].columns[treatment]
        self.arms = read_arms(column, question.treated, question.control, question.estimand)
        if column.numeric and len(column.values) > 2:
            spec = replace(spec, nominal=(*spec.nominal, treatment))
        self.spec = spec
        self.notes += self._check_imputable(samples[0], covariates)
        informed = spec.adding(Regression(name, (Covariate(self.names[0]),)) for name in observed)
        samples = complete(samples, informed, terms, [treatment, *covariates], options, treatment)
        self.samples, self.nonresponse = responders(
            samples, spec, treatment, question.used, observed, options.terms == "auto"
        )
        if options.se != "none":
            self._check_replicated(self.samples[0])

    def unasked(self) -> set[tuple[Any, str]]:
        """Each arm and item with no answer, whose direct effect nothing determines."""
        sample, levels, items = self.samples[0], self.arms.levels, self.spec.items
        arm = sample.columns[self.arms.name].recode(levels)
        given = group_sums(arm, sample.observed(items).T.astype(float), len(levels))
        return {(levels[a], items[j]) for a, j in np.argwhere(given == 0)}

    def _check_imputable(self, sample: Sample, names: Sequence[str]) -> list[str]:
        """Stops at a column that an arm never gave. Returns doubts about those that few gave."""
        arm, found = sample.columns[self.arms.name].codes, []
        for name, seen in zip(names, sample.observed(names), strict=True):
            given = np.bincount(arm + 1, seen, len(self.arms.levels) + 1)[1:]
            if not given.all():
                raise DataError(
                    f"No one with '{self.arms.name}' = {self.arms.levels[given.argmin()]} has a "
                    f"value for '{name}', so it cannot be imputed there. Remove it from the "
                    "analysis."
                )
            if (share := np.average(~seen, weights=sample.frequencies)) > _MOSTLY_IMPUTED:
                found.append(
                    f"'{name}' is imputed for {share:.0%} of the people, so the result leans on "
                    "that model."
                )
        return found

    def _check_replicated(self, sample: Sample) -> None:
        """With one cluster or one person, an arm would seem to have no sampling error."""
        arm = sample.columns[self.arms.name].recode(self.arms.levels)
        for code, level in enumerate(self.arms.levels):
            own = arm == code
            if sample.clusters:
                unit, count = "cluster", len(np.unique(sample.clusters.of_row[own]))
            else:
                unit, count = "person", int(np.maximum(sample.frequencies[own], 1).sum())
            if count < 2:
                raise DataError(
                    f"The arm '{self.arms.name}' = {level} has no more than one {unit}, so its "
                    "sampling error is unknown. Leave that arm out, or pass se='none'."
                )


def _variables(spec: Spec, question: Question) -> list[str]:
    names, wanted = [], question.variables
    for option, name in wanted.items():
        rest = [other for other in spec.names if other not in wanted.values()]
        if name is None and len(rest) == 1 and list(wanted.values()).count(None) == 1:
            name = rest[0]
        if not isinstance(name, str):
            raise OptionError(f"Say which variable is the `{option}`. {suggestion('', spec.names)}")
        if name in spec.names and spec.variable(name).classes == 1:
            raise ModelError(
                f"'{name}' has one class, which nothing can change. Give it two or more."
            )
        names.append(str(name))
    if not set(names) & set(spec.names):
        options = " or ".join(f"`{option}`" for option in wanted)
        hint = suggestion(names[0], spec.names)
        raise OptionError(f"{options} must be a class variable, and '{names[0]}' is not. {hint}")
    if len(set(names)) < len(names):
        raise OptionError("The mediator and the outcome are the same variable. Change one.")
    return names


def about_unused(spec: Spec, names: Sequence[str], columns: Collection[str]) -> list[str]:
    """A note on each class variable of the model but `names`. It cannot be among the `columns`."""
    notes = []
    for name in spec.names:
        if name in names:
            continue
        if name in columns:
            raise OptionError(
                f"The class variable '{name}' cannot be a confounder. Adjust for its items "
                f"instead, or regress on it in `fit`."
            )
        notes.append(
            f"The class variable '{name}' is in the model but has no part in this analysis, so "
            "nothing is adjusted for it. Remove it from the model, or name its items among the "
            "confounders."
        )
    return notes


def measurement_only(spec: Spec, names: Sequence[str], rewritten: Collection[str]) -> Spec:
    """The measurement models of `names`. The structural model is written from the arguments.

    An earlier fit may bring predictors with it, if they are among those that are `rewritten`.
    """
    if any(len(spec.tied(name)) > 1 for name in names):
        raise ModelError("Only `fit` and `compare` take '=='. Remove it, or fit the transitions.")
    for line in spec.structure:
        own = spec.measurement(line.response).covariates if line.response in spec.names else ()
        for covariate in (c for c in line.term if c.name not in (*own, *rewritten)):
            fail(
                covariate.name,
                f"The model text has '{covariate.name}' as a predictor of '{line.response}', but "
                "the structural model comes from `treatment` and `confounders`. Remove that term.",
            )
    return spec.measurement(*names)


def _check_roles(
    spec: Spec, question: Question, covariates: Sequence[str], observed: Sequence[str]
) -> None:
    treatment = question.treatment
    if treatment in columns_of([*question.confounders, *question.weighting.terms]):
        raise OptionError(
            f"The treatment '{treatment}' cannot be its own confounder. Remove it there."
        )
    check_apart([*spec.items, *spec.names], observed, [treatment, *covariates])


def check_apart(*roles: Sequence[str]) -> None:
    """No variable may have two of these roles."""
    for first, second in combinations(roles, 2):
        for name in (name for name in second if name in first):
            raise OptionError(
                f"'{name}' has two roles among item, class variable, treatment, mediator, outcome "
                "and confounder. Remove it from one of them."
            )
