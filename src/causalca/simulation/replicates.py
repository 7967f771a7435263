"""A study's designs, and the work of one replicate."""

import hashlib
import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalca.causal.mediation_result import Approaches
from causalca.classes.fit_result import Fit
from causalca.data.columns import ALL_REAL
from causalca.errors import DataError, EstimationError, FitWarning, ModelError, OptionError
from causalca.simulation.alignment import anchored, estimates
from causalca.simulation.checkpoint import Record
from causalca.simulation.populations import Population
from causalca.simulation.sampling import draw, people

Estimator = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Design:
    """One condition of a study.

    Args:
        population: What the samples are drawn from.
        n: People in each sample. None keeps the population's given rows of covariates fixed.
        truth: The quantities to estimate: rows of one of the population's tables.
        model: What each estimator gets as its first argument; `population.measurement` by default.
    """

    population: Population
    n: int | None
    truth: pd.DataFrame
    model: str | Fit | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.population, Population):
            raise OptionError("A design needs a population. Make one with `population`.")
        people(self.population, self.n)
        truth = self.truth
        if not (isinstance(truth, pd.DataFrame) and "truth" in truth and len(truth)):
            raise OptionError(
                "`truth` must be a table with a column 'truth' and at least one row, such as the "
                "population's `effects(treatment)` or `coefficients`."
            )
        if truth["truth"].dtype.kind not in "iuf" or not np.isfinite(truth["truth"]).all():
            raise OptionError("`truth` must be finite numbers. Leave the other rows out.")
        object.__setattr__(self, "truth", truth.reset_index(drop=True))

    def _prepared(self) -> Design:
        model = self.population.measurement if self.model is None else self.model
        if "path" in self.truth and isinstance(model, str):
            with warnings.catch_warnings(action="ignore", category=FitWarning):
                model = anchored(self.population, model)
        self.population._references  # noqa: B018  (cached here, so that no worker repeats it)
        return replace(self, model=model)

    def _signature(self) -> list[Any]:
        model = self.model.model if isinstance(self.model, Fit) else self.model
        truth = self.truth.assign(truth=self.truth["truth"].round(6) + 0.0).to_csv(index=False)
        n = None if self.n is None else int(self.n)
        return [self.population._digest(), n, f"{_hashed(f'{model}{truth}'):x}"]


@dataclass(frozen=True, eq=False)
class Replicator:
    designs: Mapping[str, Design]
    estimators: Mapping[str, Estimator]
    seed: int

    def __call__(self, task: tuple[str, int]) -> Record:
        """The stream depends only on the seed, the design's name and the replicate's number."""
        name, replicate = task
        design = self.designs[name]
        stream = np.random.SeedSequence(self.seed, spawn_key=(_hashed(name), replicate))
        rng = np.random.default_rng(stream)
        seed, data = int(rng.integers(2**62)), draw(design.population, design.n, rng)
        data.attrs[ALL_REAL] = list(data)  # a drawn 9 is never a code for no answer
        results = []
        for label, estimator in self.estimators.items():
            try:
                with warnings.catch_warnings(action="ignore", category=FitWarning):
                    result = estimator(design.model, data.copy(), **_settings(estimator, seed))
            except Exception as error:
                result = error
            for approach, part in _parts(result).items():
                entry = _entry(design, part, strict=replicate == 0)
                results.append({"estimator": label, "approach": approach, **entry})
        return {"design": name, "replicate": replicate, "results": results}


def _settings(estimator: Estimator, seed: int) -> dict[str, Any]:
    """Those that the estimator takes and has not fixed. The study itself uses the cores."""
    parameters = inspect.signature(estimator).parameters
    anything = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    offered = {"seed": seed, "jobs": 1, "progress": False}
    fixed = getattr(estimator, "keywords", {})
    return {k: v for k, v in offered.items() if (anything or k in parameters) and k not in fixed}


def _parts(result: Any) -> dict[Any, Any]:
    if not isinstance(result, Approaches):
        return {None: result}
    return {**result.results, **{k: EstimationError(v) for k, v in result.failures.items()}}


def _entry(design: Design, result: Any, strict: bool) -> dict[str, Any]:
    """If `strict`, an error that no sample would cause stops the study, since it is a mistake."""
    try:
        if isinstance(result, Exception):
            raise result
        values = estimates(design.population, design.truth, result)
    except (DataError, EstimationError, ModelError) as error:
        return {"error": str(error)}
    except Exception as error:
        if strict:
            raise
        return {"error": f"{type(error).__name__}: {error}"}
    warned = not isinstance(result, pd.DataFrame) and bool(result.warnings)
    return {"values": values.tolist(), "warned": warned}


def agree(first: Record, second: Record) -> bool:
    """Whether two runs of a replicate found the same, as nearly as two machines would."""

    def outline(record: Record) -> list[Any]:
        return [(r["estimator"], r["approach"], "error" in r) for r in record["results"]]

    return outline(first) == outline(second) and all(
        np.allclose(a.get("values", 0), b.get("values", 0), rtol=1e-4, atol=1e-6, equal_nan=True)
        for a, b in zip(first["results"], second["results"], strict=True)
    )


def _hashed(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])
