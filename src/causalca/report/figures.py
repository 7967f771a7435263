"""The figures of a report, with their captions."""

from collections.abc import Sequence

from causalca.causal.effect_result import Effect
from causalca.causal.mediation_result import Mediation
from causalca.classes.fit_result import Fit
from causalca.errors import Error
from causalca.report.canvas import with_fonts, without_tex
from causalca.report.document import Parts, Picture
from causalca.report.kinds import KINDS, drawing
from causalca.report.profile_plots import profile_pages
from causalca.result import Result

_FINDINGS = {
    "forest": "Estimated effects",
    "profiles": "Profiles of the classes",
    "transitions": "Transitions between the classes",
    "paths": "Path diagram",
    "elbow": "Information criteria by number of classes",
    "performance": "Performance of the estimators",
    "curve": "Power by sample size",
}
_CHECKS = {
    "overlap": "Overlap of the arms' propensity scores",
    "love": "Balance of the confounders",
    "residuals": "Associations between items that the classes leave unexplained",
}
_MOST_ITEMS = 20  # beyond which residuals are too slow to compute unasked


def figures(result: Result, kinds: Sequence[str] | None) -> tuple[Parts, Parts]:
    """Those that show findings, and those that check them. None means all that apply."""
    findings: list[Picture] = []
    checks: list[Picture] = []
    for kind in _usual(result) if kinds is None else [kinds] if isinstance(kinds, str) else kinds:
        try:
            draw = drawing(type(result), kind)
            with without_tex():
                if kind == "profiles" and isinstance(result, Fit | Effect | Mediation):
                    pages = profile_pages(result)
                else:
                    pages = [draw(result)]
        except Error:
            if kinds is not None:
                raise
            continue  # such as balance in a randomised trial
        title = (_FINDINGS | _CHECKS)[kind]
        for at, page in enumerate(pages, 1):
            part = f" (part {at} of {len(pages)})" * (len(pages) > 1)
            (checks if kind in _CHECKS else findings).append(
                Picture(with_fonts(page), title + part)
            )
    return tuple(findings), tuple(checks)


def _usual(result: Result) -> list[str]:
    slow = isinstance(result, Fit) and result.profiles["item"].nunique() > _MOST_ITEMS
    return [kind for kind in KINDS[type(result)].plots if not (slow and kind == "residuals")]
