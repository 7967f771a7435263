"""The command that runs Latent GOLD syntax."""

# cyclopts needs a default for each group of options, and they are frozen.
# ruff: noqa: B008

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import causalca as lca
from causalca.cli.output import Output
from causalca.cli.scheduler import on_cluster
lazy from causalca.latent_gold.running import infile, read_calls

_TABLES = {
    "fit": ("sizes", "profiles", "coefficients", "classification", "errors", "distal"),
    "effect": ("effects", "probabilities", "profiles", "dif", "sample_sizes"),
}


def lgs(
    file: Path,
    /,
    *,
    data: Path | None = None,
    show: Annotated[bool, Parameter(name="--print")] = False,
    se: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    output: Output = Output(),
) -> None:
    """Run Latent GOLD syntax: a measurement model, and its step three.

    Example: causalca lgs models.lgs --data survey.csv

    Every model's summary is printed. The output options are for the last model.

    Args:
        file: The syntax.
        data: A data file, in place of the syntax's infile.
        show: Print the model text and the Python calls, and run nothing.
        se: In place of the syntax's standard errors; full allows for step one's uncertainty.
        jobs: Cores to use; all by default.
        scheduler: The address of a Dask scheduler, for --se bootstrap.
    """
    if show:
        if data or se or jobs or scheduler or output != Output():
            raise lca.OptionError("--print runs nothing, so it takes no other option.")
        print(lca.translate_lgs(file))
        return
    calls = read_calls(file)
    data, verb = data or infile(file, calls), calls[-1].verb
    output.check(lca.Effect if verb == "effect" else lca.Fit, _TABLES[verb], [file, data])
    for each in (each for call in calls for each in call.source.passed):
        print(f"Only output or tuning, {each}", file=sys.stderr)
    with on_cluster(scheduler, se == "bootstrap", "--se bootstrap"):
        *earlier, last = lca.lgs(file, data, se=se, jobs=jobs, progress=True)
    for result in () if output.json else earlier:
        print(result.summary(), end="\n\n")
    output.show(last)
