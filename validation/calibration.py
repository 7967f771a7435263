"""The coverage of default 95% intervals, for every corrected estimator of effect and mediate.

The samples are drawn here, without the package's own simulator, and the truth is exact.
"""

import argparse
import gc
import inspect
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from scipy.special import expit, logit, ndtr

import causalca as lca
from causalca.causal import effects
from causalca.classes.options import Options
from causalca.engine.runtime import using

ITEMS = {name: [f"{name}{j}" for j in range(6)] for name in "mo"}
MODELS = {name: f"{name}(2) =~ {' + '.join(items)}" for name, items in ITEMS.items()}
ANSWERS = {0.8: 0.8, 0.6: 0.735}  # by entropy: the chance that an answer agrees with the class
METHODS = {
    "three-step": {"method": "three-step"},
    "one-step": {"method": "one-step"},
    "two-step": {"method": "two-step"},
    "BCH": {"method": "bch"},
    "three-step modal": {"method": "three-step", "assignment": "modal"},
    "BCH modal": {"method": "bch", "assignment": "modal"},
}
# The default comes first in each.
EFFECTS = {
    f"{adjust} {name}": {"adjust": adjust} | own
    for adjust in ("ipw", "regression", "aipw")
    for name, own in METHODS.items()
    if adjust != "aipw" or own["method"] == "bch"
}
EFFECTS["item effects"] = EFFECTS["ipw three-step"] | {"item_effects": True}
MEDIATIONS = {"two-step": METHODS["two-step"]} | METHODS
LIMITS = ["estimate", "lower", "upper"]
NATURAL = ["total", "direct", "indirect"]
CHUNK = 25  # samples in one saved task


@dataclass(frozen=True)
class Cell:
    people: int
    entropy: float
    dif: float = 0.0  # the treatment's direct effect, in logits, on two items of each variable
    selection: float = 0.5  # the first confounder's effect on the logit of treatment
    missing: bool = False
    clusters: int = 0
    effect: float = 1.0  # scales both of the treatment's paths

    def chances(self, x1: Any, x2: Any, z: Any, m: Any) -> tuple[Any, Any]:
        """Of the second class, for the mediator and for the outcome."""
        shared = 0.3 * x1 + 0.4 * x2
        direct = self.effect * (0.4 * z + 0.2 * z * m)
        return expit(shared - 0.7 + self.effect * 0.8 * z), expit(shared - 0.9 + direct + m)

    def truth(self) -> dict[str, float]:
        x1, x2 = np.array(list(product(range(-2, 3), (-0.5, 0.5)))).T

        def u(z: int, other: int) -> float:
            second = self.chances(x1, x2, other, 0)[0]
            low, high = (self.chances(x1, x2, z, m)[1] for m in (0, 1))
            return np.mean(low + second * (high - low))

        direct, indirect = u(1, 0) - u(0, 0), u(1, 1) - u(1, 0)
        agreeing = logit(ANSWERS[self.entropy]) * np.array([-1, 1])
        item = [expit(agreeing + self.dif * z) @ [1 - u(z, z), u(z, z)] for z in (0, 1)]
        found = {"total": direct + indirect, "direct": direct, "indirect": indirect}
        return found | {"a path": 0.8 * self.effect, "first item": item[1] - item[0]}

    def sample(self, rng: np.random.Generator) -> pd.DataFrame:
        n, cluster = self.people, np.arange(self.people) % max(self.clusters, 1)

        def happens(chance: Any, correlation: float = 0.0) -> np.ndarray:
            """Correlated within clusters, with each person's chance left as it is."""
            share, own = correlation * bool(self.clusters), rng.normal(size=n)
            common = rng.normal(size=cluster.max() + 1)[cluster]
            return (ndtr(share**0.5 * common + (1 - share) ** 0.5 * own) < chance).astype(int)

        x1, x2 = rng.integers(-2, 3, n), rng.integers(2, size=n) - 0.5
        z = happens(expit(self.selection * x1 + x2), 0.3)
        m = happens(self.chances(x1, x2, z, 0)[0], 0.1)
        o = happens(self.chances(x1, x2, z, m)[1], 0.1)
        columns = {"x1": x1, "x2": x2, "z": z, "site": cluster}
        for items, member in zip(ITEMS.values(), (m, o), strict=True):
            for j, item in enumerate(items):
                agreeing = (2 * member - 1) * logit(ANSWERS[self.entropy])
                columns[item] = happens(expit(agreeing + self.dif * z * (j < 2)))
                if self.missing:
                    columns[item] = np.where(happens(0.05 + 0.1 * z), np.nan, columns[item])
        if self.missing:
            columns["x1"] = np.where(happens(expit(z / 2 + x2 - 1.7)), np.nan, x1)
        return pd.DataFrame(columns)


# Weak DIF is of a size that the search often misses.
CELLS = {
    "500, 0.8": Cell(500, 0.8),
    "500, 0.6": Cell(500, 0.6),
    "500, 0.8, no effect": Cell(500, 0.8, effect=0.0),
    "500, 0.8, weak DIF": Cell(500, 0.8, dif=0.6),
    "500, 0.6, weak DIF": Cell(500, 0.6, dif=0.6),
    "500, 0.6, strong DIF": Cell(500, 0.6, dif=1.5),
    "500, 0.8, poor overlap": Cell(500, 0.8, selection=1.5),
    "500, 0.8, missing data": Cell(500, 0.8, missing=True),
    "5,000, 0.6, weak DIF": Cell(5000, 0.6, dif=0.22),
    "5,000, 0.6, poor overlap": Cell(5000, 0.6, selection=1.5),
    "5,000, 0.8, strong DIF, clusters": Cell(5000, 0.8, dif=1.5, clusters=50),
}


def _effects(data: pd.DataFrame, options: dict[str, Any], names: list[str]) -> Iterator[Any]:
    """What `effect` returns for each estimator, with the imputations and the search done once."""
    parameters = inspect.signature(lca.effect).parameters
    given = {name: each.default for name, each in parameters.items()} | options
    given |= {"model": MODELS["o"], "data": data}
    with using(1):
        analysis = _attempt(effects._analysis, given, settings := Options.pick(given))
        for name in names:
            yield analysis and _attempt(effects._result, analysis, given | EFFECTS[name], settings)


def _attempt(function: Any, *arguments: Any, **options: Any) -> Any:
    try:
        return function(*arguments, **options)
    except lca.Error:
        return None


def _agreeing(result: Any, variable: str) -> int:
    """The class that answers 1."""
    profiles = result.measurement._estimates[f"profiles {variable}"].values.reshape(2, -1)
    return 1 + profiles[:, 1::2].sum(1).argmax()


def one_row(table: pd.DataFrame, **values: Any) -> list[float]:
    equal = [table[key].to_numpy() == value for key, value in values.items() if key in table]
    return [table[name].to_numpy()[np.all(equal, axis=0)].item() for name in LIMITS]


def interval(result: Any, effect: str) -> list[float]:
    """The estimate and limits of one of a cell's truths."""
    if effect == "first item":
        return one_row(result.item_effects, item="o0", category=1, contrast="difference")
    if effect == "a path":  # a logit against the first class
        estimate, lower, upper = found = one_row(result.paths, path="a")
        return found if _agreeing(result, "m") == 2 else [-estimate, -upper, -lower]
    return one_row(
        result.effects, effect=effect, latent_class=_agreeing(result, "o"), contrast="difference"
    )


def analyse(label: str, verb: str, names: list[str], first: int) -> list[tuple[Any, ...]]:
    warnings.simplefilter("ignore", lca.FitWarning)
    gc.collect()
    gc.freeze()  # the collector would otherwise rescan every imported module
    cell, rows = CELLS[label], []
    for number in range(first, first + CHUNK):
        data = cell.sample(np.random.default_rng([number, *repr(cell).encode()]))
        options = {"treatment": "z", "confounders": "x1 + x2", "seed": number, "jobs": 1}
        options |= {"cluster": "site"} if cell.clusters else {}
        if verb == "effect":
            results = list(_effects(data, options, names))
        else:
            options |= {"mediator": "m", "outcome": "o"}
            options |= {"approaches": {name: MEDIATIONS[name] for name in names}}
            found = _attempt(lca.compare_approaches, "; ".join(MODELS.values()), data, **options)
            results = [found and found.results.get(name) for name in names]
        for name, result in zip(names, results, strict=True):
            wanted = ["first item" if name == "item effects" else "total"]
            if verb == "mediate":
                wanted = NATURAL + ["a path"] * (name == "two-step")
            for effect in wanted:
                limits = interval(result, effect) if result else [np.nan] * 3
                rows.append((verb, name, effect, *limits))
    return rows


def summarise(rows: list[tuple[Any, ...]], cell: Cell) -> pd.DataFrame:
    names = ["verb", "estimator", "effect"]
    table = pd.DataFrame(rows, columns=[*names, *LIMITS])
    truth = table["effect"].map(cell.truth())
    table = table.assign(
        error=table["estimate"] - truth,
        width=table["upper"] - table["lower"],
        covered=100.0 * truth.between(table["lower"], table["upper"]),
    )
    groups, answered = table.groupby(names, sort=False), table.dropna().groupby(names, sort=False)
    return pd.DataFrame(
        {
            "samples": groups.size(),
            "failed": groups.size() - answered.size(),
            "coverage": answered["covered"].mean().round(2),
            "bias": answered["error"].mean().round(4),
            "sd": answered["error"].std().round(4),
            "width": answered["width"].mean().round(4),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--samples", type=int, default=2000, help=f"in each cell; a multiple of {CHUNK}")
    add("--others", type=int, help="fewer samples for the estimators that are not the defaults")
    add("--cells", default="", help="only those whose name has this text")
    add("--verbs", default="effect,mediate")
    add("--keep", type=Path, help="a folder for finished work; empty it when any code changes")
    add("--csv", type=Path, help="where to write the whole table")
    add("--jobs", type=int, default=-1)
    options = parser.parse_args()
    others = options.samples if options.others is None else options.others
    if options.samples % CHUNK or others % CHUNK:
        parser.error(f"--samples and --others must be multiples of {CHUNK}")
    run, tables = Memory(options.keep, verbose=0).cache(analyse), {}
    estimators = {"effect": list(EFFECTS), "mediate": list(MEDIATIONS)}
    for name, cell in (pair for pair in CELLS.items() if options.cells in pair[0]):
        tasks = (
            delayed(run)(name, verb, estimators[verb][: None if first < others else 1], first)
            for first in range(0, options.samples, CHUNK)
            for verb in options.verbs.split(",")
        )
        tables[name] = summarise([r for rows in Parallel(options.jobs)(tasks) for r in rows], cell)
        print(f"\n{name}\n{tables[name].to_string()}", flush=True)
    if options.csv:
        pd.concat(tables, names=["cell"]).to_csv(options.csv)


if __name__ == "__main__":
    main()
