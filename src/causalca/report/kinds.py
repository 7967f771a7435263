"""Each kind of result's summary, plots and plain form."""

from collections.abc import Callable
from typing import Any, NamedTuple

lazy from matplotlib.figure import Figure

from causalca.causal.effect_result import Effect
from causalca.causal.mediation_result import Approaches, Mediation
from causalca.classes.enumeration import Comparison
from causalca.classes.fit_result import Fit
from causalca.errors import OptionError, listing
from causalca.report.balance_plots import love, overlap
from causalca.report.canvas import with_fonts, without_tex
from causalca.report.comparisons import summarise_comparison
from causalca.report.document import Parts
from causalca.report.effect_summary import summarise_effect
from causalca.report.elbow_plot import elbow
from causalca.report.fit_summary import summarise_fit
from causalca.report.forest_plots import approaches_forest, effect_forest, mediation_forest
from causalca.report.mediation_summary import summarise_approaches, summarise_mediation
from causalca.report.path_diagram import path_diagram
from causalca.report.profile_plots import class_profiles
from causalca.report.residual_plot import residuals
from causalca.report.studies import summarise_power, summarise_reproduction, summarise_study
from causalca.report.study_plots import performance_plot, power_curve, reproduction_plot
from causalca.report.transition_plot import transitions
from causalca.result import Result
from causalca.simulation.papers import Reproduction
from causalca.simulation.powers import Power
from causalca.simulation.studies import Study

Drawing = Callable[[Any], "Figure"]


class Kind(NamedTuple):
    summary: Callable[[Any], Parts]
    plots: dict[str, Drawing]  # the default first
    members: tuple[str, ...]  # named one by one, so that no table of people can slip in


_FIT = ("model", "loglik", "n_parameters", "statistics", "sizes", "profiles", "coefficients")
_EFFECT = ("effects", "probabilities", "test", "e_values", "item_effects", "profiles")
KINDS: dict[type, Kind] = {
    Fit: Kind(
        summarise_fit,
        {"profiles": class_profiles, "transitions": transitions, "residuals": residuals},
        (*_FIT, "transitions", "distal", "distal_tests", "classification", "errors", "steps"),
    ),
    Comparison: Kind(summarise_comparison, {"elbow": elbow}, ("table", "fits")),
    Effect: Kind(
        summarise_effect,
        {"forest": effect_forest, "profiles": class_profiles, "overlap": overlap, "love": love},
        (*_EFFECT, "dif", "rivals", "balance", "sample_sizes", "measurement"),
    ),
    Mediation: Kind(
        summarise_mediation,
        {"paths": path_diagram, "forest": mediation_forest, "profiles": class_profiles},
        ("effects", "decompositions", "paths", "dif", "rivals", "measurement"),
    ),
    Approaches: Kind(
        summarise_approaches,
        {"forest": approaches_forest},
        ("effects", "paths", "failures", "results"),
    ),
    Study: Kind(
        summarise_study, {"performance": performance_plot}, ("table", "averages", "failures")
    ),
    Power: Kind(summarise_power, {"curve": power_curve}, ("table", "study")),
    Reproduction: Kind(
        summarise_reproduction, {"performance": reproduction_plot}, ("table", "study")
    ),
}


def summarise(result: Result) -> Parts:
    return KINDS[type(result)].summary(result)


def drawing(result_type: type, kind: str | None) -> Drawing:
    kinds = KINDS[result_type].plots
    if kind is None:
        return next(iter(kinds.values()))
    if not isinstance(kind, str) or kind not in kinds:
        raise OptionError(
            f"There is no plot {kind!r} of this result. Choose from {listing(kinds)}."
        )
    return kinds[kind]


def draw(result: Result, kind: str | None = None) -> Figure:
    with without_tex():
        return with_fonts(drawing(type(result), kind)(result))
