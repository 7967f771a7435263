"""The coverage of default 95% intervals on data that break the usual models.

Outcomes are skewed, confounding is curved, or clusters are few, with two classes and with three.
The samples are drawn here, without the package's own simulator, and the truth is exact. With
--precision, it instead sets the default beside terms="declared" where linear models are right.
"""

import argparse
import gc
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from calibration import CHUNK, NATURAL, one_row, summarise
from joblib import Memory, Parallel, delayed
from scipy.special import expit, ndtr, softmax

import causalca as lca

# Each class's chance of answering 1. The last class is the one whose effects are judged.
PROFILES = {
    2: np.array([[0.2] * 6, [0.8] * 6]),
    3: np.array([[0.15] * 8, [0.85] * 4 + [0.15] * 4, [0.85] * 8]),
}
RACE = np.array([0.15, 0.15, 0.3, 0.25, 0.15])
EVERYONE = pd.DataFrame(product(range(18, 81), (0, 1), range(1, 6)), columns=["age", "sex", "race"])
SHARES = RACE[EVERYONE["race"] - 1] / RACE[EVERYONE["race"] - 1].sum()
CONFOUNDERS = "age + sex + race"


@dataclass(frozen=True)
class Cell:
    classes: int
    people: int = 1000
    skewed: bool = False  # analyse a lognormal cost, and an overdispersed count as the mediator
    curved: float = 0.0  # scales a square, five levels and a product
    clusters: int = 0
    treated_clusters: int = 0  # if none, people are treated one by one
    noise: int = 0  # further confounders that do nothing
    treated: float = 0.0  # the intercept of the logit of treatment

    def pull(self, people: pd.DataFrame) -> np.ndarray:
        """What the confounders add to every logit."""
        age, sex = (people["age"].to_numpy() - 49) / 18, 2 * people["sex"].to_numpy() - 1
        levels = np.array([0.5, 0.3, -0.5, 0.6, -0.5])[people["race"] - 1]
        return 0.3 * age + 0.2 * sex + self.curved * (0.5 * (1 - age**2) + levels + 0.5 * age * sex)

    def chances(self, logit: np.ndarray) -> np.ndarray:
        """Of each class, (people, classes): the higher the class, the more of `logit` it takes."""
        return softmax(np.outer(logit, np.linspace(0, 1, self.classes)), axis=1)

    def mediator(self, pull: np.ndarray, z: Any) -> np.ndarray:
        return self.chances(pull - 0.7 + 0.8 * z)

    def outcome(self, pull: np.ndarray, z: Any, m: Any) -> np.ndarray:
        """`m` runs from 0 to 1."""
        return self.chances(pull - 0.9 + 0.4 * z + m + 0.2 * z * m)

    def cost(self, pull: np.ndarray, z: Any, m: Any) -> np.ndarray:
        return 3 + pull + 0.5 * z + 1.5 * m

    def visits(self, pull: np.ndarray, z: Any) -> np.ndarray:
        """The mean of a geometric count, whose variance is several times a Poisson's."""
        return np.exp(0.7 + 0.5 * pull + 0.6 * z)

    def truth(self) -> dict[str, float]:
        pull, steps = self.pull(EVERYONE), np.linspace(0, 1, self.classes)

        def natural(prefix: str, u: Callable[[int, int], np.ndarray]) -> dict[str, float]:
            direct, indirect = SHARES @ (u(1, 0) - u(0, 0)), SHARES @ (u(1, 1) - u(1, 0))
            effects = direct + indirect, direct, indirect
            return {f"{prefix}{name}": value for name, value in zip(NATURAL, effects, strict=True)}

        def of_class(z: int, t: int) -> np.ndarray:
            given = np.array([self.outcome(pull, z, m)[:, -1] for m in steps]).T
            return (self.mediator(pull, t) * given).sum(1)

        def of_cost(z: int, t: int) -> np.ndarray:
            return self.cost(pull, z, self.mediator(pull, t) @ steps)

        def through_visits(z: int, t: int) -> np.ndarray:
            stop = 1 / (1 + self.visits(pull, t))
            return sum(
                stop * (1 - stop) ** v * self.outcome(pull, z, v / 5)[:, -1] for v in range(400)
            )

        found = natural("", of_class) | natural("cost, ", of_cost)
        return found | natural("visits, ", through_visits) | {"class on cost": 1.5}

    def sample(self, rng: np.random.Generator) -> pd.DataFrame:
        n, steps = self.people, np.linspace(0, 1, self.classes)
        data = EVERYONE.iloc[rng.choice(len(EVERYONE), n, p=SHARES)].reset_index(drop=True)
        # The largest cluster is about five times the smallest.
        sizes = rng.permutation(np.geomspace(1, 5, max(self.clusters, 1)))
        site, pull = rng.choice(len(sizes), n, p=sizes / sizes.sum()), self.pull(data)

        def uniform() -> np.ndarray:
            """Correlated within clusters, with each person's chances left as they are."""
            share = 0.1 if self.clusters else 0.0
            common = rng.normal(size=len(sizes))[site]
            return ndtr(share**0.5 * common + (1 - share) ** 0.5 * rng.normal(size=n))

        def draw(chances: np.ndarray) -> np.ndarray:
            return (uniform()[:, None] > chances.cumsum(1)[:, :-1]).sum(1)

        z = (uniform() < expit(self.treated + pull)) * 1
        if self.treated_clusters:
            z = (site < self.treated_clusters) * 1
        m = draw(self.mediator(pull, z))
        visits = rng.geometric(1 / (1 + self.visits(pull, z))) - 1
        o = draw(self.outcome(pull, z, visits / 5 if self.skewed else steps[m]))
        cost = self.cost(pull, z, steps[m]) * rng.lognormal(-0.5, 1, n)
        columns = {"z": z, "site": site, "visits": visits, "cost": cost}
        columns |= {f"x{j}": rng.normal(size=n) for j in range(self.noise)}
        for name, member in ("m", m), ("o", o):
            chances = PROFILES[self.classes][member]
            answers = (rng.random(chances.shape) < chances).T * 1
            columns |= {f"{name}{j}": answer for j, answer in enumerate(answers)}
        return data.assign(**columns)

    def model(self, name: str) -> str:
        items = (f"{name}{j}" for j in range(PROFILES[self.classes].shape[1]))
        return f"{name}({self.classes}) =~ {' + '.join(items)}"


CONDITIONS: dict[str, dict[str, Any]] = {
    "skewed": {"skewed": True},
    "curved": {"curved": 1.0},
    "slightly curved": {"curved": 0.4},
    "4 of 20 clusters treated": {"clusters": 20, "treated_clusters": 4},
    "10 clusters": {"clusters": 10},
}
CELLS = {f"{name}, {k} classes": Cell(k, **own) for name, own in CONDITIONS.items() for k in (2, 3)}
LINEAR = {
    "300 people, 2 classes, 3 confounders": Cell(2, 300),
    "1,000 people, 3 classes, 10 confounders, rare treatment": Cell(3, noise=7, treated=-1.5),
}


def _by_severity(result: Any, variable: str) -> list[Any]:
    """The classes, from the fewest answers of 1 to the most."""
    labels = result.measurement._labels[variable]
    profiles = result.measurement._estimates[f"profiles {variable}"].values.reshape(len(labels), -1)
    return [labels[k] for k in profiles[:, 1::2].sum(1).argsort()]


def _limits(result: Any, effect: str) -> list[float]:
    table, wanted = result.effects, {"contrast": "difference", "effect": effect.split(", ")[-1]}
    if effect == "class on cost":
        first, *_, last = _by_severity(result, "m")
        pair = {"treated": max(first, last), "control": min(first, last)}
        estimate, lower, upper = found = one_row(table, **wanted, **pair)
        return found if last > first else [-estimate, -upper, -lower]
    if result.settings["outcome"] == "o":
        wanted["latent_class"] = _by_severity(result, "o")[-1]
    return one_row(table, **wanted)


def _calls(cell: Cell) -> Iterator[tuple[Any, dict[str, Any], list[str]]]:
    """Each verb with its arguments, and the truths that it estimates."""
    confounders = CONFOUNDERS + "".join(f" + x{j}" for j in range(cell.noise))
    usual = {"treatment": "z", "confounders": confounders}
    usual |= {"cluster": "site"} if cell.clusters else {}
    m, o = cell.model("m"), cell.model("o")
    if not cell.skewed:
        yield lca.effect, usual | {"model": o}, ["total"]
        yield lca.mediate, usual | {"model": f"{m}; {o}", "mediator": "m"}, NATURAL
        return
    own = {"model": m, "treatment": "m", "outcome": "cost", "confounders": f"{confounders} + z"}
    yield lca.effect, own, ["class on cost"]
    own = {"model": m, "mediator": "m", "outcome": "cost"}
    yield lca.mediate, usual | own, [f"cost, {name}" for name in NATURAL]
    own = {"model": f"{o}; count: visits", "mediator": "visits"}
    yield lca.mediate, usual | own, [f"visits, {name}" for name in NATURAL]


def analyse(name: str, first: int, choices: tuple[str, ...]) -> list[tuple[Any, ...]]:
    """A row for each estimate in `CHUNK` samples, under each choice of `terms`."""
    warnings.simplefilter("ignore", lca.FitWarning)
    gc.collect()
    gc.freeze()  # the collector would otherwise rescan every imported module
    cell, rows = (CELLS | LINEAR)[name], []
    for number in range(first, first + CHUNK):
        data = cell.sample(np.random.default_rng([number, *repr(cell).encode()]))
        for (verb, options, effects), terms in product(_calls(cell), choices):
            try:
                result = verb(data=data, terms=terms, seed=number, jobs=1, **options)
                limits = [_limits(result, effect) for effect in effects]
            except lca.Error:
                limits = [[np.nan] * 3] * len(effects)
            rows += [(verb.__name__, terms, e, *x) for e, x in zip(effects, limits, strict=True)]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--samples", type=int, default=1000, help=f"in each cell; a multiple of {CHUNK}")
    add("--first", type=int, default=0, help="the first sample's number, which is its seed")
    add("--cells", default="", help="only those whose name starts with this text")
    add("--precision", action="store_true")
    add("--keep", type=Path, help="a folder for finished work; empty it when any code changes")
    add("--csv", type=Path, help="where to write the whole table")
    add("--jobs", type=int, default=-1)
    options = parser.parse_args()
    if options.samples % CHUNK:
        parser.error(f"--samples must be a multiple of {CHUNK}")
    run, tables = Memory(options.keep, verbose=0).cache(analyse), {}
    cells, choices = (LINEAR, ("auto", "declared")) if options.precision else (CELLS, ("auto",))
    for name, cell in (pair for pair in cells.items() if pair[0].startswith(options.cells)):
        starts = range(options.first, options.first + options.samples, CHUNK)
        done = Parallel(options.jobs)(delayed(run)(name, first, choices) for first in starts)
        table = summarise([row for rows in done for row in rows], cell)
        tables[name] = table.assign(rmse=np.hypot(table["bias"], table["sd"]).round(4))
        print(f"\n{name}\n{tables[name].to_string()}", flush=True)
    if options.csv:
        pd.concat(tables, names=["cell"]).rename_axis(index={"estimator": "terms"}).to_csv(
            options.csv
        )


if __name__ == "__main__":
    main()
