"""A verb's `data` to samples: one, or one for each imputed data set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalca.classes.not_applicable import Models, check_imputable, with_follow_ups
from causalca.classes.options import Options, refuse
from causalca.data.checks import check_columns, check_spreadsheet_errors, check_weights
from causalca.data.files import as_frame, missing_codes
from causalca.data.imputed_sets import check_not_stacked, in_one_order, split_sets
from causalca.data.sample import Sample, build_sample, code_columns
from causalca.errors import DataError, listing, suggestion
from causalca.inference.imputation import Equations, impute, one_person_a_row
from causalca.inference.imputation_terms import compatible_equations
from causalca.inference.tasks import tracked
from causalca.model.responses import scale_of
from causalca.model.scales import SCALES
from causalca.model.spec import Spec
from causalca.model.terms import Covariate, Term, factors_of, written
from causalca.model.words import fail


def read_frames(data: Any, names: Sequence[str], options: Options) -> list[pd.DataFrame]:
    """The user's frame, or the frames of data that were imputed elsewhere."""
    wanted = [*names, *options.roles.names(), *filter(None, [options.imputation])]
    if isinstance(data, list | tuple):
        refuse("imputation", options.imputation, "when `data` is a list of imputed data sets")
        frames = [as_frame(each, wanted) for each in data]
    elif options.imputation:
        frames = split_sets(as_frame(data, wanted), options.imputation)
    else:
        return [as_frame(data, wanted)]
    refuse("imputations", options.imputations, "on data that are already imputed")
    if len(frames) < 2 or len(set(map(len, frames))) > 1:
        raise DataError(
            "Imputed data must be two or more data sets with the same people in the same order, "
            f"but their numbers of rows are {[len(frame) for frame in frames][:10]}."
        )
    present = [name for name in wanted if name in frames[0].columns and name != options.imputation]
    return in_one_order(frames, present or names)


def read_samples(
    frames: Sequence[pd.DataFrame],
    spec: Spec,
    others: Sequence[str],
    options: Options,
    select: Callable[[Sample], Sample] = lambda sample: sample,
    keep_silent: bool = False,
    models: Models = (),
) -> list[Sample]:
    """The people whom `select` keeps and, unless `keep_silent`, who answered some item.

    `others` are further columns, and `models` the equations that `spec` does not hold.
    """
    for name in spec.names:
        if name in frames[0].columns:
            fail(name, f"The class variable '{name}' has the name of a column. Rename it.")
    for scale in spec.scales:
        if scale.name not in (known := [*spec.items, *spec.distals, *others]):
            fail(
                scale.name,
                f"'{scale.name}' is not an item or outcome. {suggestion(scale.name, known)}",
            )
    samples: list[Sample] = []
    responses = dict.fromkeys((line.response, line.by_class) for line in spec.regressions)
    models = [*models, *(spec.terms(*response) for response in responses)]
    firsts = [item for item in spec.items if item in spec.aliases.values()]
    tied = [[first, *(n for n, to in spec.aliases.items() if to == first)] for first in firsts]
    for frame in frames:
        sample = build_sample(
            frame, [*spec.columns, *spec.nominal, *others], options.roles, options.missing, tied
        )
        _check_values(frame, sample, spec, options)
        if len(frames) == 1:
            check_not_stacked(frame, sample, spec.items, options.roles)
        sample = with_follow_ups(sample, frame, models, spec.nominal, options)
        sample = select(sample if keep_silent else answering([sample], spec)[0])
        samples.append(_like(samples[0], sample) if samples else sample)
    return samples


def _check_values(frame: pd.DataFrame, sample: Sample, spec: Spec, options: Options) -> None:
    named = options.missing if isinstance(options.missing, Mapping) else {}
    # Naming a column in `missing` settles its numbers; only an empty list settles words.
    stated = [name for name, column in sample.columns.items() if name in named and column.numeric]
    stated += [*spec.nominal, *(scale.name for scale in spec.scales if scale.order)]
    counts = [scale.name for scale in spec.scales if SCALES[scale.kind].whole]
    check_columns(
        sample.columns, sample.frequencies, items=spec.items, stated=stated, counts=counts
    )
    for name, column in code_columns(frame, options.roles.names(), None).items():
        check_spreadsheet_errors(column)
        if name == options.roles.weights and missing_codes(options.missing, name):
            check_weights(column)


def answering(samples: Sequence[Sample], spec: Spec) -> list[Sample]:
    """Without the people who answered no item."""
    first, *rest = (s.keep(s.has_any(spec.items), "no item answered") for s in samples)
    return [first, *(rest if first is samples[0] else (_like(first, other) for other in rest))]


def _like(first: Sample, other: Sample) -> Sample:
    """Share the columns that imputation left alone, so that work on them is done once."""
    if not np.array_equal(first.rows, other.rows):
        raise DataError(
            "The imputed data sets leave different rows incomplete. Complete them alike."
        )
    columns = {}
    for name, own in other.columns.items():
        base = first.columns[name]
        same = np.array_equal(base.codes, own.codes) and np.array_equal(base.values, own.values)
        if not np.array_equal(base.codes < 0, own.codes < 0):
            raise DataError(f"'{name}' is imputed in some data sets only. Complete them alike.")
        if not (same or (base.numeric and own.numeric)):
            own = replace(base, codes=own.recode(base.levels))
        columns[name] = base if same else own
    return replace(other, columns=columns)


def complete(
    samples: list[Sample],
    spec: Spec,
    terms: Sequence[Term],
    names: Sequence[str],
    options: Options,
    treatment: str | None = None,
) -> list[Sample]:
    """Impute what is missing among `names`, from them and the items.

    `terms` are those of the analysis, and `treatment` is one of the `names`.
    """
    (sample, *given), m = samples, options.imputations or 20
    targets = [name for name in names if (sample.columns[name].codes < 0).any()]
    if not targets:
        return samples
    if given:
        raise DataError(
            f"{listing(targets)} still has missing values in the imputed data. Impute it too, or "
            "remove those rows."
        )
    if options.terms == "auto":
        check_imputable(sample, targets)
    responses = [*spec.items, *spec.distals]
    answers = [n for n in responses if scale_of(spec, sample.columns[n]).family == "categorical"]
    categorical = {*spec.nominal, *factors_of(terms), *answers}
    # An incomplete outcome is imputed too, or the draws would depend on whether it is missing,
    # which would then pass for dropout. The analysis gets it back with its gaps.
    gapped = [n for n in spec.distals if n not in names and not sample.has_all([n]).all()]
    gapped = gapped if options.terms == "auto" else []
    targets += gapped
    predictors = [name for name in dict.fromkeys([*names, *responses]) if name not in targets]
    sample, equations = (
        one_person_a_row(sample, targets),
        Equations(targets, predictors, categorical),
    )
    if options.terms == "auto":
        mediators = [name for name in spec.distals if name in names]
        outcomes = [name for name in spec.distals if name not in names]
        order = [*filter(None, [treatment]), *mediators, *spec.names, *outcomes]
        equations = compatible_equations(
            sample, equations, terms, order, spec.variables, options.seed
        )
        added = {name: written(own) for name, own in equations.terms.items()}
        for name in targets:
            if name in equations.categorical and name not in categorical:
                added[name] = [*written([(Covariate(name, "C"),)]), *added.get(name, ())]
        added = {f"imputation of {name}": own for name, own in added.items()}
        sample = replace(sample, added_terms={**sample.added_terms, **added})
    outcomes_as_given = [sample.columns[name] for name in gapped]
    draws = (s.with_columns(*outcomes_as_given) for s in impute(sample, equations, m, options.seed))
    return list(tracked(draws, m, "Imputing", options.progress))
