"""What a measurement model leaves unexplained, and the IPW paper's strategy for mending it."""

from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import combinations

import numpy as np
import pandas as pd

from causalca.arrays import Floats, Mask, distinct, group_sums
from causalca.classes.binding import answers
from causalca.classes.conditioning import conditioned
from causalca.classes.description import references
from causalca.classes.fit_result import Fit
from causalca.classes.fitting import estimate, samples_for
from causalca.classes.inputs import read_samples
from causalca.classes.measurement import Fitter
from causalca.classes.options import METHODS, Options
from causalca.classes.planning import dif_terms, holding_sizes, plan_fit
from causalca.classes.profiles import margin
from causalca.classes.search import search
from causalca.classes.step import Step
from causalca.classes.term_tests import Line, score_tests
from causalca.data.sample import Sample
from causalca.engine.runtime import using
from causalca.errors import OptionError
from causalca.inference.sandwich import Weights
from causalca.model.formula import Formula, parse_terms
from causalca.model.responses import FEW_VALUES
from causalca.model.spec import Dependence, Regression, Spec
from causalca.model.table import Model
from causalca.model.terms import Term, columns_of, unique_terms, written
from causalca.model.text import parse

_COLUMNS = ["variable", "kind", "item", "other", "by_class", "statement", "bvr", "epc"]
_STEPS = ["action", "statement", "statistic", "df", "p", "loglik", "n_parameters"]


def _in_every_wave(spec: Spec) -> Spec:
    """What is said of one wave's items, said of those tied to them too, as in model text."""
    return parse(str(spec)) if spec.ties else spec


class _TiedFitter(Fitter):
    def model(self, spec: Spec, members: Mask) -> Model:
        return super().model(_in_every_wave(spec), members)


class _Check:
    """One class variable of a fit, on that fit's data, with or without the covariates.

    Tied waves are checked together, under the first: each term is tried in all of them at once.
    """

    def __init__(self, fit: Fit, name: str, extra: Sequence[Term]) -> None:
        whole = fit._model.spec
        self.name, self.options = name, _options(fit)
        self.spec = whole.measurement(*whole.tied(name))
        self.items = whole.variable(name).items
        self.predictors = {wave: whole.observed_terms(wave) for wave in self.spec.names}
        if clash := set(columns_of(extra)) & {*whole.items, *whole.names, *whole.distals}:
            raise OptionError(
                f"'{clash.pop()}' is an item, class or outcome of the model. Remove it from "
                "`covariates`."
            )
        shared = [
            t for t in self.predictors[name] if all(t in own for own in self.predictors.values())
        ]
        self.terms = unique_terms([*shared, *dif_terms(self.spec), *extra])
        wide = replace(
            self.with_covariates(self.spec),
            scales=tuple(s for s in whole.scales if s.name in self.spec.items),
        )
        (sample,) = read_samples([fit._scorer.frame], wide, (), self.options)
        self.sample: Sample = sample.keep_complete(wide.covariates)
        self.fitter = _TiedFitter(self.sample, self.options, references(fit))
        self.weights = Weights(self.sample.weights)

    def with_covariates(self, spec: Spec) -> Spec:
        """Without their effect on the class, any covariate would seem to have DIF."""
        for wave, terms in self.predictors.items():
            spec = spec.predicting(wave, [*terms, *self.terms])
        return spec

    def pairs(self, spec: Spec, by_class: bool) -> list[Line]:
        responses = self.fitter.model(spec, np.ones(len(self.sample), bool)).responses
        held = {frozenset(d.items): d for d in spec.dependences}
        return [
            replace(held.get(frozenset(pair), Dependence(pair)), by_class=by_class)
            for pair in combinations(self.items, 2)
            if responses[pair[0]].scale.family == responses[pair[1]].scale.family
            and all(responses[item].scale.joint for item in pair)
            and (frozenset(pair) not in held or by_class > held[frozenset(pair)].by_class)
        ]

    def direct_effects(self, spec: Spec, by_class: bool) -> list[Line]:
        held = {(line.response, line.term): line.by_class for line in spec.dif}
        wanted = ((item, term) for term in self.terms for item in self.items)
        return [
            Regression(*key, by_class) for key in wanted if key not in held or by_class > held[key]
        ]


def _options(fit: Fit) -> Options:
    given = {field.name: fit.settings.get(field.name, field.default) for field in fields(Options)}
    return Options(**given | {"imputations": None, "imputation": None})  # type: ignore[arg-type]


def residuals(fit: Fit, covariates: Formula) -> pd.DataFrame:
    extra, rows = parse_terms(covariates, "covariates"), []
    with using(_options(fit).threads):
        for name, classes in fit._model.classes.items():
            if name in fit._model.spec.aliases:
                continue
            check = _Check(fit, name, extra)
            spec = check.with_covariates(check.spec)
            step = check.fitter.measure(spec, check.sample, check.weights)
            kinds = [False, True][: min(classes, 2)]
            lines = [
                line
                for kind in kinds
                for line in check.pairs(spec, kind) + check.direct_effects(spec, kind)
            ]
            tests = score_tests(check.fitter, spec, step, check.sample, lines)
            for line, test in ((line, tests[line]) for line in lines if line in tests):
                if isinstance(line, Dependence):
                    names = "dependence", *line.items
                else:
                    names = "dif", line.response, written([line.term])[0]
                bvr = np.nan if line.by_class or spec.ties else _bivariate(step, line)
                # As in Latent GOLD, the score test stands in where there is no two-way table.
                bvr = test.statistic / max(test.df, 1) if np.isnan(bvr) else bvr
                labels = name, *map(str, names), line.by_class, spec.statement(line)
                rows.append((*labels, bvr, test.change, test.statistic, test.df, test.p))
    table = pd.DataFrame(rows, columns=[*_COLUMNS, "statistic", "df", "p"])
    return table.sort_values(["p", "statistic"], ascending=[True, False], ignore_index=True)


def _bivariate(step: Step, line: Line) -> float:
    """Pearson's statistic for the two-way table of observed against fitted counts, over its df."""
    bound, model, theta = step.bound, step.model, np.append(step.theta, 0.0)
    names = (
        list(line.items)
        if isinstance(line, Dependence)
        else [line.response, *columns_of([line.term])]
    )
    columns = [bound.columns[name] for name in names]
    if any(
        len(c.values) > FEW_VALUES or (c.name in model.responses and c.name not in model.categories)
        for c in columns
    ):
        return np.nan
    blocks = {item: part[:3] for part in bound.responses() for item in part[0].responses}

    def cells(item: str) -> tuple[Floats, Floats]:
        """P(cell | class) for each record, and the map from cells to the item's categories."""
        equation, block, unit = blocks[item]
        log = block.table(theta, np.arange(len(block.design)), codes=len(equation.cells))[0]
        return np.exp(log)[..., unit], margin(equation, item)

    first, (chances, own) = answers(model, columns[0], bound.example), cells(names[0])
    if isinstance(line, Dependence):
        second, (others, other) = answers(model, columns[1], bound.example), cells(names[1])
    else:
        second = distinct([column.codes[bound.example] for column in columns[1:]], len(first))[1]
        others, other = np.eye(second.max() + 1)[second].T[None], np.eye(second.max() + 1)
    counts = step.counts * (first >= 0) * (second >= 0)
    weighted = chances * (step.posteriors[0].T * counts)[:, None]
    if isinstance(line, Dependence) and blocks[names[0]][0] is blocks[names[1]][0]:
        joint = np.diag(weighted.sum((0, 2)))
    else:
        joint = (weighted @ others.transpose(0, 2, 1)).sum(0)
    expected = own.T @ joint @ other
    observed = group_sums(
        np.maximum(first, 0), np.eye(other.shape[1])[second] * counts[:, None], len(expected)
    )
    pearson = ((observed - expected) ** 2 / np.maximum(expected, 1e-9)).sum()
    return float(pearson / max(np.prod(np.array(expected.shape) - 1), 1))


def refine(fit: Fit, covariates: Formula) -> Fit:
    extra, options = parse_terms(covariates, "covariates"), _options(fit)
    spec, rows = fit._model.spec, []
    _check_imputed_here(fit)
    with using(options.threads):
        for name in spec.names:
            if name in spec.aliases:
                continue
            check = _Check(fit, name, extra)
            # Dependences come first and without the covariates, whose DIF would pass for them.
            own = check.spec
            for wave in own.names:
                own = own.predicting(wave, dif_terms(check.spec))
            for stage in (check.pairs, check.direct_effects):
                own = own if stage == check.pairs else check.with_covariates(own)
                dif = [line.term for line in own.dif if line.response in check.items]
                taken = max(map(dif.count, check.terms), default=0)
                most = len(check.items) if stage == check.pairs else len(check.items) // 2 - taken
                found = search(
                    check.fitter, own, check.sample, check.weights, stage(own, False), most
                )
                own, spec = own.adding(found.terms), spec.adding(found.terms)
                for test, step in found.path:
                    held = test.term in (*step.model.spec.regressions, *step.model.spec.dependences)
                    action = "add" if held else "drop", spec.statement(test.term)
                    after = step.maximum.point.loglik, len(step.theta)
                    rows.append((*action, test.statistic, test.df, test.p, *after))
            spec = check.with_covariates(spec)
    return replace(refit(fit, _in_every_wave(spec)), steps=pd.DataFrame(rows, columns=_STEPS))


def refit(fit: Fit, spec: Spec, frame: pd.DataFrame | None = None) -> Fit:
    """Another model, with the fit's method, options and class order, and by default its data."""
    _check_imputed_here(fit)
    frame, method = fit._scorer.frame if frame is None else frame, fit.settings["method"]
    options = replace(_options(fit), imputations=fit.settings["imputations"] or None)
    fixed, notes = fit.settings.get("sizes") == "fixed", list[str]()
    with using(options.threads):
        samples = samples_for([frame], spec, options, METHODS[method].stepwise)
        if not fixed:
            spec, samples, notes = conditioned(spec, samples, options, method)
        plan = plan_fit(spec, samples[0], method, fit.settings["assignment"])
        plan = holding_sizes(plan) if fixed else plan
        fitter = Fitter(samples[0], options, references(fit))
        result = estimate(fitter, plan, samples, frame, fit._labels, notes=notes)[0]
    added = dict(fit.settings["added_terms"])
    for model, terms in result.settings["added_terms"].items():
        added[model] = list(dict.fromkeys([*added.get(model, ()), *terms]))
    return replace(result, settings={**result.settings, "added_terms": added})


def _check_imputed_here(fit: Fit) -> None:
    covariates = fit._scorer.frame.reindex(columns=fit._model.spec.covariates)
    if fit.settings["imputations"] and not covariates.isna().any(axis=None):
        raise OptionError(
            "Only the first of data sets imputed elsewhere is kept. Refine a fit to one, and refit "
            "its model to all."
        )
