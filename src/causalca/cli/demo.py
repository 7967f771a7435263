"""The main job, on data that ship with the package."""

from pathlib import Path

import causalca as lca
lazy from causalca.report.files import checked

_ITEMS = (
    "interest",
    "mood",
    "sleep",
    "energy",
    "appetite",
    "worth",
    "focus",
    "movement",
    "self_harm",
)
_ANSWERS = ("never", "some days", "most days")
_CONFOUNDERS = "age + sex + ethnicity + education + income + bmi + ever_smoked"
_INTRODUCTION = """\
Does arthritis change which pattern of depressive symptoms a person has? The
data are 4,837 US adults' answers to the nine PHQ-9 items in NHANES 2017-2018.
This is a teaching example: it is cross-sectional and has no survey weights.
"""


def demo(*, report: Path = Path("causalca-demo.html")) -> None:
    """Estimate the effect of arthritis on classes of depression, on data that are included.

    Args:
        report: The report to write, ending in .html, .docx, .tex, .md or .xlsx.
    """
    checked(report)
    print(_INTRODUCTION, flush=True)
    data = lca.example("arthritis")
    for item in _ITEMS:
        data[item] = data[item].astype("category").cat.reorder_categories(_ANSWERS)
    model = f"depression(3) =~ {' + '.join(_ITEMS)}"
    # Hardly any young adult has arthritis, so the data can speak only for those who do have it.
    result = lca.effect(model, data, "arthritis", _CONFOUNDERS, estimand="att", progress=True)
    print(result.summary(), flush=True)
    written = result.report(report, plots=["forest", "love"])  # the quickest to draw
    print(f"\nThe report, with figures and methods, is in:\n{written}")
