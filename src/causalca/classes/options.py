"""The options that every verb takes, and the one table of what each method supports."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np

from causalca.data.files import Missing
from causalca.data.sample import Roles
from causalca.engine.runtime import cores
from causalca.errors import OptionError, suggestion
from causalca.inference.uncertainty import Settings


class Method(NamedTuple):
    assigns: bool  # takes `assignment`
    stepwise: bool  # keeps step one's measurement model, so takes `step_one`
    corrected: bool  # allows for classification error


METHODS = {
    "one-step": Method(assigns=False, stepwise=False, corrected=True),
    "two-step": Method(assigns=False, stepwise=True, corrected=True),
    "three-step": Method(assigns=True, stepwise=True, corrected=True),
    "bch": Method(assigns=True, stepwise=True, corrected=True),
    "naive": Method(assigns=True, stepwise=True, corrected=False),
}
ASSIGNMENTS = ("proportional", "modal")
STANDARD_ERRORS = ("full", "linearized", "robust", "hessian", "bootstrap", "none")


def choose(option: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"`{option}` cannot be {value!r}. {suggestion(value, choices)}")
    return value


def whole(option: str, value: Any, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise OptionError(
            f"`{option}` must be a whole number from {least} to {most:,}, not {value!r}."
        )
    return int(value)


def number(option: str, value: Any, least: float, below: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) < below:
        raise OptionError(
            f"`{option}` must be at least {least:g} and below {below:g}, not {value!r}."
        )
    return float(value)


def flag(option: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise OptionError(f"`{option}` must be True or False, not {value!r:.60}.")


def column_name(option: str, value: Any) -> str:
    if not isinstance(value, str):
        raise OptionError(f"`{option}` must be the name of a column. Add it to the data.")
    return value


def refuse(option: str, value: Any, reason: str) -> None:
    """An option that would have no effect is an error."""
    if value is not None and value is not False and value is not np.False_:
        raise OptionError(f"`{option}` has no effect {reason}. Leave it out.")


def assignment_for(method: str, assignment: str | None) -> str | None:
    if METHODS[choose("method", method, METHODS)].assigns:
        return choose(
            "assignment", "proportional" if assignment is None else assignment, ASSIGNMENTS
        )
    refuse("assignment", assignment, f"with method='{method}', which assigns no one to a class")
    return None


@dataclass(frozen=True)
class Options:
    frequencies: str | None = None
    weights: str | None = None
    strata: str | None = None
    cluster: str | None = None
    missing: Missing = None
    imputations: int | None = None
    imputation: str | None = None
    terms: str = "auto"
    starts: int | None = None
    seed: int = 0
    prior: float = 0
    se: str = "full"
    replicates: int | None = None
    level: float = 0.95
    jobs: int | None = None
    progress: bool | None = None

    @classmethod
    def pick(cls, arguments: Mapping[str, Any]) -> Self:
        """From among a verb's arguments."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        for option in ("frequencies", "weights", "strata", "cluster", "imputation"):
            if getattr(self, option) is not None:
                column_name(option, getattr(self, option))
        if isinstance(self.missing, Iterator):  # it would be spent on the first column
            object.__setattr__(self, "missing", list(self.missing))
        choose("terms", self.terms, ("auto", "declared"))
        choose("se", self.se, STANDARD_ERRORS)
        whole("seed", self.seed, 0, 2**63 - 1)
        number("prior", self.prior, 0, 1e6)
        number("level", self.level, 0.5, 1)
        limits = {"starts": (1, 100_000), "replicates": (2, 100_000), "imputations": (0, 1000)}
        for option, (least, most) in (limits | {"jobs": (1, 1024)}).items():
            value = getattr(self, option)
            if value is not None and (option, value) != ("jobs", -1):
                whole(option, value, least, most)
        if self.imputations == 1:
            raise OptionError("One imputation hides its own uncertainty. Ask for 2 or more, or 0.")
        if self.se != "bootstrap":
            refuse("replicates", self.replicates, "without se='bootstrap'")
        if self.se == "hessian" and (self.strata or self.cluster):
            raise OptionError("se='hessian' cannot allow for strata or clusters. Use se='full'.")

    @property
    def roles(self) -> Roles:
        return Roles(self.frequencies, self.weights, self.strata, self.cluster)

    @property
    def surveyed(self) -> bool:
        """Whether the sample is other than a simple random one."""
        return bool(self.weights or self.strata or self.cluster)

    @property
    def threads(self) -> int:
        return self.jobs if self.jobs and self.jobs > 0 else cores()

    @property
    def inference(self) -> Settings:
        return Settings(
            self.se, self.replicates or 500, self.level, self.seed, self.progress, self.surveyed
        )

    def record(self, samples: int, failed: int) -> dict[str, Any]:
        """Those that bear on the result, with the data sets analysed and the replicates lost."""
        used = {
            name: value for name, value in vars(self).items() if name not in ("jobs", "progress")
        }
        used["imputations"] = samples if samples > 1 else 0
        if self.se == "bootstrap":
            used |= {"replicates": self.inference.replicates, "failed_replicates": failed}
        return used
