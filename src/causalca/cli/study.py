"""The commands that simulate."""

# cyclopts needs a default for each group of options, and they are frozen.
# ruff: noqa: B008

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
lazy import os

from cyclopts import Group, Parameter

import causalca as lca
from causalca.cli import parsing
from causalca.cli.options import given
from causalca.cli.output import Output
from causalca.cli.scheduler import on_cluster
from causalca.errors import suggestion
from causalca.writing import as_path

_STATED = ("model", "items", "coefficients", "sizes", "covariates", "propensity", "missing")


@Parameter(name="*", group=Group("Replicates", sort_key=4))
@dataclass(frozen=True, kw_only=True)
class Running:
    """
    Args:
        replicates: Samples in each condition; 500 by default.
        seed: 0 by default.
        checkpoint: A file that keeps finished replicates. Repeat the command to resume, or to add
            more.
        jobs: Cores to use; all by default. Results do not depend on it.
        scheduler: The address of a Dask scheduler, whose workers then run the replicates.
        progress: Report long work on standard error, as is the default.
    """

    replicates: int | None = None
    seed: int | None = None
    checkpoint: Path | None = None
    jobs: int | None = None
    scheduler: str | None = None
    progress: Annotated[bool, Parameter(negative="--no-progress")] = True

    def arguments(self) -> dict[str, Any]:
        return given(vars(self) | {"scheduler": None})

    @property
    def files(self) -> list[Path]:
        return [self.checkpoint] if self.checkpoint else []


def study(paper: str, /, *, running: Running = Running(), output: Output = Output()) -> None:
    """Run a paper's simulation study, and print it beside the published figures.

    Example: causalca study mediation --checkpoint mediation.jsonl

    Tables: table and, for mediation, study.table and study.failures. Plot: performance.

    Args:
        paper: ipw (the IPW paper's Table 1) or mediation (the mediation paper's Tables 3 to 5).
    """
    tables = ("table",) if paper == "ipw" else ("table", "study.table", "study.failures")
    output.check(lca.Reproduction, tables, running.files)
    with on_cluster(running.scheduler):
        output.show(lca.reproduce(paper, **running.arguments()))


def power(
    population: Path,
    /,
    *,
    n: str,
    treatment: str,
    effect: str = "total",
    running: Running = Running(),
    output: Output = Output(),
) -> None:
    """Estimate the power to detect an effect, by sample size.

    Example: causalca power population.toml --n 200,400,800 --treatment z

    Tables: table, study.table, study.failures. Plot: curve.

    Args:
        population: A TOML file with the options of causalca.population (model, items, coefficients,
            sizes, covariates, propensity, missing), and any of the analysis under [analysis].
        n: Sample sizes, as 200,400,800.
        treatment: One of the population's columns.
        effect: total (the default), indirect or direct.
    """
    sizes, stated = parsing.numbers("--n", n, int), _read(as_path(population))
    output.check(
        lca.Power, ("table", "study.table", "study.failures"), [population, *running.files]
    )
    analysis = stated.pop("analysis", {})
    own = {"population", "n", "treatment", "effect", *vars(running)}
    if not isinstance(analysis, dict) or own & set(analysis):
        raise lca.OptionError(
            "[analysis] takes only the options of effect or mediate that this command lacks."
        )
    people = lca.population(**stated)
    with on_cluster(running.scheduler):
        output.show(lca.power(people, sizes, treatment, effect, **running.arguments(), **analysis))


def _read(path: Path) -> dict[str, Any]:
    try:
        stated = tomllib.loads(Path(os.path.expanduser(path)).read_text("utf-8-sig"))
    except OSError as error:
        raise lca.DataError(f"Cannot read '{path}': {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise lca.DataError(f"'{path}' is not TOML in UTF-8: {error}.") from None
    for key in stated:
        if key not in (known := (*_STATED, "analysis")):
            raise lca.OptionError(f"'{path}' cannot have '{key}'. {suggestion(key, known)}")
    if "model" not in stated:
        raise lca.OptionError(f"'{path}' needs a line such as: model = \"c(2) =~ y1 + y2 + y3\"")
    if isinstance(stated.get("covariates"), str):
        stated["covariates"] = path.parent / as_path(stated["covariates"])
    return stated
