"""The verb `compare`: one model with several numbers of classes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalca.classes import design_criteria, goodness
from causalca.classes.bootstrap_test import bootstrap_test
from causalca.classes.conditioning import conditioned
from causalca.classes.fit_result import Fit
from causalca.classes.fitting import default_method, estimate, numbered, read_model, samples_for
from causalca.classes.inputs import read_frames
from causalca.classes.measurement import Fitter
from causalca.classes.options import METHODS, Options, assignment_for, choose, whole
from causalca.classes.planning import plan_fit
from causalca.classes.step import Step
from causalca.classes.structural import Plan
from causalca.classes.vuong import vuong
from causalca.data.files import Missing
from causalca.data.sample import Sample
from causalca.engine.runtime import using
from causalca.errors import EstimationError, NotIdentified, OptionError
from causalca.inference.tasks import tracked
from causalca.model.size import check_size
from causalca.model.spec import Spec
from causalca.model.text import MOST_CLASSES
from causalca.result import Result, doubts

_COLUMNS = ["classes", "loglik", "n_parameters", "aic", "aic3", "bic", "sabic", "caic", "awe"]
_COLUMNS += ["icl", "entropy", "entropy_r2", "smallest_class", "starts", "replications"]
_COLUMNS += [*goodness.COLUMNS, "lr", "vlmr_p", "lmr_p", "blrt_p", "identified", "note"]
_MOST_PEOPLE = 5_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Fits with several numbers of classes. Each row's tests are against one class fewer."""

    table: pd.DataFrame
    fits: Mapping[int, Fit]

    @property
    def best(self) -> Fit:
        """The fit with the lowest BIC, or under a survey design the lowest design-based BIC."""
        criterion = "dbic" if "dbic" in self.table else "bic"
        return self.fits[int(self.table["classes"][self.table[criterion].idxmin()])]


def compare(
    model: str | Fit,
    data: Any,
    classes: Iterable[int] = range(1, 7),
    blrt: int = 0,
    *,
    method: str | None = None,
    frequencies: str | None = None,
    weights: str | None = None,
    strata: str | None = None,
    cluster: str | None = None,
    missing: Missing = None,
    imputations: int | None = None,
    imputation: str | None = None,
    terms: str = "auto",
    starts: int | None = None,
    seed: int = 0,
    prior: float = 0,
    se: str = "full",
    replicates: int | None = None,
    level: float = 0.95,
    jobs: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Fit a model with each number of classes, to choose among them.

    A number that is not identified, or cannot be estimated, is marked and the rest go on. The
    options from `frequencies` on are those of `fit`.

    Args:
        model: Model text, whose number of classes may be left out, or an earlier fit.
        data: A pandas or polars frame, or a path.
        classes: The numbers to try. Every class variable in the model takes each of them.
        blrt: Replicates for the bootstrap likelihood-ratio test; 0 leaves it out.
        method: As in `fit`. Under any but one-step, the table describes the measurement model
            alone, so distal outcomes have no say in the number of classes.
    """
    options, blrt = Options.pick(locals()), whole("blrt", blrt, 0, 100_000)
    listed = classes if isinstance(classes, Iterable) else [classes]
    wanted = sorted({whole("classes", k, 1, MOST_CLASSES) for k in listed})
    if not wanted:
        raise OptionError("`classes` is empty. Give some numbers, such as range(1, 7).")
    if method is not None:
        choose("method", method, METHODS)
    spec, labels, earlier = read_model(model, counted=False)
    frames = read_frames(data, spec.columns, options)
    fits: dict[int, Fit] = {}
    measured: dict[int, Fit] = {}  # the models that the table describes
    steps: dict[int, Step] = {}
    failures: dict[int, NotIdentified | EstimationError] = {}
    with using(options.threads):
        stepwise = bool(spec.outcomes) if method is None else METHODS[method].stepwise
        samples = samples_for(frames, spec, options, stepwise)
        widest, samples, cautions = conditioned(
            spec.with_classes(wanted[-1]), samples, options, method
        )
        spec = replace(widest, variables=spec.variables)
        method = method or default_method(spec, samples[0])
        assignment = assignment_for(method, None)
        check_size(spec.with_classes(wanted[-1]), samples[0].columns)
        if blrt:
            counted = spec.measurement(*spec.names) if stepwise else spec
            _check_bootstrap(counted, samples, options)
        # The first number's tests need the model below it too.
        needed = sorted({*wanted, *(k - 1 for k in wanted if k > 1)})
        for k in tracked(needed, len(needed), "Numbers of classes", progress):
            own = spec.with_classes(k)
            same = own == spec and bool(earlier)
            names = labels if same else numbered(own)
            plan = plan_fit(own, samples[0], method, assignment)
            judged = _measurement_plan(plan, samples[0]) if stepwise else plan
            fitter = Fitter(samples[0], options, earlier if same else None)
            try:
                fits[k] = measured[k] = estimate(fitter, judged, samples, frames[0], names)[0]
                steps[k] = fitter.solved.get(judged) or fitter.solved[judged.spec]
                # If only a later step fails, the measurement model stands in for the whole.
                if stepwise and k in wanted:
                    fits[k] = estimate(fitter, plan, samples, frames[0], names)[0]
            except (NotIdentified, EstimationError) as error:
                failures[k] = error
        if not (fits := {k: fits[k] for k in wanted if k in fits}):
            raise failures[wanted[0]]
        table = goodness.WholeTable(steps[min(fits)])
        penalties = design_criteria.design_penalties(steps, samples[0]) if options.surveyed else {}
        rows = []
        for k in wanted:
            row: dict[str, Any] = {"classes": k, "note": str(failures.get(k, ""))}
            row["identified"] = k in fits or not isinstance(failures[k], NotIdentified)
            if k in fits:
                row |= measured[k].statistics.to_dict() | table.tests(steps[k])
                row["smallest_class"] = measured[k].sizes["estimate"].min()
            if k in fits and options.surveyed:
                row |= {"pearson_p": np.nan, "g_squared_p": np.nan}  # then not chi-square
                row |= {name: penalties[k][name] - 2 * row["loglik"] for name in ("daic", "dbic")}
                row["design_effect"] = penalties[k]["design_effect"]
            if k in fits and k - 1 in steps and len(samples) == 1:
                pair = steps[k - 1], steps[k]
                row["lr"] = 2 * (pair[1].maximum.point.loglik - pair[0].maximum.point.loglik)
                row |= vuong(*pair, samples[0])
                row["blrt_p"] = bootstrap_test(*pair, samples[0], blrt, options) if blrt else np.nan
            rows.append(row)
    notes = cautions + [f"{k} classes: {failures[k]}" for k in wanted if k in failures]
    notes += [f"{k} classes: only the measurement model was fitted." for k in fits if k in failures]
    # Boundary estimates are routine with too many classes, and stay on each fit.
    raised = ((k, str(doubt)) for k, fit in fits.items() for doubt in fit.warnings)
    notes += [f"{k} classes: {doubt}" for k, doubt in raised if "boundary" not in doubt]
    first = measured[min(fits)]
    settings = {
        **fits[min(fits)].settings,
        "method": method,
        "assignment": assignment,
        "blrt": blrt,
    }
    columns = [*_COLUMNS, *design_criteria.COLUMNS] if options.surveyed else _COLUMNS
    table = pd.DataFrame(rows, columns=columns)
    return Comparison(first.n, first.left_out, doubts(*notes), settings, table, fits)._announced()


def _measurement_plan(plan: Plan, sample: Sample) -> Plan:
    """The step one of a stepwise plan, as a model of its own."""
    spec = plan.step_one[0]
    if len(plan.step_one) > 1:
        regressions = tuple(line for own in plan.step_one for line in own.regressions)
        spec = replace(plan.spec.measurement(*plan.spec.names), regressions=regressions)
    return plan_fit(spec, sample, "one-step", None)


def _check_bootstrap(spec: Spec, samples: list[Sample], options: Options) -> None:
    counts = samples[0].frequencies
    if options.surveyed or len(samples) > 1:
        raise OptionError(
            "The bootstrap test simulates a simple random sample, so it cannot allow for weights, "
            "strata, clusters or imputation. Use `vlmr_p` or BIC, with blrt=0."
        )
    if len(spec.variables) > 1 or spec.distals:
        raise OptionError(
            "The bootstrap test is for one class variable with no distal outcome. Set blrt=0."
        )
    if (counts % 1).any() or counts.sum() > _MOST_PEOPLE:
        raise OptionError(
            f"The bootstrap test needs whole frequencies, of {_MOST_PEOPLE:,} people at most. Set "
            "blrt=0."
        )
