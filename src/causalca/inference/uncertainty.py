"""From an analysis of each completed data set to pooled estimates with standard errors."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from causalca.arrays import Floats
from causalca.data.sample import Sample
from causalca.errors import Error, EstimationError
from causalca.inference import survey
from causalca.inference.effective_df import ClusterShares
from causalca.inference.estimates import Estimates, spread
from causalca.inference.sandwich import Quantity, covariances, from_hessian
from causalca.inference.tasks import in_processes, tracked

Quantities = Mapping[str, Quantity]


@dataclass(frozen=True)
class Settings:
    se: str
    replicates: int
    level: float
    seed: int
    progress: bool | None
    surveyed: bool  # by weights, strata or clusters


@dataclass(frozen=True, eq=False)
class Inference:
    estimates: dict[str, Estimates]
    doubts: list[str]
    failed: int  # bootstrap replicates


def infer(
    samples: Sequence[Sample],
    analyse: Callable[[Sample], Quantities],
    replicate: Callable[[Sample], Quantities],
    settings: Settings,
) -> Inference:
    """Run `analyse` on each sample and pool. For a bootstrap, `replicate` redoes every step."""
    df, m = survey.degrees_of_freedom(samples[0]), len(samples)
    values: dict[str, list[Floats]] = {}
    within: dict[str, Floats] = {}
    shares: dict[str, ClusterShares] = {}  # imputation hardly moves them, so the first set's
    nominal: dict[str, Floats] = {}
    with_nominal = settings.surveyed and m == 1 and settings.se not in ("none", "hessian")
    for sample in tracked(samples, m, "Imputed data sets", settings.progress):
        quantities = analyse(sample)
        for name, quantity in quantities.items():
            values.setdefault(name, []).append(quantity.values)
            if with_nominal and quantity.joint:
                nominal[name] = from_hessian(quantity)
        if settings.se not in ("none", "bootstrap"):
            variances, first = covariances(quantities, sample, settings.se, not within)
            shares |= first
            for name, variance in variances.items():
                within[name] = within.get(name, 0.0) + variance / m
    joint = {name: quantity.joint for name, quantity in quantities.items()}
    doubts, failed = survey.doubts(samples[0]), 0
    errors: dict[str, Floats] = {}
    if settings.se == "bootstrap":
        draws, reasons = _bootstrap(samples, replicate, settings)
        for name, each in values.items():
            groups = {j: np.array([draw[name] for draw in group]) for j, group in draws.items()}
            centred = np.vstack([group - group.mean(0) for group in groups.values()])
            within[name] = spread(centred, joint[name]) / (len(centred) - len(groups))
            errors[name] = np.vstack([group - each[j] for j, group in groups.items()])
        if failed := len(reasons):
            reason = Counter(reasons).most_common(1)[0][0]
            doubts.append(
                f"{failed} of {settings.replicates} bootstrap replicates failed and are left out, "
                f"so intervals may be too narrow. Most often: {reason}"
            )
    estimates = {}
    for name, each in values.items():
        unknown = np.full((len(each[0]),) * (1 + joint[name]), np.nan)
        pooled = Estimates.pool(each, within.get(name, unknown), df, settings.level)
        pooled = replace(pooled, nominal=nominal.get(name))
        if name in shares:
            pooled = replace(pooled, clusters=replace(shares[name], sandwich=pooled.within))
        estimates[name] = replace(pooled, replicates=errors.get(name) if joint[name] else None)
    return Inference(estimates, doubts, failed)


def _bootstrap(
    samples: Sequence[Sample], replicate: Callable[[Sample], Quantities], settings: Settings
) -> tuple[dict[int, list[dict[str, Floats]]], list[str]]:
    """The replicates of each data set, which take them in turn, and why any failed."""
    m, count = len(samples), settings.replicates

    def run(number: int) -> dict[str, Floats] | str:
        rng = np.random.default_rng([settings.seed, 1, number])
        try:
            quantities = replicate(survey.resample(samples[number % m], rng))
        except Error as error:
            return str(error)
        return {name: quantity.values for name, quantity in quantities.items()}

    results = list(tracked(in_processes(run, range(count)), count, "Bootstrap", settings.progress))
    reasons = [result for result in results if isinstance(result, str)]
    groups = {j: [r for r in results[j::m] if isinstance(r, dict)] for j in range(m)}
    if 2 * len(reasons) > count or max(map(len, groups.values())) < 2:
        cause = f" {len(reasons)} of {count} failed. For one: {reasons[0]}" if reasons else ""
        raise EstimationError(f"Too few bootstrap replicates to use; raise `replicates`.{cause}")
    return {j: group for j, group in groups.items() if group}, reasons
