"""The simulation studies of the two papers, beside their printed figures.

Clouth, Pauws and Vermunt (2023), Three-step latent class analysis with inverse propensity weighting
in the presence of differential item functioning, Table 1; and Latent class mediation: A comparison
of six approaches, Tables 3 to 5.
"""

import warnings
from dataclasses import dataclass
from functools import partial
from importlib import resources
from itertools import product

import numpy as np
import pandas as pd

from causalca.causal.approaches import APPROACHES, compare_approaches
from causalca.causal.effects import effect
from causalca.classes.options import METHODS, Options, choose, refuse
from causalca.engine.runtime import using
from causalca.errors import FitWarning
from causalca.inference.tasks import in_processes, tracked
from causalca.result import Result
from causalca.simulation.alignment import estimates
from causalca.simulation.replicates import Design
from causalca.simulation.sampling import FREQUENCY, simulate
from causalca.simulation.stating import population
from causalca.simulation.studies import Path, Study, study

PAPERS = ("ipw", "mediation")

_IPW_ITEMS = "x(3) =~ y1 + y2 + y3 + y4 + y5 + y6"
_IPW_APPROACHES: dict[str, dict] = {
    "Regression adjusted": {"adjust": "regression", "method": "one-step"},
    "One-step IPW": {"method": "one-step"},
    "Three-step IPW": {"method": "three-step", "step_one": "unweighted"},
}

# The mediation paper's Table 2: the chance of a high answer where a class favours it, by classes.
_QUALITY = {"good": {2: 0.79, 3: 0.87, 4: 0.87}, "weak": {2: 0.76, 3: 0.83, 4: 0.84}}
# Whether each class favours a high answer to the first three items, and to the last three.
_PATTERNS = {2: ([1, 0], [1, 0]), 3: ([1, 1, 0], [1, 0, 1]), 4: ([1, 1, 0, 0], [1, 0, 1, 0])}
# With a = b = t and an intercept of -t/2, Equation 3 is 2 cosh(t/2) - 1. The paper gives t = ln 2
# for two classes, and otherwise only the indirect effect.
_PATHS = {2: np.log(2), 3: 2 * np.arccosh((1 + 1.101) / 2), 4: 2 * np.arccosh((1 + 1.145) / 2)}
_DIRECT = np.log(2)
_MEDIATION_ROWS = {
    "Adjusted One-step": ("one-step", "hessian"),
    "Modal": ("naive modal", "hessian"),
    "ML Modal": ("ML modal", "hessian"),
    "ML Proportional": ("ML proportional", "hessian"),
    "BCH Modal": ("BCH modal", "hessian"),
    "BCH Modal & robust": ("BCH modal", "robust"),
    "BCH Proportional": ("BCH proportional", "hessian"),
    "BCH Proportional & robust": ("BCH proportional", "robust"),
} | {
    f"{name}, full": (name, "full")
    for name, approach in APPROACHES.items()
    if METHODS[approach["method"]].corrected
}


@dataclass(frozen=True, eq=False, repr=False)
class Reproduction(Result):
    """A paper's simulation study, run again."""

    table: pd.DataFrame  # the columns that start with "published_" are the paper's figures
    study: Study | None  # the replicates behind it, if it draws samples


def reproduce(
    paper: str,
    replicates: int | None = None,
    *,
    seed: int = 0,
    checkpoint: Path = None,
    jobs: int | None = None,
    progress: bool | None = None,
) -> Reproduction:
    """Run a paper's simulation study again, and set the results beside the printed ones.

    Args:
        paper: ipw rebuilds the IPW paper's Table 1 from exact populations. mediation reruns the
            mediation paper's Tables 3 to 5, and adds rows with se="full".
        replicates: Samples in each condition of the mediation study; 500 by default. This and the
            other options are those of `study`.
    """
    if choose("paper", paper, PAPERS) == "ipw":
        for option, value in {"replicates": replicates, "checkpoint": checkpoint}.items():
            refuse(option, value, "on the IPW study, which draws no samples")
        return _table_1(Options(seed=seed, jobs=jobs, progress=progress))
    approaches = {
        row: {**APPROACHES[name], "se": se} for row, (name, se) in _MEDIATION_ROWS.items()
    }
    analysis = partial(
        compare_approaches,
        treatment="x",
        approaches=approaches,
        mediator="m",
        outcome="y",
        interaction=False,
        dif="declared",
        terms="declared",
        starts=200,
    )
    found = study(
        paper_designs(paper),
        analysis,
        500 if replicates is None else replicates,
        seed=seed,
        checkpoint=checkpoint,
        jobs=jobs,
        progress=progress,
    )
    table = _beside(found.averages, "mediation_tables_3_to_5.csv")
    return Reproduction(
        found.n, {}, found.warnings, {"paper": paper, **found.settings}, table, found
    )


def paper_designs(paper: str) -> dict[str, Design]:
    """The conditions of a paper's study (ipw or mediation), to use in a `study` of your own."""
    if choose("paper", paper, PAPERS) == "ipw":
        return {
            f"DIF from {source}, g = {g}, b = {b}": _ipw_design(source, g, b)
            for source, g, b in product(("z", "c1"), (1, 2), (1, 2))
        }
    return {
        f"{classes} classes, {quality}": _mediation_design(classes, quality)
        for classes, quality in product(_PATTERNS, _QUALITY)
    }


def _ipw_design(source: str, g: int, b: int) -> Design:
    """The population of the authors' script, which the paper's text misstates."""
    people = population(
        f"{_IPW_ITEMS}; x ~ c1 + c2 + z; y3 + y6 ~ {source}",
        items={"y1 + y2 + y3": [0.8, 0.8, 0.2], "y4 + y5 + y6": [0.8, 0.2, 0.2]},
        coefficients={"x ~ Intercept": 0.5, "x ~ c1": 1, "x ~ c2": 1, "x ~ z": [1, g]}
        | {f"y3 + y6 ~ {source}": 1},
        covariates={"c1": [-0.5, 0.5], "c2": range(-2, 3)},
        propensity={"z": {"c1": 1, "c2": b}},
    )
    truth = people.effects("z").query("latent_class == 3 and contrast == 'difference'")
    return Design(people, 1000, truth)


def _mediation_design(classes: int, quality: str) -> Design:
    t = _PATHS[classes]
    items: dict[str, np.ndarray] = {}
    for name, k in (("m", classes), ("y", 2)):
        high = _QUALITY[quality][k]
        for first, pattern in zip((1, 4), _PATTERNS[k], strict=True):
            items |= {f"{name}{first + i}": np.where(pattern, high, 1 - high) for i in range(3)}
    # The paper's logits are against the last class, and a population's are against the first.
    others = [0.0] * (classes - 2)
    centre = t * (classes - 1) / classes + _DIRECT / 2
    coefficients = {"m ~ Intercept": [*others, t / 2], "m ~ x": [*others, -t]}
    coefficients |= {"y ~ Intercept": [centre - t], "y ~ x": [-_DIRECT]}
    coefficients |= {f"y ~ m[{k}]": [b] for k, b in enumerate([*others, t], 2)}
    people = population(
        f"m({classes}) =~ m1 + m2 + m3 + m4 + m5 + m6; y(2) =~ y1 + y2 + y3 + y4 + y5 + y6;"
        "m ~ x; y ~ x + m",
        items,
        coefficients,
        propensity={"x": 0.5},
    )
    return Design(people, 500, people.paths("x").query("path == 'Equation 3'"))


def _table_1(options: Options) -> Reproduction:
    designs = paper_designs("ipw")
    with using(options.threads):
        found = in_processes(partial(_biases, options.seed), list(designs.values()))
        found = tracked(found, len(designs), "Populations", options.progress)
        rows = [
            {"design": name, **row} for name, own in zip(designs, found, strict=True) for row in own
        ]
    table = _beside(pd.DataFrame(rows), "ipw_table_1.csv")
    return Reproduction(1000, {}, (), {"paper": "ipw", "seed": options.seed}, table, None)


def _biases(seed: int, design: Design) -> list[dict]:
    source, rows = design.population, []
    data, truth = simulate(source, design.n, exact=True), design.truth["truth"].item()
    models = {"": _IPW_ITEMS, " with DIF": source.measurement}
    for (suffix, model), (name, options) in product(models.items(), _IPW_APPROACHES.items()):
        options = options | {
            "dif": "declared",
            "terms": "declared",
            "se": "none",
            "seed": seed,
            "jobs": 1,
        }
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            result = effect(model, data, "z", "c1 + c2", frequencies=FREQUENCY, **options)
        estimate = estimates(source, design.truth, result)[0, 0]
        # The paper prints truth minus estimate, the opposite of a study's bias.
        row = {"estimator": name + suffix, "truth": truth, "estimate": estimate}
        rows.append(row | {"bias": truth - estimate})
    return rows


def _beside(table: pd.DataFrame, file: str) -> pd.DataFrame:
    with resources.files("causalca.simulation").joinpath(file).open("rb") as stream:
        printed = pd.read_csv(stream, index_col=["design", "estimator"])
    return table.join(printed.add_prefix("published_"), on=["design", "estimator"])
