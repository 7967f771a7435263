"""The summary of a comparison of numbers of classes."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from causalca.classes.enumeration import Comparison
from causalca.report import sections
from causalca.report.document import Parts, blocks, grid, paragraph, section
from causalca.report.text import joined, number, p_value

Columns = Mapping[str, tuple[str, Callable[[Any], str]]]  # by name: a heading and a format

_CRITERIA = ("bic", "sabic", "aic", "aic3", "caic", "awe", "icl")
_DESIGN_BASED = ("dbic", "daic")
_MAIN = 3  # criteria that stand beside the log-likelihood
_whole, _short = partial(number, digits=0), partial(number, digits=1)
_CLARITY: Columns = {
    "entropy": ("Entropy", number),
    "entropy_r2": ("Entropy R2", number),
    "smallest_class": ("Smallest class", "{:.1%}".format),
    "starts": ("Starts", _whole),
    "replications": ("Reached the best", _whole),
}
_GOODNESS: Columns = {
    "df": ("df", _whole),
    "pearson": ("Pearson", _short),
    "pearson_p": ("p", p_value),
    "g_squared": ("Likelihood ratio (G2)", _short),
    "g_squared_p": ("p", p_value),
}
_TESTS: Columns = {
    "lr": ("Likelihood ratio", _short),
    "vlmr_p": ("VLMR p", p_value),
    "lmr_p": ("Adjusted VLMR p", p_value),
    "blrt_p": ("Bootstrap p", p_value),
}


def best_classes(result: Comparison) -> int:
    best = result.best
    return next(k for k, fit in result.fits.items() if fit is best)


def criteria(result: Comparison) -> tuple[str, ...]:
    """Those in the table. The first is the one that `best` goes by."""
    return (*_DESIGN_BASED, *_CRITERIA) if "dbic" in result.table else _CRITERIA


def heading(criterion: str) -> str:
    return f"d{criterion[1:].upper()}" if criterion in _DESIGN_BASED else criterion.upper()


def choices(result: Comparison) -> dict[str, int]:
    """The number of classes that each criterion chooses."""
    table = result.table.set_index("classes")
    return {name: int(table.index[table[name].argmin()]) for name in criteria(result)}


def summarise_comparison(result: Comparison, name: str | None = None) -> Parts:
    table, settings = result.table.dropna(subset="loglik"), result.settings
    sparse = "The p-values hold only if few answer patterns are rare."
    if any(settings[key] for key in ("weights", "strata", "cluster")):
        sparse = "These tests ignore the survey design, so their p-values do not hold."
    fewer = "A small p favours the row's number of classes over one fewer."
    if replicates := settings["blrt"]:
        fewer += (
            f" With {replicates:,} replicates, the bootstrap p is at least "
            f"{1 / (replicates + 1):.2g}."
        )
    return blocks(
        section(
            f"The number of classes{f': {name}' * bool(name)}",
            _choice(result),
            _criteria(result),
            role="answer",
        ),
        section("Separation and replication", _table(table, _CLARITY)),
        section("Fit to the whole table of answers", _table(table, _GOODNESS, sparse)),
        section("Tests against one class fewer", _table(table, _TESTS, fewer)),
        sections.closing(
            result, f"Random starts: seed {settings['seed']}.", *sections.data_handling(settings)
        ),
    )


def _choice(result: Comparison) -> Parts:
    best, lowest, tried = best_classes(result), choices(result), result.table["classes"].tolist()
    others = {k: [heading(n) for n in lowest if lowest[n] == k] for k in sorted({*lowest.values()})}
    dissent = [f"{k} by {joined(names)}" for k, names in others.items() if k != best]
    at_end = best == tried[-1] or best == tried[0] > 1
    criterion, remarks = "BIC", []
    if "dbic" in lowest:
        criterion = "Design-based BIC (dBIC)"
        remarks.append("Only dBIC and dAIC allow for the survey design.")
    if result.settings["method"] != "one-step":
        remarks.append("The figures are those of the measurement model alone.")
    return paragraph(
        f"{criterion} chooses {best} class{'es' * (best > 1)}.",
        "That is at the end of the numbers tried, so try further ones." * at_end,
        f"Other choices: {'; '.join(dissent)}." if dissent else "The other criteria agree.",
        *remarks,
        "* marks each criterion's lowest value.",
    )


def _criteria(result: Comparison) -> Parts:
    lowest, first, second = choices(result), [], []
    for row in result.table.to_dict("records"):
        k, failure = row["classes"], "failed" if row["identified"] else "not identified"
        values = ["*" * (lowest[each] == k) + _short(row[each]) for each in lowest]
        loglik = number(row["loglik"]) or failure
        first.append([k, _whole(row["n_parameters"]), loglik, *values[:_MAIN]])
        second += [[k, *values[_MAIN:]]] * (k in result.fits)
    names = [heading(name) for name in lowest]
    return blocks(
        grid(
            ["Classes", "Parameters", "Log-likelihood", *names[:_MAIN]],
            first,
            title="Information criteria",
        ),
        grid(["Classes", *names[_MAIN:]], second, title="Further information criteria"),
    )


def _table(table: pd.DataFrame, columns: Columns, lead: str = "") -> Parts:
    """Nothing, if no row has any of these."""
    rows = [
        [row["classes"], *(write(row[name]) for name, (_, write) in columns.items())]
        for row in table.dropna(subset=list(columns), how="all").to_dict("records")
    ]
    return grid(["Classes", *(heading for heading, _ in columns.values())], rows, note=lead)
