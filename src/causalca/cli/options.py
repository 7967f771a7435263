"""The options that several commands share. None leaves the default to the Python function."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from causalca.cli import parsing
from causalca.cli.scheduler import on_cluster
from causalca.errors import OptionError
lazy from causalca.data.files import File, missing_codes

MODEL = Group("Model", sort_key=1)
QUESTION = Group("Question", sort_key=2)
WEIGHTING = Group("Adjustment", sort_key=3)
SENSITIVITY = Group("Sensitivity to an unmeasured confounder of mediator and outcome", sort_key=3)
DATA = Group("Data and estimation", sort_key=4)
OUTPUT = Group("Output", sort_key=5)


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@Parameter(name="*", group=QUESTION)
@dataclass(frozen=True, kw_only=True)
class Question:
    """
    Args:
        treatment: A column with two or more arms or, for effect, a class variable.
        treated: The treated arm. It may be left out for 0/1, false/true and no/yes.
        control: The control arm. With more than two arms, every pair that fits is compared.
        outcome: A class variable or a column. With --items, a name for the class variable, unless
            --latent says that another is latent.
        confounders: Columns, as age,sex, or a formula, as "poly(age, 2) * sex". None means a
            randomised trial.
        dif: auto (the default) searches for the treatment's direct effects on items; declared
            takes only the model's.
        step_one: weighted or unweighted. By default weighted if the treatment has direct effects.
        impute_treatment: Impute a missing treatment instead of leaving the row out.
    """

    treatment: str
    treated: str | None = None
    control: str | None = None
    outcome: str | None = None
    confounders: str | None = None
    dif: str | None = None
    step_one: str | None = None
    impute_treatment: bool = False

    def arguments(self) -> dict[str, Any]:
        terms = parsing.formula("--confounders", self.confounders)
        return given(vars(self) | {"confounders": terms})


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """
    Args:
        missing: Codes for no answer: 8,9 for all columns, COLUMN=9 for one, or COLUMN= if all its
            values are real. Repeatable.
        sheet: The name of a workbook's sheet or of an R workspace's data frame, if it has several.
        names: Every column's name, as a,b,c, for a file with no header.
        unticked: Tick-box columns, as a,b,c, in which a blank means no. Repeatable.
        labels: Use the value labels of SPSS and Stata files, as is the default.
        encoding: That of the file's text, such as cp1250, if names or labels come out wrong.
    """

    missing: Annotated[list[str], Parameter(allow_leading_hyphen=True)] = field(
        default_factory=list
    )
    sheet: str | None = None
    names: str | None = None
    unticked: list[str] = field(default_factory=list)
    labels: Annotated[bool, Parameter(negative="--no-labels")] = True
    encoding: str | None = None

    @property
    def codes(self) -> list[str] | dict[str, list[str]] | None:
        return parsing.missing_codes(self.missing)

    def file(self, path: Path) -> File:
        ticks = [name for text in self.unticked for name in parsing.names("--unticked", text)]
        # The verb applies the codes of the other columns, and spares weights and clusters.
        codes = self.codes
        missing = {name: own for name in ticks if any(own := missing_codes(codes, name))}
        if isinstance(codes, dict):  # reading must already know where NA is a real value
            missing |= {name: own for name, own in codes.items() if not own}
        options = {
            "missing": missing or None,
            "sheet": self.sheet,
            "names": None if self.names is None else parsing.names("--names", self.names),
            "unticked": ticks or None,
            "labels": None if self.labels else False,
            "encoding": self.encoding,
        }
        return File(path, given(options))


@Parameter(name="*", group=DATA)
@dataclass(frozen=True, kw_only=True)
class Estimation(Reading):
    """
    Args:
        frequencies: A column with the number of people in each row.
        weights: A column of survey weights.
        strata: A column of sampling strata.
        cluster: A column of clusters.
        imputations: How many data sets to impute for missing covariates; 0 leaves those rows out.
            By default 20, but 0 for fit and compare.
        imputation: A column that numbers stacked data sets which were imputed elsewhere.
        terms: auto (the default) adds the terms that the data call for; declared adds none.
        starts: Random starts. By default, more are added until the best maximum is replicated.
        seed: For starts, imputation and resampling; 0 by default.
        prior: Pseudo-observations that keep probabilities off 0; 0 by default.
        se: full (the default; every step's uncertainty), linearized (the same, with no allowance
            for few or unequal clusters), robust, hessian, bootstrap or none.
        replicates: For the bootstrap; 500 by default.
        level: Of the intervals; 0.95 by default.
        jobs: Cores to use; all by default. Results do not depend on it.
        scheduler: The address of a Dask scheduler, whose workers then run the replicates.
        progress: Report long work on standard error, as is the default.
    """

    frequencies: str | None = None
    weights: str | None = None
    strata: str | None = None
    cluster: str | None = None
    imputations: int | None = None
    imputation: str | None = None
    terms: str | None = None
    starts: int | None = None
    seed: int | None = None
    prior: float | None = None
    se: str | None = None
    replicates: int | None = None
    level: float | None = None
    jobs: int | None = None
    scheduler: str | None = None
    progress: Annotated[bool, Parameter(negative="--no-progress")] = True

    def arguments(self, files: list[Path]) -> dict[str, Any]:
        data = [self.file(path) for path in files]
        spent = dict.fromkeys(["sheet", "names", "unticked", "labels", "encoding", "scheduler"])
        own = {"data": data if len(data) > 1 else data[0], "missing": self.codes}
        return given(vars(self) | spent | own)

    def on_cluster(self, blrt: int | None = None) -> AbstractContextManager[None]:
        """`blrt` is None for the commands that lack that test."""
        remedy = "--se bootstrap" if blrt is None else "--blrt 500"
        return on_cluster(self.scheduler, bool(blrt) or self.se == "bootstrap", remedy)


@Parameter(name="*", group=WEIGHTING)
@dataclass(frozen=True, kw_only=True)
class Adjustment:
    """
    Args:
        adjust: ipw (the default), regression or aipw.
        estimand: ate (everyone; the default), att (the treated) or atc (the controls).
        propensity_model: Columns or a formula for the propensity score, in place of --confounders.
        outcome_model: Columns or a formula for the outcome, with regression or AIPW.
        link: logit (the default) or probit.
        scores: A column of propensity scores to use as they are, or one for each arm.
        stabilize: Multiply the weights by each arm's share.
        truncate: Cap the weights at this quantile from each end, such as 0.01.
        trim: Leave out people whose chance of some arm is below this.
        item_effects: Also estimate the treatment's total effect on each item.
    """

    adjust: str | None = None
    estimand: str | None = None
    propensity_model: str | None = None
    outcome_model: str | None = None
    link: str | None = None
    scores: str | None = None
    stabilize: bool = False
    truncate: float | None = None
    trim: float | None = None
    item_effects: bool = False

    def arguments(self) -> dict[str, Any]:
        parsed = {
            "propensity_model": parsing.formula("--propensity-model", self.propensity_model),
            "outcome_model": parsing.formula("--outcome-model", self.outcome_model),
            "scores": None if self.scores is None else parsing.names("--scores", self.scores),
        }
        return given(vars(self) | parsed)


@Parameter(name="*", group=SENSITIVITY)
@dataclass(frozen=True, kw_only=True)
class Sensitivity:
    """
    Args:
        sensitivity_mediator: Its odds ratios to try for the mediator's last class, as 1.5,2. Or one
            scenario by class, as 1=2,2=1.5. Repeatable.
        sensitivity_outcome: The same for the outcome, given the mediator.
        prevalence: The shares of people with it to try; 0.5 by default.
    """

    sensitivity_mediator: list[str] = field(default_factory=list)
    sensitivity_outcome: list[str] = field(default_factory=list)
    prevalence: str | None = None

    def arguments(self) -> dict[str, Any]:
        """Empty if the analysis was not asked for."""
        if self == Sensitivity():
            return {}
        found = {
            "mediator": parsing.strengths("--sensitivity-mediator", self.sensitivity_mediator),
            "outcome": parsing.strengths("--sensitivity-outcome", self.sensitivity_outcome),
        }
        if not all(found.values()):
            raise OptionError(
                "The sensitivity analysis needs both --sensitivity-mediator and "
                "--sensitivity-outcome. Give each an odds ratio."
            )
        if self.prevalence is not None:
            found["prevalence"] = parsing.numbers("--prevalence", self.prevalence, float)
        return found
