"""What to call an arm, a class, a category or a mean."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from causalca.causal.estimators import ADJUSTMENTS, Adjust
from causalca.model.scales import FAMILIES
from causalca.report.text import GLUE, level_name, places

Settings = Mapping[str, Any]


class Variable(NamedTuple):
    """A mediator or an outcome. Its cells are its classes, its categories, or just its mean."""

    name: str
    latent: bool
    family: str

    @classmethod
    def of(cls, settings: Settings, role: str = "outcome") -> Variable:
        name, latent = settings[role], settings["latent"]  # a role, or a list of names
        hidden = latent == role if isinstance(latent, str) else name in latent
        return cls(name, hidden, settings[f"{role}_family"])

    @property
    def numeric(self) -> bool:
        return self.family != "categorical"

    @property
    def noun(self) -> str:
        return "class" if self.latent else "mean" if self.numeric else "category"

    @property
    def measure(self) -> str:
        """For an axis."""
        return "the mean" if self.numeric else "class " * self.latent + "probability"

    @property
    def coefficients(self) -> str:
        return FAMILIES[self.family].coefficients

    @property
    def ratio(self) -> str:
        return FAMILIES[self.family].ratio

    def heading(self, cell: Any) -> str:
        if self.latent:
            return class_name(cell)
        return f"Mean of {self.name}" if self.numeric else f"{self.name} = {cell}"

    def key(self, cell: Any) -> Any:
        """For a column of a table, which a lone mean does not need."""
        return None if self.numeric else cell

    def phrase(self, cell: Any) -> str:
        if self.latent:
            return f"class {cell} of {self.name}"
        return self.name if self.numeric else self.heading(cell)

    def quantity(self, cell: Any, sole: bool = False) -> str:
        """The `sole` class variable of an analysis need not be named."""
        phrase = f"class {cell}" if sole and self.latent else self.phrase(cell)
        return f"the {'mean' if self.numeric else 'probability'} of {phrase}"

    def digits(self, *values: float) -> int:
        return places(*values) if self.numeric else 3

    def value(self, value: float) -> str:
        return f"{value:z.{places(value)}f}" if self.numeric else f"{value:.1%}"

    def change(self, row: Any, level: float) -> str:
        """A difference with its interval, for a sentence."""
        estimate, lower, upper = self.changes(row.estimate, row.lower, row.upper)
        text = estimate + " percentage points" * (not self.numeric)
        if math.isnan(row.lower):
            return text
        return f"{text} ({level_name(level)} {lower}{GLUE}to{GLUE}{upper})"

    def changes(self, *values: float) -> list[str]:
        scale, digits = (1, places(*values)) if self.numeric else (100, 1)
        return [f"{scale * value:+z.{digits}f}" for value in values]


def adjustment(settings: Settings) -> Adjust:
    """Mediation has no `adjust`, and adjusts by regression."""
    return ADJUSTMENTS[settings.get("adjust", "regression")]


def class_name(name: Any) -> str:
    return name if isinstance(name, str) else f"Class {name}"


def classes_are_arms(settings: Settings) -> bool:
    return settings.get("latent") == "treatment"


def arm_name(settings: Settings, arm: Any) -> str:
    latent = classes_are_arms(settings)
    return Variable(settings["treatment"], latent, "categorical").phrase(arm)


def versus(settings: Settings, treated: Any, control: Any) -> str:
    other = "class " * classes_are_arms(settings)
    return f"{arm_name(settings, treated)} rather than {other}{control}"


def everyone(settings: Settings) -> str:
    if settings["weights"]:
        return "the surveyed population"
    absent = settings.get("nonresponse_follows")
    return "everyone, even those who answered no item" if absent else "everyone analysed"


def mediation_title(settings: Settings) -> str:
    return "Effect of {treatment} on {outcome} through {mediator}".format(**settings)


def path_scales(settings: Settings) -> str:
    """What the a-, b- and c-paths are measured in."""
    mediator, outcome = Variable.of(settings, "mediator"), Variable.of(settings)
    end = settings["reference"]
    before, after = (
        each.coefficients + f" against the {end} {each.noun} of {each.name}" * (not each.numeric)
        for each in (mediator, outcome)
    )
    per = "per unit of" if mediator.numeric else f"relative to the {end} {mediator.noun} of"
    said = f"The a-paths are {before}. The b- and c-paths are {after}; b is {per} {mediator.name}."
    if settings["interaction"]:
        base = f"{mediator.name} = 0" if mediator.numeric else f"that {mediator.noun}"
        said += f" With the interaction, b is for the control arm and c is for {base}."
    return said
