"""The verb `lgs`."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalca.arrays import Floats, Mask
from causalca.causal.effects import effect
from causalca.classes.fitting import fit
from causalca.data.columns import Column
from causalca.data.files import as_frame
from causalca.data.sample import Columns, code_columns, people
from causalca.errors import DataError, FitWarning, OptionError
from causalca.latent_gold.declarations import Declared
from causalca.latent_gold.syntax import Token, fail
from causalca.latent_gold.translation import SCORE, Call, translate
from causalca.result import doubts
from causalca.writing import as_path

File = str | os.PathLike[str]

_LONGEST = 200_000


def translate_lgs(path: File) -> str:
    """The calls that `lgs` would make, and the keywords that it would pass over."""
    return "\n\n".join(map(str, read_calls(path)))


def lgs(
    path: File,
    data: Any = None,
    *,
    se: str | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
) -> list[Any]:
    """Run a file of Latent GOLD syntax, and return each model's result.

    A step three with `samplingweight ... ipw` gives an `Effect`, and any other model a `Fit`. A
    keyword that could change the result and is not supported is an error that gives its line.
    Those of output and tuning are listed in each result's settings["passed_over"].

    Args:
        path: The syntax file.
        data: A frame or a path, in place of the file's `infile`.
        se: In place of the standard errors that the syntax asks for; full allows for step one.
        jobs: Cores to use; all by default.
        progress: Whether to report long work on standard error; by default, on a terminal.
    """
    calls = read_calls(path)
    sources = [call.source for call in calls]
    names = [n for own in sources for n in (*own.dependent, *own.independent, *own.roles.values())]
    frame = as_frame(infile(path, calls) if data is None else data, [*map(str, names)])
    columns = code_columns(frame, names, None)
    given: dict[str, Any] = {"jobs": jobs, "progress": progress} | ({"se": se} if se else {})
    given["terms"] = "declared"  # the syntax states the whole model
    kept = {call: _rows(call, columns) for call in calls}  # every refusal comes before any fitting
    results: dict[Call, Any] = {}
    for call, rows in kept.items():
        own, options = frame[rows], call.options | given
        if call.verb == "effect":
            own, more = _with_scores(call.source, options["treatment"], own)
            result: Any = effect(call.text, own, **options, **more)
        else:
            result = fit(call.text, own, **options)
        notes = _departures(result, results[call.step_one]) if call.step_one else ()
        results[call] = replace(
            result,
            left_out=_excluded(call.source, columns, rows) | dict(result.left_out),
            warnings=result.warnings + notes,
            settings={"title": call.source.block.title, "passed_over": call.source.passed}
            | dict(result.settings),
        )
    return list(results.values())


def read_calls(path: File) -> list[Call]:
    try:
        with as_path(path).open("rb") as file:
            raw = file.read(_LONGEST + 1)
    except OSError as error:
        raise DataError(f"Cannot read '{path}': {error.strerror}. Check the path.") from None
    if len(raw) > _LONGEST:
        raise DataError(f"'{path}' has more than {_LONGEST:,} bytes. Give it fewer models.")
    try:
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeError:
        text = raw.decode("cp1252", "replace")  # Latent GOLD runs on Windows
    return translate(text)


def infile(path: File, calls: list[Call]) -> Path:
    if (name := calls[0].source.block.infile) is None:
        raise OptionError(f"'{path}' has no infile. Add one, or give `data` (--data).")
    return as_path(path).parent / as_path(name.replace("\\", "/"))


def _rows(call: Call, columns: Columns) -> Mask:
    """Those that step one keeps. Stops where Latent GOLD would treat the data another way."""
    own = call.source
    rows = np.ones(len(next(iter(columns.values())).codes), bool)
    if call.step_one:
        rows = _rows(call.step_one, columns)
    for name, scale in (own.dependent | own.independent).items():
        column, covariate = columns[name], name in own.independent
        if scale in ("numeric", "ordinal") and len(column.values) > 2:
            if scale == "numeric" and not column.numeric:
                fail(name, f"'{name}' has labels, so declare it nominal, or give it numbers.")
            if scale == "ordinal" and _uneven(column):
                fail(
                    name, f"Ordinal '{name}' has unequal steps, which would be its scores. Recode."
                )
        if (seen := column.codes >= 0)[rows].all():
            continue
        if covariate and own.missing == "includeall":
            fail(
                name,
                f"'{name}' has missing values, which 'includeall' would fill in with a mean. That "
                "is not supported: impute them, or use 'missing includedependent'.",
            )
        if covariate or own.missing == "excludeall":
            if not call.step_one:
                rows = rows & seen
            elif not covariate and (len(own.dependent) > 1 or "sizes" not in call.options):
                fail(name, f"'{name}' has missing values. Use 'missing includedependent' here.")
    return rows


def _uneven(column: Column) -> bool:
    """Latent GOLD scores an ordinal variable by its codes, and we by their ranks."""
    codes: list[Any] = [getattr(value, "code", value) for value in column.values]
    return all(isinstance(code, float) for code in codes) and np.ptp(np.diff(codes)) > 1e-9


def _excluded(own: Declared, columns: Columns, rows: Mask) -> dict[str, float]:
    counts, sets = np.ones(len(rows)), 1
    if name := own.roles.get("frequencies"):
        counts = np.nan_to_num(columns[name].numbers())
    if name := own.roles.get("imputation"):
        sets = len(columns[name].values)
    reason = "a missing value, as the syntax asks"
    return {} if rows.all() else {reason: people(counts[~rows] / sets)}


def _with_scores(
    own: Declared, treatment: str, frame: pd.DataFrame
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The propensity scores that give these weights, and the options that turn them back."""
    at = own.roles["weights"]
    columns = code_columns(frame, [treatment, *own.roles.values()], None)
    arm, weights = columns[treatment], columns[at].numbers()
    if len(arm.values) != 2:
        fail(at, f"'ipw' is supported for two arms, but '{treatment}' has {len(arm.values)}.")
    known = arm.codes >= 0
    name = own.roles.get("frequencies")
    counts = columns[name].numbers() if name else np.ones(len(frame))
    chance, stabilized = _own_chances(weights[known], arm.codes[known], counts[known], at)
    scores = np.full(len(frame), np.nan)
    scores[known] = np.where(arm.codes[known] == 1, chance, 1 - chance)
    return frame.assign(**{SCORE: scores}), {"treated": arm.levels[1], "stabilize": stabilized}


def _own_chances(
    weights: Floats, arm: np.ndarray, counts: Floats, at: Token
) -> tuple[Floats, bool]:
    """Each person's chance of their own arm, and whether the weights were stabilised."""
    if not (weights > 0).all():
        fail(at, f"'{at}' has weights that are blank, 0 or negative. Correct or remove those rows.")
    shares = (np.bincount(arm, counts) / counts.sum())[arm]
    constant = [np.ptp(weights[arm == a]) == 0 for a in (0, 1)]
    for stabilized, chance in (False, 1 / weights), (True, shares / weights):
        # Weights for everyone's effect make each arm stand for about the whole sample.
        sizes = np.bincount(arm, counts / chance) / counts.sum()
        if (chance < 1).all() and constant[0] == constant[1] and (abs(np.log(sizes)) < 0.5).all():
            return chance, stabilized
    fail(
        at,
        f"'{at}' does not look like 1 / P(own arm), plain or stabilised. For other weights, use "
        "`effect` with `scores`, and with `estimand` or `weights`.",
    )


def _departures(result: Any, first: Any) -> tuple[FitWarning, ...]:
    """The call for step three fits step one again, and may need more in it than the syntax has."""
    own = getattr(result, "measurement", result)
    ours, theirs = (each.profiles["estimate"].to_numpy() for each in (own, first))
    alike = len(own._scorer.models[0]) == len(first._model) and len(ours) == len(theirs)
    if alike and np.allclose(ours, theirs, rtol=1e-4, atol=1e-4):
        return ()
    (doubt,) = doubts(
        "Step three does not stand on exactly the syntax's step one, so Latent GOLD's figures will "
        "differ. Where items are missing, causalca adds the treatment, or covariates that predict "
        "skipping, to step one; and it leaves out people who lack the treatment."
    )
    warnings.warn(doubt, stacklevel=3)
    return (doubt,)
