"""The verb `compare_approaches`."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from causalca.causal.mediation import mediate, numeric_variables, result_of, shared_analysis
from causalca.causal.mediation_result import Approaches
from causalca.classes.fit_result import Fit
from causalca.classes.options import Options, assignment_for, choose
from causalca.engine.runtime import using
from causalca.errors import Error, EstimationError
from causalca.result import doubts

APPROACHES: Mapping[str, Mapping[str, str]] = {
    "one-step": {"method": "one-step"},
    "two-step": {"method": "two-step"},
    "naive modal": {"method": "naive", "assignment": "modal"},
    "ML modal": {"method": "three-step", "assignment": "modal"},
    "ML proportional": {"method": "three-step", "assignment": "proportional"},
    "BCH modal": {"method": "bch", "assignment": "modal"},
    "BCH proportional": {"method": "bch", "assignment": "proportional"},
}
_PARAMETRIC = ("one-step", "two-step", "three-step")  # weigh the classes by the outcome's density


def compare_approaches(
    model: str | Fit,
    data: Any,
    treatment: str,
    approaches: Sequence[str] | Mapping[str, Mapping[str, str]] | None = None,
    **options: Any,
) -> Approaches:
    """Run `mediate` by several approaches, which share the imputations, the DIF and step one.

    Args:
        approaches: Some of one-step, two-step, naive modal, ML modal, ML proportional, BCH modal
            and BCH proportional; all by default. Or names of your own, each with a dict of
            `method`, `assignment` and `se`. The summary leads with the first. With a numeric
            outcome, the default order starts with BCH, which assumes no distribution for it.
        options: Any other options of `mediate`.
    """
    known = inspect.signature(mediate).parameters
    for option in options:
        choose(
            "an option", option, [name for name in known if name not in ("method", "assignment")]
        )
    given = {name: parameter.default for name, parameter in known.items()} | options
    given |= {"model": model, "data": data, "treatment": treatment}
    if approaches is None:
        approaches = APPROACHES
    elif not isinstance(approaches, Mapping):
        names = approaches if isinstance(approaches, list | tuple) else [approaches]
        approaches = {
            str(name): APPROACHES[choose("approaches", name, APPROACHES)] for name in names
        }
    for approach in approaches.values():
        for key in approach:
            choose("an approach's key", key, ("method", "assignment", "se"))
        if "method" in approach:
            assignment_for(approach["method"], approach.get("assignment"))
    shared, results, failures = Options.pick(given), {}, {}
    with using(shared.threads):
        analysis = shared_analysis(given, shared)
        outcome = analysis.people.variables[1]
        numeric = outcome in numeric_variables(analysis)
        if numeric and approaches is APPROACHES:
            leading = ("BCH proportional", "BCH modal")
            approaches = {name: APPROACHES[name] for name in (*leading, *APPROACHES)}
        for name, approach in approaches.items():
            own = given | dict(approach)
            settings = Options.pick(own)
            try:
                results[name] = result_of(analysis, own, settings)
            except Error as error:
                failures[name] = str(error)
    if not results:
        raise EstimationError(next(iter(failures.values()), "`approaches` is empty. Name one."))
    first = next(iter(results.values()))
    raised = {name: [str(doubt) for doubt in result.warnings] for name, result in results.items()}
    notes = [f"{name} has no result. {reason}" for name, reason in failures.items()]
    assuming = [name for name, each in results.items() if each.settings["method"] in _PARAMETRIC]
    if numeric and assuming:
        notes.append(
            f"{', '.join(assuming)}: '{outcome}' is taken to be normal or Poisson within each "
            "class. If it is skewed, this can invent an indirect effect; BCH does not."
        )
    for note in dict.fromkeys(note for each in raised.values() for note in each):
        by = [name for name in raised if note in raised[name]]
        notes.append(note if len(by) == len(raised) else f"{', '.join(by)}: {note}")
    common = {
        k: v
        for k, v in first.settings.items()
        if all(r.settings.get(k) == v for r in results.values())
    }
    return Approaches(
        first.n, first.left_out, doubts(*notes), common, results, failures
    )._announced()
